package crypto_test

import (
	"context"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

type gnarkPoint[P, S any] interface {
	*P
	Add(p, q *P) *P
	Neg(p *P) *P
	ScalarMultiplicationBase(k *big.Int) *P
	MultiExp(points []P, scalars []S, config ecc.MultiExpConfig) (*P, error)
	IsOnCurve() bool
	IsInSubGroup() bool
	SetBytes(data []byte) (int, error)
}

// walk returns n distinct points of a group.
func walk[P, S any, PP gnarkPoint[P, S]](rng *rand.Rand, n int) []P {
	points := make([]P, n+2)
	PP(&points[0]).ScalarMultiplicationBase(randomBig(rng, 3))
	PP(&points[1]).ScalarMultiplicationBase(randomBig(rng, 3))
	for i := 2; i < len(points); i++ {
		PP(&points[i]).Add(&points[i-1], &points[i-2])
	}
	return points[2:]
}

func checkMSM[P comparable, S any, PP gnarkPoint[P, S], PS field.Element[S]](t *testing.T, g crypto.Group[P, S], sizes []int) {
	rng := rand.New(rand.NewPCG(3, 3))
	small := func(s *S, k int64) { PS(s).SetBigInt(big.NewInt(k)) }
	for _, n := range sizes {
		distinct := walk[P, S, PP](rng, n)
		for _, c := range []struct {
			name   string
			change func(i int, points []P, scalars []S)
		}{
			{"random", func(int, []P, []S) {}},
			{"special cases in any lane", func(i int, points []P, scalars []S) {
				switch j := rng.IntN(i + 1); rng.IntN(6) {
				case 0:
					clear(points[i : i+1])
				case 1:
					points[i], scalars[i] = points[j], scalars[j]
				case 2:
					PP(&points[i]).Neg(&points[j])
					scalars[i] = scalars[j]
				case 3:
					small(&scalars[i], rng.Int64N(3)-1)
				}
			}},
			{"one point and one scalar", func(i int, points []P, scalars []S) { points[i], scalars[i] = points[0], scalars[0] }},
			{"all cancel", func(i int, points []P, scalars []S) {
				if i%2 == 1 {
					PP(&points[i]).Neg(&points[i-1])
					scalars[i] = scalars[i-1]
				}
			}},
			{"0, 1 and r-1", func(i int, _ []P, scalars []S) { small(&scalars[i], rng.Int64N(3)-1) }},
			{"r-1", func(i int, _ []P, scalars []S) { small(&scalars[i], -1) }},
			{"zeros", func(i int, _ []P, scalars []S) { small(&scalars[i], 0) }},
			{"63 bits", func(i int, _ []P, scalars []S) { small(&scalars[i], rng.Int64()) }},
			{"a witness", func(i int, _ []P, scalars []S) {
				if limit := []int64{2, 2, 256, 1<<15 + 2, 1 << 62, 0}[rng.IntN(6)]; limit > 0 {
					small(&scalars[i], limit-1-rng.Int64N(4))
				}
			}},
		}[:shortOr(2, 9)] {
			points, scalars := slices.Clone(distinct), randomElements[S, PS](rng, n)
			for i := range n {
				c.change(i, points, scalars)
			}
			want := *mustGet(PP(new(P)).MultiExp(points, scalars, ecc.MultiExpConfig{}))
			if got, err := g.MSM(points, scalars); err != nil || got != want {
				t.Errorf("%T, %d, %s: wrong sum, %v", got, n, c.name, err)
			}
			if n > 300 && c.name != "special cases in any lane" {
				continue
			}
			bases := mustGet(g.Prepare(append(points, distinct[:min(n, 3)]...)))
			if got, err := g.PreparedMSM(bases, scalars); err != nil || got != want {
				t.Errorf("%T, %d prepared, %s: wrong sum, %v", got, n, c.name, err)
			}
		}
	}
}

func TestMSMMatchesGnark(t *testing.T) {
	onCPUOrWithFull(t, func(t *testing.T, c *crypto.Crypto) {
		checkMSM(t, c.BLS12381G1(), shortOr([]int{0, 19}, []int{0, 1, 2, 7, 8, 9, 100, 2500}))
		checkMSM(t, c.BN254G1(), shortOr([]int{9}, []int{0, 1, 17, 1100}))
		checkMSM(t, c.BLS12381G2(), shortOr([]int{3}, []int{1, 17, 310}))
		checkMSM(t, c.BN254G2(), shortOr([]int{3}, []int{1, 17, 310}))
	})
}

// Small MSMs are ours on every tier, so only a large one sets AVX2 apart.
func TestLargeMSMWithADX(t *testing.T) {
	if testing.Short() || !slices.Contains(tensor.InstructionSets(), "avx2") {
		t.Skip("needs AVX2, and a long run")
	}
	checkMSM(t, crypto.New(cpuSession(t, tensor.WithInstructionSet("avx2"))).BLS12381G1(), []int{2500})
}

func TestMSMInSeveralPieces(t *testing.T) {
	if os.Getenv("KILN_FULL") != "1" {
		t.Skip("set KILN_FULL=1 for MSMs of more than 2^18 points")
	}
	eachArithmetic(t, func(t *testing.T, c *crypto.Crypto) { checkMSM(t, c.BN254G1(), []int{1<<18 + 5}) })
}

func TestMSMWithAnyThreads(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	n := shortOr(5, 700)
	points, scalars := walk[bls12381.G1Affine, fr.Element](rng, n), randomElements[fr.Element](rng, n)
	want := *mustGet(new(bls12381.G1Affine).MultiExp(points, scalars, ecc.MultiExpConfig{}))
	bases := mustGet(crypto.New(cpuSession(t)).BLS12381G1().Prepare(points))
	for _, threads := range []int{1, 5, 64} {
		g := crypto.New(cpuSession(t, tensor.WithThreads(threads))).BLS12381G1()
		if mustGet(g.MSM(points, scalars)) != want || mustGet(g.PreparedMSM(bases, scalars)) != want {
			t.Errorf("%d threads: wrong sum", threads)
		}
	}
}

func TestMSMRefusals(t *testing.T) {
	s := cpuSession(t)
	g, points, scalars := crypto.New(s).BLS12381G1(), make([]bls12381.G1Affine, 2), make([]fr.Element, 3)
	_, err := g.MSM(points, scalars)
	wantCause(t, "more scalars than points", err, tensor.ErrShape)
	_, err = g.PreparedMSM(mustGet(g.Prepare(points)), scalars)
	wantCause(t, "more scalars than bases", err, tensor.ErrShape)
	_, err = g.PreparedMSM(nil, nil)
	wantCause(t, "no bases", err, tensor.ErrArgument)
	_, err = crypto.Group[bls12381.G1Affine, fr.Element]{}.MSM(nil, nil)
	wantCause(t, "the zero Group", err, tensor.ErrArgument)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = crypto.New(s.WithContext(ctx)).BLS12381G1().MSM(points, scalars[:2])
	wantCause(t, "a cancelled context", err, context.Canceled)
}

// eip2537Point reads coordinates of 64 bytes each, and reports whether they are canonical.
func eip2537Point[P any](data []byte) (p P, ok bool) {
	points := make([]P, 1)
	for i, coordinates := 0, mem.Cast[fp.Element](points); i < len(coordinates); i++ {
		x := data[64*i:][:64]
		if slices.Max(x[:16]) != 0 || coordinates[i].SetBytesCanonical(x[16:]) != nil {
			return p, false
		}
	}
	return points[0], true
}

func checkEIP2537[P comparable](t *testing.T, g crypto.Group[P, fr.Element], size int, name string) {
	for _, v := range vectorJSON[[]struct {
		Name, ExpectedError string
		Input, Expected     hexBytes
	}](t, "eip-2537/"+name) {
		var points []P
		var scalars []fr.Element
		valid := len(v.Input) > 0 && len(v.Input)%(size+32) == 0
		for rest := v.Input; valid && len(rest) > 0; rest = rest[size+32:] {
			var p P
			p, valid = eip2537Point[P](rest)
			points, scalars = append(points, p), append(scalars, *new(fr.Element).SetBytes(rest[size:][:32]))
		}
		// Three copies are enough to be checked in lanes.
		if valid = valid && g.Check(slices.Repeat(points, shortOr(1, 3))) == nil; valid != (v.ExpectedError == "") {
			t.Errorf("%s: got valid = %v, want the error %q", v.Name, valid, v.ExpectedError)
		} else if valid {
			if want, _ := eip2537Point[P](v.Expected); mustGet(g.MSM(points, scalars)) != want {
				t.Errorf("%s: wrong sum", v.Name)
			}
		}
	}
}

func TestEIP2537Vectors(t *testing.T) {
	onCPUAndWebGPU(t, func(t *testing.T, c *crypto.Crypto) {
		checkEIP2537(t, c.BLS12381G1(), 128, "msm_G1.json.gz")
		checkEIP2537(t, c.BLS12381G1(), 128, "fail-msm_G1.json")
		checkEIP2537(t, c.BLS12381G2(), 256, "msm_G2.json")
		checkEIP2537(t, c.BLS12381G2(), 256, "fail-msm_G2.json")
	})
}
