package curve

import (
	"errors"
	"math/big"
	"runtime"
	"sync"
	"sync/atomic"

	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	blsfft "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	bnfp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	bnfft "github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

// Field is a prime field of one of the curves, whose elements are E.
type Field[E any] struct {
	// Name is as in "BLS12-381 Fr".
	Name string
	// MaxFFT is the logarithm of the largest order of a root of unity, in a scalar field.
	MaxFFT int
	// Add and Sub set z, which may be x or y, in a scalar field.
	Add, Sub func(z, x, y []E)

	mul    func(z, x, y []E)
	invert func(x []E) []E
	// roots returns gnark-crypto's root of order n, and the shift of its coset.
	roots  func(n int) (root, shift *big.Int)
	domain func(n int) gnarkFFT[E]
	plans  planCache
}

type gnarkFFT[E any] func(x []E, inverse, coset bool, threads int)

// The four fields.
var (
	BLSFp = &Field[blsfp.Element]{
		Name: "BLS12-381 Fp", invert: blsfp.BatchInvert,
		mul: func(z, x, y []blsfp.Element) { (*blsfp.Vector)(&z).Mul(x, y) },
	}
	BNFp = &Field[bnfp.Element]{
		Name: "BN254 Fp", invert: bnfp.BatchInvert,
		mul: func(z, x, y []bnfp.Element) { (*bnfp.Vector)(&z).Mul(x, y) },
	}
	BLSFr = &Field[blsfr.Element]{
		Name: "BLS12-381 Fr", MaxFFT: 32, invert: blsfr.BatchInvert,
		Add:   func(z, x, y []blsfr.Element) { (*blsfr.Vector)(&z).Add(x, y) },
		Sub:   func(z, x, y []blsfr.Element) { (*blsfr.Vector)(&z).Sub(x, y) },
		mul:   func(z, x, y []blsfr.Element) { (*blsfr.Vector)(&z).Mul(x, y) },
		roots: rootsOf(blsfft.Generator, blsfft.GeneratorFullMultiplicativeGroup),
		domain: func(n int) gnarkFFT[blsfr.Element] {
			d := blsfft.NewDomain(uint64(n))
			return transformOf(d.FFT, d.FFTInverse, blsfft.DIF, blsfft.DIT, blsfft.WithNbTasks, blsfft.OnCoset())
		},
	}
	BNFr = &Field[bnfr.Element]{
		Name: "BN254 Fr", MaxFFT: 28, invert: bnfr.BatchInvert,
		Add:   func(z, x, y []bnfr.Element) { (*bnfr.Vector)(&z).Add(x, y) },
		Sub:   func(z, x, y []bnfr.Element) { (*bnfr.Vector)(&z).Sub(x, y) },
		mul:   func(z, x, y []bnfr.Element) { (*bnfr.Vector)(&z).Mul(x, y) },
		roots: rootsOf(bnfft.Generator, bnfft.GeneratorFullMultiplicativeGroup),
		domain: func(n int) gnarkFFT[bnfr.Element] {
			d := bnfft.NewDomain(uint64(n))
			return transformOf(d.FFT, d.FFTInverse, bnfft.DIF, bnfft.DIT, bnfft.WithNbTasks, bnfft.OnCoset())
		},
	}
)

func rootsOf[E any, P field.Element[E]](root func(uint64) (E, error), shift func() E) func(int) (*big.Int, *big.Int) {
	return func(n int) (*big.Int, *big.Int) {
		w, err := root(uint64(n))
		if err != nil {
			panic(err) // callers check n against MaxFFT
		}
		s := shift()
		return P(&w).BigInt(new(big.Int)), P(&s).BigInt(new(big.Int))
	}
}

func transformOf[E, D, O any](forward, backward func([]E, D, ...O), dif, dit D, tasks func(int) O, onCoset O) gnarkFFT[E] {
	return func(x []E, inverse, coset bool, threads int) {
		options := []O{tasks(threads)}
		if coset {
			options = append(options, onCoset)
		}
		if inverse {
			backward(x, dit, options...)
		} else {
			forward(x, dif, options...)
		}
	}
}

// Roots returns the root of unity of order n that a transform uses, and the
// generator of the field by which its coset is shifted.
func (f *Field[E]) Roots(n int) (root, shift *big.Int) { return f.roots(n) }

// vectorGrain is how many elements a task of elementwise work takes.
const vectorGrain = 2048

// ErrUnreduced is the error of Mul.
var ErrUnreduced = errors.New("an element is not below the modulus")

// Mul sets z to the products of x and y, either of which may be z. If neither is, it tests
// them while they are in cache, and fails if an element is not below the modulus.
func (f *Field[E]) Mul(h field.Host, z, x, y []E) error {
	const piece = 16 * field.Lanes // which stays in the first cache
	lanes := field.Of[E](h.IFMA)
	inPlace := len(z) > 0 && (&z[0] == &x[0] || &z[0] == &y[0])
	var unreduced atomic.Bool
	err := h.For(len(z), vectorGrain, func(a *field.Arena, start, end int) {
		for ; start < end; start += piece {
			n := min(piece, end-start)
			z, x, y := z[start:][:n], x[start:][:n], y[start:][:n]
			if h.IFMA && n == piece {
				mulLanes(a, lanes, z, x, y)
			} else {
				f.mul(z, x, y)
			}
			if inPlace {
				continue
			}
			if !lanes.Canonical(mem.Cast[uint64](x)) || !lanes.Canonical(mem.Cast[uint64](y)) {
				unreduced.Store(true)
			}
		}
	})
	if unreduced.Load() {
		return ErrUnreduced
	}
	return err
}

// mulLanes converts only one operand, as the product is linear in the other.
func mulLanes[E any](a *field.Arena, lanes *field.Field, z, x, y []E) {
	defer a.Release(a.Mark())
	size := lanes.Words()
	u, v := field.From(a, lanes, x), a.Vec(lanes, len(y)/field.Lanes)
	v.LoadScaled(mem.Cast[uint64](y), field.Lanes*size, size)
	v.Mul(v, u)
	v.StoreScaled(mem.Cast[uint64](z), field.Lanes*size, size)
}

// Invert sets z, which may be x, to the inverses of x, with zero for zero.
func (f *Field[E]) Invert(h field.Host, z, x []E) error {
	return h.For(len(z), vectorGrain, func(a *field.Arena, start, end int) {
		if !h.IFMA || end-start < 4*field.Lanes {
			copy(z[start:end], f.invert(x[start:end]))
			return
		}
		v := field.From(a, field.Of[E](true), x[start:end])
		v.Invert(a, v)
		field.To(z[start:end], v)
	})
}

// FFT takes a power of two of coefficients, at most 2^MaxFFT, to the polynomial's
// values in bit-reversed order, or back.
func (f *Field[E]) FFT(h field.Host, x []E, inverse, coset bool) error {
	if err := h.Err(); err != nil || len(x) == 1 {
		return err
	}
	lanes := field.ForTransform[E](h)
	if lanes == nil || len(x) < field.MinFFT {
		defer h.Reserve(4 * len(mem.Cast[byte](x)))() // gnark-crypto's twiddles and cosets, each way
		cached(&f.plans, planKey{n: len(x)}, func() gnarkFFT[E] { return f.domain(len(x)) })(x, inverse, coset, gnarkTasks(h, len(x)))
		return nil
	}
	return cached(&f.plans, planKey{len(x), lanes, inverse, coset}, func() *field.Transform {
		root, shift := f.roots(len(x))
		if !coset {
			shift = big.NewInt(1)
		}
		return field.NewTransform(lanes, len(x), root, shift, inverse)
	}).Run(h, mem.Cast[uint64](x))
}

// gnarkTasks returns how many goroutines gnark-crypto's FFT may start. More than
// the threads balance a large one better, but would exceed a limit below GOMAXPROCS.
func gnarkTasks(h field.Host, n int) int {
	if n >= 1<<16 && h.Threads > 1 && h.Threads >= runtime.GOMAXPROCS(0) {
		return 4 * h.Threads
	}
	return h.Threads
}

type planKey struct {
	n              int
	lanes          *field.Field // nil for gnark-crypto's
	inverse, coset bool
}

// planCache keeps the plans of transforms. Ours grow as the root of their size.
// gnark-crypto's grow with it, so of its large ones only the last few stay.
type planCache struct {
	sync.Mutex
	plans map[planKey]func() any
	large []planKey
}

func cached[T any](c *planCache, key planKey, build func() T) T {
	const largeSize, largeKept = 1 << 16, 3
	c.Lock()
	plan := c.plans[key]
	if plan == nil {
		plan = sync.OnceValue(func() any { return build() })
		if c.plans == nil {
			c.plans = map[planKey]func() any{}
		}
		c.plans[key] = plan
		if key.lanes == nil && key.n > largeSize {
			c.large = append(c.large, key)
			if len(c.large) > largeKept {
				delete(c.plans, c.large[0])
				c.large = c.large[1:]
			}
		}
	}
	c.Unlock()
	return plan().(T)
}
