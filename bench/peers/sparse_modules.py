"""As much of spconv's interface as SpUNet needs, on the convolution of sparse_unet.py.

It wants one batch, with its sites in ascending order.
"""

import copy
import itertools
from functools import partial
from typing import Any, Self

import torch
from sparse_unet import BLOCK_ELEMENTS, Convolve, Plan, Tuning, coarsen
from torch import nn
from turns import best_time

from sparse import KernelMap, build_map

SparseModule = nn.Module
TUNING = [Tuning(1 << 18, by_bag=True)]


def tune(sites: torch.Tensor) -> None:
    """Choose the block size and the way to scatter, on a convolution of 64 channels."""
    pairs, x, weight = build_map(sites), torch.ones(len(sites), 64), torch.ones(27, 64, 64)

    def seconds(tuning: Tuning) -> float:
        plan = Plan(pairs, len(sites), 64, tuning)
        return best_time(partial(plan.convolve, x, weight, lambda *_: None), 1, 2, 0)

    TUNING[0] = min(
        (Tuning(n, by_bag) for n in BLOCK_ELEMENTS for by_bag in (False, True)), key=seconds
    )


def wide_map(sites: torch.Tensor, size: int) -> KernelMap:
    """Search half the offsets, with one search for each column; the rest are their reverse."""
    steps = torch.tensor([1 << 40, 1 << 20, 1])
    keys, reach, taps = (sites[:, 1:] * steps).sum(1), size // 2, size**3
    padded, pairs = torch.cat((keys, keys[-1:] + (1 << 60))), {}
    for column, (x, y) in enumerate(itertools.product(range(-reach, reach + 1), repeat=2)):
        if (x, y) > (0, 0):
            break
        wanted = keys + ((x << 40) + (y << 20) - reach)
        places = torch.searchsorted(keys, wanted)
        for tap in range(column * size, min((column + 1) * size, taps // 2 + 1)):
            found = padded.index_select(0, places) == wanted
            rows = found.nonzero().squeeze(1)
            inputs = places.index_select(0, rows)
            pairs[tap], pairs[taps - 1 - tap] = (inputs, rows), (rows, inputs)
            places += found
            wanted += 1
    return pairs


class SparseConvTensor:
    """Features at sites, and the plans that layers have left."""

    def __init__(self, features: torch.Tensor, indices: torch.Tensor, *_: object) -> None:
        self.features, self.indices = features, indices
        self.plans: dict[str, Any] = {}

    def replace_feature(self, features: torch.Tensor) -> Self:
        """Return the same sites with other features."""
        other = copy.copy(self)
        other.features = features
        return other


class SubMConv3d(nn.Module):  # type: ignore[misc,unused-ignore]
    """A submanifold convolution."""

    def __init__(
        self, inputs: int, out: int, size: int, bias: bool, indice_key: str = "", **_: object
    ) -> None:
        super().__init__()
        self.size, self.key = size, indice_key
        self.weight = nn.Parameter(torch.empty(out, size, size, size, inputs))
        self.bias = nn.Parameter(torch.empty(out)) if bias else None

    def plan(self, pairs: KernelMap, rows: int) -> Plan:
        """Cut a map into blocks."""
        return Plan(pairs, rows, len(self.weight), TUNING[0])

    def prepare(self, x: SparseConvTensor) -> tuple[torch.Tensor, Plan, Plan | None]:
        """Return the output's sites, the plan and its reverse."""
        if self.key not in x.plans:
            pairs = build_map(x.indices) if self.size == 3 else wide_map(x.indices, self.size)
            plan = reverse = self.plan(pairs, len(x.indices))
            if self.size != 3 and torch.is_grad_enabled():
                reverse = self.plan({n: (b, a) for n, (a, b) in pairs.items()}, len(x.indices))
            x.plans[self.key] = plan, reverse
        return x.indices, *x.plans[self.key]

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        """Convolve."""
        if self.size == 1:
            weight = self.weight.view(-1, len(self.weight)).t()
            return x.replace_feature(nn.functional.linear(x.features, weight, self.bias))
        sites, *plans = self.prepare(x)
        weight = self.weight.flatten(1, 3).permute(1, 2, 0).contiguous()
        y = x.replace_feature(Convolve.apply(x.features, weight, *plans))
        y.indices = sites
        return y


class SparseConv3d(SubMConv3d):
    """A convolution of size and stride 2."""

    def prepare(self, x: SparseConvTensor) -> tuple[torch.Tensor, Plan, Plan | None]:
        """Also leave the way back."""
        coarse, pairs = coarsen(x.indices)
        down = self.plan(pairs, len(coarse))
        narrow = len(self.weight) // 4 + 1  # a row has only one pair, so blocks can be longer
        up = Plan({n: (b, a) for n, (a, b) in pairs.items()}, len(x.indices), narrow, TUNING[0])
        x.plans[self.key] = x.indices, up, down
        return coarse, down, up


class SparseInverseConv3d(SubMConv3d):
    """Its inverse."""

    def prepare(self, x: SparseConvTensor) -> tuple[torch.Tensor, Plan, Plan | None]:
        """Take the way back."""
        sites, up, down = x.plans[self.key]
        return sites, up, down


class SparseSequential(nn.Sequential):  # type: ignore[misc,unused-ignore]
    """Gives PyTorch's own modules the features."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        """Apply each in turn."""
        for module in self:
            dense = type(module).__module__.startswith("torch")
            x = x.replace_feature(module(x.features)) if dense else module(x)
        return x
