"""Peers for k-NN and UMAP: umap-learn, pynndescent and faiss.

peer.go describes the protocol. `neighbors.py CASE DATA.{npy,npz} [METRIC]` takes turns at one case,
and its result is float32 positions or int32 neighbours. The case `memory` only fits
once. Numba's code is compiled before the first turn, and nothing is seeded, since a
seed would hold umap-learn to one thread.
"""

import importlib.metadata
import os
import sys
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from turns import take_turns

os.environ["NUMBA_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", str(os.cpu_count()))

Array = NDArray[np.generic]

NEIGHBORS = 15
WARM_ROWS = 5000  # enough for umap-learn to search approximately
TRAINING_ROWS = 60_000
EXACT_ROWS = 20_000


def others(indices: Array) -> Array:
    """Take each row out of its own list of one too many."""
    own = indices == np.arange(len(indices))[:, None]
    own[~own.any(axis=1), -1] = True
    return np.asarray(indices[~own].reshape(len(indices), -1), np.int32)


def prepare(case: str, rows: Array, metric: str) -> tuple[str, Callable[[], Array]]:
    """Return the package that a case uses, and its work, warmed up."""
    if case == "exact":
        import faiss

        def search() -> Array:
            index = faiss.IndexFlatL2(rows.shape[1])
            index.add(rows[:EXACT_ROWS])
            return others(index.search(rows[:EXACT_ROWS], NEIGHBORS + 1)[1])

        search()
        return f"faiss {faiss.__version__} flat", search

    import pynndescent

    import umap

    if case == "graph":

        def descend(part: Array) -> Array:
            index = pynndescent.NNDescent(
                part, n_neighbors=NEIGHBORS + 1, low_memory=False, n_jobs=-1
            )
            return others(index.neighbor_graph[0])

        descend(rows[:WARM_ROWS])
        return f"pynndescent {importlib.metadata.version('pynndescent')}", lambda: descend(rows)
    name = f"umap-learn {umap.__version__}"
    if case == "transform":
        model = umap.UMAP().fit(rows[:TRAINING_ROWS])
        model.transform(rows[-WARM_ROWS:])
        return name, lambda: np.concatenate(
            [model.embedding_, model.transform(rows[TRAINING_ROWS:])]
        )
    if case == "fit":
        umap.UMAP(n_epochs=11, metric=metric).fit(rows[:WARM_ROWS])
    return name, lambda: umap.UMAP(metric=metric).fit_transform(rows)


def main() -> None:
    """Serve one case."""
    warnings.simplefilter("ignore")
    case, data, metric = [*sys.argv[1:], "euclidean"][:3]
    rows = scipy.sparse.load_npz(data) if data.endswith(".npz") else np.load(data)
    name, work = prepare(case, rows, metric)
    if case == "memory":
        work()
        return
    results: list[Array] = []
    take_turns(name, lambda: results.append(work()))
    sys.stdout.buffer.write(results[-1].tobytes())


if __name__ == "__main__":
    main()
