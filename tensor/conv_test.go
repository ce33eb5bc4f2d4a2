package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// randomWindows returns the attributes of some windows, their size, and an image that holds them with the number of windows along each axis.
func randomWindows(r *rand.Rand) (attrs tensor.Attrs, size, image, windows []int) {
	rank := 1 + r.IntN(3)
	var stride, dilation, before, after, unread []int
	for range rank {
		taps, step, apart, first, last := 1+r.IntN(4), 1+r.IntN(3)*r.IntN(2), 1+r.IntN(3)*r.IntN(2), r.IntN(3), r.IntN(3)
		n := 1 + r.IntN([]int{90, 14, 4}[rank-1])
		for (n-1)*step+(taps-1)*apart < first+last {
			n++
		}
		extra := r.IntN(step)
		stride, dilation, before, after, unread = append(stride, step), append(dilation, apart), append(before, first), append(after, last), append(unread, extra)
		size, windows, image = append(size, taps), append(windows, n), append(image, (n-1)*step+(taps-1)*apart+1-first-last+extra)
	}
	return tensor.Attrs{"stride": stride, "dilation": dilation, "padding": append(before, after...), "output_padding": unread}, size, image, windows
}

func randomWindowCase(r *rand.Rand, name string) tensor.Case {
	attrs, size, image, windows := randomWindows(r)
	batch, groups, ins, outs := 1+r.IntN(2), 1+r.IntN(2), 1+r.IntN(3), 1+r.IntN(9)*r.IntN(2)
	image, windows = append([]int{batch, groups * ins}, image...), append([]int{batch, groups * outs}, windows...)
	weight := append([]int{groups * outs, ins}, size...)
	shapes := map[string][][]int{
		"conv": {image, weight, windows[1:2], windows}, "conv_transpose": {windows, weight, image[1:2], image},
		"conv_weight_gradient": {image, windows}, "max_pool": {image}, "avg_pool": {image}, "max_pool_backward": {image, append(image[:2:2], windows[2:]...)},
	}[name]
	if name != "conv_transpose" {
		delete(attrs, "output_padding")
	}
	if strings.HasPrefix(name, "conv") {
		attrs["groups"] = groups
	}
	if len(shapes) < 4 {
		attrs["size"] = size
	}
	return tensor.Case{Name: fmt.Sprint(shapes, attrs), Attrs: attrs, Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
		for _, shape := range shapes {
			inputs = append(inputs, tensor.RandomArray(r, tensor.Float32, shape...))
		}
		return inputs
	}}
}

func TestRandomWindowsMatchTheReference(t *testing.T) {
	count := 60
	if os.Getenv("KILN_FULL") == "1" {
		count = 2000
	}
	for _, name := range []string{"conv", "conv_transpose", "conv_weight_gradient", "max_pool", "max_pool_backward", "avg_pool"} {
		op, r := *lookup(t, name), rand.New(rand.NewPCG(1, 2))
		op.Cases = func() (cases []tensor.Case) {
			for range count {
				cases = append(cases, randomWindowCase(r, name))
			}
			return cases
		}
		for i, tier := range optest.Tiers() {
			optest.Verify(t, optest.Session(t, tensor.WithInstructionSet(tier), tensor.WithThreads(1+4*(1-i%2))), &op)
		}
	}
}

func TestASampleHasTheSameBitsInAnyBatch(t *testing.T) {
	s := optest.Session(t, tensor.WithThreads(3))
	x, w := randomTensor(s, 1, tensor.Float32, 5, 70, 9, 11), randomTensor(s, 2, tensor.Float32, 70, 70, 3, 3)
	fast := tensor.ConvOptions{Window: tensor.Window{Padding: []int{1}}, Winograd: true}
	wantValues(t, s.Conv(s.Slice(x, 0, 3, 4), w, fast), optest.Values[float32](t, s.Slice(s.Conv(x, w, fast), 0, 3, 4))...)
	for _, convolve := range []func(x, w *tensor.Tensor, o tensor.ConvOptions) *tensor.Tensor{s.Conv, s.ConvTranspose} {
		o := tensor.ConvOptions{Window: tensor.Window{Stride: []int{2, 1}, Padding: []int{1}}}
		wantValues(t, convolve(s.Slice(x, 0, 3, 4), w, o), optest.Values[float32](t, s.Slice(convolve(x, w, o), 0, 3, 4))...)
	}
}

func TestWinogradStaysWithinItsBound(t *testing.T) {
	op, r := *lookup(t, "conv"), rand.New(rand.NewPCG(3, 4))
	var cases []tensor.Case
	for i, special := range []float32{0, 0, 0, 0, float32(math.NaN()), float32(math.Inf(1)), 1e37} {
		ins, outs, height, width := 24+r.IntN(12), 16+r.IntN(20), 11+r.IntN(12), 11+r.IntN(12)
		if i == 0 { // more than a block
			height, width = 11, 130
		}
		padding := []int{r.IntN(4), r.IntN(4), r.IntN(4), r.IntN(4)}
		y := []int{2, outs, height + padding[0] + padding[2] - 2, width + padding[1] + padding[3] - 2}
		shapes := [][]int{{2, ins, height, width}, {outs, ins, 3, 3}, {outs}, y}
		cases = append(cases, tensor.Case{
			Name: fmt.Sprint(shapes, padding, special), Attrs: tensor.Attrs{"winograd": true, "padding": padding},
			Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
				for _, shape := range shapes {
					inputs = append(inputs, tensor.RandomArray(r, tensor.Float32, shape...))
				}
				tensor.Elements[float32](inputs[0])[(ins+3)*height*width+5*width+6] = special
				return inputs
			},
		})
	}
	op.Cases = func() []tensor.Case { return cases }
	for _, tier := range optest.Tiers() {
		optest.Verify(t, optest.Session(t, tensor.WithInstructionSet(tier), tensor.WithThreads(3)), &op)
	}
}

func TestEpiloguesAreFusedWithTheSameBits(t *testing.T) {
	for _, tier := range optest.Tiers() {
		s := optest.Session(t, tensor.WithInstructionSet(tier))
		x, w, bias := randomTensor(s, 1, tensor.Float32, 2, 7, 21), randomTensor(s, 2, tensor.Float32, 7, 7, 3), randomTensor(s, 3, tensor.Float32, 7, 1)
		matrix, same := randomTensor(s, 4, tensor.Float32, 21, 21), tensor.ConvOptions{Window: tensor.Window{Padding: []int{1}}}
		doubled := tensor.ConvOptions{Window: tensor.Window{Stride: []int{2}}}
		body := func(s *tensor.Session, in tensors) *tensor.Tensor {
			y := s.ReLU(s.Add(in[0], s.Add(s.Conv(in[0], w, same), bias)))
			y = s.Clamp(s.Conv(y, w, same), -0.5, 1)
			y = s.Apply(softsignOp, nil, s.MatMul(y, matrix))
			return s.PowScalar(s.ConvTranspose(s.GELU(s.MatMul(y, matrix)), w, doubled), 3)
		}
		f, want := s.Compile(single(body)), optest.Values[float32](t, body(s, tensors{x}))
		for range 3 {
			wantValues(t, call(t, s, f, x)[0], want...)
		}
		if got := f.Stats(); got.Ops != 12 || got.Steps != 5 {
			t.Errorf("%s: got %+v, want 12 ops in 5 steps", tier, got)
		}
	}
}
