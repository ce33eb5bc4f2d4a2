package ckks

import (
	"maps"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/tuneinsight/lattigo/v6/circuits/common/lintrans"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// transform is a matrix for one level, as [rns.LinearTransform] takes it.
type transform struct {
	level          int
	scale          rlwe.Scale
	giants, babies []uint64 // the Galois elements of each diagonal
	diagonals      []*tensor.Tensor
}

// newTransform encodes gain·m, for vectors of some period. Its steps are those that lattigo makes keys for.
func (c *circuit) newTransform(m diagonals, gain float64, period, logRatio, level int, scale rlwe.Scale) transform {
	p, offsets := c.keys.params, slices.Sorted(maps.Keys(m))
	t, babies := transform{level: level, scale: scale}, lintrans.FindBestBSGSRatio(offsets, period, logRatio)
	for _, offset := range offsets {
		giant, values := offset&-babies, make([]complex128, len(m[offset]))
		for i, entry := range m[offset] {
			values[(i+giant)&(len(values)-1)] = entry * complex(gain, 0)
		}
		t.giants, t.babies = append(t.giants, p.GaloisElement(giant)), append(t.babies, p.GaloisElement(offset-giant))
		t.diagonals = append(t.diagonals, c.periodic(values, scale, slices.Concat(c.primes[:level+1], c.special)))
	}
	return t
}

// periodic encodes one period of a vector, which it overwrites, as a short plaintext for [rns.Multiply].
func (c *circuit) periodic(values []complex128, scale rlwe.Scale, primes []uint64) *tensor.Tensor {
	if c.err == nil {
		c.err = c.encoder.IFFT(values, bits.Len(uint(len(values)))-1)
	}
	if c.err != nil {
		return tensor.Failed(c.err)
	}
	n, by := 2*len(values), scale.Float64()
	c.spare = slices.Grow(c.spare[:0], len(primes)*n)
	words := c.spare[:len(primes)*n]
	for j, p := range primes {
		limb := words[j*n:][:n]
		for i, v := range values {
			limb[i], limb[n/2+i] = residue(real(v)*by, p), residue(imag(v)*by, p)
		}
	}
	coefficients := tensor.Wrap(c.s, words, 1, len(primes), n)
	defer coefficients.Close()
	t := c.s.Apply(rns.NTT, tensor.Attrs{"moduli": primes}, coefficients)
	c.err = t.Err()
	return t
}

// residue returns the integer nearest to a finite x, modulo p.
func residue(x float64, p uint64) uint64 {
	if math.Abs(x) < 0x1p62 {
		r := int64(math.Round(x)) % int64(p)
		return uint64(r + r>>63&int64(p))
	}
	whole, _ := big.NewFloat(x).Int(nil)
	return whole.Mod(whole, new(big.Int).SetUint64(p)).Uint64()
}

// transformed returns t·x, and rescales it in the same rounding if asked.
func (c *circuit) transformed(t transform, x element, rescale bool) element {
	attrs := tensor.Attrs{"special": c.special, "giants": t.giants, "babies": t.babies, "rescale": rescale}
	inputs := append([]*tensor.Tensor{x.t}, t.diagonals...)
	for _, power := range rns.KeyPowers(t.giants, t.babies) {
		inputs = append(inputs, c.switching[power])
	}
	y := x
	if y.scale = x.scale.Mul(t.scale); rescale {
		y = c.lowered(y)
	}
	y.t = c.apply(rns.LinearTransform, t.level, attrs, inputs...)
	return y
}
