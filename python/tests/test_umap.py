import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.spatial
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kiln


@pytest.fixture(scope="module")
def digits(shared):
    table = pd.read_csv(shared / "data/tables/digits.csv")
    return table.drop(columns="label"), table["label"]


X = np.random.default_rng(0).random((200, 6), np.float32)


def embed(rows=X, y=None, **arguments):
    return kiln.UMAP(**{"random_state": 1, "n_epochs": 30} | arguments).fit_transform(rows, y)


def test_digits(digits):
    model = kiln.UMAP(random_state=42).fit(digits[0])
    assert trustworthiness(digits[0], model.embedding_, n_neighbors=15) > 0.98
    assert model.graph_.shape == (1797, 1797)
    assert abs(model.graph_ - model.graph_.T).max() == 0
    assert list(model.feature_names_in_) == list(digits[0].columns)
    with pytest.raises(ValueError, match="feature names"):
        model.transform(digits[0].iloc[:, ::-1])


def test_pipeline_and_pickle(digits):
    x, y = digits
    pipeline = make_pipeline(MinMaxScaler(), kiln.UMAP(random_state=0), KNeighborsClassifier())
    pipeline = clone(pipeline).set_output(transform="pandas").fit(x[::2], y[::2])
    assert pipeline.score(x[1::2], y[1::2]) > 0.94
    placed = pipeline[:2].transform(x[1::2])
    assert list(placed.columns) == ["umap0", "umap1"]
    assert placed.equals(pickle.loads(pickle.dumps(pipeline))[:2].transform(x[1::2]))


def test_a_pickle_of_version_1_opens():
    """It was fitted to these rows, and every later release must open it."""
    rows = np.arange(36, dtype=np.float32).reshape(12, 3) ** 2
    stored = (Path(__file__).parent / "umap_v1.pickle").read_bytes()
    model = pickle.loads(stored)
    assert model.get_params()["n_neighbors"] == 4
    assert model.graph_.shape == (12, 12)
    np.testing.assert_array_equal(model.transform(rows), model.embedding_)
    np.testing.assert_allclose(model.embedding_[0], [-0.89184254, 7.050294], rtol=1e-6)
    with pytest.raises(kiln.errors.FormatError, match="version 7"):
        pickle.loads(stored.replace(b'version\\":1', b'version\\":7'))


@parametrize_with_checks([kiln.UMAP(n_epochs=10, n_neighbors=3)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_neighbors": 5},
        {"metric": "cosine"},
        {"metric": "minkowski", "metric_kwds": {"p": 3}},
        {"n_epochs": 11},
        {"learning_rate": 0.5},
        {"init": "random"},
        {"init": "pca"},
        {"init": X[:, :2]},
        {"min_dist": 0.5},
        {"spread": 2},
        {"a": 1, "b": 1},
        {"repulsion_strength": 2},
        {"negative_sample_rate": 2},
        {"random_state": 2},
        {"random_state": None},
        {"random_state": np.random.RandomState(0)},
        {"local_connectivity": 2},
        {"set_op_mix_ratio": 0.5},
        {"disconnection_distance": 0.7},
        {"y": np.array(["a", "b"] * 100)},
        {"y": X[:, 0], "target_metric": "l2"},
        {"densmap": True},
        {"output_metric": "haversine"},
    ],
    ids=str,
)
def test_an_argument_changes_the_result(arguments):
    changed = embed(**arguments)
    assert np.isfinite(changed).all()
    assert not np.array_equal(changed, embed())


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_jobs": 1},
        {"n_jobs": -2},
        {"low_memory": False},
        {"metric": "l2"},
        {"init": "tswspectral", "angular_rp_forest": True, "transform_seed": 1},
        {"rows": np.asfortranarray(X, float)},
    ],
)
def test_an_argument_does_not_change_the_result(arguments):
    np.testing.assert_array_equal(embed(**arguments), embed())


