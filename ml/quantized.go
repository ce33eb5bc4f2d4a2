package ml

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

// Format is a layout of quantised weights. Blocks lie along the last axis, whose
// length must be a multiple of theirs.
type Format string

// All but the first are GGML's formats, byte for byte. Q4_1, Q5_1, Q2_K, Q3_K and Q5_K
// are loaded and computed on, but [ML.Quantize] does not make them.
//
//nolint:revive // these are GGML's names
const (
	// PerChannelInt8 is a float32 scale for each row, then a signed byte for
	// each value. Rows may have any length.
	PerChannelInt8 Format = "int8"
	Q8_0           Format = "q8_0" // blocks of 32 values, 8.5 bits each
	Q4_0           Format = "q4_0" // blocks of 32 values, 4.5 bits each
	Q4_1           Format = "q4_1" // blocks of 32 values, 5 bits each
	Q5_0           Format = "q5_0" // blocks of 32 values, 5.5 bits each
	Q5_1           Format = "q5_1" // blocks of 32 values, 6 bits each
	Q2_K           Format = "q2_k" // blocks of 256 values, 2.625 bits each
	Q3_K           Format = "q3_k" // blocks of 256 values, 3.4375 bits each
	Q4_K           Format = "q4_k" // blocks of 256 values, 4.5 bits each
	Q5_K           Format = "q5_k" // blocks of 256 values, 5.5 bits each
	Q6_K           Format = "q6_k" // blocks of 256 values, 6.5625 bits each
)

// BlockLen returns the values in one block, or 0 if f is not a format.
func (f Format) BlockLen() int {
	layout, err := f.layout()
	if err != nil {
		return 0
	}
	return layout.Values
}

func (f Format) layout() (*quant.Format, error) {
	for _, layout := range quant.Formats {
		if layout.Name == string(f) {
			return layout, nil
		}
	}
	return nil, fmt.Errorf("format: got %q, want int8, q8_0, q4_0, q4_1, q5_0, q5_1, or q2_k to q6_k: %w", string(f), tensor.ErrArgument)
}

func (f Format) attrs() tensor.Attrs { return tensor.Attrs{"format": string(f)} }

// Quantized is weights in a [Format], or the error that kept them from being
// made. They belong to a scope as a tensor does, and are safe for concurrent use.
type Quantized struct {
	format Format
	blocks *tensor.Tensor
}

// Quantize returns w [..., k] in a format. Floats of other types are first cast
// to float32. Equal values give equal bytes on every back end.
//
// The result carries [tensor.ErrShape] if k is no multiple of the format's block,
// and [tensor.ErrArgument] if w holds NaN or Inf or a scale overflows float16.
// That is checked once for each tensor.
func (m *ML) Quantize(w *tensor.Tensor, f Format) *Quantized {
	if w.DType().IsFloat() && w.DType() != tensor.Float32 {
		w = m.s.Cast(w, tensor.Float32)
		defer w.Close()
	}
	return &Quantized{f, m.s.Apply(quantizeOp, f.attrs(), w)}
}

// QuantizeNarrow is [ML.Quantize] for [Q8_0], with codes of about 6.5 bits. Their error is three times as
// large, and a CPU that has only AVX2 multiplies many rows by them in half the instructions. It runs on the host.
func (m *ML) QuantizeNarrow(w *tensor.Tensor) *Quantized {
	s := m.s.Scope()
	defer s.Close()
	blocks, err := narrowBlocks(s, w)
	if err != nil {
		return &Quantized{Q8_0, tensor.Failed(fmt.Errorf("kiln: ml.QuantizeNarrow: %w", err))}
	}
	return &Quantized{Q8_0, m.s.FromArray(blocks)}
}

