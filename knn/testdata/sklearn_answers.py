"""Writes sklearn.json: the neighbours that scikit-learn finds in some seeded rows."""

import json
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors


def main() -> None:
    """Write the file beside this one."""
    rng = np.random.default_rng(1)
    rows = np.maximum(0, rng.integers(-6, 10, (36, 26))).astype(np.float64)
    answers: dict[str, list[float]] = {}
    names = (
        "euclidean cosine manhattan chebyshev minkowski:3 minkowski:1.5 correlation hamming jaccard"
    )
    for name in names.split():
        metric, _, power = name.partition(":")
        search = NearestNeighbors(
            n_neighbors=3, algorithm="brute", metric=metric, p=float(power or 2)
        )
        distances, _ = search.fit(rows != 0 if metric == "jaccard" else rows).kneighbors()
        answers[name] = [float(f"{d:.9g}") for d in distances.ravel()]
    text = json.dumps(
        {"Columns": 26, "Rows": rows.astype(int).ravel().tolist(), "Distances": answers},
        separators=(",", ":"),
    )
    Path(__file__).with_name("sklearn.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
