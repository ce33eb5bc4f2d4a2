package ckks

import (
	"cmp"
	"fmt"
	"math"
	"math/cmplx"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/internal/entropy"
	"github.com/kiln/kiln/tensor"
)

// element is a ciphertext or a plaintext: [polynomials, level+1, n] values.
// What describes it is valid even if its tensor carries an error.
type element struct {
	t                      *tensor.Tensor
	polys, level, logSlots int
	scale                  rlwe.Scale
	contents               contents
}

// Ciphertext is an encrypted vector on a session's device. It never changes, and
// belongs to the scope of the evaluator that made it.
type Ciphertext struct {
	element
	keys    *Keys
	vouched bool // it is as it arrived, and whoever made it answers for its not having overflowed
}

var errNoCiphertext = fmt.Errorf("got no ciphertext: %w", tensor.ErrArgument)

// Level returns how many more times the ciphertext can be rescaled.
func (x *Ciphertext) Level() int { return x.level }

// Scale returns the factor by which its values are held.
func (x *Ciphertext) Scale() float64 { return x.scale.Float64() }

// Degree returns 1, or 2 for a product that has not been relinearised.
func (x *Ciphertext) Degree() int { return x.polys - 1 }

// Close gives the ciphertext's memory back for reuse. It does nothing on nil.
func (x *Ciphertext) Close() {
	if x != nil {
		x.t.Close()
	}
}

// Export returns a copy as lattigo's ciphertext.
func (x *Ciphertext) Export() (*rlwe.Ciphertext, error) {
	if x == nil || x.keys == nil {
		return nil, named("Export", errNoCiphertext)
	}
	words, err := tensor.ToSlice[uint64](x.t)
	if err != nil {
		return nil, err
	}
	out := lattigo.NewCiphertext(x.keys.params, x.Degree(), x.level)
	out.Scale, out.LogDimensions.Cols = rlwe.NewScale(&x.scale.Value), x.logSlots
	for _, poly := range out.Value {
		for _, limb := range poly.Coeffs {
			words = words[copy(limb, words):]
		}
	}
	return out, nil
}

// Import returns a copy of lattigo's ciphertext. That it is under the evaluator's
// keys and has not overflowed is taken on trust: lattigo's ciphertexts do not say.
// Every slot counts as a complex value of the caller's.
func (e *Evaluator) Import(x *rlwe.Ciphertext) (*Ciphertext, error) {
	y, err := e.run("Import", func(c *circuit) element {
		if x == nil || len(x.Value) < 2 || len(x.Value) > 3 {
			return c.refuse("got no ciphertext of degree 1 or 2: %w", tensor.ErrArgument)
		}
		return c.imported(x.Value, x.MetaData)
	})
	if err != nil {
		return nil, err
	}
	y.vouched = true
	return y, nil
}

// imported returns an element of whose contents nothing is known.
func (c *circuit) imported(polys []ring.Poly, meta *rlwe.MetaData) element {
	p, limbs := c.keys.params, len(polys[0].Coeffs)
	switch {
	case meta == nil || !meta.IsNTT || meta.IsMontgomery || !meta.IsBatched || meta.IsBitReversed:
		return c.refuse("want values in slots, in their natural order, and in NTT but not Montgomery form: %w", ErrParameters)
	case limbs < 1 || limbs > p.QCount() || meta.LogDimensions.Rows != 0 || meta.LogDimensions.Cols < 0 || meta.LogDimensions.Cols > p.LogMaxSlots():
		return c.refuse("got %d limbs and 2^%v slots, want 1 to %d and at most 2^%d: %w", limbs, meta.LogDimensions, p.QCount(), p.LogMaxSlots(), ErrMismatch)
	case meta.Scale.Mod != nil || meta.Scale.Value.IsInf() || meta.Scale.Cmp(rlwe.NewScale(1)) < 0 || !c.holds(limbs-1, meta.Scale):
		return c.refuse("got the scale %g, want a real one from 1 up that its level has room for: %w", meta.Scale.Float64(), ErrScale)
	}
	words := make([]uint64, 0, len(polys)*limbs*p.N())
	for _, poly := range polys {
		if err := checkPoly(poly, c.primes[:limbs], p.N()); err != nil {
			return c.refuse("%w", err)
		}
		for _, limb := range poly.Coeffs {
			words = append(words, limb...)
		}
	}
	return element{
		t: tensor.FromSlice(c.s, words, len(polys), limbs, p.N()), polys: len(polys), level: limbs - 1, logSlots: meta.LogDimensions.Cols,
		scale: rlwe.NewScale(&meta.Scale.Value), contents: uniform(unknownSlot(callerValue), p.MaxSlots(), true),
	}
}

// Encrypt returns values under the public key, at the top level. The slots after them hold 0.
// It fails with [ErrInsecure] unless the keys' parameters are known to give 128 bits of
// security, or the keys are from [Keys.AllowInsecure].
func (e *Evaluator) Encrypt(values []float64) (*Ciphertext, error) {
	return e.encrypt(complexes(values), false)
}

// EncryptComplex is [Evaluator.Encrypt] for complex values.
func (e *Evaluator) EncryptComplex(values []complex128) (*Ciphertext, error) {
	return e.encrypt(values, true)
}

