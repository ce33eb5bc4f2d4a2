package sparse

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// Engine is another library of sparse convolutions, whose weights can be converted.
type Engine string

// The engines and their layouts. Those with [taps, in, out] may store one tap as [in, out].
const (
	MinkowskiEngine Engine = "minkowski"   // 0.5: [taps, in, out], with x fastest
	Spconv          Engine = "spconv"      // 2.3: [out, kx, ky, kz, in], but one tap at stride 1 is [in, out] in that shape
	TorchSparse     Engine = "torchsparse" // 2.1: [taps, in, out], with x fastest if the taps are odd and z if even
)

func (e Engine) check() error {
	if all := []Engine{MinkowskiEngine, Spconv, TorchSparse}; !slices.Contains(all, e) {
		return fmt.Errorf("engine: got %q, want one of %q: %w", e, all, tensor.ErrArgument)
	}
	return nil
}

// ConvertWeight returns a copy of an engine's weights for a window of the given
// size as [out, kx, ky, kz, in], with the same element type. It takes a window of one
// tap to have stride 1; spconv's with another stride need no conversion.
func ConvertWeight(from Engine, weight tensor.Array, size Triple) (tensor.Array, error) {
	converted, err := from.convert(weight, size)
	return converted, named("ConvertWeight", err)
}

func (e Engine) convert(weight tensor.Array, size Triple) (tensor.Array, error) {
	g, err := Window{Size: size}.geometry(false)
	if err := cmp.Or(e.check(), weight.Check(), err); err != nil {
		return tensor.Array{}, err
	}
	shape, want := weight.Shape, fmt.Sprintf("[%d in out]", g.taps())
	if len(shape) == 2 {
		shape = []int{1, shape[0], shape[1]}
	}
	fits := len(shape) == 3 && shape[0] == g.taps()
	if e == Spconv {
		fits, want = len(shape) == 5 && Triple(shape[1:4]) == size, fmt.Sprintf("[out %d %d %d in]", size[0], size[1], size[2])
	}
	if !fits {
		return tensor.Array{}, fmt.Errorf("weight: got shape %v, want %s from %s: %w", weight.Shape, want, e, tensor.ErrShape)
	}

	theirs, bytes := weightsOf(shape), weight.DType.Size()
	if theirs.taps == 1 {
		theirs = weightsOf([]int{1, theirs.in, theirs.out})
	}
	converted := tensor.Array{
		Spec: tensor.Spec{DType: weight.DType, Shape: []int{theirs.out, size[0], size[1], size[2], theirs.in}},
		Data: tensor.ArrayOf(make([]uint64, ints.CeilDiv(len(weight.Data), 8))).Data[:len(weight.Data)],
	}
	for at := range converted.Len() {
		tap := at / theirs.in % theirs.taps
		if j := g.tap(tap); e == MinkowskiEngine || e == TorchSparse && theirs.taps%2 == 1 {
			tap = (j[2]*size[1]+j[1])*size[0] + j[0]
		}
		copy(converted.Data[at*bytes:][:bytes], weight.Data[theirs.index(tap, at%theirs.in, at/theirs.in/theirs.taps)*bytes:])
	}
	return converted, nil
}

// ConvertFile rewrites the safetensors file src, an engine's state_dict, as the
// file dst that [nn.Load] reads into model. The model gives each window's size.
//
// Layers must have the model's names. Within a layer, the engine's own names
// are understood: "kernel" for a weight, the steps "bn" and "linear" of
// MinkowskiEngine's wrappers, and its biases of shape [1, out]. A tensor that
// the model lacks is copied, for Load to report.
func ConvertFile(dst, src string, from Engine, model any) error {
	if err := from.check(); err != nil {
		return named("ConvertFile", err)
	}
	f, err := safetensors.Open(src)
	if err != nil {
		return err
	}
	defer f.Close()
	shapes, arrays, isStrided := map[string][]int{}, map[string]tensor.Array{}, map[string]bool{}
	strided := map[*nn.Parameter]bool{}
	findStrided(reflect.ValueOf(model), strided, map[uintptr]bool{})
	for _, p := range nn.Parameters(model) {
		shapes[p.Name], isStrided[p.Name] = p.Value.Shape(), strided[p.Parameter]
	}
	for _, theirs := range f.Names() {
		name := ownName(theirs, shapes)
		a, err := f.Array(theirs)
		switch shape := shapes[name]; {
		case err != nil:
		case arrays[name].Present():
			err = fmt.Errorf("it is the second tensor for %q: %w", name, nn.ErrMismatch)
		case from == Spconv && isStrided[name]:
		case len(shape) == 5:
			a, err = from.convert(a, Triple(shape[1:4]))
		case len(shape) == 1 && slices.Equal(a.Shape, []int{1, shape[0]}):
			a.Shape = shape
		}
		if err != nil {
			return named("ConvertFile", fmt.Errorf("%s: %s: %w", src, theirs, err))
		}
		arrays[name] = a
	}
	return safetensors.WriteFile(dst, arrays, nil)
}

// findStrided notes the weights of the convolutions under v that have a stride.
func findStrided(v reflect.Value, found map[*nn.Parameter]bool, seen map[uintptr]bool) {
	switch kind := v.Kind(); {
	case !v.IsValid() || !v.CanInterface():
	case kind == reflect.Struct && v.CanConvert(reflect.TypeFor[Conv3d]()):
		c, _ := reflect.TypeAssert[Conv3d](v.Convert(reflect.TypeFor[Conv3d]()))
		found[c.Weight] = cmp.Or(c.Stride, Cube(1)) != Cube(1)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			findStrided(field, found, seen)
		}
	case kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		for _, element := range v.Seq2() {
			findStrided(element, found, seen)
		}
	case kind == reflect.Interface:
		findStrided(v.Elem(), found, seen)
	case kind == reflect.Pointer && !seen[v.Pointer()]:
		seen[v.Pointer()] = true
		findStrided(v.Elem(), found, seen)
		delete(seen, v.Pointer())
	}
}

// ownName returns the parameter that an engine's name stands for, or else that name.
func ownName(name string, parameters map[string][]int) string {
	steps := strings.Split(name, ".")
	if last := len(steps) - 1; steps[last] == "kernel" {
		steps[last] = "weight"
	} else if last > 0 && (steps[last-1] == "bn" || steps[last-1] == "linear") {
		steps = slices.Delete(steps, last-1, last)
	}
	_, known := parameters[name]
	if _, renamed := parameters[strings.Join(steps, ".")]; renamed && !known {
		return strings.Join(steps, ".")
	}
	return name
}
