package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

const unetIn, unetOut = 4, 16

var unetWidths = []int{32, 64, 128, 256}

// network is a U-Net on the scan. Each call starts from bare coordinates.
type network struct {
	*scan
	s                     *tensor.Session // owns the rest
	model                 *sparse.UNet
	inputs                map[string]tensor.Array
	coords, feats, target *tensor.Tensor
	products              int // of an inference
}

// compareNetworks times half precision, and a U-Net's inference, growth and training.
func (sc *scan) compareNetworks(ctx context.Context) error {
	if !sc.wants("office1 U-Net inference") && !sc.wants("office1 U-Net training step") {
		return nil
	}
	if err := sc.measureHalves(ctx); err != nil {
		return err
	}
	s := sc.session.Scope()
	defer s.Close()
	long, brief := *sc.bench, *sc
	long.schedule.rounds, brief.bench = min(3, sc.schedule.rounds), &long // a call takes up to seconds
	rng := rand.New(rand.NewPCG(1, unetIn))
	n := &network{scan: &brief, s: s, model: sparse.NewUNet(nn.NewInit(s, 1), unetIn, unetOut, unetWidths...), inputs: map[string]tensor.Array{
		"coords": sc.coords,
		"feats":  tensor.ArrayOf(uniform(rng, sc.sites()*unetIn), sc.sites(), unetIn),
		"target": tensor.ArrayOf(uniform(rng, sc.sites()*unetOut), sc.sites(), unetOut),
	}}
	n.coords, n.feats, n.target = s.FromArray(sc.coords), s.FromArray(n.inputs["feats"]), s.FromArray(n.inputs["target"])
	// The gradients are those of the first step, and leave statistics that are not the defaults.
	grads, err := n.gradients()
	if err != nil {
		return err
	}
	for _, p := range nn.Parameters(n.model) {
		if n.inputs[p.Name], err = p.Value.Array(); err != nil {
			return err
		}
	}
	if err := n.countProducts(); err != nil {
		return err
	}
	nn.Eval(n.model)
	if err := n.compareInference(ctx); err != nil {
		return err
	}
	if err := n.measureGrowth(ctx); err != nil {
		return err
	}
	nn.Train(n.model)
	optimizer := nn.NewAdamW(s, n.model, nn.AdamWOptions{WeightDecay: 0.01})
	_, err = n.compare(ctx, contest{
		name: "office1 U-Net training step", inputs: n.inputs, peers: n.commands("train"), work: multiplying("float32", 3*n.products),
		call: func() error {
			_, err := optimizer.Minimize(s, n.loss)
			return err
		},
		// A ReLU near 0 may fall either way, so the sides differ by more than rounding.
		check: matches(grads, 1e-3),
	})
	return err
}

// countProducts follows the layers of [sparse.NewUNet], and counts only pairs of sites that exist.
func (n *network) countProducts() error {
	x := sparse.New(n.s, n.coords, n.feats)
	for level, width := range unetWidths {
		list, err := x.KernelMap(sparse.Window{Size: sparse.Cube(3)}).Pairs()
		if err != nil {
			return err
		}
		pairs, sites := len(list), x.Coords().Dim(0)
		if n.products += 2 * pairs * width * width; level == 0 {
			n.products += (pairs*unetIn + sites*unetOut) * width
		}
		if level+1 < len(unetWidths) { // down, up, and the decoder's block with its shortcut
			n.products += 2*sites*width*unetWidths[level+1] + (3*pairs+2*sites)*width*width
			x = x.Pool3d(sparse.Sum, sparse.PoolOptions{Window: sparse.Window{Size: sparse.Cube(2), Stride: sparse.Cube(2)}})
		}
	}
	return nil
}

func (n *network) commands(mode string) (commands [][]string) {
	for _, build := range n.pytorch {
		command := []string{build[0], "-B", filepath.Join(filepath.Dir(build[1]), "sparse_unet.py"), mode}
		for _, width := range unetWidths {
			command = append(command, fmt.Sprint(width))
		}
		commands = append(commands, command)
	}
	return commands
}

func (n *network) loss(s *tensor.Session) *tensor.Tensor {
	return nn.MSE(s, n.model.Forward(sparse.New(s, n.coords, n.feats)).Features(), n.target)
}

