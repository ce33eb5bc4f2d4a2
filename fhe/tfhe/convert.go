package tfhe

import (
	"cmp"
	"fmt"
)

// Cast returns x in another size and sign, as a conversion in Go does: it drops high bits, or extends the sign that x has.
func (e *Evaluator) Cast(x *Integer, bits int, signed bool) (*Integer, error) {
	t := integerType{bits, signed}
	if err := cmp.Or(x.encrypted(), e.keySet().owns(orZero(x).identity), t.check(x.Len())); err != nil {
		return nil, named("Cast", err)
	}
	y, err := e.runEach(x.Len(), func(c *circuit, i int) []value {
		return c.result(c.extended(c.operand(x, i, t), 2*x.digits(), t.digits(), x.signed), t)
	})
	return newInteger("Cast", y, t, err)
}

// Digits returns each integer's digits in base 4, from the least significant. It needs no bootstrap.
func (x *Integer) Digits() (*Digits, error) {
	if err := x.encrypted(); err != nil {
		return nil, named("Digits", err)
	}
	y := &Digits{x.rows, make([]uint8, x.len())}
	for i := range y.limits {
		y.limits[i] = x.mask(i % x.digits())
	}
	return y, nil
}

// FromDigits undoes [Integer.Digits]: each run of (bits+1)/2 digits gives the integer Σ digit·4^i.
// Digits above 3 carry, and the sum wraps.
func (e *Evaluator) FromDigits(x *Digits, bits int, signed bool) (*Integer, error) {
	t := integerType{bits, signed}
	y, err := e.fromRuns(orZero(x).rows, t, t.digits(), func(c *circuit, start int) word {
		columns := make([][]value, t.digits())
		for j := range columns {
			columns[j] = []value{c.input(x.rows, start+j, 0, int(x.limits[start+j]))}
		}
		return c.total(columns)
	})
	return newInteger("FromDigits", y, t, err)
}

// ToBits returns each integer's bits, from the least significant, under the same key set.
func (e *Evaluator) ToBits(x *Integer) (*Bits, error) {
	if err := cmp.Or(x.encrypted(), e.keySet().owns(orZero(x).identity)); err != nil {
		return nil, named("ToBits", err)
	}
	if x.Len()*x.bits > MaxLen {
		return nil, named("ToBits", fmt.Errorf("got %d bits in all, want at most %d: %w", x.Len()*x.bits, MaxLen, ErrRange))
	}
	y, err := e.runEach(x.Len(), func(c *circuit, i int) []value {
		digits := c.operand(x, i, x.integerType)
		return each(x.bits, func(j int) value {
			return c.bootstrap(func(digit int) int { return digit>>(j%2)&1*2*eighth - eighth }, digits[j/2])
		})
	})
	return newBits("ToBits", y, err)
}

// FromBits undoes [Evaluator.ToBits]: each run of so many bits gives an integer.
func (e *Evaluator) FromBits(x *Bits, bits int, signed bool) (*Integer, error) {
	t := integerType{bits, signed}
	y, err := e.fromRuns(orZero(x).rows, t, bits, func(c *circuit, start int) word {
		digits := make(word, t.digits())
		for j := range bits {
			bit := c.input(x.rows, start+j, -eighth, eighth)
			digits[j/2] = digits[j/2].plus(1, c.bootstrap(func(v int) int { return truth(v > 0) << (j % 2) }, bit))
		}
		return digits
	})
	return newInteger("FromBits", y, t, err)
}

// fromRuns makes an integer of each run of rows.
func (e *Evaluator) fromRuns(x rows, t integerType, run int, plan func(c *circuit, start int) word) (rows, error) {
	if err := cmp.Or(e.keySet().owns(x.identity), x.wantDigits(), t.check(0)); err != nil {
		return rows{}, err
	}
	if x.len()%run != 0 {
		return rows{}, fmt.Errorf("got %d values, want a multiple of the %d that make an integer of %d bits: %w", x.len(), run, t.bits, ErrMismatch)
	}
	return e.runEach(x.len()/run, func(c *circuit, i int) []value { return c.result(plan(c, i*run), t) })
}
