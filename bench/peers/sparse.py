"""A peer that times a 3x3x3 submanifold convolution in PyTorch.

peer.go describes the protocol. `sparse.py map` times the kernel map of the
int32 file "coords" [n, 4]; its result is [n, 27], one more than the input row
that each output row reads at each offset, or 0. `sparse.py conv CHANNELS` also
reads the float32 files "feats" [n, in] and "weight" [out, 3, 3, 3, in], and
times the convolution with the map reused.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from turns import best_time, take_turns

OFFSETS = 27
CENTRE = 13
BLOCK_ROWS = (512, 1024, 2048, 4096, 8192, 16384, 32768, 131072)

# For each offset but the centre, the input rows and the output rows of its pairs.
KernelMap = dict[int, tuple[torch.Tensor, torch.Tensor]]


def pack(coords: torch.Tensor) -> tuple[torch.Tensor, int, int]:
    """Return a key for each site, and what a step in x and in y adds to it."""
    axes = coords.t().contiguous()
    low, high = axes.amin(1), axes.amax(1)
    spans = [b - a + 3 for a, b in zip(low.tolist(), high.tolist(), strict=True)]
    if math.prod(spans) >= 2**63:
        sys.exit("sparse.py: the sites do not fit 64-bit keys")
    axes = axes.to(torch.int32 if math.prod(spans) < 2**31 else torch.int64) - low[:, None]
    keys = axes[0]
    for axis in (1, 2, 3):
        keys = torch.add(axes[axis], keys, alpha=spans[axis])
    return keys, spans[2] * spans[3], spans[3]


def build_map(coords: torch.Tensor) -> KernelMap:
    """Search sorted keys for 13 offsets; the other 13 are the same pairs reversed.

    With z in the low bits, the three neighbours in a column follow each other,
    so each column takes one search.
    """
    keys, x_step, y_step = pack(coords)
    keys, order = keys.sort()
    padded = torch.cat((keys, keys.new_full((1,), torch.iinfo(keys.dtype).max)))
    pairs: KernelMap = {}

    def record(offset: int, inputs: torch.Tensor, outputs: torch.Tensor) -> None:
        inputs, outputs = order.index_select(0, inputs), order.index_select(0, outputs)
        pairs[offset], pairs[OFFSETS - 1 - offset] = (inputs, outputs), (outputs, inputs)

    for column, step in enumerate((-x_step - y_step, -x_step, -x_step + y_step, -y_step)):
        wanted = keys + (step - 1)
        places = torch.searchsorted(keys, wanted, out_int32=True)
        for z in range(3):
            found = padded.index_select(0, places) == wanted
            rows = found.nonzero().squeeze(1)
            record(3 * column + z, places.index_select(0, rows), rows)
            if z < 2:
                places += found
                wanted += 1
    below = (keys.diff() == 1).nonzero().squeeze(1)
    record(CENTRE - 1, below, below + 1)
    return pairs


def neighbour_table(pairs: KernelMap, sites: int) -> torch.Tensor:
    """Return the map in the form of the result of `sparse.py map`."""
    table = torch.zeros(sites, OFFSETS)
    table[:, CENTRE] = torch.arange(1, sites + 1)
    for offset, (inputs, outputs) in pairs.items():
        table[outputs, offset] = (inputs + 1).float()
    return table


@dataclass
class Block:
    """All that a range of output rows needs, with every view made ahead of time."""

    feats: torch.Tensor
    out: torch.Tensor
    inputs: torch.Tensor  # the input row of each pair, offset after offset
    outputs: torch.Tensor  # its output row, counted from the start of the block
    by_output: torch.Tensor  # the pairs in the order of their output rows
    starts: torch.Tensor  # where each output row starts in by_output
    gathered: torch.Tensor
    products: torch.Tensor
    multiplies: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]


def scatter_by_index(block: Block, centre: torch.Tensor) -> None:
    """Add each product to its output row."""
    torch.mm(block.feats, centre, out=block.out)
    block.out.index_add_(0, block.outputs, block.products)


def scatter_by_bag(block: Block, centre: torch.Tensor) -> None:
    """Let each output row sum its own products, which needs no atomics."""
    sums = torch.embedding_bag(block.products, block.by_output, block.starts)[0]
    torch.addmm(sums, block.feats, centre, out=block.out)


class Convolution:
    """Gather, multiply and scatter, one block of output rows at a time.

    All blocks share two buffers, which stay in cache. The centre offset is a
    plain matmul.
    """

    def __init__(
        self, pairs: KernelMap, feats: torch.Tensor, weight: torch.Tensor, block_rows: int
    ) -> None:
        self.feats = feats
        self.weights = weight.flatten(1, 3).permute(1, 2, 0).contiguous()
        self.centre = self.weights[CENTRE]
        self.out = feats.new_empty(len(feats), len(weight))
        outputs = torch.cat([rows for _, rows in pairs.values()])
        most = int(torch.bincount(outputs // block_rows, minlength=1).max())
        self.gathered = feats.new_empty(most, feats.shape[1])
        self.products = feats.new_empty(most, len(weight))
        self.blocks = [
            self._plan(pairs, first, first + block_rows)
            for first in range(0, len(feats), block_rows)
        ]

    def _plan(self, pairs: KernelMap, first: int, end: int) -> Block:
        sources, targets, multiplies, used = [], [], [], 0
        for offset, (inputs, outputs) in sorted(pairs.items()):
            inside = (outputs >= first) & (outputs < end)
            rows, order = (outputs[inside] - first).sort()
            sources.append(inputs[inside][order])
            targets.append(rows)
            part = slice(used, used + len(rows))
            if len(rows):
                multiplies.append((self.gathered[part], self.weights[offset], self.products[part]))
            used = part.stop
        out, rows = self.out[first:end], torch.cat(targets)
        ordered, by_output = rows.sort(stable=True)
        return Block(
            feats=self.feats[first:end],
            out=out,
            inputs=torch.cat(sources),
            outputs=rows,
            by_output=by_output,
            starts=torch.searchsorted(ordered, torch.arange(len(out))),
            gathered=self.gathered[:used],
            products=self.products[:used],
            multiplies=multiplies,
        )

    def run(self, scatter: Callable[[Block, torch.Tensor], None]) -> torch.Tensor:
        """Return the output, in the same memory on every call."""
        for block in self.blocks:
            torch.index_select(self.feats, 0, block.inputs, out=block.gathered)
            for gathered, weight, products in block.multiplies:
                torch.mm(gathered, weight, out=products)
            scatter(block, self.centre)
        return self.out


def tuned_convolution(
    pairs: KernelMap, feats: torch.Tensor, weight: torch.Tensor
) -> Callable[[], torch.Tensor]:
    """Return the fastest block size and way to scatter, found in heats and a final."""
    plans = [Convolution(pairs, feats, weight, rows) for rows in BLOCK_ROWS]
    entrants = [partial(p.run, how) for p in plans for how in (scatter_by_index, scatter_by_bag)]
    finalists = sorted(entrants, key=lambda call: best_time(call, 1, 3, 0))[:4]
    return min(finalists, key=lambda call: best_time(call, 1, 5, 0.2))


def serve(call: Callable[[], object]) -> None:
    """Take turns until standard input ends."""
    blas = "MKL" if torch.backends.mkl.is_available() else "OpenBLAS"
    take_turns(f"PyTorch {torch.__version__} on {blas}", call)


def load(name: str, dtype: str, *shape: int) -> torch.Tensor:
    """Read a raw file into memory that PyTorch has aligned."""
    return torch.from_numpy(np.fromfile(name, dtype)).reshape(shape).clone()


def main() -> None:
    """Run the case that the arguments name."""
    coords = load("coords", "int32", -1, 4)
    match sys.argv[1:]:
        case ["map"]:
            serve(partial(build_map, coords))
            result = neighbour_table(build_map(coords), len(coords))
        case ["conv", channels]:
            feats = load("feats", "float32", -1, int(channels))
            weight = load("weight", "float32", -1, 3, 3, 3, int(channels))
            convolve = tuned_convolution(build_map(coords), feats, weight)
            serve(convolve)
            result = convolve()
        case _:
            sys.exit("usage: sparse.py map | conv CHANNELS")
    sys.stdout.buffer.write(result.numpy().tobytes())


if __name__ == "__main__":
    with torch.inference_mode():
        main()
