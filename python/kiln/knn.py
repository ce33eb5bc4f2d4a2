"""Nearest neighbours of dense or sparse rows.

A metric is euclidean, cosine, manhattan, chebyshev, minkowski:P, correlation, hamming, jaccard or
precomputed. Rows are taken as float32.
"""

import ctypes
import os
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kiln._handles import Handle, create, view
from kiln._library import call
from kiln._matrix import Rows, matrix
from kiln._session import Session, default_session
from kiln.errors import ArgumentError

__all__ = ["Index", "Neighbors", "graph", "search"]


class Neighbors(NamedTuple):
    """Each row's neighbours, nearest first, as [rows, k]."""

    indices: NDArray[np.int32]
    distances: NDArray[np.float32]


def _find(
    session: Session, name: str, source: Handle, rows: Rows, k: int, **how: object
) -> Neighbors:
    if k < 1:
        raise ArgumentError(f"k: got {k}, want at least 1")
    queries, count = matrix(rows)
    found = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    session._call(name, source, queries, k, how, *found, count * k)
    return found


class Index:
    """Rows and the graph of their k neighbours. It borrows float32 rows, which must not change.

    The search is exact for a few thousand rows unless exact says otherwise. effort, from 0.25 to
    16, trades time for recall.
    """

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
        self._handle = self.session._create(
            "index", "index_create", source, k, options, needs=source
        )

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
        return _find(
            self.session, "index_query", self._handle, queries, k, exact=exact, effort=effort
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index, with its rows."""
        call("index_save", self._handle, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, session: Session | None = None) -> Self:
        """Read an index that was saved from Python, C or Go."""
        self = cls.__new__(cls)
        self.session, self._handle = (
            session or default_session(),
            create("index", "index_load", path),
        )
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
    index = Index(rows, k, metric=metric, exact=exact, effort=effort, seed=seed, session=session)
    return index.neighbors


def search(
    rows: Rows, queries: Rows, k: int, *, metric: str = "euclidean", session: Session | None = None
) -> Neighbors:
    """Return the k rows that are truly nearest to each query."""
    source, _ = matrix(rows)
    return _find(session or default_session(), "knn_search", source, queries, k, metric=metric)
