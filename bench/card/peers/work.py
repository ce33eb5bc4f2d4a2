"""What every peer takes and gives."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch


class Stored(TypedDict):
    """The type and the shape of a raw file."""

    dtype: str
    shape: list[int]


@dataclass
class Inputs:
    """A job's arrays, by name."""

    device: torch.device
    arrays: dict[str, Stored]
    copies: int

    def one(self, name: str) -> torch.Tensor:
        """Load an array into memory that PyTorch has aligned."""
        stored = self.arrays[name]
        data = torch.from_numpy(np.fromfile(name, np.uint8)).view(getattr(torch, stored["dtype"]))
        return data.reshape(stored["shape"]).to(self.device, copy=True)

    def lines(self, name: str) -> list[str]:
        """Load an array of bytes as lines of text."""
        return Path(name).read_text().splitlines()

    def repeated(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Return the copies that the calls go round, so that none finds its input in a cache."""
        return [x, *(x.clone() for _ in range(1, self.copies))]

    def each(self, name: str) -> list[torch.Tensor]:
        """Load those copies of an array."""
        return self.repeated(self.one(name))


@dataclass
class Work:
    """A call takes the number of a copy. The result is the first call's, unless one is given."""

    call: Callable[[int], torch.Tensor]
    result: Callable[[], torch.Tensor] | None = None


def timed(device: torch.device, call: Callable[[], object], calls: int) -> tuple[float, float]:
    """Return the seconds that some calls take by the host's clock, and by the GPU's."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2) if device.type == "cuda"]
    if events:
        torch.cuda.synchronize()
        events[0].record()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if not events:
        return time.perf_counter() - start, 0
    events[1].record()
    torch.cuda.synchronize()
    return time.perf_counter() - start, events[0].elapsed_time(events[1]) / 1000


def captured(device: torch.device, step: Callable[[], object]) -> Callable[[], object]:
    """Return what replays a step as a CUDA graph, or on the CPU the step itself."""
    if device.type != "cuda":
        step()
        return step
    # Capture wants the libraries and the optimiser's state set up first, on another stream.
    stream, recording = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(recording):
        step()
    replay: Callable[[], None] = recording.replay
    return replay


def fastest(device: torch.device, candidates: list[Work]) -> Work:
    """Return the one whose second call is quickest."""

    def seconds(work: Work) -> float:
        work.call(0)
        return timed(device, lambda: work.call(0), 1)[0]

    return min(candidates, key=seconds)
