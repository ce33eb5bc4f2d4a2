"""Peers for HDBSCAN: fast_hdbscan, and scikit-learn as the reference.

peer.go describes the protocol. `clusters.py fast ROWS` takes turns at raw float32 rows of 5
columns, and `clusters.py reference ROWS` only prints. The result of either is int32 labels.
"""

import importlib.metadata
import os
import sys

import numpy as np
from turns import take_turns

os.environ["NUMBA_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", str(os.cpu_count()))

SIZE, SAMPLES = 50, 10  # with the row itself


def main(case: str, path: str) -> None:
    """Serve one case."""
    rows = np.fromfile(path, np.float32).reshape(-1, 5)
    if case == "reference":
        from sklearn.cluster import HDBSCAN

        model = HDBSCAN(min_cluster_size=SIZE, min_samples=SAMPLES, copy=True).fit(rows)
    else:
        import fast_hdbscan

        model = fast_hdbscan.HDBSCAN(min_cluster_size=SIZE, min_samples=SAMPLES - 1).fit(rows)
        version = importlib.metadata.version("fast_hdbscan")
        take_turns(f"fast_hdbscan {version}", lambda: model.fit(rows))
    sys.stdout.buffer.write(model.labels_.astype(np.int32).tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
