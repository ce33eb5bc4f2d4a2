package nn

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// Init draws the first values of float32 parameters. They depend on the seed and
// on the order of the draws, and not on the back end. Parameters belong to its
// session handle, and carry any error of making them.
type Init struct {
	session *tensor.Session
	seeds   *rand.Rand
	lazy    bool
}

// NewInit returns a source of parameters.
func NewInit(s *tensor.Session, seed uint64) *Init {
	return &Init{session: s.Unrecorded(), seeds: rand.New(rand.NewPCG(seed, 0))}
}

// NoInit returns a source for a model that [Load] will fill. It draws nothing and takes no memory: until
// then, each parameter that would be random has a Value that carries an error.
func NoInit(s *tensor.Session) *Init {
	in := NewInit(s, 0)
	in.lazy = true
	return in
}

// notLoadedError is the error of a parameter from [NoInit], and the type and shape that it waits for.
type notLoadedError struct{ spec tensor.Spec }

func (e notLoadedError) Error() string {
	return fmt.Sprintf("kiln: nn: a parameter %v is from NoInit, and has not been loaded", e.spec)
}

func (notLoadedError) Unwrap() error { return tensor.ErrArgument }

func placeholder(shape []int) *Parameter {
	return &Parameter{Value: tensor.Failed(notLoadedError{tensor.Spec{DType: tensor.Float32, Shape: slices.Clone(shape)}})}
}

// spec returns a parameter's type and shape, and whether it has values.
func (p *Parameter) spec() (tensor.Spec, bool) {
	if waiting, ok := errors.AsType[notLoadedError](p.Value.Err()); ok {
		return waiting.spec, false
	}
	return tensor.Spec{DType: p.Value.DType(), Shape: p.Value.Shape()}, true
}

// Session returns the handle that the parameters belong to, for a layer that keeps other state beside them.
func (in *Init) Session() *tensor.Session { return in.session }

// Full returns a parameter in which every element is value.
func (in *Init) Full(value float64, shape ...int) *Parameter {
	return &Parameter{Value: in.session.Full(shape, tensor.Float32, value)}
}

// Uniform returns a parameter that is uniform between -limit and limit.
func (in *Init) Uniform(limit float64, shape ...int) *Parameter {
	if in.lazy {
		return placeholder(shape)
	}
	s := in.session.Scope()
	defer s.Close()
	return &Parameter{Value: in.session.Scale(s.AddScalar(s.Uniform(shape, tensor.Float32, in.seeds.Uint64()), -0.5), 2*limit)}
}

// Normal returns a parameter that is normal with mean 0. Between back ends its
// values differ by rounding.
func (in *Init) Normal(deviation float64, shape ...int) *Parameter {
	if in.lazy {
		return placeholder(shape)
	}
	unit := in.session.Normal(shape, tensor.Float32, in.seeds.Uint64())
	defer unit.Close()
	return &Parameter{Value: in.session.Scale(unit, deviation)}
}

// affine returns a weight and a bias for its first axis, as PyTorch draws them:
// uniform within 1/√(inputs of each output).
func (in *Init) affine(shape ...int) (weight, bias *Parameter) {
	inputs := 1.0
	for _, n := range shape[1:] {
		inputs *= float64(n)
	}
	limit := 1 / math.Sqrt(max(1, inputs))
	return in.Uniform(limit, shape...), in.Uniform(limit, shape[0])
}
