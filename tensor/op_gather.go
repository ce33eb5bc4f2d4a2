package tensor

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Gather returns the slices of x at some indices along an axis, as NumPy's take
// does: the indices' shape takes the place of that axis. Indices are Int32 or
// Int64, and one that is not from 0 up to the axis's length is an error.
//
// That check is done once for each tensor, and waits for a GPU that holds it.
func (s *Session) Gather(x, indices *Tensor, axis int) *Tensor {
	return s.Apply(gatherOp, Attrs{"axis": axis}, x, indices)
}

// GatherAlong is [Session.Gather] with indices of their own for each line along
// the axis, as NumPy's take_along_axis: they have x's shape but for that axis,
// and so does the result.
func (s *Session) GatherAlong(x, indices *Tensor, axis int) *Tensor {
	return s.Apply(gatherOp, Attrs{"axis": axis, "along": true}, x, indices)
}

// ScatterAdd returns x with each update added at the place that [Session.Gather]
// would take it from. Updates to one place are added in their order, so the
// result is the same on every run. x is numeric.
func (s *Session) ScatterAdd(x, indices, updates *Tensor, axis int) *Tensor {
	return s.Apply(scatterAddOp, Attrs{"axis": axis}, x, indices, updates)
}

// ScatterAddAlong is [Session.ScatterAdd] for the places of [Session.GatherAlong].
func (s *Session) ScatterAddAlong(x, indices, updates *Tensor, axis int) *Tensor {
	return s.Apply(scatterAddOp, Attrs{"axis": axis, "along": true}, x, indices, updates)
}

var gatherOp, scatterAddOp *Op

func init() {
	attrs := []Attr{{Name: "axis", Default: 0}, {Name: "along", Default: false}}
	gatherOp = MustRegister(&Op{
		Name: "gather", Doc: "x at indices along an axis",
		Inputs: []string{"x", "indices"}, Outputs: []string{"y"}, Attrs: attrs,
		Shape: func(p *Plan) error {
			shape, err := selectedShape(p)
			p.Output(p.In[0].DType, shape...)
			return err
		},
		Reference: func(c *Call) error {
			eachSelected(c, func(selected, source int) { copyElement(c.Out[0], selected, c.In[0], source) })
			return nil
		},
		CPU: gatherOnCPU, GPU: gatherOnGPU,
		Kernels: append(gpu.Gather.Kernels(), prim.CheckIndices),
		Gradient: func(b *Backward) []*Tensor {
			zeros := b.Session.Zeros(b.In[0].shape(), b.In[0].DType())
			return []*Tensor{b.Session.Apply(scatterAddOp, b.Attrs, zeros, b.In[1], b.Grad[0])}
		},
		Cases: func() []Case { return selectionCases(array.DTypes, false) },
	})

	scatterAddOp = MustRegister(&Op{
		Name: "scatter_add", Doc: "x with updates added at indices along an axis",
		Inputs: []string{"x", "indices", "updates"}, Outputs: []string{"y"}, Attrs: attrs,
		Shape: func(p *Plan) error {
			shape, err := selectedShape(p)
			p.Output(p.In[0].DType, p.In[0].Shape...)
			return cmp.Or(err, p.WantDType(0, numberDTypes...), p.Want(2, p.In[0].DType, shape...))
		},
		Reference: func(c *Call) error {
			y, updates := c.Out[0], c.In[2]
			copy(y.Data, c.In[0].Data)
			eachSelected(c, func(selected, to int) {
				if y.DType.IsFloat() {
					array.SetFloat(y, to, array.FloatAt(y, to)+array.FloatAt(updates, selected))
				} else {
					array.SetInteger(y, to, array.IntegerAt(y, to)+array.IntegerAt(updates, selected))
				}
			})
			return nil
		},
		Bound: scatterAddBound, CPU: scatterAddOnCPU, GPU: scatterAddOnGPU,
		Kernels: prim.SorterKernels(append(gpu.ScatterAdd.Kernels(), prim.CheckIndices, gpu.SelectionKeys)...),
		Gradient: func(b *Backward) []*Tensor {
			return []*Tensor{b.Grad[0], nil, b.Session.Apply(gatherOp, b.Attrs, b.Grad[0], b.In[1])}
		},
		Cases: func() []Case { return selectionCases(numberDTypes, true) },
	})
}

