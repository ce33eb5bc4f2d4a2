package pcd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats"
)

// kind is a letter of the TYPE line.
type kind string

const (
	float    kind = "f"
	signed   kind = "i"
	unsigned kind = "u"
)

// role says where in a cloud the values of a field go.
type role uint8

const (
	padding    role = iota // nowhere
	coordinate             // XYZ
	color                  // Color
	extra                  // Fields
)

type field struct {
	name        string
	kind        kind
	size, count int
	role        role
	index       int // the axis of a coordinate, or the place of an extra in Fields
}

func (f *field) bytes() int { return f.size * f.count }

func (f *field) typeName() string {
	return fmt.Sprint(map[kind]string{float: "float", signed: "int", unsigned: "uint"}[f.kind], 8*f.size)
}

// column returns where in c the values of a coordinate or an extra go: those of
// point i start at values[i*stride]. The cloud must have a point.
func (f *field) column(c *formats.Cloud) (values []float64, stride int) {
	if f.role == coordinate {
		return c.XYZ[f.index:], 3
	}
	return c.Fields[f.index].Values, f.count
}

// fields is the layout of a point.
type fields []field

func (fs fields) values() (n int) {
	for _, f := range fs {
		n += f.count
	}
	return n
}

func (fs fields) bytes() (n int) {
	for _, f := range fs {
		n += f.bytes()
	}
	return n
}

func (fs fields) withoutPadding() fields {
	return slices.DeleteFunc(slices.Clone(fs), func(f field) bool { return f.role == padding })
}

// newCloud returns a cloud of n points, all zero.
func (fs fields) newCloud(n int) *formats.Cloud {
	c := &formats.Cloud{XYZ: make([]float64, 3*n)}
	for _, f := range fs {
		if f.role == color {
			c.Color = make([]uint8, 3*n)
		}
		if f.role == extra {
			c.Fields = append(c.Fields, formats.Field{Name: f.name, Count: f.count, Values: make([]float64, n*f.count)})
		}
	}
	return c
}

func parseFields(entries map[string]entry) (fields, error) {
	names := entries["FIELDS"]
	if !names.present() {
		return nil, errors.New("the header has no FIELDS line")
	}
	sizes, kinds, counts := entries["SIZE"], entries["TYPE"], entries["COUNT"]
	for _, e := range []entry{sizes, kinds, counts} {
		if e.present() && len(e.words) != len(names.words) {
			return nil, e.errorf("got %d values, want %d to match FIELDS", len(e.words), len(names.words))
		}
	}
	fs := make(fields, len(names.words))
	values := 0
	for i, name := range names.words {
		f := &fs[i]
		*f = field{name: name, kind: float, size: 4, count: 1}
		if err := f.parse(i, sizes, kinds, counts); err != nil {
			return nil, err
		}
		if values += f.count; values > maxPointValues {
			return nil, counts.errorf("over the limit of %d values for each point", maxPointValues)
		}
	}
	if err := fs.assignRoles(); err != nil {
		return nil, names.errorf("%v", err)
	}
	return fs, nil
}

// parse reads word i of each line that is present.
func (f *field) parse(i int, sizes, kinds, counts entry) (err error) {
	if kinds.present() {
		if f.kind = kind(kinds.words[i]); f.kind != float && f.kind != signed && f.kind != unsigned {
			return kinds.errorf("field %.40q: got %.40q, want F, I or U", f.name, strings.ToUpper(kinds.words[i]))
		}
	}
	if sizes.present() {
		want := []int{1, 2, 4, 8}
		if f.kind == float && f.name != "_" {
			want = want[1:]
		}
		if f.size, err = strconv.Atoi(sizes.words[i]); err != nil || !slices.Contains(want, f.size) {
			return sizes.errorf("field %.40q: got %.40q, want one of %v", f.name, sizes.words[i], want)
		}
	}
	if counts.present() {
		if f.count, err = strconv.Atoi(counts.words[i]); err != nil || f.count < 1 || f.count > maxPointValues {
			return counts.errorf("field %.40q: got %.40q, want 1 to %d", f.name, counts.words[i], maxPointValues)
		}
	}
	return nil
}

func (fs fields) assignRoles() error {
	axes := []string{"x", "y", "z"}
	seen := map[string]bool{}
	extras, colored := 0, false
	for i := range fs {
		f := &fs[i]
		axis := slices.Index(axes, f.name)
		switch {
		case f.name == "_":
			f.role = padding
		case seen[f.name]:
			return fmt.Errorf("field %.40q appears twice", f.name)
		case axis >= 0 && f.count != 1:
			return fmt.Errorf("field %s has COUNT %d, want 1", f.name, f.count)
		case axis >= 0:
			f.role, f.index = coordinate, axis
		case (f.name == "rgb" || f.name == "rgba") && f.size == 4 && f.count == 1 && !colored:
			f.role, colored = color, true
		default:
			f.role, f.index = extra, extras
			extras++
		}
		seen[f.name] = true
	}
	for _, name := range axes {
		if !seen[name] {
			return fmt.Errorf("no field %s, want x, y and z", name)
		}
	}
	return nil
}
