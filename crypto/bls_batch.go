package crypto

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/crypto/internal/curve"
	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/entropy"
	"github.com/kiln/kiln/internal/fault"
)

// blsBatch is the well-formed entries of a batch, in order of their messages.
type blsBatch struct {
	c          *Crypto
	index      []int // in the caller's batch
	message    []int // in hashes
	hashes     []bls12381.G2Affine
	keys       []bls12381.G1Affine // times their weights
	signatures []bls12381.G2Affine
	weights    []fr.Element
	few        int // entries, which are sooner checked one by one than halved
	suspect    []bool
}

// verifyBatch checks each signature of a message against its key.
func (c *Crypto) verifyBatch(signatures, messages [][]byte, tag string, keys batchKeys) error {
	if len(signatures) == 0 {
		return errEmptyBatch
	}
	distinct, places := distinctValues(messages, func(m []byte) string { return string(m) })
	d, err := c.decodeBatch(signatures, distinct, tag, keys)
	if err != nil {
		return err
	}
	b, causes := blsBatch{c: c, hashes: d.hashes}, d.signatureCauses
	for i := range causes {
		causes[i] = cmp.Or(fault.About("public key", d.keyCauses[i]), fault.About("signature", causes[i]))
		if causes[i] == nil {
			b.index = append(b.index, i)
		}
	}
	if len(b.index) == 0 {
		return batchError(causes)
	}
	slices.SortStableFunc(b.index, func(i, j int) int { return places[i] - places[j] })
	for _, i := range b.index {
		b.message, b.keys, b.signatures = append(b.message, places[i]), append(b.keys, d.keys[i]), append(b.signatures, d.signatures[i])
		if d.weights != nil {
			b.weights = append(b.weights, fr.NewElement(d.weights[i]))
		}
	}
	if err := b.applyWeights(); err != nil {
		return err
	}
	value, err := b.value(0, len(b.index))
	if err != nil {
		return err
	}
	if err := b.findInvalid(causes, &value); err != nil {
		return err
	}
	return batchError(causes)
}

// distinctValues returns the values without repeats, and the place there of each.
func distinctValues[V any, K comparable](values []V, key func(V) K) (distinct []V, places []int) {
	seen, places := make(map[K]int, len(values)), make([]int, len(values))
	for i, v := range values {
		k := key(v)
		place, ok := seen[k]
		if !ok {
			place, seen[k], distinct = len(distinct), len(distinct), append(distinct, v)
		}
		places[i] = place
	}
	return distinct, places
}

// together runs independent steps: side by side if each is too small to keep the
// threads busy, and otherwise in turn.
func (c *Crypto) together(small bool, steps ...func() error) error {
	grain := len(steps)
	if small {
		grain = 1
	}
	failures, err := c.forEach(len(steps), grain, func(i int) error { return steps[i]() })
	return cmp.Or(err, cmp.Or(failures...))
}

// randomWeights returns n secret numbers from 1 to 2⁶⁴ − 1.
func randomWeights(n int) ([]uint64, error) {
	seed, err := entropy.Seed()
	if err != nil {
		return nil, err
	}
	r, weights := rand.New(rand.NewChaCha8(seed)), make([]uint64, n)
	for i := range weights {
		weights[i] = 1 + r.Uint64N(math.MaxUint64)
	}
	return weights, nil
}

// applyWeights makes sure that the errors of several entries cannot cancel, unless that is done.
func (b *blsBatch) applyWeights() error {
	if len(b.index) == 1 || b.weights != nil {
		return nil
	}
	weights, err := randomWeights(len(b.index))
	if err != nil {
		return err
	}
	for _, w := range weights {
		b.weights = append(b.weights, fr.NewElement(w))
	}
	b.keys, err = scalarMul(b.c, b.keys, weights)
	return err
}

// value returns the product, over a range of entries, of
// (e(key, hash) / e(generator, signature))^weight. A valid entry's factor is 1.
func (b *blsBatch) value(from, to int) (value bls12381.GT, err error) {
	signature := b.signatures[from]
	if b.weights != nil {
		signature, err = msm(b.c, curve.BLSG2, b.signatures[from:to], b.weights[from:to])
		if err != nil {
			return value, err
		}
	}
	// The keys of one message share a pairing.
	var ends []int
	var hashes []bls12381.G2Affine
	for i := from; i < to; i++ {
		if i+1 == to || b.message[i+1] != b.message[i] {
			ends, hashes = append(ends, i+1-from), append(hashes, b.hashes[b.message[i]])
		}
	}
	keys, err := sumLists(b.c, curve.BLSG1, b.keys[from:to], ends)
	if err != nil {
		return value, err
	}
	return b.c.signedPairing(keys, hashes, signature)
}

