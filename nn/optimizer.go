package nn

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// ErrDiverged reports a loss or a gradient that is NaN or infinite. The step was not taken.
var ErrDiverged = errors.New("training has diverged")

// Optimizer updates in place the float32 or float64 parameters of a model that
// were not frozen when it was made. Its state belongs to the session handle that
// it was made with.
type Optimizer struct {
	// These may be changed between steps.
	LearningRate float64
	Schedule     Schedule // scales the learning rate, or nil
	ClipNorm     float64  // if above 0, a step first applies [ClipNorm]

	session    *tensor.Session
	model      any
	parameters []NamedParameter
	rule       rule
	state      [][]*Parameter // for each parameter, one for each of the rule's slots
	steps      int
}

// rule is an update op. Its inputs are the parameter, its gradient and its slots of state.
type rule struct {
	op    *tensor.Op
	slots []string
	attrs func(rate float64, step int) tensor.Attrs
}

// AdamWOptions is the settings of [NewAdamW]. Zero means PyTorch's default,
// except for WeightDecay.
type AdamWOptions struct {
	LearningRate float64 // 1e-3
	Beta1, Beta2 float64 // 0.9 and 0.999
	Eps          float64 // 1e-8
	WeightDecay  float64 // none
}

// NewAdamW returns Adam with decoupled weight decay, as PyTorch defines it.
func NewAdamW(s *tensor.Session, model any, o AdamWOptions) *Optimizer {
	return newOptimizer(s, model, cmp.Or(o.LearningRate, 1e-3), rule{adamWOp, []string{"mean", "square"}, func(rate float64, step int) tensor.Attrs {
		return tensor.Attrs{
			"rate": rate, "step": step + 1, "weight_decay": o.WeightDecay,
			"beta1": cmp.Or(o.Beta1, 0.9), "beta2": cmp.Or(o.Beta2, 0.999), "eps": cmp.Or(o.Eps, 1e-8),
		}
	}})
}

// SGDOptions is the settings of [NewSGD].
type SGDOptions struct {
	LearningRate float64 // 0 means 1e-3
	Momentum     float64
	Nesterov     bool
	WeightDecay  float64 // times the parameter, is added to its gradient
}

// NewSGD returns stochastic gradient descent, as PyTorch defines it.
func NewSGD(s *tensor.Session, model any, o SGDOptions) *Optimizer {
	return newOptimizer(s, model, cmp.Or(o.LearningRate, 1e-3), rule{sgdOp, []string{"velocity"}, func(rate float64, _ int) tensor.Attrs {
		return tensor.Attrs{"rate": rate, "momentum": o.Momentum, "nesterov": o.Nesterov, "weight_decay": o.WeightDecay}
	}})
}

func newOptimizer(s *tensor.Session, model any, rate float64, r rule) *Optimizer {
	o := &Optimizer{LearningRate: rate, session: s.Unrecorded(), model: model, rule: r}
	o.parameters = slices.DeleteFunc(Parameters(model), func(p NamedParameter) bool { return p.Frozen })
	for _, p := range o.parameters {
		var slots []*Parameter
		for range r.slots {
			slots = append(slots, &Parameter{Value: o.session.Zeros(p.Value.Shape(), p.Value.DType())})
		}
		o.state = append(o.state, slots)
	}
	return o
}

// Steps returns how many steps have been taken.
func (o *Optimizer) Steps() int { return o.steps }

// Tensors returns the values that are trained, in the order that Step takes their gradients.
func (o *Optimizer) Tensors() []*tensor.Tensor {
	values := make([]*tensor.Tensor, len(o.parameters))
	for i, p := range o.parameters {
		values[i] = p.Value
	}
	return values
}

// Minimize takes one step on a loss of one element, and returns the loss before
// the step. The function gets a scope of s that records, and ends with the step,
// so a loop's memory is flat. A loss that is not finite gives [ErrDiverged], and so
// does a gradient whose sum is not.
func (o *Optimizer) Minimize(s *tensor.Session, loss func(s *tensor.Session) *tensor.Tensor) (float64, error) {
	tape := s.Record()
	defer tape.Close()
	scalar := loss(tape)
	grads, err := tape.Gradients(scalar, o.Tensors()...)
	if err != nil {
		return 0, err
	}
	values, err := readSums(tape.Unrecorded(), scalar, grads)
	if err != nil {
		return 0, err
	}
	value := values[0]
	switch first := slices.IndexFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }); {
	case first == 0:
		return value, errorf("Minimize", ErrDiverged, "the loss at step %d is %v", o.steps, value)
	case first > 0:
		return value, errorf("Minimize", ErrDiverged, "the gradient of %s at step %d is not finite", o.parameters[first-1].Name, o.steps)
	}
	return value, o.Step(tape, grads)
}

