"""Tensors, and their exchange with NumPy and through DLPack."""

import ctypes
import functools
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kiln import _dlpack
from kiln._handles import Handle, handle_list, view
from kiln._library import call
from kiln._session import ALWAYS_BRIEF, Session, default_session
from kiln.errors import ArgumentError, DTypeError

Array = NDArray[Any]

# In the order of kiln_dtype, from 1. NumPy knows bfloat16 once ml_dtypes is imported.
_DTYPES = ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64"]
_DTYPES += ["uint32", "uint64", "bool", "int16", "uint16"]
_MAX_RANK = 8


@functools.cache  # NumPy works a name out each time
def code_of(dtype: np.dtype[Any]) -> int:
    """Return the kiln_dtype of NumPy's."""
    if dtype.name not in _DTYPES or not dtype.isnative:
        raise DTypeError(f"got dtype {dtype}, want one of {', '.join(_DTYPES)}")
    return _DTYPES.index(dtype.name) + 1


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    """Return NumPy's type for a kiln_dtype."""
    name = _DTYPES[code - 1]
    try:
        return np.dtype(name)
    except TypeError:
        raise DTypeError(f"NumPy has no {name}: cast it, or import ml_dtypes") from None


def plain(array: Array) -> Array:
    """Return an array, or a copy if it is not C-contiguous, aligned and in native byte order."""
    if not isinstance(array, np.ndarray):
        raise DTypeError(f"got {type(array).__name__}, want a NumPy array")
    if isinstance(array, np.ma.MaskedArray):
        raise DTypeError("got a masked array; pass array.filled(...)")
    flags = array.flags
    if type(array) is np.ndarray and flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A", "E"])


