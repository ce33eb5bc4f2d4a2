package tensor

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// inColumns reports whether lines are too short for vectors along them, and so are taken side by side.
func (s axisView) inColumns() bool { return s.n <= 12 }

// sideBySide reports whether the lines are the columns of wide matrices already.
func (s axisView) sideBySide() bool { return s.inner >= 16 || s.outer == 1 }

// columnWidth is the most lines in a block.
const columnWidth = 256

// columnBlock is some lines of the first input and of the output, as the columns of matrices.
type columnBlock[T cpu.Float] struct {
	vec.Columns[T]
	y, x cpu.Matrix[T]

	first, count int
	spare        []T // nil if the matrices are the arrays' own memory
}

// columnSpace returns the elements of scratch space that a block needs.
func (s axisView) columnSpace() int { return (2 + 3*s.n) * min(columnWidth, s.outer*s.inner) }

// loadColumns returns a block of the lines from first up to end, or of as many as it holds.
func loadColumns[T cpu.Float](c *Call, s axisView, first, end int, space []T) columnBlock[T] {
	b, x := columnBlock[T]{first: first, count: min(columnWidth, end-first)}, c.In[0]
	native := x.DType == array.DTypeOf[T]()
	if s.sideBySide() {
		b.count = min(b.count, s.inner-first%s.inner)
	}
	if native && s.sideBySide() {
		b.Columns = vec.For[T](c.tier()).Columns(s.n, b.count, space)
		b.y, b.x = cpu.View(mem.Cast[T](c.Out[0].Data)[s.start(first):], s.inner), cpu.View(mem.Cast[T](x.Data)[s.start(first):], s.inner)
		return b
	}
	size := b.count * s.n
	b.y, b.x, b.spare = cpu.View(cpu.Take(&space, size), b.count), cpu.View(cpu.Take(&space, size), b.count), cpu.Take(&space, size)
	b.Columns = vec.For[T](c.tier()).Columns(s.n, b.count, space)
	if s.sideBySide() {
		for i := range s.n {
			at := s.start(first) + i*s.inner
			vec.Convert(c.tier(), viewOf(b.x.Row(i, b.count)), array.Slice(x, at, at+b.count))
		}
		return b
	}
	rows := b.spare
	if native && s.inner == 1 {
		rows = mem.Cast[T](x.Data)[first*s.n:]
	} else {
		moveLines(c.tier(), s, first, rows, b.y.Data, x, false)
	}
	cpu.Transpose(c.tier(), b.x, cpu.View(rows, s.n), b.count, s.n)
	return b
}

func (b *columnBlock[T]) store(c *Call, s axisView) {
	switch y := c.Out[0]; {
	case b.spare == nil:
	case s.sideBySide():
		for i := range s.n {
			at := s.start(b.first) + i*s.inner
			vec.Convert(c.tier(), array.Slice(y, at, at+b.count), viewOf(b.y.Row(i, b.count)))
		}
	case y.DType == array.DTypeOf[T]() && s.inner == 1:
		cpu.Transpose(c.tier(), cpu.View(mem.Cast[T](y.Data)[b.first*s.n:], s.n), b.y, s.n, b.count)
	default:
		cpu.Transpose(c.tier(), cpu.View(b.spare, s.n), b.y, s.n, b.count)
		moveLines(c.tier(), s, b.first, b.spare, b.x.Data, y, true)
	}
}

// columnKernel is a softmax or a norm.
type columnKernel[T cpu.Float] struct {
	isNorm, logarithm bool
	norm              vec.Norm[T]
}

// onColumns runs the kernel on every line. A small call allocates nothing.
func (k columnKernel[T]) onColumns(c *Call, s axisView) {
	lines, share := s.outer*s.inner, s.columnSpace()
	if lines <= columnWidth {
		k.run(c, s, 0, lines, Scratch[T](c, share))
		return
	}
	shared, space := k, workerScratch[T](c, share)
	c.ParallelFor(lines, ints.RoundUp(elementGrain/2/s.n, columnWidth), func(worker, start, end int) {
		shared.run(c, s, start, end, space.of(worker))
	})
}

func (k *columnKernel[T]) run(c *Call, s axisView, start, end int, space []T) {
	for start < end {
		b := loadColumns(c, s, start, end, space)
		if k.isNorm {
			b.Norm(&k.norm, b.y, b.x)
		} else {
			b.Softmax(b.y, b.x, k.logarithm)
		}
		b.store(c, s)
		start += b.count
	}
}
