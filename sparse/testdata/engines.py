"""`engines.py DIR` writes what spconv and mlx-lattice give, and spconv's weights."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import spconv.pytorch as spconv
import torch
from safetensors.numpy import save_file

# isort: split
# MLX loads the system's C++ library, which may be too old for PyTorch.
import mlx.core as mx
import mlx_lattice as lattice


def run_spconv(sites: torch.Tensor, features: torch.Tensor, weights: Path) -> dict[str, Any]:
    """Run a network that has each kind of convolution, in evaluation."""
    model = spconv.SparseSequential(
        spconv.SubMConv3d(4, 3, (3, 1, 3), bias=False),
        torch.nn.BatchNorm1d(3),
        torch.nn.ReLU(),
        spconv.SparseConv3d(3, 4, 3, 2, 1, bias=False, indice_key="down"),
        spconv.SubMConv3d(4, 3, 1),
        spconv.SparseInverseConv3d(3, 2, 3, "down", bias=False),
        spconv.SparseConv3d(2, 3, 1, 2, bias=False),
        spconv.SparseConvTranspose3d(3, 2, 2, 2, bias=False),
    )
    with torch.no_grad():
        model(spconv.SparseConvTensor(features, sites, [6, 6, 6], 2))  # which moves the statistics
        y = model.eval()(spconv.SparseConvTensor(features, sites, [6, 6, 6], 2))
    save_file({name: value.numpy() for name, value in model.state_dict().items()}, weights)
    return {"spconv.coords": y.indices, "spconv.features": y.features}


def run_lattice(sites: torch.Tensor, features: torch.Tensor) -> dict[str, Any]:
    """Run each op that kiln shares."""
    x = lattice.SparseTensor(mx.array(sites.numpy()), mx.array(features.numpy()), 2)
    two, three = (mx.array(torch.randn(3, k, k, k, 4).numpy()) for k in (2, 3))
    shifted = x.coords + mx.array([0, -1, 0, 1], dtype=mx.int32)
    top = lattice.topk_rows(x, [5, 9], rho=0.5)
    results = {"two": two, "three": three, "shifted": shifted, "top": mx.sort(top)}
    results |= {
        "downsample": lattice.downsample(shifted, 2),
        "union": lattice.union_coords(x.coords, shifted),
        "intersection": lattice.intersection_coords(x.coords, shifted),
        "lookup": lattice.lookup_coords(x.coords, shifted),
    }
    tensors = {
        "conv": lattice.conv3d(x, three),
        "dilated": lattice.conv3d(x, three, dilation=2),
        "halving": lattice.conv3d(x, two, kernel_size=2, stride=2),
        "strided": lattice.conv3d(x, three, stride=2),
        "generative": lattice.generative_conv_transpose3d(x, two),
        "prune": lattice.prune(x, top),
    }
    for mode in ("sum", "avg", "max"):
        tensors[mode] = lattice.pool3d(x, mode=mode)
        tensors[f"global_{mode}"] = lattice.global_pool(x, mode=mode)
    for name, y in tensors.items():
        results |= {f"{name}.coords": y.coords, f"{name}.features": y.feats}
    return results


def main() -> None:
    """Write engines.safetensors and spconv.safetensors."""
    torch.manual_seed(1)
    torch.set_num_threads(1)
    sites = (torch.rand(2, 6, 6, 6) < 0.12).nonzero().int().contiguous()
    features, directory = torch.randn(len(sites), 4), Path(sys.argv[1])
    results = {"coords": sites, "features": features, **run_lattice(sites, features)}
    results |= run_spconv(sites, features, directory / "spconv.safetensors")
    arrays = {name: np.ascontiguousarray(value) for name, value in results.items()}
    save_file(arrays, directory / "engines.safetensors")


if __name__ == "__main__":
    main()
