package tfhe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kiln/kiln/tensor"
)

// Add returns x + y.
func (e *Evaluator) Add(x, y *Integer) (*Integer, error) { return e.Apply("add", x, y) }

// Sub returns x - y.
func (e *Evaluator) Sub(x, y *Integer) (*Integer, error) { return e.Apply("sub", x, y) }

// Neg returns -x.
func (e *Evaluator) Neg(x *Integer) (*Integer, error) { return e.Apply("neg", x) }

// Abs returns the magnitude of x. That of the least signed value wraps to itself.
func (e *Evaluator) Abs(x *Integer) (*Integer, error) { return e.Apply("abs", x) }

// Mul returns x·y.
func (e *Evaluator) Mul(x, y *Integer) (*Integer, error) { return e.Apply("mul", x, y) }

// Div returns x / y, rounded towards zero. Where an encrypted y is 0, the result has all bits set.
// A plain y that is 0 gives [ErrRange].
func (e *Evaluator) Div(x, y *Integer) (*Integer, error) { return e.Apply("div", x, y) }

// Rem returns x % y, which has the sign of x. Where an encrypted y is 0, the result is x.
// A plain y that is 0 gives [ErrRange].
func (e *Evaluator) Rem(x, y *Integer) (*Integer, error) { return e.Apply("rem", x, y) }

// BitAnd returns x & y.
func (e *Evaluator) BitAnd(x, y *Integer) (*Integer, error) { return e.Apply("and", x, y) }

// BitOr returns x | y.
func (e *Evaluator) BitOr(x, y *Integer) (*Integer, error) { return e.Apply("or", x, y) }

// BitXor returns x ^ y.
func (e *Evaluator) BitXor(x, y *Integer) (*Integer, error) { return e.Apply("xor", x, y) }

// BitNot returns ^x.
func (e *Evaluator) BitNot(x *Integer) (*Integer, error) { return e.Apply("not", x) }

// ShiftLeft returns x << amount. A plain amount must be below the size of x, or the error is [ErrRange].
// An encrypted one is unsigned and of any size, and shifts every bit out if it is that large.
func (e *Evaluator) ShiftLeft(x, amount *Integer) (*Integer, error) { return e.Apply("shl", x, amount) }

// ShiftRight returns x >> amount, which keeps the sign of a signed x. The amount is as for [Evaluator.ShiftLeft].
func (e *Evaluator) ShiftRight(x, amount *Integer) (*Integer, error) {
	return e.Apply("shr", x, amount)
}

// RotateLeft turns the bits of x. The amount is as for [Evaluator.ShiftLeft], but an encrypted one counts modulo the size.
func (e *Evaluator) RotateLeft(x, amount *Integer) (*Integer, error) {
	return e.Apply("rotl", x, amount)
}

// RotateRight undoes [Evaluator.RotateLeft].
func (e *Evaluator) RotateRight(x, amount *Integer) (*Integer, error) {
	return e.Apply("rotr", x, amount)
}

// Less returns 1 if x < y, and otherwise 0.
func (e *Evaluator) Less(x, y *Integer) (*Integer, error) { return e.Apply("lt", x, y) }

// LessEqual returns 1 if x ≤ y, and otherwise 0.
func (e *Evaluator) LessEqual(x, y *Integer) (*Integer, error) { return e.Apply("le", x, y) }

// Greater returns 1 if x > y, and otherwise 0.
func (e *Evaluator) Greater(x, y *Integer) (*Integer, error) { return e.Apply("gt", x, y) }

// GreaterEqual returns 1 if x ≥ y, and otherwise 0.
func (e *Evaluator) GreaterEqual(x, y *Integer) (*Integer, error) { return e.Apply("ge", x, y) }

// Equal returns 1 if x = y, and otherwise 0.
func (e *Evaluator) Equal(x, y *Integer) (*Integer, error) { return e.Apply("eq", x, y) }

// NotEqual returns 0 if x = y, and otherwise 1.
func (e *Evaluator) NotEqual(x, y *Integer) (*Integer, error) { return e.Apply("ne", x, y) }

// Min returns the lesser of x and y.
func (e *Evaluator) Min(x, y *Integer) (*Integer, error) { return e.Apply("min", x, y) }

// Max returns the greater of x and y.
func (e *Evaluator) Max(x, y *Integer) (*Integer, error) { return e.Apply("max", x, y) }

// Select returns x if the lowest bit of c is 1, and otherwise y. c may have another size and sign,
// which the result takes if both x and y are plain.
func (e *Evaluator) Select(c, x, y *Integer) (*Integer, error) { return e.Apply("select", c, x, y) }

