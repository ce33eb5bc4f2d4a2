"""kiln inside scanpy and BERTopic, against what they do with their own parts."""

import numpy as np
import pytest
import scanpy as sc
from bertopic import BERTopic
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

import kiln
import umap


@pytest.fixture(scope="module")
def theirs():
    adata = sc.datasets.pbmc68k_reduced()
    del adata.obsp, adata.uns["neighbors"], adata.obsm["X_umap"]
    fresh = adata.copy()
    sc.pp.neighbors(adata)
    sc.tl.umap(adata)
    return fresh, adata


def trust(adata):
    return trustworthiness(adata.obsm["X_pca"], adata.obsm["X_umap"], n_neighbors=15)


@pytest.mark.parametrize(
    "neighbors",
    [
        kiln.scanpy.neighbors,
        lambda adata: sc.pp.neighbors(adata, transformer=kiln.KNeighborsTransformer(15)),
    ],
)
def test_scanpy(theirs, neighbors, tmp_path):
    adata, want = theirs[0].copy(), theirs[1]
    neighbors(adata)
    kiln.scanpy.umap(adata)
    assert abs(adata.obsp["connectivities"] - want.obsp["connectivities"]).max() < 3e-3
    assert abs(adata.obsp["distances"].sum() / want.obsp["distances"].sum() - 1) < 0.08
    assert trust(adata) > trust(want) - 0.003
    sc.tl.diffmap(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(TypeError, match="X_pca"):
        kiln.UMAP().fit(adata)


def test_densmap_keeps_radii_as_well(theirs):
    rows, arguments = theirs[0].obsm["X_pca"], {"densmap": True, "output_dens": True}
    ours, want = (
        kind(random_state=0, **arguments).fit_transform(rows) for kind in (kiln.UMAP, umap.UMAP)
    )
    np.testing.assert_allclose(ours[1], want[1], atol=0.01)
    radii = kiln.UMAP(n_epochs=0, output_dens=True).fit(want[0]).rad_orig_  # measured as ours are
    assert np.corrcoef(*ours[1:])[0, 1] > np.corrcoef(want[1], radii)[0, 1] - 0.03
    assert trustworthiness(rows, ours[0]) > trustworthiness(rows, want[0]) - 0.01


def test_bertopic():
    random = np.random.default_rng(0)
    themes = ["rain cloud storm wind", "goal match team coach", "bank loan rate debt"]
    truth = np.arange(330) % 3
    texts = [" ".join(random.choice(themes[theme].split(), 6)) for theme in truth]
    vectors = random.normal(size=(3, 384))[truth] + random.normal(size=(330, 384))
    model = BERTopic(
        umap_model=kiln.UMAP(n_components=5, min_dist=0.0, metric="cosine", random_state=0),
        hdbscan_model=kiln.HDBSCAN(min_cluster_size=15, prediction_data=True),
    )
    topics, probabilities = model.fit_transform(texts[:300], vectors[:300])
    assert adjusted_rand_score(topics, truth[:300]) == 1
    assert min(probabilities) > 0
    assert {word for word, _ in model.get_topic(topics[0])[:4]} == set(themes[0].split())
    assert model.transform(texts[300:], vectors[300:])[0] == topics[:30]
