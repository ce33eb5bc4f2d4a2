"""A peer that times softmax, layer norm or GELU in PyTorch.

peer.go describes the protocol. `rows.py OP COLUMNS` reads the float32 files "x"
[n, COLUMNS], "weight" and "bias".
"""

import sys
from collections.abc import Callable

import torch

from sparse import load, serve


def main() -> None:
    """Run the op that the arguments name."""
    name, columns = sys.argv[1], int(sys.argv[2])
    x = load("x", "float32", -1, columns)
    weight, bias = load("weight", "float32", -1), load("bias", "float32", -1)
    calls: dict[str, Callable[[], torch.Tensor]] = {
        "softmax": lambda: torch.softmax(x, -1),
        "layer_norm": lambda: torch.layer_norm(x, (columns,), weight, bias, 1e-5),
        "gelu": lambda: torch.nn.functional.gelu(x),
    }
    serve(calls[name])
    sys.stdout.buffer.write(calls[name]().numpy().tobytes())


if __name__ == "__main__":
    with torch.inference_mode():
        main()
