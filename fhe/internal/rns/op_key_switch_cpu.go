package rns

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/tensor"
)

// switcher is one key switch on the CPU. It works a prime at a time, so that a
// digit goes from base conversion through its transform to the product with the
// key without leaving the cache.
type switcher struct {
	*gadget
	c        *tensor.Call
	x, given tensor.Array // the element, and its digits unless those are absent
	tables   []*ntt.Limb
	spaces   []workspace
	shares   []uint64 // for each digit, run+1 rows
	spare    []uint64 // rows for the slots of a pipeline
}

func newSwitcher(c *tensor.Call, g *gadget) *switcher {
	return &switcher{gadget: g, c: c, x: c.In[0], tables: g.limbs(c), spaces: workspaces(c, 0, g.run+2, len(g.digits))}
}

func (s *switcher) sharesOf(d int) []uint64 { return s.shares[d*(s.run+1)*s.n:] }

// last returns limb j of the polynomial that is switched.
func (s *switcher) last(j int) []uint64 { return s.limbOf(s.x, s.x.Shape[0]-1, j) }

// isOwn reports whether prime j is in digit d's run, where the digit is the polynomial.
func (s *switcher) isOwn(d, j int) bool { return j < s.level && j/s.run == d }

func (s *switcher) share() {
	if s.shares == nil {
		s.shares = tensor.Scratch[uint64](s.c, len(s.digits)*(s.run+1)*s.n)
	}
	s.invert(s.c, s.level, func(j int) (*ntt.Limb, []uint64, []uint64, uint64) {
		return s.tables[j], s.row(s.sharesOf(j/s.run), j%s.run), s.last(j), s.digits[j/s.run].scales[j%s.run]
	})
	s.eachPart(s.c, len(s.digits), func(worker, d, start, end int) {
		s.digits[d].countWraps(s.tables[0], s.sharesOf(d), s.n, start, end, s.spaces[worker].terms)
	})
}

func decomposeOnCPU(c *tensor.Call) error {
	s := newSwitcher(c, gadgetOf(c.Attrs, c.In[0].Spec))
	s.share()
	p := s.byPrime(func(d, j, _ int) ([]uint64, bool) { return s.limbOf(c.Out[0], d, j), !s.isOwn(d, j) })
	p.block = func(r pipelineRow, start, end int) {
		j := s.prime(r.row)
		for d := range s.digits {
			if digit := s.limbOf(c.Out[0], d, j); s.isOwn(d, j) {
				copy(digit[start:end], s.last(j)[start:])
			} else {
				r.Finish(digit, start)
			}
		}
	}
	s.runPipeline(c, p)
	return nil
}

// digit returns digit d modulo prime j, and whether it has to be computed, in a slot's spare rows.
func (s *switcher) digit(d, j, slot int) (row []uint64, computed bool) {
	switch {
	case s.given.Present():
		return s.limbOf(s.given, d, j), false
	case s.isOwn(d, j):
		return s.last(j), false
	}
	return s.row(s.spare, slot*len(s.digits)+d), true
}

// digitRows returns the spare rows that [switcher.digit] needs.
func (s *switcher) digitRows() int {
	return s.slots(s.c, len(s.primes), len(s.digits[0].from)) * len(s.digits)
}

func keySwitchOnCPU(c *tensor.Call) error {
	x, kept := c.In[0], c.Out[0].Shape[1]
	g := gadgetOf(c.Attrs, x.Spec)
	s := newSwitcher(c, g)
	if s.given = c.In[2]; !s.given.Present() {
		s.share()
	}
	s.spare = tensor.Scratch[uint64](c, max(s.digitRows(), g.slots(c, 2*kept, len(g.primes)-kept))*g.n)
	if kept == len(g.primes) {
		s.multiplyRaised()
		return nil
	}
	d := divisionOf(g.primes, kept)
	size := (len(d.from) + 1) * g.n
	all := tensor.Scratch[uint64](c, 2*size)
	remainders := [2][]uint64{all[:size], all[size:]}
	s.multiplyByKey(d, remainders)
	g.eachPart(c, 2, func(worker, poly, start, end int) {
		d.countWraps(s.tables[0], remainders[poly], g.n, start, end, s.spaces[worker].terms)
	})
	s.divide(d, all)
	return nil
}

// prime returns the prime of a row of [switcher.byPrime]. The divisors come first, as they take longer.
func (s *switcher) prime(row int) int { return len(s.primes) - 1 - row }

// byPrime starts a pipeline whose heads begin the digits modulo each prime, in the rows that digit gives.
func (s *switcher) byPrime(digit func(d, j, slot int) (row []uint64, computed bool)) pipeline {
	p := pipeline{rows: len(s.primes), limb: func(row int) *ntt.Limb { return s.tables[s.prime(row)] }}
	if s.shares == nil {
		return p
	}
	p.shares, p.heads = len(s.digits[0].from), len(s.digits)
	p.convert = func(r pipelineRow, d, start, end int) {
		if row, computed := digit(d, s.prime(r.row), r.slot); computed {
			s.digits[d].convert(r.Limb, row, s.sharesOf(d), s.prime(r.row), start, end, s.spaces[r.worker].terms)
		}
	}
	p.head = func(r pipelineRow, d int) {
		if row, computed := digit(d, s.prime(r.row), r.slot); computed {
			r.Begin(row, row)
		}
	}
	return p
}

