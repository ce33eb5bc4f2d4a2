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
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Sort returns x in ascending or descending order along an axis, which counts
// from the end if negative, and as [Int32] the index that each element had.
// Equal elements keep their order, and NaN is greater than any number.
func (s *Session) Sort(x *Tensor, axis int, descending bool) (values, indices *Tensor) {
	return pair(s.Run(sortOp, Attrs{"axis": axis, "descending": descending}, x))
}

// TopK is the first k of a descending [Session.Sort], for k up to the axis's length.
func (s *Session) TopK(x *Tensor, k, axis int) (values, indices *Tensor) {
	return pair(s.Run(topKOp, Attrs{"axis": axis, "k": k}, x))
}

func pair(outputs []*Tensor, err error) (first, second *Tensor) {
	if err != nil {
		return Failed(err), Failed(err)
	}
	return outputs[0], outputs[1]
}

var (
	sortAxis, sortDescending = Attr{Name: "axis", Default: -1}, Attr{Name: "descending", Default: false}

	argSortOp = MustRegister(&Op{
		Name: "argsort", Doc: "the indices that sort x along an axis; with k of 0 or more, the first k of them",
		Inputs: []string{"x"}, Outputs: []string{"indices"}, Attrs: []Attr{sortAxis, sortDescending, {Name: "k", Default: -1}},
		Shape:     func(p *Plan) error { return sortShape(p, Int32) },
		Reference: sortReference,
		CPU:       sortOnCPU,
		GPU:       argSortOnGPU, Cases: argSortCases,
		Kernels: prim.SorterKernels(slices.Concat(gpu.ValueKeys.Kernels(), gpu.SelectValues.Kernels(), kernels(gpu.SelectCandidates, gpu.LineKeys, gpu.FirstOfLines))...),
	})
	sortOp = sortWithValues("sort", "x sorted along an axis, and the index that each element had", sortDescending, true)
	topKOp = sortWithValues("top_k", "the k greatest elements along an axis, and their indices", Attr{Name: "k", Default: 0, Required: true}, 2)
)

// sortWithValues registers argsort followed by a gather, with one attribute of
// its own, which its cases set to example.
func sortWithValues(name, doc string, own Attr, example any) *Op {
	return MustRegister(&Op{
		Name: name, Doc: doc, Inputs: []string{"x"}, Outputs: []string{"values", "indices"}, Attrs: []Attr{sortAxis, own},
		Shape: func(p *Plan) error {
			if k := p.Attrs.Int("k"); k < 0 {
				return fmt.Errorf("k: got %d, want 0 or more: %w", k, ErrArgument)
			}
			return sortShape(p, p.In[0].DType, Int32)
		},
		Reference: sortReference, CPU: sortOnCPU,
		Compose: func(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error) {
			order := sortingOf(attrs, in[0].shape())
			indices := s.Apply(argSortOp, Attrs{"axis": attrs["axis"], "descending": order.descending, "k": order.k}, in[0])
			return []*Tensor{s.GatherAlong(in[0], indices, attrs.Int("axis")), indices}, nil
		},
		Cases: func() []Case {
			attrs := Attrs{own.Name: example}
			cases := []Case{
				smooth(randomCase(attrs, Float32, []int{3, 7})), randomCase(Attrs{own.Name: example, "axis": 0}, Float32, []int{40, 60}),
				randomCase(attrs, Float32, []int{0, 3}), randomCase(attrs, Float32, []int{300, 20}), timed(randomCase(attrs, Float32, []int{1024, 1024})),
			}
			for _, dtype := range array.DTypes {
				cases = append(cases, randomCase(attrs, dtype, []int{2, 5}))
				if own.Name == "k" {
					cases = append(cases, Case{Name: fmt.Sprint("the greatest of ", dtype), Attrs: Attrs{"k": 1, "axis": int(dtype) % 2}, Inputs: func(r *rand.Rand) []Array {
						x := edgeValues(r, dtype, 200)
						x.Shape = []int{5, 40}
						return []Array{x}
					}})
				}
			}
			return cases
		},
	})
}

// sorting is a view of which each line's first k are wanted.
type sorting struct {
	axisView
	k          int
	descending bool
}

// sortingOf serves argsort, top_k, which is always descending, and sort, which has no k.
func sortingOf(attrs Attrs, shape []int) sorting {
	k, hasK := attrs["k"].(int)
	descending, hasOrder := attrs["descending"].(bool)
	s := sorting{viewAround(shape, attrs.Int("axis")), k, descending || !hasOrder}
	if k < 0 || !hasK {
		s.k = s.n
	}
	return s
}

func sortShape(p *Plan, outputs ...DType) error {
	shape, axis := p.In[0].Shape, p.Attrs.Int("axis")
	if err := checkAxis("axis", axis, len(shape)); err != nil {
		return err
	}
	s := sortingOf(p.Attrs, shape)
	if s.k > s.n || s.n > math.MaxInt32 {
		return fmt.Errorf("k: got %d, want at most the length of axis %d of %v, which must fit int32: %w", s.k, axis, shape, ErrArgument)
	}
	for _, dtype := range outputs {
		p.Output(dtype, withAxis(shape, axis, s.k)...)
	}
	return nil
}

