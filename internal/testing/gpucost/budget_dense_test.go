package gpucost_test

import "testing"

const (
	asyncCopy = `LDGSTS\S*\.128`
	wideLoad  = `LDG\.\S*128`
)

// The unit is one multiply-add instruction: a thread's, or a subgroup's on tensor cores.
func TestMatMulBudgets(t *testing.T) {
	plain, tiled := []string{wideLoad, `LDS\.128`}, []string{asyncCopy, `LDSM`}
	checkBudgets(t, []budget{
		{"matmul_f32_nn_128x128", `FFMA`, 1, plain, 1.25},
		{"matmul_f32_nt_128x128", `FFMA`, 1, plain, 1.25},
		{"matmul_f32_nn_64x64", `FFMA`, 1, plain, 1.4},
		{"matmul_f32_nt_16x32", `FFMA`, 1, []string{asyncCopy}, 2},
		{"matmul_bf16_nn_128x256", `HMMA\.16816\.F32\.BF16`, 1, tiled, 2.6},
		{"matmul_bf16_nt_128x256", `HMMA\.16816\.F32\.BF16`, 1, tiled, 2.6},
		{"matmul_f16_tn_128x256", `HMMA\.16816\.F32 `, 1, tiled, 2.6},
		{"matmul_f16_nn_128x128", `HMMA\.16816\.F32 `, 1, tiled, 3.6},
		{"matmul_f16_nt_128x128", `HMMA\.16816\.F32 `, 1, tiled, 3.6},
		{"matmul_bf16_nt_16x32", `HMMA`, 1, tiled, 6.5},
		{"matmul_tf32_nn_128x128", `HMMA\.1688\.F32\.TF32`, 1, tiled, 5.5},
		{"matmul_int8_128x128", `IMMA\.16832`, 1, tiled, 3.6},
		{"matmul_bf16_nn_128x256_wgmma", `HGMMA\.64x256x16`, 32, []string{asyncCopy}, 1.5},
	})
}

// The unit is a weight that a thread reads, or in tiles a subgroup's multiply-add instruction.
func TestQuantizedBudgets(t *testing.T) {
	few := func(format string, most float64) budget {
		return budget{"quantized_matmul_1_" + format, `IDP\.4A`, 4, nil, most}
	}
	many := func(format string, most float64) budget {
		return budget{"quantized_matmul_tiles_" + format, `IMMA`, 1, []string{`LDSM`, wideLoad}, most}
	}
	checkBudgets(t, []budget{
		few("int8", 2.3), few("q8_0", 1.6), few("q4_0", 1.9), few("q4_k", 2.4), few("q6_k", 5),
		few("q4_1", 1.6), few("q5_0", 3.5), few("q5_1", 2.6), few("q2_k", 2.5), few("q3_k", 5.5), few("q5_k", 3.5),
		many("int8", 20), many("q8_0", 18), many("q4_0", 19), many("q4_k", 23), many("q6_k", 18),
		many("q4_1", 22), many("q5_0", 22), many("q5_1", 24), many("q2_k", 30), many("q3_k", 18), many("q5_k", 26),
	})
}

// The unit is a subgroup's multiply-add instruction, of which two-term weights take half as many again.
func TestAttentionBudgets(t *testing.T) {
	tiled := []string{asyncCopy, `LDSM`}
	checkBudgets(t, []budget{
		{"flash_bf16_128", `HMMA`, 1, tiled, 3.4},
		{"flash_bf16_128_rounded", `HMMA`, 1, tiled, 3.9},
		{"flash_f16_64", `HMMA`, 1, tiled, 5.2},
		{"flash_by_queries_bf16_128", `HMMA`, 1, tiled, 3.4},
		{"flash_by_keys_bf16_128", `HMMA`, 1, tiled, 3.8},
		{"flash_bf16_128_rounded_wgmma", `HGMMA\.64x128x16`, 16, []string{asyncCopy}, 2.6},
		// The unit is a thread's multiply-add.
		{"attention_decode_4_f16", `FFMA`, 1, []string{`LDG\.E\.64`}, 2.1},
		{"attention_decode_8_bf16", `FFMA`, 1, []string{`LDG\.E\.64`}, 1.8},
	})
}
