package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/gpu"
	"github.com/kiln/kiln/internal/mem"
)

// Run runs a registered op and returns its outputs. If an input carries an
// error, that is the one returned. An optional input may be nil.
func (s *Session) Run(op *Op, attrs Attrs, inputs ...*Tensor) ([]*Tensor, error) {
	return s.appendOutputs(make([]*Tensor, 0, 1), op, attrs, inputs) // once inlined, the list may be on the caller's stack
}

func (s *Session) appendOutputs(outputs []*Tensor, op *Op, attrs Attrs, inputs []*Tensor) ([]*Tensor, error) {
	r := runs.Get().(*run)
	defer r.recycle()
	if err := r.execute(s, op, attrs, inputs); err != nil {
		return nil, err
	}
	outputs = append(outputs, r.outputs...)
	return outputs, nil
}

// Apply is [Session.Run] for an op with one output, which carries any error.
func (s *Session) Apply(op *Op, attrs Attrs, inputs ...*Tensor) *Tensor {
	if op != nil && len(op.Outputs) != 1 {
		return Failed(fmt.Errorf("kiln: %s: it has %d outputs, so use Run: %w", op.Name, len(op.Outputs), ErrArgument))
	}
	r := runs.Get().(*run)
	defer r.recycle()
	if err := r.execute(s, op, attrs, inputs); err != nil {
		return Failed(err)
	}
	return r.outputs[0]
}

// run is one call of an op. Runs are recycled, so that a call allocates little
// but its outputs.
type run struct {
	session  *Session
	op       *Op
	plan     Plan
	attrs    []Attrs   // by op, a map for the plan's that only needs its values replaced
	inputs   []*Tensor // pinned, or nil if absent
	outputs  []*Tensor // nil until allocated
	blocks   []*mem.Block
	borrowed []*mem.Block // packed copies that are in use
	buffers  []*gpu.Buffer
	reserved atomic.Int64 // bytes, by Call.Reserve
	call     Call
	composed bool // the call has run as other ops

	into     []Array // the caller's memory for the outputs, of which some may be absent if hasRooms
	hasInto  bool
	hasRooms bool      // the outputs' types and shapes are for the shape rule to say
	lends    bool      // no tensor on the caller's memory outlives the call
	lent     []*Tensor // on the caller's memory
	spare    []*Tensor // which were lent to earlier calls

	small     []byte // scratch space that is too little to be worth counting
	smallUsed int
}

var runs = sync.Pool{New: func() any { return &run{small: mem.Bytes(32 << 10)} }}

// abort is the panic by which a kernel's helpers end it with an error, which
// keeps checks for memory and cancellation out of kernel code.
type abort struct{ err error }

func must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// guard runs an op's own code, and turns its panic into an error.
func guard(f func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case abort:
			err = p.err
		default:
			err = fmt.Errorf("%w: %v", ErrPanic, p)
		}
	}()
	return f()
}

func (r *run) execute(s *Session, op *Op, attrs Attrs, inputs []*Tensor) error {
	for _, t := range inputs {
		if t != nil && t.err != nil {
			return t.err
		}
	}
	if op == nil || op.defaults == nil {
		return fmt.Errorf("kiln: %w: it has not been registered", ErrUnknownOp)
	}
	err := guard(func() error {
		r.prepare(s, op, attrs, inputs)
		if r.hasInto {
			must(r.planInto())
		}
		r.beforeTracing()
		must(r.dispatch())
		r.noteGuarantees()
		if tr := cmp.Or(s.trace, s.inCallback); tr != nil && !r.composed {
			tr.note(r)
		}
		r.deliver()
		return nil
	})
	if err != nil {
		r.dropOutputs()
		if s.Tracing() { // the caller may go on, and a replay would not meet the error
			s.trace.spoilLocked(op.Name + " failed")
		}
		return prefixed(op.Name, err)
	}
	if r.hasInto && len(op.Updates) == 0 { // no tensor is left to record or to own
		return nil
	}
	for tp := s.tape; tp != nil && (!r.composed || op.Gradient != nil); tp = tp.outer {
		tp.record(r)
	}
	for _, t := range r.outputs {
		s.scope.adopt(t)
	}
	return nil
}

