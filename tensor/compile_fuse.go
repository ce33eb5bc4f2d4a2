package tensor

import (
	"maps"
	"slices"
	"strings"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Only what keeps the bits is fused, and only steps that follow each other, so nothing is reordered.

// fuseEpilogues gives a matmul or a convolution the bias, the residual and the activation after it, where its sums have the result's type.
func (p *program) fuseEpilogues() {
	var steps []*node
	for i, n := range p.steps {
		if len(steps) == 0 || !p.absorb(steps[len(steps)-1], n, i) {
			steps = append(steps, n)
		}
	}
	p.steps = steps
}

// absorb reports whether a product has taken over the i'th step.
func (p *program) absorb(product, n *node, i int) bool {
	isConv := product.op == convOp || product.op == convTransposeOp
	if product.op != matmulOp && !isConv || product.live != nil || n.live != nil || activation.FunctionOf(product.attrs).Formula != nil || len(n.out) != 1 {
		return false
	}
	y := product.out[0]
	at := slices.IndexFunc(n.in, func(x operand) bool { return x.value == y.value })
	if at < 0 || p.lastUse[y.id] != i || y.DType.Size() < 4 || n.out[0].size != y.size {
		return false
	}
	if n.op == addOp {
		if other := n.in[1-at]; other.value == y.value || !absorbTerm(product, isConv, n.out[0].Shape, other) {
			return false
		}
	} else if !p.absorbActivation(product, n) {
		return false
	}
	product.out[0].value = n.out[0].value
	return true
}

// absorbTerm gives a product a term that is broadcast to a shape, if that is a bias or a residual and comes in its turn.
func absorbTerm(product *node, isConv bool, shape []int, term operand) bool {
	const bias, residual = convBias, convResidual
	y := product.out[0]
	if isConv && product.in[residual].value != nil {
		return false
	}
	if isConv && term.size == y.size {
		product.in[residual] = operand{value: term.value, Spec: y.Spec}
		return true
	}
	axis := len(y.Shape) - 1
	if isConv {
		axis = 1
	}
	run, length, ok := repetition(shape, term.Shape)
	if product.in[bias].value != nil || !ok || run != ints.Product(y.Shape[axis+1:]) || length != y.Shape[axis] {
		return false
	}
	product.in[bias] = operand{value: term.value, Spec: Spec{DType: y.DType, Shape: []int{length}}}
	return true
}

// absorbActivation gives a product a ReLU, or on the CPU any elementwise function of one input.
func (p *program) absorbActivation(product, n *node) bool {
	attrs := maps.Clone(product.attrs)
	switch e := n.op.fusable; {
	case n.op == reluOp:
		attrs["activation"] = string(ReLU)
	case p.device != nil:
		return false
	case n.op == clampOp:
		attrs[activation.Fused] = activation.Function{Formula: formula.Clamp, B: n.attrs.Float("low"), C: n.attrs.Float("high")}
	case e != nil && e.inputs == 1:
		attrs[activation.Fused] = activation.Function{Formula: e.formula, B: n.attrs.Float(e.scalar)}
	default:
		return false
	}
	product.attrs = attrs
	return true
}

// repetition describes an operand that is broadcast to a shape, if element i of the result
// comes from its element i / run % length.
func repetition(shape, operand []int) (run, length int, ok bool) {
	run, length = 1, 1
	ended := false
	for back := 1; back <= len(shape); back++ {
		switch dim := shape[len(shape)-back]; {
		case dim == 1:
		case back <= len(operand) && operand[len(operand)-back] == dim:
			if ended {
				return 0, 0, false
			}
			length *= dim
		case length == 1:
			run *= dim
		default:
			ended = true
		}
	}
	return run, length, true
}

// chain is elementwise steps that are being fused.
type chain struct {
	gpu.Chain
	steps   []*node
	in      []operand
	repeats [][2]int // of each input: its run and length
	scalars []float64
}

// fuseChains makes one step of each run of elementwise ops on equally many floats.
func (p *program) fuseChains() {
	var steps, run []*node
	flush := func(end int) {
		if len(run) > 1 {
			steps = append(steps, p.newChain(run, end).node())
		} else {
			steps = append(steps, run...)
		}
		run = nil
	}
	for i, n := range p.steps {
		if !p.isFusable(n) {
			flush(i)
			steps = append(steps, n)
			continue
		}
		if len(run) > 0 && !p.extends(run, n, i) {
			flush(i)
		}
		run = append(run, n)
	}
	flush(len(p.steps))
	p.steps = steps
}

func (p *program) isFusable(n *node) bool {
	if n.live != nil || n.op.fusable == nil || !n.out[0].DType.IsFloat() {
		return false
	}
	for _, x := range n.in {
		if _, _, ok := repetition(n.out[0].Shape, x.Shape); !ok {
			return false
		}
	}
	if p.device == nil {
		return n.out[0].DType.Size() >= 4
	}
	// WebGPU's compilers may fuse a product with the sum after it.
	return p.device.backend != WebGPU && p.device.canHold(n.out[0].Spec) == nil
}

// extends reports whether the i'th step can join a run.
func (p *program) extends(run []*node, n *node, i int) bool {
	const mostLinks, mostBuffers = 32, 12
	if len(run) == mostLinks || n.out[0].size != run[0].out[0].size || n.out[0].DType != run[0].out[0].DType {
		return false
	}
	c := p.newChain(append(slices.Clip(run), n), i+1)
	return len(c.in)+len(c.Outputs) <= mostBuffers
}

// newChain takes steps that end before the given one.
func (p *program) newChain(steps []*node, end int) *chain {
	c := &chain{Chain: gpu.Chain{DType: steps[0].out[0].DType}, steps: steps}
	linkOf := func(x operand) int {
		return slices.IndexFunc(steps, func(n *node) bool { return n.out[0].value == x.value })
	}
	inputOf := func(n *node, x operand) int {
		run, length, _ := repetition(n.out[0].Shape, x.Shape)
		for i, known := range c.in {
			if known.value == x.value && c.repeats[i] == [2]int{run, length} {
				return i
			}
		}
		c.in, c.repeats, c.Repeats = append(c.in, x), append(c.repeats, [2]int{run, length}), append(c.Repeats, x.size != n.out[0].size)
		return len(c.in) - 1
	}
	for _, n := range steps {
		for _, x := range n.in {
			if linkOf(x) < 0 {
				inputOf(n, x)
			}
		}
	}
	for i, n := range steps {
		values := []int{-1, -1}
		for j, x := range n.in {
			values[j] = len(c.in) + linkOf(x)
			if linkOf(x) < 0 {
				values[j] = inputOf(n, x)
			}
		}
		c.Links = append(c.Links, gpu.Link{Formula: n.op.fusable.formula, A: values[0], B: values[1]})
		c.scalars = append(c.scalars, n.attrs.Float(n.op.fusable.scalar))
		if p.lastUse[n.out[0].id] >= end {
			c.Outputs = append(c.Outputs, len(c.in)+i)
		}
	}
	return c
}

func (c *chain) node() *node {
	var names []string
	for _, n := range c.steps {
		names = append(names, n.op.Name)
	}
	n := &node{op: &Op{Name: strings.Join(names, ", "), GPU: c.onGPU, CPU: newChainRunner[float32](c)}, in: c.in}
	if c.DType == Float64 {
		n.op.CPU = newChainRunner[float64](c)
	}
	for _, value := range c.Outputs {
		n.out = append(n.out, c.steps[value-len(c.in)].out[0])
	}
	return n
}

func (c *chain) onGPU(call *GPUCall) error {
	var args []any
	for _, b := range slices.Concat(call.Out, call.In) {
		args = append(args, b)
	}
	args = append(args, call.Out[0].Len())
	for i, repeats := range c.Repeats {
		if repeats {
			args = append(args, c.repeats[i])
		}
	}
	for i, l := range c.Links {
		if l.B < 0 {
			low, high := prim.Scalar(c.DType, c.scalars[i])
			args = append(args, low, high)
		}
	}
	call.LaunchThreads(c.Kernel(), ints.CeilDiv(call.Out[0].Len(), gpu.MapWidth), args...)
	return nil
}

// chainBlock is the elements that go through a whole chain at once, and so stay in the L1 cache.
const chainBlock = 1024

func newChainRunner[T cpu.Float](c *chain) func(*Call) error {
	scalars := make([]T, len(c.scalars))
	for i, v := range c.scalars {
		scalars[i] = T(v)
	}
	slots, count := c.assignSlots()
	return func(call *Call) error {
		n := call.Out[0].Len()
		r := chainRunner[T]{c, call, vec.For[T](call.tier()), scalars, slots, min(n, chainBlock)}
		if n <= elementGrain { // so little that it must not allocate
			r.run(Scratch[T](call, count*r.block), 0, n)
			return nil
		}
		shared, space := r, workerScratch[T](call, count*r.block)
		call.ParallelFor(n, elementGrain, func(worker, start, end int) { shared.run(space.of(worker), start, end) })
		return nil
	}
}

// assignSlots gives each value a block of scratch space, which a later link reuses once the value is dead.
func (c *chain) assignSlots() (slots []int, count int) {
	var free []int
	for value := range len(c.in) + len(c.Links) {
		if value < len(c.in) || len(free) == 0 {
			slots, count = append(slots, count), count+1
		} else {
			slots, free = append(slots, free[len(free)-1]), free[:len(free)-1]
		}
		if link := value - len(c.in); link >= 0 {
			for _, x := range slices.Compact([]int{c.Links[link].A, c.Links[link].B}) {
				if x >= 0 && !slices.ContainsFunc(c.Links[link+1:], func(l gpu.Link) bool { return l.A == x || l.B == x }) {
					free = append(free, slots[x])
				}
			}
		}
	}
	return slots, count
}

type chainRunner[T cpu.Float] struct {
	*chain
	call    *Call
	kernels *vec.Kernels[T]
	scalars []T
	slots   []int
	block   int
}

func (r chainRunner[T]) run(space []T, start, end int) {
	var values [64][]T
	for ; start < end; start += r.block {
		n := min(r.block, end-start)
		for i, x := range r.call.In {
			values[i] = repeated(space[r.slots[i]*r.block:][:n], mem.Cast[T](x.Data), r.repeats[i][0], start)
		}
		for i, l := range r.Links {
			value, b := len(r.in)+i, r.scalars[i:i+1]
			values[value] = space[r.slots[value]*r.block:][:n]
			if output := slices.Index(r.Outputs, value); output >= 0 {
				values[value] = mem.Cast[T](r.call.Out[output].Data)[start:][:n]
			}
			if l.B >= 0 {
				b = values[l.B]
			}
			r.kernels.Map(l.Formula, values[value], values[l.A], b)
		}
	}
}

// repeated returns x[i / run % len(x)] for len(space) values of i from start on: as a part
// of x if it can, as one element if they are all that, and else in space.
func repeated[T any](space, x []T, run, start int) []T {
	at, within := start/run%len(x), start%run
	switch {
	case len(x) == 1 || within+len(space) <= run:
		return x[at : at+1]
	case run == 1 && at+len(space) <= len(x):
		return x[at:][:len(space)]
	}
	for rest := space; len(rest) > 0; within = 0 {
		n := min(run-within, len(rest))
		if run == 1 {
			n = copy(rest, x[at:])
			at = len(x) - 1
		} else {
			for i := range rest[:n] {
				rest[i] = x[at]
			}
		}
		rest, at = rest[n:], (at+1)%len(x)
	}
	return space
}
