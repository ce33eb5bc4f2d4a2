package onnx

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/onnx/internal/file"
	"github.com/kiln/kiln/onnx/internal/graph"
	"github.com/kiln/kiln/tensor"
)

// Model is an ONNX model whose weights are in a session. It is safe for concurrent use.
type Model struct {
	info     Info
	program  *graph.Program
	witness  *tensor.Tensor // of the model's session, until the model is closed
	compiled *tensor.Function
	eager    atomic.Bool // whether tracing is known to be in vain
}

// Load reads a model into a session, to whose scope it belongs. path is a file, or a folder that
// has model.onnx or a single model, in itself or in a folder "onnx". External data must lie under the file's folder.
//
// If kiln lacks any of its operators or types, the error names them all, and wraps [errors.ErrUnsupported].
func Load(s *tensor.Session, path string) (*Model, error) { return Options{}.Load(s, path) }

// FromBytes is [Load] for a model in memory, which has no external data. It keeps none of the bytes.
func FromBytes(s *tensor.Session, data []byte) (*Model, error) { return Options{}.FromBytes(s, data) }

// Options says how to load a model.
type Options struct {
	// Precision is the type in which linear layers hold their float32 matrices, and multiply: Float32, which
	// is the default, BFloat16, Float16 or Int8. All else stays as it is, the inputs and outputs too.
	Precision tensor.DType
}

// Load is [Load] with options.
func (o Options) Load(s *tensor.Session, path string) (model *Model, err error) {
	err = withFile(path, func(m *file.Model, path string) error {
		model, err = o.load(s, m, path)
		return err
	})
	return model, fault.In("onnx.Load", err)
}

// FromBytes is [FromBytes] with options.
func (o Options) FromBytes(s *tensor.Session, data []byte) (*Model, error) {
	m, err := file.Parse(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fault.In("onnx.FromBytes", err)
	}
	model, err := o.load(s, m, "")
	return model, fault.In("onnx.FromBytes", err)
}

func (o Options) load(s *tensor.Session, source *file.Model, path string) (*Model, error) {
	m := &Model{info: describe(source, path)}
	precision, err := cmp.Or(o.Precision, tensor.Float32), s.Err()
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains([]tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16, tensor.Int8}, precision):
		return nil, fmt.Errorf("precision: got %v, want float32, bfloat16, float16 or int8: %w", precision, tensor.ErrArgument)
	case len(m.info.Unsupported) > 0:
		return nil, fmt.Errorf("kiln lacks %s: %w", strings.Join(m.info.Unsupported, ", "), errors.ErrUnsupported)
	case len(source.Opsets) == 0:
		return nil, file.Invalid("it names no opset")
	}
	m.program, err = graph.Load(s, source, path, precision)
	if err != nil {
		return nil, err
	}
	m.witness, m.compiled = s.Unscoped().FromArray(tensor.ArrayOf([]bool{})), s.Unscoped().Compile(m.interpret)
	m.eager.Store(!m.program.Replayable)
	s.Defer(m.Close)
	return m, nil
}

// Info describes the model. Its slices and maps must not be changed.
func (m *Model) Info() Info { return m.info }

// Run returns the outputs in the graph's order, given each input by name. s is any handle
// of the model's session. The results belong to its scope, and its context stops the run.
func (m *Model) Run(s *tensor.Session, inputs map[string]*tensor.Tensor) ([]*tensor.Tensor, error) {
	ordered, err := m.arrange(s, inputs)
	if err != nil {
		return nil, fault.In("onnx.Model.Run", err)
	}
	if m.eager.Load() {
		outputs, err := m.interpret(s, ordered)
		return outputs, fault.In("onnx.Model.Run", err)
	}
	outputs, err := m.compiled.Call(s, ordered...)
	if stats := m.compiled.Stats(); stats.Eager != "" && stats.Replays == 0 {
		m.eager.Store(true)
	}
	return outputs, fault.In("onnx.Model.Run", err)
}

func (m *Model) interpret(s *tensor.Session, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	return m.program.Run(s, inputs, nil)
}

// arrange checks the inputs, and puts them in the graph's order.
func (m *Model) arrange(s *tensor.Session, inputs map[string]*tensor.Tensor) ([]*tensor.Tensor, error) {
	switch err := s.Err(); {
	case err != nil:
		return nil, err
	case m == nil || m.witness == nil:
		return nil, fmt.Errorf("got no model: %w", tensor.ErrArgument)
	case m.witness.Err() != nil:
		return nil, fmt.Errorf("model: %w", tensor.ErrClosed)
	case !s.Owns(m.witness):
		return nil, fmt.Errorf("got another session, want the one that loaded the model: %w", tensor.ErrArgument)
	}
	ordered := make([]*tensor.Tensor, len(m.info.Inputs))
	for i, want := range m.info.Inputs {
		ordered[i] = inputs[want.Name]
	}
	if len(inputs) != len(ordered) || slices.Contains(ordered, nil) {
		return nil, fmt.Errorf("got the inputs %q, want %q: %w", slices.Sorted(maps.Keys(inputs)), m.info.Inputs, tensor.ErrArgument)
	}
	for i, want := range m.info.Inputs {
		if err := want.check(s, ordered[i]); err != nil {
			return nil, fault.About(fmt.Sprintf("input %q", want.Name), err)
		}
	}
	return ordered, nil
}

func (v Value) check(s *tensor.Session, t *tensor.Tensor) error {
	fits := func(want, got int) bool { return want == got || want == tensor.Dynamic }
	switch err := t.Err(); {
	case err != nil:
		return err
	case !s.Owns(t):
		return fmt.Errorf("got a tensor of another session: %w", tensor.ErrArgument)
	case v.DType != 0 && t.DType() != v.DType:
		return fmt.Errorf("got %v, want %s: %w", t, v.spec(), tensor.ErrDType)
	case v.Shape != nil && !slices.EqualFunc(v.Shape, t.Shape(), fits):
		return fmt.Errorf("got %v, want %s: %w", t, v.spec(), tensor.ErrShape)
	}
	return nil
}

// NodeTime is how long a node took. Nodes that are fused have the name of their last, and the operator that they amount to.
type NodeTime struct {
	Name, Operator string
	Time           time.Duration
}

// Profile runs the model node by node, waiting for each, and returns their times in that order.
// The first run of a model also prepares weights and kernels, so call [Model.Run] before it.
func (m *Model) Profile(s *tensor.Session, inputs map[string]*tensor.Tensor) (times []NodeTime, err error) {
	ordered, err := m.arrange(s, inputs)
	if err == nil {
		scope := s.Scope()
		defer scope.Close()
		_, err = m.program.Run(scope, ordered, func(name, operator string, took time.Duration) {
			times = append(times, NodeTime{name, operator, took})
		})
	}
	return times, fault.In("onnx.Model.Profile", err)
}

// Close frees the weights. Runs then give [tensor.ErrClosed], and their earlier results stay valid.
func (m *Model) Close() {
	if m == nil || m.witness == nil {
		return
	}
	m.witness.Close()
	m.compiled.Close()
	m.program.Close()
}
