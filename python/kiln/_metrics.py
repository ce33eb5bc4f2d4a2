"""Turns the metrics of scikit-learn and umap-learn into the library's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import NDArray

from kiln._matrix import Rows
from kiln.errors import ArgumentError, ShapeError

_ALIASES = {"l2": "euclidean", "sokalmichener": "rogerstanimoto"}
_ALIASES |= dict.fromkeys(("l1", "taxicab", "cityblock"), "manhattan")
_ALIASES |= dict.fromkeys(("linf", "linfty", "linfinity", "infinity"), "chebyshev")

_WEIGHTED = ("wminkowski", "weighted_minkowski")
_STANDARDISED = ("seuclidean", "standardised_euclidean")

MAPPED = (*_WEIGHTED, *_STANDARDISED, "mahalanobis", "softmax_hellinger")
"""The metrics that are another one of changed rows."""


def canonical(name: str) -> str:
    """Return the library's name for a metric."""
    return _ALIASES.get(name, name)


@dataclass
class Metric:
    """A metric of the library, and what is first done to the rows to make another of it."""

    name: str
    factors: NDArray[np.float64] | None = None  # for each column, or a matrix
    softmax: bool = False

    @classmethod
    def of(cls, metric: object, keywords: Mapping[str, Any] | None, rows: Rows) -> Self:
        """Return a named metric. Variances that the keywords do not give are those of the rows."""
        if not isinstance(metric, str):
            raise ArgumentError(f"metric: got {metric!r}, want a metric's name")
        left, columns = dict(keywords or {}), rows.shape[1]

        def take(names: tuple[str, ...], *shape: int) -> NDArray[np.float64] | None:
            name = next((name for name in names if name in left), None)
            value = None if name is None else np.asarray(left.pop(name), np.float64)
            if value is not None and value.shape != shape:
                raise ShapeError(f"{metric}: got {name} of shape {value.shape}, want {shape}")
            return value

        self = cls(canonical(metric))
        if metric in ("minkowski", *_WEIGHTED):
            power, weights = left.pop("p", 2), take(("w",), columns)
            self = cls(f"minkowski:{power}", None if weights is None else weights ** (1 / power))
        elif metric in _STANDARDISED:
            variances = take(("V", "sigma"), columns)
            variances = _variances(rows) if variances is None else variances
            self = cls("euclidean", np.where(variances == 0, np.inf, variances) ** -0.5)
        elif metric == "mahalanobis":
            inverse = take(("VI", "vinv"), columns, columns)
            if inverse is None:
                inverse = np.linalg.pinv(np.atleast_2d(np.cov(dense(rows), rowvar=False)))
            values, vectors = np.linalg.eigh((inverse + inverse.T) / 2)
            self = cls("euclidean", vectors * np.sqrt(values.clip(0)))
        elif metric == "softmax_hellinger":
            self = cls("hellinger", softmax=True)
        if left:
            raise ArgumentError(f"the metric {metric} does not take {sorted(left)}")
        return self

    def prepare(self, rows: Rows) -> Rows:
        """Return rows as the library is to see them."""
        if self.softmax:
            return scipy.special.softmax(dense(rows), axis=1)
        if self.factors is None:
            return rows
        return rows @ (self.factors if self.factors.ndim == 2 else scipy.sparse.diags(self.factors))


def dense(rows: Rows) -> NDArray[Any]:
    """Return an array of dense or sparse rows."""
    return np.asarray(rows.toarray() if scipy.sparse.issparse(rows) else rows)


def _variances(rows: Rows) -> NDArray[np.float64]:
    if not scipy.sparse.issparse(rows):
        return np.asarray(np.var(rows, axis=0, dtype=np.float64))
    rows = scipy.sparse.csr_array(rows, dtype=np.float64)
    return np.asarray(((rows * rows).mean(axis=0) - rows.mean(axis=0) ** 2).clip(0))


def nearest_by(distance: Callable[..., Any], queries: Rows, rows: Rows, k: int) -> Rows:
    """Return sparse distances to each query's k nearest rows, by a call for every pair.

    The function may return a gradient after the distance, as umap-learn's do.
    """
    rows, k = dense(rows).astype(np.float64), min(k, rows.shape[0])
    indices, values = np.empty((queries.shape[0], k), np.int32), np.empty((queries.shape[0], k))
    for i, query in enumerate(dense(queries).astype(np.float64)):
        results = (distance(query, row) for row in rows)
        distances = np.array([d[0] if isinstance(d, tuple) else d for d in results], np.float64)
        if not (distances >= 0).all():
            raise ArgumentError(f"metric: got {distances.min()} for row {i}, want 0 or more")
        indices[i] = np.argsort(distances, kind="stable")[:k]
        values[i] = distances[indices[i]]
    return lists_as_matrix(indices, values, len(rows))


def lists_as_matrix(indices: NDArray[np.int32], values: NDArray[Any], columns: int) -> Rows:
    """Return lists of neighbours as a CSR matrix, in their order and with their zeros."""
    offsets = np.arange(len(indices) + 1) * indices.shape[1]
    parts = values.ravel(), indices.ravel(), offsets
    return scipy.sparse.csr_matrix(parts, shape=(len(indices), columns))
