package crypto

import (
	"cmp"
	"fmt"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto/internal/curve"
	"github.com/kiln/kiln/tensor"
)

// Group is batch work on a group of prime order whose affine points are P and
// whose scalars are S. As in gnark-crypto, the zero P is the point at infinity.
type Group[P comparable, S any] struct {
	c *Crypto
	g *curve.Group[P, S]
}

// BLS12381G1 returns the group G1 of BLS12-381.
func (c *Crypto) BLS12381G1() Group[bls12381.G1Affine, blsfr.Element] { return groupOf(c, curve.BLSG1) }

// BLS12381G2 returns the group G2 of BLS12-381.
func (c *Crypto) BLS12381G2() Group[bls12381.G2Affine, blsfr.Element] { return groupOf(c, curve.BLSG2) }

// BN254G1 returns the group G1 of BN254.
func (c *Crypto) BN254G1() Group[bn254.G1Affine, bnfr.Element] { return groupOf(c, curve.BNG1) }

// BN254G2 returns the group G2 of BN254.
func (c *Crypto) BN254G2() Group[bn254.G2Affine, bnfr.Element] { return groupOf(c, curve.BNG2) }

func groupOf[P comparable, S any](c *Crypto, g *curve.Group[P, S]) Group[P, S] {
	return Group[P, S]{c, g}
}

// MSM returns the sum of scalars[i]·points[i], which is infinity if there are none.
//
// It does not check that the points are in the group, and its result means
// nothing if one is not. Pass points from outside through [Group.Decompress] or
// [Group.Check] first. A coordinate or a scalar that is not below its modulus
// gives [tensor.ErrArgument].
func (g Group[P, S]) MSM(points []P, scalars []S) (sum P, err error) {
	defer wrap(&err, "MSM")
	if err := cmp.Or(g.c.usable(), sameLength("scalars", len(scalars), "points", len(points))); err != nil {
		return sum, err
	}
	return msm(g.c, g.g, points, scalars)
}

// Bases is points that have been prepared for many MSMs. It is safe for
// concurrent use, and any session can use it.
type Bases[P comparable, S any] struct {
	prepared *bases[P, S]
	n        int
}

// Len returns the number of points.
func (b *Bases[P, S]) Len() int {
	if b == nil {
		return 0
	}
	return b.n
}

// Close gives back the memory of the bases, on the host and on every GPU. Using them then gives [tensor.ErrClosed].
func (b *Bases[P, S]) Close() {
	if b != nil && b.prepared != nil {
		b.prepared.close()
	}
}

// Prepare returns bases for [Group.PreparedMSM] from at most 2²⁶ points of the
// group, which it trusts as [Group.MSM] does, and
// does not keep. They take up to 512 bytes a point,
// and as many multiples of the points as pay and fit in 256 MiB. A GPU keeps a
// copy of the points until its session ends or the bases are closed or collected.
func (g Group[P, S]) Prepare(points []P) (_ *Bases[P, S], err error) {
	defer wrap(&err, "Prepare")
	if err := g.c.usable(); err != nil {
		return nil, err
	}
	if len(points) > curve.MaxBases {
		return nil, fmt.Errorf("points: got %d, want at most %d: %w", len(points), curve.MaxBases, tensor.ErrShape)
	}
	prepared, err := prepare(g.c, g.g, points)
	if err != nil {
		return nil, err
	}
	return &Bases[P, S]{prepared, len(points)}, nil
}

// PreparedMSM is [Group.MSM] over the first len(scalars) of the bases.
func (g Group[P, S]) PreparedMSM(b *Bases[P, S], scalars []S) (sum P, err error) {
	defer wrap(&err, "PreparedMSM")
	if err := cmp.Or(g.c.usable(), b.check(len(scalars))); err != nil {
		return sum, err
	}
	return preparedMSM(g.c, b.prepared, scalars)
}

// check returns nil if the bases can take so many scalars.
func (b *Bases[P, S]) check(scalars int) error {
	switch {
	case b == nil || b.prepared == nil:
		return fmt.Errorf("the bases are not from Prepare: %w", tensor.ErrArgument)
	case scalars > b.n:
		return fmt.Errorf("scalars: got %d, want at most %d to match the bases: %w", scalars, b.n, tensor.ErrShape)
	}
	return nil
}

// Decompress decodes points as gnark-crypto's Bytes method writes them, which for
// BLS12-381 is the format of ZCash and Ethereum. It takes only the one canonical
// encoding of each point of the group, infinity included. Otherwise the error
// holds a [*BatchError].
func (g Group[P, S]) Decompress(data [][]byte) (_ []P, err error) {
	defer wrap(&err, "Decompress")
	if err := g.c.usable(); err != nil {
		return nil, err
	}
	return decompressAll(g.c, g.g, data)
}

func decompressAll[P comparable, S any](c *Crypto, g *curve.Group[P, S], data [][]byte) ([]P, error) {
	points, verdicts, err := decompress(c, g, data)
	if err := cmp.Or(err, batchError(causesOf(verdicts))); err != nil {
		return nil, err
	}
	return points, nil
}

// Check returns nil if every point is on the curve and in the group, as infinity
// is. Otherwise the error holds a [*BatchError]. Each point is tested by itself,
// so the answer owes nothing to chance.
func (g Group[P, S]) Check(points []P) (err error) {
	defer wrap(&err, "Check")
	if err := g.c.usable(); err != nil {
		return err
	}
	return checkAll(g.c, g.g, points)
}

func checkAll[P comparable, S any](c *Crypto, g *curve.Group[P, S], points []P) error {
	verdicts, err := checkPoints(c, g, points)
	return cmp.Or(err, batchError(causesOf(verdicts)))
}

// HashToCurve returns RFC 9380's hash_to_curve of each message, under a domain
// separation tag that is not empty. The suites are XMD:SHA-256_SSWU_RO_ for
// BLS12-381, and gnark-crypto's XMD:SHA-256_SVDW_RO_ for BN254.
func (g Group[P, S]) HashToCurve(messages [][]byte, tag []byte) (_ []P, err error) {
	defer wrap(&err, "HashToCurve")
	return g.hash(messages, tag, true)
}

// EncodeToCurve is like [Group.HashToCurve] for the suites that end in NU_, which
// are cheaper and whose points are not uniform.
func (g Group[P, S]) EncodeToCurve(messages [][]byte, tag []byte) (_ []P, err error) {
	defer wrap(&err, "EncodeToCurve")
	return g.hash(messages, tag, false)
}

func (g Group[P, S]) hash(messages [][]byte, tag []byte, uniform bool) ([]P, error) {
	if err := g.c.usable(); err != nil {
		return nil, err
	}
	if len(tag) == 0 {
		return nil, fmt.Errorf("the domain separation tag is empty: %w", tensor.ErrArgument)
	}
	points, err := hashToCurve(g.c, g.g, messages, tag, uniform)
	if err != nil {
		return nil, err
	}
	return points, nil
}
