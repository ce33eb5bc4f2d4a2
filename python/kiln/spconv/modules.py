"""Containers, and layers that act on the features alone."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from kiln.errors import ArgumentError, ShapeError
from kiln.spconv.core import SparseConvTensor


class SparseModule(nn.Module):  # type: ignore[misc,unused-ignore]
    """A module to which a SparseSequential gives the sparse tensor, and not only its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


class _OnFeatures(nn.Module):  # type: ignore[misc,unused-ignore]
    """Lets the dense module that follows it among a class's bases take a sparse tensor."""

    def forward(self, x: Any) -> Any:  # noqa: ANN401 (sparse or dense)
        if isinstance(x, SparseConvTensor):
            return x.replace_feature(super().forward(x.features))
        return super().forward(x)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):  # type: ignore[misc,unused-ignore]
    """BatchNorm1d of the features."""


class SparseReLU(_OnFeatures, nn.ReLU):  # type: ignore[misc,unused-ignore]
    """ReLU of the features."""


Identity = SparseIdentity = nn.Identity


def is_spconv_module(module: nn.Module) -> bool:
    """Return whether a module takes a sparse tensor."""
    return isinstance(module, SparseModule | _OnFeatures)


class SparseSequential(SparseModule):
    """Applies its modules in turn. One that is not sparse gets the features."""

    def __init__(self, *modules: Any, **named: nn.Module) -> None:  # noqa: ANN401 (or one dict)
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            named = {**modules[0], **named}
            modules = ()
        for module in modules:
            self.add(module)
        for name, module in named.items():
            self.add(module, name)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a module."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ArgumentError(f"there is already a module named {name!r}")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, index: int) -> nn.Module:
        return list(self._modules.values())[index]

    def forward(self, x: Any) -> Any:  # noqa: ANN401 (the modules decide)
        """Return the last module's output."""
        for module in self._modules.values():
            if is_spconv_module(module) or not isinstance(x, SparseConvTensor):
                x = module(x)
            elif len(x.indices):
                x = x.replace_feature(module(x.features))
        return x


class ConcatTable(SparseModule):
    """Gives its input to each of its modules."""

    def add(self, module: nn.Module) -> "ConcatTable":
        """Append a module."""
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, x: SparseConvTensor) -> list[Any]:
        """Return their outputs."""
        return [module(x) for module in self._modules.values()]


def _features(tensors: list[SparseConvTensor]) -> list[torch.Tensor]:
    if not all(
        x.indices is tensors[0].indices or x.indices.equal(tensors[0].indices) for x in tensors
    ):
        raise ShapeError("got tensors with different indices, want the same ones in the same order")
    return [x.features for x in tensors]


class JoinTable(SparseModule):
    """Joins the channels of tensors that have the same sites."""

    def forward(self, tensors: list[SparseConvTensor]) -> SparseConvTensor:
        """Return them side by side."""
        return tensors[0].replace_feature(torch.cat(_features(tensors), 1))


class AddTable(SparseModule):
    """Adds tensors that have the same sites."""

    def forward(self, tensors: list[SparseConvTensor]) -> SparseConvTensor:
        """Return their sum."""
        return tensors[0].replace_feature(sum(_features(tensors)))


class ToDense(SparseModule):
    """The module of SparseConvTensor.dense."""

    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        """Return [batches, channels, ...]."""
        return x.dense()
