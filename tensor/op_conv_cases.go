package tensor

import (
	"cmp"
	"maps"

	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
)

// convExample is the shapes of a convolution's images and weights.
type convExample struct {
	attrs          Attrs
	images, weight []int
}

// convExamples has a small example for each type first, and one for timing last.
func convExamples() []convExample {
	mixed := convExample{Attrs{"stride": []int{2, 1}, "padding": []int{1, 2}, "dilation": []int{1, 2}, "groups": 2}, []int{2, 4, 6, 5}, []int{6, 2, 3, 2}}
	same := func() Attrs { return Attrs{"padding": []int{1}} }
	return []convExample{
		mixed,
		{same(), []int{2, 3, 19}, []int{5, 3, 4}},
		{Attrs{"stride": []int{2, 1, 3}, "padding": []int{1, 0, 0, 0, 2, 1}}, []int{1, 2, 4, 3, 9}, []int{3, 2, 2, 3, 2}},
		{Attrs{"stride": []int{2}, "padding": []int{1}, "groups": 3}, []int{2, 3, 9, 20}, []int{3, 1, 3, 3}},
		{Attrs{"stride": []int{4}, "padding": []int{2}, "dilation": []int{2}}, []int{1, 2, 150}, []int{7, 2, 8}},
		{Attrs{"groups": 2, "padding": []int{1}}, []int{1, 2, 33, 40}, []int{2, 1, 3, 3}},
		{same(), []int{1, 60, 3, 7}, []int{13, 60, 3, 3}}, // the channels are in two slices
		{Attrs{}, []int{2, 9, 5, 7}, []int{20, 9, 1, 1}},
		{Attrs{}, []int{0, 3, 5}, []int{2, 3, 1}}, {Attrs{}, []int{2, 0, 5}, []int{2, 0, 3}},
		{same(), []int{8, 64, 56, 56}, []int{64, 64, 3, 3}},
	}
}

func (e convExample) sizes() convSizes {
	attrs := maps.Clone(e.attrs)
	attrs["groups"] = cmp.Or(attrs.Int("groups"), 1)
	p, _ := convolution{}.sizes(attrs, e.images, e.weight)
	return p
}

func (v convolution) cases() []Case {
	// with takes x, the weight, and so many of the other inputs.
	with := func(e convExample, dtype DType, others int, kind activation.Kind) Case {
		p, attrs := e.sizes(), maps.Clone(e.attrs)
		x, y := e.images, p.output(p.batch, e.weight[0])
		if v.transposed {
			x, y, attrs["output_padding"] = y, x, p.each(nil, func(s sliding) int { return s.length - int(s.reach()) })
		}
		attrs["activation"] = kind.String()
		return randomCase(attrs, dtype, [][]int{x, e.weight, y[1:2], y}[:2+others]...)
	}
	examples := convExamples()
	var cases []Case
	for _, dtype := range floatDTypes {
		cases = append(cases, smooth(with(examples[0], dtype, 2, activation.None)), with(examples[1], dtype, 0, activation.None))
	}
	for i, e := range examples[2 : len(examples)-1] {
		c := with(e, Float32, 1+i%2, activation.Kind(i))
		c.Smooth = ints.Product(e.images) < 600
		cases = append(cases, c)
	}
	if !v.transposed {
		fast := func(padding ...int) Attrs { return Attrs{"winograd": true, "padding": padding} }
		cases = append(cases,
			with(convExample{fast(1), []int{1, 24, 9, 10}, []int{17, 24, 3, 3}}, Float32, 2, activation.ReLU),
			with(convExample{fast(0, 2, 3, 0), []int{1, 32, 9, 9}, []int{16, 32, 3, 3}}, Float16, 0, activation.None),
			timed(with(convExample{fast(1), []int{8, 64, 56, 56}, []int{64, 64, 3, 3}}, Float32, 1, activation.None)))
	}
	return append(cases,
		smooth(with(examples[1], Float32, 1, activation.GELU)), smooth(with(examples[1], Float64, 1, activation.ReLU6)),
		refused(ErrShape, randomCase(nil, Float32, []int{1, 3, 5}, []int{2, 4, 3})),
		refused(ErrShape, randomCase(Attrs{"groups": 2}, Float32, []int{1, 4, 5}, []int{3, 2, 3})),
		refused(ErrShape, randomCase(nil, Float32, []int{1, 1, 3, 3, 3, 3}, []int{1, 1, 1, 1, 1, 1})),
		refused(ErrShape, randomCase(nil, Float32, []int{1, 1, 3}, []int{1, 1, 1}, []int{1}, []int{1, 1, 2})),
		refused(ErrArgument, randomCase(Attrs{"activation": "step"}, Float32, []int{1, 1, 3}, []int{1, 1, 1})),
		timed(with(examples[len(examples)-1], Float32, 1, activation.None)))
}

func weightGradientCases() []Case {
	with := func(e convExample, dtype DType) Case {
		p, attrs := e.sizes(), maps.Clone(e.attrs)
		attrs["size"] = p.size()
		return randomCase(attrs, dtype, e.images, p.output(p.batch, e.weight[0]))
	}
	examples := convExamples()
	var cases []Case
	for _, dtype := range floatDTypes {
		cases = append(cases, with(examples[0], dtype))
	}
	for _, e := range examples[1:] {
		cases = append(cases, with(e, Float32))
	}
	cases[len(cases)-1].Bench = true
	return cases
}
