"""Times other engines, and kiln.spconv. peer.go describes the protocol.

sparse_engines.py conv spconv|mlx-lattice CHANNELS is `sparse.py conv` on that engine.
sparse_engines.py infer|train kiln|spconv|script times SpUNet on the files "coords" and "feats",
maps included. It gives the output, or the gradients of the first step.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from turns import take_turns

from sparse import load, pack

CLASSES = 20


def engine(name: str) -> tuple[ModuleType, str]:
    """Return a module that has spconv's interface, and what to call it."""
    modules = {"kiln": "kiln.spconv", "spconv": "spconv.pytorch", "script": "sparse_modules"}
    module = importlib.import_module(modules[name])
    if name == "spconv":  # its backward pass asks for a CUDA stream, also on a CPU
        module.ops.get_current_stream = lambda: 0
    if name != "script":
        return module, f"{name} {version(name)}"
    blas = "MKL" if torch.backends.mkl.is_available() else "OpenBLAS"
    return module, f"PyTorch {torch.__version__} on {blas}"


def reliably(name: str, call: Callable[[], torch.Tensor]) -> torch.Tensor:
    """Return the result to compare.

    spconv is timed on all threads, but on more than one some rows are wrong, others in each run.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if name == "spconv" else threads)
    result = call()
    torch.set_num_threads(threads)
    return result


def convolution(name: str, sites: torch.Tensor, channels: int) -> Any:  # noqa: ANN401 (an array)
    """Serve a submanifold convolution whose map is reused."""
    feats = load("feats", "float32", -1, channels)
    weight = load("weight", "float32", -1, 3, 3, 3, channels)
    if name == "spconv":
        spconv, title = engine(name)
        layer = spconv.SubMConv3d(channels, channels, 3, bias=False, indice_key="same").eval()
        layer.weight.data = weight
        x = spconv.SparseConvTensor(feats, sites, (sites.amax(0)[1:] + 1).tolist(), 1)
        x = layer(x).replace_feature(feats)
        take_turns(title, lambda: layer(x))
        return reliably(name, lambda: layer(x).features)
    mx, lattice = map(importlib.import_module, ("mlx.core", "mlx_lattice"))
    x = lattice.SparseTensor(mx.array(sites.numpy()), mx.array(feats.numpy()))
    taps = mx.array(weight.flatten(1, 3).permute(1, 2, 0).contiguous().numpy())
    take_turns(f"{name} {version(name)}", lambda: mx.eval(lattice.conv3d(x, taps).feats))
    return lattice.conv3d(x, taps).feats


def network(mode: str, name: str, sites: torch.Tensor) -> torch.Tensor:
    """Serve SpUNet."""
    sys.path.append(str(Path(__file__).parents[2] / "python" / "tests" / "pytorch"))
    spconv, title = engine(name)
    feats = load("feats", "float32", len(sites), -1)
    model = importlib.import_module("spunet").build(spconv, feats.shape[1], CLASSES)
    rng = np.random.default_rng(1)
    for p in model.parameters():
        spread = 2 / np.sqrt(p[0].numel()) if p.dim() > 1 else 0.1
        p.data = torch.from_numpy(
            rng.uniform(-spread, spread, p.shape).astype("f") + (p.dim() == 1)
        )
    labels = torch.from_numpy(rng.integers(CLASSES, size=len(sites)))
    if name == "script":
        spconv.tune(sites[pack(sites)[0].argsort()])

    def forward() -> torch.Tensor:
        if name != "script":
            return model(feats, sites)
        order = pack(sites)[0].argsort()
        y = model(feats.index_select(0, order), sites.index_select(0, order))
        return torch.empty_like(y).index_copy_(0, order, y)

    if mode == "infer":
        model.eval()
        with torch.inference_mode():
            result = reliably(name, forward)
            take_turns(title, forward)
        return result
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(), labels).backward()
        optimizer.step()

    def gradients() -> torch.Tensor:
        step()
        return torch.cat([p.grad.flatten() for p in model.parameters()])

    result = reliably(name, gradients)
    take_turns(title, step)
    return result


def main() -> None:
    """Run the case that the arguments name."""
    sites = load("coords", "int32", -1, 4)
    sites -= sites.amin(0)  # spconv has no negative sites
    match sys.argv[1:]:
        case ["conv", name, channels]:
            with torch.no_grad():
                result = convolution(name, sites, int(channels))
        case ["infer" | "train" as mode, name]:
            result = network(mode, name, sites)
        case _:
            sys.exit(__doc__)
    sys.stdout.buffer.write(np.asarray(result).tobytes())


if __name__ == "__main__":
    main()
