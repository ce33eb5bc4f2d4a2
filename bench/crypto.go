package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// cryptoBench is what the crypto suite's parts work with.
type cryptoBench struct {
	*bench
	c       *crypto.Crypto
	program string // the peers
	source  *rand.ChaCha8
}

// cryptoParts is the suite, in order.
var cryptoParts = []func(*cryptoBench, context.Context) error{
	(*cryptoBench).msm, (*cryptoBench).fft, (*cryptoBench).bls, (*cryptoBench).kzg, (*cryptoBench).poseidon,
}

// newCryptoBench needs a C compiler, for blst and c-kzg.
func newCryptoBench(ctx context.Context, b *bench) (*cryptoBench, error) {
	cb := &cryptoBench{b, crypto.New(b.session.WithContext(ctx)), filepath.Join(b.scratch, "crypto-peers"), rand.NewChaCha8([32]byte{})}
	build := exec.CommandContext(ctx, "go", "build", "-tags", "peers", "-o", cb.program, "./peers/crypto")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	_, err := output(build)
	return cb, err
}

func cryptoSuite(ctx context.Context, b *bench) error {
	cb, err := newCryptoBench(ctx, b)
	if err != nil {
		return err
	}
	for _, part := range cryptoParts {
		if err := part(cb, ctx); err != nil {
			return err
		}
	}
	return nil
}

// longRounds, as a number of rounds, stands for three single calls, each of which takes seconds.
const longRounds = 0

// limitedTo returns a bench that times a case for at most so many rounds.
func (b *bench) limitedTo(rounds int) *bench {
	limited := *b
	if limited.schedule.rounds = min(rounds, b.schedule.rounds); rounds == longRounds {
		limited.schedule.rounds, limited.schedule.long = 3, true
	}
	return &limited
}

// race sets kiln against the libraries' case of some name, for at most so many rounds.
func (b *cryptoBench) race(ctx context.Context, c contest, rounds int, name string, libraries ...string) error {
	if !b.wants(c.name) {
		return nil
	}
	for _, library := range libraries {
		command := []string{b.program, library, name}
		if library == "arkworks" {
			program, err := buildRustPeer(ctx, library)
			if err != nil {
				return err
			}
			command = []string{program, name}
		}
		c.peers = append(c.peers, command)
	}
	_, err := b.limitedTo(rounds).compare(ctx, c)
	return err
}

func rawArray[T any](values []T) tensor.Array { return tensor.Array{Data: mem.Cast[byte](values)} }

// producing returns the contest in which the peers must give the same bytes.
func producing(name string, w work, inputs map[string]tensor.Array, produce func() ([]byte, error)) contest {
	var last []byte
	return contest{
		name: name, work: w, inputs: inputs,
		call:  func() (err error) { last, err = produce(); return err },
		check: func(result []byte) error { return sameBytes(result, last) },
	}
}

func sameBytes(peer, kiln []byte) error {
	if len(kiln) == 0 || !bytes.Equal(peer, kiln) {
		return fmt.Errorf("got %.48x, and from kiln %.48x", peer, kiln)
	}
	return nil
}

// verifying returns the contest in which all must accept the input, and refuse it
// once the last bit of data, which is part of it, has changed.
func verifying(name string, w work, inputs map[string]tensor.Array, data []byte, verify func() error) contest {
	return contest{name: name, work: w, inputs: inputs, call: verify, check: func(result []byte) error {
		data[len(data)-1] ^= 1
		err := verify()
		if data[len(data)-1] ^= 1; !errors.Is(err, crypto.ErrVerification) {
			return errors.Join(errors.New("kiln does not find the changed bit"), err)
		}
		return sameBytes(result, []byte{1, 0})
	}}
}

func (b *cryptoBench) randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = b.source.Read(data) // which never fails
	return data
}

// scalars returns uniform elements.
func (b *cryptoBench) scalars(n int) []fr.Element {
	x := make([]fr.Element, 0, n)
	for len(x) < n {
		data := (*[fr.Bytes]byte)(b.randomBytes(fr.Bytes))
		data[0] &= 0x7f
		if e, err := fr.BigEndian.Element(data); err == nil {
			x = append(x, e)
		}
	}
	return x
}

// points returns points with no small relations: each is twice the last, plus a random one.
func (b *cryptoBench) points(n int) []bls12381.G1Affine {
	var steps [256]bls12381.G1Affine
	for i, s := range b.scalars(len(steps)) {
		steps[i].ScalarMultiplicationBase(s.BigInt(new(big.Int)))
	}
	chain := make([]bls12381.G1Jac, n)
	for i, step := range b.randomBytes(n) {
		chain[i].Double(&chain[max(i-1, 0)]).AddMixed(&steps[step])
	}
	return bls12381.BatchJacobianToAffineG1(chain)
}

