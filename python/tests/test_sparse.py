import numpy as np
import pytest
import scipy.ndimage

from kiln import sparse

rng = np.random.default_rng(3)


@pytest.fixture
def grid():
    values = rng.standard_normal((8, 8, 8), np.float32) * (rng.random((8, 8, 8)) < 0.3)
    coords = np.argwhere(values[None]).astype(np.int32, order="C")
    return values, sparse.SparseTensor(coords, values[values != 0][:, None])


def test_convolution_is_scipys_at_the_sites(grid):
    values, x = grid
    weight = rng.standard_normal((1, 3, 3, 3, 1), np.float32)
    y = x.conv3d(weight, np.ones(1, np.float32), activation="relu")
    want = np.maximum(scipy.ndimage.correlate(values, weight[0, ..., 0], mode="constant") + 1, 0)
    np.testing.assert_array_equal(y.coords, x.coords)
    np.testing.assert_allclose(y.features[:, 0], want[values != 0], atol=1e-5)


def test_down_and_up(grid):
    values, x = grid
    coarse = x.pool3d("sum", 2)
    want = values.reshape(4, 2, 4, 2, 4, 2).sum((1, 3, 5))[*coarse.coords.T[1:]]
    np.testing.assert_allclose(coarse.features[:, 0], want, atol=1e-5)
    coarse = coarse.with_features(2 * coarse.features)
    fine = coarse.conv3d(np.ones((1, 2, 2, 2, 1), np.float32), stride=2, mode="transposed")
    np.testing.assert_array_equal(fine.coords, x.coords)
    assert x.pool3d("max").features[0, 0] == values.max()


def test_voxelize():
    x, rows = sparse.voxelize(
        [[0.1, 0, 0], [0.2, 0, 0], [-1, 0, 0], [np.nan, 0, 0]], 0.5, [[1], [3], [5], [7]]
    )
    assert rows[3] == -1
    assert x.coords[rows[:3]].tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [0, -2, 0, 0]]
    assert x.features[rows[:3], 0].tolist() == [2, 2, 5]
    with pytest.raises(ValueError, match="want"):
        sparse.voxelize(np.zeros((3, 2)), 1)


def test_batches_and_stride():
    coords, features = np.zeros((1, 4), np.int32), np.ones((1, 1), np.float32)
    x = sparse.SparseTensor(coords, features, batches=3, stride=2)
    assert x.pool3d("sum").features[:, 0].tolist() == [1, 0, 0]
    weight = np.ones((1, 2, 2, 2, 1), np.float32)
    assert len(x.conv3d(weight, stride=2, mode="generative").coords) == 8
    with pytest.raises(ValueError, match="tensor stride"):
        sparse.SparseTensor(coords, features).conv3d(weight, stride=2, mode="generative")
