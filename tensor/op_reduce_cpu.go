package tensor

import (
	"math/bits"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

const (
	foldRun   = 8192 // the most contiguous elements that make one partial result
	foldRows  = 128  // the most rows that are added one after another
	foldWidth = 1024 // the most columns in a task, or words of narrower ones
	smallSlab = 256  // elements, up to which the rows that make some results are too few for vectors along them
	shortLine = 16   // elements, below which a line is too short for vectors along it
)

// reducer folds elements of one type.
type reducer[T number] struct{ folder }

// folder is those parts of a reducer that pick their kernels by the type, and so take its bytes.
type folder struct {
	c     *Call
	tier  cpu.Tier
	fold  *formula.Formula
	dtype DType
}

func (r reduction) onCPU(c *Call) error {
	r.run(c)
	return nil
}

func (r reduction) run(c *Call) {
	switch r.foldType(c.In[0].DType) {
	case Int8:
		reduce[int8](c, r)
	case Uint8, Bool:
		reduce[uint8](c, r)
	case Int16:
		reduce[int16](c, r)
	case Uint16:
		reduce[uint16](c, r)
	case Int32:
		reduce[int32](c, r)
	case Uint32:
		reduce[uint32](c, r)
	case Int64:
		reduce[int64](c, r)
	case Uint64:
		reduce[uint64](c, r)
	case Float64:
		reduce[float64](c, r)
	default:
		reduce[float32](c, r)
	}
}

func newReducer[T number](c *Call, fold *formula.Formula) reducer[T] {
	return reducer[T]{folder{c, c.tier(), fold, array.DTypeOf[T]()}}
}

func reduce[T number](c *Call, r reduction) {
	var space [MaxRank]axisView
	f, x, y := newReducer[T](c, r.fold), c.In[0], c.Out[0]
	steps := r.appendAxisViews(space[:0], c.Attrs, x.Shape)
	if r.index {
		f.search(x, steps[0])
		return
	}
	var room []T
	if y.DType.Size() == cpu.SizeOf[T]() && !array.IsHalf(y.DType) {
		room = mem.Cast[T](y.Data)
	}
	results, terms := f.foldAll(room, x, steps)
	if r.mean {
		divisor := Scratch[T](c, 1)
		divisor[0] = T(terms)
		f.apply(formula.Div, results, results, divisor)
	}
	if room == nil {
		castOnCPU(c, y, viewOf(results))
	}
}

// foldAll returns the results, in room or if that is nil in scratch space, and how many elements make each.
func (f reducer[T]) foldAll(room []T, x Array, steps []axisView) (results []T, terms int) {
	terms = 1
	for i, s := range steps {
		terms *= s.n
		for more := true; more; more = s.n > 1 {
			var into []T
			if i == len(steps)-1 && s.n <= f.chunkOf(s) {
				into = room
			}
			results, s = f.pass(into, x, s, f.chunkOf(s))
			x = viewOf(results)
		}
	}
	return results, terms
}

// apply sets dst to a formula of two slices, element by element.
func (f reducer[T]) apply(of *formula.Formula, dst, a, b []T) {
	f.mapBytes(of, mem.Cast[byte](dst), mem.Cast[byte](a), mem.Cast[byte](b))
}

func (f *folder) mapBytes(of *formula.Formula, dst, a, b []byte) {
	switch f.dtype {
	case Float32:
		vec.For[float32](f.tier).Map(of, mem.Cast[float32](dst), mem.Cast[float32](a), mem.Cast[float32](b))
	case Float64:
		vec.For[float64](f.tier).Map(of, mem.Cast[float64](dst), mem.Cast[float64](a), mem.Cast[float64](b))
	default:
		spec := Spec{DType: f.dtype}
		vec.MapIntegers(f.tier, of, Array{Spec: spec, Data: dst}, Array{Spec: spec, Data: a}, Array{Spec: spec, Data: b})
	}
}

// alongLines folds each n consecutive elements, with vectors along them.
func (f reducer[T]) alongLines(dst, x []T, n int) {
	if f.fold == formula.Add {
		f.sumBytes(mem.Cast[byte](dst), mem.Cast[byte](x), n)
	} else {
		vec.Extremes(f.tier, f.fold, dst, nil, x, n)
	}
}

func (f *folder) sumBytes(dst, x []byte, n int) {
	switch f.dtype {
	case Float32:
		sumLines(vec.For[float32](f.tier), mem.Cast[float32](dst), mem.Cast[float32](x), n)
	case Float64:
		sumLines(vec.For[float64](f.tier), mem.Cast[float64](dst), mem.Cast[float64](x), n)
	default:
		sums, terms := mem.Cast[uint64](dst), mem.Cast[uint64](x)
		for i := range sums {
			sums[i] = vec.SumIntegers(f.tier, terms[i*n:][:n])
		}
	}
}

// sumLines adds a short line in order, as it would be added beside others.
func sumLines[T cpu.Float](k *vec.Kernels[T], dst, x []T, n int) {
	if n >= shortLine {
		k.SumRows(dst, x, n)
		return
	}
	for i := range dst {
		line := x[i*n:][:n]
		sum := line[0]
		for _, v := range line[1:] {
			sum += v
		}
		dst[i] = sum
	}
}

// rowsPerGroup returns how many narrow rows are taken as one, a power of two.
func (f reducer[T]) rowsPerGroup(inner int) int {
	return 1 << max(0, bits.Len(uint(f.widest()/inner))-1)
}

func (reducer[T]) widest() int { return foldWidth * max(1, 4/cpu.SizeOf[T]()) }

// chunkOf returns how many elements along the axis make one partial result.
func (f reducer[T]) chunkOf(s axisView) int {
	if s.inner == 1 {
		return foldRun * max(1, 4/cpu.SizeOf[T]())
	}
	return max(foldRows, foldRows*f.rowsPerGroup(s.inner)/4) // narrow rows have no strips to share out
}

// foldPass is a loop that folds each chunk along the axis.
type foldPass[T number] struct {
	reducer[T]
	axisView
	x                           Array
	results                     []T
	chunk, parts, width, strips int
}

// pass returns the partial results, in scratch space unless it is given their memory, and their shape.
func (f reducer[T]) pass(results []T, x Array, s axisView, chunk int) ([]T, axisView) {
	c, parts, width := f.c, max(1, ints.CeilDiv(s.n, chunk)), f.widest()
	// Wide rows may be cut anywhere, and are cut finer if there would be threads to spare.
	for width > f.widest()/4 && s.inner > f.widest()/2 && s.outer*parts*ints.CeilDiv(s.inner, width) < c.Threads() {
		width /= 2
	}
	if results == nil {
		results = Scratch[T](c, s.outer*parts*s.inner)
	}
	p := foldPass[T]{f, s, x, results, chunk, parts, width, ints.CeilDiv(s.inner, width)}
	n, tasks := s.outer*s.n*s.inner, s.outer*parts*p.strips
	share, cost := f.widest(), 2*cpu.SizeOf[T]()
	if x.DType.Size() < f.dtype.Size() {
		share, cost = share+min(n, foldRun), 2*cost
	}
	if min(s.n, chunk)*s.inner <= smallSlab {
		cost = slowElementCost
	}
	switch grain := grainOf(n, cost); {
	case n == 0:
		clear(p.results)
	case grain == n: // so little that it must not allocate
		p.run(Scratch[T](c, share), 0, tasks)
	default:
		shared, space := p, workerScratch[T](c, share)
		c.ParallelFor(tasks, ints.CeilDiv(tasks, ints.CeilDiv(n, grain)), func(worker, start, end int) { shared.run(space.of(worker), start, end) })
	}
	return p.results, axisView{s.outer, parts, s.inner}
}

// read returns n elements, which are widened in space if they need it.
func (p *foldPass[T]) read(space []T, at, n int) []T {
	if len(space) == 0 {
		return mem.Cast[T](p.x.Data)[at : at+n]
	}
	vec.Convert(p.tier, Array{Spec: Spec{DType: p.dtype}, Data: mem.Cast[byte](space[:n])}, array.Slice(p.x, at, at+n))
	return space[:n]
}

func (p *foldPass[T]) run(space []T, start, end int) {
	sums, wide := space[:p.widest()], space[p.widest():]
	if p.inner == 1 && p.parts == 1 { // the lines may be very short
		for batch := max(1, foldRun/p.n); start < end; start += batch {
			lines := p.results[start:min(end, start+batch)]
			p.lines(lines, p.read(wide, start*p.n, len(lines)*p.n), p.n, sums)
		}
		return
	}
	if p.inner > 1 && p.inner < shortLine && p.n <= foldRows && p.n*p.inner <= smallSlab {
		for batch := foldRun / (p.n * p.inner); start < end; start += batch {
			dst := p.results[start*p.inner : min(end, start+batch)*p.inner]
			p.slabs(dst, p.read(wide, start*p.n*p.inner, len(dst)*p.n), p.n, p.inner, sums)
		}
		return
	}
	outer, part, strip := start/p.strips/p.parts, start/p.strips%p.parts, start%p.strips
	for range end - start {
		rows, col := min(p.chunk, p.n-part*p.chunk), strip*p.width
		at, dst := (outer*p.n+part*p.chunk)*p.inner+col, p.results[(outer*p.parts+part)*p.inner+col:]
		if p.inner == 1 {
			p.alongLines(dst[:1], p.read(wide, at, rows), rows)
		} else {
			p.columns(dst[:min(p.width, p.inner-col)], sums, wide, at, rows)
		}
		strip++
		if strip == p.strips {
			strip, part = 0, part+1
			if part == p.parts {
				part, outer = 0, outer+1
			}
		}
	}
}

// lines folds each n consecutive elements. Short lines are folded side by side.
func (f reducer[T]) lines(dst, x []T, n int, space []T) {
	if n >= shortLine || len(dst) < 16 {
		f.alongLines(dst, x, n)
		return
	}
	for width := len(space) / n &^ 31; len(dst) > 0; {
		count := min(width, len(dst))
		cpu.Transpose(f.tier, cpu.View(space, count), cpu.View(x, n), count, n)
		f.down(mem.Cast[byte](dst[:count]), mem.Cast[byte](space), count, n)
		dst, x = dst[count:], x[count*n:]
	}
}

// down sets dst to the fold of so many rows of x, in order. They are a stride of elements apart.
func (f *folder) down(dst, x []byte, stride, rows int) {
	switch f.dtype {
	case Float32:
		vec.For[float32](f.tier).FoldColumns(f.fold, mem.Cast[float32](dst), cpu.View(mem.Cast[float32](x), stride), rows)
	case Float64:
		vec.For[float64](f.tier).FoldColumns(f.fold, mem.Cast[float64](dst), cpu.View(mem.Cast[float64](x), stride), rows)
	default:
		copy(dst, x)
		for i := 1; i < rows; i++ {
			f.mapBytes(f.fold, dst, dst, x[i*stride*f.dtype.Size():][:len(dst)])
		}
	}
}

// slabs folds the rows of each n × inner elements in order. Each row of many slabs is first made one run.
func (f reducer[T]) slabs(dst, x []T, n, inner int, space []T) {
	for most := len(space) / inner; len(dst) > 0; {
		count := min(most, len(dst)/inner)
		total, row := dst[:count*inner], space[:count*inner]
		strides, steps := [2]int{n * inner, inner}, [2]int{1, 1}
		layout.CopyBlock(total, x, 0, 0, count, inner, strides, steps)
		for i := 1; i < n; i++ {
			layout.CopyBlock(row, x, 0, i*inner, count, inner, strides, steps)
			f.apply(f.fold, total, total, row)
		}
		dst, x = dst[len(total):], x[len(total)*n:]
	}
}

// columns folds some rows into dst.
func (p *foldPass[T]) columns(dst, space, wide []T, at, rows int) {
	side := min(p.rowsPerGroup(p.inner), 1<<(bits.Len(uint(rows))-1))
	if side == 1 && len(wide) == 0 {
		p.down(mem.Cast[byte](dst), p.x.Data[at*cpu.SizeOf[T]():], p.inner, rows)
		return
	}
	batch := side // the rows that are read at a time
	if len(dst) == p.inner {
		batch *= foldRun / 2 / (side * p.inner)
	}
	sums := space[:side*len(dst)]
	copy(sums, p.read(wide, at, len(sums)))
	for row := side; row < rows; row += batch {
		for x := p.read(wide, at+row*p.inner, min(batch, rows-row)*len(dst)); len(x) > 0; {
			some := sums[:min(len(sums), len(x))]
			p.apply(p.fold, some, some, x[:len(some)])
			x = x[len(some):]
		}
	}
	for len(sums) > len(dst) {
		half := len(sums) / 2
		p.apply(p.fold, sums[:half], sums[:half], sums[half:])
		sums = sums[:half]
	}
	copy(dst, sums)
}
