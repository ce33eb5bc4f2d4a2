package tensor

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// These ops are nn.CrossEntropy, and live beside the softmax whose kernels they share.
// Neither stores the probabilities. A row whose label is negative counts for nothing, whatever it holds.

// The inputs of both.
const (
	entropyLogits = iota
	entropyLabels
	entropyGrad
)

var _ = MustRegister(&Op{
	Name: "cross_entropy", Internal: true, Doc: "−log softmax(logits)[label] and 1 for each row, or two zeros if its label is negative",
	Inputs: []string{"logits", "labels"}, Outputs: []string{"losses", "counts"},
	Shape: func(p *Plan) error {
		p.Output(p.In[entropyLogits].DType, p.In[entropyLabels].Shape...)
		p.Output(p.In[entropyLogits].DType, p.In[entropyLabels].Shape...)
		return wantLabelledRows(p)
	},
	Reference: func(c *Call) error {
		eachLabelledRow(c, func(row, label int, x, y []float64) {
			softmax{log: true}.reference([][]float64{x}, [][]float64{y})
			Elements[float64](c.Out[0])[row], Elements[float64](c.Out[1])[row] = -y[label], 1
		})
		return nil
	},
	Bound: func(c *Call, unit float64) error {
		clear(c.Out[1].Data)
		eachLabelledRow(c, func(row, label int, x, y []float64) {
			softmax{log: true}.reference([][]float64{x}, [][]float64{y})
			softmax{log: true}.bound([][]float64{x}, y, unit)
			Elements[float64](c.Out[0])[row] = y[label]
		})
		return nil
	},
	CPU:     crossEntropyOnCPU,
	GPU:     func(c *GPUCall) error { return launchCrossEntropy(c, gpu.CrossEntropy) },
	Kernels: gpu.CrossEntropy.Kernels(),
	Gradient: func(b *Backward) []*Tensor {
		return []*Tensor{b.Session.Apply(crossEntropyBackwardOp, nil, b.In[entropyLogits], b.In[entropyLabels], b.Grad[0])}
	},
	Cases: func() []Case { return crossEntropyCases(false) },
})

var crossEntropyBackwardOp = MustRegister(&Op{
	Name: "cross_entropy_backward", Internal: true, Doc: "grad·(softmax(logits) − one-hot label) for each row, or zeros if its label is negative",
	Inputs: []string{"logits", "labels", "grad"}, Outputs: []string{"dx"},
	Shape: func(p *Plan) error {
		logits := p.In[entropyLogits]
		p.Output(logits.DType, logits.Shape...)
		return cmp.Or(wantLabelledRows(p), p.Want(entropyGrad, logits.DType, p.In[entropyLabels].Shape...))
	},
	Reference: func(c *Call) error {
		eachLabelledRow(c, func(row, label int, x, p []float64) {
			softmax{}.reference([][]float64{x}, [][]float64{p})
			p[label]--
			for i, slope := range p {
				Elements[float64](c.Out[0])[row*len(x)+i] = array.FloatAt(c.In[entropyGrad], row) * slope
			}
		})
		return nil
	},
	// The product with grad and the subtraction each add a rounding to softmax's.
	Bound: func(c *Call, unit float64) error {
		eachLabelledRow(c, func(row, _ int, x, p []float64) {
			softmax{}.reference([][]float64{x}, [][]float64{p})
			bounds := slices.Clone(p)
			softmax{}.bound([][]float64{x}, bounds, unit)
			grad, dx := math.Abs(array.FloatAt(c.In[entropyGrad], row)), Elements[float64](c.Out[0])[row*len(x):]
			for i := range p {
				dx[i] = grad*(bounds[i]+unit*p[i]) + unit*math.Abs(dx[i]) + smallestNormal(unit)
			}
		})
		return nil
	},
	CPU:     crossEntropyOnCPU,
	GPU:     func(c *GPUCall) error { return launchCrossEntropy(c, gpu.CrossEntropyBackward) },
	Kernels: gpu.CrossEntropyBackward.Kernels(),
	Cases:   func() []Case { return crossEntropyCases(true) },
})

// wantLabelledRows checks logits [rows, classes] and labels [rows].
func wantLabelledRows(p *Plan) error {
	logits := p.In[entropyLogits]
	if err := cmp.Or(p.WantDType(entropyLogits, Float32, Float64), p.Want(entropyLogits, logits.DType, Dynamic, Dynamic)); err != nil {
		return err
	}
	rows, classes := logits.Shape[0], logits.Shape[1]
	if rows > 0 && classes == 0 {
		return fmt.Errorf("logits: got shape %v, want at least one class: %w", logits.Shape, ErrArgument)
	}
	p.Require(entropyLabels, indexCheck{classes, prim.NegativeAllowed})
	return cmp.Or(p.WantDType(entropyLabels, Int32, Int64), p.Want(entropyLabels, p.In[entropyLabels].DType, rows))
}

