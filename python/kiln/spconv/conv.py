"""Convolutions."""

import enum
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from kiln._openmp import asleep
from kiln._ops import apply
from kiln.errors import ArgumentError, ShapeError
from kiln.spconv._maps import KernelMap, Window
from kiln.spconv.core import SparseConvTensor
from kiln.spconv.modules import SparseModule
from kiln.torch import _adopt, _borrow

Size = int | Sequence[int]


class ConvAlgo(enum.Enum):
    """spconv's choice of kernel, which is taken and has no effect."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


def _per_axis(ndim: int, value: Size) -> list[int]:
    values = np.ravel(value).tolist()
    if len(values) not in (1, ndim):
        raise ShapeError(f"got {value}, want one number or {ndim}")
    return [operator.index(v) for v in values] * (ndim // len(values))


class _Convolve(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """A convolution over a kernel map, or back over it. The weight is [out, taps, in]."""

    @staticmethod
    def forward(
        ctx: Any,  # noqa: ANN401 (autograd's context has no type)
        x: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        kernel_map: KernelMap,
        backwards: bool,
    ) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        ctx.map, ctx.backwards = kernel_map, backwards
        return _Convolve.run(x, weight[:, None, None], bias, kernel_map, backwards)

    @staticmethod
    def run(
        x: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        kernel_map: KernelMap,
        backwards: bool,
    ) -> torch.Tensor:
        session = kernel_map.source.session
        given = [t if t is None else _borrow(t, session) for t in (x, weight, bias)]
        table = kernel_map.table(backwards)
        with asleep(x, weight):
            (y,) = apply("sparse.conv_mapped", *given[:2], *table, given[2])
        return _adopt(y, x.device)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # noqa: ANN401
        (x, weight), kernel_map, grad = ctx.saved_tensors, ctx.map, grad.contiguous()
        by_x = by_weight = by_bias = None
        if ctx.needs_input_grad[0]:
            flat, backwards = weight.transpose(0, 1), not ctx.backwards
            if kernel_map.source is kernel_map.target:  # its reverse is itself, mirrored
                flat, backwards = flat.flip(0), False
            by_x = _Convolve.run(grad, flat, None, kernel_map, backwards)
        if ctx.needs_input_grad[1]:
            given = [_borrow(t, kernel_map.source.session) for t in (x, grad)]
            table = kernel_map.table(ctx.backwards)
            with asleep(x, grad):
                (sums,) = apply("sparse.conv_weight_gradient", *given, *table)
            by_weight = _adopt(sums, x.device).permute(2, 0, 1).to(weight.dtype)
        if ctx.needs_input_grad[2]:
            by_bias = grad.sum(0)
        return by_x, by_weight, by_bias, None, None


class SparseConvolution(SparseModule):
    """A convolution with the weight [out, *kernel_size, in].

    algo, fp32_accum and large_kernel_fast_algo have no effect.
    """

    ndim = 3
    subm = transposed = inverse = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: object = None,
        fp32_accum: bool | None = None,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.padding, self.dilation = (
            _per_axis(self.ndim, value) for value in (kernel_size, stride, padding, dilation)
        )
        self.groups, self.indice_key, self.algo = groups, indice_key, algo
        self.conv1x1 = max(self.kernel_size + ([] if self.subm else self.stride)) == 1
        if groups != 1:
            raise ArgumentError(f"groups: got {groups}, want 1, as in spconv")
        if self.subm and not all(k % 2 for k in self.kernel_size):
            raise ArgumentError(f"kernel_size: got {kernel_size}, want odd ones for a submanifold")
        if self.conv1x1 and not self.subm and any(self.padding):
            raise ArgumentError(f"padding: got {padding}, want 0 for a kernel of size 1")
        self.weight = nn.Parameter(torch.empty(out_channels, *self.kernel_size, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly, within one over the root of the fan-in."""
        bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        """Describe the geometry."""
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}"
        )

    def _window(self) -> Window:
        stride, padding = self.stride, self.padding
        if self.subm:  # it is centred, whatever it was given
            stride = [1] * self.ndim
            padding = [k // 2 * d for k, d in zip(self.kernel_size, self.dilation, strict=True)]
        size, dilation = tuple(self.kernel_size), tuple(self.dilation)
        return Window(size, tuple(stride), dilation, tuple(padding), self.transposed)

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        """Convolve. Under autocast, the features have its type."""
        features, device = x.features, x.features.device.type
        if features.shape[1] != self.in_channels:
            raise ShapeError(f"got {features.shape[1]} channels, want {self.in_channels}")
        if torch.is_autocast_enabled(device):
            features = features.to(torch.get_autocast_dtype(device))
        weight = self.weight.to(features.dtype)
        bias = None if self.bias is None else self.bias.to(features.dtype)
        if self.conv1x1:  # spconv reads these weights as [in, out], whatever their shape says
            weight = weight.reshape(self.in_channels, self.out_channels)
            return x.replace_feature(nn.functional.linear(features, weight.t(), bias))
        if self.inverse:
            out, kernel_map = x._back(self.indice_key, self.kernel_size)
        else:
            out, kernel_map = x._through(self._window(), self.indice_key, self.subm)
        weight = weight.flatten(1, -2)
        return out.replace_feature(
            _Convolve.apply(features, weight, bias, kernel_map, self.inverse)
        )


class SparseConv3d(SparseConvolution):
    """Has an output at every site of the dense output whose window holds an input."""


class SubMConv3d(SparseConvolution):
    """Has an output at each input site, with a centred window."""

    subm = True


class SparseConvTranspose3d(SparseConvolution):
    """Has an output at every site of the dense output that an input reaches."""

    transposed = True


class SparseInverseConv3d(SparseConvolution):
    """Goes back to the input sites of the layer that has the same indice_key."""

    inverse = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str,
        bias: bool = True,
        algo: object = None,
        **options: Any,  # noqa: ANN401 (those of SparseConvolution)
    ) -> None:
        options |= {"bias": bias, "indice_key": indice_key, "algo": algo}
        super().__init__(in_channels, out_channels, kernel_size, **options)


class SparseConv1d(SparseConv3d):
    """The same for one axis."""

    ndim = 1


class SparseConv2d(SparseConv3d):
    """The same for two axes."""

    ndim = 2


class SubMConv1d(SubMConv3d):
    """The same for one axis."""

    ndim = 1


class SubMConv2d(SubMConv3d):
    """The same for two axes."""

    ndim = 2


class SparseConvTranspose1d(SparseConvTranspose3d):
    """The same for one axis."""

    ndim = 1


class SparseConvTranspose2d(SparseConvTranspose3d):
    """The same for two axes."""

    ndim = 2


class SparseInverseConv1d(SparseInverseConv3d):
    """The same for one axis."""

    ndim = 1


class SparseInverseConv2d(SparseInverseConv3d):
    """The same for two axes."""

    ndim = 2
