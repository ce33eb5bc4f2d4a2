package manual_test

import (
	"os"
	"slices"
	"testing"

	"github.com/kiln/kiln/fhe"
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/tensor"
)

func TestCKKS(t *testing.T) {
	sess, _ := sessions(t)
	ctx := t.Context()
	values := []float64{1, 2, 3}

	params, err := ckks.Depth7.Parameters()
	check(err)
	secret, keys, err := ckks.GenerateKeys(ctx, params, ckks.InnerSumRotations(1, 64)...)
	check(err)

	e, err := sess.FHE().CKKS(keys) // it has no secret
	check(err)
	x, err := e.Encrypt(values)
	check(err)
	squares, err := e.Mul(x, x)
	check(err)
	sums, err := e.InnerSum(squares, 1, 64)
	check(err)

	result, err := secret.Decrypt(sums)
	check(err)
	wantNear(t, result[:1], []float64{14}, 1e-4)
}

func TestDenseLayers(t *testing.T) {
	sess, _ := sessions(t)
	ctx, params := t.Context(), must(ckks.Depth3.Parameters())
	weights, biases, batch := [][]float64{{1, 2}}, []float64{3}, [][]float64{{1, 1}, {0, -1}}

	packing := ckks.Packing{Width: 64} // the longest vector in the network
	secret, keys, err := ckks.GenerateKeys(ctx, params, packing.Rotations()...)
	check(err)
	e, err := sess.FHE().CKKS(keys)
	check(err)

	layer, err := e.NewDense(packing, weights, biases) // a row of weights for each output
	check(err)
	x, err := e.EncryptRows(packing, batch) // up to packing.Capacity(params) vectors
	check(err)
	y, err := e.Dense(layer, x)
	check(err)
	outputs, err := secret.DecryptRows(packing, y, len(batch), len(biases))
	check(err)
	wantNear(t, slices.Concat(outputs...), []float64{6, 1}, 1e-4)
}

func TestBootstrapping(t *testing.T) {
	if os.Getenv("KILN_FULL") != "1" {
		t.Skip("its keys take 4 GB; set KILN_FULL=1")
	}
	sess, _ := sessions(t)
	ctx, values := t.Context(), []float64{0.5, -1}

	params, err := ckks.Bootstrap10.BootstrapParameters()
	check(err)
	secret, keys, err := ckks.GenerateKeys(ctx, params.ResidualParameters)
	check(err)
	keys, err = ckks.GenerateBootstrapKeys(ctx, secret, keys, params)
	check(err)
	e, err := sess.FHE().CKKS(keys)
	check(err)

	x, err := e.Encrypt(values)
	check(err)
	x, err = e.Mul(x, x)
	check(err)
	x, err = e.Bootstrap(x) // at level 10 again
	check(err)
	wantNear(t, must(secret.Decrypt(x))[:2], []float64{0.25, 1}, 2e-3)
}

func TestTFHE(t *testing.T) {
	sess, _ := sessions(t)
	ctx := t.Context()

	secret, err := tfhe.GenerateKey(tfhe.Integers)
	check(err)
	key, err := secret.EvaluationKey(ctx)
	check(err)
	x, err := secret.EncryptUint(12, 8)
	check(err)

	e, err := sess.FHE().TFHE(key) // it has no secret
	check(err)
	square, err := e.Mul(x, x)
	check(err)
	eighth, err := e.ShiftRight(square, tfhe.Plain(3))
	check(err)

	value, err := secret.DecryptUint(eighth)
	if check(err); value != 18 {
		t.Errorf("got %d, want 18", value)
	}
	{
		x, y, table := must(secret.EncryptDigits(3, 2)), must(secret.EncryptDigits(3, 3)), tfhe.Table{4*2 + 3: 6}
		// Any function of two 2-bit values is a table of 4x + y.
		z, err := e.BootstrapSum([]tfhe.Term{{Weight: 4, Digits: x}, {Weight: 1, Digits: y}}, 0, table)
		check(err)
		if got := must(secret.DecryptDigits(z)); !slices.Equal(got, []uint8{6}) {
			t.Errorf("got %v, want [6]", got)
		}
	}
}

func TestPolynomials(t *testing.T) {
	sess, s := sessions(t)
	a, b := s.Ones([]int{2, 3, 4096}, tensor.Uint64), s.Ones([]int{2, 3, 4096}, tensor.Uint64)

	f := sess.FHE()
	primes, err := fhe.Primes(4096, 50, 3) // three primes of 50 bits, for size 4096
	check(err)
	product := f.PolyMul(a, b, primes...) // a and b are [batch, 3, 4096]
	if got := must(tensor.ToSlice[uint64](product))[4095]; got != 4096 {
		t.Errorf("got %d as the last coefficient, want 4096", got)
	}
}
