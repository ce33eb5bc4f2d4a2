//go:build !purego && (amd64 || arm64)

package vec

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
)

// The generated files make their tables with these.

func byFormula[K any](kernels map[*formula.Formula]K) []K {
	list := make([]K, len(formula.All))
	for f, k := range kernels {
		list[f.ID] = k
	}
	return list
}

// table returns the first of the floats that have these bits.
func table[T cpu.Float](bits ...uint64) *T {
	values := make([]T, len(bits)+1)
	for i, b := range bits {
		if _, single := any(values).([]float32); single {
			values[i] = T(math.Float32frombits(uint32(b)))
		} else {
			values[i] = T(math.Float64frombits(b))
		}
	}
	return &values[0]
}
