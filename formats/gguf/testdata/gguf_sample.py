"""Writes or checks, with the gguf package, the sample that gguf_test.go describes.

Usage: gguf_sample.py write|check FILE

python.gguf is what "write" gives.
"""

import sys
from typing import Any

import gguf
import numpy as np
import numpy.typing as npt

TYPES = [0, 1, 2, 3, 6, 7, 8, *range(10, 31), 34, 35]
ALIGNMENT = 64
VALUES: dict[str, tuple[str, Any]] = {
    "uint8": ("UINT8", 200),
    "int8": ("INT8", -100),
    "uint16": ("UINT16", 60000),
    "int16": ("INT16", -30000),
    "uint32": ("UINT32", 2**31),
    "int32": ("INT32", -(2**31)),
    "uint64": ("UINT64", 2**63),
    "int64": ("INT64", -(2**63)),
    "float32": ("FLOAT32", 0.5),
    "float64": ("FLOAT64", 0.1),
    "bool": ("BOOL", True),
    "string": ("STRING", "é"),
    "strings": ("ARRAY", ["a", "", "bc"]),
    "floats": ("ARRAY", [1.5, -2.0]),
    "bools": ("ARRAY", [True, False]),
    "nested": ("ARRAY", [[1, 2], [3]]),
}


def two_blocks(kind: gguf.GGMLQuantizationType) -> npt.NDArray[np.uint8]:
    """Return the bytes of the sample's tensor of a type."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    return (7 * np.arange(2 * size) + int(kind)).astype(np.uint8).reshape(2, size)


def write(path: str) -> None:
    """Write the sample."""
    writer = gguf.GGUFWriter(path, "test")
    writer.add_custom_alignment(ALIGNMENT)
    for key, (name, value) in VALUES.items():
        writer.add_key_value(key, value, gguf.GGUFValueType[name])
    for kind in map(gguf.GGMLQuantizationType, TYPES):
        writer.add_tensor(kind.name, two_blocks(kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def check(path: str) -> None:
    """Fail unless the file holds the sample."""
    reader = gguf.GGUFReader(path)
    assert reader.alignment == ALIGNMENT
    for key, (name, value) in VALUES.items():
        field = reader.fields[key]
        want = [1, 2, 3] if key == "nested" else value  # the reader flattens
        assert (field.types[0].name, field.contents()) == (name, want), key
    assert sorted(t.tensor_type for t in reader.tensors) == TYPES
    for t in reader.tensors:
        assert t.name == t.tensor_type.name
        assert list(t.shape) == [gguf.GGML_QUANT_SIZES[t.tensor_type][0], 2], t.name
        assert t.data.tobytes() == two_blocks(t.tensor_type).tobytes(), t.name


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](sys.argv[2])
