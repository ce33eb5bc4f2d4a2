package nn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/nn/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

var trainedTypes = []tensor.DType{tensor.Float32, tensor.Float64}

// update is an optimiser's step on one parameter, in one pass over memory. Its
// inputs are the parameter, its gradient and its state.
type update struct {
	name, doc string
	state     []string
	attrs     []tensor.Attr
	// formula is the definition, on one element of each input. With errors it
	// gives each result's greatest error, in roundings, instead.
	formula func(attrs tensor.Attrs, x []float64, errors bool)
	// factors is what the kernels multiply and add by.
	factors func(attrs tensor.Attrs) []float64
	// block is the CPU kernel: it lists the steps on a block of each input, and one of scratch space.
	block    func(apply func(f *formula.Formula, dst int, operands ...int))
	gpu      prim.Family
	examples []tensor.Attrs
}

// The operands of a block's steps. Factors follow the last.
const (
	parameter = iota
	gradient
	first
	second
	temporary
	factor
)

var adamWOp = update{
	name: "nn.adamw", doc: "one AdamW step, in place; step counts from 1", state: []string{"mean", "square"},
	attrs: []tensor.Attr{
		{Name: "rate", Default: 1e-3}, {Name: "beta1", Default: 0.9}, {Name: "beta2", Default: 0.999},
		{Name: "eps", Default: 1e-8}, {Name: "weight_decay", Default: 0.0}, {Name: "step", Default: 1},
	},
	formula: func(a tensor.Attrs, x []float64, errors bool) {
		beta1, beta2, step, g := a.Float("beta1"), a.Float("beta2"), float64(a.Int("step")), x[gradient]
		mean, square := beta1*x[first]+(1-beta1)*g, beta2*x[second]+(1-beta2)*g*g
		gain := a.Float("rate") / (1 - math.Pow(beta1, step)) / (math.Sqrt(square/(1-math.Pow(beta2, step))) + a.Float("eps"))
		decayed := x[parameter] * (1 - a.Float("rate")*a.Float("weight_decay"))
		if size := math.Abs(beta1*x[first]) + math.Abs((1-beta1)*g); errors {
			// The root and the quotient may each be 3 ulp out.
			x[parameter], x[first], x[second] = 3*math.Abs(decayed)+26*gain*size, 3*size, 4*square
		} else {
			x[parameter], x[first], x[second] = decayed-gain*mean, mean, square
		}
	},
	factors: func(a tensor.Attrs) []float64 {
		beta1, beta2, step, rate := a.Float("beta1"), a.Float("beta2"), float64(a.Int("step")), a.Float("rate")
		root := math.Sqrt(1 - math.Pow(beta2, step))
		return []float64{beta1, 1 - beta1, beta2, 1 - beta2, a.Float("eps") * root, 1 - rate*a.Float("weight_decay"), -rate * root / (1 - math.Pow(beta1, step))}
	},
	block: func(apply func(*formula.Formula, int, ...int)) {
		apply(formula.TwoProducts, first, first, factor, gradient, factor+1)
		apply(formula.Mul, temporary, gradient, gradient)
		apply(formula.TwoProducts, second, second, factor+2, temporary, factor+3)
		apply(formula.Sqrt, temporary, second)
		apply(formula.Add, temporary, temporary, factor+4)
		apply(formula.Div, temporary, first, temporary)
		apply(formula.TwoProducts, parameter, parameter, factor+5, temporary, factor+6)
	},
	gpu:      gpu.AdamW,
	examples: []tensor.Attrs{nil, {"rate": 0.5, "beta1": 0.7, "beta2": 0.8, "eps": 0.25, "weight_decay": 0.3, "step": 3}},
}.register()

var sgdOp = update{
	name: "nn.sgd", doc: "one step of gradient descent with momentum, in place", state: []string{"velocity"},
	attrs: []tensor.Attr{{Name: "rate", Default: 1e-3}, {Name: "momentum", Default: 0.0}, {Name: "nesterov", Default: false}, {Name: "weight_decay", Default: 0.0}},
	formula: func(a tensor.Attrs, x []float64, errors bool) {
		sign, roundings := -1.0, 1.0
		if errors { // the same sums, of magnitudes
			sign, roundings = 1, 12
			x[parameter], x[gradient], x[first] = math.Abs(x[parameter]), math.Abs(x[gradient]), math.Abs(x[first])
		}
		g := x[gradient] + a.Float("weight_decay")*x[parameter]
		velocity := a.Float("momentum")*x[first] + g
		direction := velocity
		if a.Bool("nesterov") {
			direction = g + a.Float("momentum")*velocity
		}
		x[parameter], x[first] = roundings*(x[parameter]+sign*a.Float("rate")*direction), roundings*velocity
	},
	factors: func(a tensor.Attrs) []float64 {
		rate, momentum := a.Float("rate"), a.Float("momentum")
		if a.Bool("nesterov") {
			return []float64{1, a.Float("weight_decay"), momentum, -rate, -rate * momentum}
		}
		return []float64{1, a.Float("weight_decay"), momentum, 0, -rate}
	},
	block: func(apply func(*formula.Formula, int, ...int)) {
		apply(formula.TwoProducts, temporary, parameter, factor+1, gradient, factor)
		apply(formula.TwoProducts, first, first, factor+2, temporary, factor)
		apply(formula.TwoProducts, temporary, temporary, factor+3, first, factor+4)
		apply(formula.Add, parameter, parameter, temporary)
	},
	gpu:      gpu.SGD,
	examples: []tensor.Attrs{nil, {"rate": 0.5, "momentum": 0.7, "weight_decay": 0.3}, {"rate": 0.5, "momentum": 0.7, "nesterov": true}},
}.register()

