package attention

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
)

// Forward is the forward pass, cut into tasks. Each takes a panel of queries
// past blocks of keys with an online softmax. If the panels are few, as when
// decoding, the keys are cut into spans as well, whose results are then merged.
// The cuts depend on the sizes alone.
type Forward struct {
	Inputs
	Y     Floats
	LSE   []float32 // each query's log-sum-exp, or 0 if it sees no key
	Total []float32 // its sum of exp(score - LSE), or 1 if it sees no key

	// Scratch must hold what Plan asks for, for each thread, and Partial likewise in all.
	Scratch, Partial []float32

	spans, spanKeys int
	perWorker       int
}

const (
	// enoughPanels is the tasks that keep the threads of a large machine busy.
	enoughPanels = 64
	// minSpan is the keys that repay a task and a merge.
	minSpan = 4 * keyBlock
)

// softmaxState is where the softmax of a panel stands after some keys.
type softmaxState struct {
	maximum, total []float32 // for each column: the highest score, and the sum of exp(score - maximum)
	sums           []float32 // Dim × width: the values, weighted likewise
}

func (a *Forward) stateSize() int {
	return (a.Dim + 2) * gemm.For[float32](a.Tier).RoundUp(min(a.Rows(), a.panelQueries()))
}

func (p *queryPanel) stateIn(space []float32) softmaxState {
	return softmaxState{cpu.Take(&space, p.width), cpu.Take(&space, p.width), cpu.Take(&space, p.Dim*p.width)}
}

// Plan returns the number of tasks of Attend and then of Merge, the elements of
// Scratch for each thread, and those of Partial.
func (a *Forward) Plan() (tasks, merges, scratch, partial int) {
	panels := a.Matrices() * a.panels()
	a.spanKeys = max(minSpan, ints.CeilDiv(ints.CeilDiv(a.Keys, ints.CeilDiv(enoughPanels, panels)), keyBlock)*keyBlock)
	if a.Queries >= a.panelQueries() && a.Keys <= 2*a.Queries { // a prompt has panels in proportion to its keys
		a.spanKeys = max(1, a.Keys)
	}
	a.spans = max(1, ints.CeilDiv(a.Keys, a.spanKeys))
	a.perWorker = ints.RoundUp(a.panelScratch()+a.stateSize(), cpu.MaxLanes)
	if a.spans == 1 {
		return panels, 0, a.perWorker, 0
	}
	return panels * a.spans, panels, a.perWorker, panels * a.spans * a.stateSize()
}

// open returns a panel and the rest of a worker's scratch. A matrix's last panels
// come first, since under a causal mask they are the longest.
func (a *Forward) open(worker, index int) (queryPanel, []float32) {
	scratch, panels := a.Scratch[worker*a.perWorker:][:a.perWorker], a.panels()
	p := a.panel(index/panels, panels-1-index%panels, &scratch)
	return p, scratch
}

// Attend takes one panel through one span of keys.
func (a *Forward) Attend(worker, task int) {
	p, space := a.open(worker, task/a.spans)
	if a.spans > 1 {
		space = a.Partial[task*a.stateSize():]
	}
	state, from := p.stateIn(space), task%a.spans*a.spanKeys
	to := min(from+a.spanKeys, p.maxVisible)
	p.load(p.queries, a.Q)
	p.applyScale(p.queries)
	p.attend(state, from, to, false)
	if !p.finite(state.sums) {
		p.attend(state, from, to, true)
	}
	if a.spans == 1 {
		a.finish(&p, state)
	}
}

func (p *queryPanel) attend(s softmaxState, from, to int, maskNonFinite bool) {
	for j := range s.maximum {
		s.maximum[j], s.total[j] = -math.MaxFloat32, 0
	}
	clear(s.sums)
	for key := from; key < to; {
		n := p.advance(key, to)
		p.score(key, n)
		for j := p.left; j < p.width; j += p.gemm.Lanes {
			p.kernels.softmax(p.scores[j:], s.maximum[j:], s.total[j:], p.factor[j:], weightConstants, n, 4*p.width)
		}
		p.addValues(s.sums, p.factor, p.block(p.V, key, n), p.scores, n, maskNonFinite)
		key += n
	}
}

// Merge combines the spans of one panel, in order.
func (a *Forward) Merge(worker, task int) {
	p, _ := a.open(worker, task)
	span := func(i int) softmaxState { return p.stateIn(a.Partial[(task*a.spans+i)*a.stateSize():]) }
	all := span(0)
	for i := 1; i < a.spans; i++ {
		next := span(i)
		for _, s := range []softmaxState{all, next} {
			for j := range p.count {
				p.factor[j] = portableWeight(s.maximum[j] - max(all.maximum[j], next.maximum[j]))
				s.total[j] *= p.factor[j]
			}
			clear(p.factor[p.count:])
			p.scaleColumns(s.sums)
		}
		for j := range p.count {
			all.maximum[j] = max(all.maximum[j], next.maximum[j])
		}
		p.gemm.Vec.Add(all.total, all.total, next.total)
		p.gemm.Vec.Add(all.sums, all.sums, next.sums)
	}
	a.finish(&p, all)
}

func (a *Forward) finish(p *queryPanel, s softmaxState) {
	k, totals, maxima := p.gemm.Vec, s.total[:p.count], s.maximum[:p.count]
	lse, left := a.LSE[p.first:][:p.count], a.Total[p.first:][:p.count]
	k.Map(formula.Log, lse, totals)
	k.Add(lse, lse, maxima)
	k.Map(formula.Sub, left, maxima, lse)
	k.Map(formula.Exp, left, left)
	clear(p.factor)
	for j, total := range totals {
		if total == 0 {
			lse[j], left[j] = 0, 1
		} else {
			p.factor[j], left[j] = 1/total, left[j]*total
		}
	}
	p.scaleColumns(s.sums)
	p.store(a.Y, s.sums)
}
