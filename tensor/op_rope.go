package tensor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// RoPEOptions says how [Session.RoPE] turns each row.
type RoPEOptions struct {
	Offset int     // the position of the first row, from 0 to 2³⁰
	Base   float64 // at least 1; 0 means 10,000
	// Interleaved pairs elements 2i and 2i+1, as Llama's GGUF files expect.
	// Otherwise i is paired with i + dim/2, as in GPT-NeoX and Hugging Face's Llama.
	Interleaved bool
}

// RoPE applies rotary position embeddings to a float tensor [..., len, dim] whose
// dim is even: pair i of row r turns by (Offset + r)·Base^(-2i/dim) radians.
//
// Angles are found in float64, so they stay accurate at large positions. A row's
// bits depend on its position, and not on how a sequence is split into calls.
func (s *Session) RoPE(x *Tensor, o RoPEOptions) *Tensor {
	return s.Apply(ropeOp, Attrs{"offset": o.Offset, "base": cmp.Or(o.Base, 10000), "interleaved": o.Interleaved}, x)
}

var ropeOp *Op

func init() {
	ropeOp = MustRegister(&Op{
		Name: "rope", Doc: "rotary position embeddings, or their inverse, over the last two axes",
		Inputs: oneInput, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "offset", Default: 0}, {Name: "base", Default: 10000.0}, {Name: "interleaved", Default: false}, {Name: "inverse", Default: false}},
		Shape: func(p *Plan) error {
			x, offset, base := p.In[0], p.Attrs.Int("offset"), p.Attrs.Float("base")
			switch {
			case len(x.Shape) < 2 || x.Shape[len(x.Shape)-1]%2 != 0:
				return fmt.Errorf("x: got shape %v, want [..., len, dim] with an even dim: %w", x.Shape, ErrShape)
			case offset < 0 || offset > 1<<30:
				return fmt.Errorf("offset: got %d, want 0 to 2^30: %w", offset, ErrArgument)
			case !(base >= 1) || math.IsInf(base, 0):
				return fmt.Errorf("base: got %v, want a finite number of at least 1: %w", base, ErrArgument)
			}
			p.Output(x.DType, x.Shape...)
			return p.WantDType(0, floatDTypes...)
		},
		Reference: func(c *Call) error {
			return eachRotation(c, func(a, b, angle float64) (float64, float64) {
				sin, cos := math.Sincos(angle)
				return a*cos - b*sin, a*sin + b*cos
			})
		},
		// Two rounded turns are multiplied, and then applied. Each float64 angle is a power and a product.
		Bound: func(c *Call, unit float64) error {
			return eachRotation(c, func(a, b, angle float64) (float64, float64) {
				bound := (8*unit + 0x1p-50*math.Abs(angle)) * (math.Abs(a) + math.Abs(b))
				return bound, bound
			})
		},
		CPU: func(c *Call) error {
			if c.In[0].DType == Float64 {
				ropeOnCPU[float64](c)
			} else {
				ropeOnCPU[float32](c)
			}
			return nil
		},
		GPU:     ropeOnGPU,
		Kernels: gpu.RoPE.Kernels(),
		Gradient: func(b *Backward) []*Tensor {
			attrs := maps.Clone(b.Attrs)
			attrs["inverse"] = !attrs.Bool("inverse")
			return []*Tensor{b.Session.Apply(ropeOp, attrs, b.Grad[0])}
		},
		Cases: ropeCases,
	})
}

// frequency returns the radians by which a pair turns from one position to the next.
func frequency(attrs Attrs, pair, dim int) float64 {
	f := math.Pow(attrs.Float("base"), -2*float64(pair)/float64(dim))
	if attrs.Bool("inverse") {
		return -f
	}
	return f
}

// eachRotation sets each pair of the output from that of the input, and its angle.
func eachRotation(c *Call, f func(a, b, angle float64) (float64, float64)) error {
	x, y, s := Elements[float64](c.In[0]), Elements[float64](c.Out[0]), viewAround(c.In[0].Shape, -2)
	for row := range s.outer * s.n {
		for pair := range s.inner / 2 {
			i, j := row*s.inner+pair, row*s.inner+pair+s.inner/2
			if c.Attrs.Bool("interleaved") {
				i, j = i+pair, i+pair+1
			}
			y[i], y[j] = f(x[i], x[j], float64(c.Attrs.Int("offset")+row%s.n)*frequency(c.Attrs, pair, s.inner))
		}
	}
	return nil
}

