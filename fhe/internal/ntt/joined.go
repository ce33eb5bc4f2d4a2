package ntt

import (
	"math/bits"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
)

const (
	joinedN = 4096
	// JoinedBlocks is the number of parts in which the middle of a step can be done.
	JoinedBlocks = 8
	joinedStride = joinedN/JoinedBlocks + 16 // keeps the blocks in different sets of the cache
	// JoinedWords is the size of the transforms of a GLWE ciphertext.
	JoinedWords = 2 * JoinedBlocks * joinedStride
	// JoinedKeyWords is the size of a block of a joined GGSW ciphertext.
	JoinedKeyWords = 4 * joinedN / JoinedBlocks
	// A record holds the twiddles of six stages below a group of butterflies, and then their quotients. Those
	// of three stages are a heap, and each later stage has one for each of 32 lanes.
	recordWords = 2 * (8 + 3*32)
	// A block has a record of its own, and one for each 64 words.
	blockRecords = 9
)

// joinedConstants is what the kernels know of the modulus P. The generator lists the same fields.
type joinedConstants struct {
	negated, unitQuotient, montgomery, low52 uint64
	primes, reciprocals                      [2]uint64 // 2^75/p, rounded up
	one, highBits, factor                    uint64    // the first two count 2^-23
	bias, shift                              uint64    // of a digit
	signs                                    [2][2]uint32
	multiples                                [49]uint64
}

type joinedKernels struct {
	join   func(dst []uint64, key []uint32, c *[64]uint64)
	start  func(dst []uint64, acc []uint32, from int, roots []uint64, c *[64]uint64)
	block  func(x, key []uint64, ahead []uint32, step int, roots, inverse []uint64, c *[64]uint64)
	finish func(acc []uint32, x, inverse []uint64, c *[64]uint64)
	take   func(x []uint64)
}

var joinedTiers = cpu.NewTable(&joinedKernels{})

// Joined does the steps of a [Rotator] of a rounded shape with one transform modulo [Modulus], in place of one for each
// of its primes. It has the same accumulators, key and results. A step is Start for both columns, then each Block, and then
// Finish for both columns.
type Joined struct {
	kernels        *joinedKernels
	constants      *[64]uint64
	roots, inverse []uint64 // the first three stages' record, and then each block's
}

// NewJoined returns nil unless the tier has 52-bit multipliers, and the shape is one that they serve.
func NewJoined(tier cpu.Tier, s Shape) *Joined {
	k := joinedTiers.For(tier)
	if k.start == nil || !s.Rounded || s.N != joinedN || s.Width != 32 {
		return nil
	}
	const lessOne = ^uint64(0)
	offset := uint32(Offset(32, 1, s.BaseBits))
	c := joinedConstants{
		negated: 1<<ifmaBits - Modulus, unitQuotient: 1 << ifmaBits / Modulus, montgomery: Montgomery(Modulus), low52: 1<<ifmaBits - 1,
		primes: [2]uint64{firstPrime, secondPrime}, reciprocals: [2]uint64{1<<75/firstPrime + 1, 1<<75/secondPrime + 1},
		one: 1 << 23, highBits: ^uint64(1<<23 - 1), factor: Montgomery(firstPrime) + Montgomery(secondPrime),
		bias:  4*Modulus - 1<<(s.BaseBits-1), // a digit does not carry out of its low half
		shift: uint64(32 - s.BaseBits), signs: [2][2]uint32{{0, offset}, {^uint32(0), offset + 1}},
	}
	for i := range c.multiples {
		c.multiples[i] = uint64(i) * Modulus
	}
	root := fromResidues(func(p uint64) uint64 { return Root(p, joinedN) })
	j := &Joined{k, (*[64]uint64)(mem.Cast[uint64]([]joinedConstants{c})), records(root, Modulus), records(Pow(root, 2*joinedN-1, Modulus), lessOne)}
	// A key is scaled for a reduction by 2^32 and not 2^52, and each residue has been multiplied by the other prime.
	scale := fromResidues(func(p uint64) uint64 { return Mul(1<<(ifmaBits-32), Invert(Modulus/p, p), p) })
	setTwiddle(j.inverse, 0, scale, lessOne)
	setTwiddle(j.inverse, 1, Mul(scale, j.inverse[1]+1, Modulus), lessOne)
	return j
}

func fromResidues(residue func(p uint64) uint64) (x uint64) {
	for _, p := range []uint64{firstPrime, secondPrime} {
		x += Mul(residue(p), Invert(Modulus/p, p), p) * (Modulus / p)
	}
	return x % Modulus
}

// setTwiddle adds to a twiddle what makes up for the kernels' working in place.
func setTwiddle(record []uint64, entry int, w, added uint64) {
	record[entry], record[recordWords/2+entry] = w+added, NewFactor(w, Modulus).Quotient>>(64-ifmaBits)
}

func records(root, added uint64) []uint64 {
	groups := []int{1}
	for block := JoinedBlocks; block < 2*JoinedBlocks; block++ {
		groups = append(groups, block)
		for i := range blockRecords - 1 {
			groups = append(groups, 8*block+i)
		}
	}
	all, table := twiddles[uint64](root, Modulus, joinedN, ifmaBits), mem.Cast[uint64](mem.Bytes(8*recordWords*len(groups)))
	for i, group := range groups {
		for entry := 1; entry < recordWords/2; entry++ {
			stage := bits.Len(uint(entry)) - 1
			place := entry - 1<<stage
			if entry >= 8 {
				stage = 3 + (entry-8)/32
				place = (entry - 8) % 32 >> (5 - stage)
			}
			setTwiddle(table[i*recordWords:], entry, all[group<<stage+place], added)
		}
	}
	return table
}

// Start begins in x the transform of the digits of one column of X^power·acc - acc.
func (j *Joined) Start(x []uint64, acc []uint32, column, power int) {
	j.kernels.start(x[column*JoinedWords/2:][:JoinedWords/2], acc[column*(joinedN+Guard):][:joinedN+Guard], 2*joinedN-power, j.roots, j.constants)
}

// Join sets dst to the form that [Joined.Block] reads of one block of a prepared GGSW ciphertext.
func (j *Joined) Join(dst []uint64, key []uint32, block int) {
	j.kernels.join(dst[:JoinedKeyWords], key[block*JoinedKeyWords:2*JoinedBlocks*JoinedKeyWords], j.constants)
}

// Block does one part of the product by key, that block of a joined one. The same part of next, a
// prepared one, will be needed later, and it prefetches one of so many shares of that.
func (j *Joined) Block(x, key []uint64, next []uint32, block, share, shares int) {
	at := (1 + block*blockRecords) * recordWords
	j.kernels.block(x[block*joinedStride:JoinedWords], key[:JoinedKeyWords], next[block*JoinedKeyWords+share*JoinedKeyWords/shares:],
		(64+shares-1)/shares, j.roots[at:], j.inverse[at:], j.constants)
}

// Take starts to bring one block of a column of x to this core, which will write it.
func (j *Joined) Take(x []uint64, column, block int) {
	j.kernels.take(x[column*JoinedWords/2+block*joinedStride:][:joinedN/JoinedBlocks])
}

// Finish adds one column of the product to acc.
func (j *Joined) Finish(acc []uint32, x []uint64, column int) {
	poly := acc[column*(joinedN+Guard):][:joinedN+Guard]
	j.kernels.finish(poly, x[column*JoinedWords/2:][:JoinedWords/2], j.inverse, j.constants)
	SetGuard(poly)
}
