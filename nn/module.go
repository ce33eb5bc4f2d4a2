// Package nn is what a network is trained with: layers with named parameters,
// losses, optimisers, and files of weights.
//
// A model is a pointer to any struct, or a slice, of layers. Nothing needs registering: its
// parameters are found by walking its exported fields, and named by their path,
// as in PyTorch. A layer in an unexported field is an error unless it has the tag `nn:"-"`.
//
//	type Classifier struct {
//		Hidden *nn.Linear                // hidden.weight, hidden.bias
//		Out    *nn.Linear `nn:"head"`    // head.weight, head.bias
//	}
//
// Forward may run from many goroutines in evaluation mode. Whatever changes a
// model, such as a training step or Load, needs it to itself.
package nn

import (
	"fmt"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// Layer is a module with one input and one output.
type Layer interface {
	Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor
}

// Parameter is a tensor that belongs to a model, and is saved with it.
type Parameter struct {
	Value  *tensor.Tensor
	Frozen bool // optimisers leave it alone, from their next step on
	// Format, if [Quantize] has set it, is that of the blocks that Value holds.
	Format ml.Format
}

// value is nil for a parameter that a layer does without.
func (p *Parameter) value() *tensor.Tensor {
	if p == nil {
		return nil
	}
	return p.Value
}

// NamedParameter is a parameter, and its path in a model.
type NamedParameter struct {
	Name string
	*Parameter
}

// Parameters lists a model's parameters in the order of its fields, each once,
// under the first name that reaches it.
//
// A name joins the steps of its path with dots. A field's step is its tag `nn`,
// or else its name in snake_case; an embedded field takes no step, and the tag
// "-" hides a field. An element's step is its index, or its key if that is a
// string or an integer.
//
// A [Parameter] that would be left out of files and of training is listed with a
// Value that carries an error, so that those fail and name it. That is one that
// only an unexported field without the tag "-" leads to, or a map with other keys,
// and one that is held by value in a map or in a model that is not passed by pointer.
func Parameters(model any) []NamedParameter {
	var list []NamedParameter
	listed := map[*Parameter]bool{}
	walk(model, false, func(at location, p *Parameter) {
		if listed[p] {
			return
		}
		switch {
		case at.hiddenBy != "" && !at.copied && p.Value == nil: // it holds nothing to lose
			return
		case at.hiddenBy != "":
			lost := refused("%q is behind %s: export or name it, or leave it out with the tag `nn:\"-\"`", at.name, at.hiddenBy)
			lost.Frozen = p != nil && p.Frozen
			list = append(list, NamedParameter{at.name, lost})
		case at.copied:
			list = append(list, NamedParameter{at.name, refused("%q is a copy: hold it, or pass the model, by pointer", at.name)})
		default:
			list = append(list, NamedParameter{at.name, p})
		}
		listed[p] = p != nil
	})
	return list
}

func refused(format string, args ...any) *Parameter {
	return &Parameter{Value: tensor.Failed(errorf("Parameters", tensor.ErrArgument, format, args...))}
}

// Mode is embedded in a module that behaves differently in training. The zero
// value is training.
type Mode struct{ evaluating bool }

// Training reports whether the module is in training mode.
func (m *Mode) Training() bool { return !m.evaluating }

// Train puts a model in training mode, which a new one is in.
func Train(model any) { each(model, func(_ location, m *Mode) { m.evaluating = false }) }

// Eval puts a model in evaluation mode: dropout does nothing, and batch norm
// uses its running statistics. Like [Train], it reaches unexported fields too,
// but none that has the tag `nn:"-"`.
func Eval(model any) { each(model, func(_ location, m *Mode) { m.evaluating = true }) }

func errorf(function string, cause error, format string, args ...any) error {
	return fault.In("nn."+function, fault.About(fmt.Sprintf(format, args...), cause))
}

// internalOp returns a step that package tensor registers, or nil, which a session refuses.
func internalOp(name string) *tensor.Op {
	op, _ := tensor.Lookup(name)
	return op
}

// assume ties a trace to the value that a field has now.
func assume[T comparable](s *tensor.Session, field *T) {
	if s.Tracing() {
		was := *field
		s.Assume(func() bool { return *field == was })
	}
}
