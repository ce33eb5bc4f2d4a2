"""A peer that times the U-Net of package sparse in PyTorch, kernel maps included.

peer.go describes the protocol. It reads the int32 file "coords" [n, 4] of one
batch, the float32 files "feats" [n, in] and "target" [n, out], and a file for
each parameter. `sparse_unet.py infer WIDTH...` times evaluation, with batch norm
folded into the weights beforehand, and gives the output. `sparse_unet.py train
WIDTH...` times a step of AdamW, and gives the gradients of the first.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch.nn import functional
from turns import best_time

from sparse import CENTRE, OFFSETS, KernelMap, build_map, load, pack, serve

EPS = 1e-5
BLOCK_ELEMENTS = (1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20, 1 << 22)


@dataclass(frozen=True)
class Tuning:
    """The elements in a block of output rows, and how products reach their rows."""

    elements: int
    by_bag: bool


@dataclass
class Block:
    """The pairs of a range of output rows, offset after offset."""

    rows: slice
    inputs: torch.Tensor
    outputs: torch.Tensor  # counted from the start of the block
    offsets: list[int]
    counts: list[int]
    bags: tuple[torch.Tensor, torch.Tensor] | None  # the pairs by output row, and each row's first


class Plan:
    """A kernel map cut into blocks, whose gathered rows stay in cache.

    Each offset's pairs come in ascending order. A submanifold map has no pairs
    for its centre, which is a plain matmul.
    """

    def __init__(self, pairs: KernelMap, rows: int, channels: int, tuning: Tuning) -> None:
        self.rows, self.centred = rows, len(pairs) == OFFSETS - 1
        edges = [*range(0, rows, max(256, tuning.elements // channels)), rows]
        wanted = torch.tensor(edges)
        sizes = [torch.searchsorted(outs, wanted).diff().tolist() for _, outs in pairs.values()]
        inputs, outputs = (
            [pair[side].split(n) for pair, n in zip(pairs.values(), sizes, strict=True)]
            for side in (0, 1)
        )
        self.blocks = []
        for i, (first, end) in enumerate(itertools.pairwise(edges)):
            targets, bags = torch.cat([parts[i] for parts in outputs]).sub_(first), None
            if tuning.by_bag:
                counts = torch.bincount(targets, minlength=end - first)
                keys = targets.short() if end - first < 2**15 else targets.int()
                bags = keys.argsort(stable=True), counts.cumsum(0).sub_(counts)
            sources, taken = torch.cat([parts[i] for parts in inputs]), [n[i] for n in sizes]
            self.blocks.append(Block(slice(first, end), sources, targets, [*pairs], taken, bags))

    def convolve(
        self,
        x: torch.Tensor,
        weight: torch.Tensor,
        finish: Callable[[Block, torch.Tensor, torch.Tensor], None],
    ) -> torch.Tensor:
        """Gather, multiply by [taps, in, out] and scatter.

        finish gets each block with its gathered rows and its output, while they are in cache.
        """
        y, taps = x.new_empty(self.rows, weight.shape[2]), weight.unbind()
        for block in self.blocks:
            gathered, out = x.index_select(0, block.inputs), y[block.rows]
            products = x.new_empty(len(gathered), y.shape[1])
            parts = gathered.split(block.counts), products.split(block.counts)
            for offset, rows, product in zip(block.offsets, *parts, strict=True):
                torch.mm(rows, taps[offset], out=product)
            if block.bags and self.centred:
                sums = torch.embedding_bag(products, *block.bags)[0]
                torch.addmm(sums, x[block.rows], taps[CENTRE], out=out)
            elif block.bags:
                out.copy_(torch.embedding_bag(products, *block.bags)[0])
            elif self.centred:
                torch.mm(x[block.rows], taps[CENTRE], out=out)
                out.index_add_(0, block.outputs, products)
            else:
                out.zero_().index_add_(0, block.outputs, products)
            finish(block, gathered, out)
        return y


# A map and its reverse, or None for a 1x1x1 window.
Plans = tuple[Plan, Plan] | None


class Convolve(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """A convolution that saves only its input. One gather serves both gradients."""

    @staticmethod
    def forward(
        ctx: Any,  # noqa: ANN401
        x: torch.Tensor,
        weight: torch.Tensor,
        plan: Plan,
        reverse: Plan,
    ) -> torch.Tensor:
        """Convolve over plan."""
        ctx.save_for_backward(x, weight)
        ctx.reverse = reverse
        return plan.convolve(x, weight, lambda *_: None)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # noqa: ANN401
        """Convolve over the reverse, which for a submanifold map is itself, mirrored."""
        (x, weight), reverse, grad = ctx.saved_tensors, ctx.reverse, grad.contiguous()
        by_weight = torch.zeros_like(weight)
        sums = by_weight.unbind()[:: -1 if reverse.centred else 1]

        def add_products(block: Block, gathered: torch.Tensor, _: object = None) -> None:
            inputs = x[block.rows].index_select(0, block.outputs).t()
            parts = inputs.split(block.counts, 1), gathered.split(block.counts)
            for offset, columns, rows in zip(block.offsets, *parts, strict=True):
                sums[offset].addmm_(columns, rows)
            if reverse.centred:
                sums[CENTRE].addmm_(x[block.rows].t(), grad[block.rows])

        if not ctx.needs_input_grad[0]:
            for block in reverse.blocks:
                add_products(block, grad.index_select(0, block.inputs))
            return None, by_weight, None, None
        transposed = (weight.flip(0) if reverse.centred else weight).transpose(1, 2).contiguous()
        return reverse.convolve(grad, transposed, add_products), by_weight, None, None


def coarsen(coords: torch.Tensor) -> tuple[torch.Tensor, KernelMap]:
    """Return the sorted sites floor(site / 2), and the map onto them."""
    halved, low = coords >> 1, coords & 1
    keys, parents = pack(halved)[0].unique(return_inverse=True)
    coarse = halved.new_empty(len(keys), 4).index_copy_(0, parents, halved)
    taps = (4 * low[:, 1] + 2 * low[:, 2] + low[:, 3]).byte()
    children = taps.argsort(stable=True).split(torch.bincount(taps, minlength=8).tolist())
    return coarse, {n: (rows, parents.index_select(0, rows)) for n, rows in enumerate(children)}


class UNet:
    """The network, which works on rows in the order of their sites."""

    def __init__(self, channels: int, widths: list[int], training: bool) -> None:
        self.widths, self.training = widths, training
        self.layers: dict[str, list[torch.Tensor]] = {}
        self.parameters: list[torch.Tensor] = []  # in the order of kiln's
        self._load("stem", 27, channels, widths[0])
        for i, width in enumerate(widths):
            self._load(f"encoder.{i}.first", 27, width, width)
            self._load(f"encoder.{i}.second", 27, width, width)
        for i, (fine, coarse) in enumerate(itertools.pairwise(widths)):
            self._load(f"down.{i}", 8, fine, coarse)
        for i, (fine, coarse) in enumerate(itertools.pairwise(widths)):
            self._load(f"up.{i}", 8, coarse, fine)
        for i, width in enumerate(widths[:-1]):
            self._load(f"decoder.{i}.first", 27, 2 * width, width)
            self._load(f"decoder.{i}.second", 27, width, width)
            self._load(f"decoder.{i}.shortcut", 1, 2 * width, width)
        self.head = [
            load("head.weight", "float32", -1, widths[0]),
            load("head.bias", "float32", -1),
        ]
        self.parameters += [p.requires_grad_(training) for p in self.head]

    def _load(self, name: str, taps: int, inputs: int, out: int) -> None:
        weight = load(f"{name}.conv.weight", "float32", out, taps, inputs)
        weight = weight.permute(1, 2, 0).contiguous()
        mean, variance, scale, shift = (
            load(f"{name}.norm.{part}", "float32", out)
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        if self.training:
            self.layers[name] = [weight, mean, variance, scale, shift]
            self.parameters += [p.requires_grad_() for p in (weight, scale, shift)]
        else:
            scale = scale / (variance + EPS).sqrt()
            self.layers[name] = [weight * scale, shift - mean * scale]

    def _conv(
        self, name: str, x: torch.Tensor, plans: Plans, residual: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Convolve and normalise, and but for a shortcut add the residual and rectify."""
        weight, *norm = self.layers[name]
        if self.training:
            y = Convolve.apply(x, weight, *plans) if plans else x @ weight[0]
            y = functional.batch_norm(y, *norm, training=True, eps=EPS)
            return (y if residual is None else y.add_(residual)).relu_() if plans else y

        def finish(block: Block, _: torch.Tensor, out: torch.Tensor) -> None:
            if residual is not None:
                out += residual[block.rows]
            out.add_(norm[0]).relu_()

        return plans[0].convolve(x, weight, finish) if plans else torch.addmm(*norm, x, weight[0])

    def _residual(self, name: str, x: torch.Tensor, plans: Plans) -> torch.Tensor:
        hidden = self._conv(f"{name}.first", x, plans)
        if hidden.shape != x.shape:
            x = self._conv(f"{name}.shortcut", x, None)
        return self._conv(f"{name}.second", hidden, plans, x)

    def _level(self, i: int, coords: torch.Tensor, x: torch.Tensor, tuning: Tuning) -> torch.Tensor:
        same = Plan(build_map(coords), len(coords), self.widths[i], tuning)
        if i == 0:
            x = self._conv("stem", x, (same, same))
        skip = self._residual(f"encoder.{i}", x, (same, same))
        if i + 1 == len(self.widths):
            return skip
        coarse, pairs = coarsen(coords)
        down = Plan(pairs, len(coarse), self.widths[i + 1], tuning)
        narrow = self.widths[i] // 4 + 1  # a row has only one pair, so blocks can be longer
        up = Plan({n: (b, a) for n, (a, b) in pairs.items()}, len(x), narrow, tuning)
        x = self._level(i + 1, coarse, self._conv(f"down.{i}", skip, (down, up)), tuning)
        x = torch.cat((self._conv(f"up.{i}", x, (up, down)), skip), 1)
        return self._residual(f"decoder.{i}", x, (same, same))

    def __call__(self, coords: torch.Tensor, x: torch.Tensor, tuning: Tuning) -> torch.Tensor:
        """Return the output, with its rows in the order of coords."""
        order = pack(coords)[0].argsort()
        y = self._level(0, coords.index_select(0, order), x.index_select(0, order), tuning)
        y = functional.linear(y, *self.head)
        return torch.empty_like(y).index_copy_(0, order, y)


