package crypto

import (
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	"github.com/kiln/kiln/internal/curve"
)

// These functions are the batch work that a back end can take over. Their
// arguments have been validated, and they keep none of them.

// fieldMul sets z to the products of x and y, either of which may be z.
func fieldMul[E any](c *Crypto, f *curve.Field[E], z, x, y []E) error {
	return f.Mul(c.host(), z, x, y)
}

// fieldInvert sets z, which may be x, to the inverses of x, with zero for zero.
func fieldInvert[E any](c *Crypto, f *curve.Field[E], z, x []E) error {
	return f.Invert(c.host(), z, x)
}

// fft takes coefficients to values in bit-reversed order, in place, or back.
func fft[E any](c *Crypto, f *curve.Field[E], x []E, inverse, coset bool) error {
	return f.FFT(c.host(), x, inverse, coset)
}

// msm returns the sum of points of the group, each times its scalar. There may be none.
func msm[P comparable, S any](c *Crypto, g *curve.Group[P, S], points []P, scalars []S) (P, error) {
	return g.MSM(c.host(), points, scalars)
}

// bases is points that serve many MSMs, in the form that a back end wants.
type bases[P comparable, S any] struct{ table *curve.Table[P, S] }

func prepare[P comparable, S any](c *Crypto, g *curve.Group[P, S], points []P) (*bases[P, S], error) {
	table, err := g.Prepare(c.host(), points, len(points))
	return &bases[P, S]{table}, err
}

// preparedMSM is msm over as many of the bases as there are scalars. They may have
// been prepared on another session.
func preparedMSM[P comparable, S any](c *Crypto, b *bases[P, S], scalars []S) (P, error) {
	return b.table.MSM(c.host(), scalars)
}

// decompress decodes compressed points of any length, and checks that they are in
// the group. Those that are not come out as infinity.
func decompress[P comparable, S any](c *Crypto, g *curve.Group[P, S], data [][]byte) ([]P, []curve.Verdict, error) {
	return g.Decompress(c.host(), data)
}

// checkPoints says of each point whether it is in the group.
func checkPoints[P comparable, S any](c *Crypto, g *curve.Group[P, S], points []P) ([]curve.Verdict, error) {
	return g.Check(c.host(), points)
}

// hashToCurve is RFC 9380's hash_to_curve of each message if uniform is set, and
// its encode_to_curve if not.
func hashToCurve[P comparable, S any](c *Crypto, g *curve.Group[P, S], messages [][]byte, tag []byte, uniform bool) ([]P, error) {
	return g.Hash(c.host(), messages, tag, uniform)
}

// weigh returns each point of G1 times its weight.
func weigh(c *Crypto, points []bls12381.G1Affine, weights []uint64) ([]bls12381.G1Affine, error) {
	return curve.BLSG1.Weigh(c.host(), points, weights)
}

// millerLoop returns the product of the pairs' Miller loops, up to a factor that
// the final exponentiation removes. A pair with infinity counts as 1.
func millerLoop(c *Crypto, p []bls12381.G1Affine, q []bls12381.G2Affine) (bls12381.GT, error) {
	return curve.MillerLoop(c.host(), p, q)
}
