package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// PadMode says what padding holds.
type PadMode string

// The modes, with NumPy's names. For 1 2 3, padded by two before it:
const (
	PadConstant PadMode = "constant" // v v 1 2 3
	PadReflect  PadMode = "reflect"  // 3 2 1 2 3; padding is shorter than the axis
	PadEdge     PadMode = "edge"     // 1 1 1 2 3
	PadWrap     PadMode = "wrap"     // 2 3 1 2 3; padding is no longer than the axis
)

// PadOptions is what [Session.Pad] adds. The zero value adds zeros.
type PadOptions struct {
	Mode  PadMode
	Value float64 // of PadConstant, converted as by [Session.Cast]
}

// Pad returns x, of any type, with so many more elements before and after it along each
// of its last len(before) axes.
func (s *Session) Pad(x *Tensor, before, after []int, o PadOptions) *Tensor {
	return s.Apply(padOp, Attrs{"before": before, "after": after, "mode": string(cmp.Or(o.Mode, PadConstant)), "value": o.Value}, x)
}

var padOp = MustRegister(&Op{
	Name: "pad", Doc: "x with more elements before and after it along its last axes; mode is constant, reflect, edge or wrap",
	Inputs: oneInput, Outputs: []string{"y"},
	Attrs: []Attr{
		{Name: "before", Default: []int{}, Required: true}, {Name: "after", Default: []int{}, Required: true},
		{Name: "mode", Default: string(PadConstant)}, {Name: "value", Default: 0.0},
	},
	Shape: padShape,
	Reference: func(c *Call) error {
		x, y := c.In[0], c.Out[0]
		for i := range y.Len() {
			from, rest, inside := 0, i, true
			for axis, n := range slices.Backward(y.Shape) {
				place := paddingOf(c.Attrs, x.Shape, axis).source(rest % n)
				from, rest, inside = from+place*ints.Product(x.Shape[axis+1:]), rest/n, inside && place >= 0
			}
			if inside {
				copyElement(y, i, x, from)
			} else {
				array.SetFloat(y, i, c.Attrs.Float("value"))
			}
		}
		return nil
	},
	CPU: func(c *Call) error {
		sources := []Array{c.In[0], scalarArray(c.In[0].DType, c.Attrs.Float("value"))}
		y := c.Out[0]
		if y.Len() <= elementGrain {
			eachPadCopy(c.Attrs, y.Shape, c.In[0].Shape, func(source int, plan layout.Copy) { copyOnCPU(c, y, sources[source], plan) })
			return nil
		}
		var plans [2][]layout.Copy
		eachPadCopy(c.Attrs, y.Shape, c.In[0].Shape, func(source int, plan layout.Copy) { plans[source] = append(plans[source], plan) })
		// The same share of each copy lies in about the same rows, which are then written while they are in the cache.
		parts := ints.CeilDiv(y.Len(), elementGrain/2)
		c.ParallelFor(parts, 1, func(_, part, _ int) {
			for source, list := range plans {
				for i := range list {
					n := list[i].Len()
					cut := func(part int) int { return n/parts*part + n%parts*part/parts }
					copyRange(&list[i], y, sources[source], cut(part), cut(part+1))
				}
			}
		})
		return nil
	},
	GPU: func(c *GPUCall) error {
		sources := []Buffer{c.In[0], c.Table(scalarArray(c.In[0].DType, c.Attrs.Float("value")))}
		eachPadCopy(c.Attrs, c.Out[0].Shape, c.In[0].Shape, func(source int, plan layout.Copy) { copyOnGPU(c, c.Out[0], sources[source], plan) })
		return nil
	},
	Kernels:  gpu.CopyStrided.Kernels(),
	Gradient: inFloat32If(func(b *Backward) bool { return PadMode(b.Attrs.Text("mode")) != PadConstant }, padGradient),
	Cases:    padCases,
})

// padding is what is added to one axis of n places.
type padding struct {
	mode             PadMode
	before, n, after int
}

func paddingOf(attrs Attrs, shape []int, axis int) padding {
	p, before := padding{mode: PadMode(attrs.Text("mode")), n: shape[axis]}, attrs.Ints("before")
	if own := axis + len(before) - len(shape); own >= 0 {
		p.before, p.after = before[own], attrs.Ints("after")[own]
	}
	return p
}

// source is the definition: the place of x that a place of the result holds, or -1.
func (p padding) source(place int) int {
	place -= p.before
	switch {
	case place >= 0 && place < p.n:
		return place
	case p.mode == PadEdge:
		return max(0, min(place, p.n-1))
	case p.mode == PadWrap:
		return (place + p.n) % p.n
	case p.mode == PadReflect && place < 0:
		return -place
	case p.mode == PadReflect:
		return 2*(p.n-1) - place
	}
	return -1
}

// stretches returns the copies of x along the axis, with x itself first.
func (p padding) stretches(space *[3]stretch) []stretch {
	space[0] = stretch{step: 1, to: p.before, n: p.n}
	all := space[:1]
	for _, s := range []stretch{{n: p.before}, {to: p.before + p.n, n: p.after}} {
		if s.n > 0 && p.mode != PadConstant {
			s.from, s.step = p.source(s.to), int(truth(p.mode == PadWrap))-int(truth(p.mode == PadReflect))
			all = append(all, s)
		}
	}
	return all
}

