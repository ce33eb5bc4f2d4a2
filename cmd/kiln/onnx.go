package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/onnxinfo"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

type onnxCommand struct {
	Info onnxInfoCommand `cmd:"" help:"List a model's inputs, outputs and operators, and any that kiln lacks."`
	Run  onnxRunCommand  `cmd:"" help:"Run a model on .npy files."`
}

type onnxInfoCommand struct {
	onnxModel
}

func (c *onnxInfoCommand) Run(e *environment) error {
	info, err := c.inspect(e)
	if err != nil {
		return err
	}
	return e.report(onnxinfo.Describe(info), func(w io.Writer) {
		for _, v := range info.Inputs {
			fmt.Fprintf(w, "input\t%s\n", printable(v.String()))
		}
		for _, v := range info.Outputs {
			fmt.Fprintf(w, "output\t%s\n", printable(v.String()))
		}
		var operators []string
		for _, name := range slices.Sorted(maps.Keys(info.Operators)) {
			operators = append(operators, fmt.Sprint(name, " ", info.Operators[name]))
		}
		fmt.Fprintf(w, "opset\t%d\noperators\t%s\n", info.Opset, printable(strings.Join(operators, ", ")))
		fmt.Fprintf(w, "unsupported\t%s\n", printable(cmp.Or(strings.Join(info.Unsupported, ", "), "nothing")))
	})
}

// printable escapes what a terminal would act on.
func printable(text string) string {
	quoted := fmt.Sprintf("%q", text)
	return quoted[1 : len(quoted)-1]
}

type onnxRunCommand struct {
	onnxModel
	Input     namedFiles  `short:"i" placeholder:"NAME=IN.npy" help:"A file for each input. A model's only input needs no name."`
	Output    outputFiles `short:"o" required:"" placeholder:"OUT.npy" help:"A file for each of the first outputs, in the graph's order."`
	Precision string      `enum:"float32,bfloat16,float16,int8" default:"float32" placeholder:"float32|bfloat16|float16|int8" help:"How linear layers multiply. The error against float32 is reported."`
	Repeat    int         `default:"1" placeholder:"N" help:"Report the fastest of N runs."`
	Profile   bool        `help:"Also run it node by node, and report where the time goes."`
}

// namedFiles takes both --input A=F --input B=G and --input A=F B=G.
type namedFiles []string

func (n *namedFiles) Decode(ctx *kong.DecodeContext) error {
	var first string
	err := ctx.Scan.PopValueInto("file", &first)
	*n = append(*n, first)
	for ctx.Scan.Peek().IsValue() && strings.Contains(ctx.Scan.Peek().String(), "=") {
		*n = append(*n, ctx.Scan.Pop().String())
	}
	return err
}

// byName returns the path of each input.
func (n namedFiles) byName(inputs []onnx.Value) (map[string]string, error) {
	paths := map[string]string{}
	for _, given := range n {
		name, path, named := strings.Cut(given, "=")
		switch {
		case !named && len(inputs) == 1:
			name, path = inputs[0].Name, given
		case !named:
			return nil, fmt.Errorf("--input: got %q, want NAME=FILE for each of %q", given, inputs)
		}
		if paths[name] != "" {
			return nil, fmt.Errorf("--input: got %q twice", name)
		}
		paths[name] = path
	}
	return paths, nil
}

