"""Loads libkiln, and calls it by the prototypes in its headers."""

import ctypes
import functools
import operator
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kiln import errors

_HERE = Path(__file__).parent
_FILE = {"darwin": "libkiln.dylib", "win32": "kiln.dll"}.get(sys.platform, "libkiln.so")

_ERRORS: dict[int, type[errors.KilnError]] = {
    1: errors.ArgumentError,
    2: errors.ArgumentError,
    3: errors.ShapeError,
    4: errors.ShapeError,
    5: errors.DTypeError,
    6: errors.OutOfMemoryError,
    7: errors.UnavailableError,
    8: errors.DeviceError,
    10: errors.FormatError,
    11: errors.FileError,
    12: errors.VerificationError,
    13: errors.ForkError,
}

Data = bytes | bytearray | memoryview


class Bytes(ctypes.Structure):
    """kiln_bytes."""

    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


def as_bytes(data: Data) -> bytes:
    """Return bytes, and refuse what only converts to them, such as an int."""
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def _bytes(data: Data) -> Bytes:
    whole = as_bytes(data)
    return Bytes(whole, len(whole))


def bytes_list(items: list[Data]) -> "ctypes.Array[Bytes]":
    """Return an array of kiln_bytes, which keeps its items alive."""
    return (Bytes * len(items))(*map(_bytes, items))


def _text(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise errors.ArgumentError(f"{text!r} holds a null character")
    return encoded


def _setting(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, list | tuple | np.ndarray):
        return ",".join(map(_setting, value))
    return str(value)


def _option(name: str, value: object) -> bytes:
    return _text(f"{name}={_setting(value)}")


_kept_option = functools.lru_cache(1024, typed=True)(_option)


def option(name: str, value: object) -> bytes:
    """Return a setting as the library reads it."""
    # Equal floats may be written differently, as 0.0 and -0.0 are.
    return (_kept_option if type(value) in (int, bool, str) else _option)(name, value)


def options_of(options: dict[str, object]) -> object:
    """Return a C list of the settings that are not None."""
    given = [option(k, v) for k, v in options.items() if v is not None]
    return (ctypes.c_char_p * (len(given) + 1))(*given)


def _pointer(value: object) -> object:
    return value.ctypes.data if isinstance(value, np.ndarray) else value


def _integer(name: str, ctype: Any, value: int) -> int:  # noqa: ANN401 (any of ctypes' integers)
    if ctype(operator.index(value)).value != value:  # ctypes would wrap it round
        raise errors.ArgumentError(f"{name}: {value} is out of range")
    return operator.index(value)


_INTEGERS = {
    "size_t": ctypes.c_size_t,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "kiln_dtype": ctypes.c_int32,
}
_OTHERS: dict[str, tuple[Any, Callable[[Any], object]]] = {
    "const char *": (ctypes.c_char_p, _text),
    "const char *const *": (ctypes.c_void_p, options_of),
    "double": (ctypes.c_double, float),
    "kiln_bytes": (Bytes, _bytes),
}


def _parameter(declaration: str) -> tuple[Any, Callable[[Any], object]]:
    """Return a parameter's C type, and what converts a Python value for it."""
    kind, name, _ = (part.strip() for part in re.split(r"(\w+)$", declaration))
    if kind in _INTEGERS:
        return _INTEGERS[kind], functools.partial(_integer, name, _INTEGERS[kind])
    return _OTHERS.get(kind, (ctypes.c_void_p, _pointer))


@functools.cache
def _load() -> tuple[ctypes.CDLL, dict[str, str]]:
    """Return the library, and each function's parameters."""
    headers = "".join(path.read_text() for path in (_HERE / "include" / "kiln").glob("*.h"))
    library = ctypes.CDLL(str(_HERE / "lib" / _FILE))
    library.kiln_last_error.restype = ctypes.c_char_p
    return library, dict(re.findall(r"kiln_status kiln_(\w+)\(([^)]*)\);", headers))


@functools.cache
def _function(name: str) -> tuple[Callable[..., int], tuple[Callable[[Any], object], ...]]:
    library, prototypes = _load()
    function = library[f"kiln_{name}"]
    function.argtypes, converters = zip(*map(_parameter, prototypes[name].split(",")), strict=True)
    return function, converters


def unconverted(name: str) -> Callable[..., int]:
    """Return kiln_NAME for arguments that ctypes takes as they are. It returns its status."""
    return _function(name)[0]


def call(name: str, *arguments: object) -> None:
    """Call kiln_NAME without the GIL, and raise what its status stands for."""
    function, converters = _function(name)
    if status := function(*[f(x) for f, x in zip(converters, arguments, strict=True)]):
        raise_for(status)


def raise_for(status: int) -> NoReturn:
    """Raise what the failure of this thread's last call stands for."""
    raise _ERRORS.get(status, errors.KilnError)(_load()[0].kiln_last_error().decode())


def address(name: str) -> int:
    """Return the address of kiln_NAME."""
    return ctypes.cast(_load()[0][f"kiln_{name}"], ctypes.c_void_p).value or 0


def get_include() -> str:
    """Return the directory of the C headers that come with this package."""
    return str(_HERE / "include")
