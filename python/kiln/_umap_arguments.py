"""Turns umap-learn's arguments into the C library's."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from kiln import _targets
from kiln._matrix import matrix
from kiln._metrics import Metric, canonical
from kiln.errors import ArgumentError, ShapeError

_SAME_NAME = (
    "n_neighbors",
    "n_components",
    "n_epochs",
    "learning_rate",
    "min_dist",
    "spread",
    "set_op_mix_ratio",
    "local_connectivity",
    "repulsion_strength",
    "negative_sample_rate",
    "a",
    "b",
    "target_weight",
    "disconnection_distance",
    "dens_lambda",
    "dens_frac",
    "dens_var_shift",
)

_SWITCHES = ("low_memory", "unique", "force_approximation_algorithm", "densmap", "output_dens")

_Progress = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def options(given: dict[str, Any]) -> dict[str, object]:
    """Return the options of kiln_umap_fit, but for the metrics."""
    _check(given)
    seeds = check_random_state(given["random_state"])
    is_number = isinstance(given["random_state"], int | np.integer)
    init = given["init"] if isinstance(given["init"], str) else None
    return {name: given[name] for name in _SAME_NAME} | {
        "init": "spectral" if init == "tswspectral" else init,
        "exact": False if given["force_approximation_algorithm"] else None,
        "output_metric": canonical(given["output_metric"]),
        "densmap": given["densmap"],
        "target_n_neighbors": max(given["target_n_neighbors"], 0),
        "seed": given["random_state"] if is_number else seeds.randint(2**31 - 1),
    }


def _check(given: dict[str, Any]) -> None:
    def refuse(name: str, want: str) -> NoReturn:
        raise ArgumentError(f"{name}: got {given[name]!r}, want {want}")

    for name in _SWITCHES:
        if given[name] not in (True, False):
            refuse(name, "True or False")
    for name in _SAME_NAME:
        if given[name] is None and name in ("n_epochs", "a", "b", "disconnection_distance"):
            continue
        if not isinstance(given[name], int | float | np.number):
            refuse(name, "a number")
    for name in ("output_metric", "target_metric"):
        if not isinstance(given[name], str):
            refuse(name, "a metric's name")
    if given["output_metric_kwds"]:
        refuse("output_metric_kwds", "none, since no output metric takes any")
    if given["transform_mode"] not in ("embedding", "graph"):
        refuse("transform_mode", "'embedding' or 'graph'")
    k = given["target_n_neighbors"]
    if not isinstance(k, int | np.integer) or (k < 2 and k != -1):
        refuse("target_n_neighbors", "-1, or 2 or more")


class Extras(ctypes.Structure):
    """kiln_umap_extras, which keeps alive what it points to."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("labels", ctypes.c_void_p),
        ("label_count", ctypes.c_size_t),
        ("start", ctypes.c_void_p),
        ("start_count", ctypes.c_size_t),
        ("neighbor_indices", ctypes.c_void_p),
        ("neighbor_distances", ctypes.c_void_p),
        ("neighbor_count", ctypes.c_size_t),
        ("progress", _Progress),
        ("progress_context", ctypes.c_void_p),
        ("label_distances", ctypes.c_void_p),
        ("classes", ctypes.c_size_t),
        ("targets", ctypes.c_void_p),
    )

    def __init__(self, given: dict[str, Any], count: int) -> None:
        """Take what the layout of so many rows needs."""
        super().__init__(ctypes.sizeof(Extras))
        self._kept: list[object] = []
        positions = _start(given["init"], count, given["n_components"])
        self.start, self.start_count = self._address(positions), positions.size
        if given["verbose"]:
            self.progress = _Progress(_printer())

    def _address(self, array: NDArray[Any]) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def take_neighbors(self, given: dict[str, Any], count: int) -> None:
        """Take precomputed_knn."""
        indices, distances = _neighbors(given["precomputed_knn"], count, given["n_neighbors"])
        self.neighbor_indices, self.neighbor_count = self._address(indices), indices.shape[1]
        self.neighbor_distances = self._address(distances)

    def supervise(self, given: dict[str, Any], y: ArrayLike, count: int) -> str | None:
        """Take y, and return the metric of its values if they are continuous."""
        name = given["target_metric"]
        if name in _targets.DISCRETE:
            if given["target_metric_kwds"]:
                raise ArgumentError(f"target_metric_kwds: {name} takes none")
            labels, values = _targets.classes(y, count)
            distances = _targets.class_distances(name, values)
            self.labels, self.label_count = self._address(labels), count
            self.label_distances, self.classes = self._address(distances), len(distances)
            return None
        rows = _targets.continuous(y, count)
        metric = Metric.of(name, given["target_metric_kwds"], rows)
        targets, _ = matrix(metric.prepare(rows))
        self._kept.append(targets)
        self.targets = targets.number
        return metric.name


def _printer() -> Callable[[object, int, int], None]:
    """Return a progress function that prints each tenth."""
    printed = -1

    def report(_context: object, done: int, total: int) -> None:
        nonlocal printed
        if (tenths := 10 * done // max(total, 1)) > printed:
            printed = tenths
            print(f"UMAP: {10 * tenths}%", file=sys.stderr, flush=True)

    return report


def _start(init: str | ArrayLike, count: int, components: int) -> NDArray[np.float32]:
    """Return the starting positions, if init is an array of them."""
    if isinstance(init, str):
        return np.empty(0, np.float32)
    positions = np.array(init, np.float32, order="C")
    if positions.shape != (count, components):
        raise ShapeError(f"init: got shape {positions.shape}, want {(count, components)}")
    return positions


def _neighbors(
    known: tuple[Any, ...] | None, count: int, k: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return k - 1 other rows for each, from lists that count the row itself."""
    if known is None or all(part is None for part in known):
        return np.empty((count, 0), np.int32), np.empty((count, 0), np.float32)
    if len(known) not in (2, 3):
        raise ArgumentError(
            "precomputed_knn: want (indices, distances) or (indices, distances, index)"
        )
    indices, distances = np.asarray(known[0]), np.asarray(known[1])
    if not (indices.ndim == 2 and indices.shape == distances.shape and len(indices) == count):
        raise ShapeError(
            f"precomputed_knn: got {indices.shape} and {distances.shape}, want {count} rows in each"
        )
    if (
        indices.dtype.kind not in "iu"
        or indices.min(initial=0) < 0
        or indices.max(initial=0) >= count
    ):
        raise ArgumentError(f"precomputed_knn: want whole indices from 0 to {count - 1}")
    others = np.argsort(indices == np.arange(count)[:, None], axis=1, kind="stable")[:, : k - 1]
    indices, distances = (np.take_along_axis(x, others, 1) for x in (indices, distances))
    if indices.shape[1] != k - 1 or (indices == np.arange(count)[:, None]).any():
        raise ShapeError(f"precomputed_knn: n_neighbors={k} needs {k - 1} other rows in each list")
    return indices.astype(np.int32, order="C"), distances.astype(np.float32, order="C")
