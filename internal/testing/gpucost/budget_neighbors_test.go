package gpucost_test

import "testing"

func TestNeighborBudgets(t *testing.T) {
	checkBudgets(t, []budget{
		// The unit is a subgroup's multiply-add instruction. The second round ends a tile in which no pair passes.
		{"knn_screen_wide", `HMMA\.16816\.F32 `, 1, []string{asyncCopy, `LDSM`}, 2.6},
		{"knn_screen_wide", `HMMA\.16816\.F32 `, 1, []string{`FADD`}, 4.8},
		// The unit is a lane's score, in a round in which none passes.
		{"knn_screen_128_wgmma", `HGMMA`, 8, []string{asyncCopy, `FMNMX`}, 4.2},
		// The unit is a pair of candidates that are compared.
		{"knn_prune", `LDS\.128`, 4, nil, 2.6},
		// The unit is a column of a pair.
		{"knn_rerank_euclidean", `FFMA`, 1, []string{wideLoad}, 4.5},
		{"knn_nearest_euclidean", `FFMA`, 1, []string{`LDS\.128`}, 2.6},
		{"knn_in_cells_euclidean", `FFMA`, 1, []string{`LDS\.128`}, 2.6},
	})
}

// The unit is an edge, or a random row.
func TestUMAPBudgets(t *testing.T) {
	checkBudgets(t, []budget{
		{"umap_layout_plane", `MUFU\.LG2`, 1, []string{`LDG\.E\.64`}, 44},
		{"umap_spmm", wideLoad, 1, []string{`FFMA`}, 20},
	})
}
