"""A peer that times one AdamW step of a multi-layer perceptron or a small CNN in PyTorch.

peer.go describes the protocol. `mlp.py mlp WIDTH...` and `mlp.py cnn SIDE CHANNELS... OUT` read
the float32 files "x", "target" [batch, out], and "I.weight" and "I.bias" for each layer. The
result is the model's output after three steps from those weights.
"""

import itertools
import sys
from collections.abc import Callable

import torch
from torch import nn
from turns import best_time

from sparse import load, serve

CHECKED_STEPS = 3


def build(kind: str, sizes: list[int]) -> tuple[nn.Sequential, list[int]]:
    """Return a model, and the shape of one sample."""
    layers: list[nn.Module] = []
    if kind == "mlp":
        for width, following in itertools.pairwise(sizes):
            layers += [nn.Linear(width, following), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers[:-1]), sizes[:1]
    side, *channels, out = sizes
    for width, following in itertools.pairwise([3, *channels]):
        layers += [nn.Conv2d(width, following, 3, 1, 1), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    head = nn.Linear(channels[-1] * (side >> len(channels)) ** 2, out)
    return nn.Sequential(*layers, nn.Flatten(), head), [3, side, side]


def trainer(
    kind: str, sizes: list[int], fused: bool, channels_last: bool
) -> tuple[Callable[[], float], Callable[[], bytes]]:
    """Return a training step of a new model, and a function that gives its output."""
    model, sample = build(kind, sizes)
    model.load_state_dict({k: load(k, "float32", *v.shape) for k, v in model.state_dict().items()})
    x, target = load("x", "float32", -1, *sample), load("target", "float32", -1, sizes[-1])
    if channels_last:
        x = x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), eps=1e-3, fused=fused, foreach=not fused)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step, lambda: bytes(model(x).detach().numpy().tobytes())


def main() -> None:
    """Serve the fastest form of the optimiser and of the images."""
    torch.set_flush_denormal(True)
    kind, sizes = sys.argv[1], [int(size) for size in sys.argv[2:]]
    forms = itertools.product((True, False), {False, kind == "cnn"})
    form = min(forms, key=lambda form: best_time(trainer(kind, sizes, *form)[0], 1, 5, 0.3))
    serve(trainer(kind, sizes, *form)[0])
    step, output = trainer(kind, sizes, *form)
    for _ in range(CHECKED_STEPS):
        step()
    sys.stdout.buffer.write(output())


if __name__ == "__main__":
    main()
