from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np

from kiln._session import Session
from kiln._tensor import Input

def bind(
    run_slowly: Callable[..., Any],
    default_session: Callable[[], Session],
    code_of: Callable[[np.dtype[Any]], int],
    dtype_of: Callable[[int], np.dtype[Any]],
    option_of: Callable[[str, object], bytes],
    raise_for: Callable[[int], NoReturn],
    /,
) -> None:
    """Give the module what it leaves to Python."""

def link(op_run_arrays: int, tensor_free: int, /) -> None:
    """Give the module the addresses of two of the library's functions."""

def run(
    name: str, /, *inputs: Input | None, session: Session | None = None, **attrs: object
) -> Any:  # noqa: ANN401 (the op decides)
    """Run an op, and return its output as an array, or a tuple of them unless it has just one."""

def run_on(
    session: object,
    handle: int,
    name: str,
    inputs: tuple[object, ...],
    attrs: dict[str, object],
    brief: set[Hashable] | None,
    /,
) -> Any:  # noqa: ANN401 (the op decides)
    """Run an op on this thread, and return its array or a tuple of them.

    It returns None if an input is not a plain array, or is large and not contiguous. It returns the
    call's key, an int, if there is a set of brief keys which lacks it. Then nothing has run.
    """
