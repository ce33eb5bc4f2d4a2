package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

type quantizeCommand struct {
	Input  string `arg:"" placeholder:"IN" help:"A language model's folder or name on the Hugging Face hub; or any weights, in a .safetensors file or the shards of an index.json."`
	Type   string `required:"" enum:"q8_0,q4_0,q5_0,q4_k,q6_k,q4_k_m,f16,f32" placeholder:"TYPE" help:"q8_0, q4_0, q5_0, q4_k or q6_k; for a language model also q4_k_m, f16 or f32."`
	Output string `short:"o" required:"" placeholder:"OUT.gguf" help:"The GGUF file to write."`
	Keep   bool   `name:"keep-ragged" help:"Copy a matrix whose rows are no whole blocks, rather than fail."`
}

// quantizedTensor is a line of the report. Errors are those of the stored values.
type quantizedTensor struct {
	Name          string  `json:"name"`
	Shape         []int   `json:"shape"`
	Type          string  `json:"type"`
	Bytes         int     `json:"bytes"`
	RelativeError float64 `json:"relative_error"` // root mean square, over that of the values
	MaxError      float64 `json:"max_error"`
}

type quantizeReport struct {
	Tensors     []quantizedTensor `json:"tensors"`
	InputBytes  int64             `json:"input_bytes"`
	OutputBytes int64             `json:"output_bytes"`
}

func (c *quantizeCommand) Run(e *environment) error {
	if err := atomicfile.Check(c.Output); err != nil {
		return err
	}
	if c.isModel() {
		return c.convertModel(e)
	}
	if ml.Format(c.Type).BlockLen() == 0 {
		return fmt.Errorf("--type %s is for a language model; give its folder", c.Type)
	}
	in, err := safetensors.Open(c.Input)
	if err != nil {
		return err
	}
	defer in.Close()
	s, err := e.smallSession()
	if err != nil {
		return err
	}
	if err := c.check(s, in); err != nil {
		return err
	}
	report, tensors := quantizeReport{Tensors: []quantizedTensor{}}, map[string]gguf.Tensor{}
	for _, name := range in.Names() {
		a, err := in.Widened(name)
		if err != nil {
			return err
		}
		line := quantizedTensor{Name: name, Shape: append([]int{}, a.Shape...)}
		if isWeightMatrix(in, name) && c.hasWholeBlocks(a.Shape) {
			tensors[name], err = c.quantize(s, a, &line)
		} else {
			tensors[name], err = copyBuffer(a)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		line.Type, line.Bytes = tensors[name].Type.String(), len(tensors[name].Data)
		report.Tensors = append(report.Tensors, line)
		report.InputBytes, report.OutputBytes = report.InputBytes+int64(len(a.Data)), report.OutputBytes+int64(line.Bytes)
	}
	metadata := map[string]any{"general.quantization_version": uint32(2)}
	for key, value := range in.Metadata {
		metadata["safetensors."+key] = value
	}
	// Windows cannot replace a file that is mapped, and the output may be the input.
	if err := errors.Join(in.Close(), gguf.WriteFile(c.Output, tensors, metadata)); err != nil {
		return err
	}
	return e.report(report, report.print)
}

// isWeightMatrix reports whether the header allows a tensor to be one. Floats of
// 8 bits, which kiln has no type for, are quantised already.
func isWeightMatrix(in *safetensors.File, name string) bool {
	spec, err := in.Spec(name)
	return err == nil && spec.DType.IsFloat() && len(spec.Shape) >= 2 && spec.Len() > 0 && !isScale(name)
}

func (c *quantizeCommand) hasWholeBlocks(shape []int) bool {
	return shape[len(shape)-1]%ml.Format(c.Type).BlockLen() == 0
}

// check finds a ragged matrix before the long work, and reads no other tensor.
func (c *quantizeCommand) check(s *tensor.Session, in *safetensors.File) error {
	for _, name := range in.Names() {
		if spec, _ := in.Spec(name); c.Keep || !isWeightMatrix(in, name) || c.hasWholeBlocks(spec.Shape) {
			continue
		}
		a, err := in.Array(name)
		if err != nil {
			return err
		}
		values, err := float32sOf(s, a)
		if err != nil {
			return err
		}
		if !isMask(values) {
			return fmt.Errorf("tensor %q: got shape %v, want rows of a multiple of %d values for %s; --keep-ragged copies it as it is",
				name, a.Shape, ml.Format(c.Type).BlockLen(), c.Type)
		}
	}
	return nil
}

func float32sOf(s *tensor.Session, a tensor.Array) ([]float32, error) {
	s = s.Scope()
	defer s.Close()
	return s.Cast(s.WrapArray(a), tensor.Float32).Float32s()
}

// quantize stores a matrix of whole blocks, and copies it if it is a mask.
func (c *quantizeCommand) quantize(s *tensor.Session, a tensor.Array, line *quantizedTensor) (gguf.Tensor, error) {
	values, err := float32sOf(s, a)
	if err != nil {
		return gguf.Tensor{}, err
	}
	if isMask(values) {
		return copyBuffer(a)
	}
	s = s.Scope()
	defer s.Close()
	m := ml.New(s)
	q := m.Quantize(tensor.Wrap(s, values, a.Shape...), ml.Format(c.Type))
	stored, err := m.Dequantize(q).Float32s()
	if err != nil {
		return gguf.Tensor{}, err
	}
	line.measure(values, stored)
	return q.GGUF()
}

func (line *quantizedTensor) measure(values, stored []float32) {
	var errorSquares, squares float64
	for i, v := range values {
		miss := math.Abs(float64(stored[i]) - float64(v))
		errorSquares, squares, line.MaxError = errorSquares+miss*miss, squares+float64(v)*float64(v), max(line.MaxError, miss)
	}
	if squares > 0 {
		line.RelativeError = math.Sqrt(errorSquares / squares)
	}
}

func (r quantizeReport) print(w io.Writer) {
	fmt.Fprintln(w, "tensor\tshape\ttype\tbytes\trelative error\tmax error")
	for _, t := range r.Tensors {
		fmt.Fprintf(w, "%s\t%v\t%s\t%d\t%.3g%%\t%.3g\n", t.Name, t.Shape, t.Type, t.Bytes, 100*t.RelativeError, t.MaxError)
	}
	fmt.Fprintf(w, "%s, from %d bytes to %d\n", plural(len(r.Tensors), "tensor"), r.InputBytes, r.OutputBytes)
}