class Tensor:
    """An array that stays on its session's device between ops.

    It holds a copy of the array. With copy=False it borrows the array, which must not change.
    """

    _wraps_host = False

    def __init__(self, array: Array, *, session: Session | None = None, copy: bool = True) -> None:
        self._load(array, None, session, copy)

    def _load(self, given: Array, dtype: str | None, session: Session | None, copy: bool) -> None:
        """Take an array's elements, as another type of their size if one is named."""
        array = plain(given)
        code = _DTYPES.index(dtype) + 1 if dtype else code_of(array.dtype)
        if not copy and array.size and not np.may_share_memory(array, given):
            raise ArgumentError(
                "got an array that is not C-contiguous, aligned and in native byte order, and so "
                "cannot be borrowed; pass copy=True"
            )
        self.dtype = _DTYPES[code - 1]
        self.session = session or default_session()
        self.shape: tuple[int, ...] = array.shape
        self._writable, self._wraps_host = copy or array.flags.writeable, not copy
        self._handle = self.session._create(
            "tensor",
            "tensor_create" if copy else "tensor_wrap",
            code,
            (ctypes.c_int64 * array.ndim)(*array.shape),
            array.ndim,
            array,
            array.nbytes,
            needs=None if copy else array,
            key=ALWAYS_BRIEF,
        )

    @classmethod
    def _of(cls, session: Session, handle: Handle) -> Self:
        dtype, shape, rank = ctypes.c_int32(), (ctypes.c_int64 * _MAX_RANK)(), ctypes.c_size_t()
        call("tensor_describe", handle, ctypes.byref(dtype), shape, _MAX_RANK, ctypes.byref(rank))
        self = cls.__new__(cls)
        self.session, self._handle, self._writable = session, handle, True
        self.shape, self.dtype = tuple(shape[: rank.value]), _DTYPES[dtype.value - 1]
        return self

    def numpy(self) -> Array:
        """Return the elements, read-only, with no copy on the CPU."""
        return self._view(writable=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Lend the elements, which must not be changed while this tensor is still used."""
        if self._is_on_cuda() and (dl_device is None or dl_device[0] == _dlpack.CUDA):
            owner = self._copy() if copy else self
            return _dlpack.export_cuda(owner, owner._place(), self.shape, self.dtype, max_version)
        bfloat16 = self.dtype == "bfloat16"
        elements = view(self._handle, np.uint16 if bfloat16 else self.dtype, self._writable)
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return _dlpack.export(elements.reshape(self.shape), bfloat16, copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._place()[0]) if self._is_on_cuda() else (_dlpack.CPU, 0)

    def _is_on_cuda(self) -> bool:
        return not self._wraps_host and self.session.describe()["backend"] == "cuda"

    def _place(self) -> tuple[int, int]:
        """Wait for the elements, and return their CUDA ordinal and address."""
        ordinal, address = ctypes.c_int32(), ctypes.c_uint64()
        arguments = self._handle, ctypes.byref(ordinal), ctypes.byref(address)
        self.session._call("tensor_cuda_data", *arguments)
        return ordinal.value, address.value

    def _copy(self) -> "Tensor":
        """Return a copy that is made on the device."""
        handle, count = Handle("tensor", self.session), ctypes.byref(ctypes.c_size_t())
        arguments = handle_list([self._handle]), 1, handle.out, 1, count
        self.session._call("op_run", "cast", {"dtype": self.dtype}, *arguments)
        return Tensor._of(self.session, handle)

    def __repr__(self) -> str:
        return f"<kiln.Tensor {self.dtype} {list(self.shape)}>"

    def _view(self, writable: bool) -> Array:
        dtype = dtype_of(_DTYPES.index(self.dtype) + 1)
        return view(self._handle, dtype, writable).reshape(self.shape)


def from_dlpack(source: Any, *, session: Session | None = None) -> Tensor:  # noqa: ANN401
    """Borrow the elements of another library's array, such as a PyTorch tensor.

    They must not change while an op reads them. An array that is not C-contiguous is copied.
    One on CUDA needs a session there, and must not change while the tensor lives.
    """
    if not hasattr(source, "__dlpack__"):
        raise DTypeError(f"got {type(source).__name__}, want an array that has __dlpack__")
    if source.__dlpack_device__()[0] == _dlpack.CUDA:
        return _from_cuda(_dlpack.CudaLoan(source), session or default_session())
    if source.__dlpack_device__()[0] not in _dlpack.HOST:
        raise ArgumentError("got an array on another GPU, want one in host memory or on CUDA")
    array, bfloat16 = _dlpack.borrow(source)
    tensor = Tensor.__new__(Tensor)
    tensor._load(plain(array), "bfloat16" if bfloat16 else None, session, copy=False)
    return tensor


def _from_cuda(loan: _dlpack.CudaLoan, session: Session) -> Tensor:
    if loan.dtype not in _DTYPES:
        raise DTypeError(f"got dtype {loan.dtype}, want one of {', '.join(_DTYPES)}")
    shape = (ctypes.c_int64 * len(loan.shape))(*loan.shape)
    arguments = _DTYPES.index(loan.dtype) + 1, shape, len(shape), loan.ordinal, loan.address
    handle = session._create("tensor", "tensor_wrap_cuda", *arguments, needs=loan)
    return Tensor._of(session, handle)


Input = Array | Tensor


class Operands:
    """The inputs of one call as tensors, and the session that it runs on."""

    def __init__(self, session: Session | None, *inputs: Input | None) -> None:
        owners = (x.session for x in inputs if isinstance(x, Tensor))
        self.session = session or next(owners, None) or default_session()
        self.tensors = [
            x
            if x is None or isinstance(x, Tensor)
            else Tensor(plain(x), session=self.session, copy=False)
            for x in inputs
        ]
        self.handles = [x._handle if x else None for x in self.tensors]

    def key(self, *others: Hashable) -> Hashable:
        """Return what a call's time depends on, given all but the inputs."""
        return others, *[x and (x.dtype, *map(int.bit_length, x.shape)) for x in self.tensors]

    def compute(self, name: str, *arguments: object) -> Array:
        """Call a function that takes the inputs and then the arguments, and gives a new tensor."""
        key = self.key(name, *[x for x in arguments if isinstance(x, int | float | str)])
        handle = self.session._create("tensor", name, *self.handles, *arguments, key=key)
        return Tensor._of(self.session, handle)._view(writable=True)
