"""Writes sklearn.json: what scikit-learn's HDBSCAN finds among the rows that the file holds."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs

CASES: list[dict[str, Any]] = [
    {},
    {"min_cluster_size": 12, "min_samples": 1},
    {"min_cluster_size": 8, "min_samples": 2, "cluster_selection_method": "leaf"},
    {"min_cluster_size": 8, "min_samples": 2, "max_cluster_size": 45},
    {"min_cluster_size": 130, "min_samples": 2, "allow_single_cluster": True},
    {"min_cluster_size": 130, "min_samples": 2},
    {"min_cluster_size": 10, "min_samples": 2, "metric": "manhattan"},
]

rows = make_blobs(200, 3, centers=5, cluster_std=[0.4, 0.8, 1, 1.5, 2], random_state=1)[0].round(4)
answers = []
for case in CASES:
    model = HDBSCAN(copy=True, **case).fit(rows)
    probabilities = np.round(model.probabilities_, 4).tolist()
    answers.append(case | {"labels": model.labels_.tolist(), "probabilities": probabilities})
record = {"version": sklearn.__version__, "rows": rows.ravel().tolist(), "cases": answers}
Path(__file__).with_name("sklearn.json").write_text(json.dumps(record, separators=(",", ":")))
