"""UMAP as a scikit-learn estimator."""

import ctypes
import functools
import json
import os
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from kiln import _umap_arguments as arguments
from kiln import knn
from kiln._estimator import Transformer
from kiln._handles import Handle, create, read_json, view
from kiln._library import call
from kiln._matrix import Rows, matrix, refuse_containers
from kiln._metrics import MAPPED, Metric, dense, nearest_by
from kiln.errors import ArgumentError, ShapeError, UnsupportedError

__all__ = ["UMAP", "ParametricUMAP"]

_MANY_ROWS = 3000  # for a metric in Python

# What a combination of models takes from the first.
_LAYOUT: tuple[str, ...]
_LAYOUT = ("n_components", "output_metric", "min_dist", "spread", "a", "b", "n_epochs")
_LAYOUT += ("repulsion_strength", "negative_sample_rate", "random_state", "n_jobs", "verbose")


def _read_graph(read: Callable[..., None], shape: tuple[int, int]) -> Rows:
    """Call a function whose last parameters get the parts of a graph."""
    offsets, columns, weights = Handle("buffer"), Handle("buffer"), Handle("buffer")
    read(offsets.out, columns.out, weights.out)
    parts = view(weights, np.float32), view(columns, np.int32), view(offsets, np.int32)
    return scipy.sparse.csr_matrix(parts, shape=shape)


