package tfhe

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// The sizes that an [Integer] may have.
const (
	MinBits = 4
	MaxBits = 64
)

// Integer is an encrypted integer, or a list of them, under [Integers]. Its size, its length and whether it is
// signed are public.
//
// The operands of an op have one size and sign, which are also the result's, and arithmetic wraps as Go's does.
// An op on lists works place by place, as one batch, and an operand of one value serves every place.
// Any operand but one may be [Plain].
type Integer struct {
	rows // two bits each, from the least significant; an integer at a time
	integerType
	plain []plainValue // not nil if it is a result of Plain
}

// Uint is an [Integer] that is known to be unsigned.
type Uint = Integer

type integerType struct {
	bits   int
	signed bool
}

// String names the type, as in "unsigned integers of 8 bits".
func (t integerType) String() string {
	return fmt.Sprintf("%s integers of %d bits", map[bool]string{false: "unsigned", true: "signed"}[t.signed], t.bits)
}

func (t integerType) digits() int { return (t.bits + 1) / 2 }

// mask returns the greatest value of digit i.
func (t integerType) mask(i int) uint8 { return 1<<min(2, t.bits-2*i) - 1 }

// check reports an error unless there can be a list of so many.
func (t integerType) check(count int) error {
	if t.bits < MinBits || t.bits > MaxBits {
		return fmt.Errorf("got %d bits, want %d to %d: %w", t.bits, MinBits, MaxBits, ErrRange)
	}
	if count > MaxLen/t.digits() {
		return fmt.Errorf("got %d integers of %d bits, want at most %d: %w", count, t.bits, MaxLen/t.digits(), ErrRange)
	}
	return nil
}

// holds reports an error unless every value fits. It does not name the value, which may be a secret.
func (t integerType) holds(values []plainValue) error {
	least, most := int64(0), ^uint64(0)>>(64-t.bits)
	if t.signed {
		least, most = -1<<(t.bits-1), most/2
	}
	for i, v := range values {
		if v.negative && int64(v.word) < least || !v.negative && v.word > most {
			return fmt.Errorf("value %d does not fit %d bits, which hold %d up to %d: %w", i, t.bits, least, most, ErrRange)
		}
	}
	return nil
}

// plainValue is a number from -2^63 to 2^64 - 1.
type plainValue struct {
	word     uint64
	negative bool
}

var errPlain = fmt.Errorf("got a plain operand, want a ciphertext: %w", tensor.ErrArgument)

// Plain returns an operand that is not encrypted. It takes the size and sign of the
// operands that it meets, and must fit those. Ops need fewer bootstraps for it.
func Plain[T ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64](values ...T) *Integer {
	x := &Integer{plain: make([]plainValue, len(values))}
	for i, v := range values {
		x.plain[i] = plainValue{uint64(v), v < 0}
	}
	return x
}

// Bits returns the size of each integer.
func (x *Integer) Bits() int { return orZero(x).bits }

// Signed reports whether the integers are signed, in two's complement.
func (x *Integer) Signed() bool { return orZero(x).signed }

// Len returns the number of integers.
func (x *Integer) Len() int {
	if x = orZero(x); x.bits == 0 {
		return len(x.plain)
	}
	return x.len() / x.digits()
}

// encrypted reports an error unless x is a ciphertext.
func (x *Integer) encrypted() error {
	switch {
	case orZero(x).plain != nil:
		return errPlain
	case orZero(x).set() == nil:
		return errEmpty
	}
	return nil
}

// Pick returns the integers at some indices, which may repeat.
func (x *Integer) Pick(indices ...int) (*Integer, error) {
	if err := cmp.Or(x.encrypted(), orZero(x).check(len(indices))); err != nil {
		return nil, named("Pick", err)
	}
	var digits []int
	for _, i := range indices {
		if err := checkIndex(i, x.Len()); err != nil {
			return nil, named("Pick", err)
		}
		for j := range x.digits() {
			digits = append(digits, i*x.digits()+j)
		}
	}
	y, err := x.pick(digits)
	return newInteger("Pick", y, x.integerType, err)
}

// Append returns x followed by more, and leaves x as it is.
func (x *Integer) Append(more ...*Integer) (*Integer, error) {
	var parts []rows
	for _, y := range append([]*Integer{x}, more...) {
		if err := cmp.Or(y.encrypted(), sameType(orZero(x).integerType, orZero(y).integerType)); err != nil {
			return nil, named("Append", err)
		}
		parts = append(parts, y.rows)
	}
	y, err := join(x.identity, parts...)
	return newInteger("Append", y, x.integerType, err)
}

