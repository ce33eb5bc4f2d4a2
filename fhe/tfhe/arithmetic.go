package tfhe

import (
	"cmp"
	"slices"
)

// arithmetic plans circuits on integers of one size, as lists of wires. In each
// of its sums the weights' magnitudes add up to at most maxNorm, so the noise is
// safe even if the digits are copies of one another.
type arithmetic struct {
	*circuit
	bits int
}

func (a arithmetic) apply(f func(int) int, s sum) int {
	var table Table
	for i := range table {
		table[i] = uint8(f(i))
	}
	return a.lookup(table, s)
}

func (a arithmetic) pair(f func(x, y int) int, x, y int) int {
	return a.apply(func(both int) int { return f(both/4, both%4) }, sum{0, []weighted{{4, x}, {1, y}}})
}

func total(wires ...int) (s sum) {
	for _, w := range wires {
		s.terms = append(s.terms, weighted{1, w})
	}
	return s
}

// difference is x - y + 3, which is never negative.
func difference(x, y int) sum { return sum{3, []weighted{{1, x}, {-1, y}}} }

// digit returns what of a sum stays in place i.
func (a arithmetic) digit(i int, s sum) int {
	return a.apply(func(v int) int { return v & int(mask(a.bits, i)) }, s)
}

func (a arithmetic) carry(s sum) int { return a.apply(func(v int) int { return v / 4 }, s) }

// add ripples a carry. To subtract, it adds y's complement and 1.
func (a arithmetic) add(x, y []int, sign int) (digits []int) {
	var carry []weighted
	for i := range x {
		s := total(x[i], y[i])
		if sign < 0 {
			s = difference(x[i], y[i])
		}
		if s.terms = append(s.terms, carry...); sign < 0 && i == 0 {
			s.constant++
		}
		if digits = append(digits, a.digit(i, s)); i+1 < len(x) {
			carry = []weighted{{1, a.carry(s)}}
		}
	}
	return digits
}

// multiply sums the columns of the schoolbook product, five digits at a time and
// the earliest ready first, so that many columns are at work at once.
func (a arithmetic) multiply(x, y []int) (digits []int) {
	columns := make([][]int, len(x)+1)
	for i := range x {
		for j := range len(x) - i {
			columns[i+j] = append(columns[i+j], a.pair(func(x, y int) int { return x * y % 4 }, x[i], y[j]))
			if i+j+1 < len(x) {
				columns[i+j+1] = append(columns[i+j+1], a.pair(func(x, y int) int { return x * y / 4 }, x[i], y[j]))
			}
		}
	}
	for i := range x {
		column := columns[i]
		for len(column) > 1 {
			slices.SortStableFunc(column, func(v, w int) int { return a.wires[v].depth - a.wires[w].depth })
			count := (len(column)-2)%(maxNorm-1) + 2 // which leaves only full sums
			s := total(column[:count]...)
			if column = append(column[count:], a.digit(i, s)); i+1 < len(x) {
				columns[i+1] = append(columns[i+1], a.carry(s))
			}
		}
		digits = append(digits, column[0])
	}
	return digits
}

// The results of a comparison, besides 2 for greater.
const (
	less  = 0
	equal = 1
)

// when returns the function that takes one result of a comparison to a value, and the others to 0.
func when(result, value int) func(int) int {
	return func(got int) int {
		if got == result {
			return value
		}
		return 0
	}
}

// compare returns f of the result, by a tree in which the upper half decides unless it is equal.
func (a arithmetic) compare(x, y []int, f func(int) int) int {
	if len(x) == 1 {
		return a.apply(func(v int) int { return f(equal + cmp.Compare(v, 3)) }, difference(x[0], y[0]))
	}
	half, same := len(x)/2, func(v int) int { return v }
	lower, upper := a.compare(x[:half], y[:half], same), a.compare(x[half:], y[half:], same)
	return a.pair(func(upper, lower int) int {
		if upper == equal {
			return f(lower)
		}
		return f(upper)
	}, upper, lower)
}

func (a arithmetic) widen(lowest int) []int {
	return append([]int{lowest}, slices.Repeat([]int{zero}, digitsIn(a.bits)-1)...)
}

// chosen is true for choose: a bit above any difference of digits.
const chosen = 8

// choose returns x if flag is chosen and y if it is 0, as y + flag·(x - y).
func (a arithmetic) choose(flag int, x, y []int) (digits []int) {
	for i := range x {
		s := difference(x[i], y[i])
		s.terms = append(s.terms, weighted{1, flag})
		change := a.apply(func(v int) int { return v / chosen * (v + 1) % 4 }, s)
		digits = append(digits, a.digit(i, total(y[i], change)))
	}
	return digits
}
