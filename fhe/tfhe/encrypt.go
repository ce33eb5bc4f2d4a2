package tfhe

import (
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/internal/entropy"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// encrypter is a secret key or a public one.
type encrypter interface{ keySet() identity }

// encrypt returns a row for each message, which counts multiples of q/32.
func encrypt(key encrypter, messages []int) (rows, error) {
	if key.keySet().set() == nil {
		return rows{}, errEmpty
	}
	if len(messages) > MaxLen {
		return rows{}, fmt.Errorf("got %d values, want at most %d: %w", len(messages), MaxLen, ErrRange)
	}
	seed, err := entropy.Seed()
	if err != nil {
		return rows{}, err
	}
	return byWidth(key.keySet().set(), encryptWords[uint32], encryptWords[uint64])(key, messages, seed), nil
}

func encryptWords[W ntt.Word](key encrypter, messages []int, random randomness) rows {
	width := key.keySet().set().row()
	words := make([]W, len(messages)*width)
	x := rows{identity: key.keySet(), data: mem.Cast[byte](words)}
	switch k := key.(type) {
	case *SecretKey:
		rest, r, seed := secretOf[W](k).rest, random.generator("noise", 0), random.seed("masks", 0)
		for i := range messages {
			mask := words[i*width:][:width-1]
			expand(mask, seed, i)
			words[i*width+width-1] = rest.body(r, mask, 0)
		}
		x.seed = &seed
	case *PublicKey:
		for i, part := range slices.Collect(slices.Chunk(words, 256*width)) {
			addSamples(k, part, random.seed("part", i))
		}
	}
	for i, m := range messages {
		words[i*width+width-1] += torus.Unit[W](m)
	}
	return x
}

// addSamples adds to each row its own random subset of the key's samples.
func addSamples[W ntt.Word](k *PublicKey, dst []W, random randomness) {
	s, threads := k.set(), cores()
	width, sums := s.row(), make([]W, threads*len(dst))
	eachRun(context.Background(), s, k.seed, threads, func(worker, first int, rows []W) {
		for i, body := range tensor.Elements[W](k.bodies)[first:][:sampleRun] {
			rows[i*width+width-1] = body
		}
		r, chosen := random.generator("subsets", first), make([]W, sampleRun)
		for sum := range slices.Chunk(sums[worker*len(dst):][:len(dst)], width) {
			for i, bits := 0, r.Uint64(); i < sampleRun; i++ {
				chosen[i] = W(bits >> i & 1)
			}
			addRows(sum, rows, chosen, width)
		}
	})
	addRows(dst, sums, slices.Repeat([]W{1}, threads), len(dst))
}

// decrypt returns each row's phase, as a fraction of 2^64.
func decrypt(k *SecretKey, x rows) ([]uint64, error) {
	if err := k.keySet().owns(x.identity); err != nil {
		return nil, err
	}
	return byWidth(k.set(), phases[uint32], phases[uint64])(k, x), nil
}

func phases[W ntt.Word](k *SecretKey, x rows) []uint64 {
	rest, all := secretOf[W](k).rest, make([]uint64, x.len())
	for i := range all {
		all[i] = uint64(rest.phase(mem.Cast[W](x.row(i)))) << (64 - ntt.Width[W]())
	}
	return all
}
