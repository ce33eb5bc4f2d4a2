"""Nearest neighbours of dense or sparse rows.

A metric is euclidean, cosine, manhattan, chebyshev, minkowski:P, correlation, hamming, jaccard,
precomputed or another of docs/umap.md. Differences between float64 values or large integers count
even where float32 could not hold them, as between timestamps.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Set
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kiln._handles import Handle, create, read_bytes, read_json, view
from kiln._library import call, options_of, raise_for, unconverted
from kiln._matrix import Rows, matrix
from kiln._session import Session, default_session
from kiln.errors import ArgumentError, DTypeError, ShapeError

__all__ = ["Index", "Neighbors", "graph", "search"]

_FLOAT32 = np.dtype(np.float32)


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
    session._call(name, *matrices, k, how, *found, count * k)
    return found


def _names(rows: Rows) -> list[object] | None:
    return list(rows.columns) if hasattr(rows, "columns") else None


def _check_names(names: list[object] | None, queries: Rows) -> None:
    """Refuse a DataFrame whose columns are not the rows', which would be matched by position."""
    if names is not None and _names(queries) not in (None, names):
        raise ArgumentError(f"queries: got the columns {_names(queries)}, want {names}")


def _ids(ids: ArrayLike, count: int | None = None) -> NDArray[np.int64]:
    given = np.atleast_1d(ids if not isinstance(ids, Set) else list(ids))
    if given.size and (given.dtype.kind not in "iu" or given.max() > np.iinfo(np.int64).max):
        raise DTypeError(f"ids: got {given.dtype}, want whole numbers below 2⁶³")
    if given.ndim != 1 or count not in (None, len(given)):
        raise ShapeError(f"ids: got shape {given.shape}, want ({'n' if count is None else count},)")
    return np.ascontiguousarray(given, np.int64)


