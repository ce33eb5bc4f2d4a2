"""Write what PyTorch gives for the model of pytorch_test.go.

Run it in this directory, with PyTorch and safetensors installed.
"""

import torch
from safetensors.torch import save_file
from torch import nn

STEPS = 4


class Model(nn.Module):  # type: ignore[misc]  # the checker runs without PyTorch
    """Every layer that has parameters, and both pools."""

    def __init__(self) -> None:
        super().__init__()
        self.vision = nn.Sequential(
            nn.Conv2d(2, 4, (3, 2), stride=(1, 2), padding=1, groups=2, bias=False),
            nn.BatchNorm2d(4),
            nn.GELU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(24, 5),
            nn.ReLU(),
        )
        self.token_table = nn.Embedding(7, 3)
        self.text = nn.Sequential(
            nn.Conv1d(3, 5, 2, dilation=2, padding=1), nn.AvgPool1d(4), nn.Flatten()
        )
        self.head = nn.Sequential(nn.LayerNorm(10), nn.Linear(10, 3))

    def forward(self, images: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Return the logits."""
        text = self.text(self.token_table(tokens).transpose(1, 2))
        logits: torch.Tensor = self.head(torch.cat((self.vision(images), text), 1))
        return logits


def train(name: str, data: dict[str, torch.Tensor]) -> None:
    """Train a new model, and save its weights, its losses and its logits in evaluation."""
    torch.manual_seed(1)
    model = Model()
    save_file(model.state_dict(), "start.safetensors")
    optimizer: torch.optim.Optimizer
    if name == "adamw":
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4, weight_decay=0.1)
    else:
        optimizer = torch.optim.SGD(
            model.parameters(), lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.01
        )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    losses = []
    for _ in range(STEPS):
        logits = model(data["images"], data["tokens"])
        loss = nn.functional.cross_entropy(logits, data["labels"])
        loss = loss + nn.functional.mse_loss(logits, data["targets"])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    save_file(model.state_dict(), f"{name}.safetensors")
    data[f"{name}.losses"] = torch.stack(losses)
    data[f"{name}.logits"] = model.eval()(data["images"], data["tokens"]).detach()


def main() -> None:
    """Write the four files."""
    torch.manual_seed(0)
    data = {
        "images": torch.randn(6, 2, 6, 6),
        "tokens": torch.randint(7, (6, 4)),
        "labels": torch.randint(3, (6,)),
        "targets": torch.randn(6, 3),
    }
    for name in ("adamw", "sgd"):
        train(name, data)
    save_file(data, "data.safetensors")


if __name__ == "__main__":
    main()
