"""DLPack's capsules. NumPy makes and owns them, and what it cannot say is changed in place."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiln.errors import ArgumentError

CPU, CUDA = 1, 2  # each a DLDeviceType
HOST = (CPU, 3, 11)  # and memory that CUDA or ROCm has pinned
_UINT, _BFLOAT = 1, 4  # each a DLDataTypeCode


class _Description(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _describe(capsule: object) -> _Description:
    name = _name_of(capsule)
    starts = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
    if name not in starts:
        raise ArgumentError(f"got a capsule named {name!r}, want an unused one of DLPack's")
    return _Description.from_address(_pointer_of(capsule, name) + starts[name])


def export(array: NDArray[Any], bfloat16: bool, **options: Any) -> object:  # noqa: ANN401
    """Return an array's capsule, in which uint16 stands for bfloat16 if that is set."""
    capsule = array.__dlpack__(**{k: v for k, v in options.items() if v is not None})
    if bfloat16:
        _describe(capsule).code = _BFLOAT
    return capsule


class _Elsewhere:
    """Shows NumPy an address that it must never read, and keeps its owner alive."""

    def __init__(self, owner: object, address: int, shape: tuple[int, ...], dtype: str) -> None:
        self.owner = owner
        described = {"shape": shape, "typestr": np.dtype(dtype).str, "data": (address, False)}
        self.__array_interface__ = described | {"version": 3}


def export_cuda(
    owner: object,
    place: tuple[int, int],
    shape: tuple[int, ...],
    dtype: str,
    max_version: tuple[int, int] | None,
) -> object:
    """Return a capsule of the memory at an ordinal and an address."""
    bfloat16 = dtype == "bfloat16"
    memory = _Elsewhere(owner, place[1], shape, "uint16" if bfloat16 else dtype)
    capsule = export(np.asarray(memory), bfloat16, max_version=max_version)
    description = _describe(capsule)
    description.device_type, description.device_id = CUDA, place[0]
    return capsule


class _Producer:
    """Passes another library's capsule on to NumPy, as host memory, with bfloat16 as uint16."""

    def __init__(self, source: Any) -> None:  # noqa: ANN401 (any library's array)
        self.source, self.bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:  # noqa: ANN401 (as NumPy gives them)
        capsule = self.source.__dlpack__(**options)
        description = _describe(capsule)
        if description.device_type == CUDA:
            description.device_type, description.device_id = CPU, 0
        self.bfloat16 = description.code == _BFLOAT
        if self.bfloat16:
            description.code = _UINT
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0


def borrow(source: Any) -> tuple[NDArray[Any], bool]:  # noqa: ANN401 (any library's array)
    """Return a view of an array in host memory, and whether its uint16 stands for bfloat16."""
    producer = _Producer(source)
    return np.from_dlpack(producer), producer.bfloat16


class CudaLoan:
    """Another library's array on CUDA, which it keeps alive."""

    def __init__(self, source: Any) -> None:  # noqa: ANN401 (any library's array)
        self.ordinal = int(source.__dlpack_device__()[1])
        self._unreadable, bfloat16 = borrow(source)
        self.address, self.shape = self._unreadable.ctypes.data, self._unreadable.shape
        self.dtype = "bfloat16" if bfloat16 else self._unreadable.dtype.name
        if not self._unreadable.flags.c_contiguous:
            raise ArgumentError("got an array on CUDA that is not C-contiguous; copy it first")
