"""Registered ops by name, and the commonest as functions."""

import ctypes
import functools
from typing import Any

import numpy as np

from kiln import _direct
from kiln._direct import run
from kiln._handles import Handle, handle_list, read_json
from kiln._library import address, option, raise_for
from kiln._session import Session, default_session
from kiln._tensor import Array, Input, Operands, Tensor, code_of, dtype_of, plain
from kiln.errors import ArgumentError


def ops(*, internal: bool = False) -> dict[str, dict[str, Any]]:
    """Return each op's doc, inputs, outputs and attributes, by its name.

    With `internal`, also those of the steps that any release may change or remove.
    """
    return {op["name"]: op for op in read_json("op_list") if internal or not op["internal"]}


_registry = functools.cache(functools.partial(ops, internal=True))


def _op(name: str) -> dict[str, Any]:
    op = _registry().get(name)
    if op is None:
        raise ArgumentError(f"there is no op {name!r}; kiln.ops() lists them")
    return op


def apply(
    name: str, /, *inputs: Input | None, session: Session | None = None, **attrs: object
) -> list[Tensor]:
    """Run an op, and leave its outputs on the device. None stands for an absent optional input."""
    op, given = _op(name), Operands(session, *inputs)
    updated = [(i, x) for i, x in enumerate(inputs) if i in op["updates"] and x is not None]
    for i, x in updated:
        if not (x._writable if isinstance(x, Tensor) else x.flags.writeable):
            raise ArgumentError(f"{name} updates its input {i}, which is read-only")
    outputs = _Outputs(given.session, len(op["outputs"]))
    arguments = (handle_list(given.handles), len(inputs), outputs, len(outputs._as_parameter_))
    count = ctypes.byref(ctypes.c_size_t())
    outputs.inputs = given
    key = given.key(name, *map(option, attrs, attrs.values()))
    given.session._call("op_run", name, attrs, *arguments, count, key=key)
    for i, x in updated:
        if isinstance(x, np.ndarray) and not np.may_share_memory(x, copy := given.tensors[i]):
            x[...] = copy
    return [Tensor._of(given.session, handle) for handle in outputs.take()]


class _Outputs:
    """An array that gets an op's outputs, and frees those that nobody takes."""

    def __init__(self, session: Session, count: int) -> None:
        self._as_parameter_ = (ctypes.c_void_p * count)()
        self.session = session
        self.inputs: Operands | None = None  # alive for as long as the call is

    def take(self) -> list[Handle]:
        numbers, self._as_parameter_ = list(self._as_parameter_), (ctypes.c_void_p * 0)()
        return [Handle("tensor", self.session).adopt(n) for n in numbers if n]

    __del__ = take


@functools.cache
def _link() -> None:
    _direct.link(address("op_run_arrays"), address("tensor_free"))


def _run_slowly(
    name: str, /, *inputs: Input | None, session: Session | None = None, **attrs: object
) -> Any:  # noqa: ANN401 (the op decides)
    """Run a call whose inputs need preparing, or that is not yet known to be brief."""
    _link()
    on_device = any(isinstance(x, Tensor) for x in inputs)
    if not _op(name)["updates"] and not on_device:
        s = session or default_session()
        arrays = tuple(_contiguous(x, s) for x in inputs)
        key = _direct.run_on(s, s._number, name, arrays, attrs, set())
        if key is not None:
            return s._interruptibly(
                lambda handle: _direct.run_on(s, handle.number, name, arrays, attrs, None), key
            )
    # An output may share its elements with a Tensor, but never with an array.
    outputs = [x._view(not on_device) for x in apply(name, *inputs, session=session, **attrs)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


_direct.bind(_run_slowly, default_session, code_of, dtype_of, option, raise_for)


def _contiguous(x: Any, session: Session) -> Array | None:  # noqa: ANN401 (it is checked here)
    """Return a plain array. kiln reorders a large one's axes sooner than NumPy does."""
    if x is None:
        return None
    if type(x) is np.ndarray and x.size > 1 << 14 and not x.flags.c_contiguous:
        order = sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)
        if (stored := x.transpose(order)).flags.c_contiguous:
            x = run("transpose", stored, axes=[*map(order.index, range(x.ndim))], session=session)
    return plain(x)


def _is_transposed(x: Input) -> bool:
    return (
        type(x) is np.ndarray
        and not x.flags.c_contiguous
        and x.ndim > 1
        and x.swapaxes(-1, -2).flags.c_contiguous
    )


def matmul(a: Input, b: Input, *, session: Session | None = None) -> Array:
    """Return a [..., m, k] times b [..., k, n], whose leading axes broadcast."""
    attrs: dict[str, object] = {}
    if _is_transposed(a):
        a, attrs["transpose_a"] = np.swapaxes(a, -1, -2), True
    if _is_transposed(b):
        b, attrs["transpose_b"] = np.swapaxes(b, -1, -2), True
    return _new("matmul", (a, b), attrs, session)


def _new(
    name: str, inputs: tuple[Input | None, ...], attrs: dict[str, object], session: Session | None
) -> Array:
    """Run an op whose one output never shares its elements with an input."""
    if Tensor in map(type, inputs):
        return apply(name, *inputs, session=session, **attrs)[0]._view(writable=True)
    result: Array = run(name, *inputs, session=session, **attrs)
    return result


def attention(
    q: Input,
    k: Input,
    v: Input,
    *,
    mask: Input | None = None,
    causal: bool = False,
    scale: float | None = None,
    session: Session | None = None,
) -> Array:
    """Return softmax(scale q k' + mask) v, for [batch, heads, length, dim].

    k and v may have fewer heads than q. The scale is 1/sqrt(dim) unless it is given.
    """
    if scale == 0:
        raise ArgumentError("scale: got 0, want None or another number")
    return _new("attention", (q, k, v, mask), {"causal": bool(causal), "scale": scale}, session)


def quantize(weights: Input, format: str, *, session: Session | None = None) -> Array:
    """Return the uint8 blocks of weights [n, k] in int8, or GGML's q8_0, q4_0, q4_k or q6_k."""
    return Operands(session, weights).compute("quantize", format)


def dequantize(blocks: Input, format: str, *, session: Session | None = None) -> Array:
    """Return the float32 weights that some blocks stand for."""
    return _new("ml.dequantize", (blocks,), {"format": format}, session)


def quantized_matmul(
    x: Input, blocks: Input, format: str, *, session: Session | None = None
) -> Array:
    """Return float32 x [..., k] times the transpose of quantised weights [n, k]."""
    return _new("ml.quantized_matmul", (x, blocks), {"format": format}, session)
