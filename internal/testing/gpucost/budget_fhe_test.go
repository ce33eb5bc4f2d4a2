package gpucost_test

import (
	"testing"

	"github.com/kiln/kiln/internal/testing/rendertest"
)

// The unit is a product by a twiddle or a scale, as in a butterfly. Its quotient takes two high multiplications.
func TestTransformBudgets(t *testing.T) {
	of := func(kernel string, most float64) budget { return budget{kernel, `IMAD\.HI`, 0.5, nil, most} }
	checkRounds(t, (*rendertest.Binary).HotPath, []budget{
		of("fhe_ntt_outer", 28), of("fhe_ntt_inner", 27.5), of("fhe_inverse_ntt_inner", 24.5), of("fhe_inverse_ntt_outer", 33),
		of("fhe_quotient", 31), // with its exact products, which have no unit
	})
}

func TestKeySwitchBudgets(t *testing.T) {
	checkBudgets(t, []budget{
		// The unit is a butterfly. A round's 88 come with 32 products by the key.
		{"fhe_key_switch", `IMAD\.HI`, 0.5, []string{wideLoad}, 34},
		// The unit is a share times a weight. A round loads two shares, their reciprocal and four weights.
		{"fhe_convert", wideLoad, 8.0 / 4, nil, 14},
	})
}

// The unit is a reduction modulo a 32-bit prime: of a butterfly, or of a sum of products by the key.
func TestBootstrapBudgets(t *testing.T) {
	checkBudgets(t, []budget{
		{"fhe_blind_rotate_uint32_4x512_2x10", `IMAD\.HI`, 1, []string{wideLoad}, 9.3},
		{"fhe_blind_rotate_uint64_2x2048_1x23", `IMAD\.HI`, 1, []string{wideLoad}, 7.6},
		// The unit is a butterfly. A round has 384 of them, and 16 loads of the key.
		{"fhe_blind_rotate_uint32_2x4096_1x22_rounded", wideLoad, 384.0 / 16, []string{`DMUL`}, 7.9},
	})
}