// signedPairing returns the product of e(keys[i], hashes[i]), over e(generator, signature).
func (c *Crypto) signedPairing(keys []bls12381.G1Affine, hashes []bls12381.G2Affine, signature bls12381.G2Affine) (bls12381.GT, error) {
	generator := curve.BLSG1.Generator()
	return pairing(c, append(keys, *generator.Neg(&generator)), append(hashes, signature))
}

// findInvalid records the invalid entries, given the value of the whole batch.
func (b *blsBatch) findInvalid(causes []error, value *bls12381.GT) error {
	if value.IsOne() {
		return nil
	}
	n := len(b.index)
	b.few, b.suspect = 1, make([]bool, n)
	if err := b.c.onHost(func(h field.Host) error {
		if h.IFMA {
			b.few = 4 * field.Lanes
		}
		return nil
	}); err != nil {
		return err
	}
	sample, invalid := b.sample(), 0
	if err := b.judge(causes, sample); err != nil {
		return err
	}
	for _, i := range sample {
		if causes[b.index[i]] != nil {
			invalid++
		}
	}
	// Halving is no use if many are invalid: with lanes one in sixteen, and otherwise nearly all.
	if invalid > 0 && (b.few > 1 || invalid == len(sample)) {
		b.few = n
	}
	if err := b.blame(causes, 0, n, value); err != nil {
		return err
	}
	var suspects []int
	for i, suspect := range b.suspect {
		if suspect && !slices.Contains(sample, i) {
			suspects = append(suspects, i)
		}
	}
	if err := b.judge(causes, suspects); err != nil {
		return err
	}
	if !slices.Contains(causes, ErrVerification) { // a batch that has failed must never pass
		return ErrVerification
	}
	return nil
}

// sample returns a few evenly spaced entries of a batch that is large enough to repay checking them first.
func (b *blsBatch) sample() (entries []int) {
	n, size := len(b.index), 3
	if b.few > 1 {
		size = 2 * field.Lanes
	}
	for i := 0; i < size && n >= 4*field.Lanes && n > b.few; i++ {
		entries = append(entries, (2*i+1)*n/(2*size))
	}
	return entries
}

// judge checks some entries of a batch with weights one by one, and records the invalid ones.
func (b *blsBatch) judge(causes []error, entries []int) error {
	generator, weights := curve.BLSG1.Generator(), make([]uint64, len(entries))
	for k, i := range entries {
		weights[k] = b.weights[i].Uint64()
	}
	weighted := slices.Repeat([]bls12381.G1Affine{*generator.Neg(&generator)}, len(entries))
	return b.c.onHost(func(h field.Host) error {
		if err := curve.BLSG1.ScalarMul(h, weighted, slices.Clone(weighted), weights); err != nil {
			return err
		}
		equations := make([]curve.Equation, len(entries))
		for k, i := range entries {
			equations[k].P = [2]bls12381.G1Affine{b.keys[i], weighted[k]}
			equations[k].Q = [2]bls12381.G2Affine{b.hashes[b.message[i]], b.signatures[i]}
		}
		valid, err := curve.Hold(h, equations)
		for k := 0; err == nil && k < len(entries); k++ {
			if !valid[k] {
				causes[b.index[entries[k]]] = ErrVerification
			}
		}
		return err
	})
}

// blame narrows a range whose value is known down to its invalid entries, or to a few suspects for each.
// The values of two halves multiply to that, so only one needs computing, and a value other
// than 1 always leads to an entry.
func (b *blsBatch) blame(causes []error, from, to int, value *bls12381.GT) error {
	switch {
	case value.IsOne():
		return nil
	case to-from == 1:
		causes[b.index[from]] = ErrVerification
		return nil
	case to-from <= b.few:
		b.suspectAll(from, to)
		return nil
	}
	middle := from + (to-from)/2
	left, err := b.value(from, middle)
	if err != nil {
		return err
	}
	var right bls12381.GT
	right.InverseUnitary(&left).Mul(&right, value)
	both := !left.IsOne() && !right.IsOne()
	if both && b.few > 1 && middle-from <= 2*b.few { // two more halvings would seldom spare what they cost
		b.suspectAll(from, to)
		return nil
	}
	return b.c.together(middle-from <= 2*field.Lanes && both,
		func() error { return b.blame(causes, from, middle, &left) },
		func() error { return b.blame(causes, middle, to, &right) })
}

func (b *blsBatch) suspectAll(from, to int) {
	for i := from; i < to; i++ {
		b.suspect[i] = true
	}
}
