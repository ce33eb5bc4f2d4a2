package tfhe

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/sealed"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

var format = sealed.Format{Magic: "kilnTFHE", Version: 2}

const (
	secretKind     = "secret key"
	publicKind     = "public key"
	evaluationKind = "evaluation key"
	bitsKind       = "list of bits"
	digitsKind     = "list of digits"
	integerKind    = "integer"
)

// wordsOf returns an array's words as a slice.
func wordsOf(a tensor.Array) any {
	if a.DType == tensor.Uint32 {
		return tensor.Elements[uint32](a)
	}
	return tensor.Elements[uint64](a)
}

// seedParts returns a byte that says whether masks grow from a seed, and that seed.
func seedParts(seed *[32]byte) []any {
	if seed == nil {
		return []any{uint8(0)}
	}
	return []any{uint8(1), seed[:]}
}

// parts returns the stored form of rows, in which a seed stands for the masks.
func (x rows) parts() []any {
	if x.set() == nil {
		return nil
	}
	words := x.array()
	if x.seed != nil {
		size := words.DType.Size()
		words.Shape, words.Data = []int{x.len()}, make([]byte, 0, x.len()*size)
		for i := range x.len() {
			words.Data = append(words.Data, x.row(i)[x.set().rowBytes()-size:]...)
		}
	}
	return append(seedParts(x.seed), wordsOf(words))
}

// encode takes the number of values in a list.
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

