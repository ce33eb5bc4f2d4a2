import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import kiln

X = make_blobs(600, 5, centers=6, cluster_std=np.linspace(0.5, 2, 6), random_state=0)[0]


@parametrize_with_checks([kiln.HDBSCAN(), kiln.KNeighborsTransformer(3)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"min_cluster_size": 20, "min_samples": 3}, {"metric": "cosine", "min_cluster_size": 15}],
    ids=str,
)
def test_clusters_are_scikit_learns(arguments):
    want = sklearn.cluster.HDBSCAN(copy=True, **arguments).fit(X)
    model = pickle.loads(pickle.dumps(kiln.HDBSCAN(**arguments).fit(X)))
    assert adjusted_rand_score(model.labels_, want.labels_) > 0.99
    if arguments:  # in clusters of 5, the order of tied edges decides where the densest part is
        assert np.mean(abs(model.probabilities_ - want.probabilities_) < 1e-3) > 0.98
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert np.mean(model.predict(X + 0.01) == model.labels_) > 0.95


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learns(mode):
    want = sklearn.neighbors.KNeighborsTransformer(n_neighbors=7, mode=mode)
    ours = kiln.KNeighborsTransformer(7, mode=mode)
    pairs = [(ours.fit_transform(X), want.fit_transform(X))]
    pairs += [(pickle.loads(pickle.dumps(ours)).transform(X[:9] + 1), want.transform(X[:9] + 1))]
    for got, theirs in pairs:
        np.testing.assert_array_equal(got.indices, theirs.indices)
        np.testing.assert_allclose(got.data, theirs.data, atol=1e-5)


def test_a_transform_does_not_read_the_ids(monkeypatch):
    model = kiln.KNeighborsTransformer(3).fit(X)
    monkeypatch.delattr(kiln.knn.Index, "ids")
    assert model.transform(X[:2])[:, :2].nnz >= 2


def cells():
    """Return the fields of an AnnData. ../peers/test_ecosystem.py has the real one."""
    return SimpleNamespace(X=X, n_obs=600, n_vars=5, obsm={}, obsp={}, uns={})


def test_scanpys_steps():
    adata = cells()
    with pytest.raises(ValueError, match="neighbours step"):
        kiln.scanpy.umap(adata)
    kiln.scanpy.neighbors(adata, 10, key_added="near")
    assert abs(adata.obsp["near_connectivities"] - kiln.UMAP(10).fit(X).graph_).max() < 1e-5
    assert adata.obsp["near_distances"].nnz == 9 * 600
    kiln.scanpy.umap(adata, neighbors_key="near", maxiter=100)
    assert trustworthiness(X, adata.obsm["X_umap"]) > 0.96


@pytest.mark.parametrize(
    "use",
    [
        kiln.UMAP().fit,
        kiln.UMAP().fit_graph,
        kiln.HDBSCAN().fit,
        kiln.KNeighborsTransformer().fit,
        kiln.knn.Index,
    ],
)
def test_a_wrong_object_is_refused(use):
    with pytest.raises(TypeError, match="X_pca"):
        use(cells())
    for wrong in ("rows.csv", {"a": 1}, None, (row for row in X)):
        with pytest.raises((TypeError, ValueError)):
            use(wrong)
