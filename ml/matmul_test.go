package ml_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/optest"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

func TestMatMulInt8Wraps(t *testing.T) {
	const k = 1<<17 + 1 // products of 2^14 each, which pass 2^31 with the last but one
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		x := tensor.FromSlice(s, slices.Repeat([]int8{-128}, k), 1, k)
		got := optest.Values[int32](t, ml.New(s).MatMulInt8With(x, x, ml.MatMulInt8Options{TransposeB: true}))
		if want := []int32{-1<<31 + 1<<14}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestA16BitRowDoesNotDependOnTheOthers(t *testing.T) {
	const m, k, n = 31, 1100, 70
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
			r := rand.New(rand.NewPCG(1, 1))
			a, b := tensor.RandomArray(r, dtype, m, k), s.FromArray(tensor.RandomArray(r, dtype, k, n))
			product := func(from, to int) []byte {
				rows := tensor.Array{Spec: tensor.Spec{DType: dtype, Shape: []int{to - from, k}}, Data: a.Data[2*from*k : 2*to*k]}
				y, err := ml.New(s).MatMul(s.FromArray(rows), b).Array()
				if err != nil {
					t.Fatal(err)
				}
				return y.Data
			}
			whole := product(0, m)
			for _, part := range [][2]int{{0, 1}, {5, 12}, {29, 31}} {
				if !bytes.Equal(product(part[0], part[1]), whole[2*part[0]*n:2*part[1]*n]) {
					t.Errorf("%v: rows %v have other bits on their own", dtype, part)
				}
			}
		}
	})
}
