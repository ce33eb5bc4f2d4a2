// Package field is arithmetic on arrays of elements of the fields of BLS12-381
// and BN254, eight elements at a time.
//
// A [Vec] holds blocks of eight lanes. With AVX-512 IFMA a block is one vector
// for each 52-bit limb, in Montgomery form and below 2p; every operation keeps
// that bound, so formulas need no analysis of their own. Elsewhere a block is
// eight of gnark-crypto's elements, with assembly for them on arm64, and on x86 with ADX. Code written on Vecs runs on both.
//
// Nothing here is constant-time. Misuse, such as operands of different lengths,
// is a bug in the caller and panics.
package field

import (
	"fmt"
	"math/big"
	"sync"
	"unsafe"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bnfp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/internal/mem"
)

// Lanes is the number of elements in a block.
const Lanes = 8

// Field is a prime field or its extension by u² = −1, with the kernels of one
// instruction set.
type Field struct {
	kernels
	table   *uint64 // the modulus, as the assembly wants it
	modulus *big.Int
	limit   []uint64 // the modulus in words
	prime   *Field   // itself, or the field that it extends
	degree  int
	words   int // in one of gnark-crypto's elements
	rows    int // words in a lane of a block

	// enter and leave are the factors from gnark-crypto's Montgomery form to ours
	// and back. They are unset where the two are the same.
	enter, leave Vec
	zero, one    Vec

	limbs *Field // if not nil, serves a [Transform]

	fromInt     func(x *big.Int) []uint64
	invertBlock func(words []uint64) bool
}

// kernels work on n > 0 blocks of a prime field, with steps in bytes. The
// generator says what each does.
type kernels struct {
	add, sub, mul, square, mul2, square2 binaryKernel

	combine     func(m, z, x, y *uint64, n, zStep, xStep, yStep int, a, b uint64)
	zeros       func(m, x *uint64, lanes *uint8, n, xStep, lanesStep int)
	choose      func(m, z, x *uint64, lanes *uint8, n, xStep, lanesStep, zStep int)
	load, store func(m, x, words *uint64, n, xStep, wordsStep, laneStep int)
	gather      func(m, x, first, second *uint64, refs *uint32, n, xStep, refsStep, rowStep int, signs uint64)
	scatter     func(m, x, first, second *uint64, refs *uint32, n, xStep, refsStep, rowStep int)

	// These are only with ADX, for points over a base field and over its extension.
	runs1, slopes1, abscissas1, ordinates1, runs2, slopes2, abscissas2, ordinates2 chordKernel

	// These are for the scalar fields: the butterflies with IFMA or in limbs of 29 bits, and dot only with IFMA.
	split, splitLazy, join func(m, x, w *uint64, groups, n int)
	dot                    func(m, z, x, y *uint64, n, zStep, xStep, yStep int, factors *uint64, terms, termStep int)
}

type binaryKernel func(m, z, x, y *uint64, n, zStep, xStep, yStep int)

// Element is a pointer to one of gnark-crypto's prime field elements.
type Element[E any] interface {
	*E
	Add(x, y *E) *E
	Sub(x, y *E) *E
	Mul(x, y *E) *E
	Square(x *E) *E
	Double(x *E) *E
	Neg(x *E) *E
	Inverse(x *E) *E
	IsZero() bool
	SetOne() *E
	SetBigInt(x *big.Int) *E
	BigInt(x *big.Int) *big.Int
}

type fields struct{ blsP, blsP2, blsR, bnP, bnP2, bnR *Field }

func newFields(ifma, assembly bool) *fields {
	blsP := newPrime[blsfp.Element](blsfp.Modulus(), ifma, assembly)
	bnP := newPrime[bnfp.Element](bnfp.Modulus(), ifma, assembly)
	blsR := newPrime[blsfr.Element](blsfr.Modulus(), ifma, assembly)
	bnR := newPrime[bnfr.Element](bnfr.Modulus(), ifma, assembly)
	if assembly {
		blsR.limbs, bnR.limbs = blsR.withLimbs(), bnR.withLimbs()
	}
	return &fields{blsP, extend(blsP), blsR, bnP, extend(bnP), bnR}
}

var (
	portableFields = sync.OnceValue(func() *fields { return newFields(false, hasWords) })
	ifmaFields     = sync.OnceValue(func() *fields { return newFields(true, false) })
)

// Of returns the field whose elements are E: fp.Element, fr.Element or E2 of
// either curve. It uses IFMA if ifma is set and the machine has it.
func Of[E any](ifma bool) *Field {
	if ifma && hasIFMA {
		return among[E](ifmaFields())
	}
	return among[E](portableFields())
}

