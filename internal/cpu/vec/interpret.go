package vec

import (
	"math"
	"sync"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
)

const (
	stretch  = 256 // elements that go through a step together
	maxSteps = 40
)

var stepSpace = sync.Pool{New: func() any { return new([maxSteps * stretch]float64) }}

// interpret is Map in plain Go, with one loop for each step.
func interpret[T cpu.Float](f *formula.Formula, dst []T, operands [][]T) {
	pooled := stepSpace.Get().(*[maxSteps * stretch]float64)
	defer stepSpace.Put(pooled)
	space := mem.Cast[T](pooled[:])
	var values [maxSteps][]T
	for start := 0; start < len(dst); start += stretch {
		n := min(stretch, len(dst)-start)
		for i := range f.Steps {
			step, y := &f.Steps[i], space[i*stretch:][:n]
			switch {
			case step.Op == formula.OpOperand && len(operands[int(step.Value)]) != 1:
				y = operands[int(step.Value)][start:][:n]
			case step.Op == formula.OpOperand && start == 0:
				Fill(y, operands[int(step.Value)][0])
			case step.Op == formula.OpConst && start == 0:
				Fill(y, T(step.Value))
			case len(step.Args) > 0:
				if i == len(f.Steps)-1 {
					y = dst[start:][:n]
				}
				arg := func(j int) []T { return values[step.Args[min(j, len(step.Args)-1)]] }
				runStep(step, y, arg(0), arg(1), arg(2), arg(3))
			}
			values[i] = y
		}
	}
}

// runStep converts each product explicitly, which stops the compiler from fusing it.
func runStep[T cpu.Float](step *formula.Step, y, a, b, c, d []T) {
	a, b, c, d = a[:len(y)], b[:len(y)], c[:len(y)], d[:len(y)]
	switch step.Op {
	case formula.OpAdd:
		for i := range y {
			y[i] = a[i] + b[i]
		}
	case formula.OpSub:
		for i := range y {
			y[i] = a[i] - b[i]
		}
	case formula.OpMul:
		for i := range y {
			y[i] = a[i] * b[i]
		}
	case formula.OpDiv:
		for i := range y {
			y[i] = a[i] / b[i]
		}
	case formula.OpMulAdd:
		for i := range y {
			y[i] = T(a[i]*b[i]) + c[i]
		}
	case formula.OpNeg:
		for i := range y {
			y[i] = -a[i]
		}
	case formula.OpAbs:
		for i := range y {
			y[i] = T(math.Abs(float64(a[i])))
		}
	case formula.OpSqrt:
		for i := range y {
			y[i] = T(math.Sqrt(float64(a[i])))
		}
	case formula.OpExp, formula.OpDecay:
		for i := range y {
			y[i] = T(math.Exp(float64(a[i])))
		}
	case formula.OpBell:
		for i := range y {
			y[i] = T(math.Exp(-0.5 * float64(a[i]) * float64(a[i])))
		}
	case formula.OpLog:
		for i := range y {
			y[i] = T(math.Log(float64(a[i])))
		}
	case formula.OpPoly:
		terms := step.Coefficients(int(unsafe.Sizeof(y[0])))
		for i, x := range a {
			sum := T(terms[len(terms)-1])
			for n := len(terms) - 2; n >= 0; n-- {
				sum = T(sum*x) + T(terms[n])
			}
			y[i] = sum
		}
	case formula.OpIfLess:
		for i := range y {
			y[i] = [2]T{d[i], c[i]}[bit(a[i] < b[i])]
		}
	case formula.OpIfEqual:
		for i := range y {
			y[i] = [2]T{d[i], c[i]}[bit(a[i] == b[i])]
		}
	}
}

// bit compiles without a branch.
func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}