const turnSteps = gpu.TurnSteps

// turnTables returns the cosines and sines that [gpu.RoPE] describes. A
// position's turn is the product of those of a multiple of turnSteps and of the
// remainder, so that few are computed.
func turnTables[T cpu.Float](attrs Attrs, length, dim int) (coarse, fine []T) {
	offset := attrs.Int("offset")
	phase := offset % turnSteps
	coarse, fine = make([]T, ints.CeilDiv(phase+length, turnSteps)*dim), make([]T, min(length, turnSteps)*dim)
	for pair := range dim / 2 {
		f := frequency(attrs, pair, dim)
		set := func(table []T, row, position int) {
			sin, cos := math.Sincos(float64(position) * f)
			table[row*dim+2*pair], table[row*dim+2*pair+1] = T(cos), T(sin)
		}
		for row := range len(coarse) / dim {
			set(coarse, row, offset-phase+row*turnSteps)
		}
		for row := range len(fine) / dim {
			set(fine, row, (phase+row)%turnSteps)
		}
	}
	return coarse, fine
}

func ropeOnGPU(c *GPUCall) error {
	x, y, s := c.In[0], c.Out[0], viewAround(c.In[0].Shape, -2)
	wideCoarse, wideFine := turnTables[float64](c.Attrs, s.n, s.inner)
	upload := func(table []float64) Buffer {
		a := newArray(Spec{DType: accumulatorOf(x.DType), Shape: []int{len(table)}})
		convert(a, ArrayOf(table))
		return c.Upload(a)
	}
	c.LaunchThreads(gpu.RoPE[x.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), y, x, upload(wideCoarse), upload(wideFine),
		y.Len(), s.n, s.inner/2, c.Attrs.Int("offset")%turnSteps, c.Attrs.Bool("interleaved"))
	return nil
}

// turns is the factors of y = x·cos + partner·sin for the positions of a call.
type turns[T cpu.Float] struct {
	turnsKey
	coarse, fine []T
	cos, sin     []T // of every position, for as many sequences as fill a block; or nil if they are too many to keep
}

type turnsKey struct {
	offset, length, dim  int
	base                 float64
	interleaved, inverse bool
}

// ropeBlock is about how many elements are turned at a time.
const ropeBlock = 1024

// recentTurns spares each layer of a model the angles that the one before it found.
var recentTurns sync.Pool

// turnsOf returns a call's turns, which go back to recentTurns.
func turnsOf[T cpu.Float](attrs Attrs, length, dim int) *turns[T] {
	const mostKept = 1 << 17
	key := turnsKey{attrs.Int("offset"), length, dim, attrs.Float("base"), attrs.Bool("interleaved"), attrs.Bool("inverse")}
	t, _ := recentTurns.Get().(*turns[T])
	if t != nil && t.turnsKey == key {
		return t
	}
	t = &turns[T]{turnsKey: key}
	t.coarse, t.fine = turnTables[T](attrs, length, dim)
	if length*dim <= mostKept {
		t.cos, t.sin = make([]T, length*dim), make([]T, length*dim)
		t.expand(t.cos, t.sin, 0)
		together := max(1, ropeBlock/len(t.cos))
		t.cos, t.sin = slices.Repeat(t.cos, together), slices.Repeat(t.sin, together)
	}
	return t
}

// apart returns the distance within a pair.
func (k turnsKey) apart() int {
	if k.interleaved {
		return 1
	}
	return k.dim / 2
}

// expand sets the factors of some rows from the first on.
func (t *turns[T]) expand(cos, sin []T, first int) {
	dim, step, apart := t.dim, 1+int(truth(t.interleaved)), t.apart()
	for row := range len(cos) / dim {
		p, q := t.coarse[(t.offset%turnSteps+first+row)/turnSteps*dim:][:dim], t.fine[(first+row)%turnSteps*dim:][:dim]
		for j, i := 0, row*dim; j < dim; j, i = j+2, i+step {
			re, im := T(p[j]*q[j])-T(p[j+1]*q[j+1]), T(p[j+1]*q[j])+T(p[j]*q[j+1])
			cos[i], cos[i+apart], sin[i], sin[i+apart] = re, re, -im, im
		}
	}
}

