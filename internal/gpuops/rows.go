package gpuops

import (
	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/kernel"
)

// row is one row of a matrix in a buffer. It starts at a multiple of its
// length, so if that is whole vectors, they are all aligned.
type row[V kernel.Number] struct {
	array         *kernel.Array[V]
	start, length u32
	exists        kernel.Bool
}

// isVector reports whether the n elements from col, a multiple of n, can move at once.
func (r row[V]) isVector(col u32, n int) kernel.Bool {
	return r.exists.And(r.length.AndK(n - 1).EqK(0)).And(col.Lt(r.length))
}

func (r row[V]) has(col u32) kernel.Bool { return r.exists.And(col.Lt(r.length)) }

// loadEach returns n elements from col on, one by one, with zeros outside the row.
func (r row[V]) loadEach(b *builder, col u32, n int) []V {
	values := make([]V, n)
	for j := range values {
		values[j] = loadOr(b, r.has(col.AddK(j)), r.array, r.start.Add(col).AddK(j), kernel.Const[V](b, 0))
	}
	return values
}

// load is loadEach, in one access where it can.
func (r row[V]) load(b *builder, col u32, n int) []V {
	values := zeros[V](b, n)
	b.IfElse(r.isVector(col, n),
		func() { values.set(r.array.LoadN(r.start.Add(col), n)) },
		func() { values.set(r.loadEach(b, col, n)) })
	return values.get()
}

// store writes those of the values from col on that are inside the row.
func (r row[V]) store(b *builder, col u32, values []V) {
	b.IfElse(r.isVector(col, len(values)), func() { r.array.StoreN(r.start.Add(col), values) }, func() {
		for j, v := range values {
			b.If(r.has(col.AddK(j)), func() { r.array.Store(r.start.Add(col).AddK(j), v) })
		}
	})
}

// matrix is a row-major matrix in a buffer, whose start is a multiple of cols.
type matrix[V kernel.Number] struct {
	array             *kernel.Array[V]
	start, rows, cols u32
}

func (m matrix[V]) row(i u32) row[V] {
	return row[V]{m.array, m.start.Add(i.Mul(m.cols)), m.cols, i.Lt(m.rows)}
}

// variables is a short vector in registers.
type variables[V kernel.Number] []*kernel.Var[V]

func zeros[V kernel.Number](b *builder, n int) variables[V] {
	vs := make(variables[V], n)
	for i := range vs {
		vs[i] = kernel.NewVar(kernel.Const[V](b, 0))
	}
	return vs
}

func (vs variables[V]) get() []V {
	values := make([]V, len(vs))
	for i, v := range vs {
		values[i] = v.Get()
	}
	return values
}

func (vs variables[V]) set(values []V) {
	for i, v := range vs {
		v.Set(values[i])
	}
}

func addAll[V number[V]](x, y []V) []V {
	sums := make([]V, len(x))
	for i := range sums {
		sums[i] = x[i].Add(y[i])
	}
	return sums
}

// activator returns a device function that applies an activation.Kind.
func activator[V float[V]](b *builder) func(x V, kind u32) V {
	return kernel.Func(b, "activate", func(x V, kind u32) V {
		y := kernel.NewVar(kernel.Select(kind.EqK(int(activation.ReLU)), relu(b, x), x))
		b.If(kind.EqK(int(activation.Sigmoid)), func() { y.Set(sigmoid(b, x)) })
		return y.Get()
	})
}
