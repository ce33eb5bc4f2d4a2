"""Pools."""

import torch

from kiln.spconv._maps import Window
from kiln.spconv.conv import Size, _per_axis
from kiln.spconv.core import SparseConvTensor
from kiln.spconv.modules import SparseModule
from kiln.torch import _adopt, run


def _pool(
    x: torch.Tensor, members: torch.Tensor, owners: torch.Tensor, groups: int, mean: bool
) -> torch.Tensor:
    """Return the mean or the maximum of each group's rows, or 0 if it has none. Owners ascend."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mode = "sum" if mean else "max"
    y = run("sparse.pool_groups", wide, members.int(), owners.int(), groups=groups, mode=mode)
    if mean:
        y = y / owners.bincount(minlength=groups).clamp(min=1)[:, None]
    return y.to(x.dtype)


class SparseMaxPool3d(SparseModule):
    """The greatest of the inputs in each window, on the sites of a SparseConv3d."""

    ndim, _mean = 3, False

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: object = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel_size, self.stride, self.padding, self.dilation = (
            _per_axis(self.ndim, value)
            for value in (kernel_size, kernel_size if stride is None else stride, padding, dilation)
        )
        self.indice_key, self.algo = indice_key, algo

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        """Pool."""
        size, stride, dilation = tuple(self.kernel_size), tuple(self.stride), tuple(self.dilation)
        window = Window(size, stride, dilation, tuple(self.padding))
        out, kernel_map = x._through(window, self.indice_key, onto_itself=False)
        table, order = (_adopt(t, x.features.device) for t in kernel_map.table(backwards=False))
        by_row = table.t()[order.argsort()]
        owners, taps = (by_row >= 0).nonzero(as_tuple=True)
        members = by_row[owners, taps]
        return out.replace_feature(_pool(x.features, members, owners, len(order), self._mean))


class SparseAvgPool3d(SparseMaxPool3d):
    """The mean of the inputs that each window holds."""

    _mean = True


class SparseGlobalMaxPool(SparseModule):
    """The greatest of each batch's features."""

    _mean = False

    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        """Return [batches, channels]."""
        owners, members = x.indices[:, 0].sort(stable=True)
        return _pool(x.features, members, owners, x.batch_size, self._mean)


class SparseGlobalAvgPool(SparseGlobalMaxPool):
    """The mean of each batch's features."""

    _mean = True


class SparseMaxPool1d(SparseMaxPool3d):
    """The same for one axis."""

    ndim = 1


class SparseMaxPool2d(SparseMaxPool3d):
    """The same for two axes."""

    ndim = 2


class SparseAvgPool1d(SparseAvgPool3d):
    """The same for one axis."""

    ndim = 1


class SparseAvgPool2d(SparseAvgPool3d):
    """The same for two axes."""

    ndim = 2
