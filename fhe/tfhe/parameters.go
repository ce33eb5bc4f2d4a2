package tfhe

import (
	"fmt"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/tensor"
)

// Parameters names a parameter set. Each has at least 128 bits of security.
type Parameters string

const (
	// Gates is for [Bits] alone. A gate fails less than once in 2^128.
	Gates Parameters = "gates"
	// Integers is for [Integer], [Digits] and [Bits]. A bootstrap fails less than once in 2^128.
	Integers Parameters = "integers"
	// IntegersV1 is what the keys for integers in files of version 1 have. A bootstrap fails once in 2^64.
	IntegersV1 Parameters = Integers + version1Suffix

	version1Suffix = "-v1"
)

// set is a parameter set.
type set struct {
	ntt.Shape
	n                            int // bits in the small key
	switchLevels, switchBaseBits int
	// gates says that ciphertexts rest under the small key, and not under the GLWE key.
	gates bool
	// The deviations in the switching key, the bootstrap key and a fresh ciphertext, as fractions of their moduli.
	smallNoise, glweNoise, freshNoise float64
}

// docs/fhe.md gives the source of each number.
var sets = map[Parameters]*set{
	Gates: {
		Shape: ntt.Shape{Width: 32, N: 512, Columns: 4, Levels: 2, BaseBits: 10},
		n:     805, switchLevels: 5, switchBaseBits: 3, gates: true,
		smallNoise: 5.8615896642671336e-6, glweNoise: 9.315272083503367e-10, freshNoise: 5.8615896642671336e-6,
	},
	Integers: {
		Shape: ntt.Shape{Width: 32, N: 4096, Columns: 2, Levels: 1, BaseBits: 22, Rounded: true},
		n:     866, switchLevels: 5, switchBaseBits: 3,
		smallNoise: 2.046151696979124e-6, glweNoise: 3.2 / ntt.Modulus, freshNoise: 9.315272083503367e-10,
	},
	IntegersV1: {
		Shape: ntt.Shape{Width: 64, N: 2048, Columns: 2, Levels: 1, BaseBits: 23},
		n:     834, switchLevels: 5, switchBaseBits: 3,
		smallNoise: 3.5539902359442825e-6, glweNoise: 2.845267479601915e-15, freshNoise: 2.845267479601915e-15,
	},
}

// flat returns the bits in the GLWE key.
func (s *set) flat() int { return (s.Columns - 1) * s.N }

// row returns the words in a ciphertext at rest.
func (s *set) row() int {
	if s.gates {
		return s.n + 1
	}
	return s.flat() + 1
}

func (s *set) rowBytes() int { return s.row() * s.Width / 8 }

// samples returns the encryptions of zero in a public key. By the leftover hash
// lemma, a random subset's sum is then within 2^-128 of uniform.
func (s *set) samples() int { return s.row()*s.Width + 256 }

func (s *set) bootstrapShape() []int { return []int{s.n, s.Rows(), s.Columns, s.N} }
func (s *set) switchingShape() []int { return []int{s.flat(), s.switchLevels, s.n + 1} }

func (s *set) dtype() tensor.DType {
	if s.Width == 32 {
		return tensor.Uint32
	}
	return tensor.Uint64
}

// byWidth returns the function for a set's words.
func byWidth[F any](s *set, narrow, wide F) F {
	if s.Width == 32 {
		return narrow
	}
	return wide
}

// identity says which key set a key or a ciphertext belongs to. The zero one belongs to none.
type identity struct {
	params Parameters
	id     [16]byte // random
}

func (k identity) set() *set { return sets[k.params] }

var errEmpty = fmt.Errorf("got a key or ciphertext that is nil or empty: %w", tensor.ErrArgument)

// wantDigits reports an error unless the key set is for digits and integers.
func (k identity) wantDigits() error {
	switch {
	case k.set() == nil:
		return errEmpty
	case k.set().gates:
		return fmt.Errorf("got a key for %s, want one for %s: %w", k.params, Integers, ErrParameters)
	}
	return nil
}

// owns reports an error unless each ciphertext is of the key set.
func (k identity) owns(ciphertexts ...identity) error {
	for _, x := range ciphertexts {
		switch {
		case k.set() == nil || x.set() == nil:
			return errEmpty
		case x != k:
			return fmt.Errorf("got a ciphertext of another key set (%x, for %s), want %x, for %s: %w", x.id[:4], x.params, k.id[:4], k.params, ErrMismatch)
		}
	}
	return nil
}
