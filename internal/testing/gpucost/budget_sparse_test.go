package gpucost_test

import "testing"

// The unit is one multiply-add instruction. A convolution's round has the end of a tap.
func TestSparseBudgets(t *testing.T) {
	plain, tiled := []string{wideLoad, `LDS\.128`, `FADD`}, []string{asyncCopy, `LDSM`}
	perTap := append([]string{`FADD`}, tiled...)
	checkBudgets(t, []budget{
		{"conv_float32_32", `FFMA`, 1, plain, 1.7},
		{"conv_float32_64", `FFMA`, 1, plain, 1.7},
		{"conv_float16_32", `HMMA`, 1, perTap, 26},
		{"conv_float16_64", `HMMA`, 1, perTap, 9.6},
		{"conv_bfloat16_flat_128", `HMMA`, 1, perTap, 6.9},
		{"conv_float16_64_wgmma", `HGMMA`, 8, []string{asyncCopy, `FADD`}, 7.8},
		{"conv_bfloat16_flat_128_wgmma", `HGMMA`, 16, []string{asyncCopy, `FADD`}, 4.7},
		{"conv_gradient_float16_64", `HMMA`, 1, tiled, 10},
		{"conv_gradient_bfloat16_128", `HMMA`, 1, tiled, 5.5},
	})
}
