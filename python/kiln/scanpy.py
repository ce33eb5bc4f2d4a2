"""scanpy's pp.neighbors and tl.umap, which read and fill the same fields of an AnnData.

Neither scanpy nor anndata is imported.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kiln import knn
from kiln._matrix import Rows
from kiln._metrics import Metric, lists_as_matrix
from kiln.errors import ArgumentError
from kiln.umap import UMAP

__all__ = ["neighbors", "umap"]

AnnData = Any
"""An anndata.AnnData."""

_MOST_GENES = 50  # that scanpy searches without principal components


def _representation(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> Rows:
    if use_rep == "X" or (use_rep is None and (n_pcs == 0 or adata.n_vars <= _MOST_GENES)):
        return adata.X
    name = use_rep or "X_pca"
    if name not in adata.obsm:
        raise ArgumentError(
            f"obsm has no {name!r}: run scanpy.pp.pca, or give use_rep='X' or one of "
            f"{list(adata.obsm)}"
        )
    rows = adata.obsm[name]
    if n_pcs and n_pcs > rows.shape[1]:
        raise ArgumentError(f"n_pcs: got {n_pcs}, and obsm[{name!r}] has {rows.shape[1]} columns")
    return np.asarray(rows)[:, :n_pcs] if n_pcs else rows


def _check(adata: AnnData) -> None:
    if not hasattr(adata, "obsp"):
        raise ArgumentError(f"adata: got a {type(adata).__name__}, want an AnnData")


def neighbors(
    adata: AnnData,
    n_neighbors: int = 15,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    metric: str = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    random_state: int = 0,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Set obsp["distances"], obsp["connectivities"] and uns["neighbors"]."""
    _check(adata)
    adata = adata.copy() if copy else adata
    rows = _representation(adata, use_rep, n_pcs)
    measure, count = Metric.of(metric, metric_kwds, rows), adata.n_obs
    size = min(n_neighbors, count)
    found = knn.graph(measure.prepare(rows), size - 1, metric=measure.name, seed=random_state)
    fuzzy = UMAP(size, n_epochs=0, init="random", precomputed_knn=(*found, None))
    with warnings.catch_warnings(action="ignore"):  # they are of a layout, and none is made
        fuzzy.fit(np.arange(count)[:, None])

    prefix = f"{key_added}_" if key_added else ""
    params = {"n_neighbors": size, "method": "umap", "random_state": random_state, "metric": metric}
    optional = {"metric_kwds": metric_kwds, "use_rep": use_rep, "n_pcs": n_pcs}
    adata.obsp[prefix + "distances"] = lists_as_matrix(*found, count)
    adata.obsp[prefix + "connectivities"] = fuzzy.graph_
    adata.uns[key_added or "neighbors"] = {
        "connectivities_key": prefix + "connectivities",
        "distances_key": prefix + "distances",
        "params": params | {name: value for name, value in optional.items() if value is not None},
    }
    return adata if copy else None


def umap(
    adata: AnnData,
    *,
    min_dist: float = 0.5,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: int = 5,
    init_pos: str | ArrayLike = "spectral",
    random_state: int | np.random.RandomState | None = 0,
    a: float | None = None,
    b: float | None = None,
    key_added: str | None = None,
    neighbors_key: str = "neighbors",
    copy: bool = False,
) -> AnnData | None:
    """Lay out the connectivities, whatever made them, and set obsm["X_umap"] and uns["umap"].

    init_pos is "spectral", "random", a key of obsm or an array.
    """
    _check(adata)
    if neighbors_key not in adata.uns:
        raise ArgumentError(f"uns has no {neighbors_key!r}: run the neighbours step first")
    adata = adata.copy() if copy else adata
    if isinstance(init_pos, str) and init_pos in adata.obsm:
        init_pos = adata.obsm[init_pos]
    model = UMAP(
        n_components=n_components,
        n_epochs=maxiter,
        learning_rate=alpha,
        init=init_pos,
        min_dist=min_dist,
        spread=spread,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        a=a,
        b=b,
        random_state=random_state,
    )
    name = adata.uns[neighbors_key].get("connectivities_key", "connectivities")
    adata.obsm[key_added or "X_umap"] = model.fit_graph(adata.obsp[name]).embedding_
    adata.uns[key_added or "umap"] = {"params": {"a": model._a, "b": model._b}}
    return adata if copy else None