// sortReference writes the indices to the last output, and the values to any before it.
func sortReference(c *Call) error {
	x, s := c.In[0], sortingOf(c.Attrs, c.In[0].Shape)
	compare := func(a, b int) int {
		switch {
		case x.DType.IsFloat():
			return cmp.Compare(-array.FloatAt(x, b), -array.FloatAt(x, a)) // it puts NaN first
		case x.DType == Uint64:
			return cmp.Compare(uint64(array.IntegerAt(x, a)), uint64(array.IntegerAt(x, b)))
		}
		return cmp.Compare(array.IntegerAt(x, a), array.IntegerAt(x, b))
	}
	for line := range s.outer * s.inner {
		outer, inner, order := line/s.inner, line%s.inner, make([]int, s.n)
		for j := range order {
			order[j] = j
		}
		slices.SortStableFunc(order, func(a, b int) int {
			if s.descending {
				a, b = b, a
			}
			return compare(s.at(outer, a, inner), s.at(outer, b, inner))
		})
		for j, index := range order[:s.k] {
			to := (outer*s.k+j)*s.inner + inner
			array.SetInteger(c.Out[len(c.Out)-1], to, int64(index))
			if len(c.Out) > 1 {
				copyElement(c.Out[0], to, x, s.at(outer, index, inner))
			}
		}
	}
	return nil
}

// argSortOnGPU sorts all elements by value, and then by the line that they are in.
func argSortOnGPU(c *GPUCall) error {
	x, y, s := c.In[0], c.Out[0], sortingOf(c.Attrs, c.In[0].Shape)
	if gpu.SelectValues[x.DType] != nil && 4*s.k <= min(s.n, gpu.SelectPart) {
		selectOnGPU(c, y, x, s)
		return nil
	}
	n, lineBits := x.Len(), bits.Len(uint(s.outer*s.inner-1))
	widths := append(slices.Repeat([]int{32}, ints.CeilDiv(x.DType.Size(), 4)), lineBits)
	sorter := prim.QueueOn(c).NewSorter(c.Scratch(Uint32, n), n, widths...)
	for word := range len(widths) - 1 {
		c.LaunchThreads(gpu.ValueKeys[x.DType], n, sorter.Keys, x, sorter.Rows, n, word, -uint32(truth(s.descending)))
		sorter.Sort(32)
	}
	c.LaunchThreads(gpu.LineKeys, n, sorter.Keys, sorter.Rows, n, s.n, s.inner)
	sorter.Sort(lineBits)
	c.LaunchThreads(gpu.FirstOfLines, y.Len(), y, sorter.Rows, y.Len(), s.n, s.k, s.inner)
	return nil
}

// selectOnGPU keeps the first few of each part of a line, until a line is one part.
func selectOnGPU(c *GPUCall, y, x Buffer, s sorting) {
	k, more := gpu.SelectValues[x.DType], []any{-uint32(truth(s.descending))}
	for lines, parts := s.outer*s.inner, 0; parts != 1 && y.Len() > 0; {
		parts = ints.CeilDiv(s.n, gpu.SelectPart)
		candidates := c.Scratch(Uint64, lines*parts*s.k*int(truth(parts > 1)))
		c.LaunchThreads(k, lines*parts*kernel.SubgroupSize, append([]any{x, candidates, y, lines, s.n, s.inner, s.k}, more...)...)
		k, more, x, s.n = gpu.SelectCandidates, nil, candidates, parts*s.k
	}
}

func argSortCases() []Case {
	var cases []Case
	for i, dtype := range array.DTypes {
		cases = append(cases, Case{Name: fmt.Sprint(dtype, " edge values, twice"), Attrs: Attrs{"descending": i%2 == 1}, Inputs: func(r *rand.Rand) []Array {
			a := edgeValues(r, dtype, 180)
			copy(array.Slice(a, 90, 180).Data, a.Data)
			return []Array{a}
		}})
	}
	for _, n := range []int{0, 1, 48, 49} {
		cases = append(cases, randomCase(Attrs{"descending": true}, Int8, []int{3, n}))
	}
	for _, k := range []int{0, 1, 10, 11, 100} {
		cases = append(cases, randomCase(Attrs{"k": k, "axis": 1, "descending": true}, BFloat16, []int{2, 100, 3}))
	}
	cases = append(cases, randomCase(Attrs{"k": 2, "axis": 1}, Float16, []int{400, 4, 3}), randomCase(nil, Int8, []int{70, 16}),
		randomCase(Attrs{"axis": 0, "descending": true}, Int8, []int{300, 2}))
	for _, k := range []int{3, 13, 200} {
		ties := mapped(func(x float64) float64 { return math.Round(200 * x) }, randomCase(Attrs{"k": k, "descending": true}, Float32, []int{2, 1000}))
		cases = append(cases, ties)
	}
	return append(cases, randomCase(nil, Float32, []int{300, 30}), randomCase(Attrs{"k": 110, "axis": 0}, Int16, []int{2100, 2}),
		refused(ErrArgument, randomCase(Attrs{"k": 4}, Float32, []int{3})), refused(ErrArgument, randomCase(nil, Float32, nil)),
		timed(randomCase(Attrs{"k": 40, "descending": true}, Float32, []int{64, 32000})))
}
