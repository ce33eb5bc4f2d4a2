package tfhe

import (
	"math"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// Bits is a list of encrypted bits. A gate works on lists of one length,
// place by place, and is much faster for each bit of a long list.
type Bits struct{ rows }

// eighth is true, and minus it is false.
const eighth = 1 << torus.UnitBits / 8

func newBits(method string, x rows, err error) (*Bits, error) {
	if err != nil {
		return nil, named(method, err)
	}
	return &Bits{x}, nil
}

// EncryptBits encrypts up to [MaxLen] bits.
func (k *SecretKey) EncryptBits(values ...bool) (*Bits, error) { return encryptBits(k, values) }

// EncryptBits encrypts up to [MaxLen] bits.
func (k *PublicKey) EncryptBits(values ...bool) (*Bits, error) { return encryptBits(k, values) }

func encryptBits(key encrypter, values []bool) (*Bits, error) {
	messages := slices.Repeat([]int{-eighth}, len(values))
	for i, v := range values {
		if v {
			messages[i] = eighth
		}
	}
	x, err := encrypt(key, messages)
	return newBits("EncryptBits", x, err)
}

// DecryptBits returns the bits in x.
func (k *SecretKey) DecryptBits(x *Bits) ([]bool, error) {
	phases, err := decrypt(k, orZero(x).rows)
	if err != nil {
		return nil, named("DecryptBits", err)
	}
	values := make([]bool, len(phases))
	for i, phase := range phases {
		values[i] = phase>>63 == 0
	}
	return values, nil
}

// Len returns the number of bits.
func (x *Bits) Len() int { return orZero(x).len() }

// Pick returns the bits at some indices, which may repeat.
func (x *Bits) Pick(indices ...int) (*Bits, error) {
	y, err := orZero(x).pick(indices)
	return newBits("Pick", y, err)
}

// Append returns x followed by more, and leaves x as it is.
func (x *Bits) Append(more ...*Bits) (*Bits, error) {
	parts := []rows{orZero(x).rows}
	for _, y := range more {
		parts = append(parts, orZero(y).rows)
	}
	y, err := join(parts[0].identity, parts...)
	return newBits("Append", y, err)
}

// AND returns x and y.
func (e *Evaluator) AND(x, y *Bits) (*Bits, error) { return e.gate("AND", -eighth, 1, x, y) }

// NAND returns not both x and y.
func (e *Evaluator) NAND(x, y *Bits) (*Bits, error) { return e.gate("NAND", eighth, -1, x, y) }

// OR returns x or y.
func (e *Evaluator) OR(x, y *Bits) (*Bits, error) { return e.gate("OR", eighth, 1, x, y) }

// NOR returns neither x nor y.
func (e *Evaluator) NOR(x, y *Bits) (*Bits, error) { return e.gate("NOR", -eighth, -1, x, y) }

// XOR returns whether x and y differ.
func (e *Evaluator) XOR(x, y *Bits) (*Bits, error) { return e.gate("XOR", 2*eighth, 2, x, y) }

// XNOR returns whether x and y are equal.
func (e *Evaluator) XNOR(x, y *Bits) (*Bits, error) { return e.gate("XNOR", -2*eighth, -2, x, y) }

// NOT returns not x. It needs no bootstrap, and runs on the host.
func (e *Evaluator) NOT(x *Bits) (*Bits, error) {
	y, err := join(e.keySet(), orZero(x).rows)
	if err == nil {
		byWidth(y.set(), negate[uint32], negate[uint64])(y.data)
	}
	return newBits("NOT", y, err)
}

func negate[W ntt.Word](data []byte) {
	words := mem.Cast[W](data)
	for i := range words {
		words[i] = -words[i]
	}
}

// MUX returns x where c is true, and y elsewhere. It costs two gates.
func (e *Evaluator) MUX(c, x, y *Bits) (*Bits, error) {
	return e.onBits("MUX", func(e *Evaluator, all *tensor.Tensor, n int) *tensor.Tensor {
		halves := e.sign(e.sums(all, slices.Concat(pairs(n, -eighth, weighted{1, 0}, weighted{1, n}), pairs(n, -eighth, weighted{-1, 0}, weighted{1, 2 * n}))))
		return e.sums(halves, pairs(n, eighth, weighted{1, 0}, weighted{1, n}))
	}, c, x, y)
}

func (e *Evaluator) gate(name string, constant, weight int, x, y *Bits) (*Bits, error) {
	return e.onBits(name, func(e *Evaluator, all *tensor.Tensor, n int) *tensor.Tensor {
		return e.sign(e.sums(all, pairs(n, constant, weighted{weight, 0}, weighted{weight, n})))
	}, x, y)
}

// pairs returns n sums of two terms, from consecutive rows.
func pairs(n, constant int, x, y weighted) []sum {
	sums := make([]sum, n)
	for i := range sums {
		sums[i] = sum{2 * constant, []weighted{{x.weight, x.row + i}, {y.weight, y.row + i}}}
	}
	return sums
}

// sign takes each phase to 1/8 or -1/8, under the GLWE key.
func (e *Evaluator) sign(x *tensor.Tensor) *tensor.Tensor {
	if !e.set().gates {
		x = e.switched(x)
	}
	return e.rotate(x, e.s.Full([]int{1, e.set().N}, e.set().dtype(), math.Ldexp(eighth, e.set().Width-torus.UnitBits)))
}

// onBits gives body all the operands' rows, and leaves its result under the key that ciphertexts rest under.
func (e *Evaluator) onBits(name string, body func(e *Evaluator, all *tensor.Tensor, n int) *tensor.Tensor, operands ...*Bits) (*Bits, error) {
	parts := make([]rows, len(operands))
	for i, x := range operands {
		parts[i] = orZero(x).rows
	}
	if err := sameLen(e.keySet(), parts...); err != nil {
		return nil, named(name, err)
	}
	e = e.scoped()
	defer e.s.Close()
	result := body(e, stack(e.s, parts), parts[0].len())
	if e.set().gates {
		result = e.switched(result)
	}
	y, err := fetch(e.identity, result)
	return newBits(name, y, err)
}
