package tensor_test

import (
	"testing"

	"github.com/kiln/kiln/tensor"
)

// tinyOps returns calls whose arithmetic is next to nothing.
func tinyOps(t testing.TB) map[string]func() {
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	x, row := s.Ones([]int{4, 4}, tensor.Float32), s.Ones([]int{4}, tensor.Float32)
	calls := map[string]func(){}
	for name, op := range map[string]func() *tensor.Tensor{
		"add":        func() *tensor.Tensor { return s.Add(x, x) },
		"add_row":    func() *tensor.Tensor { return s.Add(x, row) },
		"relu":       func() *tensor.Tensor { return s.ReLU(x) },
		"gelu":       func() *tensor.Tensor { return s.GELU(x) },
		"matmul":     func() *tensor.Tensor { return s.MatMul(x, x) },
		"softmax":    func() *tensor.Tensor { return s.Softmax(x, -1) },
		"layer_norm": func() *tensor.Tensor { return s.LayerNorm(x, row, row, 1e-5) },
		"sum":        func() *tensor.Tensor { return s.Sum(x) },
	} {
		if err := op().Err(); err != nil {
			t.Fatal(err)
		}
		calls[name] = func() { op().Close() }
	}
	return calls
}

func BenchmarkTinyOp(b *testing.B) {
	for name, call := range tinyOps(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}
