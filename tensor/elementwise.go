package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Elementwise defines an op by a function of each element. The op has one float input,
// or two of one type that broadcast. With one, b is its float64 attribute, if it has one.
type Elementwise struct {
	// Formula is what every kernel computes, in at most 64 steps. The 16-bit types
	// are computed as float32, and then rounded.
	Formula func(a, b Expr) Expr
	// Reference defines the function.
	Reference func(a, b float64) float64
	// Bound returns the greatest error of the result y, with unit as for [Op.Bound].
	// With none, results must be correctly rounded.
	Bound func(a, b, y, unit float64) float64
	// Gradient, if set, returns the gradient with respect to an input, in the output's shape.
	Gradient func(b *Backward, input int) *Tensor
	// Domain, if set, takes numbers between -1 and 1 to inputs for the op's cases. The
	// function must be smooth at nearly all of them.
	Domain func(x float64) float64

	// integers is the reference of an op that also takes integers. Its formula is one step.
	integers func(a, b int64, signed bool) int64
}

// elementwiseOp is an Elementwise, with what its op adds.
type elementwiseOp struct {
	Elementwise
	inputs  int
	scalar  string // the attribute that is b, or ""
	formula *formula.Formula
	cost    int // of the formula
	kernels prim.Family
}

// deriveElementwise fills in each part of the op that is nil from its Elementwise.
func (op *Op) deriveElementwise() error {
	p, err := newElementwiseOp(op)
	if err != nil {
		return err
	}
	if op.Outputs == nil {
		op.Outputs = []string{"y"}
	}
	if op.Shape == nil {
		op.Shape = p.shape
	}
	if op.Reference == nil {
		op.Reference = p.reference
	}
	if op.Bound == nil && p.Bound != nil {
		op.Bound = p.bound
	}
	if op.CPU == nil && op.GPU == nil {
		op.fusable = p
	}
	if op.CPU == nil {
		op.CPU, op.InPlace = p.onCPU, true
	}
	if op.GPU == nil {
		op.GPU, op.Kernels = p.onGPU, p.allKernels()
	}
	if op.Gradient == nil && p.Gradient != nil {
		op.Gradient = differentiable(p).gradient
	}
	if op.Cases == nil {
		op.Cases = p.cases
	}
	return nil
}

