// Package formula states each elementwise function of floats once, as a short
// list of steps. The assembly generator, the portable CPU kernel and the GPU
// kernels all follow that list.
package formula

import "reflect"

// Op is the kind of a step.
type Op uint8

// The kinds of step, on the values a, b, c and d of its arguments. Most are methods of [Expr].
const (
	OpOperand Op = iota // operand number Value
	OpConst             // Value
	OpAdd
	OpSub
	OpMul
	OpDiv
	OpMulAdd
	OpMax
	OpMin
	OpNeg
	OpAbs
	OpSqrt
	OpExp
	OpExpNonPositive // OpExp, of an a that is at most 0
	OpGaussian       // OpExp, of -a²/2 after two roundings
	OpLog
	OpFloor
	OpRound    // to the nearest integer, and ties to even
	OpCopySign // |a| with the sign of b
	OpSin
	OpCos
	OpPower   // a to the b, for an a that is neither negative nor 1, and a b that is not 0
	OpPoly    // a polynomial in a
	OpIfLess  // c if a < b, and otherwise d
	OpIfEqual // c if a == b, and otherwise d
)

// Step is one operation on the results of earlier steps.
type Step struct {
	Op    Op
	Args  []int
	Value float64

	single, double []float64
}

// Coefficients returns those of an OpPoly, constant term first, for floats of so many bytes.
func (s *Step) Coefficients(size int) []float64 {
	if size == 8 {
		return s.double
	}
	return s.single
}

const (
	// MaxOperands is the most operands that a formula has.
	MaxOperands = 4
	// MaxSteps is the most steps that the CPU can follow.
	MaxSteps = 64
)

// Formula is a function of a few floats. Its last step is the result.
type Formula struct {
	Name     string
	ID       int // its place in All, or Unlisted
	Operands int
	Steps    []Step
}

// Last returns the step that gives the result.
func (f *Formula) Last() *Step { return &f.Steps[len(f.Steps)-1] }

// dearSteps has about how many more vector instructions a step takes than one.
var dearSteps = map[Op]int{OpDiv: 8, OpSqrt: 12, OpExp: 20, OpExpNonPositive: 14, OpGaussian: 14, OpLog: 30, OpSin: 24, OpCos: 24, OpPower: 120, OpPoly: 8}

// Cost returns about how many vector instructions the formula takes, beyond the few that waiting for memory hides.
func (f *Formula) Cost() int {
	cost := -6
	for _, step := range f.Steps {
		cost += 1 + dearSteps[step.Op]
	}
	return max(cost, 0)
}

// Unlisted is the ID of a formula that is not in All.
const Unlisted = -1

// All lists the formulas that have a loop of their own in the generated assembly. The
// CPU takes any other a step at a time, through the loops of the single steps.
var All []*Formula

// New returns the formula of a function of two operands. It is one of All if that has the same steps.
func New(function func(a, b Expr) Expr) *Formula {
	f := &Formula{ID: Unlisted}
	f.place(function(a, b), map[Expr]int{})
	for _, listed := range All {
		if reflect.DeepEqual(listed.Steps, f.Steps) {
			return listed
		}
	}
	return f
}

// Of returns a formula of at most two operands, applied to x and y.
func (f *Formula) Of(x, y Expr) Expr {
	values := make([]Expr, len(f.Steps))
	for i, step := range f.Steps {
		if step.Op == OpOperand {
			values[i] = []Expr{x, y}[int(step.Value)]
			continue
		}
		n := &node{step: step}
		n.step.Args = nil
		for _, arg := range step.Args {
			n.args = append(n.args, values[arg])
		}
		values[i] = Expr{n}
	}
	return values[len(values)-1]
}

func define(name string, result Expr) *Formula {
	f := &Formula{Name: name, ID: len(All)}
	f.place(result, map[Expr]int{})
	All = append(All, f)
	return f
}

// place appends the steps of an expression that have not been placed, and returns its last.
func (f *Formula) place(e Expr, placed map[Expr]int) int {
	if at, ok := placed[e]; ok {
		return at
	}
	step := e.node.step
	for _, arg := range e.node.args {
		step.Args = append(step.Args, f.place(arg, placed))
	}
	if step.Op == OpOperand {
		f.Operands = max(f.Operands, int(step.Value)+1)
	}
	placed[e] = len(f.Steps)
	f.Steps = append(f.Steps, step)
	return placed[e]
}
