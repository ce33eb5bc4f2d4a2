package rns

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/memo"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/tensor"
)

// conversion takes residues modulo some primes p, whose product is P, to others.
//
// With the shares y = x/(P/p) modulo p, the integer Σ y·(P/p) - v·P has the
// residues x for any v, and is least when v is the integer nearest to Σ y/p
// (Halevi, Polyakov and Shoup, 2019). Here that sum is in fixed point, so that
// every device finds the same v.
type conversion struct {
	from, to    []uint64
	bits        int            // in the greatest of from
	scales      []uint64       // take x to y
	reciprocals []ntt.Factor   // for [ntt.Limb.Wraps]
	weights     [][]ntt.Factor // for each of to, those of each y and of v
	// offsets is nil unless the multiplier has room to take v·p from the first y, which saves a term. So that it stays
	// positive that y also gains p for each of from, and this is what takes that away again, for each of to.
	offsets []uint64
}

// checkConversion reports an error if a sum over the shares could outgrow a GPU's words.
func checkConversion(from, to []uint64) error {
	if len(from) > MaxLimbs/2 && (slices.ContainsFunc(from, isOversize) || slices.ContainsFunc(to, isOversize)) {
		return fmt.Errorf("got a conversion from %d primes, want at most %d where any is above 2^%d: %w", len(from), MaxLimbs/2, ntt.MaxBits, ErrModulus)
	}
	return nil
}

func newConversion(from, to []uint64) *conversion {
	v := &conversion{from: from, to: to, bits: bits.Len64(slices.Max(from))}
	for i, p := range from {
		v.scales, v.reciprocals = append(v.scales, ntt.Invert(ntt.Product(from, i, p), p)), append(v.reciprocals, ntt.Reciprocal(p))
	}
	for _, q := range to {
		var weights []ntt.Factor
		for i := range from {
			weights = append(weights, ntt.NewFactor(ntt.Product(from, i, q), q))
		}
		v.weights = append(v.weights, append(weights, ntt.NewFactor((q-ntt.Product(from, -1, q))%q, q)))
	}
	const ifmaBits = 52
	room := uint64(math.MaxUint64)
	if v.bits <= ifmaBits {
		room = 1 << ifmaBits
	}
	if count := uint64(len(from)); from[0] <= room/(count+1) {
		for j, q := range to {
			v.offsets = append(v.offsets, ntt.Mul(count, v.weights[j][count].W, q))
		}
	}
	return v
}

// converted defines the conversion of one polynomial's coefficients.
func converted(x []uint64, from, to []uint64) []uint64 {
	n := len(x) / len(from)
	shares := make([]uint64, len(x))
	wraps := slices.Repeat([]uint64{1 << 56}, n)
	out := make([]uint64, len(to)*n)
	for s, p := range from {
		scale, reciprocal := ntt.Invert(ntt.Product(from, s, p), p), ntt.Reciprocal(p)
		for i := range n {
			shares[s*n+i] = ntt.Mul(x[s*n+i], scale, p)
			wraps[i] += shares[s*n+i] << reciprocal.Quotient >> 34 * reciprocal.W // y/p, in units of 2^-57
		}
	}
	for j, q := range to {
		for s := range len(from) + 1 {
			weight := ntt.Product(from, s, q)
			for i := range n {
				if s < len(from) {
					out[j*n+i] = (out[j*n+i] + ntt.Mul(shares[s*n+i], weight, q)) % q
				} else {
					out[j*n+i] = (out[j*n+i] + q - ntt.Mul(wraps[i]>>57, weight, q)) % q
				}
			}
		}
	}
	return out
}

// terms lists the rows of shares with their factors.
func terms(list []ntt.Term, shares []uint64, n int, factors []ntt.Factor) []ntt.Term {
	list = list[:len(factors)]
	for s, f := range factors {
		list[s] = ntt.Term{X: shares[s*n : (s+1)*n], Factor: f}
	}
	return list
}

// countWraps fills in v, the row of shares after the ys, from start up to end. list has room for a term each.
func (v *conversion) countWraps(l *ntt.Limb, shares []uint64, n, start, end int, list []ntt.Term) {
	wraps := shares[len(v.from)*n:][start:end]
	l.Wraps(wraps, terms(list, shares, n, v.reciprocals), start)
	if v.offsets != nil {
		first, count, p := shares[start:][:len(wraps)], uint64(len(v.from)), v.from[0]
		for i, w := range wraps {
			first[i] += (count - w) * p
		}
	}
}

// convert sets dst, from start up to end, to the coefficients modulo prime j of to, whose tables are l.
func (v *conversion) convert(l *ntt.Limb, dst, shares []uint64, j, start, end int, list []ntt.Term) {
	weights, constant := v.weights[j], uint64(0)
	if v.offsets != nil {
		weights, constant = weights[:len(v.from)], v.offsets[j]
	}
	l.Combine(dst[start:end], terms(list, shares, len(dst), weights), start, constant, v.bits)
}

var roots = memo.Cache[[2]uint64, uint64]{Limit: 1 << 14}

func rootOf(p uint64, n int) uint64 {
	return roots.Get([2]uint64{p, uint64(n)}, 1, func() uint64 { return ntt.Root(p, n) })
}

// workspace is one worker's lists, for sums of up to so many terms.
type workspace struct {
	rows  []uint64
	terms []ntt.Term
	pairs []ntt.Pair
}

// list returns some terms in the workspace's memory.
func (w workspace) list(terms ...ntt.Term) []ntt.Term { return append(w.terms[:0], terms...) }

func workspaces(c *tensor.Call, words, terms, pairs int) []workspace {
	const spare = 4 // entries, which keep the lists on separate cache lines
	all, apart := make([]workspace, c.Threads()), 0
	if words > 0 {
		apart = cpu.Apart[uint64](words)
	}
	rows := tensor.Scratch[uint64](c, c.Threads()*apart)
	for i := range all {
		all[i] = workspace{rows[i*apart:][:words], make([]ntt.Term, terms, terms+spare), make([]ntt.Pair, pairs, pairs+spare)}
	}
	return all
}
