package tfhe

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/kiln/kiln/internal/cpu/ntt"
	"github.com/kiln/kiln/tensor"
)

// The binary form is a header, the parts that its kind has, and the SHA-256 of
// all that. Numbers are little-endian, and text is padded with zeros.
type header struct {
	Magic   [8]byte
	Version uint32
	Count   uint32 // the values in a list, or the bits in an integer
	Kind    [16]byte
	Params  [16]byte
	KeySet  [16]byte
}

const (
	magic   = "kilnTFHE"
	version = 1
)

type kind string

const (
	secretKind     kind = "secret key"
	publicKind     kind = "public key"
	evaluationKind kind = "evaluation key"
	bitsKind       kind = "list of bits"
	digitsKind     kind = "list of digits"
	uintKind       kind = "integer"
)

func padded(text string) (field [16]byte) {
	copy(field[:], text)
	return field
}

func unpadded(field [16]byte) string { return strings.TrimRight(string(field[:]), "\x00") }

// wordsOf returns an array's words as a slice, for package binary.
func wordsOf(a tensor.Array) any {
	if a.DType == tensor.Uint32 {
		return tensor.Elements[uint32](a)
	}
	return tensor.Elements[uint64](a)
}

func encode(k kind, id identity, count int, parts ...any) (data []byte, err error) {
	if id.set() == nil {
		return nil, named("MarshalBinary", errEmpty)
	}
	parts = slices.Insert(parts, 0, any(header{[8]byte([]byte(magic)), version, uint32(count), padded(string(k)), padded(string(id.params)), id.id}))
	size := sha256.Size
	for _, part := range parts {
		size += binary.Size(part)
	}
	data = make([]byte, 0, size)
	for _, part := range parts {
		if data, err = binary.Append(data, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	digest := sha256.Sum256(data)
	return append(data, digest[:]...), nil
}

// decoder reads parts. It allocates nothing that the data does not hold, and keeps its first error.
type decoder struct {
	identity
	count int
	rest  []byte
	err   error
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = named("UnmarshalBinary", fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), ErrFormat))
	}
}

// decode sets dst to what read makes of data, unless there is an error. A width of 0 takes either.
func decode[T any](dst *T, data []byte, k kind, width int, read func(d *decoder, s *set) T) error {
	var h header
	d, end := new(decoder), max(0, len(data)-sha256.Size)
	start, short := binary.Decode(data[:end], binary.LittleEndian, &h)
	d.identity, d.count = identity{Parameters(unpadded(h.Params)), h.KeySet}, int(min(h.Count, MaxLen))
	switch digest := sha256.Sum256(data[:end]); {
	case dst == nil:
		return named("UnmarshalBinary", errEmpty)
	case !bytes.HasPrefix(data, []byte(magic)):
		d.fail("it is not a key or ciphertext of kiln's TFHE")
	case short == nil && h.Version != version:
		d.fail("it has version %d, and this kiln reads version %d", h.Version, version)
	case short != nil || !bytes.Equal(digest[:], data[end:]):
		d.fail("its checksum is wrong, so it is truncated or altered")
	case unpadded(h.Kind) != string(k):
		d.fail("it holds %q, want %q", unpadded(h.Kind), k)
	case d.set() == nil || width != 0 && d.set().Width != width:
		d.fail("it has the parameters %q, which no %s has", d.params, k)
	case h.Count > MaxLen || width == 0 && h.Count != 0:
		d.fail("it has the count %d, which no %s has", h.Count, k)
	}
	if d.err != nil {
		return d.err
	}
	d.rest = data[start:end]
	value := read(d, d.set())
	if len(d.rest) > 0 {
		d.fail("it has %d bytes too many", len(d.rest))
	}
	if d.err == nil {
		*dst = value
	}
	return d.err
}

func take[T uint8 | ntt.Word](d *decoder, count int) []T {
	if count > len(d.rest)/binary.Size(T(0)) {
		d.fail("it is too short for what its header says")
		return nil
	}
	values := make([]T, count)
	size, _ := binary.Decode(d.rest, binary.LittleEndian, values) // the length was checked
	d.rest = d.rest[size:]
	return values
}

func (d *decoder) array(shape ...int) tensor.Array {
	count := tensor.Spec{DType: d.set().dtype(), Shape: shape}.Len()
	if d.set().Width == 32 {
		return tensor.ArrayOf(take[uint32](d, count), shape...)
	}
	return tensor.ArrayOf(take[uint64](d, count), shape...)
}

// small reads bytes that are at most a limit.
func (d *decoder) small(count int, limit uint8) []uint8 {
	values := take[uint8](d, count)
	if len(values) > 0 && slices.Max(values) > limit {
		d.fail("it has a value above %d", limit)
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
		copy(seed[:], take[uint8](d, len(seed)))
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
		return Bits{rows[uint32]{d.identity, take[uint32](d, d.count*s.row())}}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Digits) MarshalBinary() ([]byte, error) {
	return encode(digitsKind, orZero(x).identity, x.Len(), orZero(x).words, orZero(x).limits)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Digits) UnmarshalBinary(data []byte) error {
	return decode(x, data, digitsKind, 64, func(d *decoder, s *set) Digits {
		return Digits{rows[uint64]{d.identity, take[uint64](d, d.count*s.row())}, d.small(d.count, MaxDigit)}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Uint) MarshalBinary() ([]byte, error) {
	return encode(uintKind, orZero(x).identity, x.Bits(), orZero(x).words)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Uint) UnmarshalBinary(data []byte) error {
	return decode(x, data, uintKind, 64, func(d *decoder, s *set) Uint {
		if checkBits(d.count) != nil {
			d.fail("it has %d bits, want %d to %d", d.count, MinBits, MaxBits)
		}
		return Uint{rows[uint64]{d.identity, take[uint64](d, digitsIn(d.count)*s.row())}, d.count}
	})
}
