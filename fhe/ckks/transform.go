package ckks

import (
	"maps"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/tuneinsight/lattigo/v6/circuits/common/lintrans"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// transform is a matrix for one level, applied by double hoisting (Bossuat, Mouchet,
// Troncoso-Pastoriza and Hubaux, 2021). Its rotations are left raised: undivided by
// P, the product of the special primes. So its diagonals have limbs for those too.
type transform struct {
	level  int
	scale  rlwe.Scale
	babies []int
	giants []giantStep
}

// giantStep is the diagonals whose products are summed, and then rotated together.
type giantStep struct {
	steps     int
	babies    []int
	diagonals []*tensor.Tensor
}

func (l *loaded) raisedPrimes(level int) []uint64 {
	return slices.Concat(l.primes[:level+1], l.special)
}

// newTransform encodes gain·m, for vectors of some period. Its steps are those that lattigo makes keys for.
func (c *circuit) newTransform(m diagonals, gain float64, period, logRatio, level int, scale rlwe.Scale) transform {
	offsets := slices.Collect(maps.Keys(m))
	babiesOf, giants, babies := lintrans.BSGSIndex(offsets, period, lintrans.FindBestBSGSRatio(offsets, period, logRatio))
	t := transform{level: level, scale: scale, babies: babies}
	for _, steps := range giants {
		giant := giantStep{steps: steps, babies: babiesOf[steps]}
		for _, baby := range giant.babies {
			entries := m[steps+baby]
			values := make([]complex128, len(entries))
			for i, entry := range entries {
				values[(i+steps)&(len(values)-1)] = entry * complex(gain, 0)
			}
			var factors []uint64
			if baby == 0 { // no key switch has raised its vector
				factors = c.special
			}
			giant.diagonals = append(giant.diagonals, c.periodic(values, scale, c.raisedPrimes(level), factors))
		}
		t.giants = append(t.giants, giant)
	}
	return t
}

// periodic encodes one period of a vector, which it overwrites, times the product of some
// factors. The result is a short plaintext for [rns.Multiply].
func (c *circuit) periodic(values []complex128, scale rlwe.Scale, primes, factors []uint64) *tensor.Tensor {
	if c.err == nil {
		c.err = c.encoder.IFFT(values, bits.Len(uint(len(values)))-1)
	}
	if c.err != nil {
		return tensor.Failed(c.err)
	}
	n, by := 2*len(values), scale.Float64()
	words := make([]uint64, len(primes)*n)
	for j, p := range primes {
		limb := words[j*n:][:n]
		for i, v := range values {
			limb[i], limb[n/2+i] = residue(real(v)*by, p), residue(imag(v)*by, p)
		}
		if factor := ntt.Product(factors, -1, p); factor != 1 {
			for i, word := range limb {
				limb[i] = ntt.Mul(word, factor, p)
			}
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
	moduli, special := c.raisedPrimes(t.level), len(c.special)
	rotate := func(x, digits *tensor.Tensor, steps int) *tensor.Tensor {
		power := c.keys.params.GaloisElement(steps)
		return c.apply(rns.KeySwitch, t.level, tensor.Attrs{"special": c.special, "power": int(power), "raised": true}, x, c.switching[power], digits)
	}
	digits, rotated := c.apply(rns.Decompose, t.level, tensor.Attrs{"special": c.special}, x.t), map[int]*tensor.Tensor{}
	for _, baby := range t.babies {
		if baby == 0 {
			rotated[0] = c.s.Pad(x.t, []int{0, 0}, []int{special, 0}, tensor.PadOptions{})
		} else {
			rotated[baby] = rotate(x.t, digits, baby)
		}
	}
	digits.Close()
	sums := make([]*tensor.Tensor, len(t.giants))
	for i, giant := range t.giants {
		var pairs []*tensor.Tensor
		for k, baby := range giant.babies {
			pairs = append(pairs, rotated[baby], giant.diagonals[k])
		}
		if sums[i] = c.applyModulo(rns.Multiply, moduli, tensor.Attrs{}, pairs...); giant.steps != 0 {
			divided := c.applyModulo(rns.Rescale, moduli, tensor.Attrs{"divisors": special}, sums[i])
			sums[i].Close()
			sums[i] = rotate(divided, nil, giant.steps)
			divided.Close()
		}
	}
	y := x
	if y.scale = x.scale.Mul(t.scale); rescale {
		y = c.lowered(y)
	}
	sum := c.applyModulo(rns.Combine, moduli, tensor.Attrs{"weights": strings.Repeat("1,", len(sums)-1) + "1"}, sums...)
	y.t = c.applyModulo(rns.Rescale, moduli, tensor.Attrs{"divisors": special + x.level - y.level}, sum)
	return y
}