// selectedShape checks x and the indices, and returns the shape of what they select.
func selectedShape(p *Plan) ([]int, error) {
	x, indices, axis := p.In[0], p.In[1], p.Attrs.Int("axis")
	if err := cmp.Or(checkAxis("axis", axis, len(x.Shape)), p.WantDType(1, Int32, Int64)); err != nil {
		return nil, err
	}
	if viewAround(x.Shape, axis).n == 0 && indices.Len() > 0 {
		return nil, fmt.Errorf("indices: got %d, and axis %d of %v is empty: %w", indices.Len(), axis, x.Shape, ErrArgument)
	}
	p.Require(1, IndicesBelow(viewAround(x.Shape, axis).n))
	if p.Attrs.Bool("along") {
		return indices.Shape, p.Want(1, indices.DType, withAxis(x.Shape, axis, Dynamic)...)
	}
	return withAxis(x.Shape, axis, indices.Shape...), nil
}

// selection is k places in each line of a view: the same k, unless along is set.
type selection struct {
	axisView
	k     int
	along bool
}

func selectionOf(attrs Attrs, x, indices Spec) selection {
	s := selection{viewAround(x.Shape, attrs.Int("axis")), indices.Len(), attrs.Bool("along")}
	if s.along {
		s.k = viewAround(indices.Shape, attrs.Int("axis")).n
	}
	return s
}

// eachSelected is the definition: it visits each selected element, with its place in x.
func eachSelected(c *Call, visit func(selected, source int)) {
	s, indices := selectionOf(c.Attrs, c.In[0].Spec, c.In[1].Spec), c.In[1]
	for at := range s.outer * s.k * s.inner {
		which := at / s.inner % s.k
		if s.along {
			which = at
		}
		visit(at, s.at(at/s.inner/s.k, int(array.IntegerAt(indices, which)), at%s.inner))
	}
}

// scatterAddBound allows each addition to round the magnitude of its place's terms.
func scatterAddBound(c *Call, unit float64) error {
	y := Elements[float64](c.Out[0])
	if y == nil {
		return nil
	}
	terms := make([]float64, len(y))
	for i, x := range Elements[float64](c.In[0]) {
		y[i] = math.Abs(x)
	}
	eachSelected(c, func(selected, to int) {
		y[to], terms[to] = y[to]+math.Abs(array.FloatAt(c.In[2], selected)), terms[to]+1
	})
	for i := range y {
		y[i] *= terms[i] * unit
	}
	return nil
}

func gatherOnGPU(c *GPUCall) error {
	x, indices, y := c.In[0], c.In[1], c.Out[0]
	s, words := selectionOf(c.Attrs, x.Spec, indices.Spec), indices.DType.Size()/4
	size := y.DType.Size()
	unit := size
	if !s.along {
		unit = gpu.WidestUnit(size, s.inner)
	}
	c.LaunchThreads(gpu.Gather[unit], y.Len()*size/unit, y, x, indices, y.Len()*size/unit, s.n, s.k, s.inner*size/unit, s.along, words)
	return nil
}

