package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/ckks"
)

// compareCKKS gives each chain of primes to lattigo and to OpenFHE. The wide ones at logN 14 are
// too many to be secure there: they are for timing.
func compareCKKS(ctx context.Context, b *bench) error {
	for _, c := range []struct {
		logN, moduli, special int
		first, scale, wide    int // bits
		primes                string
	}{
		{14, 8, 2, 49, 40, 49, "under 2^50"}, {14, 8, 2, 60, 55, 60, "of 55 to 60 bits"},
		{16, 24, 8, 49, 40, 49, "under 2^50"}, {16, 21, 7, 60, 55, 60, "of 55 to 60 bits"},
	} {
		params, err := lattigo.NewParametersFromLiteral(lattigo.ParametersLiteral{
			LogN: c.logN, LogQ: append([]int{c.first}, slices.Repeat([]int{c.scale}, c.moduli-1)...), LogP: slices.Repeat([]int{c.wide}, c.special), LogDefaultScale: c.scale,
		})
		if err != nil {
			return err
		}
		if err := compareEvaluators(ctx, b, fmt.Sprintf("logN %d, %d+%d primes %s", c.logN, c.moduli, c.special, c.primes), params); err != nil {
			return err
		}
	}
	return compareBootstraps(ctx, b)
}

func uniformSlots(rng *rand.Rand, params ckks.Parameters) []float64 {
	values := make([]float64, params.MaxSlots())
	for slot := range values {
		values[slot] = 2*rng.Float64() - 1
	}
	return values
}

// keySwitch counts the transforms and products of one. Each digit is raised to all
// the primes and multiplied by the key's two parts, which then drop the special primes.
func keySwitch(params ckks.Parameters) work {
	q, p, n := params.QCount(), params.PCount(), params.N()
	digits := (q + p - 1) / p
	products := n * (digits*(p*q+2*(q+p)) + 2*(p+1)*q)
	return modular(butterflies((digits+2)*(q+p), n)+float64(products), params.LogQi()[1], 1.5)
}

// lattigoThread is a thread's own evaluator, operands and results.
type lattigoThread struct {
	*lattigo.Evaluator
	x, y, product, rescaled, rotated *rlwe.Ciphertext
}

