package ml_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

func TestMatMulInt8NeverWraps(t *testing.T) {
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		product := func(k int, value float64, o ml.MatMulInt8Options) *tensor.Tensor {
			shape := []int{k, 1}
			if o.TransposeB {
				shape = []int{1, k}
			}
			return ml.New(s).MatMulInt8With(s.Full([]int{1, k}, tensor.Int8, -128), s.Full(shape, tensor.Int8, value), o)
		}
		for _, o := range []ml.MatMulInt8Options{{}, {TransposeB: true}} {
			if got := optest.Values[int32](t, product(1<<17-1, -128, o)); got[0] != 1<<31-1<<14 {
				t.Errorf("the greatest sum that fits: got %v", got)
			}
			if got := optest.Values[int32](t, product(300000, 1, o)); got[0] != -128*300000 {
				t.Errorf("a long sum that fits: got %v", got)
			}
			if err := product(1<<17, -128, o).Err(); !errors.Is(err, tensor.ErrArgument) {
				t.Errorf("a sum of 2^31: got the error %v", err)
			}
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

// From its second use a matrix is packed, and AVX2 takes it as bytes if its pairs are small.
func TestPackedInt8ProductsAreExact(t *testing.T) {
	s, r := optest.Session(t), rand.New(rand.NewPCG(1, 2))
	m := ml.New(s)
	for _, size := range [][3]int{{1, 64, 64}, {29, 2101, 33}, {7, 131, 300}} {
		rows, k, n := size[0], size[1], size[2]
		rounded, _ := m.RoundToInt8(s.FromArray(tensor.RandomArray(r, tensor.Float32, k, n)), 0)
		weights := []*tensor.Tensor{rounded, s.FromArray(tensor.RandomArray(r, tensor.Int8, k, n))}
		for _, value := range []float64{64, -64, 65, -128} {
			weights = append(weights, s.Full([]int{k, n}, tensor.Int8, value))
		}
		a := s.Concat(0, s.FromArray(tensor.RandomArray(r, tensor.Int8, rows, k)), s.Full([]int{1, k}, tensor.Int8, 127))
		for i, b := range weights {
			want, _ := s.Cast(s.MatMul(s.Cast(a, tensor.Float64), s.Cast(b, tensor.Float64)), tensor.Int64).Int64s()
			transposed := s.Transpose(b)
			for use := range 4 {
				for _, y := range []*tensor.Tensor{m.MatMulInt8(a, b), m.MatMulInt8With(a, transposed, ml.MatMulInt8Options{TransposeB: true})} {
					got, err := s.Cast(y, tensor.Int64).Int64s()
					if err != nil || !slices.Equal(got, want) {
						t.Fatalf("%v, weights %d, use %d: the sums differ, with the error %v", size, i, use, err)
					}
				}
			}
		}
	}
}
