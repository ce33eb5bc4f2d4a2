import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import kiln
from kiln import errors

rng = np.random.default_rng(1)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def test_versions_agree():
    assert kiln.version() == kiln.__version__


@pytest.mark.parametrize("shape", [(3, 4, 5), (300, 200, 100), (0, 4, 5), (3, 0, 5)])
def test_matmul(shape):
    a, b = normal(*shape[:2]), normal(*shape[1:])
    np.testing.assert_allclose(kiln.matmul(a, b), a.astype(float) @ b, atol=1e-4)


def test_attention():
    q, k, v = normal(2, 4, 9, 16), normal(2, 4, 9, 16), normal(2, 4, 9, 16)
    scores = np.where(np.tri(9), q @ k.swapaxes(2, 3) / 4, -np.inf)
    want = scipy.special.softmax(scores, -1) @ v
    np.testing.assert_allclose(kiln.attention(q, k, v, causal=True), want, atol=1e-5)


def test_quantisation():
    w, x = normal(8, 64), normal(3, 64)
    blocks = kiln.quantize(w, "q8_0")
    assert blocks.shape == (8, 68)
    np.testing.assert_allclose(kiln.dequantize(blocks, "q8_0"), w, atol=np.abs(w).max() / 250)
    np.testing.assert_allclose(kiln.quantized_matmul(x, blocks, "q8_0"), x @ w.T, atol=0.4)


def test_ops_by_name():
    x = normal(5, 7)
    assert {"matmul", "sparse.conv3d", "umap.knn", "fhe.polymul"} <= kiln.ops().keys()
    assert "relu_backward" in kiln.ops(internal=True).keys() - kiln.ops().keys()
    np.testing.assert_allclose(kiln.run("softmax", x, axis=0), scipy.special.softmax(x, 0), 1e-5)
    (resident,) = kiln.apply("matmul", kiln.Tensor(x.T), x, None)
    np.testing.assert_allclose(kiln.run("relu", resident), np.maximum(x.T @ x, 0), atol=1e-5)
    assert kiln.run("relu", np.array(-1, np.float32)).shape == ()


@pytest.mark.parametrize(
    "dtype", ["bool"] + [f"{u}int{8 << n}" for u in ("", "u") for n in range(4)]
)
def test_integer_sums_are_numpys(dtype):
    x = rng.integers(-(2**31), 2**31, (300, 7)).astype(dtype)
    np.testing.assert_array_equal(kiln.run("sum", x, axes=[0]), x.sum(0), strict=True)


def test_integer_division_by_zero():
    with pytest.raises(errors.ArgumentError, match="division by zero"):
        kiln.run("div", np.array([7]), np.array([0]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_layer_norm_of_equal_values(dtype):
    assert not kiln.run("layer_norm", np.full((2, 768), 10.1, dtype), eps=1e-12).any()


def test_nothing_is_copied():
    x = normal(100, 100)
    assert np.shares_memory(kiln.Tensor(x, copy=False).numpy(), x)
    assert not np.shares_memory(kiln.Tensor(x).numpy(), x)
    session = kiln.Session("cpu")
    product = kiln.matmul(x, x, session=session)
    assert product.flags.writeable
    assert product.nbytes <= session.describe()["host_bytes"] < 2 * product.nbytes
    del product
    assert session.describe()["host_bytes"] == 0


def test_a_result_outlives_everything_else():
    x = normal(64, 64)
    result = kiln.run("relu", x, session=kiln.Session("cpu"))[3:]
    gc.collect()
    for _ in range(20):
        kiln.run("relu", normal(64, 64))
    np.testing.assert_array_equal(result, np.maximum(x, 0)[3:])


@pytest.mark.parametrize(
    ("a", "error", "words"),
    [
        (normal(4, 4).astype(complex), TypeError, "complex"),
        (normal(4, 4).astype(np.float64), errors.DTypeError, "float64"),
        (np.ma.masked_less(normal(4, 4), 0), TypeError, "masked"),
        (normal(4, 3), errors.ShapeError, "shape"),
        ([[1.0]], TypeError, "list"),
        (None, errors.ArgumentError, "a: got no tensor"),
    ],
)
def test_bad_arrays(a, error, words):
    with pytest.raises(error, match=words):
        kiln.matmul(a, normal(4, 4))


def misaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


LAYOUTS = {
    "fortran": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "transposed": lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2),
    "strided": lambda x: x.repeat(2, -1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "misaligned": misaligned,
    "subclass": lambda x: x.view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3, 4), (5, 70, 90)])
def test_any_layout(layout, shape):
    x = layout(np.round(4 * normal(*shape)))
    want, w = np.array(x, np.float32, order="C"), np.round(4 * normal(shape[2], 3))
    for _ in range(2):  # the second call is known to be brief
        np.testing.assert_array_equal(kiln.run("relu", x), np.maximum(want, 0))
        np.testing.assert_array_equal(kiln.matmul(x, w), want @ w)
        np.testing.assert_array_equal(kiln.matmul(w.T, x.swapaxes(1, 2)), (want @ w).swapaxes(1, 2))
    np.testing.assert_array_equal(kiln.apply("neg", x)[0].numpy(), -want)
    np.testing.assert_array_equal(kiln.Tensor(x).numpy(), want)


