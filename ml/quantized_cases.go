package ml

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

// formatCases collects the cases of one format.
type formatCases struct {
	f     *quant.Format
	cases []tensor.Case
}

func forEachFormat(add func(c *formatCases)) []tensor.Case {
	var all formatCases
	for _, all.f = range quant.Formats {
		add(&all)
	}
	return all.cases
}

// add appends a case. kind gives its fields other than the name, format and inputs.
func (c *formatCases) add(name string, kind tensor.Case, inputs ...func(*rand.Rand) tensor.Array) {
	kind.Name, kind.Attrs = c.f.Name+" "+name, Format(c.f.Name).attrs()
	kind.Inputs = func(r *rand.Rand) (arrays []tensor.Array) {
		for _, input := range inputs {
			arrays = append(arrays, input(r))
		}
		return arrays
	}
	c.cases = append(c.cases, kind)
}

// ragged returns a row length of a few blocks that fills no whole vector, where the format allows that.
func (c *formatCases) ragged() int { return map[int]int{1: 77, 32: 160, 256: 512}[c.f.Values] }

// halvesIn is where a block has its float16 factors.
var halvesIn = map[*quant.Format][]int{
	quant.Q8_0: {0}, quant.Q4_0: {0}, quant.Q4_1: {0, 2}, quant.Q5_0: {0}, quant.Q5_1: {0, 2},
	quant.Q2_K: {80, 82}, quant.Q3_K: {108}, quant.Q4_K: {0, 2}, quant.Q5_K: {0, 2}, quant.Q6_K: {quant.Q6KFactor},
}

// blocks returns weights of a shape with every bit random, but for scales that
// are finite and of either sign.
func (c *formatCases) blocks(shape ...int) func(*rand.Rand) tensor.Array {
	f := c.f
	return func(r *rand.Rand) tensor.Array {
		size := f.RowBytes(lastAxis(shape))
		a := tensor.RandomArray(r, tensor.Uint8, withLast(shape, size)...)
		if f == quant.Int8 {
			for row := range slices.Chunk(a.Data, size) {
				binary.LittleEndian.PutUint32(row, math.Float32bits((r.Float32()-0.5)/64))
			}
			return a
		}
		for block := range slices.Chunk(a.Data, f.Bytes) {
			for _, at := range halvesIn[f] {
				block[at+1] &= 0x87 // about half are subnormal, and all of a like size
			}
		}
		return a
	}
}

func uniformFloats(shape ...int) func(*rand.Rand) tensor.Array {
	return func(r *rand.Rand) tensor.Array { return tensor.RandomArray(r, tensor.Float32, shape...) }
}

// rowsLike returns a row of k values for each function of a column and a normal random number.
func rowsLike(k int, rows ...func(i int, z float64) float64) func(*rand.Rand) tensor.Array {
	return func(r *rand.Rand) tensor.Array {
		values := make([]float32, len(rows)*k)
		for at := range values {
			values[at] = float32(rows[at/k](at%k, r.NormFloat64()))
		}
		return tensor.ArrayOf(values, len(rows), k)
	}
}

func normalTimes(scale float64) func(int, float64) float64 {
	return func(_ int, z float64) float64 { return z * scale }
}

func normalBut(column int, value float64) func(int, float64) float64 {
	return func(i int, z float64) float64 {
		if i == column {
			return value
		}
		return z
	}
}

func quantizeCases() []tensor.Case {
	cases := forEachFormat(func(c *formatCases) {
		k := max(c.f.Values, 96)
		if !c.f.CanEncode() {
			c.add("only loaded", tensor.Case{Err: tensor.ErrArgument}, uniformFloats(1, k))
			return
		}
		c.add("random", tensor.Case{}, uniformFloats(2, 1, c.ragged()))
		c.add("awkward", tensor.Case{}, rowsLike(k,
			normalTimes(0), normalTimes(1e-40), normalTimes(0x1p-101), normalTimes(1e-7), normalTimes(0.02), normalTimes(1e5),
			normalBut(5, 300), func(_ int, z float64) float64 { return z/100 - 3 }, func(_ int, z float64) float64 { return z + 9 },
			func(i int, _ float64) float64 { return float64(i%17 - 8) }, // equal peaks of both signs
			func(i int, z float64) float64 { // on and beside the halves between codes
				if i%32 == 0 {
					return 127 * 0.3
				}
				return (math.Round(z*4) + 0.5) * 0.3
			}))
		c.add("no rows", tensor.Case{}, uniformFloats(0, k))
		c.add("no columns", tensor.Case{}, uniformFloats(2, 0))
		c.add("NaN", tensor.Case{Err: tensor.ErrArgument}, rowsLike(k, normalBut(k-1, math.NaN())))
		c.add("Inf", tensor.Case{Err: tensor.ErrArgument}, rowsLike(k, normalBut(0, math.Inf(-1))))
		c.add("scalar", tensor.Case{Err: tensor.ErrShape}, uniformFloats())
		if c.f == quant.Int8 {
			c.add("huge", tensor.Case{}, rowsLike(k, normalTimes(1e37)))
		} else {
			c.add("overflow", tensor.Case{Err: tensor.ErrArgument}, rowsLike(k, normalBut(3, 1e9)))
			c.add("part of a block", tensor.Case{Err: tensor.ErrShape}, uniformFloats(1, k+16))
		}
		if c.f == quant.Q8_0 {
			c.add("several tasks", tensor.Case{}, uniformFloats(65, 256))
		}
		c.add("4096x4096", tensor.Case{Bench: true}, uniformFloats(4096, 4096))
	})
	unknown := cases[0]
	unknown.Name, unknown.Attrs, unknown.Err = "unknown format", Format("q7_k").attrs(), tensor.ErrArgument
	return append(cases, unknown)
}