// ropeOnCPU gives a task a few positions of many sequences, which share their factors.
func ropeOnCPU[T cpu.Float](c *Call) {
	x, y, s, k := c.In[0], c.Out[0], viewAround(c.In[0].Shape, -2), vec.For[T](c.tier())
	dim, total, t := s.inner, x.Len(), turnsOf[T](c.Attrs, s.n, s.inner)
	defer recentTurns.Put(t)
	if t.cos != nil { // short sequences are taken together
		s.n = len(t.cos) / dim
		s.outer = ints.CeilDiv(total, len(t.cos))
	}
	rows := min(s.n, max(1, ropeBlock/dim))
	block, blocks := rows*dim, ints.CeilDiv(s.n, rows)
	space := workerScratch[T](c, 4*block)
	c.ParallelFor(blocks*s.outer, elementGrain/block, func(worker, start, end int) {
		own := space.of(worker)
		for task := start; task < end; task++ {
			first, sequence := task/s.outer*rows, task%s.outer
			at := (sequence*s.n + first) * dim
			n := min(min(rows, s.n-first)*dim, total-at)
			cos, sin, partners, values := own[:n], own[block:][:n], own[2*block:][:n], own[3*block:][:n]
			if t.cos != nil {
				cos, sin = t.cos[first*dim:][:n], t.sin[first*dim:][:n]
			} else if task == start || sequence == 0 {
				t.expand(cos, sin, first)
			}
			in, out := values, values
			if x.DType == accumulatorOf(x.DType) {
				in, out = mem.Cast[T](x.Data)[at:at+n], mem.Cast[T](y.Data)[at:at+n]
			} else {
				vec.Convert(c.tier(), viewOf(in), array.Slice(x, at, at+n))
			}
			swapPairs(partners, in, t.apart())
			k.Map(formula.TwoProducts, out, in, cos, partners, sin)
			if x.DType != accumulatorOf(x.DType) {
				vec.Convert(c.tier(), array.Slice(y, at, at+n), viewOf(out))
			}
		}
	})
}

// swapPairs copies x to y with each two runs of so many elements exchanged.
func swapPairs[T any](y, x []T, run int) {
	y = y[:len(x)]
	if run == 1 {
		for i := 1; i < len(x); i += 2 {
			y[i-1], y[i] = x[i], x[i-1]
		}
		return
	}
	for i := 0; i < len(x); i += 2 * run {
		copy(y[i:i+run], x[i+run:])
		copy(y[i+run:], x[i:i+run])
	}
}

func ropeCases() []Case {
	var cases []Case
	for _, interleaved := range []bool{false, true} {
		at := func(offset int) Attrs { return Attrs{"offset": offset, "interleaved": interleaved} }
		for _, dtype := range floatDTypes {
			cases = append(cases, smooth(randomCase(at(29), dtype, []int{3, 5, 6})))
		}
		cases = append(cases,
			randomCase(at(0), Float32, []int{1, 2}), randomCase(at(1), Float32, []int{1, 2}), randomCase(at(5), Float32, []int{2100, 64}), randomCase(at(3), Float32, []int{70, 3, 6}),
			randomCase(at(999_983), Float32, []int{2, 67, 32}), randomCase(at(1<<30), Float64, []int{2, 8}),
			timed(randomCase(at(0), Float32, []int{32, 1024, 128})))
	}
	return append(cases,
		randomCase(Attrs{"base": 500000.0, "inverse": true}, Float32, []int{2, 2, 1026}), randomCase(nil, Float32, []int{11, 49, 64}),
		randomCase(nil, Float32, []int{2, 0, 4}), randomCase(nil, Float32, []int{2, 0}),
		refused(ErrShape, randomCase(nil, Float32, []int{2, 3})), refused(ErrShape, randomCase(nil, Float32, []int{4})),
		refused(ErrDType, randomCase(nil, Int32, []int{2, 2})),
		refused(ErrArgument, randomCase(Attrs{"offset": -1}, Float32, []int{2, 2})),
		refused(ErrArgument, randomCase(Attrs{"base": math.NaN()}, Float32, []int{2, 2})))
}
