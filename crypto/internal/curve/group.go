// Package curve is the CPU's batch algorithms on the groups G1 and G2 of
// BLS12-381 and BN254. Each is written once, on the lanes of package field, and
// takes and returns gnark-crypto's types. Where lanes do not pay, because the
// machine lacks IFMA or the batch is tiny, it calls gnark-crypto.
//
// Callers check lengths. Nothing here is constant-time.
package curve

import (
	"bytes"
	"math/big"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/hash_to_curve"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bnfp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

// Group is a group whose affine points are P and whose scalars are S.
type Group[P comparable, S any] struct {
	// Name is as in "BLS12-381 G1".
	Name string
	// Size is the bytes in a compressed point.
	Size int

	portable, ifma func() *curve
	family         *family[P]
	gnark[P, S]
}

// family is what sets one group apart from the others.
type family[P any] struct {
	name      string
	flags     flags
	order     func() *big.Int
	lambda    func() *big.Int // a cube root of 1 modulo the order
	generator func() P
	finish    func(c *curve) // sets what is particular to the group's lanes
	decode    func(data []byte, p *P) error
	expand    func(msg, tag []byte, words int) ([]uint64, error)
	mapOne    func(u []uint64) P // to the curve

	clearCofactor func(to, p *P) *P // nil if the cofactor is 1
}

// The curves' parameters: BLS12-381's is −blsSeed.
const (
	blsSeed uint64 = 0xd201000000010000
	bnSeed  uint64 = 4965661367192848881
)

func blsLambda() *big.Int {
	x := new(big.Int).SetUint64(blsSeed)
	return x.Mul(x, x).Sub(x, big.NewInt(1))
}

func bnLambda() *big.Int {
	r := bnfr.Modulus()
	return new(big.Int).Exp(big.NewInt(5), new(big.Int).Div(r, big.NewInt(3)), r) // 5 generates the field
}

func blsDecode[P any](data []byte, p *P) error {
	return bls12381.NewDecoder(bytes.NewReader(data), bls12381.NoSubgroupChecks()).Decode(p)
}

func bnDecode[P any](data []byte, p *P) error {
	return bn254.NewDecoder(bytes.NewReader(data), bn254.NoSubgroupChecks()).Decode(p)
}

// The four groups.
var (
	BLSG1 = newGroup[bls12381.G1Affine, bls12381.G1Jac, blsfp.Element, blsfr.Element](&family[bls12381.G1Affine]{
		name: "BLS12-381 G1", flags: zcashFlags, order: blsfr.Modulus, lambda: blsLambda, finish: finishBLSG1,
		generator: func() bls12381.G1Affine { _, _, g, _ := bls12381.Generators(); return g },
		decode:    blsDecode[bls12381.G1Affine],
		expand:    expandWith(blsfp.Hash), mapOne: mapWith(bls12381.MapToCurve1, hash_to_curve.G1Isogeny),
		clearCofactor: (*bls12381.G1Affine).ClearCofactor,
	})
	BLSG2 = newGroup[bls12381.G2Affine, bls12381.G2Jac, bls12381.E2, blsfr.Element](&family[bls12381.G2Affine]{
		name: "BLS12-381 G2", flags: zcashFlags, order: blsfr.Modulus, lambda: blsLambda, finish: finishBLSG2,
		generator: func() bls12381.G2Affine { _, _, _, g := bls12381.Generators(); return g },
		decode:    blsDecode[bls12381.G2Affine],
		expand:    expandWith(blsfp.Hash), mapOne: mapWith(bls12381.MapToCurve2, hash_to_curve.G2Isogeny),
		clearCofactor: (*bls12381.G2Affine).ClearCofactor,
	})
	BNG1 = newGroup[bn254.G1Affine, bn254.G1Jac, bnfp.Element, bnfr.Element](&family[bn254.G1Affine]{
		name: "BN254 G1", flags: gnarkFlags, order: bnfr.Modulus, lambda: bnLambda, finish: finishBNG1,
		generator: func() bn254.G1Affine { _, _, g, _ := bn254.Generators(); return g },
		decode:    bnDecode[bn254.G1Affine],
		expand:    expandWith(bnfp.Hash), mapOne: mapWith(bn254.MapToCurve1, nil),
	})
	BNG2 = newGroup[bn254.G2Affine, bn254.G2Jac, bn254.E2, bnfr.Element](&family[bn254.G2Affine]{
		name: "BN254 G2", flags: gnarkFlags, order: bnfr.Modulus, lambda: bnLambda, finish: finishBNG2,
		generator: func() bn254.G2Affine { _, _, _, g := bn254.Generators(); return g },
		decode:    bnDecode[bn254.G2Affine],
		expand:    expandWith(bnfp.Hash), mapOne: mapWith(bn254.MapToCurve2, nil),
		clearCofactor: (*bn254.G2Affine).ClearCofactor,
	})
)

// gnark is what a group takes from gnark-crypto, one point at a time.
type gnark[P, S any] struct {
	multiExp func(points []P, scalars []S, threads int) (P, error)
	times    func(p *P, k *big.Int) P
	// horner returns the sum of 2ⁱ·planes[j·bits + i].
	horner           func(bitSums []P, bits int) P
	onCurve, inGroup func(p *P) bool
	// setSign negates p unless whether y is the larger root is as given.
	setSign func(p *P, larger bool)
	integer func(s *S) [4]uint64
}

type affine[P, J, S any] interface {
	*P
	FromJacobian(p *J) *P
	ScalarMultiplication(p *P, k *big.Int) *P
	MultiExp(points []P, scalars []S, config ecc.MultiExpConfig) (*P, error)
	Neg(p *P) *P
	IsOnCurve() bool
	IsInSubGroup() bool
}

type jacobian[P, J any] interface {
	*J
	FromAffine(p *P) *J
	AddMixed(p *P) *J
	DoubleAssign() *J
}

type coordinate[E any] interface {
	*E
	LexicographicallyLargest() bool
}

type scalar[S any] interface {
	*S
	Bits() [4]uint64
}

func newGroup[P comparable, J, E, S any, PP affine[P, J, S], PJ jacobian[P, J], PE coordinate[E], PS scalar[S]](f *family[P]) *Group[P, S] {
	g := &Group[P, S]{Name: f.name, Size: len(mem.Cast[byte](make([]E, 1))), family: f}
	g.gnark = gnark[P, S]{
		multiExp: func(points []P, scalars []S, threads int) (sum P, err error) {
			_, err = PP(&sum).MultiExp(points, scalars, ecc.MultiExpConfig{NbTasks: threads})
			return sum, err
		},
		times: func(p *P, k *big.Int) (product P) { return *PP(&product).ScalarMultiplication(p, k) },
		horner: func(bitSums []P, bits int) (result P) {
			sum := PJ(new(J))
			sum.FromAffine(&result)
			for i := bits - 1; i >= 0; i-- {
				sum.DoubleAssign()
				for j := i; j < len(bitSums); j += bits {
					sum.AddMixed(&bitSums[j])
				}
			}
			return *PP(&result).FromJacobian(sum)
		},
		onCurve: func(p *P) bool { return PP(p).IsOnCurve() },
		inGroup: func(p *P) bool { return PP(p).IsInSubGroup() },
		integer: func(s *S) [4]uint64 { return PS(s).Bits() },
		setSign: func(p *P, larger bool) {
			if PE(&mem.Cast[E](one(p))[1]).LexicographicallyLargest() != larger {
				PP(p).Neg(p)
			}
		},
	}
	build := func(ifma bool) func() *curve {
		return sync.OnceValue(func() *curve {
			generator, lambda := f.generator(), f.lambda()
			c := newCurve(field.Of[E](ifma), mem.Cast[uint64]([]P{generator, g.times(&generator, lambda)}), newLattice(f.order(), lambda))
			f.finish(c)
			return c
		})
	}
	g.portable, g.ifma = build(false), build(true)
	return g
}

// Generator returns the group's standard generator.
func (g *Group[P, S]) Generator() P { return g.family.generator() }

func (g *Group[P, S]) on(h field.Host) *curve {
	if h.IFMA {
		return g.ifma()
	}
	return g.portable()
}

const (
	// minLanes is how many points make a block cheaper than taking them one by one.
	minLanes = 3
	// taskBlocks bounds the blocks in a task of long formulas, to keep it in cache.
	taskBlocks = 8
)

// lanesPay reports whether they do for n points.
func lanesPay(h field.Host, n int) bool { return h.IFMA && n >= minLanes }

// chainsPay is lanesPay for work that is mostly square roots and multiples by the curve's parameter.
// That wins without IFMA too, where spare lanes cost as much as the others, if each thread has a few blocks.
func (g *Group[P, S]) chainsPay(h field.Host, n int) bool {
	f := g.portable().f
	return lanesPay(h, n) || h.Words && (f.HasChords() || f != f.Prime()) && n >= leastAffineBlocks*field.Lanes*h.Threads
}

// perPoint does independent work on n points: by ranges if that pays, and
// otherwise singly.
func perPoint(h field.Host, pays bool, n int, lanes func(a *field.Arena, start, end int), single func(i int)) error {
	if pays {
		return h.For(n, h.Grain(n, taskBlocks), lanes)
	}
	return h.For(n, 1, func(_ *field.Arena, i, _ int) { single(i) })
}
