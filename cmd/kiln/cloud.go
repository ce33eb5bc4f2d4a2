package main

import (
	"fmt"
	"io"
	"time"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/internal/app/encoder"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

type cloudCommand struct {
	Info    cloudInfoCommand    `cmd:"" help:"Show what is in a cloud: its extent, spacing, fields, classes and coordinate system."`
	Encode  cloudEncodeCommand  `cmd:"" help:"Write features for each voxel, from a sparse residual network."`
	Ground  cloudGroundCommand  `cmd:"" help:"Find the ground in a survey, with no model."`
	Train   cloudTrainCommand   `cmd:"" help:"Train a sparse U-Net on the class labels of some surveys."`
	Segment cloudSegmentCommand `cmd:"" help:"Give each point a class."`
}

type cloudEncodeCommand struct {
	File   string  `arg:"" help:"A LAS, LAZ, PLY, PCD, text, .bin or .npy file."`
	Voxel  float64 `required:"" placeholder:"S" help:"A voxel's side, in the file's units."`
	Output string  `short:"o" required:"" placeholder:"OUT.npy" help:"float32 [voxels, channels], in the order that the points first reach them."`
	Coords string  `placeholder:"C.npy" help:"Also write the voxels' sites: int32 [voxels, 4], as batch, x, y, z."`
	Model  string  `placeholder:"M" xor:"weights" help:"Use the U-Net of a model from kiln cloud train."`
	Seed   uint64  `placeholder:"N" xor:"weights" help:"Without a model, the seed of the network's weights (default: 0)."`
}

// cloudNetwork is what encode runs.
type cloudNetwork struct {
	source, layers string
	voxelize       func(*formats.Cloud) (*sparse.Tensor, error)
	forward        func(*sparse.Tensor) *sparse.Tensor
}

func (c cloudEncodeCommand) network(s *tensor.Session) (cloudNetwork, error) {
	if c.Model == "" {
		return cloudNetwork{fmt.Sprint("seed ", c.Seed), plural(encoder.Convolutions, "convolution"), func(cloud *formats.Cloud) (*sparse.Tensor, error) {
			x, _, err := sparse.Voxelize(s, encoder.Points(cloud.XYZ, cloud.Color), c.Voxel)
			return x, err
		}, encoder.Seeded(s, c.Seed).Forward}, nil
	}
	m, err := segment.Load(s, c.Model)
	if err != nil {
		return cloudNetwork{}, err
	}
	if m.Voxel != c.Voxel {
		return cloudNetwork{}, fmt.Errorf("--voxel: got %v, and %s was trained at a voxel size of %v", c.Voxel, c.Model, m.Voxel)
	}
	voxelize := func(cloud *formats.Cloud) (*sparse.Tensor, error) { return m.Voxelize(s, cloud) }
	return cloudNetwork{c.Model, fmt.Sprint("a U-Net of the widths ", m.Widths), voxelize, m.UNet.Forward}, nil
}

// stages times the parts of a job, and skips those after one that fails.
type stages struct {
	session *tensor.Session
	names   []string
	seconds map[string]float64
	err     error
}

func (st *stages) run(name string, f func() error) {
	if st.err == nil {
		st.names = append(st.names, name)
		st.seconds[name], st.err = timed(st.session, f)
	}
}

func (c cloudEncodeCommand) Run(e *environment) error {
	paths := []string{c.Output}
	if c.Coords != "" {
		paths = append(paths, c.Coords)
	}
	if err := checkArrayOutputs(paths, c.File, c.Model); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}

	var scan *formats.Cloud
	var network cloudNetwork
	var x, y *sparse.Tensor
	start, st := time.Now(), stages{session: s, seconds: map[string]float64{}}
	st.run("read", func() (err error) {
		scan, err = cloud.ReadFile(c.File)
		return err
	})
	st.run("weights", func() (err error) {
		s = s.For(tuning.SparseNetwork, float64(scan.Len()))
		network, err = c.network(s)
		return err
	})
	st.run("voxelise", func() (err error) {
		x, err = network.voxelize(scan)
		return err
	})
	st.run("network", func() error {
		y = network.forward(x)
		return y.Err()
	})
	st.run("write", func() error {
		arrays, err := readAll([]*tensor.Tensor{y.Features(), y.Coords()}[:len(paths)]...)
		if err != nil {
			return err
		}
		return writeArrays(paths, arrays)
	})
	if st.err != nil {
		return st.err
	}

	total := time.Since(start).Seconds()
	return e.report(map[string]any{
		"voxels": y.Len(), "seconds": total, "points": scan.Len(), "channels": y.Channels(), "stages": st.seconds,
		"backend": s.Backend(), "instruction_set": s.DeviceInfo().InstructionSet, "host_fallbacks": s.Stats().HostFallbacks,
	}, func(w io.Writer) {
		notes := map[string]string{
			"read": plural(scan.Len(), "point"), "voxelise": plural(y.Len(), "voxel"), "weights": network.source,
			"network": network.layers + ", with kernel maps",
			"write":   fmt.Sprintf("%v to %s", y.Features(), c.Output),
		}
		fmt.Fprintf(w, "back end: %s\n", describe(s))
		for _, name := range st.names {
			fmt.Fprintf(w, "%s\t%10s\t%s\n", name, duration(st.seconds[name]), notes[name])
		}
		fmt.Fprintf(w, "total\t%10s\n", duration(total))
	})
}
