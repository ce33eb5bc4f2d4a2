"""Nearest neighbours as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kiln._estimator import Transformer
from kiln._matrix import Rows, matrix
from kiln._metrics import Metric, lists_as_matrix
from kiln.errors import ArgumentError
from kiln.knn import Index, Neighbors

__all__ = ["KNeighborsTransformer"]


class KNeighborsTransformer(Transformer):
    """Turns rows into the sparse graph of their neighbours, as scikit-learn's class does.

    It serves scanpy's pp.neighbors(transformer=...), and any estimator that takes
    metric="precomputed". In the mode "distance" each row has n_neighbors + 1 entries, since a row
    of the fit is its own first; in "connectivity" it has n_neighbors ones. exact and effort are
    those of kiln.knn.Index.
    """

    _kind = "index"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        exact: bool | None = None,
        effort: float | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Rows, y: object = None) -> Self:  # noqa: N803 (scikit-learn's name)
        """Index the rows of X. y is ignored."""
        given, rows = self.get_params(), self._validated(X, reset=True, ensure_min_samples=2)
        if given["mode"] not in ("distance", "connectivity"):
            raise ArgumentError(f"mode: got {given['mode']!r}, want 'distance' or 'connectivity'")
        metric = Metric.of(given["metric"], given["metric_params"], rows)
        options = {"metric": metric.name, "seed": given["random_state"]}
        options |= {"exact": given["exact"], "effort": given["effort"]}
        source, count = matrix(metric.prepare(rows))
        k = given["n_neighbors"]
        self._model = self._session()._create("index", "index_create", source, k, options)
        self._metric, self._entries = metric, k + (given["mode"] == "distance")
        self.n_samples_fit_ = self._n_features_out = count
        return self

    def transform(self, X: Rows) -> Rows:  # noqa: N803
        """Return the CSR matrix [rows of X, rows of the fit], with each row's nearest first."""
        check_is_fitted(self)
        rows = self._metric.prepare(self._validated(X, reset=False))
        return self._graph(self._index().query(rows, self._entries))

    def fit_transform(self, X: Rows, y: object = None) -> Rows:  # noqa: N803
        """Fit, and return the graph that the fit found."""
        indices, distances = self.fit(X)._index().neighbors
        indices = np.column_stack([np.arange(len(indices), dtype=np.int32), indices])
        distances = np.pad(distances, ((0, 0), (1, 0)))
        return self._graph(Neighbors(indices[:, : self._entries], distances[:, : self._entries]))

    def _index(self) -> Index:
        return Index._of(self._model, self._session(), numbered=True)

    def _graph(self, found: Neighbors) -> Rows:
        is_distance = self.get_params()["mode"] == "distance"
        values = found.distances if is_distance else np.ones_like(found.distances)
        return lists_as_matrix(found.indices, values, self.n_samples_fit_)
