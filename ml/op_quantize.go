package ml

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/ml/internal/gpu/quantized"
	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

var formatAttr = []tensor.Attr{{Name: "format", Default: "", Required: true}}

// quantizeOp's bytes are defined by the encoders of package quant.
var quantizeOp = tensor.MustRegister(&tensor.Op{
	Name: "ml.quantize", Doc: "float32 rows as blocks of int8, q8_0, q4_0, q5_0, q4_k or q6_k",
	Inputs: []string{"w"}, Outputs: []string{"blocks"}, Attrs: formatAttr,
	Shape: func(p *tensor.Plan) error {
		f, err := Format(p.Attrs.Text("format")).layout()
		if err != nil {
			return err
		}
		if !f.CanEncode() {
			return fmt.Errorf("format: got %s, which can only be loaded; want int8, q8_0, q4_0, q5_0, q4_k or q6_k: %w", f.Name, tensor.ErrArgument)
		}
		shape := p.In[0].Shape
		if len(shape) == 0 || lastAxis(shape)%f.Values != 0 {
			return fmt.Errorf("w: got shape %v, want a last axis that is a multiple of %d for %s: %w", shape, f.Values, f.Name, tensor.ErrShape)
		}
		p.Output(tensor.Uint8, withLast(shape, f.RowBytes(lastAxis(shape)))...)
		return p.WantDType(0, tensor.Float32)
	},
	Reference: func(c *tensor.Call) error {
		f, w, size := layoutOf(c.Attrs), tensor.Elements[float64](c.In[0]), lastAxis(c.Out[0].Shape)
		row := make([]float32, lastAxis(c.In[0].Shape))
		for r := range c.Out[0].Len() / size {
			for i := range row {
				row[i] = float32(w[r*len(row)+i])
			}
			if err := f.Encode(c.Out[0].Data[r*size:], row); err != nil {
				return badWeights(r, err)
			}
		}
		return nil
	},
	CPU:     quantizeOnCPU,
	GPU:     quantizeOnGPU,
	Kernels: append(quantized.Encode.Kernels(), quantized.RowLargest),
	Cases:   quantizeCases,
})

// layoutOf returns the format of a call that has passed its shape rule.
func layoutOf(attrs tensor.Attrs) *quant.Format {
	f, _ := Format(attrs.Text("format")).layout()
	return f
}

func lastAxis(shape []int) int { return shape[len(shape)-1] }

func badWeights(row int, cause error) error {
	return fmt.Errorf("w: row %d: %w: %w", row, cause, tensor.ErrArgument)
}

// codingGrain is about how many values a task encodes or decodes.
const codingGrain = 1 << 14

func quantizeOnCPU(c *tensor.Call) error {
	f, w, k, size := layoutOf(c.Attrs), tensor.Elements[float32](c.In[0]), lastAxis(c.In[0].Shape), lastAxis(c.Out[0].Shape)
	rows, grain := c.Out[0].Len()/size, 1+codingGrain/(k+1)
	failures := make([]error, rows/grain+1)
	c.ParallelFor(rows, grain, func(_, start, end int) {
		for r := start; r < end; r++ {
			if err := f.Encode(c.Out[0].Data[r*size:], w[r*k:][:k]); err != nil {
				failures[start/grain] = badWeights(r, err)
				return
			}
		}
	})
	if first := slices.IndexFunc(failures, func(err error) bool { return err != nil }); first >= 0 {
		return failures[first]
	}
	return nil
}

func quantizeOnGPU(c *tensor.GPUCall) error {
	f, k := layoutOf(c.Attrs), lastAxis(c.In[0].Shape)
	rows, shares := c.Out[0].Len()/f.RowBytes(k), max((k+quantized.Share(f)-1)/quantized.Share(f), 1)
	args := []any{c.Out[0], c.In[0]}
	if f == quant.Int8 {
		tops := c.Upload(tensor.ArrayOf(make([]uint32, rows)))
		c.LaunchThreads(quantized.RowLargest, rows*shares, tops, c.In[0], rows, k)
		args = append(args, tops)
	}
	first := c.FirstFault(quantized.Encode[f], rows*shares, append(args, rows, k)...)
	if first >= 0 {
		return badWeights(first/2/shares, []error{quant.ErrNotFinite, quant.ErrOverflow}[first%2])
	}
	return nil
}
