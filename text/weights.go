package text

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// weights loads tensors by transformers' names for them. Its errors are those of its files.
type weights struct {
	*files
	file      *safetensors.File        // unless the model is a GGUF file
	stored    func(name string) string // returns the file's name for a tensor, or ""
	used      map[string]bool          // by those names
	s         *tensor.Session          // a scope, which an error closes
	precision Precision
	narrow    bool // makes Int8 a little coarser, and faster for many rows
	// divert, if not nil, gets each tensor as float32, and none is loaded.
	divert func(name string, a tensor.Array)
}

// withWeights calls build unless there has been an error. A safetensors file may add one of some prefixes to a name.
func (f *files) withWeights(s *tensor.Session, p Precision, prefixes []string, build func(*weights)) {
	w := &weights{files: f, used: map[string]bool{}, precision: cmp.Or(p, Float32)}
	if !slices.Contains([]Precision{Float32, BFloat16, Int8, Int4}, w.precision) {
		f.fail("got the precision %q, want float32, bfloat16, int8 or int4: %w", p, tensor.ErrArgument)
	}
	if err := s.Err(); err != nil {
		f.fail("%w", err)
	}
	if f.gguf == nil {
		w.openSafetensors(prefixes)
	}
	if f.err != nil {
		return
	}
	f.mapping = &mapping{file: w.file, users: 1}
	if f.gguf != nil {
		f.mapping.file = f.gguf
	}
	defer f.mapping.release()
	w.s = s.Scope()
	w.s.Defer(f.mapping.close)
	build(w)
	f.err = cmp.Or(f.err, f.mapping.file.Unchanged())
	if f.err != nil {
		_ = w.s.Close()
	}
}

func (w *weights) openSafetensors(prefixes []string) {
	w.file = w.safetensors()
	if w.err != nil {
		return
	}
	names, older := map[string]string{}, strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	for _, stored := range w.file.Names() {
		name := older.Replace(stored)
		for _, prefix := range prefixes {
			name = strings.TrimPrefix(name, prefix+".")
		}
		names[name] = stored
	}
	w.stored = func(name string) string { return names[name] }
}

func (w *weights) has(name string) bool { return w.stored(name) != "" }

// find returns a tensor in the file's mapping. That is an array unless it is quantised.
func (w *weights) find(name string, shape []int) (a tensor.Array, quantized gguf.Tensor) {
	if !w.has(name) {
		w.fail("its weights lack %s, which its configuration calls for: %w", name, safetensors.ErrNotFound)
	}
	w.err = cmp.Or(w.err, w.ctx.Err())
	if w.err != nil {
		return a, quantized
	}
	w.used[w.stored(name)] = true
	if w.gguf == nil {
		a, w.err = w.file.View(w.stored(name))
	} else {
		t := w.ggufTensor(w.stored(name), shape)
		dtype, plain := t.Type.DType()
		if !plain {
			return a, t
		}
		a = tensor.Array{Spec: tensor.Spec{DType: dtype, Shape: t.Shape}, Data: t.Data}
	}
	if !a.DType.IsFloat() || !slices.Equal(a.Shape, shape) {
		w.fail("%s is %v, and its configuration calls for floats of %v: %w", name, a.Spec, shape, tensor.ErrShape)
	}
	return a, quantized
}

// floats returns a tensor's values as float32, on the host and perhaps in the file's mapping.
func (w *weights) floats(name string, shape ...int) tensor.Array {
	a, quantized := w.find(name, shape)
	scope := w.s.Scope()
	defer scope.Close()
	switch {
	case w.err != nil:
	case quantized.Data != nil:
		a, w.err = ml.New(scope).LoadFloats(w.gguf, w.stored(name)).Array()
	case a.DType != tensor.Float32:
		a, w.err = scope.Cast(scope.WrapArray(a), tensor.Float32).Array()
	}
	if w.divert != nil && w.err == nil {
		w.divert(name, a)
	}
	return a
}

// keep returns what build makes in a scope of its own, or nil after an error or if tensors are diverted.
func (w *weights) keep(build func(s *tensor.Session) *tensor.Tensor) *tensor.Tensor {
	if w.err != nil || w.divert != nil {
		return nil
	}
	scope := w.s.Scope()
	defer scope.Close()
	t := w.s.Keep(build(scope))
	w.err = t.Err()
	return t
}

func (w *weights) tensor(name string, shape ...int) *tensor.Tensor {
	a := w.floats(name, shape...)
	return w.keep(func(s *tensor.Session) *tensor.Tensor { return s.FromArray(a) })
}

