package ntt

import (
	"math/big"
	"math/bits"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// KeyRun is the number of adjacent coefficients in a prepared key.
	KeyRun = 16
	// Guard is the number of words that follow each polynomial of an
	// accumulator: the negatives of its first, so that a rotation loads whole vectors.
	Guard = 16
	// MaxRows is the most rows that a GGSW ciphertext may have.
	MaxRows = 16
	// Modulus is that of a rounded shape's key. It is just below 2^47, which leaves 52-bit
	// multipliers room for a whole transform, and its factors suit 32-bit lanes.
	Modulus                 = firstPrime * secondPrime
	firstPrime, secondPrime = 0xbe8001, 0xac0001
)

// Shape describes the GGSW ciphertexts of a bootstrap key.
type Shape struct {
	Width            int // bits in a word: 32 or 64
	N                int // a power of two from 256 to 4096
	Columns          int // polynomials in a GLWE ciphertext: 2 or 4
	Levels, BaseBits int // digits keep at most 32 bits together, and 24 each
	// Rounded says that the key's words are residues modulo [Modulus], and stand for
	// fractions of it. A product is exact modulo that, and is then rounded to 32 bits. There are two rows.
	Rounded bool
}

// Rows returns the number of GLWE ciphertexts in a GGSW one.
func (s Shape) Rows() int { return s.Columns * s.Levels }

// Offset returns what to add to a word so that its top bits, cut into digits,
// are the balanced digits of the rounded word, each plus half the base.
func Offset(width, levels, baseBits int) uint64 {
	offset := uint64(1) << (width - levels*baseBits) >> 1
	for j := range levels {
		offset += 1 << (width - j*baseBits - 1)
	}
	return offset
}

// CRT is a set of primes whose product holds every external product exactly.
//
// An integer x with residues y·(P/p) is Σ y·(P/p) - v·P, where v is the integer
// nearest to Σ y/p. Since |x| stays well short of P/2, a few bits of each
// quotient settle v, and the y need not be reduced.
//
// For a rounded shape, x/P is Σ y/p modulo 1. Each y/p is rounded down to 32 bits, and 1 is
// added for the two. With r = 2^32·y mod p, that quotient is exactly -r/p modulo 2^32.
type CRT struct {
	Primes []uint64
	// Factors holds for each prime P/p modulo 2^64, and in Quotient 2^40/p.
	// For a rounded shape it holds -1/p, and p.
	Factors []Factor
	Wrap    Factor // -P modulo 2^64
	// Scales holds what a prepared key is multiplied by: the 2^32 that a
	// Montgomery reduction takes out, 1/N, and the inverse of P/p. A rounded shape has 2^32 more.
	Scales []uint64
}

// primesFor returns the factors of [Modulus] for a rounded shape. For another, it returns the greatest
// primes that leave a forward transform room to reduce nothing, and as few as will do.
func primesFor(s Shape) (primes []uint64) {
	if s.Rounded {
		return []uint64{firstPrime, secondPrime}
	}
	need := big.NewInt(int64(s.Rows() * s.N * 17)) // twice the greatest sum, and a sixteenth
	need.Lsh(need, uint(s.BaseBits+s.Width-1-4))
	p := uint64(1<<32) / uint64(4*bits.Len(uint(s.N))-2)
	for product := big.NewInt(1); product.Cmp(need) <= 0; product.Mul(product, new(big.Int).SetUint64(p)) {
		p = PrimeBelow(p, s.N)
		primes = append(primes, p)
	}
	return primes
}

// NewCRT returns the primes of a shape.
func NewCRT(s Shape) *CRT {
	c := &CRT{Primes: primesFor(s), Wrap: Factor{W: ^uint64(0)}}
	for _, p := range c.Primes {
		c.Wrap.W *= p
	}
	for i, p := range c.Primes {
		factor := Factor{c.Wrap.W * Montgomery(p), (1<<40 + p/2) / p}
		scale := Mul(1<<32, Invert(Mul(uint64(s.N), Product(c.Primes, i, p), p), p), p)
		if s.Rounded {
			factor, scale = Factor{Montgomery(p), p}, Mul(1<<32, scale, p)
		}
		c.Factors, c.Scales = append(c.Factors, factor), append(c.Scales, scale)
	}
	return c
}

type wordKernels[W Word] struct {
	lanes   int
	digits  func(dst []uint32, acc []W, n, from, levels, baseBits int, offset uint64)
	lift    func(acc []W, residues []uint32, stride int, crt []Factor, wrap *Factor)
	addRows func(dst, rows, weights []W, stride int)
}

type torusKernels struct {
	transformKernels[uint32]
	// A product also prefetches n words of ahead.
	product2, product4 func(dst, digits, key, ahead []uint32, n, rows int, c *constants)
	// round adds to acc the rounded product whose residues, below 4p, lie stride apart.
	round    func(acc, residues []uint32, stride int, crt []Factor)
	prefetch func(data []byte) // may be nil
	words32  wordKernels[uint32]
	words64  wordKernels[uint64]
}

func wordKernelsOf[W Word](k *torusKernels) *wordKernels[W] {
	if narrow, ok := any(&k.words32).(*wordKernels[W]); ok {
		return narrow
	}
	return any(&k.words64).(*wordKernels[W])
}