// Apply runs an op by the name that the command, C and Python know it by: add, sub, neg, abs, mul, div, rem,
// and, or, xor, not, shl, shr, rotl, rotr, lt, le, gt, ge, eq, ne, min, max or select.
func (e *Evaluator) Apply(op string, operands ...*Integer) (*Integer, error) {
	o, known := integerOps[op]
	if !known {
		return nil, named("Apply", fmt.Errorf("got the op %q, want one of %s: %w", op, strings.Join(slices.Sorted(maps.Keys(integerOps)), ", "), tensor.ErrArgument))
	}
	if len(operands) != len(o.roles) {
		return nil, named("Apply", fmt.Errorf("got %d operands for %s, want %d: %w", len(operands), op, len(o.roles), tensor.ErrArgument))
	}
	t, count, err := e.checkOperands(o.roles, operands)
	if err != nil {
		return nil, named(o.method, err)
	}
	y, err := e.runEach(count, func(c *circuit, i int) []value {
		in := make([]word, len(operands))
		for j, x := range operands {
			in[j] = c.operand(x, i%x.Len(), t)
		}
		return c.result(o.plan(planner{c, t}, in), t)
	})
	return newInteger(o.method, y, t, err)
}

// planner plans ops on integers of a type. Their words are whole digits, so one of an odd size has a bit more.
type planner struct {
	*circuit
	integerType
}

// ordered returns a word that compares, as an unsigned one, the way that x does.
func (p planner) ordered(x word) word {
	if !p.signed {
		return x
	}
	return append(x[:len(x)-1:len(x)-1], p.apply(func(digit int) int { return digit ^ 2 }, x[len(x)-1]))
}

func (p planner) negative(x word) value {
	if !p.signed {
		return number(0)
	}
	return p.bit(x, p.bits-1)
}

func (p planner) below(x, y word) value { return p.less(p.ordered(x), p.ordered(y)) }

func (p planner) quotientAndRemainder(x, y word) (word, word) {
	if p.signed {
		return p.divideSigned(x, y)
	}
	return p.divide(x, y)
}

func first[A, B any](a A, _ B) A  { return a }
func second[A, B any](_ A, b B) B { return b }

var (
	unary     = []role{argument}
	binaryOp  = []role{argument, argument}
	division  = []role{argument, divisor}
	shifting  = []role{argument, amount}
	selection = []role{condition, argument, argument}
)

var integerOps = map[string]struct {
	method string
	roles  []role
	plan   func(p planner, in []word) word // may leave out digits that are 0
}{
	"add": {"Add", binaryOp, func(p planner, in []word) word { return first(p.sum(in[0], in[1], number(0))) }},
	"sub": {"Sub", binaryOp, func(p planner, in []word) word { return first(p.difference(in[0], in[1])) }},
	"neg": {"Neg", unary, func(p planner, in []word) word { return p.negatedIf(number(1), in[0]) }},
	"abs": {"Abs", unary, func(p planner, in []word) word { return p.negatedIf(p.negative(in[0]), in[0]) }},
	"mul": {"Mul", binaryOp, func(p planner, in []word) word { return p.multiply(in[0], in[1]) }},
	"div": {"Div", division, func(p planner, in []word) word { return first(p.quotientAndRemainder(in[0], in[1])) }},
	"rem": {"Rem", division, func(p planner, in []word) word { return second(p.quotientAndRemainder(in[0], in[1])) }},

	"and": {"BitAnd", binaryOp, func(p planner, in []word) word { return p.bitwise(func(x, y int) int { return x & y }, in[0], in[1]) }},
	"or":  {"BitOr", binaryOp, func(p planner, in []word) word { return p.bitwise(func(x, y int) int { return x | y }, in[0], in[1]) }},
	"xor": {"BitXor", binaryOp, func(p planner, in []word) word { return p.bitwise(func(x, y int) int { return x ^ y }, in[0], in[1]) }},
	"not": {"BitNot", unary, func(_ planner, in []word) word { return in[0].inverted() }},

	"shl":  {"ShiftLeft", shifting, func(p planner, in []word) word { return p.shift(in[0], in[1], 1, false) }},
	"shr":  {"ShiftRight", shifting, func(p planner, in []word) word { return p.shift(in[0], in[1], -1, p.signed) }},
	"rotl": {"RotateLeft", shifting, func(p planner, in []word) word { return p.rotate(in[0], in[1], 1, p.bits) }},
	"rotr": {"RotateRight", shifting, func(p planner, in []word) word { return p.rotate(in[0], in[1], -1, p.bits) }},

	"lt": {"Less", binaryOp, func(p planner, in []word) word { return word{p.below(in[0], in[1])} }},
	"le": {"LessEqual", binaryOp, func(p planner, in []word) word { return word{not(p.below(in[1], in[0]))} }},
	"gt": {"Greater", binaryOp, func(p planner, in []word) word { return word{p.below(in[1], in[0])} }},
	"ge": {"GreaterEqual", binaryOp, func(p planner, in []word) word { return word{not(p.below(in[0], in[1]))} }},
	"eq": {"Equal", binaryOp, func(p planner, in []word) word { return word{not(p.differ(in[0], in[1]))} }},
	"ne": {"NotEqual", binaryOp, func(p planner, in []word) word { return word{p.differ(in[0], in[1])} }},

	"min":    {"Min", binaryOp, func(p planner, in []word) word { return p.choose(p.below(in[0], in[1]), in[0], in[1]) }},
	"max":    {"Max", binaryOp, func(p planner, in []word) word { return p.choose(p.below(in[0], in[1]), in[1], in[0]) }},
	"select": {"Select", selection, func(p planner, in []word) word { return p.choose(p.bit(in[0], 0), in[1], in[2]) }},
}
