// Package formula states each elementwise function of floats once, as a short
// list of steps. The assembly generator, the portable CPU kernel and the GPU
// kernels all follow that list.
package formula

// Op is the kind of a step.
type Op uint8

// The kinds of step, on the values a, b, c and d of its arguments.
const (
	OpOperand Op = iota // operand number Value
	OpConst             // Value
	OpAdd
	OpSub
	OpMul
	OpDiv
	OpMulAdd // a·b + c, rounded once or twice
	OpNeg
	OpAbs
	OpSqrt
	OpExp     // within 6 ulp or the smallest normal number
	OpDecay   // OpExp, of an a that is not positive
	OpBell    // OpExp, of -a²/2 after two roundings
	OpLog     // within 4 ulp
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

// MaxOperands is the most operands that a formula has.
const MaxOperands = 4

// Formula is a function of a few floats. Its last step is the result.
type Formula struct {
	Name     string
	ID       int // its place in All
	Operands int
	Steps    []Step
}

// All lists the formulas.
var All []*Formula

// expr is a step whose arguments are not yet numbered.
type expr struct {
	step Step
	args []*expr
}

func define(name string, result *expr) *Formula {
	f := &Formula{Name: name, ID: len(All)}
	f.place(result, map[*expr]int{})
	All = append(All, f)
	return f
}

func (f *Formula) place(e *expr, placed map[*expr]int) int {
	if at, ok := placed[e]; ok {
		return at
	}
	step := e.step
	for _, arg := range e.args {
		step.Args = append(step.Args, f.place(arg, placed))
	}
	if step.Op == OpOperand {
		f.Operands = max(f.Operands, int(step.Value)+1)
	}
	placed[e], f.Steps = len(f.Steps), append(f.Steps, step)
	return placed[e]
}

func apply(op Op, args ...*expr) *expr { return &expr{Step{Op: op}, args} }
func operand(i int) *expr              { return &expr{step: Step{Op: OpOperand, Value: float64(i)}} }
func num(v float64) *expr              { return &expr{step: Step{Op: OpConst, Value: v}} }

func ifLess(x, y, then, otherwise *expr) *expr  { return apply(OpIfLess, x, y, then, otherwise) }
func ifEqual(x, y, then, otherwise *expr) *expr { return apply(OpIfEqual, x, y, then, otherwise) }

func (e *expr) add(x *expr) *expr       { return apply(OpAdd, e, x) }
func (e *expr) sub(x *expr) *expr       { return apply(OpSub, e, x) }
func (e *expr) mul(x *expr) *expr       { return apply(OpMul, e, x) }
func (e *expr) div(x *expr) *expr       { return apply(OpDiv, e, x) }
func (e *expr) mulAdd(x, y *expr) *expr { return apply(OpMulAdd, e, x, y) }
func (e *expr) neg() *expr              { return apply(OpNeg, e) }
func (e *expr) abs() *expr              { return apply(OpAbs, e) }
func (e *expr) decay() *expr            { return apply(OpDecay, e) }

func (e *expr) poly(single, double []float64) *expr {
	return &expr{Step{Op: OpPoly, single: single, double: double}, []*expr{e}}
}
