package tensor

import (
	"fmt"
	"slices"
	"unsafe"
)

// RunInto is [Session.Run] with the outputs in the caller's memory: an array of
// the right type and shape for each. A CPU kernel writes straight into them, and they do
// not count against the memory limit. They may overlap the inputs, but not each other.
//
// A call that is refused changes no input. After any error, other contents of the
// outputs are unspecified.
func (s *Session) RunInto(outputs []Array, op *Op, attrs Attrs, inputs ...*Tensor) error {
	r := runs.Get().(*run)
	defer r.recycle()
	r.setInto(s, op, outputs)
	if err := r.execute(s, op, attrs, inputs); err != nil {
		return err
	}
	r.dropOutputs()
	return nil
}

func (r *run) setInto(s *Session, op *Op, outputs []Array) {
	r.into, r.hasInto = append(r.into, outputs...), true
	r.lends = s != nil && op != nil && len(op.Updates) == 0 && s.trace == nil && s.inCallback == nil
}

// lend returns a tensor that is closed with the call, and may be one that an earlier call has had.
func (r *run) lend(e *engine, spec Spec, size int) *Tensor {
	var t *Tensor
	if last := len(r.spare) - 1; last >= 0 {
		t, r.spare[last], r.spare = r.spare[last], nil, r.spare[:last]
	} else {
		t = new(Tensor)
	}
	r.lent = append(r.lent, t.init(e, spec, size))
	return t
}

// takeBack keeps the tensors that nothing can still refer to. Only a composed op sees its tensors.
func (r *run) takeBack() {
	for _, t := range r.lent {
		t.Close()
		if t != nil && r.lends && !r.composed && t.own.refs.Load() == 0 {
			*t = Tensor{}
			r.spare = append(r.spare, t)
		}
	}
	r.lent = emptied(r.lent)
}

// planInto checks the caller's arrays against the shape rule.
func (r *run) planInto() error {
	if len(r.into) != len(r.plan.out) {
		return fmt.Errorf("got %d outputs, want %v: %w", len(r.into), r.op.Outputs, ErrArgument)
	}
	for i, a := range r.into {
		if slices.ContainsFunc(r.into[:i], func(other Array) bool { return overlap(a.Data, other.Data) }) {
			return fmt.Errorf("output %s overlaps another: %w", r.op.Outputs[i], ErrArgument)
		}
	}
	if r.hasRooms {
		r.fitRooms()
		return nil
	}
	for i, a := range r.into {
		name := r.op.Outputs[i]
		if err := checkWrappable(a); err != nil {
			return fmt.Errorf("output %s: %w", name, err)
		}
		if err := r.checkIntoSpec(i, r.plan.out[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkIntoSpec(i int, want Spec) error {
	switch got := r.into[i].Spec; {
	case got.DType != want.DType:
		return fmt.Errorf("output %s: got %v, want %v: %w", r.op.Outputs[i], got.DType, want.DType, ErrDType)
	case !matches(got.Shape, want.Shape):
		return fmt.Errorf("output %s: got shape %v, want %v: %w", r.op.Outputs[i], got.Shape, want.Shape, ErrShape)
	}
	return nil
}

// writesInto reports whether the CPU kernel can write output i straight to the caller's memory.
func (r *run) writesInto(i int) bool {
	if !r.hasInto || !r.into[i].Present() || isDynamic(r.plan.out[i]) {
		return false
	}
	data := r.into[i].Data
	return !slices.ContainsFunc(r.inputs, func(x *Tensor) bool {
		return x.wraps(data) && (!r.op.InPlace || !sameMemory(x.store.host, data))
	})
}

// overwritesInput reports whether the call changes the memory of any input.
func (r *run) overwritesInput() bool {
	for _, a := range r.into {
		if slices.ContainsFunc(r.inputs, func(x *Tensor) bool { return x.wraps(a.Data) }) {
			return true
		}
	}
	return len(r.op.Updates) > 0
}

// deliver copies to the caller's memory each output that was made elsewhere.
func (r *run) deliver() {
	for i, a := range r.into {
		if !a.Present() {
			continue
		}
		y := r.outputs[i]
		must(r.checkIntoSpec(i, y.spec))
		if !y.store.wrapped || !sameMemory(y.store.host, a.Data) {
			must(y.store.read(r.session.context(), a.Data))
		}
	}
}

// wraps reports whether t, which may be nil, reads some of data in place.
func (t *Tensor) wraps(data []byte) bool {
	return t != nil && t.store.wrapped && overlap(t.store.host, data)
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func sameMemory(a, b []byte) bool { return len(a) == len(b) && address(a) == address(b) }

func overlap(a, b []byte) bool {
	return max(address(a), address(b)) < min(address(a)+uintptr(len(a)), address(b)+uintptr(len(b)))
}