def test_components_labels_and_progress(capfd):
    assert embed(n_components=3, verbose=True).shape == (200, 3)
    assert "100%" in capfd.readouterr().err
    y = np.arange(200) % 3 - 1
    assert not np.array_equal(embed(y=y, target_weight=0.9), embed(y=y))
    np.testing.assert_array_equal(embed(y=np.where(y < 0, np.nan, y)), embed(y=y))


def test_sparse_rows_and_known_neighbors_give_the_same_graph():
    want = kiln.UMAP(n_epochs=0).fit(X).graph_
    distances, indices = NearestNeighbors(n_neighbors=20).fit(X).kneighbors(X)
    known = kiln.UMAP(n_epochs=0, precomputed_knn=(indices, distances))
    assert abs(known.fit(X[::-1]).graph_ - want).max() < 1e-3
    assert abs(kiln.UMAP(n_epochs=0).fit(scipy.sparse.coo_array(X)).graph_ - want).max() < 1e-3


@pytest.mark.parametrize(
    "arguments",
    [
        {"output_metric": "hamming"},
        {"output_metric_kwds": {"p": 3}},
        {"target_n_neighbors": 1},
        {"transform_mode": "both"},
        {"metric": "haversine"},
        {"metric": 45},
        {"metric": lambda a, b: -1},
        {"metric_kwds": {"p": 3}},
        {"n_neighbors": 1},
        {"n_neighbors": None},
        {"n_epochs": [10, 20]},
        {"n_jobs": 0},
        {"a": 1},
        {"precomputed_knn": (np.zeros((200, 3), int), np.zeros((200, 3)))},
    ],
    ids=str,
)
def test_what_is_not_supported_is_an_error(arguments):
    with pytest.raises(kiln.errors.ArgumentError):
        embed(**arguments)


def test_bad_use():
    with pytest.raises(TypeError, match="colour"):
        kiln.UMAP(colour="red")
    with pytest.raises(NotFittedError):
        kiln.UMAP().transform(X)
    with pytest.warns(UserWarning, match="neighbours"):
        embed(X[:5])


def test_files(tmp_path):
    model = kiln.UMAP(n_epochs=20).fit(X[:150])
    model.save(tmp_path / "model.gguf")
    np.testing.assert_array_equal(
        kiln.UMAP.load(tmp_path / "model.gguf").transform(X), model.transform(X)
    )
    with pytest.raises(OSError, match="absent"):
        kiln.UMAP.load(tmp_path / "absent")


def test_a_file_keeps_the_columns_names(tmp_path):
    rows = pd.DataFrame(X, columns=["a", "b=c", "é", 'd"', "e,f", "g"])
    kiln.UMAP(n_epochs=5).fit(rows).save(tmp_path / "model")
    loaded = kiln.UMAP.load(tmp_path / "model")
    assert list(loaded.feature_names_in_) == list(rows.columns)
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(rows.iloc[:, ::-1])


def test_a_model_owns_its_rows():
    rows = X[:150].copy()
    model = kiln.UMAP(n_epochs=20).fit(rows)
    want = model.transform(X)
    rows *= 0
    np.testing.assert_array_equal(model.transform(X), want)


def test_a_large_offset_leaves_the_graph():
    want = kiln.UMAP(n_epochs=0).fit(X).graph_
    assert abs(kiln.UMAP(n_epochs=0).fit(X.astype(float) + 1e8).graph_ - want).max() < 1e-3


def test_copies_have_edges():
    graph = kiln.UMAP(n_epochs=0).fit(np.vstack([X, X[:100]])).graph_
    assert (graph.getnnz(axis=1) > 0).all()
    assert (graph[np.arange(100), np.arange(200, 300)] == 1).all()


def test_rows_with_nothing_in_common_stand_apart():
    rows = scipy.sparse.block_diag([X, scipy.sparse.eye(20)], "csr")
    with pytest.warns(UserWarning, match="20 of the 220 rows"):
        model = kiln.UMAP(metric="cosine", n_epochs=20).fit(rows)
    assert model.isolated_rows_.tolist() == list(range(200, 220))
    assert model.graph_[200:].nnz == 0
    assert model.embedding_[200:, 0].min() > model.embedding_[:200, 0].max() + 2


