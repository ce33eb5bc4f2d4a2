package tensor

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// selectOnCPU returns the selection, and its indices as int64.
func selectOnCPU(c *Call) (selection, []int64) {
	return selectionOf(c.Attrs, c.In[0].Spec, c.In[1].Spec), asInt64s(c, c.In[1])
}

// asInt64s returns the elements of an Int64 array, or a scratch copy of another's.
func asInt64s(c *Call, indices Array) []int64 {
	if indices.DType == Int64 {
		return Elements[int64](indices)
	}
	wide := Scratch[int64](c, indices.Len())
	castOnCPU(c, ArrayOf(wide), indices)
	return wide
}

func gatherOnCPU(c *Call) error {
	s, indices := selectOnCPU(c)
	gathers[c.In[0].DType.Size()](c, s, indices)
	return nil
}

var gathers = [...]func(*Call, selection, []int64){1: gather[uint8], 2: gather[uint16], 4: gather[uint32], 8: gather[uint64]}

func gather[T any](c *Call, s selection, indices []int64) {
	x, y := mem.Cast[T](c.In[0].Data), mem.Cast[T](c.Out[0].Data)
	cost := 2 * cpu.SizeOf[T]()
	if s.along || s.inner*cost < 128 { // an element at a time
		cost = 64
	}
	grain := grainOf(len(y), cost)
	if grain == len(y) { // so little that it must not allocate
		gatherRange(s, y, x, indices, 0, s.outer*s.k)
		return
	}
	c.ParallelFor(s.outer*s.k, grain/s.inner, func(_, start, end int) { gatherRange(s, y, x, indices, start, end) })
}

// gatherBand is the elements that stay in the cache while each index is taken from them.
const gatherBand = 4096

func gatherRange[T any](s selection, y, x []T, indices []int64, start, end int) {
	for outer, j := start/s.k, start%s.k; start < end; outer, j = outer+1, 0 {
		if whole := (end - start) / s.k; s.along && s.inner == 1 && j == 0 && s.k <= 16 && whole > 1 {
			gatherInLines(y[start:][:whole*s.k], x[outer*s.n:], indices[start:], s.n, s.k)
			start, outer = start+whole*s.k, outer+whole-1
			continue
		}
		if whole := min((end-start)/s.k, gatherBand/(s.n*s.inner)); !s.along && j == 0 && whole > 2*s.k && s.k*s.inner <= 32 {
			for i, index := range indices[:s.k] { // one index, in many small slabs
				layout.CopyBlock(y, x, (start+i)*s.inner, s.at(outer, int(index), 0), whole, s.inner, [2]int{s.n * s.inner, s.k * s.inner}, [2]int{1, 1})
			}
			start, outer = start+whole*s.k, outer+whole-1
			continue
		}
		rows := min(end-start, s.k-j)
		out, in := y[start*s.inner:][:rows*s.inner], x[outer*s.n*s.inner:][:s.n*s.inner]
		switch {
		case s.along && s.inner == 1:
			gatherElements(out, in, indices[start:])
		case s.along:
			gatherColumns(out, in, indices[start*s.inner:], s.inner)
		case s.inner == 1:
			gatherElements(out, in, indices[j:])
		default:
			gatherRows(out, in, indices[j:j+rows], s.inner)
		}
		start += rows
	}
}

func gatherElements[T any](y, x []T, indices []int64) {
	indices = indices[:len(y)]
	for ; len(y) >= 4 && len(indices) >= 4; y, indices = y[4:], indices[4:] {
		y[0], y[1], y[2], y[3] = x[indices[0]], x[indices[1]], x[indices[2]], x[indices[3]]
	}
	for i, index := range indices {
		y[i] = x[index]
	}
}

// gatherInLines takes k elements from each line of n.
func gatherInLines[T any](y, x []T, indices []int64, n, k int) {
	line, left := 0, k
	for i, index := range indices[:len(y)] {
		y[i] = x[line+int(index)]
		left--
		if left == 0 {
			line, left = line+n, k
		}
	}
}

func gatherColumns[T any](y, x []T, indices []int64, cols int) {
	for ; len(y) > 0; y, indices = y[cols:], indices[cols:] {
		for col, index := range indices[:cols] {
			y[col] = x[int(index)*cols+col]
		}
	}
}

func gatherRows[T any](y, x []T, indices []int64, cols int) {
	for i, index := range indices {
		copy(y[i*cols:(i+1)*cols], x[int(index)*cols:])
	}
}

func scatterAddOnCPU(c *Call) error {
	s, indices := selectOnCPU(c)
	sumInto(c, c.In[0], c.In[2], func(y, updates Array) {
		switch y.DType {
		case Float32:
			scatterAdd(c, s, indices, y, updates, vec.For[float32](c.tier()).Add)
		case Float64:
			scatterAdd(c, s, indices, y, updates, vec.For[float64](c.tier()).Add)
		case Int8, Uint8:
			scatterAdd(c, s, indices, y, updates, integerAdder[uint8](c))
		case Int16, Uint16:
			scatterAdd(c, s, indices, y, updates, integerAdder[uint16](c))
		case Int32, Uint32:
			scatterAdd(c, s, indices, y, updates, integerAdder[uint32](c))
		default:
			scatterAdd(c, s, indices, y, updates, integerAdder[uint64](c))
		}
	})
	return nil
}

