"""Writes umap_metrics.json: umap-learn's distances between the rows that the file holds."""

import json
from pathlib import Path

import numpy as np
from umap.distances import named_distances

NAMES = "canberra braycurtis hellinger poincare symmetric_kl ll_dirichlet haversine matching dice"
NAMES += " kulsinski rogerstanimoto russellrao sokalsneath yule"

random = np.random.default_rng(0)
counts = random.integers(20, 200, (5, 9)) * (random.random((5, 9)) < 0.7)
record = {}
for name in NAMES.split():
    rows = {"poincare": counts / 512, "haversine": counts[:, :2] / 128}.get(name, counts * 1.0)
    measure = named_distances[name]
    distances = np.array([[measure(a.copy(), b.copy()) for b in rows] for a in rows], float)
    np.fill_diagonal(distances, 0)
    record[name] = {"rows": rows.tolist(), "distances": np.round(distances, 6).tolist()}
Path(__file__).with_name("umap_metrics.json").write_text(json.dumps(record, separators=(",", ":")))