func (e *Evaluator) encrypt(values []complex128, isComplex bool) (*Ciphertext, error) {
	return e.run("Encrypt", func(c *circuit) element {
		p := c.keys.params
		if err := c.keys.checkSecurity(); err != nil && !c.keys.insecure {
			return c.refuse("%w; Keys.AllowInsecure takes them", err)
		}
		plain, err := c.encode(values, p.MaxLevel(), p.DefaultScale())
		if err := cmp.Or(err, entropy.Check()); err != nil {
			return c.refuse("%w", err)
		}
		x, err := rlwe.NewEncryptor(p, c.keys.public).EncryptNew(plain)
		if err != nil {
			return c.refuse("%w", err)
		}
		y := c.imported(x.Value, x.MetaData)
		y.contents = contentsOf(values, p.MaxSlots(), isComplex)
		return y
	})
}

// Plaintext is an encoded vector on a session's device. It serves at every level.
type Plaintext struct {
	element
	ring string
}

// Close gives the plaintext's memory back for reuse. It does nothing on nil.
func (p *Plaintext) Close() {
	if p != nil {
		p.t.Close()
	}
}

// Encode returns values as a plaintext, with the default scale. The slots after them hold 0.
func (e *Evaluator) Encode(values []float64) (*Plaintext, error) {
	return e.plaintextOf(complexes(values), false)
}

// EncodeComplex is [Evaluator.Encode] for complex values.
func (e *Evaluator) EncodeComplex(values []complex128) (*Plaintext, error) {
	return e.plaintextOf(values, true)
}

func (e *Evaluator) plaintextOf(values []complex128, isComplex bool) (*Plaintext, error) {
	return plaintext(e.run("Encode", func(c *circuit) element {
		p := c.keys.params
		y := c.encoded(values, p.MaxLevel(), p.DefaultScale())
		y.contents = contentsOf(values, p.MaxSlots(), isComplex)
		return y
	}))
}

// ImportPlaintext returns a copy of lattigo's plaintext.
func (e *Evaluator) ImportPlaintext(p *rlwe.Plaintext) (*Plaintext, error) {
	return plaintext(e.run("ImportPlaintext", func(c *circuit) element {
		if p == nil {
			return c.refuse("got no plaintext: %w", tensor.ErrArgument)
		}
		y := c.imported([]ring.Poly{p.Value}, p.MetaData)
		if c.err != nil {
			return y
		}
		values := make([]complex128, p.Slots())
		if err := c.encoder.Decode(p, values); err != nil {
			return c.refuse("%w", err)
		}
		slots := c.keys.params.MaxSlots()
		y.contents = contentsOf(slices.Repeat(values, slots/len(values)), slots, true)
		return y
	}))
}

func plaintext(x *Ciphertext, err error) (*Plaintext, error) {
	if err != nil {
		return nil, err
	}
	return &Plaintext{x.element, x.keys.ring}, nil
}

// plain returns p's element, if it is for these parameters.
func (c *circuit) plain(p *Plaintext) element {
	switch {
	case p == nil || p.t == nil:
		return c.refuse("got no plaintext: %w", tensor.ErrArgument)
	case p.ring != c.keys.ring:
		return c.refuse("got a plaintext for other primes: %w", ErrMismatch)
	}
	return p.element
}

func (c *circuit) encoded(values []complex128, level int, scale rlwe.Scale) element {
	plain, err := c.encode(values, level, scale)
	if err != nil {
		return c.refuse("%w", err)
	}
	return c.imported([]ring.Poly{plain.Value}, plain.MetaData)
}

func (e *Evaluator) encode(values []complex128, level int, scale rlwe.Scale) (*rlwe.Plaintext, error) {
	p := e.keys.params
	if len(values) > p.MaxSlots() {
		return nil, fmt.Errorf("got %d values, want at most the %d slots: %w", len(values), p.MaxSlots(), ErrRange)
	}
	if err := e.checkValues(values, level, scale); err != nil {
		return nil, err
	}
	plain, all := lattigo.NewPlaintext(p, level), make([]complex128, p.MaxSlots())
	plain.Scale = scale
	copy(all, values)
	return plain, cmp.Or(wideEncoder(p, all), e.encoder).Encode(all, plain)
}

func (e *Evaluator) checkValues(values []complex128, level int, scale rlwe.Scale) error {
	limit := math.Exp2(min(e.logModuli[level], 1000) - 1 - scale.Log2())
	for i, v := range values {
		if !(cmplx.Abs(v) < limit) {
			return fmt.Errorf("value %d is %v, want a magnitude below %.3g: %w", i, v, limit, ErrRange)
		}
	}
	return nil
}

// wideEncoder returns an encoder with more bits than float64 if values are so large
// that its FFT would spread their rounding errors over the other slots, and otherwise nil.
func wideEncoder(p Parameters, values []complex128) *lattigo.Encoder {
	const largest, spareBits = 0x1p28, 64 // float64 then errs by about 2^-25
	squares := 0.0
	for _, v := range values {
		squares += real(v)*real(v) + imag(v)*imag(v)
	}
	typical := math.Sqrt(squares / float64(len(values)))
	if !(typical > largest) || math.IsInf(typical, 1) {
		return nil
	}
	return lattigo.NewEncoder(p, uint(math.Log2(typical))+spareBits)
}

func complexes(values []float64) []complex128 {
	out := make([]complex128, len(values))
	for i, v := range values {
		out[i] = complex(v, 0)
	}
	return out
}
