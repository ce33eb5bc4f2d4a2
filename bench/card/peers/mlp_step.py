"""A step of AdamW on a multi-layer perceptron. The result is its output after three steps."""

from collections.abc import Callable

import torch
from torch.nn import functional
from work import Inputs, Work, captured

LAYERS = (0, 2, 4)
CHECKED_STEPS = 3
NAMES = [f"{layer}.{kind}" for layer in LAYERS for kind in ("weight", "bias")]


class Trainer:
    """The model and its optimiser. No step waits for its loss."""

    def __init__(self, inputs: Inputs, capturable: bool) -> None:
        self.inputs, self.x, self.target = inputs, inputs.each("x"), inputs.each("target")
        self.parameters = [inputs.one(name).requires_grad_() for name in NAMES]
        self.optimizer = torch.optim.AdamW(self.parameters, fused=True, capturable=capturable)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return the model's output."""
        x = functional.linear(x, *self.parameters[:2])
        for first in range(2, len(self.parameters), 2):
            x = functional.linear(x.relu_(), *self.parameters[first : first + 2])
        return x

    def step(self, x: torch.Tensor, target: torch.Tensor) -> None:
        """Take one step."""
        self.optimizer.zero_grad()
        functional.mse_loss(self.forward(x), target).backward()
        self.optimizer.step()

    def work(self, step: Callable[[torch.Tensor, torch.Tensor], None]) -> Work:
        """Undo any steps so far, in place, and return the work that takes these."""
        with torch.no_grad():
            for name, parameter in zip(NAMES, self.parameters, strict=True):
                parameter.copy_(self.inputs.one(name))
                for state in self.optimizer.state[parameter].values():
                    state.zero_()

        def call(i: int) -> torch.Tensor:
            step(self.x[i], self.target[i])
            return self.parameters[0]

        def result() -> torch.Tensor:
            for _ in range(CHECKED_STEPS):
                call(0)
            return self.forward(self.x[0])

        return Work(call, result)


def eager(inputs: Inputs) -> Work:
    """Launch each kernel from Python."""
    trainer = Trainer(inputs, capturable=False)
    return trainer.work(trainer.step)


def graph(inputs: Inputs) -> Work:
    """Copy each batch to where the graph reads it, and replay that."""
    trainer = Trainer(inputs, capturable=inputs.device.type == "cuda")
    batch = inputs.one("x"), inputs.one("target")
    replay = captured(inputs.device, lambda: trainer.step(*batch))

    def step(x: torch.Tensor, target: torch.Tensor) -> None:
        batch[0].copy_(x)
        batch[1].copy_(target)
        replay()

    return trainer.work(step)