// eachLabelledRow gives a reference or a bound each row that counts, and as much spare space.
func eachLabelledRow(c *Call, visit func(row, label int, x, spare []float64)) {
	classes := c.In[entropyLogits].Shape[1]
	for row := range c.In[entropyLabels].Len() {
		if label := array.IntegerAt(c.In[entropyLabels], row); label >= 0 {
			visit(row, int(label), Elements[float64](c.In[entropyLogits])[row*classes:][:classes], make([]float64, classes))
		}
	}
}

func crossEntropyOnCPU(c *Call) error {
	if c.In[entropyLogits].DType == Float64 {
		crossEntropyRows[float64](c)
	} else {
		crossEntropyRows[float32](c)
	}
	return nil
}

func crossEntropyRows[T cpu.Float](c *Call) {
	logits, labels, y := mem.Cast[T](c.In[entropyLogits].Data), asInt64s(c, c.In[entropyLabels]), mem.Cast[T](c.Out[0].Data)
	classes, backward := c.In[entropyLogits].Shape[1], len(c.In) > entropyGrad
	block, share := vec.BlockRows(classes), vec.RowSpace
	if !backward {
		share += block * classes
	}
	space := workerScratch[T](c, share)
	c.ParallelFor(len(labels), ints.CeilDiv(elementGrain/2, block*classes)*block, func(worker, start, end int) {
		own := space.of(worker)
		rows := vec.For[T](c.tier()).Rows(classes, own)
		for from := start; from < end; from += block {
			to := min(end, from+block)
			x := logits[from*classes : to*classes]
			if backward {
				rows.CrossEntropyBackward(y[from*classes:to*classes], x, labels[from:to], mem.Cast[T](c.In[entropyGrad].Data)[from:to])
			} else {
				rows.CrossEntropy(y[from:to], mem.Cast[T](c.Out[1].Data)[from:to], x, labels[from:to], own[vec.RowSpace:])
			}
		}
	})
}

func launchCrossEntropy(c *GPUCall, family prim.Family) error {
	launchLines(c, family, -1, c.In[entropyLabels].DType.Size()/4)
	return nil
}

func crossEntropyCases(backward bool) []Case {
	of := func(dtype, labelType DType, rows, classes int) Case {
		return Case{Name: fmt.Sprintf("%v [%d %d], %v labels", dtype, rows, classes, labelType), Inputs: func(r *rand.Rand) []Array {
			logits, labels := RandomArray(r, dtype, rows, classes), RandomArray(r, labelType, rows)
			for i := range logits.Len() {
				array.SetFloat(logits, i, 4*array.FloatAt(logits, i))
			}
			for row := range rows {
				array.SetInteger(labels, row, r.Int64N(int64(max(classes, 1))))
			}
			for row := 2; row < rows; row += 5 {
				array.SetInteger(labels, row, -100)
			}
			if backward {
				return []Array{logits, labels, RandomArray(r, dtype, rows)}
			}
			return []Array{logits, labels}
		}}
	}
	labelled := func(labelType DType, label int64, err error) Case {
		c := of(Float32, labelType, 4, 7)
		return Case{Name: fmt.Sprint(c.Name, " with ", label), Err: err, Inputs: func(r *rand.Rand) []Array {
			inputs := c.Inputs(r)
			array.SetInteger(inputs[entropyLabels], 3, label)
			return inputs
		}}
	}
	cases := []Case{of(Float32, Int32, 9, 20), of(Float64, Int64, 9, 20)}
	for i := range cases {
		cases[i].Smooth = !backward
	}
	for _, classes := range []int{1, 3, 17, 63, 64, 512, 515, 2052} {
		cases = append(cases, of(Float32, Int64, 4, classes))
	}
	inf := math.Inf(1)
	return append(cases, of(Float32, Int32, 700, 31), of(Float32, Int32, 0, 3),
		withRows("edge values", entropyLogits, of(Float32, Int32, 9, 67),
			[]float64{0, -inf}, []float64{-inf}, []float64{math.NaN()}, []float64{0, 0, math.NaN()}, []float64{1000, 999, 913, 0}, []float64{-1e4, -1e4 - 1}),
		labelled(Int64, -1<<32, nil), labelled(Int32, 7, ErrArgument), labelled(Int64, 1<<32, ErrArgument),
		refused(ErrArgument, of(Float32, Int32, 2, 0)), refused(ErrDType, of(Float32, Uint8, 2, 3)),
		timed(of(Float32, Int32, 4096, 1024)), timed(of(Float32, Int32, 1<<16, 10)))
}
