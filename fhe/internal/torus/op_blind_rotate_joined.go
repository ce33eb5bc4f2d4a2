package torus

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// ggsw returns the key from a step on, or its last GGSW ciphertext.
func (r *rotation[W]) ggsw(step int) []uint32 {
	return r.key[min(step, r.steps-1)*len(r.Primes)*r.keySize:]
}

// joinedSteps is [rotation.splitSteps] for [ntt.Joined]. A tile's first ciphertext joins the key for the others.
func (r *rotation[W]) joinedSteps() stepper[W] {
	const keyWords = ntt.JoinedBlocks * ntt.JoinedKeyWords
	spectra, keys := tensor.Scratch[uint64](r.c, r.c.Threads()*ntt.JoinedWords), tensor.Scratch[uint64](r.c, r.c.Threads()*keyWords)
	return func(words []W, worker, row, step, share, shares int) {
		x, key, acc := spectra[worker*ntt.JoinedWords:], keys[worker*keyWords:], mem.Cast[uint32](words)
		for column := range r.Columns {
			r.Joined.Start(x, acc, column, r.power(row, step))
		}
		for block := range ntt.JoinedBlocks {
			if share == 0 {
				r.Joined.Join(key, r.ggsw(step), block)
			}
			if r.Joined.Block(x, key, r.ggsw(step+1), block, share, shares); shares > 1 {
				key = key[ntt.JoinedKeyWords:]
			}
		}
		for column := range r.Columns {
			r.Joined.Finish(acc, x, column)
		}
	}
}

// inBlocks shares each ciphertext among threads, which would otherwise be idle. They
// meet twice a step: the ends of the transforms are shared by column, and the middle by block.
func (r *rotation[W]) inBlocks(first, batch, parts int) error {
	accs, spectra, step := tensor.Scratch[W](r.c, batch*r.accSize), tensor.Scratch[uint64](r.c, batch*ntt.JoinedWords), 0
	keys := tensor.Scratch[uint64](r.c, r.c.Threads()*ntt.JoinedKeyWords)
	ends := func(_, task, _ int) {
		row, column := task/r.Columns, task%r.Columns
		x, acc := spectra[row*ntt.JoinedWords:], mem.Cast[uint32](accs[row*r.accSize:])
		if step > 0 {
			r.Joined.Finish(acc, x, column)
		}
		if step < r.steps {
			r.Joined.Start(x, acc, column, r.power(first+row, step))
		}
	}
	middle := func(worker, task, _ int) {
		row, part := task/parts, task%parts
		for block := part * ntt.JoinedBlocks / parts; block < (part+1)*ntt.JoinedBlocks/parts; block++ {
			r.Joined.Join(keys[worker*ntt.JoinedKeyWords:], r.ggsw(step), block)
			r.Joined.Block(spectra[row*ntt.JoinedWords:], keys[worker*ntt.JoinedKeyWords:], r.ggsw(step+1), block, 0, 1)
		}
	}
	for row := range batch {
		r.start(accs[row*r.accSize:], first+row)
	}
	for ; step <= r.steps; step++ {
		if r.c.ParallelFor(batch*r.Columns, 1, ends); step < r.steps {
			r.c.ParallelFor(batch*parts, 1, middle)
		}
	}
	for row := range batch {
		r.finish(accs[row*r.accSize:], first+row)
	}
	return nil
}
