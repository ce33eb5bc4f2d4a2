package sparse

import (
	"sync"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/sparse/internal/conv"
	"github.com/kiln/kiln/tensor"
)

func convOnCPU(c *tensor.Call) error {
	if c.Attrs.Bool("reversed") {
		c.In[convWeight] = inOwnLayout(c, c.In[convWeight])
	}
	switch c.In[convFeats].DType {
	case tensor.Float64:
		wideConv[float64](c, &convs64)
	case tensor.Float32:
		wideConv[float32](c, &convs32)
	default:
		halfConv(c)
	}
	return nil
}

// inOwnLayout returns the weights of a reversed call as those of a plain one.
func inOwnLayout(c *tensor.Call, a tensor.Array) tensor.Array {
	w, size := weightsIn(c.Attrs, a.Shape), a.DType.Size()
	shape, rows, length := []int{w.out, w.taps, 1, 1, w.in}, w.out, w.in*size
	if w.flat {
		shape, rows, length = []int{w.taps, w.in, w.out}, w.in, w.out*size
	}
	to, data := weightsOf(shape), tensor.Scratch[byte](c, len(a.Data))
	c.ParallelFor(w.taps, convGrain/max(1, w.in*w.out), func(_, start, end int) {
		for tap := start; tap < end; tap++ {
			for row := range rows {
				copy(data[(tap*to.TapStride+row*to.RowStride)*size:][:length], a.Data[(w.Start+tap*w.TapStride+row*w.RowStride)*size:])
			}
		}
	})
	return tensor.Array{Spec: tensor.Spec{DType: a.DType, Shape: shape}, Data: data}
}

var (
	convs32 = sync.Pool{New: func() any { return newCPUConv[float32]() }}
	convs64 = sync.Pool{New: func() any { return newCPUConv[float64]() }}
)

// cpuConv is recycled with its loop bodies, so that a call allocates neither.
type cpuConv[T cpu.Float] struct {
	conv.Conv[T]
	pack, run func(worker, start, end int)
}

func newCPUConv[T cpu.Float]() *cpuConv[T] {
	v := new(cpuConv[T])
	v.pack = func(_, start, end int) { v.PackOffsets(start, end) }
	v.run = func(worker, task, _ int) { v.RunTask(worker, task) }
	return v
}

// convOf returns a call's convolution, but for its floats.
func convOf[T cpu.Float](c *tensor.Call) conv.Conv[T] {
	w := weightsOf(c.In[convWeight].Shape)
	if c.In[convFeats].Len() == 0 { // nothing to sum
		w.taps = 0
	}
	return conv.Conv[T]{
		Tier: cpu.Tier(c.InstructionSet()), Offsets: w.taps, In: w.in, Out: w.out, Flat: w.flat,
		Table: tensor.Elements[int32](c.In[convTable]), Order: tensor.Elements[int32](c.In[convOrder]), Activation: activation.Of(c.Attrs),
	}
}

// convGrain is the elements that a task packs, converts or adds.
const convGrain = 1 << 14

func runConv[T float32 | float64](c *tensor.Call, v *conv.Conv[T], pack, run func(worker, start, end int)) {
	threads := c.Threads()
	tasks, packed, sums, lists := v.Plan(threads)
	v.Packed, v.Sums, v.Lists = tensor.Scratch[T](c, packed), tensor.Scratch[T](c, threads*sums), tensor.Scratch[int32](c, threads*lists)
	c.ParallelFor(v.Offsets, convGrain/max(1, v.In*v.Out), pack)
	c.ParallelFor(tasks, 1, run)
}

func wideConv[T float32 | float64](c *tensor.Call, pool *sync.Pool) {
	in := func(i int) []T { return mem.Cast[T](c.In[i].Data) }
	v := pool.Get().(*cpuConv[T])
	v.Conv = convOf[T](c)
	v.X, v.W, v.Bias, v.Residual, v.Y = in(convFeats), in(convWeight), in(convBias), in(convResidual), mem.Cast[T](c.Out[0].Data)
	runConv(c, &v.Conv, v.pack, v.run)
	v.Conv = conv.Conv[T]{}
	pool.Put(v)
}

func halfConv(c *tensor.Call) {
	in := func(i int) []uint16 { return mem.Cast[uint16](c.In[i].Data) }
	v := &conv.HalfConv{
		Conv: convOf[float32](c), BFloat16: c.In[convFeats].DType == tensor.BFloat16,
		HalfY: mem.Cast[uint16](c.Out[0].Data), HalfResidual: in(convResidual),
	}
	// A row is read once for each tap that has it, so it is widened beforehand.
	widened := func(i int) []float32 {
		wide := tensor.Scratch[float32](c, len(in(i)))
		c.ParallelFor(len(wide), convGrain, func(_, start, end int) {
			cpu.Widen(cpu.Tier(c.InstructionSet()), wide[start:], in(i)[start:end], v.BFloat16)
		})
		return wide
	}
	v.Bias = widened(convBias)
	switch {
	case !v.CanPair():
		v.X, v.W = widened(convFeats), widened(convWeight)
	case v.Flat:
		v.Pair(in(convFeats), in(convWeight), tensor.Scratch[float32](c, len(in(convWeight))/2))
	default:
		v.Pair(in(convFeats), in(convWeight), nil)
	}
	runConv(c, &v.Conv, func(_, start, end int) { v.PackOffsets(start, end) }, func(worker, task, _ int) { v.RunTask(worker, task) })
}
