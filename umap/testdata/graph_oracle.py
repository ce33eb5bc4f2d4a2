"""Write umap-learn's fuzzy graph, as a dense matrix.

Usage: graph_oracle.py ROWS.npy LABELS.npy OUT.npy CONNECTIVITY MIX SUPERVISED
"""

import sys

import numpy as np

import umap


def main() -> None:
    """Fit the graph alone."""
    rows, labels, out, connectivity, mix, supervised = sys.argv[1:]
    model = umap.UMAP(
        local_connectivity=float(connectivity), set_op_mix_ratio=float(mix), transform_mode="graph"
    )
    model.fit(np.load(rows), np.load(labels) if supervised == "true" else None)
    np.save(out, model.graph_.toarray().astype(np.float32))


if __name__ == "__main__":
    main()
