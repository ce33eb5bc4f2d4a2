package quant

import (
	"math"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	fence.Watch(t, tiers)
	for _, f := range slices.Concat(Formats, []*Format{NarrowQ8}) {
		most, blocks := 18, 9
		if f == Int8 {
			most, blocks = 140, 140
		} else if f.Values > 32 {
			most, blocks = 9, 2
		}
		encoded := map[int][]byte{}
		fence.Sweep(t, f.Name, tiers.All(), most, true, func(a *fence.Arena, table *kernelSet, n int) {
			k, rows, m := (1+(n-1)%blocks)*f.Values, []int{1, 5, 32, 35, 16}[n%5], 1+n%7
			if encoded[n] == nil {
				encoded[n] = encodeWaves(t, f, rows, k)
			}
			p := newMatMul(table, f, k)
			if narrow := table.formats[narrowName]; f == NarrowQ8 && narrow != nil {
				p.kernels = narrow
			}
			x := fence.Floats[float32](a, m*k)
			packed := fence.Make[byte](a, m*p.PackedBytes())
			y := fence.Make[float32](a, m*rows)
			for r, row := range slices.Collect(slices.Chunk(x, k)) {
				for i := 0; i < k; i += Group {
					row[i] = 127 // so that the codes are the values
				}
				p.Pack(packed[r*p.PackedBytes():], row)
			}
			p.Multiply(y, rows, packed, fence.Of(a, encoded[n]...), fence.Make[byte](a, p.ScratchBytes(m)))
			for i, v := range y {
				y[i] += v - v // an infinite activation gives NaN in assembly
			}
			fence.Near(a, "product", y, 0, float64(127*k)*0x1p-22)
		})
	}
}

func encodeWaves(t *testing.T, f *Format, rows, k int) []byte {
	t.Helper()
	w, row := make([]byte, rows*f.RowBytes(k)), make([]float32, k)
	if !f.CanEncode() {
		for i := range w {
			w[i] = byte(i * 37 % 31) // as the top of a float16 that is small
		}
		return w
	}
	for r := range rows {
		for i := range row {
			row[i] = float32(math.Sin(float64(r*k + i)))
		}
		if err := f.Encode(w[r*f.RowBytes(k):][:f.RowBytes(k)], row); err != nil {
			t.Fatal(err)
		}
	}
	return w
}
