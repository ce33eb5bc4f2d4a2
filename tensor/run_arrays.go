package tensor

import "fmt"

// RunArrays is [Session.RunInto] for a caller that has no tensors and does not know the outputs' shapes, such as
// a binding to another language. It reads the inputs as [Wrap] does, and the zero Array is an absent one.
//
// The Data of each output is room for it, and RunArrays sets its type, its shape and the Data that holds it. One that
// is too large for its room stays in a tensor, which the caller closes. There is a tensor or nil for
// each output, or no list if all fit.
func (s *Session) RunArrays(outputs []Array, op *Op, attrs Attrs, inputs ...Array) ([]*Tensor, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	r := runs.Get().(*run)
	defer r.recycle()
	r.setInto(s, op, outputs)
	r.hasRooms = true
	for i, a := range inputs {
		if !a.Present() {
			r.lent = append(r.lent, nil)
			continue
		}
		if err := s.checkInput(a, true); err != nil {
			return nil, prefixed(fmt.Sprint("input ", i), err)
		}
		t := r.lend(s.engine, a.Spec, len(a.Data))
		t.store.host, t.store.wrapped = a.Data, true
	}
	if err := r.execute(s, op, attrs, r.lent); err != nil {
		return nil, err
	}
	defer r.dropOutputs()
	return r.handOver(outputs)
}

// handOver describes the outputs, and returns those that are too large for their rooms.
func (r *run) handOver(outputs []Array) (large []*Tensor, err error) {
	for i, y := range r.outputs {
		a := &outputs[i]
		a.DType, a.Shape = y.spec.DType, append(a.Shape[:0], y.spec.Shape...)
		switch size := y.store.size; {
		case r.into[i].Present():
			a.Data = r.into[i].Data
		case size <= len(a.Data):
			a.Data = a.Data[:size]
			err = y.store.read(r.session.context(), a.Data)
		default:
			if large == nil {
				large = make([]*Tensor, len(outputs))
			}
			if y.store.wrapped { // the op had nothing to do
				large[i] = r.session.FromArray(Array{Spec: y.spec, Data: y.store.host})
			} else {
				large[i], r.outputs[i] = y, nil
				r.session.scope.adopt(y)
			}
			err = large[i].err
			if err == nil {
				a.Data, err = large[i].store.onHost(r.session.context())
			}
		}
		if err != nil {
			for _, t := range large {
				t.Close()
			}
			return nil, prefixed(r.op.Name, err)
		}
	}
	return large, nil
}

// fitRooms makes an array of each room that can hold its output, and leaves the others absent.
func (r *run) fitRooms() {
	for i, spec := range r.plan.out {
		room := r.into[i].Data
		r.into[i] = Array{}
		if isDynamic(spec) {
			continue
		}
		size, err := spec.Bytes()
		if err == nil && size <= len(room) && address(room)%8 == 0 {
			r.into[i] = Array{Spec: spec, Data: room[:size]}
		}
	}
}
