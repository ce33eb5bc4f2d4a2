package tensor

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// CumSumOptions says which elements a cumulative sum adds. The zero value adds each and those before it.
type CumSumOptions struct {
	Exclusive bool // leaves out the element itself
	Reverse   bool // adds those after it
}

// CumSum returns the running sums of x along an axis, which counts from the end if negative, in the
// type that [Session.Sum] gives.
func (s *Session) CumSum(x *Tensor, axis int, o CumSumOptions) *Tensor {
	return s.Apply(cumSumOp, Attrs{"axis": axis, "exclusive": o.Exclusive, "reverse": o.Reverse}, x)
}

var cumSumOp *Op

func init() {
	cumSumOp = MustRegister(&Op{
		Name: "cumsum", Doc: "the running sums along an axis; integers and bools are summed in 64 bits",
		Inputs: oneInput, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "axis", Default: -1}, {Name: "exclusive", Default: false}, {Name: "reverse", Default: false}},
		Shape: func(p *Plan) error {
			p.Output(summing.resultType(p.In[0].DType), p.In[0].Shape...)
			return checkAxis("axis", p.Attrs.Int("axis"), len(p.In[0].Shape))
		},
		Reference: func(c *Call) error { return runningSums(c, func(x float64) float64 { return x }) },
		Bound: func(c *Call, unit float64) error {
			terms := float64(scanOf(c.Attrs, c.In[0].Shape).n)
			return runningSums(c, func(x float64) float64 { return terms * unit * math.Abs(x) })
		},
		CPU: cumSumOnCPU, GPU: cumSumOnGPU, Kernels: cumSumKernels(),
		Gradient: func(b *Backward) []*Tensor {
			return []*Tensor{b.Session.CumSum(b.Grad[0], b.Attrs.Int("axis"), CumSumOptions{b.Attrs.Bool("exclusive"), !b.Attrs.Bool("reverse")})}
		},
		Cases: cumSumCases,
	})
}

// scan is running sums along the middle axis of a view.
type scan struct {
	axisView
	CumSumOptions
}

func scanOf(attrs Attrs, shape []int) scan {
	return scan{viewAround(shape, attrs.Int("axis")), CumSumOptions{attrs.Bool("exclusive"), attrs.Bool("reverse")}}
}

// path returns where the sums of a line start, and the step to each next element.
func (s scan) path(line int) (first, step int) {
	if s.Reverse {
		return s.start(line) + (s.n-1)*s.inner, -s.inner
	}
	return s.start(line), s.inner
}

// runningSums is the definition, with f applied to each float.
func runningSums(c *Call, f func(float64) float64) error {
	x, y, s := c.In[0], c.Out[0], scanOf(c.Attrs, c.In[0].Shape)
	for line := range s.outer * s.inner {
		first, step := s.path(line)
		fraction, whole := 0.0, int64(0)
		for i := range s.n {
			term := first + (i-int(truth(s.Exclusive)))*step
			if x.DType.IsFloat() {
				if i > 0 || !s.Exclusive {
					fraction += f(array.FloatAt(x, term))
				}
				array.SetFloat(y, first+i*step, fraction)
				continue
			}
			if i > 0 || !s.Exclusive {
				whole += array.IntegerAt(x, term)
			}
			array.SetInteger(y, first+i*step, whole)
		}
	}
	return nil
}

func cumSumOnCPU(c *Call) error {
	x, y, s := c.In[0], c.Out[0], scanOf(c.Attrs, c.In[0].Shape)
	if y.DType != accumulatorOf(y.DType) {
		y = viewOf(Scratch[float32](c, y.Len()))
	}
	switch y.DType {
	case Float32:
		scanLines[float32, float64](c, s, y, x, vec.For[float32](c.tier()).Add)
	case Float64:
		scanLines[float64, float64](c, s, y, x, vec.For[float64](c.tier()).Add)
	default:
		scanLines[uint64, uint64](c, s, y, x, integerAdder[uint64](c))
	}
	if y.DType != c.Out[0].DType {
		castOnCPU(c, c.Out[0], y)
	}
	return nil
}

