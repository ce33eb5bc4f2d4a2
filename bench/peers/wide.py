"""The peers of the wide suite: PyTorch, NumPy, and kiln's own package if it is installed.

peer.go describes turns. One process serves every case, so it takes two more kinds of line. A
case in JSON names its inputs, kiln's first output and an expression for each side; the reply
says of each side whether it is absent, agrees or differs. A side's name then gives it the turns.
"""

import functools
import json
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from turns import best_time

Call = Callable[[], Any]

# Of a result's greatest magnitude. Sums in 16 bits may round every term.
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}


def load(path: str, dtype: str, shape: list[int]) -> torch.Tensor:
    """Return a raw file's elements, in memory that PyTorch has allocated."""
    data = torch.from_numpy(np.fromfile(path, np.uint8))
    return data.view(getattr(torch, dtype)).reshape(shape).clone()


@functools.cache
def rotations(length: int, dim: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the cosines and the sines of a rotary embedding."""
    steps = torch.arange(0, dim, 2, dtype=torch.float64)
    angles = torch.outer(torch.arange(length, dtype=torch.float64), 1e4 ** (-steps / dim))
    return angles.cos().repeat(1, 2).to(dtype), angles.sin().repeat(1, 2).to(dtype)


def rope(x: torch.Tensor) -> torch.Tensor:
    """Turn the halves of each vector by its position."""
    cosines, sines = rotations(x.shape[-2], x.shape[-1], x.dtype)
    first, second = x.chunk(2, -1)
    return x * cosines + torch.cat((-second, first), -1) * sines


def agrees(result: object, want: torch.Tensor) -> bool:
    """Report whether a peer's first output is kiln's."""
    first = result[0] if isinstance(result, tuple) else result
    got = first if isinstance(first, torch.Tensor) else torch.from_numpy(np.array(first))
    if got.numel() != want.numel():
        return False
    got, tolerance = got.reshape(want.shape), TOLERANCES.get(str(want.dtype).removeprefix("torch."))
    if tolerance is None:
        return bool((got.long() == want.long()).all())
    errors = (got.double() - want.double()).abs()
    return bool((errors <= tolerance * want.double().abs().max()).all())


def prepare(case: dict[str, Any], names: dict[str, Any]) -> tuple[dict[str, Call], dict[str, str]]:
    """Return the call of each side that has one, and a verdict on each side."""
    inputs = [load(f"in{i}", *spec) for i, spec in enumerate(case["inputs"])]
    want = load("out", *case["output"])
    calls, verdicts = {}, {}
    for side, expression in case["sides"].items():
        try:
            operands = inputs if side == "PyTorch" else [x.numpy() for x in inputs]
            scope = names | dict(zip("abcd", operands, strict=False)) | {"attrs": case["attrs"]}
            call = eval(f"lambda: {expression}", scope)  # the suite's own text
            result = call()
        except (NotImplementedError, RuntimeError, TypeError):  # it lacks the type
            verdicts[side] = "absent"
            continue
        calls[side] = call
        if torch.is_tensor(result) and result.dtype == torch.float16 and result.isinf().all():
            # PyTorch's sum of a long row overflows: its float32 result is the one to agree with.
            widened = dict(zip("abcd", (x.float() for x in inputs), strict=False))
            result = eval(expression, scope | widened)
        verdicts[side] = "agrees" if case["random"] or agrees(result, want) else "differs"
    return calls, verdicts


def main() -> None:
    """Serve cases until standard input ends."""
    names: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, "rope": rope}
    names |= {"np": np, "rng": np.random.default_rng(1)}
    if "kiln" in sys.argv:
        import kiln  # only one of the suites installs it

        torch.set_num_threads(1)  # it only loads and compares here, and its others would then spin
        threads = int(os.environ["OMP_NUM_THREADS"])
        names |= {"kiln": kiln, "session": kiln.Session("cpu", threads=threads)}
    print(f"PyTorch {torch.__version__},NumPy {np.__version__}", flush=True)
    calls: dict[str, Call] = {}
    side = ""
    for line in sys.stdin:
        if line.startswith("{"):
            calls, verdicts = prepare(json.loads(line), names)
            print(json.dumps(verdicts), flush=True)
        elif line[0].isalpha():
            side = line.strip()
        else:
            count, batches, seconds = line.split()
            print(best_time(calls[side], int(count), int(batches), float(seconds)), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with torch.inference_mode():
        main()
