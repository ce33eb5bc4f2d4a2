package ply

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/scalar"
	"github.com/kiln/kiln/internal/atomicfile"
)

// Write writes c as little-endian PLY: double x, y and z; uchar red, green and
// blue; an int label; and each field, as float if that loses nothing and
// otherwise as double. A field with several values becomes name_0, name_1 and
// so on. In a name, what is not printable ASCII becomes "_", and "source_" is
// put before one that is taken or would be mistaken for the label.
func Write(w io.Writer, c *formats.Cloud) error {
	if err := c.Check(); err != nil {
		return fmt.Errorf("ply: %w", err)
	}
	out := bufio.NewWriter(w) // Flush reports the first error
	fmt.Fprintf(out, "ply\nformat %s 1.0\nelement vertex %d\n", littleEndian, c.Len())
	var names []string
	declare := func(kind string, added ...string) {
		for _, name := range added {
			fmt.Fprintf(out, "property %s %s\n", kind, name)
		}
		names = append(names, added...)
	}
	declare("double", "x", "y", "z")
	if c.Color != nil {
		declare("uchar", "red", "green", "blue")
	}
	if c.Labels != nil {
		declare("int", "label")
	}
	fields := columns.Flat(c)
	kinds := make([]scalar.Type, len(fields))
	for i, f := range fields {
		name := strings.Map(printable, strings.ToLower(f.Name))
		for name == "" || slices.Contains(names, name) || c.Labels != nil && columns.IsLabel(name) {
			name = "source_" + name
		}
		if kinds[i] = scalar.Float32; kinds[i].HoldsAll(f.Values) {
			declare("float", name)
		} else {
			kinds[i] = scalar.Float64
			declare("double", name)
		}
	}
	fmt.Fprintln(out, "end_header")

	var word [8]byte
	put := func(t scalar.Type, v float64) {
		t.Put(word[:], v)
		_, _ = out.Write(word[:t.Size()])
	}
	for i := range c.Len() {
		for _, v := range c.XYZ[3*i : 3*i+3] {
			put(scalar.Float64, v)
		}
		if c.Color != nil {
			_, _ = out.Write(c.Color[3*i : 3*i+3])
		}
		if c.Labels != nil {
			put(scalar.Int32, float64(c.Labels[i]))
		}
		for j, f := range fields {
			put(kinds[j], f.Values[i])
		}
	}
	return out.Flush()
}

// WriteFile is [Write] to the file at path, which appears whole or not at all.
func WriteFile(path string, c *formats.Cloud) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, c) })
}

func printable(r rune) rune {
	if r <= ' ' || r > '~' || r == '#' {
		return '_'
	}
	return r
}
