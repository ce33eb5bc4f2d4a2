package nn

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// each visits every T that a model's exported fields lead to, under the first name that does.
func each[T any](model any, visit func(name string, part *T)) {
	visited := map[*T]bool{}
	walk(model, false, func(name string, part *T) {
		if part != nil && !visited[part] {
			visited[part] = true
			visit(name, part)
		}
	})
}

// walk visits each T that a model's exported fields lead to. One that cannot be changed
// where it is, since it lies in a map's value or in a copy of the model, comes as nil.
// A part that is reached again is skipped, or with everyPath only one that holds itself.
func walk[T any](model any, everyPath bool, visit func(name string, part *T)) {
	w := walker[T]{visit, everyPath, map[place]bool{}}
	w.walk("", reflect.ValueOf(model))
}

type walker[T any] struct {
	visit     func(name string, part *T)
	everyPath bool
	skipped   map[place]bool
}

// place is what a pointer, slice or map refers to.
type place struct {
	of      reflect.Type
	address any
	length  int
}

func (w *walker[T]) walk(path string, v reflect.Value) {
	if !v.IsValid() {
		return
	}
	if v.Type() == reflect.TypeFor[T]() {
		if v.CanAddr() {
			w.visit(path, v.Addr().Interface().(*T))
		} else if !v.IsZero() {
			w.visit(path, nil)
		}
		return
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		p := place{of: v.Type(), address: v.UnsafePointer()}
		if kind == reflect.Slice {
			p.length = v.Len()
		}
		if w.skipped[p] {
			return
		}
		if w.skipped[p] = true; w.everyPath {
			defer delete(w.skipped, p)
		}
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		w.walk(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if step := stepOf(field); step != "-" {
				w.walk(join(path, step), value)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := 0; canHoldParts(v.Type().Elem()) && i < v.Len(); i++ {
			w.walk(join(path, strconv.Itoa(i)), v.Index(i))
		}
	case reflect.Map:
		byKey := elementsOf(v)
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			w.walk(join(path, key), byKey[key])
		}
	default:
	}
}

// elementsOf returns those of a map's values that have a name, and can hold parts.
func elementsOf(m reflect.Value) map[string]reflect.Value {
	if !canHoldParts(m.Type().Elem()) {
		return nil
	}
	byKey := map[string]reflect.Value{}
	for key, value := range m.Seq2() {
		switch {
		case key.Kind() == reflect.String:
			byKey[key.String()] = value
		case key.CanInt():
			byKey[strconv.FormatInt(key.Int(), 10)] = value
		case key.CanUint():
			byKey[strconv.FormatUint(key.Uint(), 10)] = value
		}
	}
	return byKey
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
