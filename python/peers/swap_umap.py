"""A pytest plugin that runs umap-learn's own tests of its class on kiln.UMAP.

`scripts/test-installs peers` runs it. A test that is listed here must fail, and any other pass.
"""

import pytest
import umap.umap_

import kiln
import umap

umap.UMAP = umap.umap_.UMAP = kiln.UMAP

DIFFERENCES = {
    "test_repeated_points_large_n": "it reads a private field",
    "test_disconnected_data": "a row with no edge has a position beside the map, and not NaN",
    "test_disconnected_data_precomputed": "the same",
    "test_precomputed_knn_on_iris": "a model of known neighbours can transform, and does not warn",
    "test_umap_bad_n_jobs": "n_jobs=-2 is no error, as in scikit-learn",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
