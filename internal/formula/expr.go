package formula

// Expr is a float that a formula computes from its operands. Its methods record
// steps, and compute nothing.
type Expr struct{ node *node }

// node is a step whose arguments are not yet numbered.
type node struct {
	step Step
	args []Expr
}

// apply has hundreds of calls, which each run once.
//
//go:noinline
func apply(op Op, args ...Expr) Expr { return Expr{&node{Step{Op: op}, args}} }

func operand(i int) Expr { return Expr{&node{step: Step{Op: OpOperand, Value: float64(i)}}} }

// Const returns a constant, which is rounded to the type that the formula is computed in.
func Const(v float64) Expr { return Expr{&node{step: Step{Op: OpConst, Value: v}}} }

// Add returns x + y.
func (x Expr) Add(y Expr) Expr { return apply(OpAdd, x, y) }

// Sub returns x − y.
func (x Expr) Sub(y Expr) Expr { return apply(OpSub, x, y) }

// Mul returns x·y.
func (x Expr) Mul(y Expr) Expr { return apply(OpMul, x, y) }

// Div returns x / y.
func (x Expr) Div(y Expr) Expr { return apply(OpDiv, x, y) }

// MulAdd returns x·y + z, rounded once or twice.
func (x Expr) MulAdd(y, z Expr) Expr { return apply(OpMulAdd, x, y, z) }

// Max returns the greater of x and y, or NaN if either is.
func (x Expr) Max(y Expr) Expr { return apply(OpMax, x, y) }

// Min returns the lesser of x and y, or NaN if either is.
func (x Expr) Min(y Expr) Expr { return apply(OpMin, x, y) }

// Neg returns −x.
func (x Expr) Neg() Expr { return apply(OpNeg, x) }

// Abs returns |x|.
func (x Expr) Abs() Expr { return apply(OpAbs, x) }

// Sqrt returns √x.
func (x Expr) Sqrt() Expr { return apply(OpSqrt, x) }

// Exp returns eˣ.
func (x Expr) Exp() Expr { return apply(OpExp, x) }

// Log returns the natural logarithm of x.
func (x Expr) Log() Expr { return apply(OpLog, x) }

// Floor returns the greatest integer that is at most x.
func (x Expr) Floor() Expr { return apply(OpFloor, x) }

// Round returns the nearest integer, and of two the even one.
func (x Expr) Round() Expr { return apply(OpRound, x) }

// Sin returns the sine of x.
func (x Expr) Sin() Expr { return apply(OpSin, x) }

// Cos returns the cosine of x.
func (x Expr) Cos() Expr { return apply(OpCos, x) }

// IfLess returns then where x < y, and otherwise elsewhere, also where either is NaN.
func (x Expr) IfLess(y, then, otherwise Expr) Expr { return apply(OpIfLess, x, y, then, otherwise) }

func (x Expr) ifEqual(y, then, otherwise Expr) Expr { return apply(OpIfEqual, x, y, then, otherwise) }
func (x Expr) copySign(y Expr) Expr                 { return apply(OpCopySign, x, y) }
func (x Expr) expNonPositive() Expr                 { return apply(OpExpNonPositive, x) }

func (x Expr) poly(single, double []float64) Expr {
	return Expr{&node{Step{Op: OpPoly, single: single, double: double}, []Expr{x}}}
}
