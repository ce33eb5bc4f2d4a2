"""Sparse 3-D convolution and pooling."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kiln._handles import Handle, create
from kiln._session import Session, default_session
from kiln._tensor import Array, Input, Operands, Tensor
from kiln.errors import ShapeError

__all__ = ["SparseTensor", "voxelize"]

Triple = int | Sequence[int]


class SparseTensor:
    """Features [n, channels] at distinct sites, int32 [n, 4] as (batch, x, y, z).

    It copies its arrays, and shares its kernel maps with results on the same sites. batches is by
    default the greatest batch index plus one, and site c starts at c * stride on the finest grid.
    """

    def __init__(
        self,
        coords: Input,
        features: Input,
        *,
        batches: int | None = None,
        stride: Triple | None = None,
        session: Session | None = None,
    ) -> None:
        options = {"batches": batches, "stride": stride}
        given = Operands(session, coords, features)
        self.session = given.session
        self._handle = self.session._create("sparse", "sparse_create", *given.handles, options)

    @classmethod
    def _of(cls, session: Session, handle: Handle) -> Self:
        self = cls.__new__(cls)
        self.session, self._handle = session, handle
        return self

    def _part(self, name: str) -> Array:
        handle = create("tensor", name, self._handle, needs=(self.session,))
        return Tensor._of(self.session, handle).numpy()

    @property
    def coords(self) -> NDArray[np.int32]:
        """The sites, read-only."""
        return self._part("sparse_coords")

    @property
    def features(self) -> Array:
        """The features, read-only."""
        return self._part("sparse_features")

    def with_features(self, features: Input) -> Self:
        """Return the same sites and kernel maps with other features."""
        given, owner = Operands(self.session, features).handles, (self.session,)
        handle = create("sparse", "sparse_with_features", self._handle, *given, needs=owner)
        return self._of(self.session, handle)

    def conv3d(
        self,
        weight: Input,
        bias: Input | None = None,
        *,
        stride: Triple | None = None,
        dilation: Triple | None = None,
        padding: Triple | None = None,
        sites: str | None = None,
        activation: str | None = None,
        mode: str = "forward",
    ) -> Self:
        """Convolve with weight [out, kx, ky, kz, in].

        sites is submanifold, floor or touched, and activation relu or sigmoid. The mode transposed
        goes back onto the sites that this tensor was strided from, and generative onto all that
        it reaches.
        """
        options = {"stride": stride, "dilation": dilation, "padding": padding, "sites": sites}
        options |= {"activation": activation, "mode": mode}
        return self._step("sparse_conv3d", *Operands(self.session, weight, bias).handles, options)

    def pool3d(
        self,
        how: str,
        size: Triple | None = None,
        *,
        stride: Triple | None = None,
        dilation: Triple | None = None,
        padding: Triple | None = None,
        sites: str | None = None,
    ) -> Self:
        """Pool by sum, mean or max. With no size, each batch becomes one row."""
        options = {"stride": stride, "dilation": dilation, "padding": padding, "sites": sites}
        return self._step("sparse_pool3d", how, options | {"size": size})

    def _step(self, name: str, *arguments: object) -> Self:
        return self._of(
            self.session, self.session._create("sparse", name, self._handle, *arguments)
        )


def voxelize(
    points: ArrayLike,
    size: float,
    features: ArrayLike | None = None,
    *,
    session: Session | None = None,
) -> tuple[SparseTensor, NDArray[np.int32]]:
    """Return a site for each distinct floor(point / size), and each point's row or -1.

    points is [n, 3]. A site has the mean of its points' features [n, channels], or else a 1.
    """
    xyz = np.require(points, np.float64, ["C", "A"])
    values = np.empty((*xyz.shape[:1], 0)) if features is None else features
    values = np.require(values, np.float32, ["C", "A"])
    if xyz.shape[1:] != (3,) or values.ndim != 2 or len(values) != len(xyz):
        raise ShapeError(f"got {xyz.shape} and {values.shape}, want [n, 3] and [n, channels]")
    session, rows = session or default_session(), np.empty(len(xyz), np.int32)
    arguments = (xyz, values, *values.shape, size, rows, len(rows))
    return SparseTensor._of(session, session._create("sparse", "sparse_voxelize", *arguments)), rows
