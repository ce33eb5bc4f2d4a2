package tensor

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// tracer notes the ops of a call, which run as they always do.
type tracer struct {
	changing map[*storage]bool
	unfolded bool
	done     atomic.Bool

	mu          sync.Mutex
	values      []*value
	outside     map[*storage]*value
	steps       []*node
	assumptions []func() bool
	ops         int
	effects     bool        // whether a step so far has changed anything
	stale       *staleError // why the trace cannot be replayed
}

func newTracer(sig *signature) *tracer {
	return &tracer{changing: maps.Clone(sig.changing), unfolded: sig.unfolded, outside: map[*storage]*value{}}
}

type valueKind uint8

const (
	inputValue    valueKind = iota
	outsideValue            // a tensor that the function did not make
	constantValue           // folded from those, or from nothing
	computedValue
	hiddenValue // inside a callback
)

// value is the elements that some tensors of a trace share.
type value struct {
	tracer *tracer
	kind   valueKind
	id     int // an input's is its position
	size   int
	store  *storage // while it is traced
	tensor *Tensor  // keeps a value from outside, and a constant that a step reads

	version int64 // at the trace
	fixed   bool  // the trace is stale once that changes
	key     [sha256.Size]byte
	// passes is the checks that the steps so far have guaranteed or run, and guaranteed the former.
	passes, guaranteed []Check
}

// operand is a value with the shape of one of its views. The value is nil for an absent input.
type operand struct {
	*value
	Spec
	unreached bool // as in a Tensor
}

// node is a step of a trace.
type node struct {
	op      *Op
	attrs   Attrs
	in, out []operand
	// live, if set, runs the step on whole tensors. The others are pure, and run on planned memory.
	live      Body
	hasEffect bool
}

// isTraced reports whether t, which may be nil, varies with a trace that is under way.
func (t *Tensor) isTraced() bool {
	return t != nil && t.traced != nil && !t.traced.tracer.done.Load() && t.traced.kind != constantValue
}

// noteEscape spoils the trace that t varies with, if there is one.
func (t *Tensor) noteEscape(how string) {
	if t.isTraced() && t.traced.kind != hiddenValue {
		t.traced.tracer.spoilLocked(how)
	}
}

func (tr *tracer) spoilLocked(why string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.spoil(why)
}

// beforeTracing is what an op does for any trace before it runs.
func (r *run) beforeTracing() {
	tr := r.session.trace
	for _, t := range r.inputs {
		if t != nil && t.traced != nil && (t.traced.tracer != tr || r.hasInto) {
			t.noteEscape(r.op.Name + " runs on another handle, or writes to the caller's memory")
		}
	}
	if tr != nil {
		tr.noteChecks(r)
	}
}

func (tr *tracer) spoil(why string) {
	if tr.stale == nil {
		tr.stale = &staleError{why: why}
	}
}

func (tr *tracer) add(kind valueKind, t *Tensor) *value {
	v := &value{tracer: tr, kind: kind, id: len(tr.values)}
	if t != nil {
		v.store, v.size, v.version = t.store, t.store.size, t.store.version.Load()
	}
	tr.values = append(tr.values, v)
	return v
}

// mark makes t, which is not yet shared, a new value.
func (tr *tracer) mark(kind valueKind, t *Tensor) operand {
	if t == nil {
		return operand{}
	}
	t.traced = tr.add(kind, t)
	return operand{value: t.traced, Spec: t.ownSpec()}
}

// ownSpec returns a spec that does not keep t from being collected.
func (t *Tensor) ownSpec() Spec { return Spec{DType: t.spec.DType, Shape: t.Shape()} }

// operandOf takes a tensor that is pinned.
func (tr *tracer) operandOf(t *Tensor) operand {
	if t == nil {
		return operand{}
	}
	v := t.traced
	if v == nil || v.tracer != tr {
		v = tr.outside[t.store]
	}
	switch {
	case t.isTraced() && t.traced.tracer != tr:
		tr.spoil("it uses a tensor of another trace")
	case v != nil && v.kind == hiddenValue:
		tr.spoil("it uses a tensor from inside a callback, as a gradient through one does")
	}
	if v == nil {
		v = tr.add(outsideValue, t)
		v.tensor, v.key = t.share(t.spec.Shape), sha256.Sum256(fmt.Appendf(nil, "%p %d", t.store, v.version))
		v.tensor.traced, tr.outside[t.store] = nil, v
	}
	return operand{v, t.ownSpec(), t.unreached}
}

func (tr *tracer) valueOf(t *Tensor) *value {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.operandOf(t).value
}

