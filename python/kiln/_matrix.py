"""Dense and sparse rows, for k-NN and UMAP."""

from typing import Any

import numpy as np

from kiln._handles import Handle, create
from kiln.errors import DTypeError, ShapeError

Rows = Any
"""A 2-D array, anything that converts to one, or a SciPy sparse matrix."""


def matrix(rows: Rows) -> tuple[Handle, int]:
    """Return a matrix and its count of rows. It borrows float32 values that are contiguous."""
    is_sparse = hasattr(rows, "tocsr")
    if not is_sparse:
        rows = np.asarray(rows)
    if rows.dtype.kind not in "buif":
        raise DTypeError(f"got dtype {rows.dtype}, want real numbers")
    if rows.ndim != 2:
        raise ShapeError(f"got shape {rows.shape}, want [rows, columns]")
    if not is_sparse:
        values = np.require(rows, np.float32, ["C", "A"])
        return create("matrix", "matrix_dense", values, *rows.shape, needs=(values,)), len(values)
    rows = rows.tocsr()
    rows.check_format()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    # SciPy rewrites a matrix's indices in place, so the library gets its own.
    arrays = rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype("f4")
    handle = create("matrix", "matrix_csr", *arrays, len(rows.data), *rows.shape, needs=arrays)
    return handle, rows.shape[0]
