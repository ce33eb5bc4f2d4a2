package torus

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
)

// ggsw returns the key from a step on, or its last GGSW ciphertext.
func (r *rotation[W]) ggsw(step int) []uint32 {
	return r.key[min(step, r.steps-1)*len(r.Primes)*r.keySize:]
}

// joinedSteps is [rotation.splitSteps] for [ntt.Joined]. A tile's first ciphertext joins the key for the others.
func (r *rotation[W]) joinedSteps() stepper[W] {
	words, keyWords := cpu.Apart[uint64](ntt.JoinedWords), cpu.Apart[uint64](ntt.JoinedBlocks*ntt.JoinedKeyWords)
	spectra, keys := tensor.Scratch[uint64](r.c, r.c.Threads()*words), tensor.Scratch[uint64](r.c, r.c.Threads()*keyWords)
	return func(accumulator []W, worker, row, step, share, shares int) {
		x, key, acc := spectra[worker*words:], keys[worker*keyWords:], mem.Cast[uint32](accumulator)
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

// inBlocks shares each ciphertext among threads, which would otherwise be idle. A step has two
// phases: the ends of the transforms are shared by column, and the middle by block.
func (r *rotation[W]) inBlocks(first, batch, most int) error {
	parts, apart := 1<<logOf(most), cpu.Apart[uint64](ntt.JoinedKeyWords)
	accs, spectra := tensor.Scratch[W](r.c, batch*r.accSize), tensor.Scratch[uint64](r.c, batch*ntt.JoinedWords)
	keys, phases := tensor.Scratch[uint64](r.c, r.c.Threads()*apart), make([]*par.Phases, batch)
	for row := range batch {
		r.start(accs[row*r.accSize:], first+row)
		phases[row] = par.NewPhases(parts)
	}
	r.c.ParallelFor(batch*parts, 1, func(worker, task, _ int) {
		row := task / parts
		s := sharedRow[W]{r, first + row, ntt.JoinedBlocks / parts, mem.Cast[uint32](accs[row*r.accSize:]), spectra[row*ntt.JoinedWords:], keys[worker*apart:]}
		phases[row].Run(task%parts, 2*r.steps+1, func(phase, part int) {
			if phase%2 == 1 {
				s.middle(phase/2, part)
			} else if part < r.Columns {
				s.ends(phase/2, part)
			}
		})
	})
	for row := range batch {
		r.finish(accs[row*r.accSize:], first+row)
	}
	return nil
}

// sharedRow is one thread's view of a ciphertext that several share. Each asks
// for the blocks that another core holds a while before it writes them.
type sharedRow[W ntt.Word] struct {
	*rotation[W]
	row, blocks int // in a part
	acc         []uint32
	x, joined   []uint64
}

// ends finishes one column of the step before, and starts that of this step.
func (s *sharedRow[W]) ends(step, column int) {
	if step > 0 {
		s.Joined.Finish(s.acc, s.x, column)
	}
	if step == s.steps {
		return
	}
	for block := range ntt.JoinedBlocks {
		s.take(column, block)
	}
	s.Joined.Start(s.x, s.acc, column, s.power(s.row, step))
}

func (s *sharedRow[W]) middle(step, part int) {
	take := func(block int) {
		for column := range s.Columns {
			s.take(column, block)
		}
	}
	first, end := part*s.blocks, (part+1)*s.blocks
	take(first)
	for block := first; block < end; block++ {
		if s.Joined.Join(s.joined, s.ggsw(step), block); block+1 < end {
			take(block + 1)
		}
		s.Joined.Block(s.x, s.joined, s.ggsw(step+1), block, 0, 1)
	}
}

// take asks for a block of a column, unless the same part has it in both phases.
func (s *sharedRow[W]) take(column, block int) {
	if block/s.blocks != column {
		s.Joined.Take(s.x, column, block)
	}
}
