package torus

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// Switch takes ciphertexts [batch, m+1] to [batch, n+1], with a key [m, levels, n+1].
var Switch = tensor.MustRegister(&tensor.Op{
	Name: "fhe.lwe_switch", Internal: true, Doc: "LWE ciphertexts under another key",
	Inputs: []string{"x", "key"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{baseAttr},
	Shape: func(p *tensor.Plan) error {
		x, key := p.In[0], p.In[1]
		if err := wantRows(p); err != nil {
			return err
		}
		if err := p.Want(1, x.DType, x.Shape[1]-1, tensor.Dynamic, tensor.Dynamic); err != nil {
			return err
		}
		p.Output(x.DType, x.Shape[0], key.Shape[2])
		return checkGadget(key.Shape[1], p.Attrs.Int("base_bits"))
	},
	Reference: byWidth(switchReference[uint32], switchReference[uint64]),
	CPU:       byWidth(switchOnCPU[uint32], switchOnCPU[uint64]),
	GPU: func(c *tensor.GPUCall) error {
		const threadsWanted, leastSlice = 1 << 18, 16
		x, key, y, baseBits := c.In[0], c.In[1], c.Out[0], c.Attrs.Int("base_bits")
		batch, m, width := x.Shape[0], key.Shape[0], key.Shape[2]
		threads := ints.CeilDiv(batch, switchTile) * ints.CeilDiv(width, switchColumns(widthOf(x.Spec)))
		parts := max(1, min(m/leastSlice, threadsWanted/threads))
		partial, offset := c.Scratch(x.DType, parts, batch, width), ntt.Offset(32, key.Shape[1], baseBits)
		c.LaunchThreads(switchKernels.of(x), parts*threads, partial, x, key, batch, m, width, key.Shape[1], baseBits, uint32(offset), uint32(offset&(offset-1)), parts)
		c.LaunchThreads(gatherKernels.of(x), y.Len(), y, partial, x, y.Len(), m, width, parts)
		return nil
	},
	Kernels: slices.Concat(switchKernels, gatherKernels),
	Cases:   switchCases,
	Work:    func(p *tensor.Plan) float64 { return float64(p.In[0].Shape[0]) * float64(p.In[1].Len()) },
})

func switchReference[W ntt.Word](c *tensor.Call) error {
	m, levels, width := c.In[1].Shape[0], c.In[1].Shape[1], c.In[1].Shape[2]
	for row := range c.In[0].Shape[0] {
		x, y := tensor.Elements[W](c.In[0])[row*(m+1):], tensor.Elements[W](c.Out[0])[row*width:][:width]
		y[width-1] = x[m]
		for i, a := range x[:m] {
			for j, digit := range decomposed(a, levels, c.Attrs.Int("base_bits")) {
				for k := range y {
					y[k] -= digit * tensor.Elements[W](c.In[1])[(i*levels+j)*width+k]
				}
			}
		}
	}
	return nil
}

// switchOnCPU shares out the key, not the ciphertexts, so that it is read once
// for each tile of them. Sums wrap, so their order does not matter.
func switchOnCPU[W ntt.Word](c *tensor.Call) error {
	const runRows, taskRuns = 10, 32 // a run of the key stays in the first-level cache while a tile uses it
	const copyFrom = 8               // so many ciphertexts repay a copy of the run whose rows are whole, aligned vectors
	const sumWords = 1 << 16         // in a task that adds up the workers' sums
	x, key, y := tensor.Elements[W](c.In[0]), tensor.Elements[W](c.In[1]), tensor.Elements[W](c.Out[0])
	batch, m, levels, width := c.In[0].Shape[0], c.In[1].Shape[0], c.In[1].Shape[1], c.In[1].Shape[2]
	baseBits, tier, bits := c.Attrs.Int("base_bits"), cpu.Tier(c.InstructionSet()), ntt.Width[W]()
	offset, run, tile := W(ntt.Offset(bits, levels, baseBits)), ints.CeilDiv(runRows, levels), min(batch, ints.CeilDiv(tileBytes, width*bits/8))
	stride := (width + 15) &^ 15
	// A worker has its sums, its copy of a run, and its digits. The hardware prefetches about a run past the copy.
	apart := cpu.Apart[W]((tile + 3*run*levels) * stride)
	sums := tensor.Scratch[W](c, c.Threads()*apart)
	copies, digits := sums[tile*stride:], sums[(tile+run*levels)*stride:]
	used := make([]W, c.Threads()) // the weight of each worker's sums
	for first := 0; first < batch; first += tile {
		rows := min(tile, batch-first)
		clear(used)
		c.ParallelFor(m, par.Grain(c.Threads(), m, run*ints.CeilDiv(2, rows), run*taskRuns), func(worker, start, end int) {
			if used[worker] == 0 {
				used[worker] = 1
				clear(sums[worker*apart:][:rows*stride])
			}
			for ; start < end; start += run {
				keyRows, keyStride := key[start*levels*width:], width
				if rows >= copyFrom {
					aligned := copies[worker*apart:]
					for i := range (min(end, start+run) - start) * levels {
						copy(aligned[i*stride:], keyRows[i*width:][:width])
					}
					keyRows, keyStride = aligned, stride
				}
				next := key[min(m, start+run)*levels*width : min(m, start+2*run)*levels*width]
				for row := range rows {
					if rows > 1 { // one alone keeps the memory busy
						ntt.Prefetch(tier, next[row*len(next)/rows:(row+1)*len(next)/rows])
					}
					negated := digits[worker*apart:][:0]
					for _, a := range x[(first+row)*(m+1):][start:min(end, start+run)] {
						for j := 1; j <= levels; j++ {
							negated = append(negated, 1<<(baseBits-1)-(a+offset)>>(bits-j*baseBits)&(1<<baseBits-1))
						}
					}
					ntt.AddRows(tier, sums[worker*apart+row*stride:][:keyStride], keyRows, negated, keyStride)
				}
			}
		})
		c.ParallelFor(rows, sumWords/(len(used)*width), func(_, start, end int) {
			for row := start; row < end; row++ {
				out := y[(first+row)*width:][:width]
				clear(out)
				out[width-1] = x[(first+row)*(m+1)+m]
				ntt.AddRows(tier, out, sums[row*stride:], used, apart)
			}
		})
	}
	return nil
}

// Combine makes a ciphertext for each of offsets: that many times q/64, plus a
// weighted sum of rows of x. sources and weights have equally many terms for each.
var Combine = tensor.MustRegister(&tensor.Op{
	Name: "fhe.lwe_combine", Internal: true, Doc: "weighted sums of LWE ciphertexts, plus constants",
	Inputs: []string{"x"}, Outputs: []string{"y"},
	Attrs: []tensor.Attr{{Name: "sources", Default: []int{}}, {Name: "weights", Default: []int{}}, {Name: "offsets", Default: []int{}}},
	Shape: func(p *tensor.Plan) error {
		if err := wantRows(p); err != nil {
			return err
		}
		sources, weights, offsets := p.Attrs.Ints("sources"), p.Attrs.Ints("weights"), p.Attrs.Ints("offsets")
		p.Output(p.In[0].DType, len(offsets), p.In[0].Shape[1])
		return cmp.Or(wantWithin("sources", sources, 0, p.In[0].Shape[0]-1), wantWithin("weights", weights, math.MinInt32, math.MaxInt32),
			wantTerms(len(sources), len(weights), len(offsets)))
	},
	Reference: byWidth(combineReference[uint32], combineReference[uint64]),
	CPU:       byWidth(combineOnCPU[uint32], combineOnCPU[uint64]),
	GPU: func(c *tensor.GPUCall) error {
		var lists []int32
		for _, v := range slices.Concat(c.Attrs.Ints("offsets"), c.Attrs.Ints("sources"), c.Attrs.Ints("weights")) {
			lists = append(lists, int32(v))
		}
		y := c.Out[0]
		c.LaunchThreads(combineKernels.of(y), y.Len(), y, c.In[0], c.Upload(tensor.ArrayOf(lists)), y.Shape[0], y.Shape[1], len(c.Attrs.Ints("sources"))/y.Shape[0])
		return nil
	},
	Kernels: []*kernel.Kernel(combineKernels),
	Cases:   combineCases,
	Work:    inputLength,
})

func wantWithin(name string, values []int, least, most int) error {
	if i := slices.IndexFunc(values, func(v int) bool { return v < least || v > most }); i >= 0 {
		return fmt.Errorf("%s: got %d, want %d to %d: %w", name, values[i], least, most, tensor.ErrArgument)
	}
	return nil
}

func wantTerms(sources, weights, offsets int) error {
	if sources != weights || sources%max(offsets, 1) != 0 {
		return fmt.Errorf("got %d sources and %d weights, want equally many for each of %d offsets: %w", sources, weights, offsets, tensor.ErrArgument)
	}
	return nil
}

func combineReference[W ntt.Word](c *tensor.Call) error {
	x, y, width := tensor.Elements[W](c.In[0]), tensor.Elements[W](c.Out[0]), c.In[0].Shape[1]
	sources, offsets := c.Attrs.Ints("sources"), c.Attrs.Ints("offsets")
	for row, offset := range offsets {
		y[row*width+width-1] = HalfUnit[W](offset)
	}
	for t, source := range sources {
		for k := range width {
			y[t/(len(sources)/len(offsets))*width+k] += W(c.Attrs.Ints("weights")[t]) * x[source*width+k]
		}
	}
	return nil
}

func combineOnCPU[W ntt.Word](c *tensor.Call) error {
	x, width := tensor.Elements[W](c.In[0]), c.In[0].Shape[1]
	sources, weights, offsets := c.Attrs.Ints("sources"), c.Attrs.Ints("weights"), c.Attrs.Ints("offsets")
	terms := len(sources) / len(offsets)
	c.ParallelFor(len(offsets), 16, func(_, start, end int) {
		weight := make([]W, 1)
		for row := start; row < end; row++ {
			y := tensor.Elements[W](c.Out[0])[row*width:][:width]
			clear(y)
			y[width-1] = HalfUnit[W](offsets[row])
			for t := row * terms; t < (row+1)*terms; t++ {
				if weight[0] = W(weights[t]); weight[0] != 0 {
					ntt.AddRows(cpu.Tier(c.InstructionSet()), y, x[sources[t]*width:], weight, width)
				}
			}
		}
	})
	return nil
}

func inputLength(p *tensor.Plan) float64 { return float64(p.In[0].Len()) }