// AddRows adds Σ weights[r]·rows[r·stride+i] to each dst[i], modulo the word.
// Its time does not depend on the values.
func AddRows[W Word](tier cpu.Tier, dst, rows, weights []W, stride int) {
	if len(weights) == 0 {
		return
	}
	rows = rows[:(len(weights)-1)*stride+len(dst)]
	k := wordKernelsOf[W](tiers.For(tier).torus)
	whole := len(dst) &^ (k.lanes - 1)
	k.addRows(dst[:whole], rows, weights, stride)
	if whole < len(dst) {
		addRows(dst[whole:], rows[whole:], weights, stride)
	}
}

// Prefetch starts to load words that will be needed soon, on the tiers that can.
func Prefetch[W Word](tier cpu.Tier, words []W) {
	if prefetch := tiers.For(tier).torus.prefetch; prefetch != nil {
		prefetch(mem.Cast[byte](words))
	}
}

// Rotator does the steps of a blind rotation. An accumulator is Columns
// polynomials, each with its [Guard]. A prepared GGSW ciphertext is, for each
// prime, [N/KeyRun][Rows][Columns][KeyRun] transformed and scaled residues.
type Rotator[W Word] struct {
	Shape
	*CRT
	// Joined is a faster way to the same results, or nil.
	Joined     *Joined
	words      *wordKernels[W]
	product    func(dst, digits, key, ahead []uint32, n, rows int, c *constants)
	round      func(acc, residues []uint32, stride int, crt []Factor)
	offset     uint64
	transforms []transform[uint32]
	biases     []Factor // take half the base off each digit, and make room below it
}

// NewRotator returns the tables for a shape whose Width is that of W.
func NewRotator[W Word](tier cpu.Tier, s Shape) *Rotator[W] {
	k := tiers.For(tier).torus
	r := &Rotator[W]{Shape: s, CRT: NewCRT(s), words: wordKernelsOf[W](k), product: k.product2, round: k.round, offset: Offset(s.Width, s.Levels, s.BaseBits)}
	if r.Joined = NewJoined(tier, s); s.Columns == 4 {
		r.product = k.product4
	}
	multiples := uint64(max(4, s.Rows()+1)) // a product is below so many times p
	for _, p := range r.Primes {
		r.transforms = append(r.transforms, newTransform(&k.transformKernels, newConstants(p, multiples*p, 32), s.N, 32))
		r.biases = append(r.biases, Factor{W: uint64(2*bits.Len(uint(s.N))-1)*p - 1<<(s.BaseBits-1)})
	}
	return r
}

// Prepare sets one prime's part of a prepared GGSW ciphertext from its words,
// [Rows][Columns][N]. spare has N words.
func (r *Rotator[W]) Prepare(dst []uint32, words []W, prime int, spare []uint32) {
	t, polys := &r.transforms[prime], r.Rows()*r.Columns
	p := t.p
	unit := NewFactor(1, p)
	scale := NewFactor(r.Scales[prime], p)
	negative := p - Pow(2, uint64(r.Width), p)
	bias := &Factor{W: uint64(2*bits.Len(uint(r.N))-2) * p}
	for poly := range polys {
		for i, word := range words[poly*r.N:][:r.N] {
			spare[i] = uint32(below(below(unit.times(uint64(word), p), p)+uint64(word>>(r.Width-1))*negative, p))
		}
		t.forward(spare, spare[:r.N], t.steps, 0, bias)
		for i, x := range spare[:r.N] {
			dst[(i/KeyRun*polys+poly)*KeyRun+i%KeyRun] = uint32(below(scale.times(uint64(x), p), p))
		}
	}
}

// Digits sets dst, [Rows][N], to the digits of X^power·acc - acc, for a power below 2N.
func (r *Rotator[W]) Digits(dst []uint32, acc []W, power int) {
	for u := range r.Columns {
		r.words.digits(dst[u*r.Levels*r.N:][:r.Levels*r.N], acc[u*(r.N+Guard):][:r.N+Guard], r.N, 2*r.N-power, r.Levels, r.BaseBits, r.offset)
	}
}

// Multiply sets dst, [Columns][N], to one prime's residues of the product of
// digits and key, which is that prime's part. spectra is as large as digits, and
// may be the same. The first N words of ahead will be needed later.
func (r *Rotator[W]) Multiply(dst, digits, spectra, key, ahead []uint32, prime int) {
	t, size := &r.transforms[prime], r.Rows()*r.N
	dst = dst[:r.Columns*r.N]
	t.forward(spectra, digits[:size], t.steps, 0, &r.biases[prime])
	r.product(dst, spectra, key[:size*r.Columns], ahead, r.N, r.Rows(), &t.constants)
	t.backward(dst, dst, t.steps, 0, nil)
}

// Accumulate adds to one polynomial of acc the product whose residues are
// [primes][Columns][N].
func (r *Rotator[W]) Accumulate(acc []W, residues []uint32, column int) {
	poly, stride := acc[column*(r.N+Guard):][:r.N+Guard], r.Columns*r.N
	residues = residues[column*r.N : len(r.Primes)*stride]
	if r.Rounded {
		r.round(mem.Cast[uint32](poly)[:r.N], residues, stride, r.Factors)
	} else {
		r.words.lift(poly[:r.N], residues, stride, r.Factors, &r.Wrap)
	}
	SetGuard(poly)
}

// SetGuard sets the last words of a polynomial of an accumulator from its first.
func SetGuard[W Word](poly []W) {
	guard := (*[Guard]W)(poly[len(poly)-Guard:])
	for i, x := range poly[:Guard] {
		guard[i] = -x
	}
}
