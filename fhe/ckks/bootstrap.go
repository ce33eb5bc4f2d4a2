package ckks

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/dft"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/mod1"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/utils/bignum"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// bootstrapLimit bounds the mean magnitude of the slots. A bootstrap takes a sine
// for its argument, so its error grows as the cube of that.
const bootstrapLimit = 2

// Bootstrap returns x's values at the top level and the default scale, with an added error.
// It needs the keys from [GenerateBootstrapKeys] or [Keys.WithBootstrap], and takes x at any level.
//
// The error is least for values between -1 and 1. It fails with [ErrOverflow] unless the
// slots' mean magnitude is known to be at most 2; see [Evaluator.AssumeBound].
func (e *Evaluator) Bootstrap(x *Ciphertext) (*Ciphertext, error) {
	return e.run("Bootstrap", func(c *circuit) element {
		if bound := x.contents.meanMagnitude(); c.bootstrapper != nil && bound > bootstrapLimit {
			return c.refuse("a bootstrap holds magnitudes up to %d, and these may reach %.3g; scale them down, or give AssumeBound a limit that you know: %w",
				bootstrapLimit, bound, ErrOverflow)
		}
		return c.bootstrap(x.element)
	}, x)
}

var errNoBootstrap = fmt.Errorf("the key set has no bootstrap keys, which GenerateBootstrapKeys makes: %w", ErrMissingKey)

// bootstrapper is the keys and constants of a bootstrap, on a device. It follows
// Bossuat, Troncoso-Pastoriza and Hubaux (2022).
//
// A ciphertext at level 0 is read modulo all the primes, which adds a small multiple of the first
// prime q to each coefficient. The coefficients go to the slots, lose that multiple there, and come back.
type bootstrapper struct {
	*loaded              // with all the primes
	toSparse, fromSparse *tensor.Tensor
	logSlots             int
	reduction            mod1.Parameters
	cosine, arcsine      []float64
	lift                 uint64        // multiplies the raised ciphertext, which takes q to about the reduction's scale
	toSlots, toCoeffs    [][]transform // by level
}

func newBootstrapper(scope *tensor.Session, inPlace bool, keys *bootstrapKeys) (*bootstrapper, error) {
	params := keys.params
	p := params.BootstrappingParameters
	b := &bootstrapper{loaded: &loaded{scope: scope, inPlace: inPlace}, logSlots: params.LogMaxSlots()}
	ephemeral, ephemeralErr := keys.ephemeral()
	var err error
	b.reduction, err = mod1.NewParametersFromLiteral(p, params.Mod1ParametersLiteral)
	if err := cmp.Or(err, ephemeralErr, b.load(&Keys{params: p, evaluation: keys.MemEvaluationKeySet})); err != nil {
		return nil, err
	}
	c := &circuit{Evaluator: Evaluator{scope, b.loaded}}
	if ephemeral != nil {
		b.toSparse, b.fromSparse = ephemeral[0].tensor(scope, inPlace), ephemeral[1].tensor(scope, inPlace)
		c.err = cmp.Or(b.toSparse.Err(), b.fromSparse.Err())
	}
	b.cosine, b.arcsine = coefficientsOf(&b.reduction.Mod1Poly), coefficientsOf(b.reduction.Mod1InvPoly)
	q, scale := float64(b.primes[0]), b.reduction.ScalingFactor().Float64()
	b.lift = uint64(max(1, math.Round(scale/q)))
	// The slots get half of each coefficient over q·K, and the sum with their conjugates doubles that.
	b.toSlots = c.newDFT(params.CoeffsToSlotsParameters, b.slotScale().Float64()/(float64(b.lift)*q*b.reduction.K*math.Exp2(float64(b.logSlots+1))))
	b.toCoeffs = c.newDFT(params.SlotsToCoeffsParameters, p.DefaultScale().Float64()*b.reduction.MessageRatio()/scale)
	return b, c.err
}

// slotScale is the greatest that Chebyshev's polynomials keep. The rounding of the second is most of a bootstrap's error.
func (b *bootstrapper) slotScale() rlwe.Scale {
	return b.reduction.ScalingFactor().Mul(rlwe.NewScale(2))
}

