package vec

import (
	"math"
	"sync"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// chunk is the elements that go through a step together, and so stay in the first cache.
const chunk = 256

var stepSpace = sync.Pool{New: func() any { return new([formula.MaxSteps * chunk]float64) }}

// stepFormulas has the formula that is one step of a kind, where there is one.
var stepFormulas = [formula.OpIfEqual + 1]*formula.Formula{
	formula.OpAdd: formula.Add, formula.OpSub: formula.Sub, formula.OpMul: formula.Mul, formula.OpDiv: formula.Div,
	formula.OpMulAdd: formula.MulAdd, formula.OpMax: formula.Maximum, formula.OpMin: formula.Minimum,
	formula.OpNeg: formula.Neg, formula.OpAbs: formula.Abs, formula.OpSqrt: formula.Sqrt,
	formula.OpExp: formula.Exp, formula.OpExpNonPositive: formula.Exp, formula.OpLog: formula.Log, formula.OpIfLess: formula.IfLess,
	formula.OpFloor: formula.Floor, formula.OpRound: formula.Round, formula.OpSin: formula.Sin, formula.OpCos: formula.Cos, formula.OpPower: formula.Pow,
}

// interpret is Map with one loop for each step: the tier's, or else one in Go.
func (k *Kernels[T]) interpret(f *formula.Formula, dst []T, operands [][]T) {
	pooled := stepSpace.Get().(*[formula.MaxSteps * chunk]float64)
	defer stepSpace.Put(pooled)
	space, last := mem.Cast[T](pooled[:]), len(f.Steps)-1
	var values [formula.MaxSteps][]T
	for start := 0; start < len(dst); start += chunk {
		n := min(chunk, len(dst)-start)
		for i := range f.Steps {
			step, y := &f.Steps[i], space[i*chunk:][:n]
			switch {
			case step.Op == formula.OpOperand && len(operands[int(step.Value)]) != 1:
				y = operands[int(step.Value)][start:][:n]
			case step.Op == formula.OpOperand && start == 0:
				layout.Fill(y, operands[int(step.Value)][0])
			case step.Op == formula.OpConst && start == 0:
				layout.Fill(y, T(step.Value))
			case len(step.Args) > 0:
				if i == last {
					y = dst[start:][:n]
				}
				arg := func(j int) []T { return values[step.Args[min(j, len(step.Args)-1)]] }
				if m := k.loopOf(stepFormulas[step.Op]); m != nil {
					m.run(&y[0], &arg(0)[0], &arg(1)[0], &arg(2)[0], &arg(3)[0], unsafe.SliceData(m.constants), n, 1<<formula.MaxOperands-1, 1, 0, 0, 0, 0, 0)
					k.finishSines(stepFormulas[step.Op], y)
				} else {
					runStep(step, y, arg(0), arg(1), arg(2), arg(3))
				}
			}
			values[i] = y
		}
		if len(f.Last().Args) == 0 { // the result is an operand or a constant
			copy(dst[start:], values[last])
		}
	}
}

// functions has the steps that plain Go takes in float64.
var functions = [...]func(float64) float64{
	formula.OpExp: math.Exp, formula.OpExpNonPositive: math.Exp, formula.OpLog: logarithm,
	formula.OpGaussian: func(x float64) float64 { return math.Exp(-0.5 * x * x) },
	formula.OpFloor:    math.Floor, formula.OpRound: math.RoundToEven, formula.OpSin: math.Sin, formula.OpCos: math.Cos,
}

// logarithm is math.Log, which on amd64 misreads a subnormal number.
func logarithm(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

// finishSines replaces the large arguments that the loop of a sine or a cosine has left in y.
func (k *Kernels[T]) finishSines(f *formula.Formula, y []T) {
	if f != formula.Sin && f != formula.Cos || k.Dot(y, y) < formula.SineLimit*formula.SineLimit {
		return
	}
	for i, x := range y {
		if x > 1 || x < -1 {
			y[i] = T(functions[f.Last().Op](float64(x)))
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
	case formula.OpMax:
		for i := range y {
			y[i] = [2]T{a[i], b[i]}[bit(a[i] < b[i])|bit(isNaN(b[i]))]
		}
	case formula.OpMin:
		for i := range y {
			y[i] = [2]T{a[i], b[i]}[bit(b[i] < a[i])|bit(isNaN(b[i]))]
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
	case formula.OpExp, formula.OpExpNonPositive, formula.OpGaussian, formula.OpLog, formula.OpFloor, formula.OpRound, formula.OpSin, formula.OpCos:
		function := functions[step.Op]
		for i := range y {
			y[i] = T(function(float64(a[i])))
		}
	case formula.OpCopySign:
		for i := range y {
			y[i] = T(math.Copysign(float64(a[i]), float64(b[i])))
		}
	case formula.OpPower:
		for i := range y {
			y[i] = T(math.Pow(float64(a[i]), float64(b[i])))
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

func isNaN[T Number](v T) bool { return v != v } //nolint:gocritic // the test for NaN in either type

// bit compiles without a branch.
func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}