// prepare pins the inputs and applies the shape rule.
func (r *run) prepare(s *Session, op *Op, attrs Attrs, inputs []*Tensor) {
	must(s.usable())
	r.session, r.op = s, op
	required := len(op.Inputs) - op.Optional
	if len(inputs) < required || len(inputs) > len(op.Inputs) && !op.Variadic {
		must(fmt.Errorf("got %d inputs, want %v, of which the last %d are optional: %w", len(inputs), op.Inputs, op.Optional, ErrArgument))
	}
	for i := range max(len(inputs), len(op.Inputs)) {
		var t *Tensor
		var spec Spec
		if i < required || i < len(inputs) && inputs[i] != nil {
			t = inputs[i]
			if err := t.pin(); err != nil {
				must(fmt.Errorf("%s: %w", op.inputName(i), err))
			}
			spec = t.spec
		}
		r.inputs, r.plan.In = append(r.inputs, t), append(r.plan.In, spec)
	}
	for _, i := range op.Updates {
		if r.inputs[i].store.borrowed {
			must(fmt.Errorf("%s is updated in place, and its CUDA memory is borrowed: %w", op.inputName(i), ErrArgument))
		}
		for j, t := range r.inputs {
			if j != i && t != nil && t.store == r.inputs[i].store {
				must(fmt.Errorf("%s is updated in place, so it cannot also be %s: %w", op.inputName(i), op.inputName(j), ErrArgument))
			}
		}
	}

	var err error
	r.plan.op = op
	r.plan.Attrs, err = op.resolve(attrs, r.spareAttrs())
	must(err)
	must(op.Shape(&r.plan))
	if len(r.plan.out) != len(op.Outputs) {
		must(fmt.Errorf("the shape rule declared %d outputs, want %v: %w", len(r.plan.out), op.Outputs, ErrArgument))
	}
	for range op.Outputs {
		r.outputs = append(r.outputs, nil)
	}
}

func (r *run) spareAttrs() Attrs {
	i := r.op.index
	if i >= len(r.attrs) {
		r.attrs = append(r.attrs, make([]Attrs, i+1-len(r.attrs))...)
	}
	if r.attrs[i] == nil {
		r.attrs[i] = Attrs{}
	}
	return r.attrs[i]
}

func (r *run) dispatch() error {
	r.composed = r.op.Compose != nil && (r.op.Gradient == nil && r.session.tape != nil || !r.hasKernel())
	if r.composed {
		r.checkInputs(nil)
		return r.compose()
	}
	if !r.hasWork() {
		return r.makeEmptyOutputs()
	}
	dev := r.device()
	if dev == nil {
		return r.onHost()
	}
	err := r.supportedOn(dev)
	if err == nil {
		err = guard(func() error { return r.onGPU(dev) })
	}
	if !errors.Is(err, ErrUnsupported) {
		return err
	}
	r.session.watch.noteDeclined(r)
	if r.session.engine.strict {
		return fmt.Errorf("%v on %s would take a round trip through the host, and the session is strict: %w", r.plan.In, dev.backend, err)
	}
	r.session.engine.hostFallbacks.Add(1)
	r.dropOutputs()
	r.freeScratch()
	return r.onHost()
}

// hasKernel reports whether an op with Compose has a kernel of its own for the call.
func (r *run) hasKernel() bool {
	if r.op.CPU == nil && r.op.GPU == nil {
		return false
	}
	if dev := r.device(); dev != nil {
		return r.supportedOn(dev) == nil
	}
	return r.op.CPU != nil
}

func (r *run) hasWork() bool {
	hasElements := func(s Spec) bool { return !slices.Contains(s.Shape, 0) || isDynamic(s) }
	return len(r.op.Updates) > 0 || slices.ContainsFunc(r.plan.out, hasElements)
}

