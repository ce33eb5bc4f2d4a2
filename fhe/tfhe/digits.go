package tfhe

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/internal/torus"
)

// MaxDigit is the greatest value in [Digits].
const MaxDigit = 15

// Digits is a list of encrypted values from 0 to [MaxDigit], under [Integers].
// Each carries a public limit on its value.
type Digits struct {
	rows
	limits []uint8
}

// Table is a function from digits to digits: its result for each.
type Table [MaxDigit + 1]uint8

// Term is a multiple of each of some digits.
type Term struct {
	Weight int
	Digits *Digits
}

// EncryptDigits encrypts up to [MaxLen] values from 0 to limit. The limit is not
// secret: it lets [Evaluator.BootstrapSum] see that a sum fits.
func (k *SecretKey) EncryptDigits(limit uint8, values ...uint8) (*Digits, error) {
	return encryptDigits(k, limit, values)
}

// EncryptDigits is [SecretKey.EncryptDigits] without the secret.
func (k *PublicKey) EncryptDigits(limit uint8, values ...uint8) (*Digits, error) {
	return encryptDigits(k, limit, values)
}

func encryptDigits(key encrypter, limit uint8, values []uint8) (*Digits, error) {
	if err := key.keySet().wantDigits(); err != nil {
		return nil, named("EncryptDigits", err)
	}
	if limit > MaxDigit {
		return nil, named("EncryptDigits", fmt.Errorf("got the limit %d, want at most %d: %w", limit, MaxDigit, ErrRange))
	}
	messages := make([]int, len(values))
	for i, v := range values {
		if messages[i] = int(v); v > limit {
			return nil, named("EncryptDigits", fmt.Errorf("value %d is above the limit %d: %w", i, limit, ErrRange))
		}
	}
	x, err := encrypt(key, messages)
	if err != nil {
		return nil, named("EncryptDigits", err)
	}
	return &Digits{x, slices.Repeat([]uint8{limit}, len(values))}, nil
}

// DecryptDigits returns the values in x.
func (k *SecretKey) DecryptDigits(x *Digits) ([]uint8, error) {
	values, err := k.digits(orZero(x).rows, func(i int) uint8 { return x.limits[i] })
	return values, named("DecryptDigits", err)
}

func (k *SecretKey) digits(x rows, limit func(i int) uint8) ([]uint8, error) {
	phases, err := decrypt(k, x)
	if err != nil {
		return nil, err
	}
	values := make([]uint8, len(phases))
	for i, phase := range phases {
		if values[i] = uint8(torus.Top(phase, torus.UnitBits)); values[i] > limit(i) {
			return nil, fmt.Errorf("digit %d decrypts to more than its limit, so the ciphertext is damaged: %w", i, ErrFormat)
		}
	}
	return values, nil
}

// Len returns the number of digits.
func (x *Digits) Len() int { return orZero(x).len() }

// Pick returns the digits at some indices, which may repeat.
func (x *Digits) Pick(indices ...int) (*Digits, error) {
	picked, err := orZero(x).pick(indices)
	if err != nil {
		return nil, named("Pick", err)
	}
	y := &Digits{rows: picked}
	for _, i := range indices {
		y.limits = append(y.limits, x.limits[i])
	}
	return y, nil
}

// Append returns x followed by more, and leaves x as it is.
func (x *Digits) Append(more ...*Digits) (*Digits, error) {
	var parts []rows
	var limits []uint8
	for _, y := range append([]*Digits{x}, more...) {
		parts, limits = append(parts, orZero(y).rows), append(limits, orZero(y).limits...)
	}
	joined, err := join(parts[0].identity, parts...)
	if err != nil {
		return nil, named("Append", err)
	}
	return &Digits{joined, limits}, nil
}

// Bootstrap looks each digit up in a table, as one batch of programmable
// bootstraps. There is one table for all, or one for each.
func (e *Evaluator) Bootstrap(x *Digits, tables ...Table) (*Digits, error) {
	y, err := e.bootstrapSum([]Term{{1, x}}, 0, tables)
	return y, named("Bootstrap", err)
}

// BootstrapSum is [Evaluator.Bootstrap] of constant + Σ Weight·Digits, place by
// place, at no more cost. So any function of two 2-bit values is a table of 4x + y.
//
// The error is [ErrRange] if the digits' limits let a sum leave 0 to 15, or if the
// squares of its weights add up to more than 25, which is too much noise. Weights
// on equal ciphertexts are added before they are squared.
func (e *Evaluator) BootstrapSum(terms []Term, constant int, tables ...Table) (*Digits, error) {
	y, err := e.bootstrapSum(terms, constant, tables)
	return y, named("BootstrapSum", err)
}

func (e *Evaluator) bootstrapSum(terms []Term, constant int, tables []Table) (*Digits, error) {
	if len(terms) == 0 {
		return nil, errEmpty
	}
	if constant < 0 || constant > MaxDigit {
		return nil, fmt.Errorf("got the constant %d, want 0 to %d: %w", constant, MaxDigit, ErrRange)
	}
	c := newCircuit()
	sums := slices.Repeat([]value{number(constant)}, terms[0].Digits.Len())
	for _, t := range terms {
		if err := sameLen(e.keySet(), orZero(terms[0].Digits).rows, orZero(t.Digits).rows); err != nil {
			return nil, err
		}
		if t.Weight < -maxNorm || t.Weight > maxNorm {
			return nil, fmt.Errorf("got the weight %d, want %d to %d: %w", t.Weight, -maxNorm, maxNorm, ErrRange)
		}
		for i := range sums {
			sums[i] = sums[i].plus(t.Weight, c.input(t.Digits.rows, i, 0, int(t.Digits.limits[i])))
		}
	}
	if len(tables) != 1 && len(tables) != len(sums) {
		return nil, fmt.Errorf("got %d tables, want 1 or one for each of %d digits: %w", len(tables), len(sums), ErrMismatch)
	}
	if i := slices.IndexFunc(tables, func(t Table) bool { return slices.Max(t[:]) > MaxDigit }); i >= 0 {
		return nil, fmt.Errorf("table %d is %v, want entries of at most %d: %w", i, tables[i], MaxDigit, ErrRange)
	}
	outputs, limits := make([]value, len(sums)), make([]uint8, len(sums))
	for i, s := range sums {
		if s.noise() > maxNoise {
			return nil, fmt.Errorf("the squares of a sum's weights add up to %d, want at most %d to keep its noise safe: %w", s.noise(), maxNoise, ErrRange)
		}
		if s.least < 0 || s.most > MaxDigit {
			return nil, fmt.Errorf("a sum could be anything from %d to %d, want 0 to %d: %w", s.least, s.most, MaxDigit, ErrRange)
		}
		outputs[i] = c.bootstrap(func(v int) int { return int(tables[i%len(tables)][v]) }, s)
		limits[i] = uint8(outputs[i].most)
	}
	y, err := e.run(c, outputs)
	if err != nil {
		return nil, err
	}
	return &Digits{y, limits}, nil
}
