package ml

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// attentionCase describes a case of any of the attention ops. Zero stands for
// float32, a batch of 1 and one head.
type attentionCase struct {
	dtype                  tensor.DType
	batch, heads, keyHeads int
	queries, keys, dim     int
	spare                  int // rows of k and v beyond the keys, which hold NaN
	causal, rounded        bool
	scale                  float64
	maskType               tensor.DType
	mask                   []int   // a third of it hides, as does all of its second row
	hiding                 float32 // what an added mask hides with, if not -Inf
	poisoned               bool    // the last key and value are NaN; a mask hides them from all
	smooth, bench          bool
	err                    error
}

func (a attentionCase) build() tensor.Case {
	a.dtype, a.batch, a.heads = max(a.dtype, tensor.Float32), max(a.batch, 1), max(a.heads, 1)
	if a.keyHeads == 0 {
		a.keyHeads = a.heads
	}
	q, k := []int{a.batch, a.heads, a.queries, a.dim}, []int{a.batch, a.keyHeads, a.keys + a.spare, a.dim}
	name, attrs := fmt.Sprint(a.dtype, " ", q, " ", k), tensor.Attrs{}
	note := func(set bool, key string, value any) {
		if set {
			name, attrs[key] = fmt.Sprintf("%s %s:%v", name, key, value), value
		}
	}
	note(a.causal, "causal", true)
	note(a.rounded, "round_weights", true)
	note(a.scale != 0, "scale", a.scale)
	note(a.spare != 0, "keys", a.keys)
	if a.maskType != 0 {
		name += fmt.Sprint(" mask ", a.maskType, a.mask)
	}
	if a.hiding != 0 {
		name += fmt.Sprint(" of ", a.hiding)
	}
	if a.poisoned {
		name += " with a hidden NaN"
	}
	return tensor.Case{Name: name, Attrs: attrs, Smooth: a.smooth, Bench: a.bench, Err: a.err, Inputs: func(r *rand.Rand) []tensor.Array {
		return []tensor.Array{tensor.RandomArray(r, a.dtype, q...), a.randomKeys(r, k), a.randomKeys(r, k), a.randomMask(r)}
	}}
}

func (a attentionCase) randomKeys(r *rand.Rand, shape []int) tensor.Array {
	x := tensor.RandomArray(r, a.dtype, shape...)
	rowBytes := a.dim * a.dtype.Size()
	for i := range x.Data {
		if key := i / rowBytes % shape[2]; key >= a.keys || a.poisoned && key == a.keys-1 {
			x.Data[i] = 0xff
		}
	}
	return x
}

func (a attentionCase) randomMask(r *rand.Rand) tensor.Array {
	if a.maskType == 0 {
		return tensor.Array{}
	}
	mask, cols := tensor.RandomArray(r, a.maskType, a.mask...), a.mask[len(a.mask)-1]
	for i := range mask.Len() {
		hidden := r.IntN(3) == 0 || i/cols == 1 || a.poisoned && i%cols == cols-1
		switch hiding := cmp.Or(a.hiding, float32(math.Inf(-1))); {
		case a.maskType == tensor.Bool:
			tensor.Elements[bool](mask)[i] = !hidden
		case hidden && a.maskType == tensor.Float32:
			tensor.Elements[float32](mask)[i] = hiding
		case hidden && a.maskType == tensor.Float16:
			tensor.Elements[tensor.F16](mask)[i] = tensor.NewF16(hiding)
		case hidden && a.maskType == tensor.BFloat16:
			tensor.Elements[tensor.BF16](mask)[i] = tensor.NewBF16(hiding)
		}
	}
	return mask
}

func buildAttention(list []attentionCase) []tensor.Case {
	cases := make([]tensor.Case, len(list))
	for i, a := range list {
		cases[i] = a.build()
	}
	return cases
}

