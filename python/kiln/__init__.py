"""Tensors, sparse 3-D convolution, k-NN, UMAP, pairing cryptography and FHE, on CPUs and GPUs."""

import importlib
from typing import TYPE_CHECKING

from kiln import crypto, errors, fhe, knn, onnx, sparse, text
from kiln._direct import run
from kiln._library import get_include
from kiln._ops import apply, attention, dequantize, matmul, ops, quantize, quantized_matmul
from kiln._session import Session, backends, default_session, version
from kiln._tensor import Tensor, from_dlpack
from kiln.errors import KilnError

__version__ = "0.1.0"

__all__ = [
    "HDBSCAN",
    "UMAP",
    "KNeighborsTransformer",
    "KilnError",
    "ParametricUMAP",
    "Session",
    "Tensor",
    "apply",
    "attention",
    "backends",
    "crypto",
    "default_session",
    "dequantize",
    "errors",
    "fhe",
    "from_dlpack",
    "get_include",
    "knn",
    "matmul",
    "onnx",
    "ops",
    "quantize",
    "quantized_matmul",
    "run",
    "scanpy",
    "sparse",
    "text",
    "version",
]

# These are imported on first use, since scikit-learn takes a second to.
_ESTIMATORS = {"HDBSCAN": "cluster", "KNeighborsTransformer": "neighbors", "UMAP": "umap"}
_ESTIMATORS |= {"ParametricUMAP": "umap"}

if TYPE_CHECKING:
    from kiln import scanpy
    from kiln.cluster import HDBSCAN
    from kiln.neighbors import KNeighborsTransformer
    from kiln.umap import UMAP, ParametricUMAP
else:

    def __getattr__(name: str) -> object:
        if name == "scanpy":
            return importlib.import_module("kiln.scanpy")
        if name not in _ESTIMATORS:
            raise AttributeError(f"module 'kiln' has no attribute {name!r}")
        return getattr(importlib.import_module(f"kiln.{_ESTIMATORS[name]}"), name)
