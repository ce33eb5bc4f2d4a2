package tfhe

import "fmt"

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
