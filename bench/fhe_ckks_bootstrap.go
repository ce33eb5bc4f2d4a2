package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/testing/rings"
)

// compareBootstraps has the preset, whose ring is the largest that fits in 12 GB. For OpenFHE that is
// the ring below. The smaller rings are not secure with so many primes: they are for timing.
func compareBootstraps(ctx context.Context, b *bench) error {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(11 << 30)) // or lattigo's garbage would double the heap
	long := *b
	long.schedule = schedule{rounds: 3, long: true}
	preset, err := ckks.Bootstrap10.BootstrapParameters()
	if err != nil {
		return err
	}
	quarter, quarterErr := rings.Resized(preset, 14)
	half, halfErr := rings.Resized(preset, 15)
	literal := bootstrapping.N16QP1546H192H32
	literal.SchemeParams.LogN, literal.BootstrappingParams.LogN = 14, new(14)
	residual, err := lattigo.NewParametersFromLiteral(literal.SchemeParams)
	if err := cmp.Or(quarterErr, halfErr, err); err != nil {
		return err
	}
	wide, err := bootstrapping.NewParametersFromLiteral(residual, literal.BootstrappingParams)
	if err != nil {
		return err
	}
	for _, c := range []bootstrapCase{
		{"lattigo's default primes", wide, 0}, {"the preset's primes", quarter, 54}, {"the preset's primes", half, 54}, {"the preset", preset, 0},
	} {
		if err := c.run(ctx, &long); err != nil {
			return err
		}
	}
	return nil
}

type bootstrapCase struct {
	primes string
	params ckks.BootstrapParameters
	scale  int // the bits at which OpenFHE is about as precise, or 0 to leave it out
}

// run bootstraps a real value from -1 to 1 in every slot. lattigo has kiln's parameters, keys and ciphertexts.
func (c bootstrapCase) run(ctx context.Context, b *bench) error {
	params := c.params.ResidualParameters
	title := fmt.Sprintf("CKKS bootstrap, logN %d, %s", params.LogN(), c.primes)
	inLattigo, inOpenFHE := fmt.Sprintf("%s: each of %d, an evaluator a thread for the peer", title, b.threads), title+": one, on OpenFHE's threads"
	if !b.wants(inLattigo) && (c.scale == 0 || !b.wants(inOpenFHE)) {
		return nil
	}
	secret, keys, err := ckks.GenerateInsecureKeys(ctx, params)
	if err != nil {
		return err
	}
	if keys, err = ckks.GenerateBootstrapKeys(ctx, secret, keys, c.params); err != nil {
		return err
	}
	s := b.session.Scope()
	defer s.Close()
	e, err := ckks.NewEvaluator(s, keys)
	if err != nil {
		return err
	}
	values := uniformSlots(rand.New(rand.NewPCG(1, 2)), params)
	x, err := e.Encrypt(values)
	if err == nil {
		x, err = e.DropTo(x, 0)
	}
	if err != nil {
		return err
	}
	y, err := e.Bootstrap(x)
	if err != nil {
		return err
	}
	ours, err := decryptedPrecision(secret, y, values)
	if err := cmp.Or(err, b.report.addFigure(title+": kiln's precision", ours, "bits")); err != nil {
		return err
	}
	if b.wants(inLattigo) {
		if err := raceLattigo(ctx, b, inLattigo, e, keys, x, func(theirs *ckks.Ciphertext) error {
			bits, err := decryptedPrecision(secret, theirs, values)
			if err == nil && !(ours > bits-0.5) {
				err = fmt.Errorf("got %.1f bits, and from kiln %.1f", bits, ours)
			}
			return cmp.Or(b.report.addFigure(title+": lattigo's precision", bits, "bits"), err)
		}); err != nil {
			return err
		}
		debug.FreeOSMemory()
	}
	if c.scale == 0 {
		return nil
	}
	all := c.params.BootstrappingParameters
	return openFHECase{
		name: inOpenFHE, verb: "bootstrap", params: params, first: c.scale + 1, scale: c.scale, digits: ints.CeilDiv(all.QCount(), all.PCount()), x: values, y: values,
		ours: func() (*ckks.Ciphertext, error) { return e.Bootstrap(x) }, secret: secret, tolerance: 0x1p-9,
		seen: func(theirs []float64) error {
			return b.report.addFigure(title+": OpenFHE's precision", precision(theirs, values), "bits")
		},
	}.run(ctx, b)
}

// raceLattigo runs a bootstrap of lattigo's on each thread, and as many of kiln's one after another.
func raceLattigo(ctx context.Context, b *bench, name string, e *ckks.Evaluator, keys *ckks.Keys, x *ckks.Ciphertext, check func(theirs *ckks.Ciphertext) error) error {
	peer, peerErr := bootstrapping.NewEvaluator(keys.LattigoBootstrap())
	exported, err := x.Export()
	if err := cmp.Or(peerErr, err); err != nil {
		return err
	}
	theirs := make([]*rlwe.Ciphertext, b.threads)
	return fheContest{
		name: name, peer: lattigoName, items: b.threads,
		ours: func() error {
			for range b.threads {
				y, err := e.Bootstrap(x)
				if err != nil {
					return err
				}
				y.Close()
			}
			return nil
		},
		theirs: func() error {
			return inShares(b.threads, b.threads, func(i, _, _ int) (err error) {
				theirs[i], err = peer.Bootstrap(exported.CopyNew())
				return err
			})
		},
		check: func() error {
			imported, err := e.Import(theirs[0])
			if err != nil {
				return err
			}
			return check(imported)
		},
	}.run(ctx, b, b.schedule)
}

func decryptedPrecision(secret *ckks.SecretKey, x *ckks.Ciphertext, want []float64) (float64, error) {
	slots, err := secret.DecryptWithNoise(x)
	got := make([]float64, len(slots))
	for i, v := range slots {
		got[i] = real(v)
	}
	return precision(got, want), err
}

// precision returns the bits below 1 of the root mean square of the errors.
func precision(got, want []float64) float64 {
	squares := 0.0
	for i := range got {
		squares += (got[i] - want[i]) * (got[i] - want[i])
	}
	return -math.Log2(squares/float64(len(got))) / 2
}
