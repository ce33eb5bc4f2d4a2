"""Owners of the library's handles and memory."""

import contextlib
import ctypes
import json
import sys
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kiln._library import call
from kiln.errors import ForkError


class Handle:
    """A handle, which is freed when nothing refers to it. A call fills it through `out`."""

    def __init__(self, kind: str, *needs: object) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self.out = ctypes.byref(self._as_parameter_)
        self.kind = kind
        self.needs = needs  # what the library's object borrows or belongs to

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:  # noqa: ANN401
        if self._as_parameter_ and not is_finalizing():
            with contextlib.suppress(ForkError):
                call(f"{self.kind}_free", self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle or copy a kiln {self.kind}")

    def adopt(self, number: int) -> "Handle":
        """Become the owner of a handle."""
        self._as_parameter_.value = number
        return self

    @property
    def number(self) -> int:
        """The handle itself."""
        return self._as_parameter_.value or 0


def create(kind: str, name: str, *arguments: object, needs: tuple[object, ...] = ()) -> Handle:
    """Call a function whose last parameter gets a handle."""
    handle = Handle(kind, *needs)
    call(name, *arguments, handle.out)
    return handle


def handle_list(handles: list[Handle | None]) -> "ctypes.Array[ctypes.c_void_p]":
    """Return a C array of handles, which the caller keeps alive."""
    return (ctypes.c_void_p * len(handles))(*[h.number if h else 0 for h in handles])


class _Memory:
    """Shows NumPy the bytes of a buffer or tensor, and keeps them alive."""

    def __init__(self, owner: Handle, writable: bool) -> None:
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        call(f"{owner.kind}_data", owner, ctypes.byref(address), ctypes.byref(size))
        self.owner, self.size = owner, size.value
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size.value,),
            "data": (address.value, not writable),
        }


def view(owner: Handle, dtype: DTypeLike, writable: bool = True) -> NDArray[Any]:
    """Return the elements of a buffer or tensor, with no copy."""
    memory = _Memory(owner, writable)
    return np.asarray(memory).view(dtype) if memory.size else np.empty(0, dtype)


def read_bytes(name: str, *arguments: object) -> bytes:
    """Call a function that gives a buffer."""
    return view(create("buffer", name, *arguments), np.uint8).tobytes()


def read_json(name: str, *arguments: object) -> Any:  # noqa: ANN401 (JSON)
    """Call a function that gives JSON."""
    return json.loads(read_bytes(name, *arguments))
