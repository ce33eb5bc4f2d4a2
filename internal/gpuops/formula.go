package gpuops

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/kernel"
)

// precision is the Go type behind a device float.
type precision interface{ float32 | float64 }

func isDouble[T precision]() bool {
	_, ok := any(T(0)).(float64)
	return ok
}

func constantOf[T precision](b *builder, v float64) kernel.Float[T] {
	return kernel.Const[kernel.Float[T]](b, v)
}

// evaluate follows a formula's steps.
func evaluate[T precision](b *builder, f *formula.Formula, operands ...kernel.Float[T]) kernel.Float[T] {
	values := make([]kernel.Float[T], len(f.Steps))
	for i, step := range f.Steps {
		var x [4]kernel.Float[T]
		for j, arg := range step.Args {
			x[j] = values[arg]
		}
		y := &values[i]
		switch step.Op {
		case formula.OpOperand:
			*y = operands[int(step.Value)]
		case formula.OpConst:
			*y = constantOf[T](b, step.Value)
		case formula.OpAdd:
			*y = x[0].Add(x[1])
		case formula.OpSub:
			*y = x[0].Sub(x[1])
		case formula.OpMul:
			*y = x[0].Mul(x[1])
		case formula.OpDiv:
			*y = x[0].Div(x[1])
		case formula.OpMulAdd:
			*y = x[0].FMA(x[1], x[2])
		case formula.OpNeg:
			*y = x[0].Neg()
		case formula.OpAbs:
			*y = x[0].Abs()
		case formula.OpSqrt:
			*y = x[0].Sqrt()
		case formula.OpExp, formula.OpDecay:
			*y = x[0].Exp()
		case formula.OpBell:
			*y = x[0].Mul(constantOf[T](b, -0.5)).Mul(x[0]).Exp()
		case formula.OpLog:
			*y = x[0].Log()
		case formula.OpPoly:
			*y = polynomial(b, &step, x[0])
		case formula.OpIfLess:
			*y = kernel.Select(x[0].Lt(x[1]).And(ordered(x[0], x[1])), x[2], x[3])
		case formula.OpIfEqual:
			*y = kernel.Select(x[0].Eq(x[1]).And(ordered(x[0], x[1])), x[2], x[3])
		}
	}
	return values[len(values)-1]
}

func polynomial[T precision](b *builder, step *formula.Step, x kernel.Float[T]) kernel.Float[T] {
	terms := step.Coefficients(4)
	if isDouble[T]() {
		terms = step.Coefficients(8)
	}
	sum := constantOf[T](b, terms[len(terms)-1])
	for _, term := range slices.Backward(terms[:len(terms)-1]) {
		sum = sum.FMA(x, constantOf[T](b, term))
	}
	return sum
}

// ordered reports whether neither is NaN, which WebGPU's comparisons need not notice.
func ordered[T precision](x, y kernel.Float[T]) kernel.Bool { return x.IsNaN().Or(y.IsNaN()).Not() }

// scalarParam declares the two parameters that Scalar gives.
func scalarParam[T precision](b *builder) kernel.Float[T] {
	low, high := param(b), param(b)
	if isDouble[T]() {
		return kernel.Bitcast[kernel.Float[T]](joinWords(low, high))
	}
	return kernel.Bitcast[kernel.Float[T]](low)
}

func joinWords(low, high u32) kernel.U64 {
	return kernel.Convert[kernel.U64](high).ShlK(32).Or(kernel.Convert[kernel.U64](low))
}

// Scalar returns the two parameters that pass v to a kernel for a float type.
func Scalar(t Type, v float64) (low, high uint32) {
	if t == "float64" {
		return uint32(math.Float64bits(v)), uint32(math.Float64bits(v) >> 32)
	}
	return math.Float32bits(float32(v)), 0
}
