package tensor

import (
	"context"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// Call is what a CPU kernel, a reference or work from [Session.RunOnHost] sees. Neither
// it nor its memory may be used after that function returns. Where a method cannot go
// on, for lack of memory or because the context is done, it ends the call with that error.
type Call struct {
	Attrs Attrs
	In    []Array // an absent input is the zero Array
	Out   []Array // a dynamic output has no Data until Alloc

	run       *run
	reference bool // floats are widened, and outputs are scratch space
}

// Alloc settles the shape of a dynamic output, and returns it. It must not be
// called inside ParallelFor.
func (c *Call) Alloc(output int, shape ...int) Array {
	c.alloc(output, shape)
	return c.Out[output]
}

func (c *Call) alloc(output int, shape []int) {
	r, a := c.run, &c.Out[output]
	if c.reference {
		spec := Spec{DType: r.plan.out[output].DType, Shape: slices.Clone(shape)}
		r.mustMatch(output, spec)
		*a = c.zeros(widenedSpec(spec))
		return
	}
	t := r.newOutput(output, shape)
	if r.writesInto(output) {
		t.store.host, t.store.wrapped = r.into[output].Data, true
	} else {
		must(t.store.allocHost())
		r.session.watch.poison(t.store.host)
	}
	a.DType, a.Shape, a.Data = t.spec.DType, t.spec.Shape, t.store.host
}

// Scratch returns n elements with any contents, which are reused after the call
// and, beyond 32 KiB, count against the memory limit. It must not be called inside ParallelFor.
func Scratch[T Element](c *Call, n int) []T {
	if uint(n) < 1<<20 {
		return mem.Cast[T](c.scratchBytes(n * cpu.SizeOf[T]()))
	}
	return mem.Cast[T](c.scratch(Spec{DType: array.DTypeOf[T](), Shape: []int{n}}))
}

func (c *Call) scratch(spec Spec) []byte {
	size, err := spec.Bytes()
	must(err)
	return c.scratchBytes(size)
}

func (c *Call) scratchBytes(size int) []byte {
	if size == 0 {
		return []byte{}
	}
	if r := c.run; size <= len(r.small)-r.smallUsed {
		data := r.small[r.smallUsed:][:size:size]
		r.smallUsed += (size + 63) &^ 63
		r.session.watch.poison(data)
		return data
	}
	block, err := c.run.session.engine.heap.Alloc(size)
	must(err)
	c.run.blocks = append(c.run.blocks, block)
	c.run.session.watch.poison(block.Data)
	return block.Data
}

func (c *Call) zeros(spec Spec) Array {
	a := Array{Spec: spec, Data: c.scratch(spec)}
	clear(a.Data)
	return a
}

// Threads returns how many workers ParallelFor may use.
func (c *Call) Threads() int { return c.run.session.Threads() }

// InstructionSet returns which of [InstructionSets] the session uses.
func (c *Call) InstructionSet() string { return string(c.tier()) }

func (c *Call) tier() cpu.Tier { return c.run.session.engine.tier }

// Context returns the context of the session's handle.
func (c *Call) Context() context.Context { return c.run.session.context() }

// ParallelFor calls body for the ranges [0, grain), [grain, 2·grain), … that
// cover [0, n), on the session's threads, and waits for them. The ranges do not
// depend on the thread count. worker is below Threads, and no two bodies of one
// ParallelFor have the same worker at once, so it can index scratch space.
func (c *Call) ParallelFor(n, grain int, body func(worker, start, end int)) {
	must(par.For(c.run.session.ctx, c.Threads(), n, grain, body))
}

// hostCall returns the call with the inputs in place and the outputs allocated.
func (r *run) hostCall(reference bool) *Call {
	c := &r.call
	c.Attrs, c.run, c.reference = r.plan.Attrs, r, reference
	// These fill each array in place: a copy of a struct that has just been written waits for the stores.
	c.In, c.Out = slices.Grow(c.In, len(r.inputs))[:len(r.inputs)], slices.Grow(c.Out, len(r.outputs))[:len(r.outputs)]
	for i, t := range r.inputs {
		a := &c.In[i]
		if t == nil {
			*a = Array{}
			continue
		}
		data, err := t.store.onHost(r.session.context())
		must(err)
		a.DType, a.Shape, a.Data = t.spec.DType, t.spec.Shape, data
	}
	for i := range r.plan.out {
		if spec := &r.plan.out[i]; isDynamic(*spec) {
			c.Out[i] = Array{Spec: *spec}
		} else {
			c.alloc(i, spec.Shape)
		}
	}
	return c
}

// hostArray returns a tensor's elements on the host, or the zero Array for nil.
func (r *run) hostArray(t *Tensor) Array {
	if t == nil {
		return Array{}
	}
	data, err := t.store.onHost(r.session.context())
	must(err)
	return Array{Spec: t.spec, Data: data}
}

// onHost checks the inputs and runs the op on the CPU.
func (r *run) onHost() error {
	if !r.op.FusesChecks || r.op.CPU == nil || r.overwritesInput() {
		r.checkInputs(nil)
		return r.runCPU()
	}
	err := r.runCPU()
	if err != nil {
		r.checkInputs(nil)
	}
	return err
}

func (r *run) runCPU() error {
	c := r.hostCall(r.op.CPU == nil)
	r.beginUpdates()
	for _, i := range r.op.Updates {
		r.inputs[i].store.keepOnly(nil, true)
	}
	if c.reference {
		return r.runReference(c)
	}
	if err := r.op.CPU(c); err != nil {
		return err
	}
	return r.checkOutputs()
}

// runReference stands in for a CPU kernel.
func (r *run) runReference(c *Call) error {
	narrow := slices.Clone(c.In)
	c.widenInputs()
	must(r.op.Reference(c))
	for _, i := range r.op.Updates {
		convert(narrow[i], c.In[i])
	}
	c.reference = false
	for i, wide := range c.Out {
		if !isDynamic(wide.Spec) {
			convert(c.Alloc(i, wide.Shape...), wide)
		}
	}
	return r.checkOutputs()
}

func widenedSpec(s Spec) Spec {
	if s.DType.IsFloat() {
		s.DType = Float64
	}
	return s
}

// widenInputs replaces the inputs by copies, with floats as float64.
func (c *Call) widenInputs() {
	for i, a := range c.In {
		if a.Present() {
			c.In[i] = Array{Spec: widenedSpec(a.Spec), Data: c.scratch(widenedSpec(a.Spec))}
			convert(c.In[i], a)
		}
	}
}
