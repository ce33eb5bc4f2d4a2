package tensor

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
)

// Attr declares a setting of an op that is not a tensor.
type Attr struct {
	Name string
	// Default also gives the type: bool, int, uint64, float64, string, []int or []uint64.
	Default  any
	Required bool // the caller must give it
}

// Attrs holds attribute values by name. A caller may give an int for a uint64,
// a float64 or a list of one, and a []int or a uint64 for a []uint64. An op's own
// functions get every attribute, in its declared type. The accessors return zero
// for any other name or type.
type Attrs map[string]any

func attr[T any](a Attrs, name string) T {
	v, _ := a[name].(T)
	return v
}

// Bool returns a bool attribute.
func (a Attrs) Bool(name string) bool { return attr[bool](a, name) }

// Int returns an int attribute.
func (a Attrs) Int(name string) int { return attr[int](a, name) }

// Uint64 returns a uint64 attribute.
func (a Attrs) Uint64(name string) uint64 { return attr[uint64](a, name) }

// Float returns a float64 attribute.
func (a Attrs) Float(name string) float64 { return attr[float64](a, name) }

// Text returns a string attribute.
func (a Attrs) Text(name string) string { return attr[string](a, name) }

// Ints returns a []int attribute, which must not be changed.
func (a Attrs) Ints(name string) []int { return attr[[]int](a, name) }

// Uint64s returns a []uint64 attribute, which must not be changed.
func (a Attrs) Uint64s(name string) []uint64 { return attr[[]uint64](a, name) }

// snapshot returns a copy that later changes to a caller's slices do not reach.
func (a Attrs) snapshot() Attrs {
	copied := maps.Clone(a)
	for name, v := range a {
		switch list := v.(type) {
		case []int:
			copied[name] = slices.Clone(list)
		case []uint64:
			copied[name] = slices.Clone(list)
		}
	}
	return copied
}

func (a Attr) valid() bool {
	switch a.Default.(type) {
	case bool, int, uint64, float64, string, []int, []uint64:
		return a.Name != ""
	}
	return false
}

// convert returns v in the attribute's type, or nil.
func (a Attr) convert(v any) any {
	if reflect.TypeOf(v) == reflect.TypeOf(a.Default) {
		return v
	}
	if _, ok := a.Default.([]uint64); ok {
		return asUint64s(v)
	}
	if n, ok := v.(int); ok {
		switch a.Default.(type) {
		case float64:
			return float64(n)
		case []int:
			return []int{n}
		case uint64:
			if n >= 0 {
				return uint64(n)
			}
		}
	}
	return nil
}

// asUint64s returns v as a []uint64, or nil.
func asUint64s(v any) any {
	switch v := v.(type) {
	case uint64:
		return []uint64{v}
	case int:
		return asUint64s([]int{v})
	case []int:
		list := make([]uint64, len(v))
		for i, n := range v {
			if n < 0 {
				return nil
			}
			list[i] = uint64(n)
		}
		return list
	}
	return nil
}

// allDefault reports whether a caller's attributes change nothing, and none is required.
func (op *Op) allDefault(given Attrs) bool {
	known := 0
	for _, a := range op.Attrs {
		if a.Required {
			return false
		}
		v, ok := given[a.Name]
		if ok && !a.isDefault(v) {
			return false
		}
		if ok {
			known++
		}
	}
	return known == len(given)
}

func (a Attr) isDefault(v any) bool {
	switch want := a.Default.(type) {
	case []int:
		got, ok := v.([]int)
		return ok && slices.Equal(got, want)
	case []uint64:
		got, ok := v.([]uint64)
		return ok && slices.Equal(got, want)
	case float64: // -0 is not 0
		got, ok := v.(float64)
		return ok && math.Float64bits(got) == math.Float64bits(want)
	}
	return v == a.Default
}

// resolve checks a caller's attributes and fills in the defaults. It may return spare, which has no name but the op's.
func (op *Op) resolve(given, spare Attrs) (Attrs, error) {
	if op.allDefault(given) {
		return op.defaults, nil
	}
	attrs, known, missing := spare, 0, false
	for _, a := range op.Attrs {
		v, ok := given[a.Name]
		if !ok {
			missing = missing || a.Required
			attrs[a.Name] = a.Default
			continue
		}
		known++
		converted := a.convert(v)
		attrs[a.Name] = converted
		if converted == nil {
			return nil, fmt.Errorf("attribute %s: got %T %[2]v, want %T: %w", a.Name, v, a.Default, ErrArgument)
		}
	}
	if known < len(given) {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if _, ok := op.defaults[name]; !ok {
				return nil, fmt.Errorf("unknown attribute %q, want one of %v: %w", name, slices.Sorted(maps.Keys(op.defaults)), ErrArgument)
			}
		}
	}
	for _, a := range op.Attrs {
		if missing && a.Required && given[a.Name] == nil {
			return nil, fmt.Errorf("attribute %s is required: %w", a.Name, ErrArgument)
		}
	}
	return attrs, nil
}