// scanLines adds whole rows where they are wide, and otherwise keeps each line's sum in a Sum.
func scanLines[T, Sum number](c *Call, s scan, out, in Array, add func(dst, x, y []T)) {
	const wide = 8
	y, x := mem.Cast[T](out.Data), mem.Cast[T](in.Data)
	widens, grain := in.DType.Size() != out.DType.Size(), max(1, elementGrain/4/s.n)
	if s.inner == 1 && s.CumSumOptions == (CumSumOptions{}) {
		const band = 2048 // elements, which stay in the cache once they are widened
		c.ParallelFor(s.outer, grain, func(_, start, end int) {
			var sum Sum
			for from := start * s.n; from < end*s.n; from += band {
				to := min(end*s.n, from+band)
				terms := y[from:to]
				if widens {
					vec.Convert(c.tier(), viewOf(terms), array.Slice(in, from, to))
				} else {
					terms = x[from:to]
				}
				sum = scanRuns(y[from:to], terms, sum, (s.n-from%s.n)%s.n, s.n)
			}
		})
		return
	}
	if widens {
		x = Scratch[T](c, len(y))
		castOnCPU(c, ArrayOf(x), in)
	}
	if s.inner >= wide {
		grain = max(grain, min(s.inner, par.Grain(c.Threads(), s.outer*s.inner, 32, foldWidth)))
	}
	c.ParallelFor(s.outer*s.inner, grain, func(_, line, end int) {
		for line < end {
			at, step := s.path(line)
			cols, n, lag := 1, s.n, 0
			if s.inner >= wide {
				cols = min(end-line, s.inner-line%s.inner)
			}
			if s.Exclusive {
				clear(y[at:][:cols])
				n, lag = n-1, step
			}
			line += cols
			if s.inner < wide {
				scanLine[T, Sum](y, x, at, step, lag, n)
				continue
			}
			for i := range n {
				if row := y[at+lag:][:cols]; i == 0 {
					copy(row, x[at:])
				} else {
					add(row, y[at+lag-step:], x[at:])
				}
				at += step
			}
		}
	})
}

// scanRuns goes on from a sum for so many elements, and then sums each run of n. It returns the last sum. y may be x.
func scanRuns[T, Sum number](y, x []T, sum Sum, left, n int) Sum {
	x = x[:len(y)]
	for i := 0; ; left, sum = n, 0 {
		for end := min(i+left, len(y)); uint(i) < uint(end); i++ {
			sum += Sum(x[i])
			y[i] = T(sum)
		}
		if i == len(y) {
			return sum
		}
	}
}

func scanLine[T, Sum number](y, x []T, at, step, lag, n int) {
	var sum Sum
	for range n {
		sum += Sum(x[at])
		y[at+lag] = T(sum)
		at += step
	}
}

func cumSumKernels() []*kernel.Kernel {
	all := append(gpu.Scan.Kernels(), gpu.Cast(Float32, Float16), gpu.Cast(Float32, BFloat16))
	for _, dtype := range array.DTypes {
		if wide := summing.foldType(dtype); wide != dtype && !slices.Contains(all, gpu.Cast(dtype, wide)) {
			all = append(all, gpu.Cast(dtype, wide))
		}
	}
	return all
}

func cumSumOnGPU(c *GPUCall) error {
	x, y, wide := c.In[0], c.Out[0], summing.foldType(c.In[0].DType)
	if x.DType != wide {
		x = c.Scratch(wide, y.Len())
		castOnGPU(c, x, c.In[0])
	}
	if y.DType != wide {
		y = c.Scratch(wide, y.Len())
	}
	scanOnGPU(c, y, x, scanOf(c.Attrs, c.In[0].Shape))
	if y.DType != c.Out[0].DType {
		castOnGPU(c, c.Out[0], y)
	}
	return nil
}

// scanOnGPU starts each part of a line from the running sum of the totals of the parts before it.
func scanOnGPU(c *GPUCall, y, x Buffer, s scan) {
	parts := ints.CeilDiv(s.n, gpu.ScanPart)
	args := gpu.ScanArgs[Buffer, int]{Y: y, X: x, Starts: x, Threads: s.outer * parts * s.inner, N: s.n, Inner: s.inner, Reverse: int(truth(s.Reverse))}
	if parts > 1 {
		totals := args
		totals.Y, totals.Totals, args.Starts = c.Scratch(y.DType, args.Threads), 1, c.Scratch(y.DType, args.Threads)
		c.LaunchThreads(gpu.Scan[y.DType], args.Threads, totals)
		scanOnGPU(c, args.Starts, totals.Y, scan{axisView{s.outer, parts, s.inner}, CumSumOptions{Exclusive: true}})
	}
	args.Exclusive = int(truth(s.Exclusive))
	c.LaunchThreads(gpu.Scan[y.DType], args.Threads, args)
}

func cumSumCases() []Case {
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, randomCase(nil, dtype, []int{3, 70}))
	}
	for flags := range 4 {
		attrs := Attrs{"axis": 1, "exclusive": flags&1 != 0, "reverse": flags&2 != 0}
		cases = append(cases, smooth(randomCase(attrs, Float32, []int{2, 5, 3})), randomCase(attrs, Float32, []int{2, 40, 11}), randomCase(attrs, Int64, []int{2, 1100}))
	}
	return append(cases,
		randomCase(nil, Int8, []int{3, 3000}), randomCase(nil, Int64, []int{700, 7}),
		randomCase(Attrs{"axis": 0}, Float32, []int{70, 1000}), randomCase(nil, Float32, []int{3, 0}), randomCase(Attrs{"exclusive": true}, Float32, []int{1}),
		refused(ErrArgument, randomCase(nil, Float32, nil)), timed(randomCase(nil, Float32, []int{4096, 1024})))
}
