package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/attrs"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/tensor"
)

type runCommand struct {
	Op     string      `arg:"" optional:"" help:"The op's name; kiln ops lists them."`
	Inputs []string    `arg:"" optional:"" help:"A .npy file for each input, or - to leave out an optional one."`
	Attr   []string    `sep:"none" placeholder:"K=V" help:"An attribute. A list is written 1,2,3."`
	Output outputFiles `short:"o" required:"" placeholder:"OUT.npy" help:"A file for each output, and then each updated input."`
	Repeat int         `default:"1" placeholder:"N" help:"Report the fastest of N runs."`
}

// outputFiles takes both -o A -o B and -o A B.
type outputFiles struct {
	paths     []string
	following []string // the words after an -o's value: more outputs, or else the op and inputs
}

func (o *outputFiles) Decode(ctx *kong.DecodeContext) error {
	var path string
	err := ctx.Scan.PopValueInto("file", &path)
	o.paths, o.following = slices.Concat(o.paths, o.following, []string{path}), nil
	for ctx.Scan.Peek().IsValue() {
		o.following = append(o.following, ctx.Scan.Pop().String())
	}
	return err
}

func (c *runCommand) Run(e *environment) error {
	if o := &c.Output; c.Op == "" && len(o.following) > 0 {
		c.Op, o.following = o.following[0], o.following[1:]
	}
	op, err := tensor.Lookup(c.Op)
	if err != nil {
		return fmt.Errorf("%w (see kiln ops)", err)
	}
	settings, err := attrs.Parse(op, c.Attr)
	if err != nil {
		return fmt.Errorf("--attr: %w", err)
	}
	if c.Repeat < 1 {
		return fmt.Errorf("--repeat: got %d, want 1 or more", c.Repeat)
	}
	inputs, outputs, err := c.files(op)
	if err != nil {
		return err
	}
	arrays := make([]tensor.Array, len(inputs))
	for i, path := range inputs {
		if path != "-" {
			if arrays[i], err = npy.ReadFile(path); err != nil {
				return err
			}
		}
	}
	s, err := e.smallSession()
	if err != nil {
		return err
	}

	best := math.Inf(1)
	var values []tensor.Array
	var fallbacks int64
	for round := range c.Repeat {
		var seconds float64
		if seconds, values, err = runOnce(s, op, settings, arrays, round == c.Repeat-1); err != nil {
			return err
		}
		if best = min(best, seconds); round == 0 {
			fallbacks = s.Stats().HostFallbacks
		}
	}
	if err := writeArrays(outputs, values); err != nil {
		return err
	}
	return e.report(map[string]any{"backend": s.Backend(), "seconds": best, "host_fallbacks": fallbacks}, func(w io.Writer) {
		fmt.Fprintf(w, "%s took %s on %s, with %s through the host\n", op.Name, duration(best), describe(s), plural(int(fallbacks), "round trip"))
		for i, name := range results(op) {
			fmt.Fprintf(w, "%s\t%v\t%s\n", name, values[i].Spec, outputs[i])
		}
	})
}

func (c *runCommand) files(op *tensor.Op) (inputs, outputs []string, err error) {
	inputs, outputs, want := c.Inputs, slices.Concat(c.Output.paths, c.Output.following), results(op)
	if len(inputs) == 0 && len(outputs) > len(want) {
		inputs, outputs = outputs[len(want):], outputs[:len(want)]
	}
	if len(outputs) != len(want) {
		return nil, nil, fmt.Errorf("-o: got %s, want one for each result of %s: %s", plural(len(outputs), "file"), op.Name, strings.Join(want, ", "))
	}
	return inputs, outputs, checkArrayOutputs(outputs)
}

// runOnce times an op on fresh copies of the inputs, and may read its results.
func runOnce(s *tensor.Session, op *tensor.Op, attrs tensor.Attrs, arrays []tensor.Array, read bool) (float64, []tensor.Array, error) {
	s = s.Scope()
	defer s.Close()
	inputs := load(s, arrays)
	var outputs []*tensor.Tensor
	seconds, err := timed(s, func() (err error) {
		outputs, err = s.Run(op, attrs, inputs...)
		return err
	})
	if err != nil || !read {
		return seconds, nil, err
	}
	for _, i := range op.Updates {
		outputs = append(outputs, inputs[i])
	}
	values, err := readAll(outputs...)
	return seconds, values, err
}

func readAll(tensors ...*tensor.Tensor) (arrays []tensor.Array, err error) {
	arrays = make([]tensor.Array, len(tensors))
	for i, t := range tensors {
		if arrays[i], err = t.Array(); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

// checkOutputs fails before long work on a file that could not be written, or
// that is one of some inputs which must not be lost.
func checkOutputs(paths []string, keep ...string) error {
	inputs := make([]os.FileInfo, len(keep))
	for i, path := range keep {
		inputs[i], _ = os.Stat(path) // reading it reports why not
	}
	for _, path := range paths {
		if err := atomicfile.Check(path); err != nil {
			return err
		}
		output, err := os.Stat(path)
		for i, input := range inputs {
			if err == nil && output.Mode().IsRegular() && os.SameFile(output, input) {
				return fmt.Errorf("the output %s would replace the input %s", path, keep[i])
			}
		}
	}
	return nil
}

// checkArrayOutputs is checkOutputs for .npy files, which must not be named as another format.
func checkArrayOutputs(paths []string, keep ...string) error {
	for _, path := range paths {
		if slices.Contains(strings.Fields(".csv .tsv .txt .json .html .png .npz .gz .mtx .las .laz .ply .tif"), strings.ToLower(filepath.Ext(path))) {
			return fmt.Errorf("the output %s would be a NumPy array; give a name that ends in .npy", path)
		}
	}
	return checkOutputs(paths, keep...)
}

// writeArrays writes a .npy file for each path: all of them, or none.
func writeArrays(paths []string, arrays []tensor.Array) error {
	var files []atomicfile.File
	for i, path := range paths {
		files = append(files, atomicfile.File{Path: path, Write: func(w io.Writer) error { return npy.Write(w, arrays[i]) }})
	}
	return atomicfile.WriteAll(files...)
}
