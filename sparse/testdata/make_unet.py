"""Write what PyTorch's dense layers give for the U-Net of pytorch_test.go.

Run it in this directory, with PyTorch and safetensors installed. Features live
on a dense grid, and are zero off the sites. The weights are written with
MinkowskiEngine's names and layout.
"""

import torch
from safetensors.torch import save_file
from torch.nn import functional

IN, OUT, WIDTHS, SIDE = 2, 3, (3, 4, 2), 12
ORIGIN = torch.tensor([0, -4, -8, 0])  # a multiple of the network's stride

state: dict[str, torch.Tensor] = {}


def parameter(name: str, *shape: int, centre: float = 0) -> torch.Tensor:
    """Return a parameter, which is drawn at its first use and fits float32."""
    if name not in state:
        value = (centre + torch.rand(shape) - 0.5).double()
        state[name] = value.requires_grad_("running" not in name)
    return state[name]


class DenseUNet:
    """The network on grids of [batch, channels, x, y, z]."""

    def __init__(self, mask: torch.Tensor, training: bool) -> None:
        self.masks, self.training = [mask], training
        for _ in WIDTHS[1:]:
            self.masks.append(functional.max_pool3d(self.masks[-1].float(), 2) > 0)

    def conv(self, name: str, x: torch.Tensor, size: int, level: int) -> torch.Tensor:
        """Convolve onto the sites of a level, and normalise over them."""
        out, mask, weight = WIDTHS[level], self.masks[level], f"{name}.conv.weight"
        kernel = parameter(weight, out, size, size, size, x.shape[1])
        if name.startswith("up"):
            y = functional.conv_transpose3d(x, kernel.permute(4, 0, 1, 2, 3), stride=2)
        else:
            stride, padding = (2, 0) if size == 2 else (1, size // 2)
            y = functional.conv3d(x, kernel.permute(0, 4, 1, 2, 3), None, stride, padding)
        rows = functional.batch_norm(
            y.movedim(1, -1)[mask],
            parameter(f"{name}.norm.running_mean", out),
            parameter(f"{name}.norm.running_var", out, centre=1),
            parameter(f"{name}.norm.weight", out, centre=1),
            parameter(f"{name}.norm.bias", out),
            self.training,
        )
        return on_grid(rows, mask)

    def residual(self, name: str, x: torch.Tensor, level: int) -> torch.Tensor:
        """Apply a residual block."""
        y = self.conv(f"{name}.second", self.conv(f"{name}.first", x, 3, level).relu(), 3, level)
        if x.shape != y.shape:
            x = self.conv(f"{name}.shortcut", x, 1, level)
        return (x + y).relu()

    def level(self, i: int, x: torch.Tensor) -> torch.Tensor:
        """Apply a level and those below it."""
        skip = self.residual(f"encoder.{i}", x, i)
        if i + 1 == len(WIDTHS):
            return skip
        below = self.level(i + 1, self.conv(f"down.{i}", skip, 2, i + 1).relu())
        up = self.conv(f"up.{i}", below, 2, i).relu()
        return self.residual(f"decoder.{i}", torch.cat((up, skip), 1), i)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        """Take the rows of the sites, in ascending order, to their outputs."""
        y = self.level(0, self.conv("stem", on_grid(rows, self.masks[0]), 3, 0).relu())
        weight, bias = parameter("head.weight", OUT, WIDTHS[0]), parameter("head.bias", OUT)
        return functional.linear(y.movedim(1, -1)[self.masks[0]], weight, bias)


def on_grid(rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Put rows at the sites of a grid of zeros."""
    return rows.new_zeros(*mask.shape, rows.shape[1]).index_put((mask,), rows).movedim(-1, 1)


def as_minkowski() -> dict[str, torch.Tensor]:
    """Return a copy of the parameters as MinkowskiEngine would hold them."""
    theirs = {}
    for name, value in state.items():
        layer, _, last = name.rpartition(".")
        value = value.detach().float()
        if value.dim() == 5:
            kernel = value.permute(3, 2, 1, 4, 0).flatten(0, 2).squeeze(0)
            theirs[f"{layer}.kernel"] = kernel.contiguous()
        elif layer == "head":
            theirs[f"{layer}.linear.{last}"] = value
        else:
            theirs[f"{layer}.bn.{last}"] = value
            theirs[f"{layer}.bn.num_batches_tracked"] = torch.tensor(0)
    return theirs


def main() -> None:
    """Write the weights, and the results of a training pass and then of evaluation."""
    torch.manual_seed(1)
    mask = torch.rand(3, SIDE, SIDE, SIDE) < 0.25
    mask &= functional.interpolate(torch.rand(3, 1, 3, 3, 3), SIDE)[:, 0] < 0.2
    mask[1] = False
    coords = mask.nonzero() + ORIGIN
    features = torch.randn(len(coords), IN).double().requires_grad_()
    target, shuffle = torch.randn(len(coords), OUT).double(), torch.randperm(len(coords))
    DenseUNet(mask, training=False)(features)
    save_file(as_minkowski(), "unet_minkowski.safetensors")

    trained = DenseUNet(mask, training=True)(features)
    functional.mse_loss(trained, target).backward()
    rows = {"features": features, "target": target, "training": trained}
    rows |= {"evaluation": DenseUNet(mask, training=False)(features), "grad": features.grad}
    results = {name: value.detach()[shuffle].float() for name, value in rows.items()}
    results |= {name: p.grad.float().contiguous() for name, p in state.items() if p.requires_grad}
    save_file(results | {"coords": coords[shuffle].int()}, "unet_results.safetensors")


if __name__ == "__main__":
    main()