func sameType(t, other integerType) error {
	switch {
	case t.signed != other.signed:
		return fmt.Errorf("got %v and %v, want one sign; a cast changes it: %w", t, other, ErrMismatch)
	case t.bits != other.bits:
		return fmt.Errorf("got integers of %d and %d bits, want one size; a cast changes it: %w", t.bits, other.bits, ErrMismatch)
	}
	return nil
}

func newInteger(method string, x rows, t integerType, err error) (*Integer, error) {
	if err != nil {
		return nil, named(method, err)
	}
	return &Integer{rows: x, integerType: t}, nil
}

// EncryptUint encrypts a value that fits so many bits, from [MinBits] to [MaxBits].
func (k *SecretKey) EncryptUint(value uint64, bits int) (*Uint, error) {
	return encryptIntegers("EncryptUint", k, integerType{bits, false}, Plain(value))
}

// EncryptUint is [SecretKey.EncryptUint] without the secret.
func (k *PublicKey) EncryptUint(value uint64, bits int) (*Uint, error) {
	return encryptIntegers("EncryptUint", k, integerType{bits, false}, Plain(value))
}

// EncryptIntegers encrypts the values of a result of [Plain], which must fit a size and sign.
func (k *SecretKey) EncryptIntegers(values *Integer, bits int, signed bool) (*Integer, error) {
	return encryptIntegers("EncryptIntegers", k, integerType{bits, signed}, values)
}

// EncryptIntegers is [SecretKey.EncryptIntegers] without the secret.
func (k *PublicKey) EncryptIntegers(values *Integer, bits int, signed bool) (*Integer, error) {
	return encryptIntegers("EncryptIntegers", k, integerType{bits, signed}, values)
}

func encryptIntegers(method string, key encrypter, t integerType, values *Integer) (*Integer, error) {
	if orZero(values).plain == nil {
		return nil, named(method, fmt.Errorf("got values that are not a result of Plain: %w", tensor.ErrArgument))
	}
	if err := cmp.Or(key.keySet().wantDigits(), t.check(values.Len())); err != nil {
		return nil, named(method, err)
	}
	if err := t.holds(values.plain); err != nil {
		return nil, named(method, err)
	}
	var messages []int
	for _, v := range values.plain {
		for i := range t.digits() {
			messages = append(messages, int(uint8(v.word>>(2*i))&t.mask(i)))
		}
	}
	x, err := encrypt(key, messages)
	return newInteger(method, x, t, err)
}

// DecryptUint returns the value of one unsigned integer.
func (k *SecretKey) DecryptUint(x *Uint) (uint64, error) {
	values, err := decryptIntegers[uint64](k, x, false)
	if err == nil && len(values) != 1 {
		err = fmt.Errorf("got a list of %d integers, want one: %w", len(values), ErrMismatch)
	}
	if err != nil {
		return 0, named("DecryptUint", err)
	}
	return values[0], nil
}

// DecryptUints returns the values of unsigned integers.
func (k *SecretKey) DecryptUints(x *Integer) ([]uint64, error) {
	values, err := decryptIntegers[uint64](k, x, false)
	return values, named("DecryptUints", err)
}

// DecryptInts returns the values of signed integers.
func (k *SecretKey) DecryptInts(x *Integer) ([]int64, error) {
	values, err := decryptIntegers[int64](k, x, true)
	return values, named("DecryptInts", err)
}

func decryptIntegers[T int64 | uint64](k *SecretKey, x *Integer, signed bool) ([]T, error) {
	if err := x.encrypted(); err != nil {
		return nil, err
	}
	if x.signed != signed {
		return nil, fmt.Errorf("got %v, want %v: %w", x.integerType, integerType{x.bits, signed}, ErrMismatch)
	}
	digits, err := k.digits(x.rows, func(i int) uint8 { return x.mask(i % x.digits()) })
	if err != nil {
		return nil, err
	}
	values, unused := make([]T, x.Len()), 64-x.bits
	for i, digit := range digits {
		values[i/x.digits()] |= T(digit) << (2*(i%x.digits()) + unused) >> unused
	}
	return values, nil
}
