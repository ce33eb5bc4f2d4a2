package tensor

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula"
)

// elementwiseLengths lie on both sides of a GPU thread's elements and of the widest
// vector, and past a workgroup's share.
var elementwiseLengths = []int{0, 1, 3, 4, 5, 8, 15, 16, 17, 1025, 2049}

func (p *elementwiseOp) cases() []Case {
	var attrs Attrs
	if p.scalar != "" {
		attrs = Attrs{p.scalar: -2.7}
	}
	shaped := func(dtype DType, shapes ...[]int) Case {
		if len(shapes) < p.inputs {
			shapes = append(shapes, shapes[0])
		}
		return mapped(p.Domain, randomCase(attrs, dtype, shapes[:p.inputs]...))
	}
	var cases []Case
	for _, dtype := range p.dtypes() {
		ragged := shaped(dtype, []int{5, 1, 7}, []int{3, 1})
		ragged.Smooth = p.Gradient != nil && (dtype == Float32 || dtype == Float64 || p.inputs == 1 && dtype.IsFloat())
		edges := p.edgeCase(attrs, dtype)
		if p.dividesIntegers(dtype) {
			cases = append(cases, withoutZeroDivisors(ragged), withoutZeroDivisors(edges), refused(ErrArgument, edges))
		} else {
			cases = append(cases, ragged, edges)
		}
	}
	for _, n := range elementwiseLengths {
		cases = append(cases, shaped(Float32, []int{n}))
	}
	if p.formula == formula.Add && p.inputs == 2 { // the ops share the code that these reach
		cases = append(cases, broadcastCases()...)
	}
	if p.inputs == 2 {
		cases = append(cases, shaped(Float32, nil, []int{2, 19}), shaped(Float64, []int{19}, nil),
			refused(ErrShape, shaped(Float32, []int{2, 3}, []int{3, 2})))
	}
	if p.integers == nil {
		cases = append(cases, refused(ErrDType, shaped(Int32, []int{4})))
	}
	return append(cases, shaped(Float32, nil), refused(ErrDType, shaped(Bool, []int{4})), timed(shaped(Float32, []int{4096, 1024})))
}

// edgeCase sets each awkward value against each other where the op has a
// gradient, and against a random gradient where it is one.
func (p *elementwiseOp) edgeCase(attrs Attrs, dtype DType) Case {
	return Case{Name: fmt.Sprint(dtype, " edge values"), Attrs: attrs, Inputs: func(r *rand.Rand) []Array {
		switch {
		case p.inputs == 1:
			return []Array{edgeValues(r, dtype, 1001)}
		case p.Gradient == nil:
			return []Array{RandomArray(r, dtype, 501), edgeValues(r, dtype, 501)}
		}
		return edgePairs(r, dtype)
	}}
}

// withoutZeroDivisors returns a case in which 3 takes the place of each 0 of the second input.
func withoutZeroDivisors(c Case) Case {
	inputs := c.Inputs
	c.Name += " with no zero divisor"
	c.Inputs = func(r *rand.Rand) []Array {
		arrays := inputs(r)
		for i := range arrays[1].Len() {
			array.SetInteger(arrays[1], i, cmp.Or(array.IntegerAt(arrays[1], i), 3))
		}
		return arrays
	}
	return c
}

// edgePairs returns a column and a row of awkward values.
func edgePairs(r *rand.Rand, dtype DType) []Array {
	n := 35
	if dtype.IsFloat() {
		n = 75
	}
	column, row := edgeValues(r, dtype, n), edgeValues(r, dtype, n)
	column.Shape = []int{n, 1}
	return []Array{column, row}
}

// broadcastCases take each path by which an operand reaches a kernel.
func broadcastCases() []Case {
	return []Case{
		randomCase(nil, Float32, []int{0, 3}, []int{1, 3}),
		randomCase(nil, Float32, []int{elementGrain + 1}, []int{elementGrain + 1}),
		randomCase(nil, Float32, []int{gatherBlock/3 + 9, 3}, []int{3}),
		randomCase(nil, Float64, []int{gatherBlock/3 + 9, 1}, []int{1, 3}),
		randomCase(nil, BFloat16, []int{5, 127}, []int{5, 1}),
		randomCase(nil, Float32, []int{5, 128}, []int{128}),
		randomCase(nil, Float32, []int{3, 1, 8}, []int{2, 1, 70, 8}),
		randomCase(nil, Int8, []int{3, gatherBlock + 1}, []int{3, 1}),
		randomCase(nil, Float16, []int{3, 1}, []int{3, elementGrain/2 + 1}),
		randomCase(nil, Int32, []int{2, 1, 2, 1, 2, 1, 2, 1}, []int{3, 1, 3, 1, 3, 1, 3}),
		timed(randomCase(nil, Float32, []int{4096, 1024}, []int{1024})),
		timed(randomCase(nil, Float32, []int{1 << 20, 4}, []int{4})),
		timed(randomCase(nil, Float32, []int{1 << 20, 4}, []int{1 << 20, 1})),
	}
}

// mapped returns a case with f, unless it is nil, applied to each float of its inputs.
func mapped(f func(float64) float64, c Case) Case {
	inputs := c.Inputs
	if f != nil {
		c.Inputs = func(r *rand.Rand) []Array {
			arrays := inputs(r)
			for _, a := range arrays {
				for i := 0; a.DType.IsFloat() && i < a.Len(); i++ {
					array.SetFloat(a, i, f(array.FloatAt(a, i)))
				}
			}
			return arrays
		}
	}
	return c
}
