package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kiln/kiln/tensor"
)

// wideSchedule is brief, since there are about a thousand cases. With no rest, a side's threads would
// start while the last side's still held a core, and so share the other for most of a turn.
var wideSchedule = schedule{rounds: 3, length: 3 * time.Millisecond, rest: 500 * time.Microsecond}

// wideSuite sets every dense op, in each type and on random shapes, against the faster of PyTorch and NumPy.
func wideSuite(ctx context.Context, b *bench) error { return compareWide(ctx, b, wideCaller{}) }

// widePythonSuite is wideSuite with kiln called from Python, on NumPy's arrays.
func widePythonSuite(ctx context.Context, b *bench) error {
	_, site, err := b.installBinding(ctx)
	if err != nil {
		return err
	}
	return compareWide(ctx, b, wideCaller{site: site})
}

// wideCaller is what calls kiln, unless that is Go.
type wideCaller struct {
	site      string // the directory of its Python package
	python, c *peer
}

func compareWide(ctx context.Context, b *bench, from wideCaller) error {
	builds, err := installPyTorch(ctx)
	if err != nil {
		return err
	}
	script, err := filepath.Abs("peers/wide.py")
	if err != nil {
		return err
	}
	command := []string{builds[len(builds)-1][0], script} // the build with MKL and oneDNN
	if from.site != "" {                                  // in a process of its own, since PyTorch's threads go on spinning after its turn
		from.python, err = startPeer(ctx, b.scratch, b.threads, slices.Concat([]string{"env", "PYTHONPATH=" + from.site}, command, []string{"kiln"}))
		if err != nil {
			return err
		}
		defer from.python.stop()
	}
	p, err := startPeer(ctx, b.scratch, b.threads, command)
	if err != nil {
		return err
	}
	defer p.stop()
	var ratios []float64
	for _, c := range wideCases(b.session, b.seed) {
		if !b.wants(c.name()) {
			continue
		}
		result, err := b.measureWide(ctx, p, c, from)
		if err == nil && result.Ratio > 0 {
			ratios = append(ratios, result.Ratio)
			err = b.report.addComparison(result)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.name(), err)
		}
	}
	return b.summarize(ratios)
}

func (b *bench) summarize(ratios []float64) error {
	if len(ratios) == 0 {
		return nil
	}
	logs, behind := 0.0, 0.0
	for _, ratio := range ratios {
		logs += math.Log(ratio)
		if ratio < 0.9 {
			behind++
		}
	}
	n := float64(len(ratios))
	return errors.Join(
		b.report.addFigure(fmt.Sprintf("geometric mean of %d ratios, with seed %d", len(ratios), b.seed), math.Exp(logs/n), "×"),
		b.report.addFigure("lowest ratio", slices.Min(ratios), "×"), b.report.addFigure("ratios under 0.9", 100*behind/n, "%"))
}

// measureWide gives a ratio of 0 if no peer has the case's type.
func (b *bench) measureWide(ctx context.Context, p *peer, c wideCase, from wideCaller) (comparison, error) {
	s := b.session.Scope()
	defer s.Close()
	arrays := c.generate()
	var inputs []*tensor.Tensor
	for _, a := range arrays {
		inputs = append(inputs, s.FromArray(a))
	}
	outputs, err := s.Run(c.op, c.attrs, inputs...)
	if err != nil {
		return comparison{}, err
	}
	want, err := outputs[0].Array()
	if err != nil {
		return comparison{}, err
	}
	verdicts, err := b.offer(p, c, map[string]string{"PyTorch": c.torch, "NumPy": c.numpy}, arrays, want)
	if err != nil {
		return comparison{}, err
	}
	sides, names := []side{nil}, []string{"kiln"}
	if from.python != nil {
		call := fmt.Sprintf("kiln.run(%q, %ssession=session, **attrs)", c.op.Name, "a, b, c, d, "[:3*len(arrays)])
		own, err := b.offer(from.python, c, map[string]string{"kiln": call}, arrays, want)
		if err != nil || own["kiln"] == "absent" {
			return comparison{}, err
		}
		sides[0], verdicts["kiln"] = from.python.as("kiln"), own["kiln"]
	}
	if from.c != nil {
		sides[0] = from.c.as("turn")
		verdicts["kiln"], err = offerToC(from.c, c)
		if err != nil {
			return comparison{}, err
		}
	}
	result := comparison{Case: c.name(), Checked: !slices.Contains(slices.Collect(maps.Values(verdicts)), "differs")}
	if from == (wideCaller{}) {
		sides[0] = inProcess(func() error {
			outputs, err := b.session.Run(c.op, c.attrs, inputs...)
			for _, y := range outputs {
				y.Close()
			}
			return err
		})
	}
	for name := range strings.SplitSeq(p.name, ",") {
		if library := strings.Fields(name)[0]; verdicts[library] == "agrees" || verdicts[library] == "differs" {
			sides, names = append(sides, p.as(library)), append(names, name)
		}
	}
	if !result.Checked {
		fmt.Fprintf(os.Stderr, "bench: %s: %v\n", c.name(), verdicts)
	}
	if len(sides) == 1 {
		return comparison{}, nil
	}
	runtime.GC() // or the collector would take a core from some turn
	seconds, err := wideSchedule.alternate(ctx, sides)
	if err != nil {
		return comparison{}, err
	}
	result.KilnSeconds, result.PeerSeconds = seconds[0], slices.Min(seconds[1:])
	result.Peer, result.Ratio = names[1+slices.Index(seconds[1:], result.PeerSeconds)], result.PeerSeconds/result.KilnSeconds
	return result, nil
}

// offer gives the peer a case, and returns its verdict on each side that has an expression.
func (b *bench) offer(p *peer, c wideCase, expressions map[string]string, inputs []tensor.Array, want tensor.Array) (verdicts map[string]string, err error) {
	maps.DeleteFunc(expressions, func(_, text string) bool { return text == "" })
	describe := func(a tensor.Array) []any { return []any{a.DType.String(), append([]int{}, a.Shape...)} }
	files, specs, attrs := map[string]tensor.Array{"out": want}, [][]any{}, tensor.Attrs{}
	for i, a := range inputs {
		files[fmt.Sprint("in", i)], specs = a, append(specs, describe(a))
	}
	maps.Copy(attrs, c.attrs)
	line, err := json.Marshal(map[string]any{"inputs": specs, "output": describe(want), "sides": expressions, "attrs": attrs, "random": c.random})
	if err := errors.Join(err, b.writeInputs(files), p.cmd.Process.Signal(syscall.SIGCONT)); err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(p.in, "%s\n", line); err != nil {
		return nil, err
	}
	reply, err := p.reply()
	if err != nil {
		return nil, err
	}
	return verdicts, json.Unmarshal([]byte(reply), &verdicts)
}

// as returns one of the sides of the wide suite's peer.
func (p *peer) as(name string) side {
	return func(t turn) (float64, error) {
		if _, err := fmt.Fprintln(p.in, name); err != nil {
			return 0, err
		}
		return p.take(t)
	}
}
