package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/ground"
	"github.com/kiln/kiln/tensor"
)

// lidar is what the lidar suite works with.
type lidar struct {
	*bench
	kiln  string   // the command
	peer  []string // the start of a command line
	sites []site
}

// site is one of IGN's.
type site struct {
	name, path string
	cloud      *formats.Cloud
}

// lidarSuite sets the commands for surveys against PDAL, lazrs and scikit-learn's boosted trees.
func lidarSuite(ctx context.Context, b *bench) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(b.threads)) // a writer has no session
	dir, err := install(ctx, "lidar", "python=3.12", "numpy", "libpdal-core", "python-pdal", "gdal", "laspy", "lazrs-python", "scikit-learn", "pip", "pip:laszip")
	script, scriptErr := filepath.Abs("peers/lidar.py")
	program, buildErr := b.buildCommand(ctx)
	if err := errors.Join(err, scriptErr, buildErr); err != nil {
		return err
	}
	l := &lidar{bench: b, kiln: program, peer: []string{
		"env", "PROJ_DATA=" + filepath.Join(dir, "share", "proj"), fmt.Sprint("RAYON_NUM_THREADS=", b.threads), filepath.Join(dir, "bin", "python"), "-B", script,
	}}
	for _, s := range []site{{name: "0292", path: "test_semis_2023_0292_6833_LA93_IGN69.laz"}, {name: "0382", path: "test_semis_2021_0382_6565_LA93_IGN69_cropped.laz"}} {
		if s.path, err = sharedFile("data/lidar/" + s.path); err != nil {
			return err
		}
		if s.cloud, err = las.ReadFile(s.path); err != nil {
			return err
		}
		l.sites = append(l.sites, s)
	}
	for _, step := range []func(context.Context) error{l.scoreISPRS, l.compareGround, l.compareWriting, l.measureGrowth, l.scoreNetworks} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *lidar) run(ctx context.Context, command ...string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = l.scratch, peerEnvironment(os.Environ(), l.threads)
	return output(cmd)
}

func (l *lidar) runKiln(ctx context.Context, args ...string) error {
	_, err := l.run(ctx, slices.Concat([]string{l.kiln, "cloud"}, args, []string{"--backend", "cpu", "--threads", strconv.Itoa(l.threads)})...)
	return err
}

