"""ResNet by cuDNN, with its batch norms folded and each convolution's fastest algorithm."""

import itertools
from collections.abc import Callable

import torch
from torch.nn import functional
from work import Inputs, Work, captured


def network(inputs: Inputs, layout: torch.memory_format) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return the function from images to logits, in true float32."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    weights = {name: inputs.one(name) for name in inputs.arrays if name != "images"}
    weights |= {k: w.contiguous(memory_format=layout) for k, w in weights.items() if w.ndim == 4}
    places = itertools.product(range(4), range(6))
    blocks = [(i, j) for i, j in places if f"{i}.{j}.mix.weight" in weights]

    def conv(name: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        weight = weights[f"{name}.weight"]
        return functional.conv2d(x, weight, weights[f"{name}.bias"], stride, weight.shape[2] // 2)

    def forward(images: torch.Tensor) -> torch.Tensor:
        x = conv("stem", images.contiguous(memory_format=layout), 2).relu_()
        x = functional.max_pool2d(x, 3, 2, 1)
        for stage, block in blocks:
            name, stride = f"{stage}.{block}.", 2 if stage and not block else 1
            y = conv(name + "mix", conv(name + "reduce", x).relu_(), stride).relu_()
            shortcut = x if block else conv(name + "shortcut", x, stride)
            x = conv(name + "expand", y).add_(shortcut).relu_()
        classifier = weights["classifier.weight"], weights["classifier.bias"]
        return functional.linear(x.mean((2, 3)), *classifier)

    return forward


def eager(inputs: Inputs) -> Work:
    """Launch each kernel from Python."""
    forward, images = network(inputs, torch.contiguous_format), inputs.each("images")
    return Work(lambda i: forward(images[i]))


def graph(inputs: Inputs, layout: str) -> Work:
    """Copy each batch to where a CUDA graph reads it, and replay that."""
    forward, images = network(inputs, getattr(torch, layout)), inputs.each("images")
    batch = inputs.one("images")
    logits = forward(batch)
    replay = captured(inputs.device, lambda: logits.copy_(forward(batch)))

    def call(i: int) -> torch.Tensor:
        batch.copy_(images[i])
        replay()
        return logits

    return Work(call)