var (
	timedPrompt = attentionCase{heads: 8, queries: 1024, keys: 1024, dim: 64, causal: true, bench: true}
	// These fill a large GPU.
	longPrompt    = attentionCase{dtype: tensor.BFloat16, batch: 2, heads: 16, keyHeads: 4, queries: 2048, keys: 2048, dim: 128, causal: true, bench: true}
	roundedPrompt = attentionCase{dtype: tensor.Float16, batch: 2, heads: 16, queries: 1500, keys: 1500, dim: 128, causal: true, scale: 1, rounded: true, bench: true}
	wideBatch     = attentionCase{batch: 4, heads: 16, queries: 512, keys: 512, dim: 64, causal: true, bench: true}

	// kernelEdges lie on both sides of the vectors, panels and blocks of a CPU
	// and the tiles of a GPU, in both passes.
	kernelEdges = []attentionCase{
		{batch: 2, heads: 4, keyHeads: 2, queries: 9, keys: 11, dim: 7, causal: true},
		{queries: 0, keys: 3, dim: 4},
		{queries: 3, keys: 0, dim: 4},
		{queries: 5, keys: 0, dim: 4, spare: 2},
		{queries: 1, keys: 1, dim: 1},
		{queries: 15, keys: 31, dim: 16},
		{queries: 16, keys: 32, dim: 17, scale: -0.5},
		{queries: 17, keys: 33, dim: 63, spare: 40},
		{queries: 33, keys: 7, dim: 65, causal: true},
		{queries: 63, keys: 95, dim: 6, causal: true},
		{queries: 64, keys: 96, dim: 8, scale: 30},
		{queries: 65, keys: 97, dim: 12, causal: true},
		{heads: 2, keyHeads: 1, queries: 130, keys: 130, dim: 4, causal: true},
		{queries: 6, keys: 9, dim: 128},
		{queries: 6, keys: 9, dim: 133},
		{batch: 2, heads: 2, keyHeads: 1, queries: 7, keys: 65, dim: 8, maskType: tensor.Bool, mask: []int{2, 1, 7, 65}, poisoned: true},
		{heads: 2, queries: 18, keys: 99, dim: 5, causal: true, maskType: tensor.Float32, mask: []int{2, 18, 99}, poisoned: true},
		{batch: 2, queries: 5, keys: 6, dim: 4, maskType: tensor.Bool, mask: []int{5, 1}},
	}
)

// tensorCoreEdges lie on both sides of the tiles of the 16-bit kernels.
func tensorCoreEdges() (list []attentionCase) {
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
		for _, a := range []attentionCase{
			{queries: 130, keys: 200, dim: 64, causal: true},
			{heads: 2, keyHeads: 1, queries: 70, keys: 65, dim: 128, spare: 70},
			{heads: 2, keyHeads: 1, queries: 65, keys: 70, dim: 40, causal: true, rounded: true},
			{queries: 9, keys: 270, dim: 96, causal: true, scale: 1, rounded: dtype == tensor.Float16},
			{queries: 20, keys: 70, dim: 75, scale: -0.1},
			{queries: 6, keys: 0, dim: 32, spare: 2},
			{batch: 2, queries: 9, keys: 66, dim: 32, maskType: tensor.Bool, mask: []int{2, 1, 1, 66}},
			{heads: 2, queries: 9, keys: 66, dim: 32, maskType: tensor.Float32, mask: []int{2, 9, 66}, hiding: -1e9},
			{queries: 17, keys: 66, dim: 32, maskType: tensor.Float32, mask: []int{17, 66}, poisoned: true},
		} {
			a.dtype = dtype
			list = append(list, a)
		}
	}
	return list
}

// attentionCases covers what the op adds to ml.attention_forward, whose cases try the kernels.
func attentionCases() []tensor.Case {
	var list []attentionCase
	for _, dtype := range attentionTypes {
		list = append(list, attentionCase{dtype: dtype, heads: 2, keyHeads: 1, queries: 5, keys: 7, dim: 8, maskType: dtype, mask: []int{5, 7}, smooth: true})
	}
	list = append(list,
		attentionCase{queries: 0, keys: 3, dim: 4},
		attentionCase{heads: 4, keyHeads: 2, queries: 70, keys: 70, dim: 4, causal: true},
		attentionCase{queries: 7, keys: 4, dim: 3, causal: true, smooth: true},
		attentionCase{heads: 2, queries: 1, keys: 6, dim: 4, maskType: tensor.Bool, mask: []int{6}},
		attentionCase{queries: 2, keys: 3, dim: 0, err: tensor.ErrShape},
		attentionCase{heads: 3, keyHeads: 2, queries: 2, keys: 3, dim: 4, err: tensor.ErrShape},
		attentionCase{queries: 2, keys: 3, dim: 4, maskType: tensor.Bool, mask: []int{3, 2}, err: tensor.ErrShape},
		attentionCase{queries: 2, keys: 3, dim: 4, maskType: tensor.Bool, mask: []int{1, 1, 1, 2, 3}, err: tensor.ErrShape},
		attentionCase{queries: 2, keys: 3, dim: 4, maskType: tensor.Int32, mask: []int{2, 3}, err: tensor.ErrDType},
		attentionCase{dtype: tensor.Float64, queries: 2, keys: 3, dim: 4, err: tensor.ErrDType},
		attentionCase{queries: 2, keys: 3, dim: 4, spare: -1, err: tensor.ErrArgument},
		attentionCase{queries: 2, keys: 3, dim: 4, scale: math.NaN(), err: tensor.ErrArgument},
		timedPrompt,
		attentionCase{dtype: tensor.BFloat16, heads: 8, queries: 1024, keys: 1024, dim: 64, causal: true, bench: true},
		attentionCase{heads: 8, queries: 1, keys: 4096, dim: 64, bench: true},
		attentionCase{dtype: tensor.Float16, heads: 32, keyHeads: 8, queries: 1, keys: 4096, dim: 128, bench: true})
	return buildAttention(list)
}

