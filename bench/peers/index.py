"""Indexes of nearest neighbours, from Python: kiln, hnswlib, USearch and faiss.

peer.go describes the protocol. `index.py LIBRARY CASE RECALL DATA.npy TRUTH` takes turns at the
case build, batch or single, with the least search effort that has the recall. The last rows of the
data are the queries, and TRUTH has their int32 neighbours. Its result is the recall, as a float64.
"""

import importlib.metadata
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from turns import take_turns

K = 10
ROWS = 60_000
THREADS = int(os.environ["OMP_NUM_THREADS"])
BEAMS = [10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40, 50, 60, 80, 100, 140, 200, 300]

Search = Callable[[Any], Any]


class Library:
    """An index with its library's usual 16 links, and a beam, or an effort, while it is built."""

    index: Any

    def __init__(self, name: str, beam: int, columns: int) -> None:
        self.name, self.beam, self.columns = name, beam, columns

    def create(self) -> None:
        """Make a peer's empty index."""
        if self.name == "hnswlib":
            import hnswlib

            self.index = hnswlib.Index("l2", self.columns)
        elif self.name == "usearch":
            from usearch.index import Index

            self.index = Index(ndim=self.columns, metric="l2sq", expansion_add=self.beam)
        else:
            import faiss

            self.index = faiss.IndexHNSWFlat(self.columns, 16)
            self.index.hnsw.efConstruction = self.beam

    def build(self, rows: Any) -> None:  # noqa: ANN401 (untyped libraries)
        """Index the rows, and answer a query, since kiln leaves some of its work to the first."""
        if self.name == "kiln":
            import kiln

            session, effort = kiln.Session("cpu", threads=THREADS), min(1, self.beam / 80)
            self.index = kiln.knn.Index(rows, effort=effort, session=session)
            self.index.query(rows[:1], K)
            return
        self.create()
        if self.name == "hnswlib":
            self.index.init_index(len(rows), ef_construction=self.beam)
            self.index.add_items(rows, num_threads=THREADS)
        elif self.name == "usearch":
            self.index.add(None, rows, threads=THREADS)
        else:
            self.index.add(rows)

    def searcher(self, beam: int, threads: int) -> Search:
        """Return a function from queries to their neighbours."""
        index = self.index
        if self.name == "kiln":
            return lambda q: index.query(q, K, exact=False, effort=beam / 20).indices
        if self.name == "hnswlib":
            index.set_ef(beam)
            return lambda q: index.knn_query(q, K, num_threads=threads)[0]
        if self.name == "usearch":
            index.expansion_search = beam
            return lambda q: index.search(q, K, threads=threads).keys
        import faiss

        faiss.omp_set_num_threads(threads)
        index.hnsw.efSearch = beam
        return lambda q: index.search(q, K)[1]


def main(name: str, case: str, wanted: str, data: str, answers: str) -> None:
    """Serve one case."""
    values, truth = np.load(data), np.fromfile(Path(answers), np.int32).reshape(-1, K)
    rows, queries = values[:ROWS], values[ROWS:][: len(truth)]
    library = Library(name, 40 if float(wanted) <= 0.95 else 100, rows.shape[1])
    threads = 1 if case == "single" else THREADS

    def tune() -> tuple[Search, float]:
        for beam in BEAMS:
            search = library.searcher(beam, threads)
            recall = float((search(queries)[:, :, None] == truth[:, None]).sum() / truth.size)
            if recall >= float(wanted):
                break
        return search, recall

    title = f"{name} {importlib.metadata.version(name)}"
    if case == "build":
        take_turns(title, lambda: library.build(rows))
        _, recall = tune()
    else:
        library.build(rows)
        search, recall = tune()
        parts = [queries] if case == "batch" else list(queries[:, None])
        take_turns(title, lambda: [search(part) for part in parts])
    sys.stdout.buffer.write(np.float64(recall).tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