def test_only_a_plain_array_can_be_borrowed():
    with pytest.raises(errors.ArgumentError, match="contiguous"):
        kiln.Tensor(normal(4, 4).T, copy=False)


def test_an_update_reaches_an_array_that_is_not_contiguous():
    whole, new = np.zeros((1, 1, 3, 4), np.float32), np.ones((1, 1, 1, 2), np.float32)
    for _ in range(2):
        kiln.run("ml.cache_append", whole[..., ::2], whole[..., 1::2], new, 2 * new, at=1)
    assert whole[0, 0].tolist() == [[0, 0, 0, 0], [1, 2, 1, 2], [0, 0, 0, 0]]


def test_repeated_calls_keep_their_attributes_and_leak_nothing():
    session, x = kiln.Session("cpu"), normal(40, 50)
    counts = sys.getrefcount(x), sys.getrefcount(session)
    for _ in range(3):
        for axis in (0, 1):
            values, indices = kiln.run("sort", x, axis=axis, session=session)
            np.testing.assert_array_equal(values, np.sort(x, axis))
            np.testing.assert_array_equal(indices, np.argsort(x, axis, kind="stable"))
        for zero in (0.0, -0.0):
            filled = kiln.run("fill", shape=[1], value=zero, session=session)
            assert np.signbit(filled[0]) == np.signbit(zero)
        with pytest.raises(errors.ShapeError):
            kiln.run("add", x, x[:, :49], session=session)
    del values, indices
    gc.collect()
    assert session.describe()["host_bytes"] == 0
    assert (sys.getrefcount(x), sys.getrefcount(session)) == counts


def test_other_errors():
    with pytest.raises(ValueError, match="slope"):
        kiln.run("relu", normal(3), slope=1)
    with pytest.raises(ValueError, match="nonsense"):
        kiln.run("nonsense")
    with pytest.raises(ValueError, match="abacus"):
        kiln.Session("abacus")
    with pytest.raises(MemoryError):
        kiln.matmul(normal(999, 1), normal(1, 999), session=kiln.Session(memory_limit=1 << 20))
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(kiln.Tensor(normal(3)))


def test_an_op_does_not_update_a_read_only_array():
    name, op = next((name, op) for name, op in kiln.ops().items() if op["updates"])
    frozen = np.frombuffer(bytes(16), np.float32)
    with pytest.raises(ValueError, match="read-only"):
        kiln.run(name, *[frozen] * len(op["inputs"]))


def test_many_threads():
    x = normal(200, 200)
    want = kiln.matmul(x, x)
    with ThreadPoolExecutor(16) as pool:
        for got in pool.map(lambda _: kiln.matmul(x, x), range(200)):
            np.testing.assert_array_equal(got, want)


def test_shape_and_window_ops_agree_with_numpy() -> None:
    x = np.random.default_rng(1).standard_normal((2, 3, 5)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, -1)
    weight = x[..., :2].copy()
    for got, want in [
        (kiln.run("clamp", x, low=-np.inf, high=0.5), x.clip(None, 0.5)),
        (kiln.run("pow_scalar", x, exponent=3), x**3),
        (kiln.run("logical_xor", x > 0, x < 1), (x > 0) ^ (x < 1)),
        (kiln.run("cumsum", x, axis=1), x.cumsum(1)),
        (kiln.run("variance", x, axes=[0, -1], keepdims=True), x.var((0, -1), keepdims=True)),
        (kiln.run("strided_slice", x, starts=[-1, 0], ends=[-9, 9], steps=[-1, 2]), x[::-1, ::2]),
        (kiln.run("pad", x, before=[2], after=[1], mode="reflect"), x[..., [2, 1, *range(5), 3]]),
        (kiln.run("resize", x, size=[10]), x.repeat(2, -1)),
        (kiln.run("arange", end=7, step=2, dtype="int64"), np.arange(0, 7, 2)),
        (
            kiln.run("conv", x, weight, activation="tanh"),
            np.tanh(np.einsum("ncwt,oct->now", windows, weight)),
        ),
    ]:
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)


def test_dlpack_shares_memory_and_keeps_it_alive():
    x = normal(3, 4)
    want, address = x.copy(), x.ctypes.data
    back = np.from_dlpack(kiln.from_dlpack(x))
    del x
    gc.collect()
    assert back.ctypes.data == address
    np.testing.assert_array_equal(back, want)
    np.testing.assert_array_equal(kiln.from_dlpack(want.T), want.T)
    (half,) = kiln.apply("cast", np.float32([1.5, -3]), dtype="bfloat16")
    again = kiln.from_dlpack(half)
    assert again.dtype == "bfloat16"
    np.testing.assert_array_equal(kiln.run("cast", again, dtype="float32"), [1.5, -3])
    with pytest.raises(errors.DTypeError, match="__dlpack__"):
        kiln.from_dlpack([1.0])