func attentionForwardCases() []tensor.Case {
	list := slices.Concat(kernelEdges, tensorCoreEdges())
	for _, dtype := range attentionTypes {
		list = append(list,
			attentionCase{dtype: dtype, heads: 2, queries: 10, keys: 13, dim: 12, causal: true, smooth: true},
			attentionCase{dtype: dtype, queries: 20, keys: 100, dim: 9, spare: 3},
			attentionCase{dtype: dtype, heads: 2, keyHeads: 1, queries: 1, keys: 400, dim: 68, spare: 5, causal: true})
	}
	for _, hiding := range []float32{-1e4, -1e9, -math.MaxFloat32} {
		list = append(list,
			attentionCase{queries: 9, keys: 100, dim: 8, maskType: tensor.Float32, mask: []int{9, 100}, hiding: hiding},
			attentionCase{queries: 2, keys: 500, dim: 8, maskType: tensor.Float32, mask: []int{2, 500}, hiding: hiding})
	}
	return buildAttention(append(list,
		attentionCase{queries: 20, keys: 20, dim: 8, causal: true, poisoned: true},
		attentionCase{heads: 9, queries: 1, keys: 600, dim: 8},
		// Both sides of a span of keys.
		attentionCase{queries: 1, keys: 256, dim: 3},
		attentionCase{queries: 2, keys: 257, dim: 4, causal: true, poisoned: true},
		attentionCase{dtype: tensor.BFloat16, heads: 6, keyHeads: 1, queries: 2, keys: 300, dim: 128, causal: true},
		attentionCase{queries: 1, keys: 384, dim: 33},
		attentionCase{queries: 4, keys: 385, dim: 8, causal: true, scale: 20},
		attentionCase{queries: 3, keys: 800, dim: 5, maskType: tensor.Float32, mask: []int{3, 800}, poisoned: true},
		attentionCase{queries: 2, keys: 3, dim: 4, maskType: tensor.Float16, mask: []int{2, 3}, err: tensor.ErrDType},
		timedPrompt, longPrompt, roundedPrompt, wideBatch))
}

// attentionBackwardCases draws y and lse at random, since the op is defined for
// any: but the lse that it draws is above the scores, as a true one is.
func attentionBackwardCases() []tensor.Case {
	cases := buildAttention(append(slices.Concat(kernelEdges, tensorCoreEdges()), timedPrompt, longPrompt, roundedPrompt, wideBatch))
	for i, c := range cases {
		cases[i].Inputs = func(r *rand.Rand) []tensor.Array {
			in := c.Inputs(r)
			like := func() tensor.Array { return tensor.RandomArray(r, in[0].DType, in[0].Shape...) }
			perQuery := func(middle float64) tensor.Array {
				x := tensor.RandomArray(r, tensor.Float32, in[0].Shape[:3]...)
				for n := range x.Len() {
					tensor.Elements[float32](x)[n] += float32(middle)
				}
				return x
			}
			lse := perQuery(4 + 3*math.Abs(c.Attrs.Float("scale")))
			return []tensor.Array{in[0], in[1], in[2], like(), lse, perQuery(2), like(), perQuery(0), in[3]}
		}
	}
	return cases
}