class Index:
    """A copy of some rows, to which more can be added, and the graph of their k neighbours.

    Each row has an id: the caller's, a whole number from 0, or else the next that is free. Queries
    return those, as int32 while all are so small and otherwise as int64. The metric may also be
    inner_product, whose distance is 1 - x @ y.

    Unless exact says otherwise, the search is exact for a few thousand rows, and for more it
    measures its recall, and works harder or turns exact until that is 0.95. effort, from 0.25 to
    16, trades time for recall. Threads may query an index while one changes it, and it pickles.
    """

    _columns: list[object] | None = None

    def __init__(
        self,
        rows: Rows,
        k: int = 15,
        *,
        ids: ArrayLike | None = None,
        metric: str = "euclidean",
        exact: bool | None = None,
        effort: float | None = None,
        seed: int = 0,
        session: Session | None = None,
    ) -> None:
        session = session or default_session()
        options = {"metric": metric, "exact": exact, "effort": effort, "seed": seed}
        source, count = matrix(rows)
        given = source, None if ids is None else _ids(ids, count), k, options
        self._own(session._create("index", "index_create_with_ids", *given), session)
        self._columns = None if metric == "precomputed" else _names(rows)

    def _own(self, handle: Handle, session: Session | None, *, numbered: bool = False) -> None:
        """Take a handle. numbered says that its ids are its rows' numbers, so none is read."""
        self.session, self._handle = session or default_session(), handle
        self._are_small = numbered or bool(self.ids.max(initial=0) < 2**31)

    @classmethod
    def _of(cls, handle: Handle, session: Session | None, *, numbered: bool = False) -> Self:
        self = cls.__new__(cls)
        self._own(handle, session, numbered=numbered)
        return self

    def __len__(self) -> int:
        return int(read_json("index_describe", self._handle)["rows"])

    @property
    def ids(self) -> NDArray[np.int64]:
        """The rows' ids, in the order in which they were added."""
        return view(create("buffer", "index_ids", self._handle), np.int64)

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
        """The ids of each row's neighbours, without its own. After a change it takes a search."""
        k, indices, distances = ctypes.c_size_t(), Handle("buffer"), Handle("buffer")
        call("index_graph", self._handle, ctypes.byref(k), indices.out, distances.out)
        ids = self.ids[view(indices, np.int32)].reshape(-1, k.value)
        return self._found(ids, view(distances, np.float32).reshape(-1, k.value))

    def _found(self, ids: NDArray[Any], distances: NDArray[np.float32]) -> Neighbors:
        return Neighbors(ids.astype(np.int32) if self._are_small else ids, distances)

    def add(self, rows: Rows, ids: ArrayLike | None = None) -> NDArray[np.int64]:
        """Add rows, and return their ids. One that is in use is an error, and nothing is added."""
        _check_names(self._columns, rows)
        source, count = matrix(rows)
        given, added = None if ids is None else _ids(ids, count), np.empty(count, np.int64)
        if given is not None and given.max(initial=0) + count >= 2**31:
            self._are_small = False  # before a query on another thread can find one
        self.session._call("index_add", self._handle, source, given, added, count)
        self._are_small = self._are_small and bool(added.max(initial=0) < 2**31)
        return added

    def remove(self, ids: ArrayLike) -> None:
        """Remove the rows with some ids. One that is absent is an error, and nothing is removed."""
        given = _ids(ids)
        self.session._call("index_remove", self._handle, given, len(given))

    def query(
        self,
        queries: Rows,
        k: int,
        *,
        exact: bool | None = None,
        effort: float | None = None,
        filter: ArrayLike | Callable[[int], object] | None = None,
    ) -> Neighbors:
        """Return the ids of the k nearest rows to each query. A vector is one query.

        filter is the ids that may be returned, a boolean for each of self.ids, or a function that
        is called for each of those. If too few pass, a list ends in -1 at an infinite distance.
        """
        if k < 1:
            raise ArgumentError(f"k: got {k}, want at least 1")
        if filter is None and _is_one_row(queries) and (k, exact, effort) in self._brief:
            return self._query_row(queries, k, self._brief[k, exact, effort])
        _check_names(self._columns, queries)
        is_vector = isinstance(queries, np.ndarray) and queries.ndim == 1
        source, count = matrix(queries[None] if is_vector else queries)
        ids, distances = np.empty((count, k), np.int64), np.empty((count, k), np.float32)
        how: dict[str, object] = {"exact": exact, "effort": effort}
        results = how, ids, distances, count * k
        if filter is not None:
            among = self._passing(filter)
            given = self._handle, source, k, among, len(among)
            self.session._call("index_search_among", *given, *results)
            return self._found(ids, distances)
        # An index's handle is never used again, and stands for its size.
        key = self._handle.number, count.bit_length(), k, exact, effort
        self.session._call("index_search", self._handle, source, k, *results, key=key)
        if count == 1 and key in self.session._brief:
            self._brief[k, exact, effort] = options_of(how)
        return self._found(ids, distances)

    @functools.cached_property
    def _brief(self) -> dict[tuple[object, ...], object]:
        """The options of the single queries that are known to be too brief for Ctrl-C to matter."""
        return {}

    def _query_row(self, row: NDArray[np.float32], k: int, options: object) -> Neighbors:
        """Query with no step that can be spared, since each takes a tenth as long as the search."""
        ids, distances = (ctypes.c_int64 * k)(), (ctypes.c_float * k)()
        handles = self.session._number, self._handle.number
        if status := unconverted("index_search_row")(
            *handles, row.tobytes(), row.size, k, options, ids, distances
        ):
            raise_for(status)
        shape = 1, k
        found = np.ndarray(shape, "i8", memoryview(ids))
        return self._found(found, np.ndarray(shape, "f4", memoryview(distances)))

    def _passing(self, test: ArrayLike | Callable[[int], object]) -> NDArray[np.int64]:
        if callable(test):
            return _ids([each for each in self.ids.tolist() if test(each)])
        if np.asarray(test).dtype != bool:
            return _ids(test)
        ids, mask = self.ids, np.asarray(test)
        if mask.shape != ids.shape:
            raise ShapeError(f"filter: got {mask.shape} booleans for {len(ids)} rows")
        return np.asarray(ids[mask])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index, with its rows, and none that has been removed."""
        call("index_save", self._handle, path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, mmap: bool = False, session: Session | None = None
    ) -> Self:
        """Read an index that was saved from Python, C or Go.

        With mmap the rows stay in the file, and processes share them. While the index lives, the
        file may be replaced, as save does. Once it has been written into, calls fail.
        """
        return cls._of(create("index", "index_map" if mmap else "index_load", path), session)

    def __getstate__(self) -> dict[str, Any]:
        return {"index": read_bytes("index_encode", self._handle), "columns": self._columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._own(create("index", "index_decode", state["index"]), None)
        self._columns = state["columns"]


def _is_one_row(rows: Rows) -> bool:
    return type(rows) is np.ndarray and rows.dtype is _FLOAT32 and rows.shape[:-1] in ((), (1,))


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