// read is operandOf for what a replay needs.
func (tr *tracer) read(tensors []*Tensor) []operand {
	operands := make([]operand, len(tensors))
	for i, t := range tensors {
		operands[i] = tr.operandOf(t)
		if v := operands[i].value; v != nil && v.kind == constantValue && v.tensor == nil {
			v.tensor, v.fixed = t.share(t.spec.Shape), true
			v.tensor.traced = nil
		}
	}
	return operands
}

// isFoldable reports whether a tensor is absent, or can be taken to be the same in every call.
func (tr *tracer) isFoldable(t *Tensor) bool {
	v := tr.operandOf(t).value
	return v == nil || v.kind == constantValue || v.kind == outsideValue && !v.store.wrapped && !tr.changing[v.store] && !tr.effects
}

// note records an op that has run on a handle that is traced, or is inside a callback of one.
func (tr *tracer) note(r *run) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if r.session.trace == nil {
		for _, y := range r.outputs {
			tr.mark(hiddenValue, y)
		}
		return
	}
	op, attrs := r.op, r.plan.Attrs.snapshot()
	tr.ops++
	folds := !tr.unfolded && len(op.Updates) == 0 && !slices.ContainsFunc(r.inputs, func(t *Tensor) bool { return !tr.isFoldable(t) })
	if folds || !r.hasWork() {
		tr.fold(r, attrs, folds)
		return
	}
	n := &node{op: op, attrs: attrs, in: tr.read(r.inputs), hasEffect: len(op.Updates) > 0}
	for _, y := range r.outputs {
		n.out = append(n.out, tr.mark(computedValue, y))
	}
	for _, check := range r.plan.guaranteed {
		if check.updated { // the step runs as an ordinary op, which notes it
			continue
		}
		y := n.out[check.index]
		y.passes, y.guaranteed = append(y.passes, check.Check), append(y.guaranteed, check.Check)
	}
	dynamic := slices.ContainsFunc(r.plan.out, isDynamic)
	if dynamic && (tr.effects || n.hasEffect) {
		tr.spoil(op.Name + " has a shape that depends on the data, after an update or a callback")
	}
	if dynamic || n.hasEffect || op.CPU == nil && op.Compose == nil {
		n.makeLive()
	}
	for _, i := range op.Updates {
		n.in[i].passes = nil
	}
	tr.push(n)
}

// makeLive lets a step run as an ordinary op.
func (n *node) makeLive() {
	n.live = func(s *Session, in []*Tensor) ([]*Tensor, error) { return s.Run(n.op, n.attrs, in...) }
}

func (tr *tracer) push(n *node) {
	tr.steps, tr.effects = append(tr.steps, n), tr.effects || n.hasEffect
}

// fold makes an op's outputs constants: because its inputs are, or else because they are empty.
func (tr *tracer) fold(r *run, attrs Attrs, fromInputs bool) {
	recipe := fmt.Appendln(nil, r.op.Name, attrs)
	for _, t := range r.inputs {
		if x := tr.operandOf(t); x.value != nil && fromInputs {
			x.fixed, recipe = true, fmt.Append(recipe, x.key, x.Spec)
		}
		recipe = append(recipe, ',')
	}
	for i, y := range r.outputs {
		tr.mark(constantValue, y).key = sha256.Sum256(fmt.Append(recipe, i, y.spec))
	}
}

// noteChecks records, before an op runs, those of its checks that a replay must run again.
func (tr *tracer) noteChecks(r *run) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, check := range r.plan.required {
		t := r.inputs[check.index]
		x := tr.operandOf(t)
		if tr.isFoldable(t) {
			x.fixed = true
			continue
		}
		if slices.Contains(x.passes, check.Check) {
			continue
		}
		if !tr.effects { // which could change the elements
			x.passes = append(x.passes, check.Check)
		}
		op, attrs := r.op, r.plan.Attrs.snapshot()
		n := &node{in: []operand{x}, live: func(s *Session, in []*Tensor) ([]*Tensor, error) { return nil, s.check(op, attrs, check, in[0]) }}
		// A GPU is waited for at a check, which had better be before any work is queued.
		at := len(tr.steps)
		if x.kind == inputValue && !tr.effects {
			at = max(0, slices.IndexFunc(append(tr.steps, &node{op: op}), func(n *node) bool { return n.op != nil }))
		}
		tr.steps = slices.Insert(tr.steps, at, n)
	}
}