func padShape(plan *Plan) error {
	x, before, after := plan.In[0], plan.Attrs.Ints("before"), plan.Attrs.Ints("after")
	if len(before) != len(after) || len(before) > len(x.Shape) {
		return fmt.Errorf("got before %v and after %v, want as many of each, and at most one for each axis of %v: %w", before, after, x.Shape, ErrArgument)
	}
	modes, mode := []PadMode{PadConstant, PadReflect, PadEdge, PadWrap}, PadMode(plan.Attrs.Text("mode"))
	if !slices.Contains(modes, mode) {
		return fmt.Errorf("mode: got %q, want one of %q: %w", mode, modes, ErrArgument)
	}
	shape := make([]int, len(x.Shape))
	for axis := range shape {
		p, most := paddingOf(plan.Attrs, x.Shape, axis), array.MaxBytes
		if mode == PadReflect || mode == PadWrap || mode == PadEdge && p.n == 0 {
			most = max(0, p.n-int(truth(mode == PadReflect)))
		}
		if min(p.before, p.after) < 0 || max(p.before, p.after) > most {
			return fmt.Errorf("got %s padding of %d and %d for axis %d of %v, want from 0 to %d: %w", mode, p.before, p.after, axis, x.Shape, most, ErrArgument)
		}
		shape[axis] = p.before + p.n + p.after
	}
	plan.Output(x.DType, shape...)
	return nil
}

// eachPadCopy visits the copies that fill the result: from x, which is source 0, or from the one constant.
func eachPadCopy(attrs Attrs, padded, shape []int, visit func(source int, plan layout.Copy)) {
	var paddings [MaxRank]padding
	for axis := range shape {
		paddings[axis] = paddingOf(attrs, shape, axis)
	}
	chosen := make([]stretch, MaxRank)[:len(shape)]
	var choose func(axis int)
	choose = func(axis int) {
		if axis == len(shape) {
			visit(0, copyOf(padded, shape, chosen))
			return
		}
		for _, chosen[axis] = range paddings[axis].stretches(new([3]stretch)) {
			choose(axis + 1)
		}
	}
	choose(0)
	if PadMode(attrs.Text("mode")) != PadConstant {
		return
	}
	for axis, n := range padded {
		chosen[axis] = stretch{n: n}
	}
	for axis := range shape {
		p := paddings[axis]
		for _, border := range []stretch{{n: p.before}, {to: p.before + p.n, n: p.after}} {
			chosen[axis] = border
			visit(1, copyOf(padded, shape, chosen))
		}
		chosen[axis] = stretch{to: p.before, n: p.n}
	}
}

func padGradient(b *Backward) []*Tensor {
	s, grad, shape := b.Session, b.Grad[0], b.In[0].shape()
	for axis := range shape {
		switch p := paddingOf(b.Attrs, shape, axis); {
		case p.before+p.after == 0:
		case p.mode == PadConstant:
			grad = s.Slice(grad, axis, p.before, p.before+p.n)
		default:
			sources := make([]int64, grad.Dim(axis))
			for i := range sources {
				sources[i] = int64(p.source(i))
			}
			grad = s.ScatterAdd(s.Zeros(withAxis(grad.shape(), axis, p.n), grad.DType()), FromSlice(s, sources), grad, axis)
		}
	}
	return []*Tensor{grad}
}

func padCases() []Case {
	pad := func(dtype DType, mode PadMode, before, after []int, shape ...int) Case {
		return randomCase(Attrs{"before": before, "after": after, "mode": string(mode), "value": 2.5}, dtype, shape)
	}
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, pad(dtype, PadConstant, []int{1, 0}, []int{2, 3}, 2, 3, 5))
	}
	for _, mode := range []PadMode{PadConstant, PadReflect, PadEdge, PadWrap} {
		cases = append(cases, smooth(pad(Float32, mode, []int{2, 0, 1}, []int{1, 0, 3}, 2, 3, 2, 4)), pad(Int8, mode, []int{40}, []int{7}, 9, 41))
	}
	one := []int{1}
	return append(cases,
		smooth(pad(BFloat16, PadEdge, []int{9}, one, 2, 3)), pad(Float32, PadConstant, one, one, 2, 0), pad(Float32, PadEdge, one, one, 0, 2),
		pad(Float32, PadReflect, []int{1, 1}, []int{1, 1}, 190, 190), pad(Float32, PadConstant, nil, nil),
		refused(ErrArgument, pad(Float32, PadReflect, one, one, 1)), refused(ErrArgument, pad(Float32, PadEdge, one, one, 0)),
		refused(ErrArgument, pad(Float32, PadConstant, []int{-1}, one, 3)), refused(ErrArgument, pad(Float32, "mirror", one, one, 3)),
		timed(pad(Float32, PadConstant, []int{1, 1}, []int{1, 1}, 64, 256, 256)))
}
