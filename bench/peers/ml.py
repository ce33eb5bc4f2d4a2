"""A peer that times attention or a bfloat16 product in PyTorch.

peer.go describes the protocol. `ml.py attention HEADS DIM` reads the float32
files "q", "k" and "v" [1, heads, length, dim] and times causal attention.
`ml.py matmul N` reads the bfloat16 files "a" and "b" [n, n]. Both results are float32.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch

from sparse import load, serve


def main() -> None:
    """Run the case that the arguments name."""
    call: Callable[[], torch.Tensor]
    match sys.argv[1:]:
        case ["attention", heads, dim]:
            q, k, v = (load(name, "float32", 1, int(heads), -1, int(dim)) for name in "qkv")
            attend = torch.nn.functional.scaled_dot_product_attention
            call = partial(attend, q, k, v, is_causal=True)
        case ["matmul", n]:
            a, b = (load(name, "int16", int(n), int(n)).view(torch.bfloat16) for name in "ab")
            call = partial(torch.mm, a, b, out=torch.empty_like(a))
        case _:
            sys.exit("usage: ml.py attention HEADS DIM | matmul N")
    serve(call)
    sys.stdout.buffer.write(call().float().numpy().tobytes())


if __name__ == "__main__":
    with torch.inference_mode():
        main()