func (c *onnxRunCommand) Run(e *environment) error {
	if c.Repeat < 1 {
		return fmt.Errorf("--repeat: got %d, want 1 or more", c.Repeat)
	}
	info, err := c.inspect(e)
	if err != nil {
		return err
	}
	paths, err := c.Input.byName(info.Inputs)
	if err != nil {
		return err
	}
	outputs := slices.Concat(c.Output.paths, c.Output.following)
	if len(outputs) > len(info.Outputs) {
		return fmt.Errorf("-o: got %s, want at most one for each of %q", plural(len(outputs), "file"), info.Outputs)
	}
	if err := checkArrayOutputs(outputs, append(slices.Collect(maps.Values(paths)), info.Path)...); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	inputs := map[string]*tensor.Tensor{}
	for name, path := range paths {
		a, err := npy.ReadFile(path)
		if err != nil {
			return err
		}
		inputs[name] = s.FromArray(a)
	}
	precision, err := tensor.ParseDType(c.Precision)
	if err != nil {
		return err
	}
	var model *onnx.Model
	var run modelRun
	run.LoadSeconds, err = timed(s, func() (err error) {
		model, err = onnx.Options{Precision: precision}.Load(s, info.Path)
		return err
	})
	if err != nil {
		return err
	}
	defer model.Close()
	values, err := c.measure(&run, s, model, inputs)
	if err == nil && precision != tensor.Float32 {
		model.Close()
		run.Errors, err = errorsAgainstFloat32(s, info.Path, inputs, values)
	}
	if err == nil {
		err = writeArrays(outputs, values)
	}
	if err != nil {
		return err
	}
	return e.report(run, func(w io.Writer) {
		fmt.Fprintf(w, "took %s on %s, after %s to load\n", duration(run.Seconds), describe(s), duration(run.LoadSeconds))
		for i, a := range values {
			fmt.Fprintf(w, "%s\t%v\t%s\n", printable(info.Outputs[i].Name), a.Spec, append(outputs, "not written")[min(i, len(outputs))])
		}
		for i, share := range run.Errors {
			fmt.Fprintf(w, "%s\tdiffers from float32 by up to %.2g%% of its range\n", printable(info.Outputs[i].Name), 100*share)
		}
		printProfile(w, run.Profile)
	})
}

type modelRun struct {
	Backend       tensor.Backend      `json:"backend"`
	Seconds       float64             `json:"seconds"`
	FirstSeconds  float64             `json:"first_seconds"`
	LoadSeconds   float64             `json:"load_seconds"`
	HostFallbacks int64               `json:"host_fallbacks"`
	Errors        []float64           `json:"errors,omitempty"` // of each output, as a share of its range in float32
	Profile       []onnxinfo.NodeTime `json:"profile,omitempty"`
}

// measure runs a model as the flags ask, and returns its first outputs.
func (c *onnxRunCommand) measure(run *modelRun, s *tensor.Session, model *onnx.Model, inputs map[string]*tensor.Tensor) (values []tensor.Array, err error) {
	for round := range c.Repeat {
		scope := s.Scope()
		var outputs []*tensor.Tensor
		seconds, err := timed(s, func() (err error) {
			outputs, err = model.Run(scope, inputs)
			return err
		})
		if round == 0 && err == nil {
			*run = modelRun{s.Backend(), seconds, seconds, run.LoadSeconds, s.Stats().HostFallbacks, nil, nil}
			values, err = readAll(outputs...)
		}
		if err := cmp.Or(err, scope.Close()); err != nil {
			return nil, err
		}
		run.Seconds = min(run.Seconds, seconds)
	}
	if c.Profile {
		var times []onnx.NodeTime
		times, err = model.Profile(s, inputs)
		run.Profile = onnxinfo.Profile(times)
	}
	return values, err
}

// printProfile prints the operators and then the nodes that take the longest.
func printProfile(w io.Writer, nodes []onnxinfo.NodeTime) {
	if len(nodes) == 0 {
		return
	}
	total, byOperator, byNode := 0.0, map[string]float64{}, map[string]float64{}
	for _, n := range nodes {
		total += n.Seconds
		byOperator[n.Operator] += n.Seconds
		byNode[n.Operator+" "+n.Name] += n.Seconds
	}
	for _, times := range []map[string]float64{byOperator, byNode} {
		slowest := slices.SortedFunc(maps.Keys(times), func(a, b string) int { return cmp.Compare(times[b], times[a]) })
		fmt.Fprintln(w)
		for _, name := range slowest[:min(12, len(slowest))] {
			fmt.Fprintf(w, "%s\t%.1f%%\t%s\n", duration(times[name]), 100*times[name]/total, printable(name))
		}
	}
}