func (u update) register() *tensor.Op {
	inputs := append([]string{"parameter", "gradient"}, u.state...)
	updates := []int{parameter, first, second}[:len(inputs)-1]
	each := func(c *tensor.Call, results []tensor.Array, scale float64, errors bool) error {
		x := make([]float64, len(inputs))
		for i := range c.In[0].Len() {
			for input := range x {
				x[input] = tensor.Elements[float64](c.In[input])[i]
			}
			u.formula(c.Attrs, x, errors)
			for n, input := range updates {
				tensor.Elements[float64](results[n])[i] = scale * x[input]
			}
		}
		return nil
	}
	return tensor.MustRegister(&tensor.Op{
		Name: u.name, Doc: u.doc, Inputs: inputs, Updates: updates, Attrs: u.attrs, Shape: u.shape,
		Reference: func(c *tensor.Call) error { return each(c, append(c.In[:1:1], c.In[first:]...), 1, false) },
		Bound:     func(c *tensor.Call, unit float64) error { return each(c, c.Out, unit, true) },
		CPU: func(c *tensor.Call) error {
			if c.In[0].DType == tensor.Float64 {
				return updateOnCPU[float64](c, u)
			}
			return updateOnCPU[float32](c, u)
		},
		GPU: u.onGPU, Kernels: u.gpu.Kernels(), Cases: u.cases,
	})
}

func (u update) shape(p *tensor.Plan) error {
	for _, a := range u.attrs {
		v, isFloat := p.Attrs[a.Name].(float64)
		limit := map[string]float64{"beta1": 1, "beta2": 1}[a.Name]
		if limit = cmp.Or(limit, math.Inf(1)); isFloat && !(v >= 0 && v < limit) {
			return fmt.Errorf("%s: got %v, want 0 or more and below %v: %w", a.Name, v, limit, tensor.ErrArgument)
		}
	}
	if step, counts := p.Attrs["step"].(int); counts && step < 1 {
		return fmt.Errorf("step: got %d, want 1 or more: %w", step, tensor.ErrArgument)
	}
	err := p.WantDType(0, trainedTypes...)
	for i := range p.In {
		err = cmp.Or(err, p.Want(i, p.In[0].DType, p.In[0].Shape...))
	}
	return err
}

// updateBlock is few enough elements that a block of every operand stays in the L1 cache.
const updateBlock = 1024

func updateOnCPU[T float32 | float64](c *tensor.Call, u update) error {
	k, scratch := vec.For[T](cpu.Tier(c.InstructionSet())), tensor.Scratch[T](c, c.Threads()*cpu.Apart[T](updateBlock))
	var factors [][]T
	for _, f := range u.factors(c.Attrs) {
		factors = append(factors, []T{T(f)})
	}
	c.ParallelFor(c.In[0].Len(), 16*updateBlock, func(worker, start, end int) {
		operands, chosen := append(make([][]T, factor, factor+len(factors)), factors...), make([][]T, formula.MaxOperands)
		apply := func(f *formula.Formula, dst int, sources ...int) {
			for i, source := range sources {
				chosen[i] = operands[source]
			}
			k.Map(f, operands[dst], chosen[:len(sources)]...)
		}
		for ; start < end; start += updateBlock {
			n := min(updateBlock, end-start)
			for i, in := range c.In {
				operands[i] = tensor.Elements[T](in)[start:][:n]
			}
			operands[temporary] = scratch[worker*cpu.Apart[T](updateBlock):][:n]
			u.block(apply)
		}
	})
	return nil
}

func (u update) onGPU(c *tensor.GPUCall) error {
	dtype, n := c.In[0].DType, c.In[0].Len()
	args := []any{n}
	for _, in := range c.In {
		args = append(args, in)
	}
	for _, f := range u.factors(c.Attrs) {
		low, high := prim.Scalar(dtype, f)
		args = append(args, low, high)
	}
	c.LaunchThreads(u.gpu[dtype], (n+gpu.UpdateWidth-1)/gpu.UpdateWidth, args...)
	return nil
}

func (u update) cases() []tensor.Case {
	newCase := func(dtype tensor.DType, n int, attrs tensor.Attrs) tensor.Case {
		return tensor.Case{Name: fmt.Sprint(dtype, " [", n, "] ", attrs), Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
			var inputs []tensor.Array
			for range first + len(u.state) {
				inputs = append(inputs, tensor.RandomArray(r, dtype, n))
			}
			if len(inputs) > second { // a mean of squares is not negative
				for i := dtype.Size() - 1; i < len(inputs[second].Data); i += dtype.Size() {
					inputs[second].Data[i] &^= 0x80
				}
			}
			return inputs
		}}
	}
	negative, half, large := newCase(tensor.Float32, 3, tensor.Attrs{"rate": -1.0}), newCase(tensor.Float16, 3, nil), newCase(tensor.Float32, 1<<22, nil)
	negative.Err, half.Err, large.Bench = tensor.ErrArgument, tensor.ErrDType, true
	var cases []tensor.Case
	for _, attrs := range u.examples {
		cases = append(cases, newCase(tensor.Float32, 67, attrs), newCase(tensor.Float64, 67, attrs))
	}
	for _, n := range []int{0, 1, 5, updateBlock + 1, 16*updateBlock + 1} {
		cases = append(cases, newCase(tensor.Float32, n, u.examples[1]))
	}
	return append(cases, negative, half, large)
}
