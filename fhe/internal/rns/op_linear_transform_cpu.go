package rns

import (
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/tensor"
)

// transformer is one [LinearTransform] on the CPU. Memory bounds it, so the baby steps
// exist only a block at a time, in cache, where each is multiplied by all its diagonals.
type transformer struct {
	*switcher
	steps[tensor.Array]
	distinctBabies []uint64
	blocks         []workspace // for each baby step two blocks, for each diagonal of a giant step one, and one more
}

func linearTransformOnCPU(c *tensor.Call) error {
	g := gadgetOf(c.Attrs, c.In[0].Spec)
	t := &transformer{switcher: newSwitcher(c, g), steps: stepsOf(c.Attrs, c.In)}
	t.distinctBabies = distinct(t.babies)
	giants, limbs := distinct(t.giants, []uint64{1}), len(g.primes)
	sums, members, most := make([]tensor.Array, len(giants)), make([][]int, len(giants)), 0
	for i, giant := range giants {
		sums[i] = tensor.ArrayOf(tensor.Scratch[uint64](c, 2*limbs*g.n), 2, limbs, g.n)
		for d, power := range t.giants {
			if power == giant {
				members[i] = append(members[i], d)
			}
		}
		most = max(most, len(members[i]))
	}
	t.blocks = workspaces(c, (2*len(t.distinctBabies)+most+1)*min(g.n, ntt.MaxBlock), 2, most)
	t.spare = tensor.Scratch[uint64](c, max(t.digitRows(), 2*(g.run+2))*g.n)
	t.share()
	t.babySteps(sums, members)

	t.x = tensor.ArrayOf(tensor.Scratch[uint64](c, g.level*g.n), 1, g.level, g.n)
	for i, sum := range sums[1:] {
		g.rescale(c, t.x, tensor.ArrayOf(words(sum)[limbs*g.n:], 1, limbs, g.n), t.spare)
		t.share()
		t.giantStep(sums[0], sum, giants[i+1])
	}
	g.rescale(c, c.Out[0], sums[0], t.spare)
	return nil
}

func (t *transformer) block(r pipelineRow, i int) []uint64 {
	return t.blocks[r.worker].rows[i*r.Block():][:r.Block()]
}

// babySteps sets each sum to that of its member diagonals, times their baby steps.
func (t *transformer) babySteps(sums []tensor.Array, members [][]int) {
	sources := make([][]uint32, len(t.distinctBabies))
	for b, power := range t.distinctBabies {
		sources[b] = permutation(t.n, int(power))
	}
	p, parts := t.byPrime(t.digit), max(1, t.n/ntt.MaxBlock)
	p.block = func(r pipelineRow, start, _ int) { t.finishDigits(r, start) }
	p.tails = parts
	p.tail = func(r pipelineRow, part int) {
		for start := part * t.n / parts; start < (part+1)*t.n/parts; start += r.Block() {
			for b, power := range t.distinctBabies {
				for poly := range 2 {
					t.babyBlock(r, t.block(r, 1+2*b+poly), power, sources[b], poly, start)
				}
			}
			for i, sum := range sums {
				t.multiplyBlock(r, sum, members[i], start)
			}
		}
	}
	t.runPipeline(t.c, p)
}

func (t *transformer) babyBlock(r pipelineRow, dst []uint64, power uint64, sources []uint32, poly, start int) {
	switch j := t.prime(r.row); {
	case power != 1:
		from, sum := sourceBlock(r, sources, start), t.block(r, 0)
		t.dot(r, sum, t.keys[power], poly, from)
		t.settle(r, sum, nil, poly, from)
		permute(dst, sum, sources[start:][:len(dst)])
	case j < t.level:
		r.Combine(dst, t.blocks[r.worker].list(ntt.Term{X: t.limbOf(t.x, poly, j), Factor: t.raise[j]}), start, 0, 0)
	default:
		clear(dst)
	}
}

func (t *transformer) multiplyBlock(r pipelineRow, sum tensor.Array, members []int, start int) {
	j, pairs := t.prime(r.row), t.blocks[r.worker].pairs[:len(members)]
	for poly := range 2 {
		for i, d := range members {
			limb := basis{n: sizeOf(t.diagonals[d].Spec)}.limbOf(t.diagonals[d], 0, j)
			pairs[i] = ntt.Pair{
				A: t.block(r, 1+2*slices.Index(t.distinctBabies, t.babies[d])+poly),
				B: t.blockOf(limb, start, t.block(r, 1+2*len(t.distinctBabies)+i), poly > 0),
			}
		}
		r.Dot(t.limbOf(sum, poly, j)[start:][:r.Block()], pairs, 0)
	}
}

// giantStep adds a rotation of inner to total. The switcher has the shares of inner's second polynomial, divided.
func (t *transformer) giantStep(total, inner tensor.Array, power uint64) {
	sources, p := permutation(t.n, int(power)), t.byPrime(t.digit)
	p.block = func(r pipelineRow, start, end int) {
		j, from, sum, moved := t.prime(r.row), sourceBlock(r, sources, start), t.block(r, 0), t.block(r, 1)
		one := ntt.NewFactor(1, t.primes[j])
		t.finishDigits(r, from)
		for poly, other := range [][]uint64{t.limbOf(inner, 0, j)[from:], nil} {
			t.dot(r, sum, t.keys[power], poly, from)
			t.settle(r, sum, other, poly, from)
			permute(moved, sum, sources[start:end])
			dst := t.limbOf(total, poly, j)[start:end]
			r.Combine(dst, t.blocks[r.worker].list(ntt.Term{X: dst, Factor: one}, ntt.Term{X: moved, Factor: one}), 0, 0, 0)
		}
	}
	t.runPipeline(t.c, p)
}
