"""Turns the y of a supervised UMAP into the C library's arguments."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kiln.errors import ArgumentError, ShapeError

_MOST_CLASSES = 4096  # that have a distance for each pair


def classes(y: ArrayLike, count: int) -> tuple[NDArray[np.int32], list[Any]]:
    """Return classes numbered from 0, with -1 for the number -1, NaN and None, and their values."""
    given = np.asarray(y)
    if given.shape not in ((count,), (count, 1)):
        raise ShapeError(f"y: got shape {given.shape}, want a class for each of {count} rows")
    numbers: dict[object, int] = {}
    labels = [
        -1 if _is_unknown(label) else numbers.setdefault(label, len(numbers))
        for label in given.ravel().tolist()
    ]
    return np.array(labels, np.int32), list(numbers)


def _is_unknown(label: object) -> bool:
    # NaN is not equal to itself, and pandas's NA does not say.
    return label is None or (label == label) is not True or label == -1


def _gaps(values: ArrayLike) -> NDArray[np.float64]:
    places = np.asarray(values, np.float64)
    return np.asarray(np.abs(places[:, None] - places))


def _count_gaps(counts: list[Any]) -> NDArray[np.float64]:
    """Compare square roots, in which a Poisson count's noise is even."""
    if min(counts) < 0:
        raise ArgumentError(f"y: got the count {min(counts)}, want 0 or more")
    return _gaps(np.sqrt(counts))


def _edits(texts: list[Any]) -> NDArray[np.float64]:
    """Return Levenshtein's distance between each pair."""
    edits = np.zeros((len(texts), len(texts)))
    for (i, first), (j, second) in itertools.combinations(enumerate(map(str, texts)), 2):
        costs = list(range(len(second) + 1))
        for a in first:
            above, costs = costs, [costs[0] + 1]
            for at, b in enumerate(second):
                costs.append(min(above[at] + (a != b), above[at + 1] + 1, costs[at] + 1))
        edits[i, j] = edits[j, i] = costs[-1]
    return edits


DISCRETE: dict[str, Callable[[list[Any]], NDArray[np.float64]] | None] = {
    "categorical": None,
    "ordinal": _gaps,
    "count": _count_gaps,
    "string": _edits,
    "myers": _edits,
}


def class_distances(metric: str, values: list[Any]) -> NDArray[np.float32]:
    """Return the distances between classes, of which the greatest is 1, or none if all are."""
    measure = DISCRETE[metric]
    if measure is None or not values:
        return np.empty((0, 0), np.float32)
    if len(values) > _MOST_CLASSES:
        raise ArgumentError(
            f"target_metric={metric!r}: got {len(values)} different values, want up to "
            f"{_MOST_CLASSES}; numbers can have target_metric='l1'"
        )
    distances = measure(values)
    return np.asarray(distances / (distances.max() or 1), np.float32)


def continuous(y: ArrayLike, count: int) -> NDArray[np.float64]:
    """Return a row of numbers for each row."""
    values = np.asarray(y, np.float64)
    if values.ndim not in (1, 2) or len(values) != count:
        raise ShapeError(f"y: got shape {values.shape}, want values for each of {count} rows")
    return values.reshape(count, -1)