func coefficientsOf(p *bignum.Polynomial) (coefficients []float64) {
	if p == nil {
		return nil
	}
	coefficients = make([]float64, len(p.Coeffs))
	for k, c := range p.Coeffs {
		if c != nil {
			coefficients[k], _ = c[0].Float64()
		}
	}
	return trimmed(coefficients)
}

// newDFT encodes a transform that also multiplies by gain, and that keeps the scale.
func (c *circuit) newDFT(d dft.MatrixLiteral, gain float64) (levels [][]transform) {
	slots := c.keys.params.MaxSlots()
	factors := dftFactors(d, slots)
	gain = math.Pow(gain, 1/float64(len(factors)))
	for i, count := range d.Levels {
		level := d.LevelQ - i
		scale := rlwe.NewScale(math.Pow(float64(c.primes[level]), 1/float64(count)))
		var sharing []transform
		for _, m := range factors[:count] {
			sharing = append(sharing, c.newTransform(m, gain, min(2<<d.LogSlots, slots), d.LogBSGSRatio, level, scale))
		}
		levels, factors = append(levels, sharing), factors[count:]
	}
	return levels
}

// bootstrap takes the size of x's values on trust.
func (c *circuit) bootstrap(x element) element {
	b := c.bootstrapper
	switch {
	case b == nil:
		return c.refuse("%w", errNoBootstrap)
	case x.logSlots > b.logSlots:
		return c.refuse("got a ciphertext of %d slots, and the bootstrap keys are for %d: %w", 1<<x.logSlots, 1<<b.logSlots, ErrMismatch)
	}
	given := x.contents
	x.contents = contents{}
	x = c.step(c.loaded, func(c *circuit) element { return c.linear(x) })
	y := c.step(b.loaded, func(c *circuit) element {
		bottom := b.scaleDown(c, x)
		z := b.dft(c, b.toSlots, c.step(b.loaded, func(c *circuit) element { return b.raise(c, bottom) }), false)
		return b.dft(c, b.toCoeffs, b.reduceParts(c, z, bottom.scale), true)
	})
	y.scale, y.logSlots, y.contents = c.keys.params.DefaultScale(), x.logSlots, given
	return y
}

// scaleDown takes x to level 0, and to a scale near q over the message ratio.
func (b *bootstrapper) scaleDown(c *circuit, x element) element {
	room := rlwe.NewScale(1 / b.reduction.MessageRatio()).Div(x.scale)
	for level := range x.level + 1 {
		if room = room.Mul(c.prime(level)); room.Float64() < 0.5 {
			continue
		}
		y := c.combine(level, x.scale.Mul(rlwe.NewScale(rounded(1, room))), 0, term{x, 1})
		for range level {
			y = c.rescale(y)
		}
		return y
	}
	return c.refuse("level %d has %.0f bits, too few to bootstrap the scale 2^%.0f: %w", x.level, c.logModuli[x.level], x.scale.Log2(), ErrScale)
}

// raise takes x from level 0 to the top. From here on, the scale is [bootstrapper.slotScale].
func (b *bootstrapper) raise(c *circuit, x element) element {
	p, first := c.keys.params, c.primes[:1]
	if b.toSparse != nil {
		x.t = c.apply(rns.KeySwitch, 0, tensor.Attrs{"special": c.special[:1]}, x.t, b.toSparse)
	}
	x.t = c.s.Apply(rns.InverseNTT, tensor.Attrs{"moduli": first}, x.t)
	x.t = c.s.Apply(rns.ConvertBasis, tensor.Attrs{"moduli": first, "to": c.primes}, x.t)
	x.t = c.s.Apply(rns.NTT, tensor.Attrs{"moduli": c.primes}, x.t)
	x.level, x.scale = p.MaxLevel(), b.slotScale()
	if b.lift > 1 {
		x.t = c.apply(rns.Combine, x.level, tensor.Attrs{"weights": fmt.Sprint(b.lift)}, x.t)
	}
	if b.fromSparse != nil {
		x.t = c.apply(rns.KeySwitch, x.level, tensor.Attrs{"special": c.special}, x.t, b.fromSparse)
	}
	slots := 1 << b.logSlots
	if repeats := p.MaxSlots() / slots; repeats > 1 { // the mean of the repeats clears the coefficients that hold no message
		inverse := new(big.Int).ModInverse(big.NewInt(int64(repeats)), p.RingQ().Modulus())
		x.t = c.apply(rns.Combine, x.level, tensor.Attrs{"weights": inverse.String()}, x.t)
		x = c.innerSum(x, slots, repeats)
	}
	return x
}

