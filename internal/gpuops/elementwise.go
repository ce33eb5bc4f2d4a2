package gpuops

import "github.com/kiln/kiln/kernel"

var (
	// ReLU and Sigmoid take y, x and the number of vectors, with a thread for each.
	ReLU    = floats("relu", unary(relu[kernel.F32]), unary(relu[kernel.F64]))
	Sigmoid = floats("sigmoid", unary(sigmoid[kernel.F32]), unary(sigmoid[kernel.F64]))

	// Add takes y, a, b and the number of vectors, with a thread for each.
	Add = floats("add", add[kernel.F32], add[kernel.F64]).withIntegers("add", add[u32], add[kernel.U64])
	// AddStrided takes y, a, b, the number of elements and a walk, with a thread for each element.
	AddStrided = floats("add_strided", addStrided[kernel.F32], addStrided[kernel.F64]).
			withIntegers("add_strided", addStrided[u32], addStrided[kernel.U64])
)

// Fill takes y, the number of vectors and two words to repeat, with a thread for each vector.
var Fill = kernel.New("fill", GroupSize, func(b *builder) {
	y := kernel.Buffer(b, kernel.Uint32)
	vectors, low, high := param(b), param(b), param(b)
	eachThread(b, vectors, func(i u32) { y.StoreN(i.MulK(4), []u32{low, high, low, high}) })
})

func relu[V float[V]](b *builder, x V) V {
	return kernel.Select(x.GtK(0).Or(x.IsNaN()), x, kernel.Const[V](b, 0))
}

func sigmoid[V float[V]](b *builder, x V) V {
	t := x.Abs().Neg().Exp() // at most 1, so nothing overflows
	y := kernel.Select(x.LtK(0), t, kernel.Const[V](b, 1)).Div(t.AddK(1))
	return kernel.Select(x.IsNaN(), x, y)
}

func unary[V kernel.Number](f func(*builder, V) V) func(*builder, kernel.Elem[V]) {
	return func(b *builder, e kernel.Elem[V]) {
		y, x := kernel.Buffer(b, e), kernel.Buffer(b, e)
		width := VectorBytes / e.Size()
		eachThread(b, param(b), func(i u32) {
			values := x.LoadN(i.MulK(width), width)
			for j, v := range values {
				values[j] = f(b, v)
			}
			y.StoreN(i.MulK(width), values)
		})
	}
}

func add[V number[V]](b *builder, e kernel.Elem[V]) {
	y, left, right := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	width := VectorBytes / e.Size()
	eachThread(b, param(b), func(i u32) {
		sums := left.LoadN(i.MulK(width), width)
		for j, v := range right.LoadN(i.MulK(width), width) {
			sums[j] = sums[j].Add(v)
		}
		y.StoreN(i.MulK(width), sums)
	})
}

func addStrided[V number[V]](b *builder, e kernel.Elem[V]) {
	y, left, right := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	n, offsets := param(b), walk(b)
	eachThread(b, n, func(i u32) {
		l, r := offsets(i)
		y.Store(i, left.Load(l).Add(right.Load(r)))
	})
}
