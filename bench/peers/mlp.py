"""A peer that times one AdamW step of a multi-layer perceptron in PyTorch.

peer.go describes the protocol. `mlp.py WIDTH...` reads the float32 files "x"
[batch, in], "target" [batch, out], and "I.weight" and "I.bias" for each linear
layer. Its result is the model's output after three steps from those weights.
"""

import itertools
import sys
from collections.abc import Callable

import torch
from torch import nn
from turns import best_time

from sparse import load, serve

CHECKED_STEPS = 3


def trainer(widths: list[int], fused: bool) -> tuple[Callable[[], float], Callable[[], bytes]]:
    """Return a training step of a new model, and a function that gives its output."""
    layers: list[nn.Module] = []
    for width, following in itertools.pairwise(widths):
        layers += [nn.Linear(width, following), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers[:-1])
    model.load_state_dict({k: load(k, "float32", *v.shape) for k, v in model.state_dict().items()})
    x, target = load("x", "float32", -1, widths[0]), load("target", "float32", -1, widths[-1])
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused, foreach=not fused)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step, lambda: bytes(model(x).detach().numpy().tobytes())


def main() -> None:
    """Serve the faster form of the optimiser."""
    torch.set_flush_denormal(True)
    widths = [int(width) for width in sys.argv[1:]]
    fused = min((True, False), key=lambda fused: best_time(trainer(widths, fused)[0], 1, 5, 0.3))
    serve(trainer(widths, fused)[0])
    step, output = trainer(widths, fused)
    for _ in range(CHECKED_STEPS):
        step()
    sys.stdout.buffer.write(output())


if __name__ == "__main__":
    main()
