package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/philox"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Uniform returns a float tensor of random values that are at least 0 and below 1.
//
// Element i depends only on the seed, i and the type, and has the same bits on
// every back end. It is the top bits of draw i, as many as the type's precision:
// a draw is a word of the Philox4x32-10 stream with the seed as its key, or for
// float64 two words, the low one first.
func (s *Session) Uniform(shape []int, dtype DType, seed uint64) *Tensor {
	return s.Apply(uniformOp, Attrs{"shape": shape, "dtype": dtype.String(), "seed": seed})
}

// Normal returns a float tensor of random values with the standard normal
// distribution. Element i is made from draws 2i and 2i+1 of [Session.Uniform]'s
// stream, so give the two different seeds. Back ends agree to within 16
// ulp. No value is beyond ±5.8, or ±8.6 in float64.
func (s *Session) Normal(shape []int, dtype DType, seed uint64) *Tensor {
	return s.Apply(normalOp, Attrs{"shape": shape, "dtype": dtype.String(), "seed": seed})
}

var (
	uniformOp = randomOp("uniform", "seeded random values from 0 up to 1", false)
	normalOp  = randomOp("normal", "seeded random values with the standard normal distribution", true)
)

var significantBits = map[DType]int{Float32: 24, Float64: 53, Float16: 11, BFloat16: 8}

func randomOp(name, doc string, normal bool) *Op {
	op := &Op{
		Name: name, Doc: doc, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "shape", Default: []int{}, Required: true}, {Name: "dtype", Default: "float32"}, {Name: "seed", Default: uint64(0)}},
		Shape: func(p *Plan) error {
			dtype, err := dtypeAttr(p.Attrs)
			switch shape := p.Attrs.Ints("shape"); {
			case err != nil:
				return err
			case !dtype.IsFloat():
				return fmt.Errorf("dtype: got %v, want one of %v: %w", dtype, floatDTypes, ErrDType)
			case slices.ContainsFunc(shape, func(n int) bool { return n < 0 }):
				return fmt.Errorf("shape: got %v, want no negative length: %w", shape, ErrShape)
			default:
				p.Output(dtype, shape...)
				return nil
			}
		},
		Reference: func(c *Call) error { return randomReference(c, normal) },
		CPU: func(c *Call) error {
			if c.Out[0].DType == Float64 {
				randomOnCPU[float64, uint64](c, normal)
			} else {
				randomOnCPU[float32, uint32](c, normal)
			}
			return nil
		},
		GPU: func(c *GPUCall) error {
			y, seed := c.Out[0], c.Attrs.Uint64("seed")
			c.LaunchThreads(gpu.Random[y.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), y, y.Len(), uint32(seed), uint32(seed>>32), normal)
			return nil
		},
		Kernels: gpu.Random.Kernels(),
		Cases:   randomCases,
	}
	if normal {
		op.Bound = func(c *Call, unit float64) error {
			y := Elements[float64](c.Out[0])
			for i := range y {
				y[i] *= math.Copysign(32*unit, y[i]) // half of log's 8 roundings, the root's 9, and the sine's series
			}
			return nil
		}
	}
	return MustRegister(op)
}

func randomReference(c *Call, normal bool) error {
	dtype, err := dtypeAttr(c.Attrs)
	word := func(i uint64) uint64 { return uint64(philox.At(i/4, c.Attrs.Uint64("seed"))[i%4]) }
	fraction := func(draw uint64, bits int) float64 {
		v := word(draw) << 32
		if dtype == Float64 {
			v = word(2*draw+1)<<32 | word(2*draw)
		}
		return math.Ldexp(float64(v>>(64-bits)), -bits)
	}
	full, y := significantBits[accumulatorOf(dtype)], Elements[float64](c.Out[0])
	for i := range uint64(len(y)) {
		if !normal {
			y[i] = fraction(i, significantBits[dtype])
			continue
		}
		angle := fraction(2*i+1, full-1) - 0.5 + math.Ldexp(1, -full) // symmetric about 0
		y[i] = math.Sqrt(-2*math.Log(1-fraction(2*i, full))) * math.Sin(math.Pi*angle)
	}
	return err
}

// randomOnCPU computes in T, from draws of the same size.
func randomOnCPU[T cpu.Float, Draw uint32 | uint64](c *Call, normal bool) {
	const block = 1024
	y, k, seed := c.Out[0], vec.For[T](c.tier()), c.Attrs.Uint64("seed")
	size, each, bits := array.DTypeOf[T]().Size(), 1, significantBits[y.DType]
	if normal {
		each, bits = 2, significantBits[array.DTypeOf[T]()]
	}
	shifts := []T{T(math.Ldexp(1, -bits)), -0.5}
	allDraws, allValues := workerScratch[Draw](c, 4*block), workerScratch[T](c, block)
	c.ParallelFor(y.Len(), elementGrain/4, func(worker, start, end int) {
		own := allDraws.of(worker)
		for ; start < end; start += block {
			n := min(block, end-start)
			part, draws, spare, values := array.Slice(y, start, start+n), own[:(each*n+3)&^3], own[2*block:], allValues.of(worker)[:n]
			if y.DType == array.DTypeOf[T]() {
				values = mem.Cast[T](part.Data)
			}
			vec.RandomWords(c.tier(), mem.Cast[uint32](draws), mem.Cast[uint32](spare), uint64(start/16)*uint64(each*size), seed)
			if normal {
				lowest := Draw(1) << (8*size - bits)
				for i := range n { // these give 1 - the first fraction less a step, and an odd second one
					draws[i], spare[i] = ^draws[2*i], draws[2*i+1]|lowest
				}
				angles := mem.Cast[T](spare)[:n]
				vec.Fractions(c.tier(), values, draws, bits)
				vec.Fractions(c.tier(), angles, spare, bits)
				k.Map(formula.Add, values, values, shifts[:1])
				k.Map(formula.Add, angles, angles, shifts[1:])
				k.Map(formula.BoxMuller, values, values, angles)
			} else {
				vec.Fractions(c.tier(), values, draws, bits)
			}
			if y.DType != array.DTypeOf[T]() {
				cpu.Narrow(c.tier(), mem.Cast[uint16](part.Data), mem.Cast[float32](values), y.DType == BFloat16)
			}
		}
	})
}

func randomCases() []Case {
	draw := func(dtype DType, seed uint64, shape ...int) Case {
		return Case{Name: fmt.Sprint(dtype, " ", shape, " from seed ", seed), Attrs: Attrs{"shape": shape, "dtype": dtype.String(), "seed": seed}}
	}
	cases := []Case{
		draw(Float32, 0), draw(Float32, 1, elementGrain/4+1), refused(ErrShape, draw(Float32, 0, -1)), refused(ErrDType, draw(Int32, 0, 2)),
		timed(draw(Float32, 1, 4096, 1024)),
	}
	for _, dtype := range floatDTypes {
		cases = append(cases, draw(dtype, 0xfedcba98_76543210, 3, 343))
	}
	for _, n := range elementwiseLengths {
		cases = append(cases, draw(Float32, uint64(n), n))
	}
	return cases
}
