package tfhe

import (
	"cmp"
	"fmt"
	"slices"
)

// role is what an operand is to an op.
type role int

const (
	argument  role = iota // has the result's type
	divisor               // likewise, and is not a plain 0
	amount                // of a shift
	condition             // of any type
)

// checkOperands returns the type and the length of an op's result.
func (e *Evaluator) checkOperands(roles []role, operands []*Integer) (t integerType, count int, err error) {
	var other integerType // of an encrypted amount or condition
	count = 1
	for i, x := range operands {
		switch x = orZero(x); {
		case x.plain != nil:
		case roles[i] == amount && x.signed:
			err = fmt.Errorf("got a signed amount, want an unsigned one: %w", ErrMismatch)
		case roles[i] == amount || roles[i] == condition:
			other, err = x.integerType, e.keySet().owns(x.identity)
		default:
			t = cmp.Or(t, x.integerType)
			err = cmp.Or(e.keySet().owns(x.identity), sameType(t, x.integerType))
		}
		if count == 1 {
			count = x.Len()
		} else if x.Len() != 1 && x.Len() != count {
			err = cmp.Or(err, fmt.Errorf("got lists of %d and %d integers, want one length, or one integer: %w", count, x.Len(), ErrMismatch))
		}
		if err != nil {
			return t, 0, err
		}
	}
	if t = cmp.Or(t, other); t.bits == 0 {
		return t, 0, errPlain
	}
	for i, x := range operands {
		err = cmp.Or(err, checkPlain(roles[i], x.plain, t))
	}
	return t, count, cmp.Or(err, t.check(count))
}

func checkPlain(r role, values []plainValue, t integerType) error {
	switch {
	case r == amount && slices.ContainsFunc(values, func(v plainValue) bool { return v.word >= uint64(t.bits) }):
		return fmt.Errorf("got an amount that is negative or past the width, want 0 to %d for %d bits: %w", t.bits-1, t.bits, ErrRange)
	case r == divisor && slices.Contains(values, plainValue{}):
		return fmt.Errorf("got the plain divisor 0: %w", ErrRange)
	}
	if err := t.holds(values); err != nil {
		return fmt.Errorf("a plain operand: %w", err)
	}
	return nil
}

// operand returns integer i of x, with its sign extended to whole digits. A plain one takes a type.
func (c *circuit) operand(x *Integer, i int, t integerType) word {
	if x.plain != nil {
		return plainWord(t.digits(), x.plain[i].word)
	}
	digits := each(x.digits(), func(j int) value { return c.input(x.rows, i*x.digits()+j, 0, int(x.mask(j))) })
	return c.extended(digits, x.bits, len(digits), x.signed)
}

// result returns the low bits of x as an integer's digits are stored, each with the noise of one bootstrap at most.
func (c *circuit) result(x word, t integerType) word {
	x = c.extended(x.resized(t.digits()), t.bits, t.digits(), false)
	return each(len(x), func(i int) value { return c.refreshed(x[i], 1) })
}

// batchWires is where a batch of a list's places ends, which bounds the memory of an op at about 1 GiB.
const batchWires = 1 << 13

// runEach runs what plan makes for each of so many places, and joins the results.
func (e *Evaluator) runEach(count int, plan func(c *circuit, i int) []value) (rows, error) {
	all := rows{identity: e.identity}
	for i := 0; i < count; {
		c, outputs := newCircuit(), []value(nil)
		for ; i < count && len(c.wires) < batchWires; i++ {
			outputs = append(outputs, plan(c, i)...)
		}
		part, err := e.run(c, outputs)
		if err != nil {
			return rows{}, err
		}
		all.data = append(all.data, part.data...)
	}
	return all, nil
}
