package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/fhe"
	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

func newTFHE(s *tensor.Session, params tfhe.Parameters) (*tfhe.SecretKey, *tfhe.EvaluationKey, *tfhe.Evaluator, error) {
	secret, err := tfhe.GenerateKey(params)
	if err != nil {
		return nil, nil, nil, err
	}
	key, err := secret.EvaluationKey(context.Background())
	if err != nil {
		return nil, nil, nil, err
	}
	e, err := fhe.New(s).TFHE(key)
	return secret, key, e, err
}

// storedWords returns the words between the header and the checksum of a key or of bits.
func storedWords(value encoding.BinaryMarshaler) ([]uint32, error) {
	const headerBytes = 64
	data, err := value.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return mem.Cast[uint32](data[headerBytes : len(data)-sha256.Size]), nil
}

func compareGates(ctx context.Context, b *bench) error {
	const batch = 64
	s := b.session.Scope()
	defer s.Close()
	secret, key, e, err := newTFHE(s, tfhe.Gates)
	if err != nil {
		return err
	}
	rng, left, right, want := rand.New(rand.NewPCG(1, 2)), make([]bool, batch), make([]bool, batch), make([]bool, batch)
	for i := range want {
		left[i], right[i] = rng.IntN(2) == 1, rng.IntN(2) == 1
		want[i] = !left[i] || !right[i]
	}
	x, xErr := secret.EncryptBits(left...)
	y, yErr := secret.EncryptBits(right...)
	xWords, xWordsErr := storedWords(x)
	yWords, yWordsErr := storedWords(y)
	keyWords, keyErr := storedWords(key)
	if err := cmp.Or(xErr, yErr, xWordsErr, yWordsErr, keyErr); err != nil {
		return err
	}
	peer, err := newGateBaseline(keyWords)
	if err != nil {
		return err
	}
	var ours *tfhe.Bits
	theirs, brief := make([]uint32, len(xWords)), b.schedule
	brief.rounds = min(brief.rounds, 3) // a call of the peer takes seconds
	if err := (fheContest{
		name: "TFHE NAND: each of 64 as a batch, shared among the threads", peer: "the same bootstrap in Go on the NTT of " + lattigoName, items: batch,
		// At each of 805 steps, modulo two primes: 12 transforms, and 32 products of polynomials.
		work: modular(805*2*(butterflies(12, 512)+32*512/1.5), 27, 1.5),
		ours: func() (err error) {
			ours, err = e.NAND(x, y)
			return err
		},
		theirs: func() error {
			return inShares(b.threads, batch, func(_, start, end int) error {
				peer.nand(theirs[start*gateRow:end*gateRow], xWords[start*gateRow:], yWords[start*gateRow:])
				return nil
			})
		},
		check: func() error {
			words, wordsErr := storedWords(ours)
			got, err := secret.DecryptBits(ours)
			if err == nil && !slices.Equal(got, want) {
				err = errors.New("kiln's result decrypts to other bits than NAND's")
			}
			return cmp.Or(wordsErr, err, sameWords(words, theirs))
		},
	}).run(ctx, b, brief); err != nil {
		return err
	}
	if x, err = x.Pick(0); err != nil {
		return err
	}
	return reportLatency(ctx, b, "TFHE: one gate alone", func() error {
		_, err := e.NAND(x, x)
		return err
	})
}

func timeBootstrap(ctx context.Context, b *bench) error {
	s := b.session.Scope()
	defer s.Close()
	secret, _, e, err := newTFHE(s, tfhe.Integers)
	if err != nil {
		return err
	}
	digit, digitErr := secret.EncryptDigits(tfhe.MaxDigit, 7)
	x, xErr := secret.EncryptUint(201, 8)
	if err := cmp.Or(digitErr, xErr); err != nil {
		return err
	}
	var result *tfhe.Digits
	if err := reportLatency(ctx, b, "TFHE: one programmable bootstrap alone", func() (err error) {
		result, err = fhe.New(s).TFHEBootstrap(e, digit, tfhe.Table{7: 12})
		return err
	}); err != nil {
		return err
	}
	if got, err := secret.DecryptDigits(result); err != nil || got[0] != 12 {
		return cmp.Or(err, errors.New("a programmable bootstrap gave the wrong digit"))
	}
	return reportLatency(ctx, b, "TFHE: one product of 8-bit integers", func() error {
		_, err := e.Mul(x, x)
		return err
	})
}

func reportLatency(ctx context.Context, b *bench, name string, call func() error) error {
	seconds, err := b.schedule.alternate(ctx, []side{inProcess(call)})
	if err != nil {
		return err
	}
	return b.report.addFigure(name, seconds[0]*1e3, "ms")
}