func among[E any](all *fields) *Field {
	switch any((*E)(nil)).(type) {
	case *blsfp.Element:
		return all.blsP
	case *bls12381.E2:
		return all.blsP2
	case *blsfr.Element:
		return all.blsR
	case *bnfp.Element:
		return all.bnP
	case *bn254.E2:
		return all.bnP2
	case *bnfr.Element:
		return all.bnR
	}
	panic(fmt.Sprintf("field: no field of %T", *new(E)))
}

func newPrime[E any, P Element[E]](modulus *big.Int, ifma, assembly bool) *Field {
	words := (modulus.BitLen() + 63) / 64
	f := &Field{kernels: portableKernels[E, P](), modulus: modulus, degree: 1, words: words, rows: words, invertBlock: invertBlock[E, P]}
	f.prime, f.limit = f, Digits(modulus, 64, words)
	f.fromInt = func(x *big.Int) []uint64 {
		e := make([]E, 1)
		P(&e[0]).SetBigInt(x)
		return mem.Cast[uint64](e)
	}
	f.compose()
	if ifma {
		f.useIFMA()
	} else if assembly {
		f.useWords()
	}
	f.zero, f.one = f.Int(big.NewInt(0)), f.Int(big.NewInt(1))
	return f
}

func extend(prime *Field) *Field {
	f := *prime
	f.degree, f.words, f.rows = 2, 2*prime.words, 2*prime.rows
	f.mul, f.square = prime.mul2, prime.square2
	f.zero, f.one = f.Int(big.NewInt(0)), f.Int(big.NewInt(1))
	return &f
}

// Modulus returns the field's characteristic, which must not be changed.
func (f *Field) Modulus() *big.Int { return f.modulus }

// Prime returns the prime field inside f.
func (f *Field) Prime() *Field { return f.prime }

// Words returns how many words one of gnark-crypto's elements has.
func (f *Field) Words() int { return f.words }

// RowWords returns how many words an element takes in a table of [Vec.Gather].
func (f *Field) RowWords() int { return f.rows }

// Zero returns the constant 0.
func (f *Field) Zero() Vec { return f.zero }

// One returns the constant 1.
func (f *Field) One() Vec { return f.one }

// Int returns the constant x mod p.
func (f *Field) Int(x *big.Int) Vec {
	words := make([]uint64, f.words)
	copy(words, f.fromInt(x))
	return Constant(f, words)
}

// Constant returns an operand of any length that has the one element in e, as
// gnark-crypto stores it, in every lane.
func Constant[E any](f *Field, e []E) Vec {
	v := f.New(1)
	v.Load(mem.Cast[uint64](e), 1, f.words)
	return v.Repeat()
}

// Canonical reports whether each of the prime field's elements in words is below p.
func (f *Field) Canonical(words []uint64) bool {
	return FirstUnreduced(words, f.limit[:f.prime.words]) < 0
}

// FirstUnreduced returns the first of some elements that is not below the modulus,
// or -1. Each has as many words as that, the least significant first.
func FirstUnreduced[T uint32 | uint64](x, modulus []T) int {
	size := len(modulus)
	top := modulus[size-1]
	for at := skipReduced(x, size, top); at < len(x); at += size {
		if !isBelow(x[at:at+size], modulus) {
			return at / size
		}
	}
	return -1
}

// skipReduced returns how many leading words are those of elements whose top word alone
// is below the modulus's. It takes four elements at a time, and checks no bounds.
func skipReduced[T uint32 | uint64](x []T, size int, top T) (words int) {
	base, width := unsafe.Pointer(unsafe.SliceData(x)), int(unsafe.Sizeof(top))
	word := func(i int) T { return *(*T)(unsafe.Add(base, i*width)) }
	for ; words+4*size <= len(x); words += 4 * size {
		last := words + size - 1
		if word(last) >= top || word(last+size) >= top || word(last+2*size) >= top || word(last+3*size) >= top {
			break
		}
	}
	return words
}

func isBelow[T uint32 | uint64](x, modulus []T) bool {
	i := len(x) - 1
	for i > 0 && x[i] == modulus[i] {
		i--
	}
	return x[i] < modulus[i]
}

// Digits returns the lowest count digits, of so many bits each, of x in two's complement.
func Digits(x *big.Int, bits uint, count int) []uint64 {
	digits, mask := make([]uint64, count), new(big.Int).SetUint64(1<<bits-1)
	var digit big.Int
	for i := range digits {
		digits[i] = digit.And(digit.Rsh(x, uint(i)*bits), mask).Uint64()
	}
	return digits
}
