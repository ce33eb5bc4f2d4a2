package nn

import (
	"errors"
	"math"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// Minimize takes one step on a loss of one element, and returns the loss before
// the step. The function gets a scope of s that records, and ends with the step,
// so a loop's memory is flat. A loss that is not finite gives [ErrDiverged], and so
// does a gradient whose sum is not.
//
// Every op must run on that scope. A parameter that the loss does not reach through
// it gives [tensor.ErrUnreached], which names it, and no step is taken.
func (o *Optimizer) Minimize(s *tensor.Session, loss func(s *tensor.Session) *tensor.Tensor) (float64, error) {
	s = s.Scope()
	defer s.Close()
	results, err := o.differentiate(s, loss)
	if err != nil {
		return 0, err
	}
	return o.descend(s, results)
}

// Compile returns [Optimizer.Minimize] for a loss of a batch, with the loss and its gradients
// compiled by [tensor.Session.Compile], so the steps have the same bits and take less time. What
// differs between steps must be in the batch; the learning rate, dropout, the model's mode and what
// is frozen may change as usual. The result belongs to s's scope.
func (o *Optimizer) Compile(s *tensor.Session, loss func(s *tensor.Session, batch []*tensor.Tensor) *tensor.Tensor,
) func(s *tensor.Session, batch ...*tensor.Tensor) (float64, error) {
	f := s.Compile(func(s *tensor.Session, batch []*tensor.Tensor) ([]*tensor.Tensor, error) {
		if s.Tracing() {
			o.assumeUnchanged(s)
		}
		return o.differentiate(s, func(s *tensor.Session) *tensor.Tensor { return loss(s, batch) })
	})
	return func(s *tensor.Session, batch ...*tensor.Tensor) (float64, error) {
		s = s.Scope()
		defer s.Close()
		results, err := f.Call(s, batch...)
		if err != nil {
			return 0, err
		}
		return o.descend(s, results)
	}
}

// assumeUnchanged ties a trace to the model's modes, also those of users' layers, and to what it trains.
func (o *Optimizer) assumeUnchanged(s *tensor.Session) {
	each(o.model, func(_ location, m *Mode) { assume(s, m) })
	for _, p := range o.parameters {
		assume(s, &p.Frozen)
		if !p.Frozen {
			assume(s, &p.Value)
		}
	}
}

// differentiate returns the gradients, and then a vector of the loss and the sum of each. So a
// step waits for a GPU once, and uses no float64 on a device that lacks it.
func (o *Optimizer) differentiate(s *tensor.Session, loss func(s *tensor.Session) *tensor.Tensor) ([]*tensor.Tensor, error) {
	tape := s.Record()
	value := loss(tape)
	grads, err := tape.Gradients(value, o.Tensors()...)
	if errors.Is(err, tensor.ErrUnreached) {
		return nil, unreached("Minimize", o.unfrozen())
	}
	if err != nil {
		return nil, err
	}
	return append(grads, tape.Unrecorded().Apply(sumsOp, nil, append([]*tensor.Tensor{value}, grads...)...)), nil
}

// descend takes a step with what differentiate returned, and returns the loss.
func (o *Optimizer) descend(s *tensor.Session, results []*tensor.Tensor) (float64, error) {
	grads := results[:len(results)-1]
	if err := o.checkReached("Minimize", grads); err != nil {
		return 0, err
	}
	sums, err := readFloats(results[len(grads)])
	if err != nil {
		return 0, err
	}
	switch first := slices.IndexFunc(sums, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }); {
	case first == 0:
		return sums[0], errorf("Minimize", ErrDiverged, "the loss at step %d is %v", o.steps, sums[0])
	case first > 0:
		return sums[0], errorf("Minimize", ErrDiverged, "the gradient of %s at step %d is not finite", o.unfrozen()[first-1].Name, o.steps)
	}
	return sums[0], o.Step(s, grads)
}

func readFloats(t *tensor.Tensor) ([]float64, error) {
	if t.DType() == tensor.Float64 {
		return t.Float64s()
	}
	narrow, err := t.Float32s()
	values := make([]float64, len(narrow))
	for i, v := range narrow {
		values[i] = float64(v)
	}
	return values, err
}
