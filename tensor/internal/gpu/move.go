package gpu

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// Movers is a kernel that only moves bits, for units of each size in bytes. It counts in those units.
type Movers map[int]*kernel.Kernel

// Kernels lists them.
func (m Movers) Kernels() []*kernel.Kernel { return prim.KernelsOf(m) }

// WidestUnit returns the most bytes that a thread can move at once, of those that divide some counts of elements of a size.
func WidestUnit(size int, counts ...int) int {
	bits := prim.VectorBytes
	for _, n := range counts {
		bits |= n * size
	}
	return bits & -bits
}

// unit is so many elements, which move together.
type unit struct {
	elem kernel.Elem[u32]
	n    int
}

func (u unit) load(a *kernel.Array[u32], i u32) []u32          { return a.LoadN(i.MulK(u.n), u.n) }
func (u unit) store(a *kernel.Array[u32], i u32, values []u32) { a.StoreN(i.MulK(u.n), values) }

// movers returns the kernels of a body, for units of up to so many bytes.
func movers(name string, widest int, body func(*builder, unit)) Movers {
	m := Movers{}
	for _, u := range []unit{{kernel.Uint8, 1}, {kernel.Uint16, 1}, {kernel.Uint32, 1}, {kernel.Uint32, 2}, {kernel.Uint32, 4}} {
		if bytes := u.n * u.elem.Size(); bytes <= widest {
			m[bytes] = kernel.New(fmt.Sprintf("%s_%d", name, 8*bytes), prim.GroupSize, func(b *builder) { body(b, u) })
		}
	}
	return m
}

// CopyStrided takes y, x, the number of units, where the first lies in x and in y, and a
// walk of the two, with a thread for each unit.
var CopyStrided = movers("copy_strided", prim.VectorBytes, func(b *builder, u unit) {
	y, x := kernel.Buffer(b, u.elem), kernel.Buffer(b, u.elem)
	n, xStart, yStart, walk := prim.Param(b), prim.Param(b), prim.Param(b), kernel.Args[prim.WalkArgs[u32]](b)
	prim.EachThread(b, n, func(i u32) {
		from, to := prim.Offsets(b, walk, i)
		u.store(y, yStart.Add(to), u.load(x, xStart.Add(from)))
	})
})

// CopyWords has the kernels for one copy, two, and so on. For each copy, one takes y, x and
// their number of words. It has a thread for each MapWidth of the longest.
var CopyWords = []*kernel.Kernel{copyWords(1), copyWords(2), copyWords(3), copyWords(4)}

func copyWords(copies int) *kernel.Kernel {
	return kernel.New(fmt.Sprint("copy_words_", copies), prim.GroupSize, func(b *builder) {
		for range copies {
			y, x, n := prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b)
			eachChunk(b, n, func(at u32) { y.Prefix(n).StoreN(at, x.Prefix(n).LoadN(at, MapWidth)) })
		}
	})
}
