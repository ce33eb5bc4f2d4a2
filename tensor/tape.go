package tensor

import (
	"slices"
	"sync"
)

// Record returns a scope that also records its ops, and those of handles
// derived from it, so that [Session.Gradients] can differentiate them. It keeps
// their inputs and outputs until it is closed, and copies those from [Wrap], which
// their owner may change. No other handle records anything.
//
//	tape := s.Record()
//	defer tape.Close()
//	grads, err := tape.Gradients(loss(tape, w), w)
func (s *Session) Record() *Session {
	derived := s.Scope()
	derived.tape = &tape{scope: derived.scope, outer: derived.tape}
	return derived
}

// Recording reports whether the handle's ops are recorded.
func (s *Session) Recording() bool { return s != nil && s.tape != nil }

// Unrecorded returns a handle in the same scope whose ops are not recorded.
func (s *Session) Unrecorded() *Session {
	if s != nil && s.tape == nil && !s.owner {
		return s
	}
	derived := s.derive()
	derived.tape = nil
	return derived
}

// Detach returns a tensor that shares t's elements, and that gradients treat as a constant.
func (s *Session) Detach(t *Tensor) *Tensor {
	v := s.Keep(t)
	if v.err == nil {
		v.origin = v
	}
	return v
}

type tape struct {
	scope *scope // owns the steps' tensors
	outer *tape  // of the handle that it was made from, or nil
	mu    sync.Mutex
	steps []step
}

// step is one recorded op.
type step struct {
	op       *Op
	attrs    Attrs
	in, out  []*Tensor
	versions []int64 // of in and then out
}

func isFloat(t *Tensor) bool { return t.DType().IsFloat() }

func (tp *tape) record(r *run) {
	changed := slices.Clone(r.outputs)
	for _, i := range r.op.Updates {
		changed = append(changed, r.inputs[i])
	}
	if !slices.ContainsFunc(r.inputs, isFloat) || !slices.ContainsFunc(changed, isFloat) {
		return
	}
	st := step{op: r.op, attrs: r.plan.Attrs.snapshot()}
	var kept []*Tensor
	for _, t := range slices.Concat(r.inputs, changed) {
		var version int64
		switch {
		case t == nil:
		case t.store.wrapped || t.store.borrowed:
			t = tp.snapshot(r.session, t)
		default:
			t, version = t.share(t.spec.Shape), t.store.version.Load()
			tp.scope.adopt(t)
		}
		kept, st.versions = append(kept, t), append(st.versions, version)
	}
	st.in, st.out = kept[:len(r.inputs):len(r.inputs)], kept[len(r.inputs):]
	tp.add(st)
}

// snapshot returns a copy of a wrapped tensor that stands for it, or carries an error.
func (tp *tape) snapshot(s *Session, t *Tensor) *Tensor {
	owner := s.derive()
	owner.scope = tp.scope
	owner.trace, owner.inCallback = nil, nil
	data, err := t.store.onHost(s.context())
	if err != nil {
		return Failed(err)
	}
	snapshot := owner.FromArray(Array{Spec: t.spec, Data: data})
	if s.trace != nil { // a replay runs no Go code between the ops, so there it is t itself
		snapshot.traced = s.trace.valueOf(t)
	}
	snapshot.origin = t.origin
	return snapshot
}

// differentiation stands on a tape for a call of Gradients or VJP, and has no gradient.
var differentiation = &Op{Name: "Gradients (kiln has no second derivatives; Detach makes a gradient a constant)"}

// recordGradients notes that gradients depend on all that their sources do. No gradient
// can pass through the step, so it keeps no elements.
func (tp *tape) recordGradients(sources, grads []*Tensor) {
	st := step{op: differentiation}
	for _, t := range sources {
		st.in = append(st.in, &Tensor{origin: t.origin})
	}
	for _, grad := range grads {
		st.out = append(st.out, &Tensor{spec: grad.spec, origin: grad.origin})
	}
	tp.add(st)
}

func (tp *tape) add(st step) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.steps = append(tp.steps, st)
}
