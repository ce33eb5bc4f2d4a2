"""Writes what the gguf package makes of some values and of some random blocks.

Usage: quantize.py OUT.gguf ROWS

"values" is quantised into "Q8_0" and "Q4_0". For each of the four formats,
"TYPE.blocks" has random bits and "TYPE.values" is what they stand for.
quantize.gguf has 4 rows.
"""

import sys

import gguf
import numpy as np
import numpy.typing as npt

COLUMNS = 256
SCALES = {"Q8_0": [0], "Q4_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}


def some_values(rng: np.random.Generator, rows: int) -> npt.NDArray[np.float32]:
    """Rows of any size; every second one is full of ties and near ties."""
    values = rng.normal(size=(rows, COLUMNS // 32, 32))
    values[1::4] = rng.integers(-16, 17, values[1::4].shape) / 2
    values[3::4] = rng.integers(-254, 255, values[3::4].shape) / 2
    values[1::4, :, 7], values[3::4, :, 7] = 8, 127
    values[0, 0] = 0
    values *= np.exp(rng.uniform(-18, 6, (rows, COLUMNS // 32, 1)))
    return values.reshape(rows, COLUMNS).astype(np.float32)


def main(path: str, rows: int) -> None:
    """Write the file."""
    rng, writer = np.random.default_rng(1), gguf.GGUFWriter(path, "test")
    values = some_values(rng, rows)
    writer.add_tensor("values", values)
    for name, scales in SCALES.items():
        kind = gguf.GGMLQuantizationType[name]
        if not name.endswith("K"):
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(0, 256, (rows // 2, COLUMNS // length, size), np.uint8)
        for at in scales:
            blocks[..., at + 1] &= 0xFB  # finite
        stored = blocks.reshape(rows // 2, -1)
        writer.add_tensor(name + ".blocks", stored, raw_dtype=kind)
        writer.add_tensor(name + ".values", gguf.dequantize(stored, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
