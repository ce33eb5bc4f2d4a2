package tfhe

import (
	"cmp"
	"fmt"
	"slices"
)

// The sizes that a [Uint] may have.
const (
	MinBits = 4
	MaxBits = 64
)

// Uint is an encrypted unsigned integer, under [Integers]. Its size is public.
// The operands of an op have one size, which is also the result's, and arithmetic wraps.
type Uint struct {
	rows[uint64] // two bits each, from the least significant
	bits         int
}

// Bits returns the integer's size.
func (x *Uint) Bits() int { return orZero(x).bits }

func digitsIn(bits int) int { return (bits + 1) / 2 }

// mask returns the greatest value of digit i of an integer of so many bits.
func mask(bits, i int) uint8 { return 1<<min(2, bits-2*i) - 1 }

func checkBits(bits int) error {
	if bits < MinBits || bits > MaxBits {
		return fmt.Errorf("got %d bits, want %d to %d: %w", bits, MinBits, MaxBits, ErrRange)
	}
	return nil
}

// EncryptUint encrypts a value that fits so many bits, from [MinBits] to [MaxBits].
func (k *SecretKey) EncryptUint(value uint64, bits int) (*Uint, error) {
	return encryptUint(k, value, bits)
}

// EncryptUint is [SecretKey.EncryptUint] without the secret.
func (k *PublicKey) EncryptUint(value uint64, bits int) (*Uint, error) {
	return encryptUint(k, value, bits)
}

func encryptUint(key encrypter, value uint64, bits int) (*Uint, error) {
	if err := checkBits(bits); err != nil {
		return nil, named("EncryptUint", err)
	}
	if value>>bits != 0 {
		return nil, named("EncryptUint", fmt.Errorf("the value does not fit %d bits, which hold up to %d: %w", bits, uint64(1)<<bits-1, ErrRange))
	}
	messages := make([]int, digitsIn(bits))
	for i := range messages {
		messages[i] = int(value >> (2 * i) & 3)
	}
	x, err := encrypt[uint64](key, messages)
	if err != nil {
		return nil, named("EncryptUint", err)
	}
	return &Uint{x, bits}, nil
}

// DecryptUint returns the value of x.
func (k *SecretKey) DecryptUint(x *Uint) (value uint64, _ error) {
	digits, err := k.digits(orZero(x).rows, func(i int) uint8 { return mask(x.bits, i) })
	for i, digit := range digits {
		value |= uint64(digit) << (2 * i)
	}
	return value, named("DecryptUint", err)
}

// Add returns x + y.
func (e *Evaluator) Add(x, y *Uint) (*Uint, error) {
	return e.onUints("Add", func(a arithmetic, in [][]int) []int { return a.add(in[0], in[1], 1) }, x, y)
}

// Sub returns x - y.
func (e *Evaluator) Sub(x, y *Uint) (*Uint, error) {
	return e.onUints("Sub", func(a arithmetic, in [][]int) []int { return a.add(in[0], in[1], -1) }, x, y)
}

// Mul returns x·y.
func (e *Evaluator) Mul(x, y *Uint) (*Uint, error) {
	return e.onUints("Mul", func(a arithmetic, in [][]int) []int { return a.multiply(in[0], in[1]) }, x, y)
}

// BitAnd returns x & y.
func (e *Evaluator) BitAnd(x, y *Uint) (*Uint, error) {
	return e.bitwise("BitAnd", x, y, func(x, y int) int { return x & y })
}

// BitOr returns x | y.
func (e *Evaluator) BitOr(x, y *Uint) (*Uint, error) {
	return e.bitwise("BitOr", x, y, func(x, y int) int { return x | y })
}

// BitXor returns x ^ y.
func (e *Evaluator) BitXor(x, y *Uint) (*Uint, error) {
	return e.bitwise("BitXor", x, y, func(x, y int) int { return x ^ y })
}

// Less returns 1 if x < y, and otherwise 0.
func (e *Evaluator) Less(x, y *Uint) (*Uint, error) {
	return e.onUints("Less", func(a arithmetic, in [][]int) []int { return a.widen(a.compare(in[0], in[1], when(less, 1))) }, x, y)
}

// Equal returns 1 if x = y, and otherwise 0.
func (e *Evaluator) Equal(x, y *Uint) (*Uint, error) {
	return e.onUints("Equal", func(a arithmetic, in [][]int) []int { return a.widen(a.compare(in[0], in[1], when(equal, 1))) }, x, y)
}

// Min returns the lesser of x and y.
func (e *Evaluator) Min(x, y *Uint) (*Uint, error) {
	return e.onUints("Min", func(a arithmetic, in [][]int) []int {
		return a.choose(a.compare(in[0], in[1], when(less, chosen)), in[0], in[1])
	}, x, y)
}

// Max returns the greater of x and y.
func (e *Evaluator) Max(x, y *Uint) (*Uint, error) {
	return e.onUints("Max", func(a arithmetic, in [][]int) []int {
		return a.choose(a.compare(in[0], in[1], when(less, chosen)), in[1], in[0])
	}, x, y)
}

// Select returns x if the lowest bit of c is 1, and otherwise y.
func (e *Evaluator) Select(c, x, y *Uint) (*Uint, error) {
	return e.onUints("Select", func(a arithmetic, in [][]int) []int {
		return a.choose(a.apply(func(digit int) int { return digit % 2 * chosen }, total(in[0][0])), in[1], in[2])
	}, c, x, y)
}

func (e *Evaluator) bitwise(name string, x, y *Uint, f func(x, y int) int) (*Uint, error) {
	return e.onUints(name, func(a arithmetic, in [][]int) (digits []int) {
		for i := range in[0] {
			digits = append(digits, a.pair(f, in[0][i], in[1][i]))
		}
		return digits
	}, x, y)
}

// onUints runs the circuit that plan makes from the operands' wires.
func (e *Evaluator) onUints(name string, plan func(a arithmetic, in [][]int) []int, operands ...*Uint) (*Uint, error) {
	a, in := arithmetic{new(circuit), operands[0].Bits()}, make([][]int, len(operands))
	for i, x := range operands {
		err := e.keySet().owns(orZero(x).identity)
		if err == nil && x.bits != a.bits {
			err = fmt.Errorf("got integers of %d and %d bits, want one size: %w", a.bits, x.bits, ErrMismatch)
		}
		if err != nil {
			return nil, named(name, err)
		}
		in[i] = a.input(x.rows, func(i int) uint8 { return mask(a.bits, i) })
	}
	y, err := e.run(a.circuit, plan(a, in))
	if err != nil {
		return nil, named(name, err)
	}
	return &Uint{y, a.bits}, nil
}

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
