package tensor_test

import (
	"math"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// One chain of n terms would be out by about √(n/2)/2 roundings of a typical sum, which for these 4,096 is 20.
func TestLongConvolutionsSumInRuns(t *testing.T) {
	s := optest.Session(t, tensor.RequireBackend(tensor.CPU))
	x, w := randomTensor(s, 1, tensor.Float32, 1, 1024, 67), randomTensor(s, 2, tensor.Float32, 24, 1024, 4)
	exact := s.Conv(s.Cast(x, tensor.Float64), s.Cast(w, tensor.Float64), tensor.ConvOptions{})
	errs := s.Sub(s.Cast(s.Conv(x, w, tensor.ConvOptions{}), tensor.Float64), exact)
	ratio, err := s.Div(s.Sum(s.Mul(errs, errs)), s.Sum(s.Mul(exact, exact))).Float64s()
	if err != nil {
		t.Fatal(err)
	}
	if roundings := math.Sqrt(ratio[0]) / 0x1p-24; roundings > 9 {
		t.Errorf("got an error of %.1f roundings, want at most 9", roundings)
	}
}
