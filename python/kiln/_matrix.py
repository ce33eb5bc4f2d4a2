"""Dense and sparse rows, for k-NN and UMAP."""

from typing import Any

import numpy as np

from kiln._handles import Handle, create
from kiln.errors import DTypeError, ShapeError

Rows = Any
"""A 2-D array, anything that converts to one, or a SciPy sparse matrix."""


def refuse_containers(rows: Rows) -> None:
    """Refuse an AnnData or its like, whose rows are more of its kind, so NumPy would never end."""
    if hasattr(rows, "obsm"):
        raise DTypeError(
            f"got an {type(rows).__name__}, want its rows, such as .X or .obsm['X_pca']; "
            "kiln.scanpy has functions of the whole"
        )


def matrix(rows: Rows) -> tuple[Handle, int]:
    """Return a matrix and its count of rows. It borrows floats that are contiguous."""
    refuse_containers(rows)
    is_sparse = hasattr(rows, "tocsr")
    if np.ma.is_masked(rows):
        raise DTypeError("got masked values, want a number in every place")
    if not is_sparse:
        rows = np.asarray(rows)
    if rows.dtype.kind not in "buif":
        raise DTypeError(f"got dtype {rows.dtype}, want real numbers")
    if rows.ndim != 2:
        raise ShapeError(f"got shape {rows.shape}, want [rows, columns]")
    dtype, suffix = ("f4", "") if np.can_cast(rows.dtype, np.float32) else ("f8", "64")
    if not is_sparse:
        values = np.require(rows, dtype, ["C", "A"])
        handle = create("matrix", "matrix_dense" + suffix, values, *rows.shape, needs=(values,))
        return handle, len(values)
    rows = rows.tocsr()
    rows.check_format()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    # SciPy rewrites a matrix's indices in place, so the library gets its own.
    arrays = rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(dtype)
    sizes = len(rows.data), *rows.shape
    return create("matrix", "matrix_csr" + suffix, *arrays, *sizes, needs=arrays), rows.shape[0]
