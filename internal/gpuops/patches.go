package gpuops

import "github.com/kiln/kiln/kernel"

// These take y, x, the number of elements of y, and for the rows and then the
// columns of an image: its length, the windows' size, stride, dilation and
// padding, and how many windows there are. Images are [planes, height, width],
// and patches [planes, taps, windows]. There is a thread for each element of y.
var (
	// Unfold makes patches of images. It also takes what the padding holds.
	Unfold = floats("unfold", unfold[kernel.F32], unfold[kernel.F64])
	// AddPatches makes images that are the sums of patches.
	AddPatches = floats("add_patches", addPatches[kernel.F32], addPatches[kernel.F64])
)

type sliding struct{ length, size, stride, dilation, padding, windows u32 }

func slidingParams(b *builder) sliding {
	return sliding{param(b), param(b), param(b), param(b), param(b), param(b)}
}

// reads wraps to beyond length in the padding before the image.
func (s sliding) reads(window, tap u32) u32 {
	return window.Mul(s.stride).Add(tap.Mul(s.dilation)).Sub(s.padding)
}

// eachWindow visits the taps and windows that read a place.
func (s sliding) eachWindow(b *builder, place u32, visit func(tap, window u32)) {
	b.For(s.size, func(tap u32) {
		window := place.Add(s.padding).Sub(tap.Mul(s.dilation)).Div(s.stride)
		b.If(window.Lt(s.windows).And(s.reads(window, tap).Eq(place)), func() { visit(tap, window) })
	})
}

func unfold[V kernel.Number](b *builder, e kernel.Elem[V]) {
	y, x, total, rows, cols := kernel.Buffer(b, e), kernel.Buffer(b, e), param(b), slidingParams(b), slidingParams(b)
	fill := kernel.Convert[V](kernel.Param[kernel.F32](b))
	eachThread(b, total, func(i u32) {
		rest := i
		next := func(n u32) u32 {
			digit := rest.Rem(n)
			rest = rest.Div(n)
			return digit
		}
		across, down, colTap, rowTap := next(cols.windows), next(rows.windows), next(cols.size), next(rows.size)
		r, c := rows.reads(down, rowTap), cols.reads(across, colTap)
		y.Store(i, loadOr(b, r.Lt(rows.length).And(c.Lt(cols.length)), x, rest.Mul(rows.length).Add(r).Mul(cols.length).Add(c), fill))
	})
}

func addPatches[V number[V]](b *builder, e kernel.Elem[V]) {
	y, x, total, rows, cols := kernel.Buffer(b, e), kernel.Buffer(b, e), param(b), slidingParams(b), slidingParams(b)
	eachThread(b, total, func(i u32) {
		sum, line := kernel.NewVar(kernel.Const[V](b, 0)), i.Div(cols.length)
		rows.eachWindow(b, line.Rem(rows.length), func(rowTap, down u32) {
			cols.eachWindow(b, i.Rem(cols.length), func(colTap, across u32) {
				tap := line.Div(rows.length).Mul(rows.size).Add(rowTap).Mul(cols.size).Add(colTap)
				sum.Set(sum.Get().Add(x.Load(tap.Mul(rows.windows).Add(down).Mul(cols.windows).Add(across))))
			})
		})
		y.Store(i, sum.Get())
	})
}
