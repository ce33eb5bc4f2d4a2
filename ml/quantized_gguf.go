package ml

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

var ggufTypes = map[Format]gguf.Type{
	Q8_0: gguf.Q8_0, Q4_0: gguf.Q4_0, Q4_1: gguf.Q4_1, Q5_0: gguf.Q5_0, Q5_1: gguf.Q5_1,
	Q2_K: gguf.Q2_K, Q3_K: gguf.Q3_K, Q4_K: gguf.Q4_K, Q5_K: gguf.Q5_K, Q6_K: gguf.Q6_K,
}

// LoadQuantized returns a copy of a file's tensor, which stays valid after the
// file is closed. If its type is no [Format], the result carries a [tensor.ErrDType]
// that names it, and [ML.LoadFloats] reads it.
func (m *ML) LoadQuantized(file *gguf.File, name string) *Quantized {
	w, err := m.loadQuantized(file, name)
	if err != nil {
		return &Quantized{blocks: tensor.Failed(fmt.Errorf("kiln: ml.LoadQuantized: %w", err))}
	}
	return w
}

func (m *ML) loadQuantized(file *gguf.File, name string) (*Quantized, error) {
	if file == nil {
		return nil, fmt.Errorf("got no file: %w", tensor.ErrArgument)
	}
	info, err := file.Info(name)
	if err != nil {
		return nil, err
	}
	for f, stored := range ggufTypes {
		if stored != info.Type {
			continue
		}
		t, err := file.Tensor(name)
		if err != nil {
			return nil, err
		}
		layout, _ := f.layout()
		shape := withLast(t.Shape, layout.RowBytes(t.Shape[len(t.Shape)-1]))
		return &Quantized{f, tensor.FromSlice(m.s, t.Data, shape...)}, nil
	}
	return nil, fmt.Errorf("tensor %q: got %v, want a Q type of 2 to 8 bits; LoadFloats reads the others: %w", name, info.Type, tensor.ErrDType)
}

// LoadFloats returns the values of a file's tensor as float32. It takes floats, and all of
// GGML's quantised types, among them the IQ and TQ types, MXFP4 and NVFP4.
func (m *ML) LoadFloats(file *gguf.File, name string) *tensor.Tensor {
	s := m.s.Scope()
	defer s.Close()
	a, err := floatsOf(s, file, name)
	if err != nil {
		return tensor.Failed(fmt.Errorf("kiln: ml.LoadFloats: %w", err))
	}
	if a.DType == tensor.Float32 {
		return m.s.FromArray(a)
	}
	return m.s.Cast(s.FromArray(a), tensor.Float32)
}

func floatsOf(s *tensor.Session, file *gguf.File, name string) (tensor.Array, error) {
	if file == nil {
		return tensor.Array{}, fmt.Errorf("got no file: %w", tensor.ErrArgument)
	}
	t, err := file.Tensor(name)
	if err != nil {
		return tensor.Array{}, err
	}
	if dtype, _ := t.Type.DType(); dtype.IsFloat() {
		return tensor.Array{Spec: tensor.Spec{DType: dtype, Shape: t.Shape}, Data: t.Data}, nil
	}
	for _, f := range slices.Concat(quant.Formats, quant.Untuned) {
		if !strings.EqualFold(f.Name, t.Type.String()) {
			continue
		}
		values := make([]float32, f.Columns(len(t.Data)))
		err := par.For(nil, s.Threads(), len(values)/f.Values, codingGrain/f.Values, func(_, start, end int) {
			f.Decode(values[start*f.Values:end*f.Values], t.Data[start*f.Bytes:])
		})
		return tensor.ArrayOf(values, t.Shape...), err
	}
	return tensor.Array{}, fmt.Errorf("tensor %q: got %v, want floats or a quantised type: %w", name, t.Type, tensor.ErrDType)
}

// GGUF returns a copy of the weights for [gguf.Write]. That format has no type
// for [PerChannelInt8], which gives [tensor.ErrDType].
func (w *Quantized) GGUF() (gguf.Tensor, error) {
	a, err := w.Blocks().Array()
	if err != nil {
		return gguf.Tensor{}, err
	}
	stored, ok := ggufTypes[w.format]
	if !ok {
		return gguf.Tensor{}, fmt.Errorf("kiln: ml.Quantized.GGUF: GGUF has no type for the format %s: %w", w.format, tensor.ErrDType)
	}
	return gguf.Tensor{Info: gguf.Info{Type: stored, Shape: w.Shape()}, Data: a.Data}, nil
}

// withLast returns a shape with another length for its last axis.
func withLast(shape []int, n int) []int { return append(slices.Clone(shape[:len(shape)-1]), n) }
