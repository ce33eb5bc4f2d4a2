package sparse

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/opcase"
	"github.com/kiln/kiln/tensor"
)

// randomMap returns a table and an order. Tap 1 is absent everywhere, and tap 2
// in all but a few rows, so that whole tiles skip them.
func randomMap(r *rand.Rand, taps, ins, outs int) (table, order tensor.Array) {
	entries, rows := make([]int32, taps*outs), make([]int32, outs)
	for at := range entries {
		tap := at / outs
		if entries[at] = -1; ins > 0 && tap != 1 && (tap != 2 || at%outs < 3) && r.IntN(3) == 0 {
			entries[at] = r.Int32N(int32(ins))
		}
	}
	for p, row := range r.Perm(outs) {
		rows[p] = int32(row)
	}
	return tensor.ArrayOf(entries, taps, outs), tensor.ArrayOf(rows)
}

func groupRowsCases() []tensor.Case {
	group := func(size Triple, taps, rows int) tensor.Case {
		return tensor.Case{Name: fmt.Sprintf("%v, %d taps, %d rows", size, taps, rows), Attrs: tensor.Attrs{"size": size.list()}, Inputs: func(r *rand.Rand) []tensor.Array {
			table, order := randomMap(r, taps, rows, rows)
			return []tensor.Array{table, order}
		}}
	}
	cases := []tensor.Case{
		group(Cube(1), 1, 300), group(Cube(3), 27, 300), group(Triple{2, 4, 4}, 32, 300), group(Triple{1, 5, 9}, 45, 300),
		opcase.Refused(tensor.ErrShape, group(Cube(1), 0, 3)), opcase.Refused(tensor.ErrShape, group(Cube(3), 8, 3)), opcase.Timed(group(Cube(3), 27, 100000)),
	}
	for _, n := range sortSizes {
		cases = append(cases, group(Cube(2), 8, n))
	}
	return cases
}

// mapped describes a case of convMappedOp.
type mapped struct {
	dtype                    tensor.DType
	taps, ins, outs, in, out int
	flat, fused              bool
	activation               tensor.Activation
}

func (m mapped) inputs(r *rand.Rand) []tensor.Array {
	weight := []int{m.out, m.taps, 1, 1, m.in}
	if m.flat {
		weight = []int{m.taps, m.in, m.out}
	}
	table, order := randomMap(r, m.taps, m.ins, m.outs)
	inputs := []tensor.Array{tensor.RandomArray(r, m.dtype, m.ins, m.in), tensor.RandomArray(r, m.dtype, weight...), table, order}
	if m.fused {
		inputs = append(inputs, tensor.RandomArray(r, m.dtype, m.out), tensor.RandomArray(r, m.dtype, m.outs, m.out))
	}
	return inputs
}

func (m mapped) newCase() tensor.Case {
	name := fmt.Sprintf("%v, %d taps, %d×%d to %d×%d", m.dtype, m.taps, m.ins, m.in, m.outs, m.out)
	if m.flat {
		name += ", flat"
	}
	if m.fused {
		name += ", bias and residual"
	}
	attrs := activationAttrs(m.activation)
	return tensor.Case{Name: caseName(name, attrs), Attrs: attrs, Inputs: m.inputs}
}