func (l *lidar) askPeer(ctx context.Context, args ...string) (float64, error) {
	text, err := l.run(ctx, slices.Concat(l.peer, args)...)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// groundKappa runs the command on a file, and scores what it wrote.
func (l *lidar) groundKappa(ctx context.Context, path string, truth []int32) (float64, error) {
	if err := l.runKiln(ctx, "ground", path, "-o", "ground.laz"); err != nil {
		return 0, err
	}
	found, err := las.ReadFile(filepath.Join(l.scratch, "ground.laz"))
	if err != nil {
		return 0, err
	}
	return ground.Kappa(found.Labels, truth), nil
}

// isprsSample returns a sample in a random order, since its files have the ground first.
func isprsSample(number int) (*formats.Cloud, error) {
	name := fmt.Sprintf("data/lidar/samp%d-utm", number)
	if number == 12 {
		name = "data/clouds/samp12-utm"
	}
	path, err := sharedFile(name + ".pcd")
	if err != nil {
		return nil, err
	}
	all, err := cloud.ReadFile(path)
	bare, bareErr := cloud.ReadFile(path[:len(path)-len(".pcd")] + "-ground.pcd")
	if err := errors.Join(err, bareErr); err != nil {
		return nil, err
	}
	sample := new(formats.Cloud)
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(all.Len()) {
		label := int32(1)
		if i < bare.Len() {
			label = 2
		}
		sample.XYZ, sample.Labels = append(sample.XYZ, all.XYZ[3*i:3*i+3]...), append(sample.Labels, label)
	}
	return sample, nil
}

func (l *lidar) scoreISPRS(ctx context.Context) error {
	const name = "ground of the ISPRS samples"
	if !l.wants(name) {
		return nil
	}
	numbers, path := []int{11, 12, 21, 23, 31, 42, 52, 61}, filepath.Join(l.scratch, "sample.las")
	var ours, theirs float64
	for _, number := range numbers {
		sample, err := isprsSample(number)
		if err == nil {
			err = las.WriteFile(path, sample)
		}
		if err != nil {
			return err
		}
		own, err := l.groundKappa(ctx, path, sample.Labels)
		peer, peerErr := l.askPeer(ctx, "kappa", path)
		if err := errors.Join(err, peerErr); err != nil {
			return err
		}
		ours, theirs = ours+own/float64(len(numbers)), theirs+peer/float64(len(numbers))
		if err := l.report.addFigure(fmt.Sprintf("%s, kappa of %d", name, number), 100*own, "%"); err != nil {
			return err
		}
	}
	return errors.Join(l.report.addFigure(name+", mean kappa", 100*ours, "%"), l.report.addFigure(name+", mean kappa of PDAL", 100*theirs, "%"))
}

func (l *lidar) compareGround(ctx context.Context) error {
	long := *l.bench
	long.schedule.rounds, long.schedule.long = min(3, l.schedule.rounds), true
	for _, s := range l.sites {
		name := "ground of IGN " + s.name + ", LAZ to LAZ"
		if !l.wants(name) {
			continue
		}
		ours, err := l.groundKappa(ctx, s.path, s.cloud.Labels)
		if err != nil {
			return err
		}
		var theirs float64
		_, err = long.compare(ctx, contest{
			name: name, peers: [][]string{slices.Concat(l.peer, []string{"ground", s.path})},
			call: func() error { return l.runKiln(ctx, "ground", s.path, "-o", "ground.laz") },
			check: func(result []byte) error {
				if _, err := binary.Decode(result, binary.NativeEndian, &theirs); err != nil || !(ours >= theirs) {
					return errors.Join(err, fmt.Errorf("got a kappa of %.3f, over kiln's %.3f", theirs, ours))
				}
				return nil
			},
		})
		if err := errors.Join(err, l.report.addFigure(name+", kappa", 100*ours, "%"), l.report.addFigure(name+", kappa of PDAL", 100*theirs, "%")); err != nil {
			return err
		}
	}
	return nil
}

// repeated returns a file's records several times over, as LAS, and those alone.
func repeated(path string, times int) (file, records []byte, _ error) {
	c, err := las.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	c.XYZ, c.Labels, c.Color = slices.Repeat(c.XYZ, times), slices.Repeat(c.Labels, times), slices.Repeat(c.Color, times)
	if len(c.Color) == 0 {
		c.Color = nil
	}
	for i := range c.Fields {
		c.Fields[i].Values = slices.Repeat(c.Fields[i].Values, times)
	}
	if c.Header.CRS.Keys != nil { // with only those, it is written in a pointwise format
		c.Header.Records = slices.DeleteFunc(c.Header.Records, func(r formats.Record) bool { return r.ID == 2112 })
	}
	var out bytes.Buffer
	if err := las.Write(&out, c); err != nil {
		return nil, nil, err
	}
	const atPointsStart = 96
	return out.Bytes(), out.Bytes()[binary.LittleEndian.Uint32(out.Bytes()[atPointsStart:]):], nil
}

func (l *lidar) compareWriting(ctx context.Context) error {
	autzen, err := sharedFile("data/clouds/autzen_trim.las")
	if err != nil {
		return err
	}
	for _, c := range []struct {
		name, path string
		times      int
	}{{"write LAZ of 1.1 million points, format 3", autzen, 10}, {"write LAZ of 1.2 million points, format 6", l.sites[0].path, 4}} {
		if !l.wants(c.name) {
			continue
		}
		file, records, err := repeated(c.path, c.times)
		if err != nil {
			return err
		}
		var packed bytes.Buffer
		compress := func() error {
			packed.Reset()
			return las.Compress(&packed, func(w io.Writer) error {
				_, err := w.Write(file)
				return err
			})
		}
		if err := compress(); err != nil {
			return err
		}
		if _, err := l.compare(ctx, contest{
			name: c.name, call: compress, peers: [][]string{slices.Concat(l.peer, []string{"write", "plain.las"})},
			inputs: arrays{"plain.las": tensor.ArrayOf(file), "kiln.laz": tensor.ArrayOf(packed.Bytes())},
			check: func(result []byte) error {
				if !bytes.Equal(result, records) {
					return errors.New("it expands kiln's file to other records")
				}
				return nil
			},
		}); err != nil {
			return err
		}
	}
	return nil
}

// measureGrowth sets ten copies of a tile, side by side, against one.
func (l *lidar) measureGrowth(ctx context.Context) error {
	const name = "ground and terrain of IGN 0292, "
	if !l.wants(name) {
		return nil
	}
	tile, folder := *l.sites[0].cloud, filepath.Join(l.scratch, "tiles")
	tile.XYZ = slices.Clone(tile.XYZ)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	for i := range 10 {
		for at := 0; at < len(tile.XYZ); at += 3 {
			tile.XYZ[at] += 1000
		}
		if err := las.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".laz")), &tile); err != nil {
			return err
		}
	}
	var peaks []float64
	for _, survey := range []string{filepath.Join(folder, "0.laz"), folder} {
		peak, err := l.commandMemory(ctx, "cloud", "ground", survey, "-o", folder+"-out/", "--dtm", folder+".tif")
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	return errors.Join(l.report.addFigure(name+"peak resident memory", peaks[0]/1e6, "MB"), l.report.addFigure(name+"memory for ten times the tiles", peaks[1]/peaks[0], "times"))
}

