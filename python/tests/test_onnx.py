from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kiln


def field(number, *contents):
    """Return a short field of a protocol buffer."""
    data = b"".join(contents)
    return bytes([number << 3 | 2, len(data)]) + data


def model(operator=b"MatMul"):
    """Return a graph that takes float32 x [batch, 2], and gives x times w, and w."""
    shape = field(2, field(1, field(2, b"batch")), field(1, b"\x08\x02"))
    x = field(11, field(1, b"x"), field(2, field(1, b"\x08\x01", shape)))
    w = field(5, b"\x08\x02\x08\x02\x10\x01", field(8, b"w"), field(9, WEIGHTS.tobytes()))
    node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, operator))
    outputs = field(12, field(1, b"y")), field(12, field(1, b"w"))
    return field(7, x, w, node, *outputs) + field(8, b"\x10\x11")


WEIGHTS = np.array([[1, 2], [3, -4]], np.float32)


def test_a_model_runs_from_bytes_and_from_a_folder_on_many_threads(tmp_path):
    (tmp_path / "model.onnx").write_bytes(model())
    batches = [np.arange(2 * n, dtype=np.float32).reshape(2, n).T for n in (1, 3, 3, 1)]
    for loaded in kiln.onnx.Model(model()), kiln.onnx.Model(tmp_path):
        assert loaded.info["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 2]}]
        loaded.run({"x": batches[0]})[1][:] = 0  # which must not reach the weights
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(loaded.run, [{"x": x} for x in batches])
        for x, (y, _) in zip(batches, results, strict=True):
            np.testing.assert_array_equal(y, x @ WEIGHTS)
    y, _ = loaded.apply({"x": kiln.Tensor(batches[1])})
    assert y.shape == (3, 2)
    assert [node["operator"] for node in loaded.profile({"x": y})] == ["MatMul"]


def test_errors_say_what_the_model_wants(tmp_path):
    loaded, x = kiln.onnx.Model(model()), np.ones((1, 2), np.float32)
    with pytest.raises(kiln.errors.ArgumentError, match="'name': 'x'"):
        loaded.run({"z": x})
    with pytest.raises(kiln.errors.DTypeError, match=r"want float32\[batch 2\]"):
        loaded.run({"x": x.astype(np.float64)})
    with pytest.raises(kiln.errors.ShapeError, match=r"want float32\[batch 2\]"):
        loaded.run({"x": x.T})
    with pytest.raises(kiln.errors.FormatError):
        kiln.onnx.Model(model()[:30])
    with pytest.raises(kiln.errors.ArgumentError, match="precision: got int32"):
        kiln.onnx.Model(model(), precision="int32")
    (tmp_path / "odd.onnx").write_bytes(model(b"Glaze"))
    assert kiln.onnx.inspect(tmp_path / "odd.onnx")["unsupported"] == ["Glaze"]
    with pytest.raises(kiln.errors.UnavailableError, match="Glaze"):
        kiln.onnx.Model(tmp_path / "odd.onnx")
