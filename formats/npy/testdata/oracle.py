"""Sets package npy against NumPy.

`oracle.py write DIR` saves one array for each type, byte order, layout, shape
and format version as NAME.npy, with its row-major native bytes as NAME.raw.
`oracle.py check DIR` compares each NAME.kiln with NAME.npy.
"""

import itertools
import math
import sys
from pathlib import Path

import numpy as np

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
SHAPES = [(), (0,), (5,), (3, 0, 2), (3, 4), (2, 3, 1, 5)]
UNSUPPORTED = ["complex64", "object", "str", "datetime64[s]"]


def write(directory: Path) -> None:
    """Save the arrays, and under unsupported/ some that must be refused."""
    rng = np.random.default_rng(1)
    cases = itertools.product(TYPES, "<>", (False, True), SHAPES, (1, 2, 3))
    for index, (code, order, fortran, shape, version) in enumerate(cases):
        native = np.dtype(code)
        size = math.prod(shape) * native.itemsize
        raw = rng.integers(2 if code == "b1" else 256, size=size, dtype=np.uint8).tobytes()
        values = np.frombuffer(raw, native).reshape(shape)
        values = values.astype(order + code, order="F" if fortran else "C")
        name = f"{index} {native.name}[{' '.join(map(str, shape))}]"
        (directory / f"{name}.raw").write_bytes(raw)
        with (directory / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, values, version=(version, 0))
    words = np.array([["a", "", "héllo"], ["犬", "b c", "z"]])
    (directory / "text").mkdir()
    for index, text in enumerate(
        [words, np.asfortranarray(words), words.astype(">U9"), np.char.encode(words, "utf-8")]
    ):
        np.save(directory / "text" / str(index), text)
    refused = directory / "unsupported"
    refused.mkdir()
    for name in UNSUPPORTED:
        np.save(refused / name.partition("[")[0], np.zeros(2, name))
    np.save(refused / "structured", np.zeros(2, [("x", "f4"), ("y", "i4")]))


def check(directory: Path) -> None:
    """Exit with an error unless kiln's copy of every array equals the original."""
    for path in directory.glob("*.npy"):
        want, got = np.load(path), np.load(path.with_suffix(".kiln"))
        if (
            got.dtype != want.dtype.newbyteorder("=")
            or got.shape != want.shape
            or got.tobytes() != path.with_suffix(".raw").read_bytes()
        ):
            sys.exit(f"{path.name}: got {got!r}, want {want!r}")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
