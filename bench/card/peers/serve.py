"""One peer of one job. peer.go is the other side.

`serve.py probe` reports PyTorch's best device. `serve.py DEVICE MODULE.FUNCTION [ARG]...`
answers each line of JSON on its input with one on its output:

- The first is empty, and so is its reply, which says that the peer has loaded.
- The second has `arrays`, which describes raw files in the working directory, and `copies`.
  The function makes a `Work` of them. Its result goes to the file "result", and the reply
  has its `dtype` and `shape`.
- Each later one has `calls` and `threads`. The reply has the `seconds` that so many calls
  take, their work included, and the `gpu_seconds` between events around them.

After a reply with an `error` the peer ends.
"""

import importlib
import itertools
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch
from work import Inputs, Work, timed


def probe() -> dict[str, object]:
    """Describe PyTorch, and start CUDA if it has that."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    ok = torch.ones(1, device=device).item() == 1
    return {"ok": ok, "device": device, "about": f"PyTorch {torch.__version__} on {name}"}


def replies(device: torch.device, function: str, args: list[str]) -> Iterator[dict[str, object]]:
    """Answer each request."""
    module, name = function.split(".")
    make = getattr(importlib.import_module(module), name)
    torch.zeros(1, device=device)  # CUDA starts while kiln makes the inputs
    torch.set_flush_denormal(True)
    sys.stdin.readline()
    yield {}

    request = json.loads(sys.stdin.readline())
    work: Work = make(Inputs(device, request["arrays"], request["copies"]), *args)
    result = (work.result() if work.result else work.call(0)).detach().cpu().contiguous()
    Path("result").write_bytes(result.flatten().view(torch.uint8).numpy().data)
    yield {"dtype": str(result.dtype).removeprefix("torch."), "shape": list(result.shape)}

    copies = itertools.cycle(range(request["copies"]))
    for turn in map(json.loads, sys.stdin):
        torch.set_num_threads(turn["threads"])
        seconds, gpu_seconds = timed(device, lambda: work.call(next(copies)), turn["calls"])
        yield {"seconds": seconds, "gpu_seconds": gpu_seconds}


def main() -> None:
    """Keep standard output for the replies, since libraries print there too."""
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if sys.argv[1:] == ["probe"]:
        print(json.dumps(probe()), file=out)
        return
    device, function, *args = sys.argv[1:]
    try:
        for reply in replies(torch.device(device), function, args):
            print(json.dumps(reply), file=out)
    except Exception as error:
        traceback.print_exc()
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=out)


if __name__ == "__main__":
    main()
