"""HDBSCAN as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from kiln._estimator import Estimator
from kiln._library import call
from kiln._matrix import Rows, matrix
from kiln._metrics import Metric

__all__ = ["HDBSCAN"]

_SAME_NAME = (
    "min_cluster_size",
    "min_samples",
    "cluster_selection_epsilon",
    "max_cluster_size",
    "cluster_selection_method",
    "allow_single_cluster",
    "exact",
)


class HDBSCAN(ClusterMixin, Estimator):  # type: ignore[misc]
    """Clusters of any shape and density, with scikit-learn's arguments and defaults.

    min_samples counts the row itself, so it is one more than in the package hdbscan. Euclidean
    rows of up to 8 columns are clustered exactly. Others are searched as in kiln.knn.Index, unless
    exact is True. Every model can predict, whatever prediction_data says.

    After fit it has labels_, with -1 for noise and 0 for the largest cluster, and probabilities_.
    A fitted model has its own copy of the rows.
    """

    _kind = "hdbscan"

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        *,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        exact: bool | None = None,
        prediction_data: bool = True,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Rows, y: object = None) -> Self:  # noqa: N803 (scikit-learn's name)
        """Cluster the rows of X. y is ignored."""
        given, rows = self.get_params(), self._validated(X, reset=True, ensure_min_samples=2)
        metric = Metric.of(given["metric"], given["metric_params"], rows)
        options = {name: given[name] for name in _SAME_NAME} | {"metric": metric.name}
        source, count = matrix(metric.prepare(rows))
        self._model = self._session()._create("hdbscan", "hdbscan_fit", source, options)
        labels, self.probabilities_ = np.empty(count, np.int32), np.empty(count, np.float32)
        call("hdbscan_labels", self._model, labels, self.probabilities_, count)
        self._metric, self.labels_ = metric, labels.astype(np.intp)
        return self

    def predict(self, X: Rows) -> NDArray[np.intp]:  # noqa: N803
        """Return the cluster that each row would join, or -1. A row of the fit gets its own."""
        return self.approximate_predict(X)[0]

    def approximate_predict(self, X: Rows) -> tuple[NDArray[np.intp], NDArray[np.float32]]:  # noqa: N803
        """Return the labels of predict, and their probabilities."""
        check_is_fitted(self)
        rows, count = matrix(self._metric.prepare(self._validated(X, reset=False)))
        labels, probabilities = np.empty(count, np.int32), np.empty(count, np.float32)
        self._session()._call("hdbscan_predict", self._model, rows, labels, probabilities, count)
        return labels.astype(np.intp), probabilities