func dequantizeCases() []tensor.Case {
	return forEachFormat(func(c *formatCases) {
		c.add("random", tensor.Case{}, c.blocks(2, 2, c.ragged()))
		c.add("several workgroups", tensor.Case{}, c.blocks(33, 512))
		c.add("no rows", tensor.Case{}, c.blocks(0, 256))
		c.add("no columns", tensor.Case{}, c.blocks(3, 0))
		c.add("short rows", tensor.Case{Err: tensor.ErrShape}, func(r *rand.Rand) tensor.Array { return tensor.RandomArray(r, tensor.Uint8, 2, 3) })
		c.add("4096x4096", tensor.Case{Bench: true}, c.blocks(4096, 4096))
	})
}

func quantizedRowsCases() []tensor.Case {
	list := func(indices []int32, shape ...int) func(*rand.Rand) tensor.Array {
		return func(*rand.Rand) tensor.Array { return tensor.ArrayOf(indices, shape...) }
	}
	return forEachFormat(func(c *formatCases) {
		w := c.blocks(5, c.ragged())
		c.add("random", tensor.Case{}, w, list([]int32{4, 0, 2, 4}, 2, 2))
		c.add("several workgroups", tensor.Case{}, w, list(slices.Repeat([]int32{3, 1, 4}, 30), 90))
		c.add("no indices", tensor.Case{}, w, list([]int32{}))
		c.add("negative", tensor.Case{Err: tensor.ErrArgument}, w, list([]int32{-1}))
		c.add("past the end", tensor.Case{Err: tensor.ErrArgument}, w, list([]int32{0, 5}))
		c.add("no matrix", tensor.Case{Err: tensor.ErrShape}, c.blocks(256), list([]int32{0}))
		c.add("512 of 1024x4096", tensor.Case{Bench: true}, c.blocks(1024, 4096), func(r *rand.Rand) tensor.Array {
			indices := make([]int32, 512)
			for i := range indices {
				indices[i] = r.Int32N(1024)
			}
			return tensor.ArrayOf(indices)
		})
	})
}

func quantizedMatMulCases() []tensor.Case {
	return forEachFormat(func(c *formatCases) {
		product := func(kind tensor.Case, n int, x ...int) {
			c.add(fmt.Sprint(x, " by ", n), kind, uniformFloats(x...), c.blocks(n, lastAxis(x)))
		}
		c.add("exact in int8", tensor.Case{}, exactInInt8(2, 256), c.blocks(5, 256))
		product(tensor.Case{}, 5, 256)
		if c.f.CanEncode() { // the others share the tiles' code
			product(tensor.Case{}, 67, 66, 256) // past a GPU's tiles
		}
		product(tensor.Case{}, 3, 17, 256)
		// This is past a GPU's span of groups. Few terms keep the bound tight.
		c.add("long and sparse", tensor.Case{}, rowsLike(4352, func(i int, z float64) float64 { return z * float64(i%7/6) }), c.blocks(9, 4352))
		product(tensor.Case{}, 35, 2, c.ragged()) // past a CPU's panels
		product(tensor.Case{}, 3, 3, 3, c.ragged())
		product(tensor.Case{Smooth: true}, 2, 2, c.f.Values)
		product(tensor.Case{}, 2, 0, 256)
		product(tensor.Case{}, 0, 2, 256)
		product(tensor.Case{}, 2, 2, 0)
		c.add("awkward", tensor.Case{}, rowsLike(256,
			normalTimes(0), normalTimes(1e-36), normalTimes(1e30), normalBut(40, math.NaN()), normalBut(200, 1e4),
			func(int, float64) float64 { return -1 }), c.blocks(2, 256))
		c.add("mismatch", tensor.Case{Err: tensor.ErrShape}, uniformFloats(2, 512), c.blocks(2, 256))
		for _, rows := range []int{1, 128} {
			c.add(fmt.Sprint([]int{rows, 4096}, " by 4096"), tensor.Case{Bench: true}, exactInInt8(rows, 4096), c.blocks(4096, 4096))
		}
	})
}

// exactInInt8 returns activations that rounding each run of 32 to int8 leaves as they
// are, so that the CPU, which does that, and a GPU differ only in the order of their sums.
func exactInInt8(shape ...int) func(*rand.Rand) tensor.Array {
	return func(r *rand.Rand) tensor.Array {
		a := tensor.RandomArray(r, tensor.Float32, shape...)
		for run := range slices.Chunk(tensor.Elements[float32](a), 32) {
			for i, x := range run {
				run[i] = float32(math.Round(127*float64(x))) / 128
			}
			run[r.IntN(32)] = float32(127-254*r.IntN(2)) / 128
		}
		return a
	}
}
