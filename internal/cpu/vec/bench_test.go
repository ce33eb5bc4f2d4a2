package vec

import (
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
)

// BenchmarkMap times each formula on data in the first-level cache.
func BenchmarkMap(b *testing.B) {
	k := For[float32](cpu.Best())
	x := make([]float32, 4096)
	y := make([]float32, 4096)
	layout.Fill(x, 0.5)
	for _, f := range formula.All {
		b.Run(f.Name, func(b *testing.B) {
			for b.Loop() {
				k.Map(f, y, x, x, x, x)
			}
		})
	}
}