// sumInto starts the output as a copy of initial, or as zeros if that is absent,
// and lets add sum terms into it. The 16-bit floats go through float32.
func sumInto(c *Call, initial, terms Array, add func(y, terms Array)) {
	y := c.Out[0]
	if array.IsHalf(y.DType) {
		wide := ArrayOf(Scratch[float32](c, terms.Len()))
		castOnCPU(c, wide, terms)
		y, terms = ArrayOf(Scratch[float32](c, y.Len())), wide
		defer castOnCPU(c, c.Out[0], y)
	}
	if initial.Present() {
		castOnCPU(c, y, initial)
	} else {
		c.ParallelFor(len(y.Data), 4*elementGrain, func(_, start, end int) { clear(y.Data[start:end]) })
	}
	add(y, terms)
}

// integerAdder returns what sets dst[i] = x[i] + y[i].
func integerAdder[T vec.Integer](c *Call) func(dst, x, y []T) {
	return func(dst, x, y []T) {
		x, y = x[:len(dst)], y[:len(dst)]
		if len(dst) >= 64 {
			vec.MapIntegers(c.tier(), formula.Add, viewOf(dst), viewOf(x), viewOf(y))
			return
		}
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	}
}

// scatterAdd gives each task a range of x's rows, which it picks out of all the
// indices, so that a row has one writer and keeps the order of its updates.
func scatterAdd[T number](c *Call, s selection, indices []int64, out, terms Array, add func(dst, x, y []T)) {
	y, updates := mem.Cast[T](out.Data), mem.Cast[T](terms.Data)
	grain := s.outer * s.n
	if len(updates) > elementGrain {
		grain = ints.CeilDiv(grain, c.Threads())
		if s.inner == 1 && s.n*cpu.SizeOf[T]() <= cpu.L2Bytes() { // picking an element out costs more than adding it
			grain = ints.RoundUp(grain, s.n)
		}
	}
	c.ParallelFor(s.outer*s.n, grain, func(_, start, end int) {
		if s.inner == 1 && s.k <= 32 && start%s.n == 0 && end%s.n == 0 {
			scatterInLines(s, y[start:end], updates[start/s.n*s.k:], indices[start/s.n*s.k*int(truth(s.along)):])
			return
		}
		for outer := start / s.n; outer*s.n < end; outer++ {
			if s.inner == 1 {
				own := indices[outer*s.k*int(truth(s.along)):][:s.k]
				first := max(0, start-outer*s.n)
				line := y[outer*s.n+first : min(end, (outer+1)*s.n)]
				scatterElements(line, updates[outer*s.k:], own, first, len(line) == s.n)
				continue
			}
			owns := func(index int64) bool { return uint(outer*s.n+int(index)-start) < uint(end-start) }
			for j := range s.k {
				first := (outer*s.k + j) * s.inner
				if s.along {
					for i, index := range indices[first:][:s.inner] {
						if owns(index) {
							y[s.at(outer, int(index), i)] += updates[first+i]
						}
					}
				} else if owns(indices[j]) {
					row := y[s.at(outer, int(indices[j]), 0):][:s.inner]
					if terms := updates[first:][:s.inner]; len(terms) >= 8 {
						add(row, row, terms)
					} else {
						for i, term := range terms {
							row[i] += term
						}
					}
				}
			}
		}
	})
}

// scatterInLines adds a few updates to each of some whole lines.
func scatterInLines[T number](s selection, y, updates []T, indices []int64) {
	n, k, step := s.n, s.k, s.k*int(truth(s.along))
	for line, from, own := 0, 0, 0; line < len(y); line, own = line+n, own+step {
		for _, index := range indices[own : own+k] {
			y[line+int(index)] += updates[from]
			from++
		}
	}
}

// scatterElements adds those updates whose places are in y, which is a line from its element first on. It
// lists them first, a block at a time, since a branch on each would be mispredicted as often as not.
func scatterElements[T number](y, updates []T, indices []int64, first int, whole bool) {
	updates = updates[:len(indices)]
	if whole {
		for i, index := range indices {
			y[index] += updates[i]
		}
		return
	}
	var own [256]int
	for start := 0; start < len(indices); start += len(own) {
		n := 0
		for i := start; i < min(start+len(own), len(indices)); i++ {
			own[n%len(own)] = i
			n += int(truth(uint(int(indices[i])-first) < uint(len(y))))
		}
		for _, i := range own[:n] {
			y[int(indices[i])-first] += updates[i]
		}
	}
}
