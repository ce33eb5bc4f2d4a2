package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/tuneinsight/lattigo/v6/ring"

	"github.com/kiln/kiln/fhe"
	"github.com/kiln/kiln/tensor"
)

const lattigoName = "lattigo v6.2.0"

func fheSuite(ctx context.Context, b *bench) error {
	for _, compare := range []func(context.Context, *bench) error{compareTransforms, compareCKKS, compareTFHE} {
		if err := compare(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// fheContest is a case whose peer is in this process. A call of either side does so many items.
type fheContest struct {
	name, peer   string
	items        int
	work         work // of an item
	ours, theirs func() error
	check        func() error // after both have run
}

// run reports the seconds for each item.
func (c fheContest) run(ctx context.Context, b *bench, s schedule) error {
	if !b.wants(c.name) {
		return nil
	}
	if b.serial {
		return b.reportSerial(c.name, c.ours)
	}
	result, err := b.steadily(func() (comparison, error) {
		var fastest float64
		seconds, err := s.alternate(ctx, []side{inProcess(c.ours), noting(&fastest, inProcess(c.theirs))})
		if err != nil {
			return comparison{}, err
		}
		if err = c.check(); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %s: %v\n", c.name, c.peer, err)
		}
		items := float64(c.items)
		return comparison{
			Case: c.name, KilnSeconds: seconds[0] / items, Peer: c.peer, PeerSeconds: seconds[1] / items, peerBest: fastest / items,
			Ratio: seconds[1] / seconds[0], Checked: err == nil,
		}, nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return b.record(ctx, result, c.work)
}

// inShares gives each of so many goroutines an equal run of items.
func inShares(threads, items int, share func(thread, start, end int) error) error {
	var wg sync.WaitGroup
	errs := make([]error, threads)
	for thread := range threads {
		wg.Go(func() { errs[thread] = share(thread, thread*items/threads, (thread+1)*items/threads) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func compareTransforms(ctx context.Context, b *bench) error {
	for _, bits := range []int{50, 60} {
		for _, logN := range []int{12, 16} {
			if err := compareTransform(ctx, b, logN, bits); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareTransform gives each thread 2^17 words, in both directions.
func compareTransform(ctx context.Context, b *bench, logN, bits int) error {
	n, batch := 1<<logN, b.threads<<(17-logN)
	primes, err := fhe.Primes(n, bits, 1)
	if err != nil {
		return err
	}
	peer, err := ring.NewRing(n, primes)
	if err != nil {
		return err
	}
	s, rng := b.session.Scope(), rand.New(rand.NewPCG(1, 2))
	defer s.Close()
	words, theirs := make([]uint64, batch*n), make([]uint64, batch*n)
	for i := range words {
		words[i] = rng.Uint64N(primes[0])
	}
	f, x := fhe.New(s), tensor.FromSlice(s, words, batch, n)
	for _, direction := range []struct {
		name   string
		ours   func(*tensor.Tensor, ...uint64) *tensor.Tensor
		theirs func(src, dst []uint64)
	}{{"NTT", f.NTT, peer.SubRings[0].NTT}, {"inverse NTT", f.InverseNTT, peer.SubRings[0].INTT}} {
		var y *tensor.Tensor
		if err := (fheContest{
			name: fmt.Sprintf("%s 2^%d, %d-bit prime: each of %d, shared among the threads", direction.name, logN, bits, batch), peer: lattigoName, items: batch,
			work: modular(butterflies(1, n), bits, 1.5),
			ours: func() error {
				y.Close()
				y = direction.ours(x, primes...)
				return y.Err()
			},
			theirs: func() error {
				return inShares(b.threads, batch, func(_, start, end int) error {
					for i := start; i < end; i++ {
						direction.theirs(words[i*n:][:n], theirs[i*n:][:n])
					}
					return nil
				})
			},
			check: func() error {
				ours, err := tensor.ToSlice[uint64](y)
				return errors.Join(err, sameWords(ours, theirs))
			},
		}).run(ctx, b, b.schedule); err != nil {
			return err
		}
	}
	return nil
}

func sameWords(ours, theirs []uint64) error {
	if !slices.Equal(ours, theirs) {
		return errors.New("the bits differ")
	}
	return nil
}