// decode sets dst to what read makes of data, unless there is an error.
func decode[T any](dst *T, data []byte, kind string, read func(d *decoder, s *set) T) error {
	if dst == nil {
		return named("UnmarshalBinary", errEmpty)
	}
	r, err := format.Open(data, kind)
	if err != nil {
		return named("UnmarshalBinary", err)
	}
	d := &decoder{r, identity{Parameters(r.Params), r.KeySet}}
	if r.Version == 1 && sets[d.params+version1Suffix] != nil {
		d.params += version1Suffix
	}
	var value T
	switch {
	case d.set() == nil || d.set().gates && (kind == digitsKind || kind == integerKind):
		r.Fail("it has the parameters %q, which no %s has", d.params, kind)
	case r.Count > MaxLen || strings.HasSuffix(kind, " key") && r.Count != 0:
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

// flag reads a byte that is 0 or 1.
func (d *decoder) flag() bool { return slices.Contains(d.small(1, 1), 1) }

// seed undoes seedParts. Version 1 has none.
func (d *decoder) seed() *[32]byte {
	if d.Version == 1 || !d.flag() {
		return nil
	}
	seed := new([32]byte)
	d.Read(seed[:])
	return seed
}

// rows undoes [rows.parts].
func (d *decoder) rows(count int) rows {
	x := rows{identity: d.identity, seed: d.seed()}
	if x.seed == nil {
		x.data = d.array(count, d.set().row()).Data
	} else {
		x.data = byWidth(d.set(), seededRows[uint32], seededRows[uint64])(d.array(count).Data, d.set().row()-1, *x.seed, 0)
	}
	return x
}

// seededRows returns LWE ciphertexts, whose masks are a seed's streams from first on.
func seededRows[W ntt.Word](bodies []byte, dimension int, seed [32]byte, first int) []byte {
	return mem.Cast[byte](withMasks(mem.Cast[W](bodies), 1, dimension, func(mask []W, row int) { expand(mask, seed, first+row) }))
}

// residueBytes is what a residue modulo [ntt.Modulus] is stored in.
const residueBytes = 6

func packResidues(words []uint64) []byte {
	data := make([]byte, 0, len(words)*residueBytes+8)
	for _, word := range words {
		data = binary.LittleEndian.AppendUint64(data, word)[:len(data)+residueBytes]
	}
	return data
}

func (d *decoder) residues(count int) tensor.Array {
	data := sealed.Take[uint8](d.Reader, count*residueBytes)
	words := make([]uint64, len(data)/residueBytes)
	for i := range words {
		words[i] = uint64(binary.LittleEndian.Uint32(data[i*residueBytes:])) | uint64(binary.LittleEndian.Uint16(data[i*residueBytes+4:]))<<32
	}
	if len(words) > 0 && slices.Max(words) >= ntt.Modulus {
		d.Fail("it has a residue that is not below the modulus")
	}
	return tensor.ArrayOf(words)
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
	return decode(k, data, secretKind, func(d *decoder, s *set) SecretKey { return SecretKey{d.identity, d.small(s.n+s.flat(), 1)} })
}

// MarshalBinary returns the key's binary form.
func (k *PublicKey) MarshalBinary() ([]byte, error) {
	return encode(publicKind, k.keySet(), 0, orZero(k).seed[:], wordsOf(orZero(k).bodies))
}

// UnmarshalBinary reads the key's binary form, or fails with [ErrFormat].
func (k *PublicKey) UnmarshalBinary(data []byte) error {
	return decode(k, data, publicKind, func(d *decoder, s *set) PublicKey {
		var seed [32]byte
		copy(seed[:], sealed.Take[uint8](d.Reader, len(seed)))
		return PublicKey{d.identity, seed, d.array(s.samples())}
	})
}

// MarshalBinary returns the key's binary form: 13 MiB for [Gates], and 41 MiB for [Integers].
func (k *EvaluationKey) MarshalBinary() ([]byte, error) {
	k = orZero(k)
	bootstrap := wordsOf(k.bootstrap)
	if k.set() != nil && k.set().Rounded {
		bootstrap = packResidues(tensor.Elements[uint64](k.bootstrap))
	}
	return encode(evaluationKind, k.identity, 0, append(seedParts(k.seed), bootstrap, wordsOf(k.switching))...)
}

// UnmarshalBinary reads the key's binary form, or fails with [ErrFormat].
func (k *EvaluationKey) UnmarshalBinary(data []byte) error {
	return decode(k, data, evaluationKind, func(d *decoder, s *set) EvaluationKey {
		switch seed := d.seed(); {
		case seed == nil && s.Rounded:
			d.Fail("it has no seed, which every evaluation key for %s has", d.params)
			return EvaluationKey{}
		case seed == nil:
			return EvaluationKey{d.identity, nil, d.array(s.bootstrapShape()...), d.array(s.switchingShape()...)}
		case s.Rounded:
			return EvaluationKey{d.identity, seed, d.residues(s.glweRows() * s.N), d.array(s.flat() * s.switchLevels)}
		default:
			return EvaluationKey{d.identity, seed, d.array(s.glweRows() * s.N), d.array(s.flat() * s.switchLevels)}
		}
	})
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Bits) MarshalBinary() ([]byte, error) {
	return encode(bitsKind, orZero(x).identity, x.Len(), orZero(x).parts()...)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Bits) UnmarshalBinary(data []byte) error {
	return decode(x, data, bitsKind, func(d *decoder, _ *set) Bits { return Bits{d.rows(d.Count)} })
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Digits) MarshalBinary() ([]byte, error) {
	return encode(digitsKind, orZero(x).identity, x.Len(), append(orZero(x).parts(), orZero(x).limits)...)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Digits) UnmarshalBinary(data []byte) error {
	return decode(x, data, digitsKind, func(d *decoder, _ *set) Digits { return Digits{d.rows(d.Count), d.small(d.Count, MaxDigit)} })
}

// MarshalBinary returns the ciphertext's binary form.
func (x *Integer) MarshalBinary() ([]byte, error) {
	x = orZero(x)
	if x.plain != nil {
		return nil, named("MarshalBinary", errPlain)
	}
	return encode(integerKind, x.identity, x.Len(), append([]any{uint8(x.bits), x.signed}, x.parts()...)...)
}

// UnmarshalBinary reads the ciphertext's binary form, or fails with [ErrFormat].
func (x *Integer) UnmarshalBinary(data []byte) error {
	return decode(x, data, integerKind, func(d *decoder, _ *set) Integer {
		t, count := integerType{bits: d.Count}, 1 // as in version 1
		if d.Version > 1 {
			var bits uint8
			d.Read(&bits)
			t, count = integerType{int(bits), d.flag()}, d.Count
		}
		if t.check(count) != nil {
			d.Fail("it has %d integers of %d bits, want %d to %d bits and at most %d digits", count, t.bits, MinBits, MaxBits, MaxLen)
			return Integer{}
		}
		return Integer{rows: d.rows(count * t.digits()), integerType: t}
	})
}
