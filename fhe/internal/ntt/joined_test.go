package ntt

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/cpu"
)

func (j *Joined) step(acc []uint32, x, joined []uint64, key []uint32, power int) {
	j.Start(x, acc, 0, power)
	j.Start(x, acc, 1, power)
	for block := range JoinedBlocks {
		j.Join(joined, key, block)
		j.Block(x, joined, key, block, 0, 1)
	}
	j.Finish(acc, x, 0)
	j.Finish(acc, x, 1)
}

func TestJoinedStepsHaveTheBitsOfThePrimes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, baseBits := range []int{1, 22, 24} {
		split := NewRotator[uint32](cpu.Best(), Shape{Width: 32, N: joinedN, Columns: 2, Levels: 1, BaseBits: baseBits, Rounded: true})
		if split.Joined == nil {
			t.Skip("this CPU has no IFMA")
		}
		for round := range 90 {
			// The greatest residues of a key, and the greatest and least digits, strain the bounds between reductions.
			acc, key, power := make([]uint32, 2*(joinedN+Guard)), make([]uint32, 8*joinedN), []int{r.IntN(2 * joinedN), joinedN, joinedN}[round%3]
			for i := range acc {
				acc[i] = []uint32{r.Uint32(), 1 << 30, 1<<30 + r.Uint32N(2)<<(31-baseBits)}[round%3]
			}
			for i := range key {
				p := uint32(split.Primes[i/(4*joinedN)])
				key[i] = []uint32{r.Uint32N(p), p - 1, (p - 1) * r.Uint32N(2)}[round/3%3]
			}
			SetGuard(acc[:len(acc)/2])
			SetGuard(acc[len(acc)/2:])
			want, digits, residues := slices.Clone(acc), make([]uint32, 4*joinedN), make([]uint32, 4*joinedN)
			split.Digits(digits, want, power)
			for prime := range split.Primes {
				split.Multiply(residues[prime*2*joinedN:], digits, digits[2*joinedN:], key[prime*4*joinedN:], key, prime)
			}
			split.Accumulate(want, residues, 0)
			split.Accumulate(want, residues, 1)
			if split.Joined.step(acc, make([]uint64, JoinedWords), make([]uint64, JoinedKeyWords), key, power); !slices.Equal(acc, want) {
				t.Fatalf("digits of %d bits, round %d: the bits differ", baseBits, round)
			}
		}
	}
}
