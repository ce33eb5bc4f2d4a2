package tensor

import (
	"bytes"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// search writes the index of each line's winner to the last output.
func (f reducer[T]) search(x Array, s axisView) {
	if x.DType != accumulatorOf(x.DType) {
		x = viewOf(inputIn[float32](f.c, 0))
	}
	indices, data := mem.Cast[int32](f.c.Out[len(f.c.Out)-1].Data), mem.Cast[T](x.Data)
	switch {
	case x.DType == Bool && s.inner == 1 && s.n > 32:
		searchBools(f.c, indices, x.Data, s.n, uint8(truth(f.fold == formula.Maximum)))
	case f.dtype == Float32 && s.inWideColumns():
		searchColumns(f.c, f.fold, indices, mem.Cast[float32](x.Data), s)
	case f.dtype == Float64 && s.inWideColumns():
		searchColumns(f.c, f.fold, indices, mem.Cast[float64](x.Data), s)
	case s.n > f.chunkOf(s) || s.inner > 1 && s.n >= shortLine && len(data) > 256:
		f.searchChunks(indices, x, s)
	case len(data) <= elementGrain/2: // so little that it must not allocate
		f.searchLines(indices, data, s, 0)
	default:
		f.c.ParallelFor(len(indices), elementGrain/2/s.n, func(_, start, end int) { f.searchLines(indices[start:end], data, s, start) })
	}
}

// inWideColumns reports whether many lines lie side by side, or are so short that they should be laid so.
func (s axisView) inWideColumns() bool {
	return s.n > 1 && (s.inner >= 12 && s.n <= foldRows || s.inner == 1 && s.n < 8 && s.outer >= 64)
}

// searchColumns folds a strip of columns, and then goes back up its rows and notes those that hold the winners.
func searchColumns[T cpu.Float](c *Call, fold *formula.Formula, indices []int32, x []T, s axisView) {
	across, spare := s.inner, 0
	if s.inner == 1 {
		across, spare = s.outer, s.n
	}
	k, width := vec.For[T](c.tier()), min(across, max(128, 2048/s.n))
	strips, numbers, space := ints.CeilDiv(across, width), Scratch[T](c, s.n), workerScratch[T](c, (2+spare)*width)
	for i := range numbers {
		numbers[i] = T(i)
	}
	c.ParallelFor(len(indices)/across*strips, elementGrain/(s.n*width), func(worker, start, end int) {
		for task := start; task < end; task++ {
			first := task/strips*across + task%strips*width
			cols, rows, own := min(width, across-first%across), cpu.View(x[s.start(first):], s.inner), space.of(worker)
			if s.inner == 1 {
				rows = cpu.View(own[2*width:], cols)
				cpu.Transpose(c.tier(), rows, cpu.View(x[first*s.n:], s.n), cols, s.n)
			}
			best, chosen := own[:cols], own[width:][:cols]
			k.FoldColumns(fold, best, rows, s.n)
			if s.inner > 1 && cols < 48 && s.n >= 32 && !isNaN(k.Max(best)) { // so narrow that a pass over a row costs more than its elements
				findInColumns(indices[first:][:cols], best, rows.Data[:(s.n-1)*s.inner+cols], s.inner)
				continue
			}
			for i := s.n - 1; i >= 0; i-- {
				low, high := rows.Row(i, cols), best
				if fold == formula.Minimum {
					low, high = high, low
				}
				k.Map(formula.IfLess, chosen, low, high, chosen, numbers[i:i+1])
			}
			vec.ConvertSlice(c.tier(), indices[first:][:cols], chosen)
			if isNaN(k.Max(best)) {
				searchShort(indices[first:][:cols], x, s, first, fold == formula.Maximum)
			}
		}
	})
}

// findInColumns sets each index to the first row that holds its column's value.
func findInColumns[T cpu.Float](indices []int32, values, x []T, stride int) {
	for col, value := range values {
		at := col
		for at+stride < len(x) && x[at] != value {
			at += stride
		}
		indices[col] = int32(at / stride)
	}
}

// searchBools stops at each line's first element that cannot be beaten.
func searchBools(c *Call, indices []int32, x []byte, n int, best uint8) {
	c.ParallelFor(len(indices), max(64, 4*elementGrain/n), func(_, start, end int) {
		for i := start; i < end; i++ {
			indices[i] = int32(max(0, bytes.IndexByte(x[i*n:][:n], best)))
		}
	})
}

// searchLines finds the winners of some lines from the first on.
func (f reducer[T]) searchLines(indices []int32, x []T, s axisView, first int) {
	switch {
	case s.inner == 1 && s.n*cpu.SizeOf[T]() >= 32:
		var values [64]T
		for x = x[first*s.n:]; len(indices) > 0; {
			lines := min(len(values), len(indices))
			vec.Extremes(f.tier, f.fold, values[:lines], indices, x, s.n)
			indices, x = indices[lines:], x[lines*s.n:]
		}
	case !f.dtype.IsFloat() && f.dtype.Size() <= 4:
		searchByKeys(indices, x, s, first, f.fold == formula.Maximum)
	default:
		searchShort(indices, x, s, first, f.fold == formula.Maximum)
	}
}

// searchChunks finds the first chunk that holds each winner, and then the winner in it.
func (f reducer[T]) searchChunks(indices []int32, x Array, s axisView) {
	chunk, data := f.chunkOf(s), mem.Cast[T](x.Data)
	winners, parts := f.pass(nil, x, s, chunk)
	most := elementGrain / (min(s.n, chunk, 256) + parts.n)
	f.c.ParallelFor(len(indices), par.Grain(f.c.Threads(), len(indices), most/4, most), func(_, start, end int) {
		for i, outer, col := start, start/s.inner, start%s.inner; i < end; i, col = i+1, col+1 {
			if col == s.inner {
				outer, col = outer+1, 0
			}
			own, part := winners[outer*parts.n*s.inner+col:], 0
			best := own[0]
			for p := 1; p < parts.n && !isNaN(best); p++ {
				if v := own[p*s.inner]; isNaN(v) || v != best && (v > best) == (f.fold == formula.Maximum) {
					best, part = v, p
				}
			}
			index := part * chunk
			line := data[(outer*s.n+index)*s.inner+col:]
			if s.inner == 1 {
				vec.Extremes(f.tier, f.fold, own[:1], indices[i:], line, min(chunk, s.n-index))
				index += int(indices[i])
			}
			for at := 0; s.inner > 1 && line[at] != best && !isNaN(line[at]); at += s.inner {
				index++
			}
			indices[i] = int32(index)
		}
	})
}

// searchByKeys takes the least of keys that hold a narrow integer above its index, for lines of at most 2¹⁶.
func searchByKeys[T number](indices []int32, x []T, s axisView, first int, greatest bool) {
	at, col, flip := s.start(first), first%s.inner, -int64(truth(greatest))
	for i := range indices {
		best := (int64(x[at]) ^ flip) << 16
		for j, next := int64(1), at+s.inner; j < int64(s.n); j, next = j+1, next+s.inner {
			best = min(best, (int64(x[next])^flip)<<16|j)
		}
		indices[i], at, col = int32(uint16(best)), at+1, col+1
		if col == s.inner {
			at, col = at+(s.n-1)*s.inner, 0
		}
	}
}

// searchShort has no branch on the values but for NaN.
func searchShort[T number](indices []int32, x []T, s axisView, first int, greatest bool) {
	at, col := s.start(first), first%s.inner
	for i := range indices {
		best, winner := x[at], 0
		for j := 1; j < s.n && !isNaN(best); j++ {
			v := x[at+j*s.inner]
			wins := truth(v < best)
			if greatest {
				wins = truth(v > best)
			}
			winner += (j - winner) & -int(wins|truth(isNaN(v)))
			best = x[at+winner*s.inner]
		}
		indices[i], at, col = int32(winner), at+1, col+1
		if col == s.inner {
			at, col = at+(s.n-1)*s.inner, 0
		}
	}
}

func isNaN[T number](v T) bool { return v != v } //nolint:gocritic // the test for NaN in any type
