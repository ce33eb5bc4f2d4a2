package kilnbeam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

func init() { register(blockSumFn{}, addSumsFn{}) }

// Group names the group of an [MSM].
type Group string

// The groups.
const (
	BLS12381G1 Group = "bls12-381-g1"
	BLS12381G2 Group = "bls12-381-g2"
	BN254G1    Group = "bn254-g1"
	BN254G2    Group = "bn254-g2"
)

const scalarSize = 32

// arithmetic is an MSM's steps on encoded points.
type arithmetic interface {
	pointSize() int
	// sum leaves out the terms that it passes to reject.
	sum(c *crypto.Crypto, terms [][]byte, reject func(term int, cause error)) ([]byte, error)
}

var curves = map[Group]arithmetic{
	BLS12381G1: curve[bls12381.G1Affine, blsfr.Element]{(*crypto.Crypto).BLS12381G1, (*blsfr.Element).SetBytesCanonical, func(p bls12381.G1Affine) []byte { return new(p.Bytes())[:] }},
	BLS12381G2: curve[bls12381.G2Affine, blsfr.Element]{(*crypto.Crypto).BLS12381G2, (*blsfr.Element).SetBytesCanonical, func(p bls12381.G2Affine) []byte { return new(p.Bytes())[:] }},
	BN254G1:    curve[bn254.G1Affine, bnfr.Element]{(*crypto.Crypto).BN254G1, (*bnfr.Element).SetBytesCanonical, func(p bn254.G1Affine) []byte { return new(p.Bytes())[:] }},
	BN254G2:    curve[bn254.G2Affine, bnfr.Element]{(*crypto.Crypto).BN254G2, (*bnfr.Element).SetBytesCanonical, func(p bn254.G2Affine) []byte { return new(p.Bytes())[:] }},
}

// TermSize returns the bytes in a row of an [MSM], or an error if there is no such group.
func (g Group) TermSize() (int, error) {
	if curves[g] == nil {
		return 0, fmt.Errorf("got the group %q, want %s, %s, %s or %s: %w", g, BLS12381G1, BLS12381G2, BN254G1, BN254G2, tensor.ErrArgument)
	}
	return curves[g].pointSize() + scalarSize, nil
}

type curve[P comparable, S any] struct {
	group     func(*crypto.Crypto) crypto.Group[P, S]
	setScalar func(*S, []byte) error
	compress  func(P) []byte
}

func (c curve[P, S]) pointSize() int { return len(c.compress(*new(P))) }

func (c curve[P, S]) sum(cr *crypto.Crypto, terms [][]byte, reject func(int, error)) ([]byte, error) {
	g, size := c.group(cr), c.pointSize()
	encoded, scalars := make([][]byte, len(terms)), make([]S, len(terms))
	infinity := c.compress(*new(P)) // stands in for a bad term's point
	for i, term := range terms {
		if encoded[i] = term[:size]; c.setScalar(&scalars[i], term[size:]) != nil {
			encoded[i] = infinity
			reject(i, errors.New("scalar: not below the group's order"))
		}
	}
	points, err := g.Decompress(encoded)
	if bad, ok := errors.AsType[*crypto.BatchError](err); ok {
		for n, i := range bad.Invalid {
			encoded[i] = infinity
			reject(i, fmt.Errorf("point: %w", bad.Causes[n]))
		}
		points, err = g.Decompress(encoded)
	}
	if err != nil {
		return nil, err
	}
	sum, err := g.MSM(points, scalars)
	return c.compress(sum), err
}

// Sum is the result of an [MSM].
type Sum struct {
	Point []byte // compressed
	Terms int64  // how many are in it
}

// MSM returns one [Sum] of scalar·point over the rows of a collection of [Block].
// A row is uint8: a compressed point, as [crypto.Group.Decompress] takes it, and
// then a scalar of 32 big-endian bytes that is below the group's order.
//
// Every point is checked. Bad rows, and files of another type or width, are left
// out of the sum and returned as [Problems].
func MSM(s beam.Scope, terms beam.PCollection, g Group, o Options) (sum, problems beam.PCollection) {
	s = s.Scope("kiln.MSM")
	sums, problems := beam.ParDo2(s, &blockSumFn{o, string(g)}, terms)
	return beam.ParDo(s, &addSumsFn{o, string(g)}, beam.Impulse(s), beam.SideInput{Input: sums}), problems
}

func (o Options) sum(ctx context.Context, g Group, terms [][]byte, reject func(int, error)) ([]byte, error) {
	if _, err := g.TermSize(); err != nil {
		return nil, err
	}
	s, err := o.session(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return curves[g].sum(crypto.New(s), terms, reject)
}

type blockSum struct {
	ID  string
	Sum Sum
}

type blockSumFn struct {
	Options Options
	Group   string
}

func (f *blockSumFn) ProcessElement(ctx context.Context, b Block, emit func(blockSum), fail func(Problems)) error {
	size, err := Group(f.Group).TermSize()
	if err != nil {
		return err
	}
	if b.DType != tensor.Uint8 || int(b.Columns) != size {
		if b.Start == 0 {
			fail(unreadable(b.File.Path, fmt.Errorf("got rows of %d %v, want %d uint8 for %s", b.Columns, b.DType, size, f.Group)))
		}
		return nil
	}
	bad := Problems{File: b.File.Path}
	point, err := f.Options.sum(ctx, Group(f.Group), slices.Collect(slices.Chunk(b.Data, size)), func(i int, cause error) {
		bad.List = append(bad.List, Problem{Record: b.Start + int64(i), Cause: cause.Error()})
	})
	if err != nil {
		return err
	}
	slices.SortFunc(bad.List, func(a, b Problem) int { return cmp.Compare(a.Record, b.Record) })
	bad.emitTo(fail)
	emit(blockSum{b.id(), Sum{point, int64(b.Rows() - len(bad.List))}})
	return nil
}

type addSumsFn struct {
	Options Options
	Group   string
}

// ProcessElement adds the blocks' sums, as an MSM whose scalars are all 1.
func (f *addSumsFn) ProcessElement(ctx context.Context, _ []byte, next func(*blockSum) bool) (total Sum, err error) {
	var terms [][]byte
	one := [scalarSize]byte{scalarSize - 1: 1}
	parts := map[string]Sum{}
	for _, part := range collect(next) {
		parts[part.ID] = part.Sum
	}
	for _, part := range parts {
		terms, total.Terms = append(terms, slices.Concat(part.Point, one[:])), total.Terms+part.Terms
	}
	var broken error
	total.Point, err = f.Options.sum(ctx, Group(f.Group), terms, func(_ int, cause error) { broken = fmt.Errorf("kiln: a block's sum: %w", cause) })
	return total, cmp.Or(err, broken)
}
