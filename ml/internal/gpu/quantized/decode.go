// Package quantized holds the GPU kernels for quantised weights, one of each
// kind for each format of package quant. The comment on a kernel lists its arguments.
package quantized

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

type (
	u32     = kernel.U32
	i32     = kernel.I32
	f32     = kernel.F32
	builder = kernel.Builder
)

const groupSize = 128

// Family is a kernel for each format.
type Family map[*quant.Format]*kernel.Kernel

// Kernels lists the family's kernels.
func (f Family) Kernels() []*kernel.Kernel {
	var list []*kernel.Kernel
	for _, format := range quant.Formats {
		if f[format] != nil {
			list = append(list, f[format])
		}
	}
	return list
}

func family(name string, body func(*builder, *quant.Format)) Family {
	return familyOf(quant.Formats, name, body)
}

func familyOf(formats []*quant.Format, name string, body func(*builder, *quant.Format)) Family {
	kernels := Family{}
	for _, f := range formats {
		kernels[f] = kernel.New(name+"_"+f.Name, groupSize, func(b *builder) { body(b, f) })
	}
	return kernels
}

func param(b *builder) u32 { return kernel.Param[u32](b) }

func ceilDiv(n u32, by int) u32 { return n.AddK(by - 1).DivK(by) }

// Decode takes y [rows, k], the weights, the row for each of y's, and the parameters
// rows, k, the bytes in a row of weights, and whether to use the list of rows. It
// needs a thread for each quant.Group of each row.
var Decode = family("dequantize", func(b *builder, f *quant.Format) {
	y, w := kernel.Buffer(b, kernel.Float32), kernel.Buffer(b, kernel.Uint32)
	list := kernel.Buffer(b, kernel.Uint32)
	rows, k, rowBytes, listed := param(b), param(b), param(b), param(b)

	runs := ceilDiv(k, quant.Group)
	position, g := b.GlobalID().Div(runs), b.GlobalID().Rem(runs)
	b.If(position.Ge(rows), b.Return)
	row := kernel.NewVar(position)
	b.If(listed.NeK(0), func() { row.Set(list.Load(position)) })
	matrix, out := weights{b, f, w, rowBytes}, prim.Matrix[f32]{Array: y, Start: b.U32(0), Rows: rows, Cols: k}.Row(position)
	decoded, scale := matrix.load(row.Get(), g)(), matrix.rowScale(row.Get())
	for n, word := range decoded.codes {
		values := make([]f32, 4)
		for i := range values {
			values[i] = decoded.steps[n*len(decoded.steps)/groupWords].Mul(scale).Mul(codeAt(word, i))
			if offsets := decoded.offsets; offsets != nil {
				values[i] = values[i].Sub(offsets[n*len(offsets)/groupWords])
			}
		}
		out.Store(b, g.MulK(quant.Group).AddK(4*n), values)
	}
})