// scatterAddOnGPU sorts the indices, so that it needs no atomics.
func scatterAddOnGPU(c *GPUCall) error {
	s, words := selectionOf(c.Attrs, c.In[0].Spec, c.In[1].Spec), c.In[1].DType.Size()/4
	y, count := c.Out[0], c.In[1].Len()
	keyed, summed := selection{axisView{1, s.n, 1}, s.k, false}, s
	if s.along { // each element has its own index, so x is one long line
		keyed, summed = s, selection{axisView{1, y.Len(), 1}, count, false}
	}
	rows := c.Scratch(Uint32, count)
	keys := rows
	if count > 0 {
		sorter := prim.QueueOn(c).NewSorter(rows, count, bits.Len(uint(summed.n)))
		c.LaunchThreads(gpu.SelectionKeys, count, sorter.Keys, c.In[1], count, keyed.n, keyed.k, keyed.inner, keyed.along, words)
		sorter.Sort(bits.Len(uint(summed.n)))
		keys = sorter.Keys
	}
	c.LaunchThreads(gpu.ScatterAdd[y.DType], y.Len(), y, c.In[0], c.In[2], keys, rows, y.Len(), count, summed.n, summed.k, summed.inner)
	return nil
}

func selectionCases(dtypes []DType, scatter bool) []Case {
	pick := func(dtype, indexType DType, shape []int, axis int, along bool, indexShape ...int) Case {
		name := fmt.Sprintf("%v %v at %v %v axis:%d along:%v", dtype, shape, indexType, indexShape, axis, along)
		return Case{Name: name, Attrs: Attrs{"axis": axis, "along": along}, Inputs: func(r *rand.Rand) []Array {
			inputs := []Array{RandomArray(r, dtype, shape...), RandomArray(r, indexType, indexShape...)}
			for i := range inputs[1].Len() {
				array.SetInteger(inputs[1], i, r.Int64N(int64(max(1, viewAround(shape, axis).n))))
			}
			switch {
			case scatter && along:
				inputs = append(inputs, RandomArray(r, dtype, indexShape...))
			case scatter:
				inputs = append(inputs, RandomArray(r, dtype, withAxis(shape, axis, indexShape...)...))
			}
			return inputs
		}}
	}
	outOfRange := func(indexType DType, index int64, width int) Case {
		c := pick(Float32, indexType, []int{4, width}, 0, false, 5)
		return Case{Name: fmt.Sprint(c.Name, " with the index ", index), Attrs: c.Attrs, Err: ErrArgument, Inputs: func(r *rand.Rand) []Array {
			inputs := c.Inputs(r)
			array.SetInteger(inputs[1], 3, index)
			return inputs
		}}
	}
	var cases []Case
	for _, dtype := range dtypes {
		cases = append(cases, pick(dtype, Int32, []int{2, 5, 3}, 1, false, 2, 4), pick(dtype, Int64, []int{2, 5, 3}, -2, true, 2, 7, 3))
	}
	return slices.Concat(cases, []Case{
		smooth(pick(Float32, Int64, []int{5, 17}, 0, false, 9)), smooth(pick(Float32, Int32, []int{6, 4}, -1, true, 6, 1)),
		pick(Float32, Int32, []int{1}, 0, false), pick(Float32, Int32, []int{4, 3}, 0, false, 0), pick(Float32, Int32, []int{4, 0}, 0, false, 2),
		pick(Float32, Int32, []int{300, 33}, 0, false, 1100), pick(Float16, Int32, []int{70, 9}, 1, true, 70, 500),
		pick(Uint16, Int64, []int{1500, 3}, 1, false, 3), pick(Int8, Int32, []int{50, 4, 5}, 1, false, 2),
		outOfRange(Int32, 4, 3), outOfRange(Int32, -1, 3), outOfRange(Int64, 1<<32, 3), outOfRange(Int32, 4, 0),
		refused(ErrArgument, pick(Float32, Int32, []int{0, 3}, 0, false, 1)),
		refused(ErrShape, pick(Float32, Int32, []int{4, 3}, 0, true, 4, 2)),
		refused(ErrDType, pick(Float32, Uint8, []int{4, 3}, 0, false, 2)),
		timed(pick(Float32, Int32, []int{32000, 256}, 0, false, 16384)),
	})
}
