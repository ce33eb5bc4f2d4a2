package ckks

import (
	"math/bits"
	"math/cmplx"
	"slices"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// Rotate moves slot i+steps to slot i, round the ends. It needs the key for that
// rotation, unless that moves nothing.
func (e *Evaluator) Rotate(x *Ciphertext, steps int) (*Ciphertext, error) {
	return e.run("Rotate", func(c *circuit) element { return c.rotate(x.element, steps, nil) }, x)
}

// RotateMany returns x rotated by each number of steps. The rotations are
// hoisted: they share about half of their work, and give the bits that Rotate does.
func (e *Evaluator) RotateMany(x *Ciphertext, steps ...int) ([]*Ciphertext, error) {
	return e.runMany("RotateMany", func(c *circuit) []element { return c.rotateMany(x.element, steps) }, x)
}

// Conjugate returns the complex conjugate of each slot.
func (e *Evaluator) Conjugate(x *Ciphertext) (*Ciphertext, error) {
	return e.run("Conjugate", func(c *circuit) element {
		power := c.keys.params.GaloisElementForComplexConjugation()
		if c.switching[power] == nil {
			return c.refuse("the key set has no conjugation key: %w", ErrMissingKey)
		}
		y := c.substitute(x.element, power, nil)
		y.contents = x.contents.mapped(func(s slot) slot { return slot{s.origin, cmplx.Conj(s.center), s.radius} })
		return y
	}, x)
}

// InnerSum puts in each slot i the sum of slots i, i+stride, … i+(count-1)·stride,
// round the ends. It needs the keys for [InnerSumRotations], and takes no level.
func (e *Evaluator) InnerSum(x *Ciphertext, stride, count int) (*Ciphertext, error) {
	return e.run("InnerSum", func(c *circuit) element {
		if slots := c.keys.params.MaxSlots(); stride < 1 || count < 1 || count > slots/stride {
			return c.refuse("got %d slots %d apart, want at least 1 of each, within the %d slots: %w", count, stride, slots, tensor.ErrArgument)
		}
		return c.innerSum(x.element, stride, count)
	}, x)
}

func (c *circuit) innerSum(x element, stride, count int) element {
	first := c.linear(x)
	sum := first
	eachSumStep(stride, count, func(steps int, doubles bool) {
		if rotated := c.rotate(sum, steps, nil); doubles {
			sum = c.add(sum, rotated, 1)
		} else {
			sum = c.add(first, rotated, 1)
		}
	})
	return sum
}

// InnerSumRotations lists the rotations of [Evaluator.InnerSum].
func InnerSumRotations(stride, count int) (rotations []int) {
	eachSumStep(stride, max(count, 1), func(steps int, _ bool) { rotations = append(rotations, steps) })
	slices.Sort(rotations)
	return slices.Compact(rotations)
}

// eachSumStep follows the bits of count: a step doubles the terms in a sum, or adds one.
func eachSumStep(stride, count int, step func(rotation int, doubles bool)) {
	for bit := bits.Len(uint(count)) - 2; bit >= 0; bit-- {
		if step(count>>(bit+1)*stride, true); count>>bit&1 == 1 {
			step(stride, false)
		}
	}
}

// rotate takes x's digits, or nil.
func (c *circuit) rotate(x element, steps int, digits *tensor.Tensor) element {
	power := c.keys.params.GaloisElement(steps)
	switch {
	case power == 1:
		return x
	case c.switching[power] == nil:
		return c.refuse("the key set has no key for a rotation by %d: %w", steps, ErrMissingKey)
	}
	x.contents = x.contents.rotated(steps)
	return c.substitute(x, power, digits)
}

func (c *circuit) rotateMany(x element, steps []int) []element {
	x = c.linear(x)
	var digits *tensor.Tensor
	if len(steps) > 2 || len(steps) == 2 && !slices.Contains(steps, 0) {
		digits = c.apply(rns.Decompose, x.level, tensor.Attrs{"special": c.special}, x.t)
	}
	rotated := make([]element, len(steps))
	for i, k := range steps {
		rotated[i] = c.rotate(x, k, digits)
	}
	return rotated
}

// substitute puts X^power in the place of X.
func (c *circuit) substitute(x element, power uint64, digits *tensor.Tensor) element {
	x = c.linear(x)
	x.t = c.apply(rns.KeySwitch, x.level, tensor.Attrs{"special": c.special, "power": int(power)}, x.t, c.switching[power], digits)
	return x
}