class UMAP(Transformer):
    """Uniform manifold approximation and projection, with umap-learn's arguments and defaults.

    With a random_state, the result is the same for any n_jobs, and still uses every core. These
    tune umap-learn's own methods, and have no effect: low_memory, unique, angular_rp_forest,
    transform_queue_size, transform_seed and tqdm_kwds. A function as the metric is called for
    every pair of rows. A fitted model has its own copy of the rows.

    After fit it has embedding_, graph_ (the fuzzy graph, in CSR form), n_features_in_ and
    isolated_rows_: those that are beyond the disconnection distance of all others. They lie in a
    band beside the map, where umap-learn gives NaN. With output_dens it has rad_orig_ and rad_emb_.

    For models of the same rows, a * b, a + b and a - b lay out the intersection, union and
    difference of their graphs.
    """

    _kind = "umap"
    _metric = Metric("euclidean")
    _raw_data: Rows = None  # kept where the library sees other rows, or only their distances
    _from_graph = False

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Callable[..., Any] = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        output_metric: str = "euclidean",
        output_metric_kwds: None = None,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        low_memory: bool = True,
        n_jobs: int | None = -1,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        transform_queue_size: float = 4.0,
        a: float | None = None,
        b: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        angular_rp_forest: bool = False,
        target_n_neighbors: int = -1,
        target_metric: str = "categorical",
        target_metric_kwds: dict[str, Any] | None = None,
        target_weight: float = 0.5,
        transform_seed: int = 42,
        transform_mode: str = "embedding",
        force_approximation_algorithm: bool = False,
        verbose: bool = False,
        tqdm_kwds: dict[str, Any] | None = None,
        unique: bool = False,
        densmap: bool = False,
        dens_lambda: float = 2.0,
        dens_frac: float = 0.3,
        dens_var_shift: float = 0.1,
        output_dens: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: tuple[Any, ...] | None = (None, None, None),
    ) -> None:
        self._remember(locals())

    def fit(
        self,
        X: Rows,  # noqa: N803 (scikit-learn's name)
        y: ArrayLike | None = None,
        ensure_all_finite: bool | str = True,
    ) -> Self:
        """Embed the rows of X. y supervises, as target_metric says; a class of -1 is unknown.

        Values that are not finite can be allowed only where the metric is a function.
        """
        rows = self._validated(X, reset=True, ensure_all_finite=ensure_all_finite)
        return self._fit(rows, y, self._given())

    def _fit(self, rows: Rows, y: ArrayLike | None, given: dict[str, Any]) -> Self:
        options, count = self._options(given), rows.shape[0]
        extras = arguments.Extras(given, count)
        extras.take_neighbors(given, count)
        if y is not None:
            options["target_metric"] = extras.supervise(given, y, count)
        if callable(given["metric"]):
            if count > _MANY_ROWS:
                warnings.warn(f"a function as the metric takes {count**2:,} calls", stacklevel=3)
            metric, seen = Metric("precomputed"), self._distances(rows, rows)
        else:
            metric = Metric.of(given["metric"], given["metric_kwds"], rows)
            seen = metric.prepare(rows)
        if hasattr(self, "feature_names_in_") and not callable(given["metric"]):
            options["column_names"] = json.dumps(list(self.feature_names_in_))
        options["metric"] = metric.name
        source, _ = matrix(seen)
        model = self._session()._create("umap", "umap_fit", source, options, ctypes.byref(extras))
        self._metric, self._supervised = metric, y is not None
        self._raw_data = None if seen is rows else rows.copy()
        return self._adopt_fit(model)

    def _given(self) -> dict[str, Any]:
        """Return every argument of umap-learn's, with the default of one that a subclass lacks."""
        return _DEFAULTS | dict(self.get_params())

    def _options(self, given: dict[str, Any]) -> dict[str, object]:
        return arguments.options(given)

    def fit_transform(
        self,
        X: Rows,  # noqa: N803
        y: ArrayLike | None = None,
        ensure_all_finite: bool | str = True,
    ) -> Any:  # noqa: ANN401 (as umap-learn's)
        """Fit, and return embedding_, with the radii for output_dens, or graph_ in that mode."""
        given = self.fit(X, y, ensure_all_finite)._given()
        if given["transform_mode"] == "graph":
            return self.graph_
        if given["output_dens"]:
            return self.embedding_, self.rad_orig_, self.rad_emb_
        return self.embedding_

    def fit_graph(self, graph: Rows) -> Self:
        """Lay out a square matrix of weights, such as scanpy's connectivities.

        An edge has the greater weight of its two directions. The model cannot transform.
        """
        refuse_containers(graph)
        graph = check_array(graph, accept_sparse="csr", dtype=np.float32)
        graph, count = scipy.sparse.csr_matrix(graph, copy=True), graph.shape[0]
        if graph.shape != (count, count) or graph.nnz >= 2**31:
            raise ShapeError(f"graph: got shape {graph.shape}, want a square, of under 2³¹ edges")
        graph.check_format()
        graph.sum_duplicates()
        parts = graph.indptr.astype(np.int32), graph.indices.astype(np.int32), graph.data
        return self._lay_out("umap_fit_graph", count, *parts, graph.nnz, count)

    def _lay_out(self, function: str, count: int, *graph: object) -> Self:
        given = self._given()
        extras = ctypes.byref(arguments.Extras(given, count))
        model = self._session()._create("umap", function, *graph, self._options(given), extras)
        return self._adopt_fit(model)

    def _combine(self, other: "UMAP", how: str) -> "UMAP":
        check_is_fitted(self)
        check_is_fitted(other)
        result = UMAP(**{name: self._given()[name] for name in _LAYOUT})
        return result._lay_out("umap_combine", len(self.embedding_), self._model, other._model, how)

    def __mul__(self, other: "UMAP") -> "UMAP":
        return self._combine(other, "intersection") if isinstance(other, UMAP) else NotImplemented

    def __add__(self, other: "UMAP") -> "UMAP":
        return self._combine(other, "union") if isinstance(other, UMAP) else NotImplemented

    def __sub__(self, other: "UMAP") -> "UMAP":
        return self._combine(other, "difference") if isinstance(other, UMAP) else NotImplemented

    def transform(self, X: Rows, ensure_all_finite: bool | str = True) -> Any:  # noqa: ANN401, N803
        """Place rows, or in the mode "graph" give their edges. No row depends on the others."""
        rows = self._new_rows(X, ensure_all_finite)
        if len(self.embedding_) == 1:
            raise ArgumentError("the fit had one row, which is no map to place others in")
        if self._given()["densmap"]:
            raise UnsupportedError("a densMAP cannot place rows: fit again, or update it")
        if callable(self._given()["metric"]):
            rows = self._distances(rows, self._raw_data)
        source, count = matrix(self._metric.prepare(rows))
        run = self._session()._call
        if self._given()["transform_mode"] == "graph":
            read = functools.partial(run, "umap_transform_graph", self._model, source, {})
            return _read_graph(read, (count, len(self.embedding_)))
        positions = np.empty((count, self._n_features_out), np.float32)
        run("umap_transform", self._model, source, {}, positions, positions.size)
        return positions

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.floating]:  # noqa: N803
        """Return a row for each position: the weighted mean of the rows that lie nearest to it."""
        check_is_fitted(self)
        positions = check_array(X, dtype=np.float32, order="C")
        if positions.shape[1] != self._n_features_out:
            raise ShapeError(f"got {positions.shape[1]} columns, want {self._n_features_out}")
        if self._raw_data is not None:
            k = min(self._given()["n_neighbors"], len(self.embedding_))
            indices, distances = knn.search(self.embedding_, positions, k)
            weights = 1 / np.maximum(distances.astype(np.float64), 1e-30) ** 2
            lists = zip(indices, weights, strict=True)
            return np.array([w @ dense(self._raw_data[near]) / w.sum() for near, w in lists])
        rows = np.empty((len(positions), self.n_features_in_))
        given = self._model, positions, len(positions), rows, rows.size
        self._session()._call("umap_inverse_transform", *given)
        return rows

    def update(self, X: Rows, ensure_all_finite: bool | str = True) -> Self:  # noqa: N803
        """Add rows to the fit. The layout goes on from where it is."""
        rows, given, known = self._new_rows(X, ensure_all_finite), self._given(), self._raw_data
        if known is not None:
            is_sparse = scipy.sparse.issparse(known)
            stack = scipy.sparse.vstack if is_sparse else np.vstack
            known = stack([known, scipy.sparse.csr_matrix(rows) if is_sparse else dense(rows)])
        if callable(given["metric"]) and not self._supervised:
            placed = np.empty((rows.shape[0], self._n_features_out), np.float32)
            source, _ = matrix(self._distances(rows, self._raw_data))
            self._session()._call("umap_transform", self._model, source, {}, placed, placed.size)
            return self._fit(known, None, given | {"init": np.vstack([self.embedding_, placed])})
        source, _ = matrix(self._metric.prepare(rows))
        model = self._session()._create("umap", "umap_update", self._model, source, {})
        self._raw_data = known
        return self._adopt_fit(model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as safetensors or GGUF, for Go, C and `kiln umap transform`."""
        check_is_fitted(self)
        if self._raw_data is not None:
            raise ArgumentError("only Python has this model's metric: pickle it instead")
        call("umap_save", self._model, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved model, classic or parametric, to transform rows with."""
        self = cls()
        about = self._adopt(create("umap", "umap_load", path))
        self.n_features_in_ = about["columns"]
        if about["column_names"]:
            self.feature_names_in_ = np.array(about["column_names"], object)
        return self.set_params(n_components=self._n_features_out)  # type: ignore[no-any-return]

    def _new_rows(self, rows: Rows, ensure_all_finite: bool | str) -> Rows:
        check_is_fitted(self)
        if self._from_graph:
            raise UnsupportedError("the model is of a graph, and has no rows to place others among")
        return self._validated(rows, reset=False, ensure_all_finite=ensure_all_finite)

    def _distances(self, queries: Rows, rows: Rows) -> Rows:
        given = self._given()
        distance = functools.partial(given["metric"], **(given["metric_kwds"] or {}))
        return nearest_by(distance, queries, rows, given["n_neighbors"])

    def _adopt_fit(self, model: Handle) -> Self:
        for warning in self._adopt(model)["warnings"]:
            warnings.warn(warning, stacklevel=4)
        given = self._given()
        if given["output_dens"]:
            plane = UMAP(given["n_neighbors"], n_epochs=0, init="random", n_jobs=given["n_jobs"])
            self.rad_orig_, self.rad_emb_ = self._radii(), plane.fit(self.embedding_)._radii()
        return self

    def _radii(self) -> NDArray[np.float32]:
        radii = view(create("buffer", "umap_local_radii", self._model), np.float64)
        return radii.astype(np.float32)

    def _adopt(self, model: Handle) -> dict[str, Any]:
        """Set the fitted attributes, and return the model's description."""
        about = dict(read_json("umap_describe", model))
        count, self._n_features_out = about["rows"], about["n_components"]
        self._model, self._a, self._b = model, about["a"], about["b"]
        self._from_graph = about["from_graph"]
        self.isolated_rows_ = np.array(about["isolated_rows"], np.int32)
        self.embedding_ = np.empty((count, self._n_features_out), np.float32)
        call("umap_embedding", model, self.embedding_, self.embedding_.size)
        if count:
            self.graph_ = _read_graph(functools.partial(call, "umap_graph", model), (count, count))
        return about

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            state = {"isolated_rows_": np.empty(0, np.int32)} | state
        super().__setstate__(state)


_DEFAULTS: dict[str, Any] = UMAP().get_params()


class ParametricUMAP(UMAP):
    """A UMAP whose model is a network: it does not hold the rows, and transforms in one pass.

    hidden has the widths of its ReLU layers, and decoder those of a network for inverse_transform.
    Training ends after n_epochs, after patience epochs with no lower loss, at target_loss, or
    timeout seconds after the fit began. After fit, losses_ has each epoch's. update trains on, on
    the rows that it is given. The other arguments are UMAP's.
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str = "euclidean",
        *,
        hidden: tuple[int, ...] = (100, 100, 100),
        decoder: tuple[int, ...] | None = None,
        n_epochs: int | None = None,
        batch_size: int = 256,
        learning_rate: float | None = None,
        patience: int | None = None,
        target_loss: float | None = None,
        timeout: float | None = None,
        min_dist: float = 0.1,
        spread: float = 1.0,
        repulsion_strength: float = 1.0,
        target_metric: str = "categorical",
        target_weight: float = 0.5,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    def _options(self, given: dict[str, Any]) -> dict[str, object]:
        own = ("hidden", "decoder", "batch_size", "learning_rate")
        own_values = {name: given[name] for name in (*own, "patience", "target_loss", "timeout")}
        if callable(given["metric"]) or given["metric"] in MAPPED:
            raise ArgumentError(f"metric: got {given['metric']!r}, want one that Go has too")
        return arguments.options(given | {"learning_rate": 1}) | own_values

    def update(self, X: Rows, ensure_all_finite: bool | str = True) -> Self:  # noqa: N803
        """Train on. To keep what has been learnt, give old rows along with the new."""
        source, _ = matrix(self._metric.prepare(self._new_rows(X, ensure_all_finite)))
        given = self._model, source, self._options(self._given()), None
        return self._adopt_fit(self._session()._create("umap", "umap_continue", *given))

    def _adopt(self, model: Handle) -> dict[str, Any]:
        about = super()._adopt(model)
        self.losses_ = np.array(about["losses"])
        return about