// compareEvaluators lets lattigo, whose ops have one thread, run an evaluator on
// each. kiln does as many ops one after another, each on all the threads.
func compareEvaluators(ctx context.Context, b *bench, primes string, params ckks.Parameters) error {
	const multiply, rotate = "multiply, relinearise and rescale", "rotate"
	inLattigo := func(op string) string {
		return fmt.Sprintf("CKKS %s, %s: each of %d, an evaluator a thread for the peer", op, primes, b.threads)
	}
	inOpenFHE := func(op string) string { return fmt.Sprintf("CKKS %s, %s: one, on OpenFHE's threads", op, primes) }
	if !slices.ContainsFunc([]string{inLattigo(multiply), inLattigo(rotate), inOpenFHE(multiply), inOpenFHE(rotate)}, b.wants) {
		return nil
	}
	secret, keys, err := ckks.GenerateInsecureKeys(context.Background(), params, 1)
	if err != nil {
		return err
	}
	s := b.session.Scope()
	defer s.Close()
	e, err := ckks.NewEvaluator(s, keys)
	if err != nil {
		return err
	}
	_, evaluation := keys.Lattigo()
	rng, level := rand.New(rand.NewPCG(1, 2)), params.MaxLevel()
	operands, exported := make([]*ckks.Ciphertext, 2*b.threads), make([]*rlwe.Ciphertext, 2*b.threads)
	values := make([][]float64, len(operands))
	for i := range operands {
		values[i] = uniformSlots(rng, params)
		if operands[i], err = e.Encrypt(values[i]); err != nil {
			return err
		}
		if exported[i], err = operands[i].Export(); err != nil {
			return err
		}
	}
	peers := make([]lattigoThread, b.threads)
	for i := range peers {
		peers[i] = lattigoThread{lattigo.NewEvaluator(params, evaluation), exported[2*i], exported[2*i+1],
			lattigo.NewCiphertext(params, 1, level), lattigo.NewCiphertext(params, 1, level-1), lattigo.NewCiphertext(params, 1, level)}
	}

	for _, op := range []struct {
		name, verb string
		ours       func(x, y *ckks.Ciphertext) (*ckks.Ciphertext, error)
		theirs     func(p lattigoThread) (*rlwe.Ciphertext, error)
	}{
		{multiply, "multiply", e.Mul, func(p lattigoThread) (*rlwe.Ciphertext, error) {
			return p.rescaled, cmp.Or(p.MulRelin(p.x, p.y, p.product), p.Rescale(p.product, p.rescaled))
		}},
		{rotate, "rotate", func(x, _ *ckks.Ciphertext) (*ckks.Ciphertext, error) { return e.Rotate(x, 1) }, func(p lattigoThread) (*rlwe.Ciphertext, error) {
			return p.rotated, p.Rotate(p.x, 1, p.rotated)
		}},
	} {
		ours, theirs := make([]*ckks.Ciphertext, b.threads), make([]*rlwe.Ciphertext, b.threads)
		c := fheContest{
			name: inLattigo(op.name), peer: lattigoName, items: b.threads,
			work: keySwitch(params),
			ours: func() (err error) {
				for i := 0; i < len(ours) && err == nil; i++ {
					ours[i].Close()
					ours[i], err = op.ours(operands[2*i], operands[2*i+1])
				}
				return err
			},
			theirs: func() error {
				return inShares(b.threads, b.threads, func(i, _, _ int) (err error) {
					theirs[i], err = op.theirs(peers[i])
					return err
				})
			},
			check: func() (err error) {
				for i := range ours {
					err = cmp.Or(err, sameSlots(e, secret, ours[i], theirs[i]))
				}
				return err
			},
		}
		if err := c.run(ctx, b, b.schedule); err != nil {
			return err
		}
		if err := (openFHECase{
			name: inOpenFHE(op.name), verb: op.verb, params: params, first: params.LogQi()[0], scale: params.LogDefaultScale(), digits: params.QCount() / params.PCount(),
			x: values[0], y: values[1], ours: func() (*ckks.Ciphertext, error) { return op.ours(operands[0], operands[1]) }, secret: secret,
			tolerance: 0x1p-12, work: c.work, // OpenFHE takes each prime for the scale, which is off by about 2^-15
		}).run(ctx, b); err != nil {
			return err
		}
		if !b.wants(c.name) {
			continue
		}
		bytes, err := heapBytesPerCall(c.ours)
		if err = cmp.Or(err, b.report.addFigure(fmt.Sprintf("CKKS %s, %s: heap allocated by each", op.name, primes), bytes/float64(b.threads), "bytes")); err != nil {
			return err
		}
	}
	return nil
}

// sameSlots allows for both sides' roundings. Each leaves an error of deviation
// about n/6 in a slot, at the ciphertext's scale; float64 adds its own.
func sameSlots(e *ckks.Evaluator, secret *ckks.SecretKey, ours *ckks.Ciphertext, theirs *rlwe.Ciphertext) error {
	imported, err := e.Import(theirs)
	if err != nil {
		return err
	}
	want, wantErr := secret.DecryptWithNoise(ours)
	got, gotErr := secret.DecryptWithNoise(imported)
	if err := cmp.Or(wantErr, gotErr); err != nil {
		return err
	}
	if ours.Level() != imported.Level() {
		return fmt.Errorf("got level %d, and from kiln %d", imported.Level(), ours.Level())
	}
	for i := range want {
		if !(math.Abs(real(got[i]-want[i])) <= 16*float64(len(want))/ours.Scale()+0x1p-45) {
			return fmt.Errorf("slot %d: got %v, and from kiln %v", i, got[i], want[i])
		}
	}
	return nil
}
