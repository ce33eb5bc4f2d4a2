package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// installEngines returns a Python that has spconv and mlx-lattice.
func installEngines(ctx context.Context) (string, error) {
	dir, err := output(exec.CommandContext(ctx, filepath.Join(repository, "scripts", "sparse-engines")))
	return filepath.Join(dir, "bin", "python"), err
}

func (sc *scan) onEngine(python string, args ...string) []string {
	return slices.Concat([]string{python, "-B", "-W", "ignore", filepath.Join(filepath.Dir(sc.pytorch[0][1]), "sparse_engines.py")}, args)
}

// compareEngines runs a contest of convolution again, against each of the real engines.
func (sc *scan) compareEngines(ctx context.Context, c contest, channels int) error {
	name := c.name
	for _, engine := range []string{"spconv", "mlx-lattice"} {
		c.name, c.peers = name+", against "+engine, [][]string{sc.onEngine(sc.engines, "conv", engine, fmt.Sprint(channels))}
		if _, err := sc.compare(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// compareSpUNet runs one PyTorch model on kiln.spconv, on spconv, and on the convolution of our script.
func (sc *scan) compareSpUNet(ctx context.Context) error {
	const channels = 6
	long := *sc.bench
	long.schedule.rounds, long.schedule.long = min(3, sc.schedule.rounds), true
	for _, c := range []struct {
		name, mode string
		tolerance  float64
	}{
		{"office1 SpUNet through PyTorch, inference", "infer", sumTolerance(offsets * 384)},
		{"office1 SpUNet through PyTorch, training step", "train", 1e-2}, // a ReLU near 0 may fall either way, in each of 55 layers
	} {
		if !sc.wants(c.name) {
			continue
		}
		_, site, err := sc.installBinding(ctx)
		if err != nil {
			return err
		}
		peers := [][]string{sc.onEngine(sc.engines, c.mode, "spconv")}
		for _, build := range sc.pytorch {
			peers = append(peers, sc.onEngine(build[0], c.mode, "script"))
		}
		if _, err := long.compare(ctx, contest{
			name: c.name, peers: peers, kiln: append([]string{"env", "PYTHONPATH=" + site}, sc.onEngine(sc.engines, c.mode, "kiln")...),
			inputs: arrays{"coords": sc.coords, "feats": tensor.ArrayOf(uniform(rand.New(rand.NewPCG(1, channels)), sc.sites()*channels))},
			check:  agreeing(c.tolerance),
		}); err != nil {
			return err
		}
	}
	return nil
}

// agreeing returns a check that each float32 result matches the first.
func agreeing(tolerance float64) func([]byte) error {
	var first sync.Once
	var check func([]byte) error
	return func(result []byte) error {
		first.Do(func() { check = matches(mem.Cast[float32](result), tolerance) })
		return check(result)
	}
}
