"""Sites, and the kernel maps between them."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from kiln._ops import apply
from kiln._tensor import Tensor
from kiln.torch import _adopt, _borrow, _session_on


@dataclass(frozen=True)
class Window:
    """A window of up to three axes. Tap j of output o reads stride * o + dilation * j - padding."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]
    transposed: bool = False

    def reversed(self) -> "Window":
        """Return the window that has the same pairs, from output to input."""
        return replace(self, transposed=not self.transposed)

    def attrs(self) -> dict[str, Any]:
        """Return it as the attributes of an op, with three axes."""
        attrs = asdict(self)
        for name, neutral in (("size", 1), ("stride", 1), ("dilation", 1), ("padding", 0)):
            attrs[name] += (neutral,) * (3 - len(self.size))
        return attrs

    def output_shape(self, shape: Sequence[int]) -> list[int]:
        """Return spconv's shape for the output, which for a transposed one leaves dilation out."""
        axes = zip(shape, self.size, self.stride, self.dilation, self.padding, strict=True)
        if self.transposed:
            return [(n - 1) * s - 2 * p + k for n, k, s, _, p in axes]
        return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, d, p in axes]


class Sites:
    """The distinct sites in a tensor's indices, which are sorted when first needed."""

    def __init__(self, indices: torch.Tensor) -> None:
        self.indices, self.session = indices, _session_on(indices.device)
        self._tables: dict[Window, list[Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple[torch.Tensor]]:
        return Sites, (self.indices,)

    @functools.cached_property
    def _ascending(self) -> list[Tensor]:
        coords = torch.nn.functional.pad(self.indices, (0, 4 - self.indices.shape[1]))
        return apply("sparse.sort_sites", _borrow(coords, self.session))[:2]

    def table_from(self, source: "Sites", window: Window) -> list[Tensor]:
        """Return the row of source that each tap of each site reads, and each site's own row."""
        if source is self and window in self._tables:
            return self._tables[window]
        coords, order = self._ascending
        table = [*apply("sparse.kernel_map", *source._ascending, coords, **window.attrs()), order]
        if source is self:
            self._tables[window] = table
        return table

    def reach(self, window: Window, shape: Sequence[int]) -> "Sites":
        """Return the sites of an output of some shape whose windows hold one of these."""
        coords = self._ascending[0]
        for axis, extent in enumerate(shape):
            options = {"axis": axis, "extent": max(extent, 0), **window.attrs()}
            (coords,) = apply("sparse.spread_sites", coords, **options)
        coords = apply("sparse.downsample", coords, stride=[1, 1, 1])[0]
        return Sites(_adopt(coords, self.indices.device)[:, : len(shape) + 1].contiguous())


class KernelMap:
    """Which rows of source each row of target reads, each way, made when first needed."""

    def __init__(self, source: Sites, target: Sites, window: Window) -> None:
        self.source, self.target, self.window = source, target, window
        self._tables: dict[bool, list[Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple[Sites, Sites, Window]]:
        return KernelMap, (self.source, self.target, self.window)

    def table(self, backwards: bool) -> list[Tensor]:
        """Return the table and the order of the target's rows, or going backwards the source's."""
        if backwards not in self._tables:
            self._tables[backwards] = (
                self.source.table_from(self.target, self.window.reversed())
                if backwards
                else self.target.table_from(self.source, self.window)
            )
        return self._tables[backwards]
