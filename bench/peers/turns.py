"""The side of a peer that takes turns. peer.go describes the protocol."""

import itertools
import math
import sys
import time
from collections.abc import Callable


def best_time(call: Callable[[], object], calls: int, batches: int, seconds: float) -> float:
    """Take one turn, and return the seconds for each call in its fastest batch."""
    best, end = math.inf, time.perf_counter() + seconds
    for batch in itertools.count():
        start = time.perf_counter()
        if batch >= batches and start >= end:
            break
        for _ in range(calls):
            call()
        best = min(best, (time.perf_counter() - start) / calls)
    return best


def take_turns(name: str, call: Callable[[], object]) -> None:
    """Take turns until standard input ends."""
    print(name, flush=True)
    for line in sys.stdin:
        calls, batches, seconds = line.split()
        print(best_time(call, int(calls), int(batches), float(seconds)), flush=True)
