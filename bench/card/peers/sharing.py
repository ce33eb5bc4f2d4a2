"""Checks that kiln's Python package shares tensors with PyTorch, and prints a line for each way.

With --rehearse the tensors are small, and on the CPU if PyTorch has no GPU.
"""

import contextlib
import gc
import json
import sys
import traceback
from collections.abc import Iterator

import torch

import kiln
import kiln.torch

REHEARSAL = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSAL and not torch.cuda.is_available() else "cuda"
# A product of this size takes milliseconds on a GPU, so a missing wait would show.
SIDE = 64 if REHEARSAL else 4096


def expect(holds: object, what: str) -> None:
    """Fail unless something holds."""
    if not holds:
        raise AssertionError(f"want {what}")


def filled(value: float) -> torch.Tensor:
    """Return a square of one value."""
    return torch.full((SIDE, SIDE), float(value), device=DEVICE)


def made_by_kiln(session: kiln.Session, value: float) -> kiln.Tensor:
    """Return such a square in kiln's own memory."""
    return kiln.apply("neg", kiln.from_dlpack(filled(-value), session=session))[0]


def slow_square(session: kiln.Session, x: kiln.Tensor) -> kiln.Tensor:
    """Queue x times x, behind other work."""
    return [kiln.apply("matmul", x, x, session=session)[0] for _ in range(8)][-1]


def keep_busy() -> None:
    """Queue a twentieth of a second of work on PyTorch's current stream."""
    if DEVICE == "cuda":
        torch.cuda._sleep(100_000_000)


def on_each_stream() -> Iterator[int]:
    """Count some rounds, on the default stream and on others in turn."""
    for value in range(1, 7):
        aside = DEVICE == "cuda" and value % 2 == 0
        with torch.cuda.stream(torch.cuda.Stream()) if aside else contextlib.nullcontext():
            yield value


def no_copies(session: kiln.Session) -> None:
    """Both ways give the same memory."""
    for dtype in torch.float32, torch.bfloat16, torch.float16, torch.int32, torch.int64:
        for shape in (4, 6), (2, 1, 4), (0, 2):
            x = (9 * torch.randn(shape, device=DEVICE)).to(dtype)
            borrowed = kiln.from_dlpack(x, session=session)
            back = torch.from_dlpack(borrowed)
            expect(not x.numel() or back.data_ptr() == x.data_ptr(), f"one address for {dtype}")
            (negated,) = kiln.apply("neg", borrowed)
            first, second = torch.from_dlpack(negated), torch.from_dlpack(negated)
            expect(not x.numel() or first.data_ptr() == second.data_ptr(), "one address for a loan")
            torch.testing.assert_close(first, -x, rtol=0, atol=0)


def waits_for_pytorch(session: kiln.Session) -> None:
    """What PyTorch has only queued is there when kiln reads."""
    for value in on_each_stream():
        x = filled(0)
        keep_busy()
        x.fill_(value)
        (y,) = kiln.apply("neg", kiln.from_dlpack(x, session=session))
        expect((y.numpy() == -value).all(), f"the values of round {value}")


def waits_for_kiln(session: kiln.Session) -> None:
    """What kiln has only queued is there when PyTorch reads."""
    for value in on_each_stream():
        x = made_by_kiln(session, value)
        y = torch.from_dlpack(slow_square(session, x))
        expect((y == SIDE * value**2).all(), f"the product of round {value}")


def borrowed_memory_lasts(session: kiln.Session) -> None:
    """PyTorch reuses nothing that kiln's tensors or its queued work still need."""
    for value in on_each_stream():
        x = kiln.from_dlpack(filled(value), session=session)
        others = [filled(-1)]
        y = slow_square(session, x)
        del x
        others += [filled(-1) for _ in range(4)]
        expect((torch.from_dlpack(y) == SIDE * value**2).all(), "the product of a freed tensor")


def lent_memory_lasts(session: kiln.Session) -> None:
    """Nor does kiln reuse what PyTorch's tensors or its queued work still need."""
    other = made_by_kiln(session, 100)
    for value in on_each_stream():
        x, copy = torch.from_dlpack(made_by_kiln(session, value)), filled(0)
        others = [kiln.apply("neg", other) for _ in range(4)]
        session.sync()
        keep_busy()
        copy.copy_(x)
        del x
        others += [kiln.apply("neg", other) for _ in range(4)]
        expect((copy == value).all(), f"the values of round {value}")


def memory_returns(session: kiln.Session) -> None:
    """Each side gets its memory back when the other lets go."""

    def in_use() -> tuple[int, int]:
        gc.collect()
        ours = session.describe()["device_bytes" if DEVICE == "cuda" else "host_bytes"]
        return ours, torch.cuda.memory_allocated() if DEVICE == "cuda" else 0

    before = in_use()
    x = torch.from_dlpack(made_by_kiln(session, 1))
    y = kiln.from_dlpack(filled(1), session=session)
    held = in_use()
    del x, y
    expect(held[0] > before[0] and (DEVICE == "cpu" or held[1] > before[1]), f"more than {held}")
    expect(in_use() == before, f"{before} bytes in use, and got {in_use()}")


def gradients(_: kiln.Session) -> None:
    """kiln.torch gives the values and the gradients of PyTorch's own ops."""
    for _round in on_each_stream():
        a, b = (torch.randn(n, 48, device=DEVICE).div(4).requires_grad_() for n in (33, 48))
        weights = torch.randn(33, 48, device=DEVICE)
        ours = kiln.torch.run("softmax", kiln.torch.run("matmul", a.sin(), b.T), axis=1)
        theirs = (a.sin() @ b.T).softmax(1)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            *(torch.autograd.grad(y, (a, b), weights) for y in (ours, theirs))
        )


def main() -> None:
    """Run every check, whether or not the others pass."""
    session = kiln.Session(DEVICE, strict=True)
    checks = no_copies, waits_for_pytorch, waits_for_kiln, borrowed_memory_lasts, lent_memory_lasts
    for check in (*checks, memory_returns, gradients):
        line: dict[str, object] = {"op": check.__name__, "ok": True, "device": DEVICE}
        try:
            check(session)
        except Exception as error:
            traceback.print_exc()
            line |= {"ok": False, "error": f"{type(error).__name__}: {error}"}
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
