package nn

import (
	"cmp"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// Cast gives a float type to all of a model's float parameters. The new values belong to s.
// After an error the model is as it was. Make any optimiser afterwards.
func Cast(s *tensor.Session, model any, dtype tensor.DType) error {
	if !dtype.IsFloat() {
		return errorf("Cast", tensor.ErrDType, "got %v, want a float type", dtype)
	}
	named, err := byName("Cast", Parameters(model), false)
	if err != nil {
		return err
	}
	scope := s.Unrecorded().Scope()
	defer scope.Close()
	next := map[*Parameter]*tensor.Tensor{}
	for _, p := range named {
		if p.Value.DType().IsFloat() && p.Value.DType() != dtype {
			next[p] = scope.Cast(p.Value, dtype)
		}
	}
	return replace(s, next)
}

// Quantize stores the weight of each [Linear] and [Embedding] of a model in a format, and freezes it. Those layers
// then give float32. A weight whose rows are no whole number of blocks, or that another kind of layer shares, stays as it
// is. The new values belong to s. After an error the model is as it was.
func Quantize(s *tensor.Session, model any, format ml.Format) error {
	if format.BlockLen() == 0 {
		return errorf("Quantize", tensor.ErrArgument, "got %q, want a format of package ml", format)
	}
	if _, err := byName("Quantize", Parameters(model), false); err != nil {
		return err
	}
	uses, asWeight := map[*Parameter]int{}, map[*Parameter]int{}
	walk(model, true, func(_ location, p *Parameter) { uses[p]++ })
	walk(model, true, func(_ location, l *Linear) { asWeight[cmp.Or(l, &Linear{}).Weight]++ })
	walk(model, true, func(_ location, e *Embedding) { asWeight[cmp.Or(e, &Embedding{}).Weight]++ })

	scope := s.Unrecorded().Scope()
	defer scope.Close()
	next := map[*Parameter]*tensor.Tensor{}
	for p, n := range asWeight {
		if p != nil && n == uses[p] && p.Format == "" && p.Value.Rank() == 2 && p.Value.Dim(1)%format.BlockLen() == 0 {
			next[p] = ml.New(scope).Quantize(p.Value, format).Blocks()
		}
	}
	if len(next) == 0 {
		return errorf("Quantize", tensor.ErrShape, "no Linear or Embedding has float rows of a multiple of %d values", format.BlockLen())
	}
	if err := replace(s, next); err != nil {
		return err
	}
	for p := range next {
		p.Format, p.Frozen = format, true
	}
	return nil
}

// quantized returns nil for a parameter that is not.
func (p *Parameter) quantized() *ml.Quantized {
	if p == nil || p.Format == "" {
		return nil
	}
	return ml.QuantizedFromBlocks(p.Value, p.Format)
}

// applyQuantized is [Linear.apply] for quantised weights, whose activation is ReLU or none.
func (l *Linear) applyQuantized(s *tensor.Session, x *tensor.Tensor, activation tensor.Activation) *tensor.Tensor {
	scope := s.Scope()
	defer scope.Close()
	y := ml.New(scope).QuantizedMatMul(as(scope, x, tensor.Float32), l.Weight.quantized())
	if l.Bias != nil {
		y = scope.Add(y, as(scope, l.Bias.Value, tensor.Float32))
	}
	if activation == tensor.ReLU {
		y = scope.ReLU(y)
	}
	return s.Keep(y)
}