func newElementwiseOp(op *Op) (*elementwiseOp, error) {
	p := &elementwiseOp{Elementwise: *op.Elementwise, inputs: len(op.Inputs)}
	operands := p.inputs + len(op.Attrs)
	switch {
	case p.Formula == nil || p.Reference == nil:
		return nil, errors.New("an Elementwise needs Formula and Reference")
	case p.inputs == 0 || operands > 2 || op.Optional > 0 || op.Variadic || len(op.Updates) > 0 || len(op.Outputs) > 1:
		return nil, errors.New("an op with Elementwise has one output, and two inputs, or one and at most one attribute")
	}
	for _, a := range op.Attrs {
		if _, isFloat := a.Default.(float64); !isFloat {
			return nil, fmt.Errorf("attribute %q of an op with Elementwise needs a float64 default", a.Name)
		}
		p.scalar = a.Name
	}
	err := guard(func() error {
		p.formula = formula.New(func(a, b formula.Expr) formula.Expr { return p.Formula(Expr{a}, Expr{b}).expr })
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("its Formula: %w", err)
	}
	if p.formula.Operands > operands || len(p.formula.Steps) > formula.MaxSteps {
		return nil, fmt.Errorf("its Formula has %d operands and %d steps, want at most %d and %d", p.formula.Operands, len(p.formula.Steps), operands, formula.MaxSteps)
	}
	family := gpu.Unary
	if p.inputs == 2 {
		family = gpu.Binary
	}
	p.kernels, p.cost = family(op.Name, p.formula), p.formula.Cost()
	return p, nil
}

func (p *elementwiseOp) dtypes() []DType {
	if p.integers != nil {
		return numberDTypes
	}
	return floatDTypes
}

// dividesIntegers reports whether a call's second input is an integer divisor.
func (p *elementwiseOp) dividesIntegers(dtype DType) bool {
	return p.formula == formula.Div && p.integers != nil && !dtype.IsFloat()
}

func (p *elementwiseOp) shape(plan *Plan) error {
	dtype := plan.In[0].DType
	if p.dividesIntegers(dtype) {
		plan.Require(1, divisorCheck{})
	}
	return cmp.Or(plan.WantDType(0, p.dtypes()...), plan.WantDType(p.inputs-1, dtype), broadcastOutput(plan, dtype))
}

func (p *elementwiseOp) floatsAt(c *Call, i int) (a, b float64) {
	at := func(x Array) float64 { return array.FloatAt(x, broadcastIndex(i, c.Out[0].Shape, x.Shape)) }
	if len(c.In) == 1 {
		return at(c.In[0]), c.Attrs.Float(p.scalar)
	}
	return at(c.In[0]), at(c.In[1])
}

func (p *elementwiseOp) reference(c *Call) error {
	y := c.Out[0]
	for i := range y.Len() {
		if y.DType.IsFloat() {
			array.SetFloat(y, i, p.Reference(p.floatsAt(c, i)))
			continue
		}
		at := func(x Array) int64 { return array.IntegerAt(x, broadcastIndex(i, y.Shape, x.Shape)) }
		array.SetInteger(y, i, p.integers(at(c.In[0]), at(c.In[len(c.In)-1]), array.IsSigned(y.DType)))
	}
	return nil
}

func (p *elementwiseOp) bound(c *Call, unit float64) error {
	y := Elements[float64](c.Out[0])
	for i := range y {
		a, b := p.floatsAt(c, i)
		y[i] = p.Bound(a, b, y[i], unit)
	}
	return nil
}

// differentiable hides from Go's order of initialisation that Register leads to
// a gradient, which names ops that Register has yet to make.
type differentiable interface{ gradient(*Backward) []*Tensor }

func (p *elementwiseOp) gradient(b *Backward) []*Tensor {
	return inFloat32If(p.roundsTerms, partials(p.Gradient))(b)
}

// roundsTerms reports whether a gradient goes on from rounded products or quotients.
func (p *elementwiseOp) roundsTerms(b *Backward) bool {
	if len(b.In) == 1 || p.formula == formula.Add || p.formula == formula.Sub {
		return false
	}
	repeats := func(i int) bool { return b.Needs[i] && b.In[i].Len() != b.Out[0].Len() }
	return repeats(0) || repeats(1) || p.formula == formula.Div && b.Needs[1]
}

func (p *elementwiseOp) onGPU(c *GPUCall) error {
	x, y := c.In[0], c.Out[0]
	if p.inputs == 2 || !x.DType.IsFloat() {
		p.launch(c, y, x, c.In[p.inputs-1])
		return nil
	}
	low, high := prim.Scalar(x.DType, c.Attrs.Float(p.scalar))
	c.LaunchThreads(p.kernels[x.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), y, x, y.Len(), low, high)
	return nil
}

// launch launches the kernel for two operands that broadcast.
func (p *elementwiseOp) launch(c *GPUCall, y, a, b Buffer) {
	if y.DType.IsFloat() {
		launchPair(c, p.kernels, y, a, b)
	} else {
		launchPair(c, gpu.Integers, y, a, b, int(p.formula.Last().Op))
	}
}

func (p *elementwiseOp) allKernels() []*kernel.Kernel {
	all := p.kernels.Kernels()
	if p.integers != nil {
		all = append(all, gpu.Integers.Kernels()...)
	}
	if p.dividesIntegers(Int32) {
		all = append(all, gpu.FindZero.Kernels()...)
	}
	return all
}

func kernels(list ...*kernel.Kernel) []*kernel.Kernel { return list }

// smallestNormal returns what a kernel with this unit roundoff may lose to underflow.
func smallestNormal(unit float64) float64 {
	if unit < 0x1p-24 {
		return 0x1p-1022
	}
	return 0x1p-126
}

// ulps returns the bound of a result that is within n ulp, each of twice the unit roundoff, or underflows.
func ulps(n float64) func(a, b, y, unit float64) float64 {
	return func(_, _, y, unit float64) float64 { return 2*n*unit*math.Abs(y) + smallestNormal(unit) }
}
