"""PyTorch's form of each call in task_everyday.go."""

from collections.abc import Callable

import torch
from torch.nn import functional
from work import Inputs, Work


def call(inputs: Inputs, name: str) -> Work:
    """Make the call of that name."""
    copies = inputs.each("x")
    weight, bias, rows = inputs.one("weight"), inputs.one("bias"), inputs.one("rows")
    calls: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "gelu": functional.gelu,
        "add_bias": lambda x: x + bias,
        "layer_norm": lambda x: functional.layer_norm(x, weight.shape, weight, bias),
        "softmax": lambda x: x.softmax(1),
        "sum_columns": lambda x: x.sum(0),
        "split_heads": lambda x: x.view(8, -1, 16, len(bias) // 16).transpose(1, 2).contiguous(),
        "gather_rows": lambda x: x.index_select(0, rows),
        "top_k": lambda x: x.topk(8, 1).values,
    }
    chosen = calls[name]
    return Work(lambda i: chosen(copies[i]))