// makeEmptyOutputs ends a call that has no work. Its inputs are checked where they are.
func (r *run) makeEmptyOutputs() error {
	r.checkInputs(r.session.engine.opened())
	for i, spec := range r.plan.out {
		must(r.newOutput(i, spec.Shape).store.allocHost())
	}
	return nil
}

// beginUpdates tells the tapes that the inputs which the op updates are about to change.
func (r *run) beginUpdates() {
	for _, i := range r.op.Updates {
		r.inputs[i].store.version.Add(1)
	}
}

func (r *run) compose() error {
	scope := r.session.Scope()
	defer scope.scope.close()
	if r.op.Gradient != nil {
		scope.tape = nil
	}
	results, err := r.op.Compose(scope, r.plan.Attrs, r.inputs)
	if err != nil {
		return fault.Inner(err)
	}
	if len(results) != len(r.outputs) {
		return fmt.Errorf("it composed %d outputs, want %v: %w", len(results), r.op.Outputs, ErrArgument)
	}
	unscoped := r.session.Unscoped()
	for i, t := range results {
		r.outputs[i] = unscoped.Keep(t)
		if r.outputs[i].err != nil {
			return fault.Inner(r.outputs[i].err)
		}
		r.mustMatch(i, t.spec)
		if r.op.Gradient != nil {
			r.outputs[i].origin = r.outputs[i] // it may be a view of an input
		}
	}
	return nil
}

func (r *run) mustMatch(i int, got Spec) {
	if want := r.plan.out[i]; got.DType != want.DType || !matches(got.Shape, want.Shape) {
		must(fmt.Errorf("output %s: got %v, and the shape rule declared %v: %w", r.op.Outputs[i], got, want, ErrShape))
	}
}

// newOutput makes output i, as yet with no memory.
func (r *run) newOutput(i int, shape []int) *Tensor {
	spec := Spec{DType: r.plan.out[i].DType, Shape: shape}
	size, err := spec.Bytes()
	must(err)
	r.outputs[i].Close()
	if r.hasInto && r.into[i].Present() {
		r.outputs[i] = r.lend(r.session.engine, spec, size)
	} else {
		r.outputs[i] = r.session.engine.newTensor(spec, size)
	}
	r.mustMatch(i, r.outputs[i].spec)
	return r.outputs[i]
}

func (r *run) checkOutputs() error {
	if i := slices.Index(r.outputs, nil); i >= 0 {
		return fmt.Errorf("output %s is dynamic, and the kernel did not call Alloc: %w", r.op.Outputs[i], ErrShape)
	}
	return nil
}

func (r *run) dropOutputs() {
	for i, t := range r.outputs {
		t.Close()
		r.outputs[i] = nil
	}
}

func (r *run) freeScratch() {
	for _, b := range r.blocks {
		b.Free()
	}
	for _, b := range r.buffers {
		b.Free()
	}
	if bytes := r.reserved.Load(); bytes != 0 {
		r.release(bytes)
	}
	r.blocks, r.borrowed, r.buffers, r.smallUsed = emptied(r.blocks), emptied(r.borrowed), emptied(r.buffers), 0
}

func (r *run) recycle() {
	r.freeScratch()
	for _, t := range r.inputs {
		if t != nil {
			t.unpin()
		}
	}
	r.session, r.op = nil, nil
	r.takeBack()
	r.inputs, r.outputs = emptied(r.inputs), emptied(r.outputs)
	r.into, r.hasInto, r.hasRooms, r.lends = emptied(r.into), false, false, false
	r.plan.reset()
	r.call = Call{In: emptied(r.call.In), Out: emptied(r.call.Out)}
	runs.Put(r)
}

// emptied returns s with no elements, and holding on to nothing.
func emptied[T any](s []T) []T {
	var zero T
	for i := len(s); i > 0; i-- { // too few to repay the call that clear is
		s[i-1] = zero
	}
	return s[:0]
}
