package tfhe

func (c *circuit) bit(x word, i int) value {
	return c.apply(func(digit int) int { return digit >> (i % 2) & 1 }, x[i/2])
}

// noBit is the source of a bit that is 0.
const noBit = -1

// gather returns n digits, whose bit i is bit source(i) of x. A digit that only moves costs nothing, and any other a lookup.
func (c *circuit) gather(x word, n int, source func(bit int) int) word {
	digitOf := func(bit int) value {
		if bit == noBit {
			return number(0)
		}
		return x[bit/2]
	}
	return each(n, func(i int) value {
		low, high := source(2*i), source(2*i+1)
		join := func(upper, lower int) int { return upper>>(high&1)&1<<1 | lower>>(low&1)&1 }
		if low>>1 == high>>1 {
			return c.apply(func(digit int) int { return join(digit, digit) }, digitOf(low))
		}
		return c.pair(join, digitOf(high), digitOf(low))
	})
}

// extended returns n digits with the low bits of x, and above them zeros or the last of those bits.
func (c *circuit) extended(x word, bits, n int, signed bool) word {
	return c.gather(x, n, func(i int) int {
		if i >= bits && !signed {
			return noBit
		}
		return min(i, bits-1)
	})
}

// shifted moves x left by so many bits, or right if that is negative.
func (c *circuit) shifted(x word, by int, signed bool) word {
	return c.gather(x, len(x), func(i int) int {
		if i < by || i-by >= 2*len(x) && !signed {
			return noBit
		}
		return min(i-by, 2*len(x)-1)
	})
}

// rotated turns the low bits of x left by so many, or right if that is negative.
func (c *circuit) rotated(x word, by, bits int) word {
	return c.gather(x, len(x), func(i int) int {
		if i >= bits {
			return noBit
		}
		return ((i-by)%bits + bits) % bits
	})
}

// shift is a barrel shifter, to the left for the direction 1 and to the right for -1.
func (c *circuit) shift(x, amount word, direction int, signed bool) word {
	if by, ok := amount.plain(); ok {
		return c.shifted(x, direction*int(min(by, MaxBits)), signed)
	}
	emptied, stage := c.shifted(x, direction*2*len(x), signed), 0
	for ; 1<<stage < 2*len(x) && stage < 2*len(amount); stage++ {
		x = c.choose(c.bit(amount, stage), c.shifted(x, direction<<stage, signed), x)
	}
	beyond := c.gather(amount, len(amount), func(i int) int {
		if i < stage {
			return noBit
		}
		return i
	})
	return c.choose(c.any(beyond), emptied, x)
}

// rotate is shift for a rotation of so many bits.
func (c *circuit) rotate(x, amount word, direction, bits int) word {
	if by, ok := amount.plain(); ok {
		return c.rotated(x, direction*int(by%uint64(bits)), bits)
	}
	for stage, by := 0, 1; stage < 2*len(amount) && by != 0; stage, by = stage+1, 2*by%bits {
		x = c.choose(c.bit(amount, stage), c.rotated(x, direction*by, bits), x)
	}
	return x
}