// check runs one of an op's checks.
func (s *Session) check(op *Op, attrs Attrs, check boundCheck, x *Tensor) error {
	if x.store.hasPassed(check.Check) {
		return nil
	}
	r := runs.Get().(*run)
	defer r.recycle()
	return prefixed(op.Name, guard(func() error {
		must(x.pin())
		r.session, r.op, r.plan.Attrs = s, op, attrs
		r.inputs = append(append(r.inputs, make([]*Tensor, check.index)...), x)
		r.plan.required = append(r.plan.required, check)
		r.checkInputs(s.engine.opened())
		return nil
	}))
}

// noteLoad records a tensor that has been copied from an array.
func (tr *tracer) noteLoad(s *Session, t *Tensor, a Array) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	switch {
	case s.trace == nil:
		tr.mark(hiddenValue, t)
	case tr.unfolded:
		a = Array{Spec: t.ownSpec(), Data: slices.Clone(a.Data)}
		load := func(s *Session, _ []*Tensor) ([]*Tensor, error) { return []*Tensor{s.FromArray(a)}, nil }
		tr.push(&node{out: []operand{tr.mark(computedValue, t)}, live: load})
	default:
		tr.mark(constantValue, t).key = sha256.Sum256(fmt.Append(nil, t.spec, sha256.Sum256(a.Data)))
	}
}

func (tr *tracer) callback(s *Session, body Body, inputs []*Tensor) ([]*Tensor, error) {
	views, err := s.keepAll(inputs)
	if err != nil {
		return nil, err
	}
	defer closeAll(views)
	tr.mu.Lock()
	n := &node{in: tr.read(views), live: body.run, hasEffect: true}
	hidden := tr.add(hiddenValue, nil)
	for i, view := range views {
		if view != nil {
			view.traced, n.in[i].passes = hidden, nil
		}
	}
	tr.mu.Unlock()

	inside := s.derive()
	inside.trace, inside.inCallback = nil, tr
	results, err := body.run(inside, views)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err != nil {
		tr.spoil("a callback failed")
		return nil, err
	}
	for _, y := range results {
		if y.isTraced() && y.traced.kind != hiddenValue {
			tr.spoil("a callback returns a tensor that is not among its inputs")
		}
		n.out = append(n.out, tr.mark(computedValue, y))
		if y != nil {
			y.traced.store = nil // it may be anyone's
		}
	}
	tr.push(n)
	return results, nil
}

// run traces a call. The program is nil if the trace is stale.
func (tr *tracer) run(s *Session, body Body, inputs []*Tensor, pool *constantPool) (outputs []*Tensor, p *program, err error) {
	defer func() {
		tr.done.Store(true)
		for _, v := range tr.values {
			v.store = nil
			if p == nil {
				v.tensor.Close()
			}
		}
	}()
	views, err := s.keepAll(inputs)
	if err != nil {
		return nil, nil, err
	}
	defer closeAll(views)
	for _, view := range views {
		if tr.mark(inputValue, view).value == nil {
			tr.add(inputValue, nil)
		}
	}
	traced := s.derive()
	traced.trace = tr
	outputs, err = body.run(traced, views)
	if err != nil {
		return nil, nil, err
	}

	tr.mu.Lock()
	defer tr.mu.Unlock()
	results := tr.read(outputs)
	tr.checkValues(outputs)
	for _, y := range outputs {
		if y != nil {
			y.traced = nil
		}
	}
	if tr.stale == nil {
		p = newProgram(tr, s.device(), results, pool)
	}
	return outputs, p, nil
}

// checkValues spoils a trace whose fixed values changed, or whose tensors someone still holds.
func (tr *tracer) checkValues(outputs []*Tensor) {
	stale := staleError{why: "it updates what it took for a constant"}
	for _, v := range tr.values {
		if v.store == nil || v.kind == inputValue || v.kind == hiddenValue {
			continue
		}
		if v.fixed && v.store.version.Load() != v.version {
			stale.note(v, v.store)
		}
		held := 0
		for _, t := range append(outputs[:len(outputs):len(outputs)], v.tensor) {
			if t != nil && t.store == v.store {
				held++
			}
		}
		if v.kind != outsideValue && int(v.store.refs.Load()) > held {
			tr.spoil("it keeps a tensor that it made")
		}
	}
	if tr.stale == nil && (stale.unfolded || stale.changed != nil) {
		tr.stale = &stale
	}
}

// note adds a fixed value that has changed.
func (e *staleError) note(v *value, st *storage) {
	if v.kind == constantValue {
		e.unfolded = true
	} else {
		e.changed = append(e.changed, st)
	}
}
