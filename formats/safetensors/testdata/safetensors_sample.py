"""Writes or checks, with the safetensors package, the sample of oracle_test.go.

Usage: safetensors_sample.py write|check FILE

python.safetensors is what "write" gives.
"""

import sys

import safetensors.torch
import torch

TYPES = "float32 float64 float16 bfloat16 int8 uint8 int16 uint16 int32 int64 uint32 uint64 bool"
METADATA = {"format": "pt", "note": "é"}


def sample() -> dict[str, torch.Tensor]:
    """Return a tensor of each type, a scalar and an empty one."""
    values = torch.arange(6).reshape(2, 3)
    tensors = {name: values.to(getattr(torch, name)) for name in TYPES.split()}
    return tensors | {"scalar": torch.tensor(0.5), "empty": torch.zeros(2, 0)}


def write(path: str) -> None:
    """Write the sample."""
    safetensors.torch.save_file(sample(), path, METADATA)


def check(path: str) -> None:
    """Fail unless the file holds the sample."""
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == METADATA
        assert sorted(file.keys()) == sorted(sample())
        for name, want in sample().items():
            got = file.get_tensor(name)
            assert (got.dtype, got.shape, got.tolist()) == (
                want.dtype,
                want.shape,
                want.tolist(),
            ), name


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](sys.argv[2])