@pytest.mark.parametrize(
    ("metric", "keywords"),
    [
        ("seuclidean", {"V": np.arange(1.0, 7)}),
        ("mahalanobis", {"VI": np.eye(6) + 0.5}),
        ("minkowski", {"p": 3, "w": np.arange(1.0, 7)}),
        ("braycurtis", {}),
        (scipy.spatial.distance.minkowski, {"p": 3}),
    ],
)
def test_a_metric_gives_the_graph_of_scipys_distances(metric, keywords):
    rows, fresh = X[:50].astype(float), X[50:55].astype(float)
    model = kiln.UMAP(metric=metric, metric_kwds=keywords, n_epochs=0).fit(rows)
    want = kiln.UMAP(metric="precomputed", n_epochs=0)
    want.fit(scipy.spatial.distance.cdist(rows, rows, metric, **keywords))
    assert abs(model.graph_ - want.graph_).max() < 1e-3
    model = pickle.loads(pickle.dumps(model.set_params(transform_mode="graph")))
    distances = scipy.spatial.distance.cdist(fresh, rows, metric, **keywords)
    edges = want.set_params(transform_mode="graph").transform(distances)
    assert abs(model.transform(fresh) - edges).max() < 1e-3
    assert model.update(fresh).embedding_.shape == (55, 2)
    assert abs(model.inverse_transform(model.embedding_) - X[:55]).mean() < 0.25


def test_a_file_does_not_drop_a_metric(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        kiln.UMAP(metric="seuclidean", n_epochs=0).fit(X).save(tmp_path / "model")


@pytest.mark.parametrize(
    ("metric", "y"), [("ordinal", [0, 1, 50]), ("count", [0, 1, 900]), ("string", ["a", "", "xyz"])]
)
def test_near_classes_keep_more_edges(metric, y):
    classes = np.arange(200) % 3
    graph = kiln.UMAP(target_metric=metric, n_epochs=0).fit(X, np.array(y)[classes]).graph_
    first = graph[classes == 0]
    assert first[:, classes == 1].sum() > 5 * first[:, classes == 2].sum()


def test_densmap_gives_radii():
    rows = X * np.repeat([1, 10], 100)[:, None] + np.repeat([0, 50], 100)[:, None]
    model = kiln.UMAP(densmap=True, output_dens=True, n_epochs=150, random_state=0)
    _, original, embedded = model.fit_transform(rows)
    assert original[100:].mean() - original[:100].mean() == pytest.approx(np.log(100), abs=0.2)
    assert np.corrcoef(original, embedded)[0, 1] > 0.8
    with pytest.raises(NotImplementedError):
        model.transform(rows)


def test_models_combine():
    left, right = (kiln.UMAP(n_epochs=30, random_state=0).fit(part) for part in np.hsplit(X, 2))
    for model in (left * right, left + right):
        assert trustworthiness(X, model.embedding_) > trustworthiness(X, left.embedding_) - 0.1
    assert (left + right).graph_.nnz > left.graph_.nnz
    contrast = pickle.loads(pickle.dumps(left - right))
    assert contrast.graph_.nnz <= left.graph_.nnz
    with pytest.raises(NotImplementedError):
        contrast.transform(X)
    with pytest.raises(ValueError, match="same rows"):
        left + kiln.UMAP(n_epochs=0).fit(X[:50])


def test_a_network(tmp_path):
    model = kiln.ParametricUMAP(hidden=(32,), decoder=(32,), n_epochs=8, random_state=0).fit(X)
    assert len(model.losses_) == 8
    assert trustworthiness(X, model.embedding_) > 0.78
    assert ((model.inverse_transform(model.embedding_) - X) ** 2).mean() < 0.75 * X.var()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(kiln.UMAP.load(tmp_path / "model").transform(X), model.embedding_)
    assert len(clone(model).set_params(target_loss=9).fit(X).losses_) == 1
    assert len(pickle.loads(pickle.dumps(model)).update(X).losses_) == 16
