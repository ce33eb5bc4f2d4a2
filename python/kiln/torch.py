"""kiln's ops on PyTorch's tensors, with their gradients."""

import copy
import functools
from typing import Any

import torch

from kiln._handles import create, handle_list
from kiln._openmp import asleep
from kiln._ops import _op, _Outputs, apply
from kiln._session import Session
from kiln._tensor import Tensor, from_dlpack

__all__ = ["Op", "run"]


@functools.cache
def _session(backend: str, device: int | None, threads: int) -> Session:
    return Session(backend, device=device, threads=threads)


def _session_on(device: torch.device) -> Session:
    """Return the session for tensors on a device, which has as many threads as PyTorch."""
    if device.type == "cuda":
        return _session("cuda", device.index, torch.get_num_threads())
    return _session("cpu", None, torch.get_num_threads())


def _borrow(x: torch.Tensor, session: Session) -> Tensor:
    x = x.detach().resolve_neg().contiguous()
    if not x.is_cuda or x.nbytes % 4:  # on CUDA kiln borrows only whole words
        return from_dlpack(x.cpu(), session=session)
    return from_dlpack(x.clone() if x.data_ptr() % 16 else x, session=session)


def _own(x: torch.Tensor, session: Session) -> Tensor:
    """Return a tensor that can be updated or recorded with no trip through the host."""
    return _borrow(x, session)._copy() if x.is_cuda else _borrow(x, session)


def _adopt(x: Tensor, device: torch.device) -> torch.Tensor:
    """Return the elements of a result that kiln will not read again."""
    return torch.from_dlpack(x).to(device)


def _device_of(inputs: tuple[torch.Tensor | None, ...]) -> torch.device:
    return next((x.device for x in inputs if x is not None), torch.device("cpu"))


class Op(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """Any op that has a gradient: `Op.apply(name, attrs, *inputs)` returns a tuple of its outputs.

    The tape keeps a copy of the inputs and outputs, so PyTorch may change them in place.
    """

    @staticmethod
    def forward(
        ctx: Any,  # noqa: ANN401 (autograd's context has no type)
        name: str,
        attrs: dict[str, Any],
        *inputs: torch.Tensor | None,
    ) -> tuple[torch.Tensor, ...]:
        """Run the op on a tape."""
        ctx.device = _device_of(inputs)
        session = _session_on(ctx.device)
        ctx.tape = copy.copy(session)
        ctx.tape._handle = create("session", "session_record", session._handle, needs=(session,))
        ctx.inputs = [x if x is None else _own(x, session) for x in inputs]
        with asleep(*inputs):
            ctx.outputs = apply(name, *ctx.inputs, session=ctx.tape, **attrs)
        outputs = tuple(_adopt(y, ctx.device).clone() for y in ctx.outputs)
        ctx.mark_non_differentiable(*[y for y in outputs if not y.is_floating_point()])
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # noqa: ANN401
        """Play the tape back."""
        session, needed = _session_on(ctx.device), ctx.needs_input_grad[2:]
        floats = [i for i, y in enumerate(ctx.outputs) if "float" in y.dtype]
        cotangents = [_borrow(grads[i], session) for i in floats]
        wrt = [x._handle for x, need in zip(ctx.inputs, needed, strict=True) if need]
        results = _Outputs(session, len(wrt))
        with asleep(*grads):
            ctx.tape._call(
                "vjp",
                handle_list([ctx.outputs[i]._handle for i in floats]),
                handle_list([x._handle for x in cotangents]),
                len(floats),
                handle_list(wrt),
                len(wrt),
                results,
            )
        # Two gradients may share their elements, and PyTorch adds to them in place.
        found = (_adopt(Tensor._of(session, h), ctx.device).clone() for h in results.take())
        return None, None, *[next(found) if need else None for need in needed]


def run(name: str, /, *inputs: torch.Tensor | None, **attrs: Any) -> Any:  # noqa: ANN401 (the op decides)
    """Run any op of kiln.ops(), and return its output, or a tuple of them unless it has just one.

    It records a gradient if an input requires one. None stands for an absent optional input.
    """
    updates = [i for i in _op(name)["updates"] if i < len(inputs)]
    recording = torch.is_grad_enabled() and not updates
    if recording and any(x is not None and x.requires_grad for x in inputs):
        outputs = Op.apply(name, attrs, *inputs)
    else:
        device = _device_of(inputs)
        session = _session_on(device)
        take = _own if updates else _borrow
        given = [x if x is None else take(x, session) for x in inputs]
        with asleep(*inputs):
            results = apply(name, *given, session=session, **attrs)
        outputs = tuple(_adopt(y, device) for y in results)
        for target, result in ((inputs[i], given[i]) for i in updates):
            if target is not None and result is not None:
                target.detach().copy_(torch.from_dlpack(result))  # which tells autograd
    return outputs[0] if len(outputs) == 1 else outputs
