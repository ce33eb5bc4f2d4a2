package gpu

import (
	"fmt"
	"hash/fnv"
	"sync"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// Chain is some elementwise ops on floats, as one. Its values are its inputs, and then each link's result.
type Chain struct {
	DType   array.DType
	Repeats []bool // for each input, whether it is broadcast
	Links   []Link
	Outputs []int // which values
}

// Link is one op of a Chain.
type Link struct {
	Formula *formula.Formula
	A, B    int // values; B is -1 for a scalar of the launch's
}

var chains sync.Map // by description

// Kernel returns the chain's kernel, which has a thread for each MapWidth elements. It takes the
// outputs, the inputs, the number of elements, and then for each input that repeats how often
// each of its elements does and their number, and for each link with a scalar a prim.Scalar.
func (c Chain) Kernel() *kernel.Kernel {
	description := fmt.Sprint(c.DType, c.Repeats, c.Outputs)
	for _, l := range c.Links {
		description += fmt.Sprint(l.Formula.Steps, l.A, l.B)
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(description)) // it cannot fail
	family := prim.Floats(fmt.Sprintf("fused_%08x", hash.Sum32()), fuse[float32](c), fuse[float64](c))
	k, _ := chains.LoadOrStore(description, family[c.DType])
	return k.(*kernel.Kernel)
}

func fuse[T prim.Precision](c Chain) func(*builder, kernel.Elem[kernel.Float[T]]) {
	type float = kernel.Float[T]
	return func(b *builder, e kernel.Elem[float]) {
		buffers := make([]*kernel.Array[float], len(c.Outputs)+len(c.Repeats))
		for i := range buffers {
			buffers[i] = kernel.Buffer(b, e)
		}
		n, at := prim.Param(b), b.GlobalID().MulK(MapWidth)
		b.If(at.Ge(n), b.Return)
		var values [][]float
		for i, repeats := range c.Repeats {
			x := buffers[len(c.Outputs)+i]
			if !repeats {
				values = append(values, x.Prefix(n).LoadN(at, MapWidth))
				continue
			}
			run, length := prim.Param(b), prim.Param(b)
			index, within := kernel.NewVar(at.Div(run).Rem(length)), kernel.NewVar(at.Rem(run))
			values = append(values, lanewise(func(int) float {
				v, ends := x.Load(index.Get()), within.Get().AddK(1).Eq(run)
				next := index.Get().Add(kernel.Convert[u32](ends))
				index.Set(kernel.Select(next.Eq(length), b.U32(0), next))
				within.Set(kernel.Select(ends, b.U32(0), within.Get().AddK(1)))
				return v
			}))
		}
		for _, l := range c.Links {
			var second []float
			if l.B >= 0 {
				second = values[l.B]
			} else {
				scalar := prim.ScalarParam[T](b)
				second = lanewise(func(int) float { return scalar })
			}
			values = append(values, lanewise(func(j int) float { return asStored(e, prim.Evaluate(b, l.Formula, values[l.A][j], second[j])) }))
		}
		for i, value := range c.Outputs {
			buffers[i].Prefix(n).StoreN(at, values[value])
		}
	}
}

// asStored returns x as it would be after a store and a load.
func asStored[V kernel.Number](e kernel.Elem[V], x V) V {
	if e.Size() > 2 {
		return x
	}
	half, single := any(e).(kernel.Elem[kernel.F32]), any(x).(kernel.F32)
	rounded, _ := kernel.UnpackHalves(half, kernel.PackHalves(half, single, single))
	return any(rounded).(V)
}
