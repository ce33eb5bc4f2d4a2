package ml

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/tensor"
)

var ggufTypes = map[Format]gguf.Type{Q8_0: gguf.Q8_0, Q4_0: gguf.Q4_0, Q4_K: gguf.Q4_K, Q6_K: gguf.Q6_K}

// LoadQuantized returns a copy of a file's tensor, which stays valid after the
// file is closed. If its type is not Q8_0, Q4_0, Q4_K or Q6_K, the result carries
// a [tensor.ErrDType] that names both.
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
	return nil, fmt.Errorf("tensor %q: got %v, want Q8_0, Q4_0, Q4_K or Q6_K: %w", name, info.Type, tensor.ErrDType)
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
