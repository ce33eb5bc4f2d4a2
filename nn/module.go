// Package nn is what a network is trained with: layers with named parameters,
// losses, optimisers, and files of weights.
//
// A model is a pointer to any struct, or a slice, of layers. Nothing needs registering: its
// parameters are found by walking its exported fields, and named by their path,
// as in PyTorch.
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
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/tensor"
)

// Layer is a module with one input and one output.
type Layer interface {
	Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor
}

// Parameter is a tensor that belongs to a model, and is saved with it.
type Parameter struct {
	Value  *tensor.Tensor
	Frozen bool // optimisers leave it alone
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
// "-" hides a field. An element's step is its index, or its string key.
func Parameters(model any) []NamedParameter {
	var list []NamedParameter
	each(model, func(name string, p *Parameter) { list = append(list, NamedParameter{name, p}) })
	return list
}

// Mode is embedded in a module that behaves differently in training. The zero
// value is training.
type Mode struct{ evaluating bool }

// Training reports whether the module is in training mode.
func (m *Mode) Training() bool { return !m.evaluating }

// Train puts a model in training mode, which a new one is in.
func Train(model any) { each(model, func(_ string, m *Mode) { m.evaluating = false }) }

// Eval puts a model in evaluation mode: dropout does nothing, and batch norm
// uses its running statistics.
func Eval(model any) { each(model, func(_ string, m *Mode) { m.evaluating = true }) }

// each visits every T that a model's exported fields lead to.
func each[T any](model any, visit func(name string, part *T)) {
	type place struct {
		address any
		length  int
	}
	seen, visited := map[place]bool{}, map[*T]bool{}
	first := func(v reflect.Value, length int) bool {
		p := place{[2]any{v.Type(), v.UnsafePointer()}, length}
		defer func() { seen[p] = true }()
		return !seen[p]
	}
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		if v.CanAddr() && v.Type() == reflect.TypeFor[T]() {
			if part := v.Addr().Interface().(*T); !visited[part] {
				visited[part] = true
				visit(path, part)
			}
			return
		}
		switch v.Kind() {
		case reflect.Interface:
			walk(path, v.Elem())
		case reflect.Pointer:
			if !v.IsNil() && first(v, 0) {
				walk(path, v.Elem())
			}
		case reflect.Struct:
			for field, value := range v.Fields() {
				if step := stepOf(field); step != "-" {
					walk(join(path, step), value)
				}
			}
		case reflect.Slice, reflect.Array:
			if canHoldParts(v.Type().Elem()) && (v.Kind() == reflect.Array || first(v, v.Len())) {
				for i := range v.Len() {
					walk(join(path, strconv.Itoa(i)), v.Index(i))
				}
			}
		case reflect.Map:
			if v.Type().Key().Kind() == reflect.String && canHoldParts(v.Type().Elem()) && first(v, 0) {
				byKey := map[string]reflect.Value{}
				for key, value := range v.Seq2() {
					byKey[key.String()] = value
				}
				for _, key := range slices.Sorted(maps.Keys(byKey)) {
					walk(join(path, key), byKey[key])
				}
			}
		default:
		}
	}
	walk("", reflect.ValueOf(model))
}

func canHoldParts(t reflect.Type) bool {
	return t.Kind() >= reflect.Array && t.Kind() != reflect.String
}

func stepOf(field reflect.StructField) string {
	tag, tagged := field.Tag.Lookup("nn")
	switch {
	case !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct):
		return "-"
	case tagged:
		return tag
	case field.Anonymous:
		return ""
	}
	var step strings.Builder
	letters := []rune(field.Name)
	for i, r := range letters {
		// A word starts after a small letter, or at the last capital of a run: QKVProj is qkv_proj.
		if i > 0 && unicode.IsUpper(r) && (!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			step.WriteByte('_')
		}
		step.WriteRune(unicode.ToLower(r))
	}
	return step.String()
}

func join(path, step string) string {
	if path == "" || step == "" {
		return path + step
	}
	return path + "." + step
}

func errorf(function string, cause error, format string, args ...any) error {
	return fault.In("nn."+function, fault.About(fmt.Sprintf(format, args...), cause))
}
