package nn

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// channelCase has an input for each letter of layout: m for the shape of x, r for that with
// many zeros, v for [channels], and w for that in float32.
func channelCase(layout string, attrs tensor.Attrs, dtype tensor.DType, shape ...int) tensor.Case {
	return tensor.Case{Name: fmt.Sprintf("%v %v %s %v", dtype, shape, layout, attrs), Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
		var inputs []tensor.Array
		for _, letter := range layout {
			a := tensor.RandomArray(r, cmp.Or(map[rune]tensor.DType{'w': tensor.Float32}[letter], dtype), map[rune][]int{'m': shape, 'r': shape, 'v': shape[1:2], 'w': shape[1:2]}[letter]...)
			for at := 0; letter == 'r' && at < len(a.Data); at += 3 * dtype.Size() {
				clear(a.Data[at:][:dtype.Size()])
			}
			inputs = append(inputs, a)
		}
		return inputs
	}}
}

// channelCases lie on both sides of each vector width and of a run of rows.
func channelCases(smooth bool, variants []tensor.Attrs, layouts ...string) []tensor.Case {
	var cases []tensor.Case
	for i, shape := range [][]int{{9, 19}, {5, 32}, {2, 3, 9}, {127, 3}, {129, 17}, {1, 8}, {0, 4}, {4, 0}, {131, 2, 4}, {9, 2, 129}, {2, 3, 1031}, {2, 3, 0}} {
		for j, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
			c := channelCase(layouts[(i+j)%len(layouts)], variants[i%len(variants)], dtype, shape...)
			c.Smooth = smooth && i < 3
			cases = append(cases, c)
		}
	}
	last := layouts[len(layouts)-1]
	timed, halves, misshapen := channelCase(last, nil, tensor.Float32, 300000, 32), channelCase(last, nil, tensor.Float16, 2, 3), channelCase("mmmm"[:min(4, len(last))], nil, tensor.Float32, 2, 3)
	timed.Bench, halves.Err, misshapen.Err = true, tensor.ErrDType, tensor.ErrShape
	images := channelCase(last, nil, tensor.Float32, 64, 3, 224*224)
	images.Bench = true
	return append(cases, channelCase(last, nil, tensor.Float32, 600, 65), timed, images, halves, misshapen)
}

func channelAffineCases() []tensor.Case {
	return channelCases(true, []tensor.Attrs{{"relu": true}, nil}, "mvvvm", "mvvvmv", "mvvv")
}

func channelMomentsCases() []tensor.Case {
	return channelCases(false, []tensor.Attrs{nil}, "mv", "mvm")
}

func batchNormCases() []tensor.Case {
	negative, far := channelCase("mvv", tensor.Attrs{"eps": -1.0}, tensor.Float32, 2, 3), channelCase("mvv", nil, tensor.Float32, 40, 16)
	negative.Err = tensor.ErrArgument
	offset := tensor.Case{Name: "far from zero", Inputs: func(r *rand.Rand) []tensor.Array {
		inputs := far.Inputs(r)
		for i := range inputs[normX].Len() {
			tensor.Elements[float32](inputs[normX])[i] += 1000
		}
		return inputs
	}}
	equal := tensor.Case{Name: "equal values", Attrs: tensor.Attrs{"eps": 1e-12}, Inputs: func(r *rand.Rand) []tensor.Array {
		inputs := channelCase("mvv", nil, tensor.Float32, 768, 19).Inputs(r)
		x := tensor.Elements[float32](inputs[normX])
		for i := range x {
			x[i] = 10.1 * float32(i%19)
		}
		return inputs
	}}
	equalQuads := tensor.Case{Name: "equal values in whole quads", Attrs: equal.Attrs, Inputs: func(r *rand.Rand) []tensor.Array {
		inputs := channelCase("mvv", nil, tensor.Float32, 768, 4).Inputs(r)
		copy(tensor.Elements[float32](inputs[normX]), slices.Repeat([]float32{0, 10.1, 20.2, -3e7}, 768))
		return inputs
	}}
	variants := []tensor.Attrs{{"relu": true}, {"eps": 0.5}}
	return slices.Concat(channelCases(true, variants, "mvvm", "mvv"), stripCases(variants, "mwwm", "mww"), []tensor.Case{negative, offset, equal, equalQuads})
}

// stripCases lie on both sides of a GPU's strip of channels and run of rows.
func stripCases(variants []tensor.Attrs, layouts ...string) (cases []tensor.Case) {
	for i, shape := range [][]int{{129, 36}, {300, 4}, {3, 64}, {40, 8}, {5, 3}, {2, 4, 3}} {
		dtype := []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32}[i%3]
		cases = append(cases, channelCase(layouts[i%4/2], variants[i%len(variants)], dtype, shape...))
	}
	timed := channelCase(layouts[0], variants[0], tensor.Float16, 100000, 32)
	timed.Bench = true
	return append(cases, timed)
}

func batchNormBackwardCases() []tensor.Case {
	variants := []tensor.Attrs{{"eps": 1.5}} // the variances are random, and above -1
	cases := slices.DeleteFunc(channelCases(false, variants, "mvvvvvmm", "mvvvvvm"), func(c tensor.Case) bool { return c.Err != nil || c.Bench })
	return append(cases, stripCases(variants, "mwwwwwmr", "mwwwwwm")...)
}

func blendCases() []tensor.Case {
	timed := channelCase("mm", nil, tensor.Float32, 1000, 1000)
	timed.Bench = true
	return []tensor.Case{
		channelCase("vv", tensor.Attrs{"kept": 0.9, "added": 0.11}, tensor.Float32, 1, 3000),
		channelCase("vv", nil, tensor.Float64, 1, 3), channelCase("vv", nil, tensor.Float32, 1, 0), timed,
	}
}
