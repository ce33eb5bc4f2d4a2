package torus

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor"
)

// tileBytes is the accumulators that share a row of the key while both are in
// the second-level cache.
const tileBytes = 384 << 10

// rotation is one call of [BlindRotate] on the CPU. Its sizes are in words.
type rotation[W ntt.Word] struct {
	*ntt.Rotator[W]
	c      *tensor.Call
	x      []W
	key    []uint32
	steps  int
	digits []uint32 // for each worker, the digits and then their transforms

	accSize, digitSize, keySize, residueSize int // the last two for one prime
}

func rotateOnCPU[W ntt.Word](c *tensor.Call) error {
	s, _ := shapeOfRotation(c.In[1].Spec, c.In[2].Spec, c.Attrs)
	r := &rotation[W]{
		Rotator: rotatorOf[W](c, s), c: c, x: tensor.Elements[W](c.In[0]), key: tensor.Elements[uint32](c.In[2]), steps: c.In[2].Shape[0],
		accSize: s.Columns * (s.N + ntt.Guard), digitSize: s.Rows() * s.N, keySize: s.Rows() * s.Columns * s.N, residueSize: s.Columns * s.N,
	}
	steps, shared, mostParts := r.splitSteps, r.inParts, len(r.Primes)
	if r.Joined != nil {
		steps, shared, mostParts = r.joinedSteps, r.inBlocks, ntt.JoinedBlocks
	} else {
		r.digits = tensor.Scratch[uint32](c, c.Threads()*2*r.digitSize)
	}
	batch := c.In[0].Shape[0]
	rest := batch % c.Threads() // which would leave threads idle
	parts := min(c.Threads()/max(rest, 1), mostParts)
	if rest == 0 || parts == 1 {
		return r.inTiles(batch, steps())
	}
	if rest < batch {
		if err := r.inTiles(batch-rest, steps()); err != nil {
			return err
		}
	}
	return shared(batch-rest, rest, parts)
}

func (r *rotation[W]) start(acc []W, row int) {
	tables, body := r.c.In[1], acc[r.accSize-r.N-ntt.Guard:r.accSize]
	clear(acc[:r.accSize])
	rotate(body[:r.N], tensor.Elements[W](tables)[row%tables.Shape[0]*r.N:][:r.N], 2*r.N-r.power(row, r.steps))
	ntt.SetGuard(body)
}

// power returns word i of a ciphertext, modulo 2N.
func (r *rotation[W]) power(row, i int) int { return Top(r.x[row*(r.steps+1)+i], logOf(2*r.N)) }

// multiply does some primes of one step, and prefetches that share of the next row of the key.
func (r *rotation[W]) multiply(residues []uint32, acc []W, worker, row, step, from, to, share int) {
	digits := r.digits[worker*2*r.digitSize:]
	r.Digits(digits, acc, r.power(row, step))
	for prime := from; prime < to; prime++ {
		spectra, at := digits[r.digitSize:], (step*len(r.Primes)+prime)*r.keySize
		if prime == to-1 {
			spectra = digits
		}
		ahead := min(at+len(r.Primes)*r.keySize+share*r.N%r.keySize, len(r.key)-r.N)
		r.Multiply(residues[prime*r.residueSize:], digits, spectra, r.key[at:], r.key[ahead:], prime)
	}
}

func (r *rotation[W]) accumulate(acc []W, residues []uint32) {
	for column := range r.Columns {
		r.Accumulate(acc, residues, column)
	}
}

func (r *rotation[W]) finish(acc []W, row int) {
	width := r.c.Out[0].Shape[1]
	extract(tensor.Elements[W](r.c.Out[0])[row*width:][:width], acc, r.N, r.N+ntt.Guard)
}

// stepper does a step of a ciphertext's rotation, and prefetches one of so many shares of the key for the next.
type stepper[W ntt.Word] func(acc []W, worker, row, step, share, shares int)

// splitSteps returns the stepper that takes the primes one by one.
func (r *rotation[W]) splitSteps() stepper[W] {
	size := len(r.Primes) * r.residueSize
	residues := tensor.Scratch[uint32](r.c, r.c.Threads()*size)
	return func(acc []W, worker, row, step, share, _ int) {
		r.multiply(residues[worker*size:], acc, worker, row, step, 0, len(r.Primes), share)
		r.accumulate(acc, residues[worker*size:])
	}
}

// inTiles gives each thread whole ciphertexts.
func (r *rotation[W]) inTiles(batch int, advance stepper[W]) error {
	threads := min(r.c.Threads(), batch)
	tiles := min(batch, threads*ints.CeilDiv(batch*r.accSize*r.Width/8, threads*tileBytes))
	apart := cpu.Apart[W](ints.CeilDiv(batch, tiles) * r.accSize)
	accs := tensor.Scratch[W](r.c, threads*apart)
	ctx := r.c.Context()
	r.c.ParallelFor(tiles, 1, func(worker, tile, _ int) {
		first, end := tile*batch/tiles, (tile+1)*batch/tiles
		acc := func(row int) []W { return accs[worker*apart+(row-first)*r.accSize:] }
		for row := first; row < end; row++ {
			r.start(acc(row), row)
		}
		for step := 0; step < r.steps && ctx.Err() == nil; step++ {
			for row := first; row < end; row++ {
				advance(acc(row), worker, row, step, row-first, end-first)
			}
		}
		for row := first; row < end; row++ {
			r.finish(acc(row), row)
		}
	})
	return ctx.Err()
}

// inParts shares each ciphertext's primes among threads, which would otherwise
// be idle. Each part keeps its own copy of the accumulator, so that the threads
// meet only once a step, and exchange only residues.
func (r *rotation[W]) inParts(first, batch, parts int) error {
	size, step := len(r.Primes)*r.residueSize, 0
	accs := tensor.Scratch[W](r.c, batch*parts*r.accSize)
	residues := tensor.Scratch[uint32](r.c, 2*batch*size)
	run := func(worker, task, _ int) {
		row, part, acc := task/parts, task%parts, accs[task*r.accSize:]
		if step == 0 {
			r.start(acc, first+row)
		} else {
			r.accumulate(acc, residues[(2*row+1-step%2)*size:])
		}
		if step < r.steps {
			r.multiply(residues[(2*row+step%2)*size:], acc, worker, first+row, step, part*len(r.Primes)/parts, (part+1)*len(r.Primes)/parts, 0)
		} else if part == 0 {
			r.finish(acc, first+row)
		}
	}
	for ; step <= r.steps; step++ {
		r.c.ParallelFor(batch*parts, 1, run)
	}
	return nil
}
