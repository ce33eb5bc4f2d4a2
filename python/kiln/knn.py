"""Nearest neighbours of dense or sparse rows.

A metric is euclidean, cosine, manhattan, chebyshev, minkowski:P, correlation, hamming, jaccard,
precomputed or another of docs/umap.md. Differences between float64 values or large integers count
even where float32 could not hold them, as between timestamps.
"""

import ctypes
import os
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kiln._handles import Handle, create, read_json, view
from kiln._library import call
from kiln._matrix import Rows, matrix
from kiln._session import Session, default_session
from kiln.errors import ArgumentError

__all__ = ["Index", "Neighbors", "graph", "search"]

_QUERY = "index_query"


class Neighbors(NamedTuple):
    """Each row's neighbours, nearest first, as [rows, k]."""

    indices: NDArray[np.int32]
    distances: NDArray[np.float32]


def _find(
    session: Session, name: str, source: Handle | None, rows: Rows, k: int, **how: object
) -> Neighbors:
    if k < 1:
        raise ArgumentError(f"k: got {k}, want at least 1")
    queries, count = matrix(rows)
    found = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    matrices = (queries,) if source is None else (source, queries)
    # An index's handle is never used again, and stands for its size.
    key = source and (source.number, count.bit_length(), k, *how.values())
    session._call(name, *matrices, k, how, *found, count * k, key=key if name == _QUERY else None)
    return found


def _names(rows: Rows) -> list[object] | None:
    return list(rows.columns) if hasattr(rows, "columns") else None


def _check_names(names: list[object] | None, queries: Rows) -> None:
    """Refuse a DataFrame whose columns are not the rows', which would be matched by position."""
    if names is not None and _names(queries) not in (None, names):
        raise ArgumentError(f"queries: got the columns {_names(queries)}, want {names}")


class Index:
    """A copy of some rows, and the graph of their k neighbours.

    Unless exact says otherwise, the search is exact for a few thousand rows, and for more it
    measures its recall, and works harder or turns exact until that is 0.95. effort, from 0.25 to
    16, trades time for recall.
    """

    _columns: list[object] | None = None

    def __init__(
        self,
        rows: Rows,
        k: int = 15,
        *,
        metric: str = "euclidean",
        exact: bool | None = None,
        effort: float | None = None,
        seed: int = 0,
        session: Session | None = None,
    ) -> None:
        self.session = session or default_session()
        options = {"metric": metric, "exact": exact, "effort": effort, "seed": seed}
        source, _ = matrix(rows)
        self._handle = self.session._create("index", "index_create", source, k, options)
        self._columns = None if metric == "precomputed" else _names(rows)

    @property
    def exact(self) -> bool:
        """Whether the search is exact."""
        return bool(read_json("index_describe", self._handle)["exact"])

    @property
    def recall(self) -> float:
        """The share of true neighbours in the graph, estimated from a sample; 0 if unknown."""
        return float(read_json("index_describe", self._handle)["recall"])

    @property
    def neighbors(self) -> Neighbors:
        """Each row's neighbours, without the row itself."""
        k, indices, distances = ctypes.c_size_t(), Handle("buffer"), Handle("buffer")
        call("index_graph", self._handle, ctypes.byref(k), indices.out, distances.out)
        return Neighbors(
            view(indices, np.int32).reshape(-1, k.value),
            view(distances, np.float32).reshape(-1, k.value),
        )

    def query(
        self, queries: Rows, k: int, *, exact: bool | None = None, effort: float | None = None
    ) -> Neighbors:
        """Return the k nearest rows to each query."""
        _check_names(self._columns, queries)
        return _find(self.session, _QUERY, self._handle, queries, k, exact=exact, effort=effort)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index, with its rows."""
        call("index_save", self._handle, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, session: Session | None = None) -> Self:
        """Read an index that was saved from Python, C or Go."""
        return cls._of(create("index", "index_load", path), session)

    @classmethod
    def _of(cls, handle: Handle, session: Session | None) -> Self:
        self = cls.__new__(cls)
        self.session, self._handle = session or default_session(), handle
        return self


def graph(
    rows: Rows,
    k: int,
    *,
    metric: str = "euclidean",
    exact: bool | None = None,
    effort: float | None = None,
    seed: int = 0,
    session: Session | None = None,
) -> Neighbors:
    """Return each row's k nearest others. The arguments are those of Index."""
    how = {"metric": metric, "exact": exact, "effort": effort, "seed": seed}
    return _find(session or default_session(), "knn_graph", None, rows, k, **how)


def search(
    rows: Rows, queries: Rows, k: int, *, metric: str = "euclidean", session: Session | None = None
) -> Neighbors:
    """Return the k rows that are truly nearest to each query."""
    _check_names(None if metric == "precomputed" else _names(rows), queries)
    source, _ = matrix(rows)
    return _find(session or default_session(), "knn_search", source, queries, k, metric=metric)