// dft leaves the last rescaling to the caller, unless it is asked to finish.
func (b *bootstrapper) dft(c *circuit, levels [][]transform, x element, finish bool) element {
	for i, sharing := range levels {
		for k, t := range sharing {
			rescale := k == len(sharing)-1 && (finish || i < len(levels)-1)
			y := c.transformed(t, x, rescale)
			x.t.Close()
			x = y
		}
	}
	return x
}

// reduceParts reduces the real and the imaginary parts of z, which awaits a rescaling. That
// comes after the conjugation, whose noise it removes. The message had a scale at level 0.
func (b *bootstrapper) reduceParts(c *circuit, z element, scale rlwe.Scale) element {
	conjugate := c.substitute(z, c.keys.params.GaloisElementForComplexConjugation(), nil)
	reals, imaginaries := []term{{z, 1}, {conjugate, 1}}, []term{{z, -1i}, {conjugate, 1i}}
	reduce := func(terms []term) element {
		return c.step(b.loaded, func(c *circuit) element { return b.reduce(c, terms, scale) })
	}
	if slots := 1 << b.logSlots; slots < c.keys.params.MaxSlots() {
		return reduce(append(reals, term{c.rotate(c.combine(z.level, z.scale, 0, imaginaries...), slots, nil), 1}))
	}
	x, y := reduce(reals), reduce(imaginaries)
	return c.combine(x.level, x.scale, 0, term{x, 1}, term{y, 1i})
}

// reduce takes a sum, each of whose slots is (I + m·scale/q)/K for an integer I, to m at
// the reduction's scale over the message ratio. Choosing the scales on the way makes that exact.
func (b *bootstrapper) reduce(c *circuit, terms []term, scale rlwe.Scale) element {
	r, offset := b.reduction, 0.0
	if r.Mod1Type != mod1.SinContinuous { // a cosine is the sine, a quarter of a turn later
		offset = -0.25 / r.K
	}
	x := c.rescale(c.combine(terms[0].level, terms[0].scale, complex(offset, 0), terms...))
	result := r.ScalingFactor().Div(rlwe.NewScale(r.MessageRatio()))
	// lattigo's polynomials give m·scale over the power of two that is nearest to q.
	last := result.Mul(rlwe.NewScale(math.Exp2(math.Round(math.Log2(float64(c.primes[0])))))).Div(scale)
	target, two := last, rlwe.NewScale(2)
	if b.arcsine != nil {
		target = r.ScalingFactor()
	}
	lowest := x.level - bits.Len(uint(len(b.cosine)-1)) - r.DoubleAngle
	for i := range r.DoubleAngle { // from the last squaring back
		target = target.Mul(two).Mul(c.prime(max(lowest, 0) + 1 + i))
		target.Value = *new(big.Float).Sqrt(&target.Value)
	}
	x = c.polynomial(x, b.cosine, true, target)
	for i, amplitude := 0, r.Sqrt2Pi; i < r.DoubleAngle; i++ { // cos 2a = 2·cos²a - 1
		amplitude *= amplitude
		x = c.finish(c.product(x, x))
		x.scale = x.scale.Div(two)
		x = c.combine(x.level, x.scale, complex(-amplitude, 0), term{x, 1})
	}
	if b.arcsine != nil {
		x = c.polynomial(x, b.arcsine, false, last)
	}
	if level := b.toCoeffs[0][0].level; x.level > level { // a polynomial's last coefficients were zeros
		x = c.combine(level, x.scale, 0, term{x, 1})
	}
	x.scale = result
	return x
}