func convMappedCases() []tensor.Case {
	var cases []tensor.Case
	add := func(m mapped) { cases = append(cases, m.newCase()) }
	activations := []tensor.Activation{"", tensor.ReLU, tensor.Sigmoid}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		// Both sides of each CPU panel and GPU tile, in both layouts.
		for i, out := range []int{1, 3, 4, 6, 8, 12, 15, 16, 17, 24, 32, 33, 48, 64, 65, 80} {
			add(mapped{dtype, 4, 30, 41, 5, out, i%2 == 0, i%4 > 0, activations[i%3]})
			add(mapped{dtype, 4, 30, 41, 8, out, i%2 == 1, i%4 < 3, activations[(i+1)%3]})
		}
		for _, in := range []int{0, 1, 3, 4, 15, 16, 17, 33} {
			add(mapped{dtype, 3, 30, 20, in, 16, false, true, ""})
		}
		add(mapped{dtype, 3, 0, 9, 4, 16, false, true, tensor.ReLU})
		add(mapped{dtype, 3, 9, 9, 4, 0, false, false, ""})
	}
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
		// Even channels are multiplied in pairs where the CPU can.
		for i, out := range []int{3, 16, 32, 48, 80, 17} {
			add(mapped{dtype, 4, 30, 41, 10, out, i%2 == 0, i != 2, activations[(i+2)%3]})
		}
		add(mapped{dtype, 3, 30, 130, 72, 136, false, true, tensor.ReLU}) // past a GPU's tiles
		add(mapped{dtype, 35, 30, 41, 40, 72, true, false, ""})
		add(mapped{dtype, 4, 30, 41, 5, 16, false, true, tensor.ReLU})
		add(mapped{dtype, 3, 0, 9, 4, 16, true, true, ""})
		add(mapped{dtype, 3, 9, 9, 0, 16, true, true, ""})
	}
	for _, outs := range []int{0, 1, 15, 16, 17, 63, 65, 127, 128, 129, 9000} {
		add(mapped{tensor.Float32, 4, 100, outs, 4, 16, false, true, ""})
	}
	for _, taps := range []int{1, 9, 10, 27, 32, 33, 70} {
		add(mapped{tensor.Float32, taps, 50, 70, 4, 32, taps%2 == 0, false, ""})
	}

	for i, dtype := range []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.Float16, tensor.BFloat16} {
		m := mapped{dtype, 4, 30, 41, 24, 8 + i/4, i%2 == 0, false, ""}
		attrs := tensor.Attrs{"reversed": true, "mirrored": i != 1}
		cases = append(cases, tensor.Case{Name: caseName(m.newCase().Name, attrs), Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
			inputs := m.inputs(r)
			inputs[convFeats] = tensor.RandomArray(r, dtype, m.ins, m.out)
			return inputs
		}})
	}
	cases = append(cases, convSmoothCases()...)

	plain := mapped{tensor.Float32, 4, 30, 41, 8, 16, true, false, ""}
	cases = append(cases,
		tensor.Case{Name: "Inf in a weight, and entries that are no row", Inputs: func(r *rand.Rand) []tensor.Array {
			inputs := plain.inputs(r)
			tensor.Elements[float32](inputs[convWeight])[0] = float32(math.Inf(1))
			copy(tensor.Elements[int32](inputs[convTable]), []int32{30, math.MaxInt32, -2, math.MinInt32})
			return inputs
		}},
		tensor.Case{Name: "Inf in a float16 weight", Inputs: func(r *rand.Rand) []tensor.Array {
			inputs := mapped{tensor.Float16, 4, 30, 41, 8, 16, true, false, ""}.inputs(r)
			tensor.Elements[tensor.F16](inputs[convWeight])[0] = tensor.NewF16(float32(math.Inf(1)))
			return inputs
		}},
		spoiled(plain.newCase(), "a row twice", convOrder, func(order []int32) { order[3] = order[30] }),
		spoiled(plain.newCase(), "a row out of range", convOrder, func(order []int32) { order[3] = 41 }),
		opcase.Refused(tensor.ErrDType, mapped{tensor.Int32, 1, 2, 2, 2, 2, false, false, ""}.newCase()),
		opcase.Refused(tensor.ErrArgument, mapped{tensor.Float32, 1, 2, 2, 2, 2, false, false, "swish"}.newCase()))
	for _, timed := range []struct {
		dtype    tensor.DType
		channels int
	}{{tensor.Float32, 32}, {tensor.Float32, 64}, {tensor.Float16, 64}} {
		dtype, channels := timed.dtype, timed.channels
		cases = append(cases, tensor.Case{Name: fmt.Sprintf("%s, %v, 27 taps, %d to %[3]d channels", surface.name, dtype, channels), Bench: true, Inputs: func(r *rand.Rand) []tensor.Array {
			sites, order := sortedCopy(surface.generate(r))
			g := geometry{size: Cube(3), stride: Cube(1), dilation: Cube(1), padding: Cube(1)}
			table := make([]int32, g.taps()*len(sites))
			g.fillTable(table, sites, order, sites)
			return []tensor.Array{
				tensor.RandomArray(r, dtype, len(sites), channels), tensor.RandomArray(r, dtype, channels, 3, 3, 3, channels),
				tensor.ArrayOf(table, g.taps(), len(sites)), tensor.ArrayOf(order),
			}
		}})
	}
	return cases
}

func (v wholeConv) newCase(c cloud, dtype tensor.DType, window tensor.Attrs, in, out int) tensor.Case {
	attrs := maps.Clone(window)
	delete(attrs, "size")
	return tensor.Case{Name: caseName(fmt.Sprintf("%s, %v, %d to %d channels", c.name, dtype, in, out), window), Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
		size, _ := tripleAttr(window, "size", 1)
		sites := c.generate(r)
		fine := coordsOf(sites)
		if stride, err := tripleAttr(window, "stride", 1); err == nil && v.transposed {
			sites = downsampled(sites, stride)
		}
		inputs := []tensor.Array{coordsOf(sites), tensor.RandomArray(r, dtype, len(sites), in), tensor.RandomArray(r, dtype, out, size[0], size[1], size[2], in)}
		if v.transposed {
			inputs = append(inputs, fine)
		}
		if out%2 == 1 {
			inputs = append(inputs, tensor.RandomArray(r, dtype, out))
		}
		return inputs
	}}
}

func (v wholeConv) cases() []tensor.Case {
	var cases []tensor.Case
	for i, window := range windows {
		cases = append(cases, v.newCase(blob(150), tensor.Float32, window, 3, 4+i))
	}
	for _, window := range []tensor.Attrs{windows[0], windows[2]} {
		cases = append(cases,
			v.newCase(blob(0), tensor.Float32, window, 3, 5),
			v.newCase(blob(1), tensor.Float32, window, 3, 5),
			v.newCase(blob(1100), tensor.Float32, window, 2, 2),
			opcase.Smooth(v.newCase(blob(60), tensor.Float64, window, 3, 5)),
			v.newCase(blob(30), tensor.Float16, window, 3, 5),
			v.newCase(blob(30), tensor.BFloat16, window, 4, 5),
			v.newCase(atLimits, tensor.Float32, window, 3, 4),
			opcase.Refused(tensor.ErrArgument, v.newCase(repeated, tensor.Float32, window, 3, 4)),
			opcase.Timed(v.newCase(surface, tensor.Float32, window, 32, 32)))
	}
	return append(cases, opcase.Refused(tensor.ErrArgument, v.newCase(blob(5), tensor.Float32, tensor.Attrs{"size": []int{3}, "stride": []int{0}}, 3, 4)))
}
