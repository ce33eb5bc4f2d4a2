"""Writes what the gguf package makes of some values and of some random blocks.

Usage: quantize.py OUT.gguf ROWS [SUFFIX] | quantize.py GRIDS.bin

"values" is quantised into "Q8_0", "Q4_0" and "Q5_0". For each type that the package decodes,
"TYPE.blocks" has random bits and "TYPE.values" is what they stand for.
quantize.gguf has 4 rows, from version 0.17. fp4.gguf has the types that end in FP4, from 0.19.
GRIDS.bin gets the points of the IQ types, for ../internal/quant.
"""

import sys
from pathlib import Path

import gguf
import numpy as np
import numpy.typing as npt

COLUMNS = 256
GRIDS = ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ3_XXS", "IQ3_S"]


def some_values(rng: np.random.Generator, rows: int) -> npt.NDArray[np.float32]:
    """Rows of any size; every second one is full of ties and near ties."""
    values = rng.normal(size=(rows, COLUMNS // 32, 32))
    values[1::4] = rng.integers(-16, 17, values[1::4].shape) / 2
    values[3::4] = rng.integers(-254, 255, values[3::4].shape) / 2
    values[1::4, :, 7], values[3::4, :, 7] = 8, 127
    values[0, 0] = 0
    values *= np.exp(rng.uniform(-18, 6, (rows, COLUMNS // 32, 1)))
    return values.reshape(rows, COLUMNS).astype(np.float32)


def main(path: str, rows: int, suffix: str = "") -> None:
    """Write the file."""
    rng, writer = np.random.default_rng(1), gguf.GGUFWriter(path, "test")
    values = some_values(rng, rows)
    writer.add_tensor("values", values)
    for kind in gguf.GGMLQuantizationType:
        known = hasattr(gguf.quants, kind.name) and kind.name != "BF16"
        if not known or not kind.name.endswith(suffix):
            continue
        if kind.name in {"Q8_0", "Q4_0", "Q5_0"}:
            writer.add_tensor(kind.name, gguf.quantize(values, kind), raw_dtype=kind)
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(0, 256, (rows * COLUMNS // length, size), np.uint8)
        with np.errstate(all="ignore"):
            finite = np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)
        stored = blocks[finite][: rows // 4 * COLUMNS // length].reshape(rows // 4, -1)
        writer.add_tensor(kind.name + ".blocks", stored, raw_dtype=kind)
        writer.add_tensor(kind.name + ".values", gguf.dequantize(stored, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_grids(path: str) -> None:
    """Write the points, one table after another."""
    types = [getattr(gguf.quants, name) for name in GRIDS]
    for kind in types:
        kind.init_grid()
    Path(path).write_bytes(b"".join(kind.grid.astype(np.int8).tobytes() for kind in types))


if __name__ == "__main__":
    if sys.argv[2:]:
        main(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
    else:
        write_grids(sys.argv[1])