// finishDigits completes a block of each digit.
func (s *switcher) finishDigits(r pipelineRow, start int) {
	for d := range s.digits {
		if digit, computed := s.digit(d, s.prime(r.row), r.slot); computed {
			r.Finish(digit, start)
		}
	}
}

// dot sets sum to a block of digit·key, for one of the key's two polynomials.
func (s *switcher) dot(r pipelineRow, sum []uint64, key tensor.Array, poly, start int) {
	j, pairs := s.prime(r.row), s.spaces[r.worker].pairs
	for d := range pairs {
		digit, _ := s.digit(d, j, r.slot)
		pairs[d] = ntt.Pair{A: digit, B: s.keyRow(key, d, poly, j)}
	}
	r.Dot(sum, pairs, start)
}

// settle takes a block of digit·key out of Montgomery form, and adds that block of P·x, and another unless it is nil.
func (s *switcher) settle(r pipelineRow, sum, other []uint64, poly, start int) {
	j := s.prime(r.row)
	list := s.spaces[r.worker].list(ntt.Term{X: sum, Factor: s.unradix[j]})
	if j < s.level && poly < s.x.Shape[0]-1 {
		list = append(list, ntt.Term{X: s.limbOf(s.x, poly, j)[start:], Factor: s.raise[j]})
	}
	if other != nil {
		list = append(list, ntt.Term{X: other, Factor: ntt.NewFactor(1, s.primes[j])})
	}
	r.Combine(sum, list, 0, 0, 0)
}

// sourceBlock returns the start of the block that an automorphism moves to another.
// It moves whole blocks, so each can be permuted while it is in cache.
func sourceBlock(r pipelineRow, sources []uint32, start int) int {
	return int(sources[start]) & -r.Block()
}

// multiplyRaised is a key switch with no division.
func (s *switcher) multiplyRaised() {
	sources := permutation(s.n, powerOf(s.c.Attrs, s.n))
	blocks := workspaces(s.c, ntt.MaxBlock, 0, 0)
	p := s.byPrime(s.digit)
	p.block = func(r pipelineRow, start, end int) {
		from, sum := sourceBlock(r, sources, start), blocks[r.worker].rows[:r.Block()]
		s.finishDigits(r, from)
		for poly := range 2 {
			s.dot(r, sum, s.c.In[1], poly, from)
			s.settle(r, sum, nil, poly, from)
			permute(s.limbOf(s.c.Out[0], poly, s.prime(r.row))[start:], sum, sources[start:end])
		}
	}
	s.runPipeline(s.c, p)
}

// multiplyByKey sums digit·key modulo each prime. A kept limb's two sums wait in the result,
// still in Montgomery form, and a divisor's become its shares of the two remainders.
func (s *switcher) multiplyByKey(div *division, remainders [2][]uint64) {
	y := s.c.Out[0]
	kept := y.Shape[1]
	p := s.byPrime(s.digit)
	p.block = func(r pipelineRow, start, end int) {
		j := s.prime(r.row)
		s.finishDigits(r, start)
		for poly := range remainders {
			if j < kept {
				s.dot(r, s.limbOf(y, poly, j)[start:end], s.c.In[1], poly, start)
				continue
			}
			sum := s.row(remainders[poly], j-kept)
			s.dot(r, sum[start:end], s.c.In[1], poly, start)
			if j < s.level {
				s.settle(r, sum[start:end], nil, poly, start)
			}
			r.BeginInverse(sum, sum, start)
		}
	}
	p.tails = 2
	p.tail = func(r pipelineRow, poly int) {
		j := s.prime(r.row)
		if j < kept {
			return
		}
		w := div.scales[j-kept]
		if j >= s.level { // it was not settled
			w = ntt.Mul(w, s.unradix[j].W, s.primes[j])
		}
		scale := r.NewScale(w)
		r.FinishInverse(s.row(remainders[poly], j-kept), &scale)
	}
	s.runPipeline(s.c, p)
}

// divide takes the sums that wait in the result to their quotients, adds x, and applies the automorphism.
func (s *switcher) divide(div *division, shares []uint64) {
	x, y := s.c.In[0], s.c.Out[0]
	p := div.remainders(s.tables, s.spaces, 2, shares, func(r pipelineRow) []uint64 { return s.row(s.spare, r.slot) })
	if power := powerOf(s.c.Attrs, s.n); power != 1 {
		sources := permutation(s.n, power)
		p.tails = 1
		p.tail = func(r pipelineRow, _ int) { permute(s.limbOf(y, r.row%2, r.row/2), s.row(s.spare, r.slot), sources) }
	}
	factors := make([]struct{ sum, x ntt.Factor }, y.Shape[1])
	for j, q := range s.primes[:len(factors)] {
		factors[j].sum = ntt.NewFactor(ntt.Mul(s.unradix[j].W, div.inverses[j].W, q), q)
		factors[j].x = ntt.NewFactor(ntt.Mul(s.raise[j].W, div.inverses[j].W, q), q)
	}
	p.block = func(r pipelineRow, start, _ int) {
		j, poly := r.row/2, r.row%2
		sum, spare := s.limbOf(y, poly, j), s.row(s.spare, r.slot)
		dst := sum
		if p.tails > 0 {
			dst = spare
		}
		list := s.spaces[r.worker].list(ntt.Term{X: sum, Factor: factors[j].sum})
		if poly < x.Shape[0]-1 {
			list = append(list, ntt.Term{X: s.limbOf(x, poly, j), Factor: factors[j].x})
		}
		div.finishQuotient(r.Limb, dst, spare, j, start, list)
	}
	s.runPipeline(s.c, p)
}
