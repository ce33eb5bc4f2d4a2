package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats/pcd"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

const (
	scanFile  = "data/clouds/office1.pcd"
	scanVoxel = 0.015
	offsets   = 27 // of a 3×3×3 window
)

// scan is the voxels that every sparse case works on.
type scan struct {
	*bench
	voxels  *sparse.Tensor // with no channels
	coords  tensor.Array
	pytorch [][]string // a command line for each build
	engines string     // a Python that has spconv and mlx-lattice
}

// sparseSuite sets the kernel map and the convolution of a real scan against
// PyTorch, spconv and mlx-lattice, and measures the memory that they take.
func sparseSuite(ctx context.Context, b *bench) error {
	path, err := sharedFile(scanFile)
	if err != nil {
		return err
	}
	pytorch, err := installPyTorch(ctx)
	if err != nil {
		return err
	}
	cloud, err := pcd.ReadFile(path)
	if err != nil {
		return err
	}
	voxels, _, err := sparse.Voxelize(b.session, sparse.Points{XYZ: cloud.XYZ}, scanVoxel)
	if err != nil {
		return err
	}
	defer voxels.Close()
	coords, err := voxels.Coords().Array()
	if err != nil {
		return err
	}
	engines, err := installEngines(ctx)
	if err != nil {
		return err
	}
	sc := &scan{b, voxels, coords, pytorch, engines}
	if err := sc.compareMap(ctx); err != nil {
		return err
	}
	for _, channels := range []int{32, 64} {
		if err := sc.compareConvolution(ctx, channels); err != nil {
			return err
		}
	}
	if err := sc.compareNetworks(ctx); err != nil {
		return err
	}
	if err := sc.compareSpUNet(ctx); err != nil {
		return err
	}
	return measureEncode(ctx, b, path)
}

// installPyTorch installs both builds, since neither is the faster on every CPU.
func installPyTorch(ctx context.Context) ([][]string, error) {
	script, err := filepath.Abs("peers/sparse.py")
	if err != nil {
		return nil, err
	}
	var commands [][]string
	for _, build := range []struct{ name, pytorch, blas string }{
		{"openblas", "pytorch=*=cpu_generic*", "libblas=*=*openblas"},
		{"mkl", "pytorch=*=cpu_mkl*", "mkl"},
	} {
		dir, err := install(ctx, build.name, "python", "numpy", build.pytorch, build.blas)
		if err != nil {
			return nil, err
		}
		commands = append(commands, []string{filepath.Join(dir, "bin", "python"), script})
	}
	return commands, nil
}

func (sc *scan) peers(args ...string) [][]string {
	var commands [][]string
	for _, command := range sc.pytorch {
		commands = append(commands, slices.Concat(command, args))
	}
	return commands
}

func (sc *scan) sites() int { return sc.coords.Shape[0] }

// compareMap times all the way from unsorted coordinates to the map.
func (sc *scan) compareMap(ctx context.Context) error {
	window := sparse.Window{Size: sparse.Cube(3)}
	pairs, err := sc.voxels.KernelMap(window).Pairs()
	if err != nil {
		return err
	}
	// This is the form of the peer's result. Float32 holds row numbers exactly.
	table := make([]float32, sc.sites()*offsets)
	for _, p := range pairs {
		table[p.Out*offsets+p.Tap] = float32(p.In + 1)
	}
	_, err = sc.compare(ctx, contest{
		name:   "office1 3x3x3 kernel map",
		inputs: map[string]tensor.Array{"coords": sc.coords},
		peers:  sc.peers("map"),
		work:   work{}.moving(4 * (4 + offsets) * sc.sites()),
		call: func() error {
			x := sparse.New(sc.session, sc.voxels.Coords(), sc.voxels.Features())
			defer x.Close()
			return x.KernelMap(window).Err()
		},
		check: matches(table, 0),
	})
	return err
}

func (sc *scan) compareConvolution(ctx context.Context, channels int) error {
	s := sc.session.Scope()
	defer s.Close()
	rng := rand.New(rand.NewPCG(1, uint64(channels)))
	feats := tensor.ArrayOf(uniform(rng, sc.sites()*channels), sc.sites(), channels)
	weight := tensor.ArrayOf(uniform(rng, channels*offsets*channels), channels, 3, 3, 3, channels)
	x, w := sparse.New(s, s.FromArray(sc.coords), s.FromArray(feats)), s.FromArray(weight)
	want, err := x.Conv3d(w, sparse.ConvOptions{}).Features().Float32s()
	if err != nil {
		return err
	}
	pairs, err := x.KernelMap(sparse.Window{Size: sparse.Cube(3)}).Pairs()
	if err != nil {
		return err
	}
	convolve := func() error {
		y := x.Conv3d(w, sparse.ConvOptions{})
		defer y.Close()
		return y.Err()
	}
	name := fmt.Sprintf("office1 convolution %d to %d", channels, channels)
	c := contest{
		name:   name,
		inputs: map[string]tensor.Array{"coords": sc.coords, "feats": feats, "weight": weight},
		peers:  sc.peers("conv", strconv.Itoa(channels)),
		call:   convolve,
		work:   multiplying("float32", len(pairs)*channels*channels),
		check:  matches(want, sumTolerance(offsets*channels)),
	}
	if _, err := sc.compare(ctx, c); err != nil {
		return err
	}
	if err := sc.compareEngines(ctx, c, channels); err != nil {
		return err
	}
	// Closing the output recycles it, so what is left is all beyond it.
	allocated, err := heapBytesPerCall(convolve)
	if err != nil {
		return err
	}
	return sc.report.addFigure(name+", allocated beyond its output", allocated, "bytes")
}

func measureEncode(ctx context.Context, b *bench, path string) error {
	peak, err := b.commandMemory(ctx, "cloud", "encode", path, "--voxel", fmt.Sprint(scanVoxel), "-o", filepath.Join(b.scratch, "features.npy"))
	if err != nil {
		return err
	}
	return b.report.addFigure("office1 cloud encode, peak resident memory", peak/1e6, "MB")
}