func narrowBlocks(s *tensor.Session, w *tensor.Tensor) (tensor.Array, error) {
	f := quant.NarrowQ8
	a, err := s.Cast(w, tensor.Float32).View()
	if err != nil {
		return a, err
	}
	if len(a.Shape) == 0 || lastAxis(a.Shape)%f.Values != 0 {
		return a, fmt.Errorf("w: got shape %v, want a last axis that is a multiple of %d: %w", a.Shape, f.Values, tensor.ErrShape)
	}
	values := tensor.Elements[float32](a)
	data, errs := make([]byte, f.RowBytes(len(values))), make([]error, s.Threads())
	err = par.For(nil, s.Threads(), len(values)/f.Values, codingGrain/f.Values, func(worker, start, end int) {
		errs[worker] = cmp.Or(errs[worker], f.Encode(data[start*f.Bytes:], values[start*f.Values:end*f.Values]))
	})
	if cause := cmp.Or(errs...); cause != nil {
		return a, fmt.Errorf("w: %w: %w", cause, tensor.ErrArgument)
	}
	return tensor.ArrayOf(data, withLast(a.Shape, f.RowBytes(lastAxis(a.Shape)))...), err
}

// QuantizedFromBlocks returns the weights that blocks holds, which must be uint8
// [..., bytes in a row], as [Quantized.Blocks] gives. It takes no copy.
func QuantizedFromBlocks(blocks *tensor.Tensor, f Format) *Quantized {
	if blocks.Err() == nil {
		if _, _, err := rowsOf(f, tensor.Spec{DType: blocks.DType(), Shape: blocks.Shape()}); err != nil {
			blocks = tensor.Failed(fmt.Errorf("kiln: ml.QuantizedFromBlocks: %w", err))
		}
	}
	return &Quantized{f, blocks}
}

// Dequantize returns the float32 values of w, each correctly rounded.
func (m *ML) Dequantize(w *Quantized) *tensor.Tensor {
	return m.s.Apply(dequantizeOp, w.Format().attrs(), w.Blocks())
}

// QuantizedRows returns the dequantised rows of w that indices name, as an
// embedding does.
//
// Shapes: w is [n, k], indices is int32 [...], and the result is float32 [..., k].
// An index outside [0, n) gives [tensor.ErrArgument]. To tell, it waits for a GPU.
func (m *ML) QuantizedRows(w *Quantized, indices *tensor.Tensor) *tensor.Tensor {
	return m.s.Apply(quantizedRowsOp, w.Format().attrs(), w.Blocks(), indices)
}

// QuantizedMatMul returns x times the transpose of w, without expanding w.
//
// Shapes: x is float32 [..., k], w is [n, k], and the result is float32 [..., n].
//
// The CPU's vector kernels and the GPUs round each run of 32 activations to int8, which moves
// one by at most 1/254 of the largest in its run. A row of x that holds NaN or
// Inf gives no finite result. On one device and CPU tier, a row's bits depend
// neither on the other rows nor on the threads. It has a gradient by x.
func (m *ML) QuantizedMatMul(x *tensor.Tensor, w *Quantized) *tensor.Tensor {
	return m.s.Apply(quantizedMatMulOp, w.Format().attrs(), x, w.Blocks())
}

// Format returns the layout of the weights.
func (w *Quantized) Format() Format {
	if w == nil {
		return ""
	}
	return w.format
}

// Blocks returns the stored bytes, as uint8 [..., bytes in a row]. It is the
// weights' own tensor, and carries their error.
func (w *Quantized) Blocks() *tensor.Tensor {
	if w == nil {
		return nil
	}
	return w.blocks
}

// Shape returns the shape of the values, which has no axes if w carries an error.
func (w *Quantized) Shape() []int {
	shape := w.Blocks().Shape()
	if layout, err := w.Format().layout(); err == nil && len(shape) > 0 {
		shape[len(shape)-1] = layout.Columns(shape[len(shape)-1])
	}
	return shape
}

// Err returns the first error of the chain that made w, or [tensor.ErrClosed].
func (w *Quantized) Err() error { return w.Blocks().Err() }

// Close gives the memory back, as [tensor.Tensor.Close] does.
func (w *Quantized) Close() { w.Blocks().Close() }
