package tfhe

import (
	"cmp"
	"math/bits"
	"slices"
)

// word is an integer in a circuit: digits from 0 to 3, from the least significant.
// Arithmetic on words of one length wraps at that length.
type word []value

// lazyNoise is the most noise that a digit keeps between the steps of an op.
const lazyNoise = 3

func truth(b bool) int {
	if b {
		return 1
	}
	return 0
}

func not(bit value) value { return number(1).plus(-1, bit) }

func lowDigit(v int) int  { return v % 4 }
func highDigit(v int) int { return v / 4 }

// each returns a word of n digits.
func each(n int, digit func(i int) value) word {
	x := make(word, n)
	for i := range x {
		x[i] = digit(i)
	}
	return x
}

func plainWord(n int, bits uint64) word {
	return each(n, func(i int) value { return number(int(bits >> (2 * i) & 3)) })
}

// plain returns the value of x, if it is not encrypted.
func (x word) plain() (bits uint64, ok bool) {
	for i, digit := range x {
		if digit.least != digit.most {
			return 0, false
		}
		bits |= uint64(digit.least) << (2 * i)
	}
	return bits, true
}

// resized cuts x to n digits, or pads it with zeros.
func (x word) resized(n int) word {
	y := make(word, n)
	copy(y, x)
	return y
}

func (x word) inverted() word {
	return each(len(x), func(i int) value { return number(3).plus(-1, x[i]) })
}

func (c *circuit) bitwise(f func(x, y int) int, x, y word) word {
	return each(len(x), func(i int) value { return c.pair(f, x[i], y[i]) })
}

// carryGroup is how many digits a carry ripples through, before a tree takes over.
const carryGroup = 4

// propagate returns the digits and the last carry of a number whose places hold 0 to 6, and the first 0 to 7.
//
// It is a carry-increment adder. A run of places has the state 1 if it makes a carry, 0 if it passes one on,
// and -1 if it stops one, and the state of two runs is the sign of twice the upper plus the lower. A digit needs
// only the state of the places below it in its group and the carry into that group, so the tree of carries
// adds few lookups to a ripple's two for each place.
func (c *circuit) propagate(places []value) (digits word, carry value) {
	for i, least, most := 1, 0, 0; i < len(places); i++ { // a carry that the bounds settle cuts the number in two
		if least, most = highDigit(places[i-1].least+least), highDigit(places[i-1].most+most); least == most {
			upper, carry := c.propagate(append([]value{places[i].plus(least, number(1))}, places[i+1:]...))
			return append(first(c.propagate(places[:i])), upper...), carry
		}
	}
	sign, carries := func(v int) int { return cmp.Compare(v, 0) }, func(v int) int { return truth(v > 0) }
	var below, groups []value
	for start := 0; start < len(places); start += carryGroup {
		state, f := number(0), sign
		if start == 0 { // there is no carry to pass on
			f = carries
		}
		for _, place := range places[start:min(start+carryGroup, len(places))] {
			below = append(below, state)
			state = c.lookup(f, part{2, place}, part{1, state}, part{1, number(-6)})
		}
		groups = append(groups, state)
	}
	for span := 1; span < len(groups); span *= 2 { // Sklansky's prefix tree
		for i := range groups {
			if f := sign; i&span != 0 {
				if i < 2*span {
					f = carries
				}
				groups[i] = c.lookup(f, part{2, groups[i]}, part{1, groups[i&^(span-1)-1]})
			}
		}
	}
	groups = append([]value{number(0)}, groups...)
	return each(len(places), func(i int) value {
		return c.lookup(func(v int) int { return (v + 1) / 2 % 4 }, part{2, places[i]}, part{1, below[i]}, part{1, groups[i/carryGroup]})
	}), groups[len(groups)-1]
}

// sum returns x + y + carry, and the carry out.
func (c *circuit) sum(x, y word, carry value) (word, value) {
	places := each(len(x), func(i int) value { return x[i].plus(1, y[i]) })
	places[0] = places[0].plus(1, carry)
	return c.propagate(places)
}

// difference returns x - y, and 1 if that does not borrow.
func (c *circuit) difference(x, y word) (word, value) { return c.sum(x, y.inverted(), number(1)) }

// negatedIf returns -x if flag is 1, and x if it is 0.
func (c *circuit) negatedIf(flag value, x word) word {
	flipped := each(len(x), func(i int) value { return c.pair(func(digit, flag int) int { return digit ^ 3*flag }, x[i], flag) })
	y, _ := c.sum(flipped, make(word, len(x)), flag)
	return y
}

// compare returns f of the sign of x - y.
//
// It is a binary tree with a lookup for each digit: a node has the sign of 8·upper + 2·(its digits' difference) + lower.
func (c *circuit) compare(x, y word, f func(sign int) int) value {
	if len(x) == 0 {
		return number(f(0))
	}
	middle := len(x) / 2
	lower := c.compare(x[:middle], y[:middle], func(sign int) int { return sign })
	upper := c.compare(x[middle+1:], y[middle+1:], func(sign int) int { return 8 * sign })
	return c.lookup(func(v int) int { return f(cmp.Compare(v, 0)) }, part{1, upper}, part{2, x[middle].plus(-1, y[middle])}, part{1, lower})
}

func (c *circuit) less(x, y word) value {
	return c.compare(x, y, func(sign int) int { return truth(sign < 0) })
}

func (c *circuit) differ(x, y word) value {
	if bits, ok := y.plain(); ok && bits == 0 {
		return c.any(x)
	}
	return c.apply(func(sign int) int { return sign * sign }, c.compare(x, y, func(sign int) int { return sign }))
}