// gradients returns those of every trained parameter, one after another.
func (n *network) gradients() ([]float32, error) {
	tape := n.s.Record()
	defer tape.Close()
	var trained []*tensor.Tensor
	for _, p := range nn.Parameters(n.model) {
		if !p.Frozen {
			trained = append(trained, p.Value)
		}
	}
	grads, err := tape.Gradients(n.loss(tape), trained...)
	if err != nil {
		return nil, err
	}
	for i, grad := range grads {
		grads[i] = tape.Reshape(grad, -1)
	}
	return tape.Concat(0, grads...).Float32s()
}

func (n *network) inference(s *tensor.Session, coords, feats *tensor.Tensor) func() error {
	return func() error {
		scope := s.Scope()
		defer scope.Close()
		return n.model.Forward(sparse.New(scope, coords, feats)).Err()
	}
}

func (n *network) compareInference(ctx context.Context) error {
	want, err := n.model.Forward(sparse.New(n.s, n.coords, n.feats)).Features().Float32s()
	if err != nil {
		return err
	}
	_, err = n.compare(ctx, contest{
		name: "office1 U-Net inference", inputs: n.inputs, peers: n.commands("infer"), work: multiplying("float32", n.products),
		call:  n.inference(n.s, n.coords, n.feats),
		check: matches(want, sumTolerance(offsets*slices.Max(unetWidths))),
	})
	return err
}

// measureGrowth sets ten copies of the scan, side by side in one batch, against one.
func (n *network) measureGrowth(ctx context.Context) error {
	const copies, apart = 10, 1024
	s := n.s.Scope()
	defer s.Close()
	shifted := slices.Repeat(tensor.Elements[int32](n.scan.coords), copies)
	for row := range copies * n.sites() {
		shifted[4*row+1] += int32(row / n.sites() * apart)
	}
	var sides []side
	var peaks []float64
	for _, in := range [][2]*tensor.Tensor{
		{n.coords, n.feats},
		{tensor.FromSlice(s, shifted, copies*n.sites(), 4), s.Concat(0, slices.Repeat([]*tensor.Tensor{n.feats}, copies)...)},
	} {
		before, watch := s.Stats().HostBytes, &memoryWatch{Context: ctx, session: s}
		if err := n.inference(s.WithContext(watch), in[0], in[1])(); err != nil {
			return err
		}
		sides, peaks = append(sides, inProcess(n.inference(s, in[0], in[1]))), append(peaks, float64(watch.peak-before))
	}
	seconds, err := schedule{rounds: 1}.alternate(ctx, sides)
	if err != nil {
		return err
	}
	const name = "office1 U-Net inference, "
	if err := n.report.addFigure(name+"peak tensor memory", peaks[0]/1e6, "MB"); err != nil {
		return err
	}
	if err := n.report.addFigure(name+"time for ten times the voxels", seconds[1]/seconds[0], "times"); err != nil {
		return err
	}
	return n.report.addFigure(name+"memory for ten times the voxels", peaks[1]/peaks[0], "times")
}

// memoryWatch notes the most that a session holds whenever it checks its
// context, which it does before each op and each task of a kernel.
type memoryWatch struct {
	context.Context
	session *tensor.Session
	mu      sync.Mutex
	peak    int64
}

func (w *memoryWatch) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.peak = max(w.peak, w.session.Stats().HostBytes)
	return w.Context.Err()
}

// measureHalves sets a convolution in bfloat16 against kiln's own float32.
func (sc *scan) measureHalves(ctx context.Context) error {
	const channels = 64
	s := sc.session.Scope()
	defer s.Close()
	var sides []side
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		random := func(shape ...int) *tensor.Tensor { return s.Cast(s.Normal(shape, tensor.Float32, 1), dtype) }
		x, weight := sc.voxels.In(s).WithFeatures(random(sc.sites(), channels)), random(channels, 3, 3, 3, channels)
		sides = append(sides, inProcess(func() error {
			y := x.Conv3d(weight, sparse.ConvOptions{})
			defer y.Close()
			return y.Err()
		}))
	}
	seconds, err := sc.schedule.alternate(ctx, sides)
	if err != nil {
		return err
	}
	return sc.report.addFigure("office1 convolution 64 to 64, speed of bfloat16 over float32", seconds[0]/seconds[1], "times")
}
