package tensor

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/fault"
)

// Record returns a scope that also records its ops, and those of handles
// derived from it, so that [Session.Gradients] can differentiate them. It keeps
// their inputs and outputs until it is closed. No other handle records anything.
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
	if !s.Recording() {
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

// Backward is what an op's gradient sees.
type Backward struct {
	// Session is a scope that ends with the call, and does not record.
	Session *Session
	Attrs   Attrs
	In, Out []*Tensor // an absent input is nil
	// Grad is the gradient of a scalar by each output: zeros for one that the
	// scalar does not depend on, and nil for one that is not of floats.
	Grad []*Tensor
	// Needs says for each input whether its gradient is wanted.
	Needs []bool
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
		if t != nil {
			t, version = t.share(t.spec.Shape), t.store.version.Load()
			tp.scope.adopt(t)
		}
		kept, st.versions = append(kept, t), append(st.versions, version)
	}
	st.in, st.out = kept[:len(r.inputs):len(r.inputs)], kept[len(r.inputs):]
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.steps = append(tp.steps, st)
}

// Gradients returns the gradient of a float tensor of one element by each of
// wrt, through the ops that the handle has recorded. One that it does not depend
// on gets zeros. The results belong to the handle's scope.
//
// It is an error if the way leads through an op that has no gradient, or
// through a tensor that has since been updated in place.
func (s *Session) Gradients(scalar *Tensor, wrt ...*Tensor) ([]*Tensor, error) {
	for _, t := range append(slices.Clip(wrt), scalar) {
		if err := t.Err(); err != nil {
			return nil, err
		}
		if !isFloat(t) {
			return nil, fmt.Errorf("kiln: Gradients: got a tensor of %v, want floats: %w", t.DType(), ErrDType)
		}
	}
	if scalar.Len() != 1 {
		return nil, fmt.Errorf("kiln: Gradients: got shape %v, want one element: %w", scalar.shape(), ErrShape)
	}
	seed := s.Ones(scalar.shape(), scalar.DType())
	defer seed.Close()
	return s.backward([]*Tensor{scalar}, []*Tensor{seed}, wrt)
}

// backward returns the gradients by wrt, given those by outputs.
func (s *Session) backward(outputs, seeds, wrt []*Tensor) ([]*Tensor, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	if !s.Recording() {
		return nil, fmt.Errorf("kiln: Gradients: the handle is not from Record: %w", ErrArgument)
	}
	s.tape.mu.Lock()
	steps := slices.Clip(s.tape.steps)
	s.tape.mu.Unlock()

	pass := backwardPass{session: s.Unrecorded().Scope(), wrt: wrt, needed: dependents(steps, wrt), sums: map[*Tensor]*Tensor{}}
	defer pass.session.scope.close()
	for i, y := range outputs {
		if err := pass.add(y, seeds[i]); err != nil {
			return nil, err
		}
	}
	for _, st := range slices.Backward(steps) {
		if err := guard(func() error { return pass.undo(st) }); err != nil {
			return nil, fault.In("the gradient of "+st.op.Name, err)
		}
	}
	grads := make([]*Tensor, len(wrt))
	for i, x := range wrt {
		if grads[i] = pass.gradient(s.Unrecorded(), x); grads[i].err != nil {
			return nil, grads[i].err
		}
	}
	return grads, nil
}

// dependents returns the origins of wrt and of all that was made from them.
func dependents(steps []step, wrt []*Tensor) map[*Tensor]bool {
	needed := map[*Tensor]bool{}
	for _, x := range wrt {
		needed[x.origin] = true
	}
	for _, st := range steps {
		if slices.ContainsFunc(st.in, func(x *Tensor) bool { return x != nil && needed[x.origin] }) {
			for _, y := range st.out {
				needed[y.origin] = isFloat(y)
			}
		}
	}
	return needed
}

// backwardPass sums gradients by origin, so that a tensor and its views are one.
type backwardPass struct {
	session *Session
	wrt     []*Tensor
	needed  map[*Tensor]bool
	sums    map[*Tensor]*Tensor
}

func (p *backwardPass) add(x, grad *Tensor) error {
	sum := p.session.Reshape(grad, x.origin.shape()...)
	if earlier := p.sums[x.origin]; earlier != nil {
		defer earlier.Close()
		defer sum.Close()
		sum = p.session.Add(earlier, sum)
	}
	p.sums[x.origin] = sum
	return sum.err
}

func (p *backwardPass) gradient(s *Session, x *Tensor) *Tensor {
	if sum := p.sums[x.origin]; sum != nil {
		return s.Reshape(sum, x.shape()...)
	}
	return s.Zeros(x.shape(), x.DType())
}

// undo takes the gradients by a step's outputs to its inputs.
func (p *backwardPass) undo(st step) error {
	b := &Backward{Attrs: st.attrs, In: st.in, Out: st.out}
	for _, x := range st.in {
		b.Needs = append(b.Needs, x != nil && p.needed[x.origin])
	}
	if !slices.Contains(b.Needs, true) || !slices.ContainsFunc(st.out, func(y *Tensor) bool { return p.sums[y.origin] != nil }) {
		return nil
	}
	if st.op.Gradient == nil {
		return fmt.Errorf("the op has none: %w", ErrArgument)
	}
	for i, t := range slices.Concat(st.in, st.out) {
		if t != nil && t.store.version.Load() != st.versions[i] {
			return fmt.Errorf("a %v that it used has since been updated in place: %w", t.spec, ErrArgument)
		}
	}

	b.Session = p.session.Scope()
	defer b.Session.scope.close()
	b.Grad = make([]*Tensor, len(st.out))
	for i, y := range st.out {
		if isFloat(y) {
			b.Grad[i] = p.gradient(b.Session, y)
		}
		if !slices.ContainsFunc(p.wrt, func(x *Tensor) bool { return x.origin == y.origin }) {
			p.sums[y.origin].Close() // nothing earlier reads it
		}
	}
	grads := st.op.Gradient(b)
	for i, x := range st.in {
		if !b.Needs[i] {
			continue
		}
		if i >= len(grads) || grads[i] == nil {
			return fmt.Errorf("it has none by %s: %w", st.op.inputName(i), ErrArgument)
		}
		if err := grads[i].Err(); err != nil {
			return err
		}
		if grads[i].DType() != x.DType() || !slices.Equal(grads[i].shape(), x.shape()) {
			return fmt.Errorf("%s: got %v, want %v: %w", st.op.inputName(i), grads[i].spec, x.spec, ErrShape)
		}
		if err := p.add(x, grads[i]); err != nil {
			return err
		}
	}
	return nil
}
