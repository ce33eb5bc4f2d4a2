import pickle

import numpy as np
import pandas as pd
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


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint32])
def test_timestamps(dtype, form):
    times = (1700000000 + np.array([[0], [50], [51], [1], [20], [21]])).astype(dtype)
    indices, distances = knn.graph(form(times), 1)
    assert indices.ravel().tolist() == [3, 2, 1, 0, 5, 4]
    assert (distances == 1).all()
    assert knn.Index(form(times), 1).query(form(times + 2), 1).distances[:2].tolist() == [[1], [1]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_groups_far_apart_against_scikit_learn(metric):
    rows = ROWS + 1e8 * (np.arange(500) % 3)[:, None]
    peer = NearestNeighbors(n_neighbors=5, metric=metric, algorithm="kd_tree").fit(rows)
    distances, indices = peer.kneighbors()
    got = knn.graph(rows, 5, metric=metric)
    np.testing.assert_array_equal(got.indices, indices)
    np.testing.assert_allclose(got.distances, distances, rtol=1e-6)


def test_an_index_owns_its_rows_and_knows_its_recall():
    rows = ROWS.astype(np.float32)
    index = knn.Index(rows, 5)
    want = index.query(QUERIES, 3)
    rows *= 0
    np.testing.assert_array_equal(index.query(QUERIES, 3), want)
    assert (index.exact, index.recall) == (True, 1)
    rough = knn.Index(ROWS, 5, exact=False)
    assert not rough.exact
    assert 0.9 < rough.recall <= 1


def test_columns_in_another_order_are_refused():
    rows = pd.DataFrame(ROWS, columns=list("abcdefghij"))
    with pytest.raises(ValueError, match="columns"):
        knn.Index(rows).query(rows.iloc[:, ::-1], 1)
    with pytest.raises(ValueError, match="columns"):
        knn.search(rows, rows.iloc[:, ::-1], 1)


def test_an_index_changes_and_is_kept(tmp_path):
    ids = 2**40 + np.arange(500)[::-1]
    index = knn.Index(ROWS[:400], ids=ids[:400])
    index.add(ROWS[400:], ids[400:])
    index.remove(ids[:50])
    index.save(tmp_path / "rows.knn")
    peer = NearestNeighbors(n_neighbors=15).fit(ROWS[50:])
    mapped = knn.Index.load(tmp_path / "rows.knn", mmap=True)
    for each in (index, mapped, pickle.loads(pickle.dumps(index))):
        assert len(each) == 450
        want = ids[50:][peer.kneighbors(QUERIES)[1]]
        np.testing.assert_array_equal(each.query(QUERIES, 15).indices, want)
        for query, row in zip(QUERIES.astype(np.float32), want, strict=True):
            np.testing.assert_array_equal(each.query(query, 15).indices, [row])
        np.testing.assert_array_equal(each.neighbors.indices, ids[50:][peer.kneighbors()[1]])
    with pytest.raises(ValueError, match="columns"):
        index.query(np.zeros(3, np.float32), 15)
    with pytest.raises(ValueError, match="already"):
        index.add(ROWS[:1], ids[-1:])
    with pytest.raises(TypeError, match="whole"):
        index.remove([0.5])


def test_filters_and_inner_products():
    index = knn.Index(ROWS, metric="inner_product")
    products = QUERIES @ ROWS[::7].T
    for among in (range(0, 500, 7), np.arange(500) % 7 == 0, lambda row: row % 7 == 0):
        indices, distances = index.query(QUERIES, 3, filter=among)
        np.testing.assert_array_equal(indices, 7 * np.argsort(-products)[:, :3])
        np.testing.assert_allclose(distances, 1 + np.sort(-products)[:, :3], atol=1e-5)
    indices, distances = index.query(QUERIES, 3, filter=[])
    assert indices.dtype == np.int32
    assert (indices == -1).all()
    assert np.isinf(distances).all()