// scoreNetworks trains with the defaults on one site, and scores on the other.
func (l *lidar) scoreNetworks(ctx context.Context) error {
	for i, from := range l.sites {
		to := l.sites[1-i]
		name := fmt.Sprintf("IGN %s to %s", from.name, to.name)
		if !l.wants(name) {
			continue
		}
		start := time.Now()
		if err := l.runKiln(ctx, "train", from.path, "-o", "model"); err != nil {
			return err
		}
		ours := time.Since(start).Seconds()
		theirs, err := l.askPeer(ctx, "trees", from.path, to.path)
		if err := errors.Join(err, l.runKiln(ctx, "segment", "model", to.path, "-o", "network.npy")); err != nil {
			return err
		}
		if err := errors.Join(l.score(name+", the network's ", "network.npy", to, ours), l.score(name+", the trees' ", "trees.npy", to, theirs)); err != nil {
			return err
		}
	}
	return nil
}

// score reports on the points of classes 1 to 6.
func (l *lidar) score(name, file string, s site, seconds float64) error {
	found, err := npy.ReadFile(filepath.Join(l.scratch, file))
	if err != nil {
		return err
	}
	both, either := map[int32]float64{}, map[int32]float64{}
	for i, class := range tensor.Elements[int32](found) {
		switch truth := s.cloud.Labels[i]; {
		case truth < 1 || truth > 6:
		case truth == class:
			both[class]++
			either[class]++
		default:
			either[class]++
			either[truth]++
		}
	}
	iou, mean := func(class int32) float64 { return 100 * both[class] / math.Max(1, either[class]) }, 0.0
	for class := range int32(6) {
		mean += iou(class+1) / 6
	}
	return errors.Join(l.report.addFigure(name+"mIoU", mean, "%"), l.report.addFigure(name+"IoU of ground", iou(2), "%"),
		l.report.addFigure(name+"IoU of buildings", iou(6), "%"), l.report.addFigure(name+"training", seconds, "s"))
}
