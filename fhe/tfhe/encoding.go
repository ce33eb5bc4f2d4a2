package tfhe

import (
	"slices"

	"github.com/kiln/kiln/fhe/internal/sealed"
	"github.com/kiln/kiln/tensor"
)

var format = sealed.Format{Magic: "kilnTFHE", Version: 1}

const (
	secretKind     = "secret key"
	publicKind     = "public key"
	evaluationKind = "evaluation key"
	bitsKind       = "list of bits"
	digitsKind     = "list of digits"
	uintKind       = "integer"
)

// wordsOf returns an array's words as a slice.
func wordsOf(a tensor.Array) any {
	if a.DType == tensor.Uint32 {
		return tensor.Elements[uint32](a)
	}
	return tensor.Elements[uint64](a)
}

// encode takes the number of values in a list, or of bits in an integer.
func encode(kind string, id identity, count int, parts ...any) ([]byte, error) {
	if id.set() == nil {
		return nil, named("MarshalBinary", errEmpty)
	}
	return format.Seal(sealed.Label{Kind: kind, Params: string(id.params), KeySet: id.id, Count: count}, parts...)
}

type decoder struct {
	*sealed.Reader
	identity
}

// decode sets dst to what read makes of data, unless there is an error. A key has the width 0.
func decode[T any](dst *T, data []byte, kind string, width int, read func(d *decoder, s *set) T) error {
	if dst == nil {
		return named("UnmarshalBinary", errEmpty)
	}
	r, err := format.Open(data, kind)
	if err != nil {
		return named("UnmarshalBinary", err)
	}
	var value T
	switch d := (&decoder{r, identity{Parameters(r.Params), r.KeySet}}); {
	case d.set() == nil || width != 0 && d.set().Width != width:
		r.Fail("it has the parameters %q, which no %s has", d.params, kind)
	case r.Count > MaxLen || width == 0 && r.Count != 0:
		r.Fail("it has the count %d, which no %s has", r.Count, kind)
	default:
		value = read(d, d.set())
	}
	if err = r.Finish(); err == nil {
		*dst = value
	}
	return named("UnmarshalBinary", err)
}

func (d *decoder) array(shape ...int) tensor.Array {
	count := tensor.Spec{DType: d.set().dtype(), Shape: shape}.Len()
	if d.set().Width == 32 {
		return tensor.ArrayOf(sealed.Take[uint32](d.Reader, count), shape...)
	}
	return tensor.ArrayOf(sealed.Take[uint64](d.Reader, count), shape...)
}

// small reads bytes that are at most a limit.
func (d *decoder) small(count int, limit uint8) []uint8 {
	values := sealed.Take[uint8](d.Reader, count)
	if len(values) > 0 && slices.Max(values) > limit {
		d.Fail("it has a value above %d", limit)
	}
	return values
}

// MarshalBinary returns the key's binary form, which is not encrypted.
func (k *SecretKey) MarshalBinary() ([]byte, error) {
	return encode(secretKind, k.keySet(), 0, orZero(k).bits)
}

// UnmarshalBinary reads the key's binary form, or fails with [ErrFormat].
func (k *SecretKey) UnmarshalBinary(data []byte) error {
	return decode(k, data, secretKind, 0, func(d *decoder, s *set) SecretKey { return SecretKey{d.identity, d.small(s.n+s.flat(), 1)} })
}

// MarshalBinary returns the key's binary form.
func (k *PublicKey) MarshalBinary() ([]byte, error) {
	return encode(publicKind, k.keySet(), 0, orZero(k).seed[:], wordsOf(orZero(k).bodies))
}

// UnmarshalBinary reads the key's binary form, or fails with [ErrFormat].
func (k *PublicKey) UnmarshalBinary(data []byte) error {
	return decode(k, data, publicKind, 0, func(d *decoder, s *set) PublicKey {
		var seed [32]byte
		copy(seed[:], sealed.Take[uint8](d.Reader, len(seed)))
		return PublicKey{d.identity, seed, d.array(s.samples())}
	})
}

// MarshalBinary returns the key's binary form: 74 MiB for [Gates], and 117 MiB for [Integers].
func (k *EvaluationKey) MarshalBinary() ([]byte, error) {
	return encode(evaluationKind, k.keySet(), 0, wordsOf(orZero(k).bootstrap), wordsOf(orZero(k).switching))
}

// UnmarshalBinary reads the key's binary form, or fails with [ErrFormat].
func (k *EvaluationKey) UnmarshalBinary(data []byte) error {
	return decode(k, data, evaluationKind, 0, func(d *decoder, s *set) EvaluationKey {
		return EvaluationKey{d.identity, d.array(s.bootstrapShape()...), d.array(s.switchingShape()...)}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Bits) MarshalBinary() ([]byte, error) {
	return encode(bitsKind, orZero(x).identity, x.Len(), orZero(x).words)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Bits) UnmarshalBinary(data []byte) error {
	return decode(x, data, bitsKind, 32, func(d *decoder, s *set) Bits {
		return Bits{rows[uint32]{d.identity, sealed.Take[uint32](d.Reader, d.Count*s.row())}}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Digits) MarshalBinary() ([]byte, error) {
	return encode(digitsKind, orZero(x).identity, x.Len(), orZero(x).words, orZero(x).limits)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Digits) UnmarshalBinary(data []byte) error {
	return decode(x, data, digitsKind, 64, func(d *decoder, s *set) Digits {
		return Digits{rows[uint64]{d.identity, sealed.Take[uint64](d.Reader, d.Count*s.row())}, d.small(d.Count, MaxDigit)}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Uint) MarshalBinary() ([]byte, error) {
	return encode(uintKind, orZero(x).identity, x.Bits(), orZero(x).words)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Uint) UnmarshalBinary(data []byte) error {
	return decode(x, data, uintKind, 64, func(d *decoder, s *set) Uint {
		if checkBits(d.Count) != nil {
			d.Fail("it has %d bits, want %d to %d", d.Count, MinBits, MaxBits)
		}
		return Uint{rows[uint64]{d.identity, sealed.Take[uint64](d.Reader, digitsIn(d.Count)*s.row())}, d.Count}
	})
}