func (b *cryptoBench) msm(ctx context.Context) error {
	const largest = 1 << 20
	points, scalars := b.points(largest), b.scalars(largest)
	for _, size := range []struct{ log, rounds int }{{12, 9}, {16, 3}, {20, longRounds}} {
		p, s := points[:1<<size.log], scalars[:1<<size.log]
		w := baseField(msmProducts(len(p), false))
		if err := b.race(ctx, producing(fmt.Sprintf("G1 MSM 2^%d", size.log), w, map[string]tensor.Array{"points": rawArray(p), "scalars": rawArray(s)}, func() ([]byte, error) {
			sum, err := b.c.BLS12381G1().MSM(p, s)
			return new(sum.Bytes())[:], err
		}), size.rounds, "msm", "gnark-crypto", "blst"); err != nil {
			return err
		}
	}
	const memory = "G1 MSM 2^20: peak memory of a process, input included, over the input's"
	if !b.wants(memory) {
		return nil
	}
	if err := b.writeInputs(map[string]tensor.Array{"points": rawArray(points), "scalars": rawArray(scalars)}); err != nil {
		return err
	}
	peak, err := peakMemory(ctx, "env", "-C", b.scratch, fmt.Sprint("OMP_NUM_THREADS=", b.threads), b.program, "kiln", "msm", "once")
	if err != nil {
		return err
	}
	return b.report.addFigure(memory, peak/float64(len(rawArray(points).Data)+len(rawArray(scalars).Data)), "×")
}

// fft leaves the values in bit-reversed order, as gnark-crypto does.
func (b *cryptoBench) fft(ctx context.Context) error {
	return b.fftWith(ctx, "FFT 2^20", "fft", crypto.FFTOptions{BitReversed: true})
}

func (b *cryptoBench) fftWith(ctx context.Context, name, peerCase string, o crypto.FFTOptions) error {
	coefficients := b.scalars(1 << 20)
	x := slices.Clone(coefficients)
	transform := func() error { return b.c.BLS12381Fr().FFT(x, o) }
	w := modular(butterflies(1, len(x)), fr.Bits, 2)
	return b.race(ctx, contest{name: name, work: w, inputs: map[string]tensor.Array{"scalars": rawArray(coefficients)}, call: transform, check: func(result []byte) error {
		copy(x, coefficients)
		return errors.Join(transform(), sameBytes(result, rawArray(x).Data))
	}}, 5, peerCase, "gnark-crypto")
}

func (b *cryptoBench) bls(ctx context.Context) error {
	const n = 128
	data := b.randomBytes(32 * n)
	messages, keys, signatures := slices.Collect(slices.Chunk(data, 32)), make([][]byte, n), make([][]byte, n)
	for i := range n {
		key, err := crypto.BLSGenerateKey(b.randomBytes(32))
		if err != nil {
			return err
		}
		if signatures[i], err = b.c.BLSSign(key, messages[i]); err != nil {
			return err
		}
		keys[i] = key.PublicKey().Bytes()
	}
	inputs := func(n int) map[string]tensor.Array {
		return map[string]tensor.Array{"keys": rawArray(slices.Concat(keys[:n]...)), "messages": rawArray(data[:32*n]), "signatures": rawArray(slices.Concat(signatures[:n]...))}
	}
	if err := b.race(ctx, verifying("verify 128 signatures", baseField(signatureProducts(n)), inputs(n), data, func() error {
		return b.c.BLSVerifyBatch(signatures, messages, keys)
	}), 9, "signatures", "blst"); err != nil {
		return err
	}
	if err := b.badBatches(ctx, signatures, messages, keys); err != nil {
		return err
	}
	for _, library := range []string{"blst", "gnark-crypto"} {
		if err := b.race(ctx, verifying("verify one signature, against "+library, baseField(signatureProducts(1)), inputs(1), messages[0], func() error {
			return b.c.BLSVerify(signatures[0], messages[0], keys[0])
		}), 9, "signature", library); err != nil {
			return err
		}
	}
	return nil
}

// badBatches sets batches in which some entries have another's signature against a good one.
func (b *cryptoBench) badBatches(ctx context.Context, signatures, messages, keys [][]byte) error {
	n := len(signatures)
	for _, bad := range []int{1, (n + 5) / 10, n} {
		name := fmt.Sprintf("%d signatures of which %d are bad, over a good batch's time", n, bad)
		if !b.wants(name) {
			continue
		}
		mixed := slices.Clone(signatures)
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n)[:bad] {
			mixed[i] = signatures[(i+1)%n]
		}
		seconds, err := b.schedule.alternate(ctx, []side{
			inProcess(func() error { return b.c.BLSVerifyBatch(signatures, messages, keys) }),
			inProcess(func() error {
				if err := b.c.BLSVerifyBatch(mixed, messages, keys); !errors.Is(err, crypto.ErrVerification) {
					return errors.Join(errors.New("kiln does not find the bad entries"), err)
				}
				return nil
			}),
		})
		if err != nil {
			return err
		}
		if err := b.report.addFigure(name, seconds[1]/seconds[0], "×"); err != nil {
			return err
		}
	}
	return nil
}