def tuned(run: Callable[[Tuning], object]) -> Callable[[], object]:
    """Choose the way to scatter at a middling block size, and then the size."""

    @cache
    def seconds(tuning: Tuning) -> float:
        return best_time(partial(run, tuning), 1, 2, 0)

    by_bag = min((False, True), key=lambda by_bag: seconds(Tuning(1 << 18, by_bag)))
    return partial(run, min((Tuning(n, by_bag) for n in BLOCK_ELEMENTS), key=seconds))


def infer(forward: Callable[[Tuning], torch.Tensor]) -> torch.Tensor:
    """Serve evaluation, and return its output."""
    with torch.inference_mode():
        call = tuned(forward)
        serve(call)
        return call()


def train(forward: Callable[[Tuning], torch.Tensor], weights: list[torch.Tensor]) -> torch.Tensor:
    """Serve training, and return the first step's gradients in kiln's layout."""
    target, optimizer = load("target", "float32", -1), torch.optim.AdamW(weights, fused=True)

    def step(tuning: Tuning) -> None:
        optimizer.zero_grad()
        functional.mse_loss(forward(tuning).flatten(), target).backward()
        optimizer.step()

    step(Tuning(1 << 18, by_bag=True))
    grads = [p.grad.permute(2, 0, 1) if p.dim() == 3 else p.grad for p in weights]
    result = torch.cat([grad.flatten() for grad in grads])
    serve(tuned(step))
    return result


def main() -> None:
    """Run the case that the arguments name."""
    if len(sys.argv) < 3 or sys.argv[1] not in ("infer", "train"):
        sys.exit("usage: sparse_unet.py infer|train WIDTH...")
    coords = load("coords", "int32", -1, 4)
    feats = load("feats", "float32", len(coords), -1)
    model = UNet(feats.shape[1], [int(n) for n in sys.argv[2:]], sys.argv[1] == "train")
    forward = partial(model, coords, feats)
    result = train(forward, model.parameters) if model.training else infer(forward)
    sys.stdout.buffer.write(result.numpy().tobytes())


if __name__ == "__main__":
    main()
