package tensor

import (
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// This file holds what softmax and the norms share: they work on each line of
// elements along an axis.

// start returns where a line's first element is. The rest follow inner apart.
func (s axisView) start(line int) int { return line/s.inner*s.n*s.inner + line%s.inner }

// eachLine serves references and bounds. It calls f with a copy of each line of
// the first inputs and of the outputs, and stores the latter back.
func eachLine(c *Call, axis, inputs int, f func(in, out [][]float64)) error {
	s := viewAround(c.In[0].Shape, axis)
	for line := range s.outer * s.inner {
		var lines [][]float64
		for _, a := range slices.Concat(c.In[:inputs], c.Out) {
			values := make([]float64, s.n)
			for i := range values {
				values[i] = array.FloatAt(a, s.start(line)+i*s.inner)
			}
			lines = append(lines, values)
		}
		f(lines[:inputs], lines[inputs:])
		for n, a := range c.Out {
			for i, v := range lines[inputs+n] {
				array.SetFloat(a, s.start(line)+i*s.inner, v)
			}
		}
	}
	return nil
}

func sumOver(n int, term func(i int) float64) float64 {
	sum := 0.0
	for i := range n {
		sum += term(i)
	}
	return sum
}

// lineRoundings is [sumRoundings] for a line, which a GPU gives to one workgroup.
func lineRoundings(n int, unit float64) float64 { return sumRoundings(n, unit) + float64(n/1024) }

// lineBlock is some whole lines of up to two inputs and two outputs, as rows.
type lineBlock[T cpu.Float] struct{ in, out [2][]T }

// singleBlock is [eachLineBlock] for a call that is one block, which it returns without allocating.
func singleBlock[T cpu.Float](c *Call, s axisView, inputs int) (r vec.Rows[T], b lineBlock[T], ok bool) {
	if s.inner > 1 || c.In[0].DType != array.DTypeOf[T]() || s.outer > vec.BlockRows(s.n) {
		return r, b, false
	}
	for i, a := range c.In[:inputs] {
		b.in[i] = mem.Cast[T](a.Data)
	}
	for i, a := range c.Out {
		b.out[i] = mem.Cast[T](a.Data)
	}
	return vec.For[T](c.tier()).Rows(s.n, Scratch[T](c, vec.RowSpace)), b, true
}

// eachLineBlock runs a kernel on each block of lines of the first inputs and of
// the outputs, in parallel. Lines that are strided or have 16 bits go through scratch space.
func eachLineBlock[T cpu.Float](c *Call, s axisView, inputs int, kernel func(r vec.Rows[T], b lineBlock[T])) {
	k, lines, rows := vec.For[T](c.tier()), s.outer*s.inner, vec.BlockRows(s.n)
	arrays := slices.Concat(c.In[:inputs], c.Out)
	direct, staged := s.inner == 1 && c.In[0].DType == array.DTypeOf[T](), rows
	if s.inner > 1 {
		staged = min(lines, max(rows, min(64, max(8, min(2*elementGrain/s.n, lines/c.Threads()))))) // neighbouring lines share cache lines
	}
	share := vec.RowSpace
	if !direct {
		share += (len(arrays) + 1) * staged * s.n
	}
	space := workerScratch[T](c, share)
	c.ParallelFor(lines, ints.CeilDiv(elementGrain/2, staged*s.n)*staged, func(worker, start, end int) {
		own := space.of(worker)
		r := k.Rows(s.n, own)
		for ; start < end; start += staged {
			n := min(staged, end-start) * s.n
			var all [4][]T
			for i, a := range arrays {
				if direct {
					all[i] = mem.Cast[T](a.Data)[start*s.n:][:n]
					continue
				}
				all[i] = own[vec.RowSpace+i*n:][:n]
				if i < inputs {
					moveLines(c.tier(), s, start, all[i], own[share-n:], a, false)
				}
			}
			for at := 0; at < n; at += rows * s.n {
				var b lineBlock[T]
				for i, values := range all[:len(arrays)] {
					values = values[at:min(n, at+rows*s.n)]
					if i < inputs {
						b.in[i] = values
					} else {
						b.out[i-inputs] = values
					}
				}
				kernel(r, b)
			}
			for i := inputs; !direct && i < len(arrays); i++ {
				moveLines(c.tier(), s, start, all[i], own[share-n:], arrays[i], true)
			}
		}
	})
}

// moveLines loads rows from a's lines, from the first on, or stores them there.
func moveLines[T cpu.Float](tier cpu.Tier, s axisView, first int, rows, spare []T, a Array, store bool) {
	if a.DType == array.DTypeOf[T]() {
		moveStrided(tier, s, first, rows, mem.Cast[T](a.Data), store)
		return
	}
	wide, halves := mem.Cast[float32](rows), mem.Cast[uint16](spare)[:len(rows)]
	if s.inner == 1 {
		halves = mem.Cast[uint16](a.Data)[first*s.n:][:len(rows)]
	}
	if store {
		cpu.Narrow(tier, halves, wide, a.DType == BFloat16)
	}
	if s.inner > 1 {
		moveStrided(tier, s, first, halves, mem.Cast[uint16](a.Data), store)
	}
	if !store {
		cpu.Widen(tier, wide, halves, a.DType == BFloat16)
	}
}

// moveStrided transposes each group of neighbouring lines.
func moveStrided[T any](tier cpu.Tier, s axisView, line int, rows, a []T, store bool) {
	for len(rows) > 0 {
		count := min(len(rows)/s.n, s.inner-line%s.inner)
		packed := cpu.Matrix[T]{Data: rows, Stride: s.n}
		strided := cpu.Matrix[T]{Data: a[s.start(line):], Stride: s.inner}
		if store {
			cpu.Transpose(tier, strided, packed, count, s.n)
		} else {
			cpu.Transpose(tier, packed, strided, s.n, count)
		}
		rows, line = rows[count*s.n:], line+count
	}
}

// launchLines launches one of the kernels that run on [gpu.LineGroups].
func launchLines(c *GPUCall, family prim.Family, axis int, params ...any) {
	s := viewAround(c.In[0].Shape, axis)
	args := []any{s.outer * s.inner, s.n, s.inner}
	for _, b := range slices.Concat(c.Out, c.In) {
		args = append(args, b)
	}
	c.Launch(family[c.In[0].DType], gpu.LineGroups(s.outer*s.inner, s.n), append(args, params...)...)
}

// lineCases returns cases for each type, and on both sides of a vector, a block
// of short rows, a GPU subgroup's line and a leaf of a sum.
func lineCases(gradient bool, of func(dtype DType, shape ...int) Case) []Case {
	var cases []Case
	for _, dtype := range floatDTypes {
		small := of(dtype, 2, 3, 20)
		small.Smooth = gradient
		cases = append(cases, small, of(dtype, 2, 515))
	}
	for _, n := range []int{1, 3, 16, 17, 63, 64, 65, 512, 1024, 2052} {
		cases = append(cases, of(Float32, 3, n))
	}
	return append(cases,
		of(Float32, 300, 7), of(BFloat16, 19, 12), of(Float64, 3, 2),
		of(Float32, 5), of(Float32, 35, 31), of(Float32, 5, elementGrain/8), of(Float32, 0, 3), of(Float32, 3, 0),
		refused(ErrDType, of(Int32, 2, 3)), timed(of(Float32, 4096, 1024)), timed(of(Float32, 1<<16, 10)))
}

// withRows returns a case in which the first rows of one input repeat
// these patterns. A 0 in one keeps the random value.
func withRows(name string, input int, c Case, rows ...[]float64) Case {
	inputs := c.Inputs
	c.Name += " " + name
	c.Inputs = func(r *rand.Rand) []Array {
		arrays := inputs(r)
		x := arrays[input]
		for i, row := range rows {
			n := x.Shape[len(x.Shape)-1]
			for j := range n {
				if v := row[j%len(row)]; v != 0 {
					array.SetFloat(x, i*n+j, v)
				}
			}
		}
		return arrays
	}
	return c
}