// readSums returns the loss, then the sum of each gradient. It waits for a GPU
// once, and uses no float64 on a device that lacks it.
func readSums(s *tensor.Session, loss *tensor.Tensor, grads []*tensor.Tensor) ([]float64, error) {
	sums := []*tensor.Tensor{loss}
	for _, g := range grads {
		sums = append(sums, s.Sum(g))
	}
	dtype := tensor.Float32
	if slices.ContainsFunc(sums, func(t *tensor.Tensor) bool { return t.DType() == tensor.Float64 }) {
		dtype = tensor.Float64
	}
	for i, sum := range sums {
		if sum.DType() != dtype {
			sum = s.Cast(sum, dtype)
		}
		sums[i] = s.Reshape(sum, 1)
	}
	if dtype == tensor.Float64 {
		return s.Concat(0, sums...).Float64s()
	}
	narrow, err := s.Concat(0, sums...).Float32s()
	values := make([]float64, len(narrow))
	for i, v := range narrow {
		values[i] = float64(v)
	}
	return values, err
}

// Step updates the parameters, given a gradient for each of [Optimizer.Tensors].
// It checks them all before it changes any, and then finishes even if s's context ends.
func (o *Optimizer) Step(s *tensor.Session, grads []*tensor.Tensor) error {
	if len(o.parameters) == 0 || len(grads) != len(o.parameters) {
		return errorf("Step", tensor.ErrArgument, "got %d gradients for %d parameters, want one each for a model that has some in exported fields",
			len(grads), len(o.parameters))
	}
	s = s.Unrecorded().Scope()
	defer s.Close()
	if o.ClipNorm > 0 {
		grads = ClipNorm(s, grads, o.ClipNorm)
	}
	for i, p := range o.parameters {
		if err := cmp.Or(s.Err(), p.Value.Err(), grads[i].Err(), o.state[i][0].Value.Err()); err != nil {
			return err
		}
		for _, other := range []*tensor.Tensor{grads[i], o.state[i][0].Value} {
			if other.DType() != p.Value.DType() || !slices.Equal(other.Shape(), p.Value.Shape()) {
				return errorf("Step", tensor.ErrShape, "%s is %v, and its gradient or state is %v", p.Name, p.Value, other)
			}
		}
		if !slices.Contains(trainedTypes, p.Value.DType()) {
			return errorf("Step", tensor.ErrDType, "%s is %v, want one of %v, or frozen", p.Name, p.Value, trainedTypes)
		}
	}
	attrs := o.rule.attrs(o.LearningRate*o.Schedule.at(o.steps), o.steps)
	for i, p := range o.parameters {
		inputs := []*tensor.Tensor{p.Value, grads[i]}
		for _, slot := range o.state[i] {
			inputs = append(inputs, slot.Value)
		}
		if _, err := s.WithContext(context.Background()).Run(o.rule.op, attrs, inputs...); err != nil {
			return err
		}
	}
	o.steps++
	return nil
}

// ClipNorm returns gradients of one float type, scaled so that their joint
// Euclidean norm is at most limit. It does not wait for a GPU.
func ClipNorm(s *tensor.Session, grads []*tensor.Tensor, limit float64) []*tensor.Tensor {
	if len(grads) == 0 {
		return nil
	}
	scope := s.Scope()
	defer scope.Close()
	constant := func(v float64) *tensor.Tensor { return scope.Full(nil, grads[0].DType(), v) }
	var total *tensor.Tensor
	for i, g := range grads {
		squares := scope.Mul(g, g)
		if sum := scope.Sum(squares); i == 0 {
			total = sum
		} else {
			total = scope.Add(total, sum)
		}
		squares.Close()
	}
	factor := scope.Minimum(scope.Div(constant(limit), scope.AddScalar(scope.Sqrt(total), 1e-6)), constant(1))
	if !(limit > 0) {
		factor = tensor.Failed(errorf("ClipNorm", tensor.ErrArgument, "limit: got %v, want a positive number", limit))
	}
	clipped := make([]*tensor.Tensor, len(grads))
	for i, g := range grads {
		clipped[i] = s.Mul(g, factor)
	}
	return clipped
}
