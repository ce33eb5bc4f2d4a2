import numpy as np
import pytest
import scipy.sparse
from sklearn.neighbors import NearestNeighbors

from kiln import knn

rng = np.random.default_rng(2)
ROWS, QUERIES = rng.random((500, 10)), rng.random((20, 10))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_against_scikit_learn(metric, form):
    peer = NearestNeighbors(n_neighbors=5, metric=metric).fit(ROWS)
    for got, (distances, indices) in [
        (knn.graph(form(ROWS), 5, metric=metric), peer.kneighbors()),
        (knn.search(form(ROWS), form(QUERIES), 5, metric=metric), peer.kneighbors(QUERIES)),
    ]:
        np.testing.assert_array_equal(got.indices, indices)
        np.testing.assert_allclose(got.distances, distances, atol=1e-6)


def test_a_saved_index(tmp_path):
    index = knn.Index(ROWS, exact=False)
    index.save(tmp_path / "rows.knn")
    loaded = knn.Index.load(tmp_path / "rows.knn")
    np.testing.assert_array_equal(loaded.query(QUERIES, 3), index.query(QUERIES, 3))


@pytest.mark.parametrize(("rows", "k"), [(ROWS, -1), (ROWS, 500), (ROWS[0], 1), (ROWS * np.nan, 1)])
def test_bad_input(rows, k):
    with pytest.raises(ValueError, match=r"got|range|NaN"):
        knn.graph(rows, k)
