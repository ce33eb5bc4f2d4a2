"""The sparse tensor."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from kiln.errors import ArgumentError, DTypeError, ShapeError
from kiln.spconv._maps import KernelMap, Sites, Window


@dataclass(frozen=True)
class IndiceData:
    """What a layer leaves under its indice_key."""

    map: KernelMap
    spatial_shape: list[int]  # of its input

    @property
    def indices(self) -> torch.Tensor:
        """The layer's input sites."""
        return self.map.source.indices

    @property
    def out_indices(self) -> torch.Tensor:
        """The layer's output sites."""
        return self.map.target.indices


class SparseConvTensor:
    """Features [n, channels] at distinct sites, int32 [n, 1 + axes], each with its batch first."""

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: torch.Tensor | None = None,
        voxel_num: torch.Tensor | None = None,
        indice_dict: dict[str, IndiceData] | None = None,
        benchmark: bool = False,
    ) -> None:
        if indices.dtype != torch.int32:
            raise DTypeError(f"indices: got {indices.dtype}, want torch.int32")
        axes = len(spatial_shape)
        if features.ndim != 2 or indices.shape[1:] != (axes + 1,) or not 1 <= axes <= 3:
            raise ShapeError(
                f"got features {list(features.shape)}, indices {list(indices.shape)} and {axes} "
                "axes, want [n, channels], [n, 1 + axes] and 1 to 3"
            )
        self._features, self._sites = features, Sites(indices)
        self.spatial_shape, self.batch_size = [int(n) for n in spatial_shape], batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num, self.benchmark = grid, voxel_num, benchmark

    @property
    def features(self) -> torch.Tensor:
        """A row for each site. replace_feature gives the sites others."""
        return self._features

    @property
    def indices(self) -> torch.Tensor:
        """The sites. To change them, assign others: their maps do not see a change in place."""
        return self._sites.indices

    @indices.setter
    def indices(self, indices: torch.Tensor) -> None:
        self._sites = Sites(indices)

    @property
    def spatial_size(self) -> int:
        """The number of cells in the dense grid."""
        return math.prod(self.spatial_shape)

    @classmethod
    def from_dense(cls, x: torch.Tensor) -> Self:
        """Return the cells of [batches, ..., channels] that have a channel other than 0."""
        occupied = (x != 0).any(-1)
        return cls(x[occupied], occupied.nonzero().int(), x.shape[1:-1], len(x))

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """Return [batches, channels, ...] or [batches, ..., channels], with 0 at absent sites."""
        x = self.features.new_zeros(self.batch_size, *self.spatial_shape, self.features.shape[1])
        x[self.indices.long().unbind(1)] = self.features
        return x.movedim(-1, 1).contiguous() if channels_first else x

    def shadow_copy(self) -> Self:
        """Return another tensor that shares all its parts."""
        return copy.copy(self)

    def replace_feature(self, feature: torch.Tensor) -> Self:
        """Return the same sites and maps with other features."""
        other = copy.copy(self)
        other._features = feature
        return other

    def find_indice_pair(self, key: str | None) -> IndiceData | None:
        """Return what a layer left under a key."""
        return None if key is None else self.indice_dict.get(key)

    def minus(self) -> Self:
        """Return the negated features."""
        return self.replace_feature(-self.features)

    def __add__(self, other: Any) -> Self:  # noqa: ANN401 (sparse or dense)
        addend = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self.features + addend)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"

    def _check_rows(self) -> None:
        if len(self.features) != len(self.indices):
            raise ShapeError(f"got {len(self.features)} features for {len(self.indices)} indices")

    def _through(
        self, window: Window, key: str | None, onto_itself: bool
    ) -> tuple[Self, KernelMap]:
        """Return the output of a window, as yet with these features, and the map onto it."""
        self._check_rows()
        if len(window.size) != len(self.spatial_shape):
            raise ShapeError(f"got {len(self.spatial_shape)} axes, want {len(window.size)}")
        out = copy.copy(self)
        if not onto_itself:
            if key in self.indice_dict:
                raise ArgumentError(
                    f"indice_key {key!r} is taken; only submanifold layers share one"
                )
            out.spatial_shape = window.output_shape(self.spatial_shape)
            out._sites = self._sites.reach(window, out.spatial_shape)
        kernel_map = KernelMap(self._sites, out._sites, window)
        if key is not None and key not in self.indice_dict:
            out.indice_dict = {**self.indice_dict, key: IndiceData(kernel_map, self.spatial_shape)}
        return out, kernel_map

    def _back(self, key: str | None, size: Sequence[int]) -> tuple[Self, KernelMap]:
        """Return the input of the layer that has a key, as yet with these features, and its map."""
        self._check_rows()
        found = self.find_indice_pair(key)
        if found is None or found.map.source is found.map.target:
            raise ArgumentError(f"no strided convolution or pool has the indice_key {key!r}")
        if tuple(size) != found.map.window.size or len(self.indices) != len(found.out_indices):
            raise ShapeError(
                f"indice_key {key!r}: got the kernel size {size} and {len(self.indices)} sites, "
                f"want {list(found.map.window.size)} and {len(found.out_indices)}"
            )
        out = copy.copy(self)
        out._sites, out.spatial_shape = found.map.source, found.spatial_shape
        return out, found.map