// any returns 1 unless some values, which are not negative, are all 0.
func (c *circuit) any(values []value) value {
	for {
		var flags []value
		for _, group := range packed(values) {
			flags = append(flags, c.apply(func(v int) int { return truth(v > 0) }, group))
		}
		if values = flags; len(values) == 1 {
			return values[0]
		}
	}
}

// packed adds up runs of values that are not negative, each as long as a lookup can take. There is at least one.
func packed(values []value) []value {
	sums := []value{number(0)}
	for _, x := range values {
		if next := sums[len(sums)-1].plus(1, x); next.most <= MaxDigit && next.noise() <= maxNoise {
			sums[len(sums)-1] = next
		} else {
			sums = append(sums, x)
		}
	}
	return sums
}

// choose returns x if flag is 1 and y if it is 0, as y + flag·(x - y).
func (c *circuit) choose(flag value, x, y word) word {
	if flag.least == flag.most {
		return []word{y, x}[flag.least]
	}
	return each(len(x), func(i int) value {
		change := c.lookup(func(v int) int { return v & 1 * (v >> 1) }, part{2, x[i].plus(-1, y[i])}, part{1, flag})
		return c.refreshed(y[i].plus(1, change).within(min(x[i].least, y[i].least), max(x[i].most, y[i].most)), lazyNoise)
	})
}

// total returns the sum of columns of values that are not negative, where column i counts 4^i. It is Wallace's tree:
// each round turns full sums into a digit and a carry, until no column needs more than one lookup.
func (c *circuit) total(columns [][]value) word {
	const mostPlace, fullSum, fullNoise = 6, MaxDigit - 2, (maxNorm - 1) * (maxNorm - 1)
	for last := false; !last; {
		sums, next := make([][]value, len(columns)), make([][]value, len(columns)+1)
		last = true
		for i, column := range columns {
			slices.SortStableFunc(column, func(x, y value) int { return cmp.Or(c.depth(x)-c.depth(y), y.most-x.most) })
			sums[i] = packed(column)
			last = last && len(sums[i]) == 1
		}
		for i := range columns {
			for j, s := range sums[i] {
				split := j+1 < len(sums[i]) || s.most >= fullSum || s.noise() > fullNoise
				if last {
					place := packed(append(next[i], s))
					split = len(place) > 1 || place[0].most > mostPlace
				}
				if split {
					next[i], next[i+1] = append(next[i], c.refreshed(c.apply(lowDigit, s), 1)), append(next[i+1], c.apply(highDigit, s))
				} else {
					next[i] = append(next[i], s)
				}
			}
		}
		columns = next[:len(columns)]
	}
	digits, _ := c.propagate(each(len(columns), func(i int) (place value) {
		for _, x := range columns[i] {
			place = place.plus(1, x)
		}
		return place
	}))
	return digits
}

// multiply sums the columns of the schoolbook product.
func (c *circuit) multiply(x, y word) word {
	columns := make([][]value, len(x)+1)
	for i := range x {
		for j := range len(x) - i {
			columns[i+j] = append(columns[i+j], c.pair(func(x, y int) int { return lowDigit(x * y) }, x[i], y[j]))
			columns[i+j+1] = append(columns[i+j+1], c.pair(func(x, y int) int { return highDigit(x * y) }, x[i], y[j]))
		}
	}
	return c.total(columns[:len(x)])
}

// divide is long division of unsigned words, a digit of x at a time: it takes 2y from the remainder if it can, and then y.
// The remainder has only as many digits as have come down. For y = 0, the quotient has all bits set and the remainder is x.
func (c *circuit) divide(x, y word) (quotient, remainder word) {
	n, most := len(x), len(x)
	if divisor, ok := y.plain(); ok && divisor != 0 {
		shift := bits.TrailingZeros64(divisor)
		if divisor == 1<<shift {
			return c.shifted(x, -shift, false), c.bitwise(func(x, y int) int { return x & y }, x, plainWord(n, divisor-1))
		}
		most = (bits.Len64(divisor) + 1) / 2
	}
	multiples := [2]word{y, c.shifted(y.resized(n+1), 1, false)}
	var beyond [2][]value // whether a multiple has any digit from i up
	for m, multiple := range multiples {
		beyond[m] = make([]value, n+2)
		for i := len(multiple) - 1; i > 0; i-- {
			beyond[m][i] = c.any([]value{beyond[m][i+1], multiple[i]})
		}
	}
	quotient = make(word, n)
	for i := n - 1; i >= 0; i-- {
		remainder = append(word{x[i]}, remainder[:min(most, len(remainder))]...)
		for m, size := 1, len(remainder); m >= 0; m-- {
			rest, fits := c.difference(remainder.resized(size+1), append(multiples[m].resized(size), beyond[m][size]))
			remainder, quotient[i] = c.choose(fits, rest[:size], remainder), quotient[i].plus(1<<m, fits)
		}
	}
	return quotient, remainder.resized(n)
}

// divideSigned truncates towards zero, so the remainder has the sign of x. For y = 0, they are -1 and x.
func (c *circuit) divideSigned(x, y word) (quotient, remainder word) {
	xSign, ySign := c.bit(x, 2*len(x)-1), c.bit(y, 2*len(y)-1)
	quotient, remainder = c.divide(c.negatedIf(xSign, x), c.negatedIf(ySign, y))
	negative := c.pair(func(signs, nonzero int) int { return signs & nonzero }, xSign.plus(1, ySign), c.any(y))
	quotient = each(len(x), func(i int) value { return c.refreshed(quotient[i], 1) })
	return c.negatedIf(negative, quotient), c.negatedIf(xSign, remainder)
}