// linear loads a matrix, and its bias if there is one.
func (w *weights) linear(name string, out, in int) linear { return w.linears(name, 1, out, in)[0] }

// linears is linear for so many that are stored one below the other, or in GPT-2's own files transposed.
func (w *weights) linears(name string, parts, out, in int) []linear {
	layers, shape := make([]linear, parts), []int{parts * out, in}
	transposed := w.gguf == nil && strings.Contains(name, ".c_")
	if transposed {
		slices.Reverse(shape)
	}
	var bias tensor.Array
	if w.has(name + ".bias") {
		bias = w.floats(name+".bias", parts*out)
	}
	if w.divert != nil {
		w.floats(name+".weight", shape...)
		return layers
	}
	a, quantized := w.find(name+".weight", shape)
	format, precision := ml.Format(strings.ToLower(quantized.Type.String())), w.precision
	if quantized.Data != nil && format.BlockLen() == 0 { // a type with no kernels
		a, quantized, precision = w.floats(name+".weight", shape...), gguf.Tensor{}, Int8
	}
	for i := 0; i < parts && w.err == nil; i++ {
		scope := w.s.Scope()
		switch size := len(quantized.Data) / parts; {
		case quantized.Data != nil:
			layers[i].quantized = ml.QuantizedFromBlocks(w.inPlace(tensor.ArrayOf(quantized.Data[i*size:][:size], out, size/out)), format)
			w.err = layers[i].quantized.Err()
		case transposed:
			layers[i] = w.convert(precision, scope.Transpose(scope.Slice(scope.WrapArray(a), 1, i*out, (i+1)*out), 1, 0))
		default:
			layers[i] = w.convert(precision, scope.WrapArray(partOf(a, i, parts)))
		}
		if bias.Data != nil {
			dtype := tensor.Float32
			if layers[i].quantized == nil {
				dtype = layers[i].weight.DType()
			}
			layers[i].bias = w.keep(func(s *tensor.Session) *tensor.Tensor { return as(s, s.FromArray(partOf(bias, i, parts)), dtype) })
		}
		_ = scope.Close()
	}
	if w.file != nil {
		w.file.Evict()
	}
	return layers
}

// partOf returns one of so many equal runs of rows.
func partOf(a tensor.Array, i, parts int) tensor.Array {
	size := len(a.Data) / parts
	a.Shape, a.Data = append([]int{a.Shape[0] / parts}, a.Shape[1:]...), a.Data[i*size:][:size]
	return a
}

// inPlace leaves an array in the file's mapping for a CPU, and copies it to a GPU.
func (w *weights) inPlace(a tensor.Array) *tensor.Tensor {
	if w.s.Backend() == tensor.CPU {
		return w.s.WrapArray(a)
	}
	return w.s.FromArray(a)
}

// convert returns a matrix in a precision. Rows that are no whole number of blocks stay float32.
// Floats are copied out of a mapping, since only then do they stay packed between calls.
func (w *weights) convert(p Precision, matrix *tensor.Tensor) (l linear) {
	format, dtype := map[Precision]ml.Format{Int8: ml.Q8_0, Int4: ml.Q4_0}[p], tensor.Float32
	w.err = matrix.Err()
	if w.err == nil && format != "" && matrix.Dim(1)%format.BlockLen() == 0 {
		if w.narrow && p == Int8 {
			l.quantized = ml.New(w.s).QuantizeNarrow(matrix)
		} else {
			l.quantized = ml.New(w.s).Quantize(matrix, format)
		}
		w.err = l.quantized.Err()
		return l
	}
	if p == BFloat16 {
		dtype = tensor.BFloat16
	}
	l.weight = w.keep(func(s *tensor.Session) *tensor.Tensor {
		if !matrix.IsWrapped() || matrix.DType() != dtype {
			return as(s, matrix, dtype)
		}
		a, _ := matrix.View() // which a wrapped tensor has
		return s.FromArray(a)
	})
	return l
}

func (w *weights) layerNorm(name string, width int, eps float64) norm {
	return norm{w.tensor(name+".weight", width), w.tensor(name+".bias", width), eps}
}

func (f *files) activation(name string) tensor.Activation {
	a, known := activations[name]
	if !known {
		f.unsupported("activation", name)
	}
	return a
}

// checkSizes refuses a configuration that lacks one of some sizes.
func (f *files) checkSizes(sizes ...int) {
	if slices.Min(sizes) < 1 || slices.Max(sizes) > 1<<24 {
		f.fail("its configuration has the sizes %v, want each from 1 to 2²⁴: %w", sizes, tensor.ErrShape)
	}
}
