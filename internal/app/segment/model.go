package segment

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

// A model file is nn's weights, with a Spec as JSON under specKey.
const (
	specKey     = "kiln.segment"
	specVersion = 3
	// MaxClasses is the most classes that a model may have.
	MaxClasses = 255
)

// Spec is all of a model but its weights.
type Spec struct {
	Version  int      `json:"version"`
	Voxel    float64  `json:"voxel"`
	Classes  []int32  `json:"classes"` // ascending
	Widths   []int    `json:"widths"`
	Features []string `json:"features"` // the attributes that it uses
	// These standardise the attributes' channels. One of deviation 0 is not used.
	Means      []float32 `json:"means"`
	Deviations []float32 `json:"deviations"`

	// What the training surveys were like, from version 2.
	Unit       float64    `json:"unit"`       // of Voxel, in metres; 0 if no file said
	Densities  [2]float64 `json:"densities"`  // the least and greatest, in points for each column of voxels
	Brightness float64    `json:"brightness"` // the 90th percentile of the intensities

	// The baselines, fitted to the same points.
	Majority int32      `json:"majority"`
	Height   HeightRule `json:"height"`
}

func (spec *Spec) channels() int {
	if spec.Version < 3 {
		return shapeChannels + len(spec.Means)
	}
	return shapeChannels + len(spec.Means) + contextChannels
}

func (spec *Spec) check() error {
	if spec.Version < 1 || spec.Version > specVersion {
		return fmt.Errorf("got version %d, and this kiln reads up to version %d", spec.Version, specVersion)
	}
	channels := 0
	for _, name := range spec.Features {
		a, err := attributeNamed(name)
		if channels += a.channels; err != nil {
			return err
		}
	}
	switch {
	case !(spec.Voxel > 0) || math.IsInf(spec.Voxel, 0):
		return fmt.Errorf("got the voxel size %v, want a positive, finite number", spec.Voxel)
	case len(spec.Classes) < 2 || len(spec.Classes) > MaxClasses:
		return fmt.Errorf("got the classes %v, want 2 to %d", spec.Classes[:min(len(spec.Classes), 5)], MaxClasses)
	case spec.Classes[0] < 0 || !slices.IsSorted(spec.Classes) || len(slices.Compact(slices.Clone(spec.Classes))) < len(spec.Classes):
		return fmt.Errorf("got the classes %v, want different ones from 0 up, in order", spec.Classes)
	case len(spec.Widths) == 0 || len(spec.Widths) > 6 || slices.Min(spec.Widths) < 1 || slices.Max(spec.Widths) > 512:
		return fmt.Errorf("got the widths %v, want 1 to 6 of them, from 1 to 512", spec.Widths)
	case channels > maxAttributes || len(spec.Means) != channels || len(spec.Deviations) != channels || channels > 0 && slices.Min(spec.Deviations) < 0:
		return fmt.Errorf("the features %v repeat, or do not match their means and deviations", spec.Features)
	case spec.Version > 1 && !(spec.Unit >= 0 && spec.Brightness >= 0 && spec.Densities[0] > 0 && spec.Densities[0] <= spec.Densities[1]):
		return fmt.Errorf("got the unit %v, the brightness %v and the densities %v, want none below 0, and those in order", spec.Unit, spec.Brightness, spec.Densities)
	}
	return spec.Height.check()
}

// dropConstants finds the attributes that were constant in training, to which version 1 gave the deviation 1.
func (spec *Spec) dropConstants() {
	for at, a := range spec.attributes() {
		varied := false
		for c := at; c < at+a.channels; c++ {
			varied = varied || spec.Deviations[c] != 1 || spec.Means[c] != float32(int32(spec.Means[c]))
		}
		if !varied {
			clear(spec.Deviations[at:][:a.channels])
		}
	}
}

// checkSize keeps a small file from having a large network built for it. Each
// level has at least two convolutions of 27 taps.
func (spec *Spec) checkSize(f *safetensors.File) error {
	missing := 0
	for _, width := range spec.Widths {
		missing += 2 * 27 * width * width
	}
	for _, name := range f.Names() {
		stored, _ := f.Spec(name) // loading reports a tensor that cannot be read
		missing -= stored.Len()
	}
	if missing > 0 {
		return fmt.Errorf("it holds too few weights for the widths %v", spec.Widths)
	}
	return nil
}

// Model is a U-Net on each voxel's mean features, and a head that sees a point's
// own features beside its voxel's, since one voxel often holds several classes.
type Model struct {
	Spec    `nn:"-"`
	reading Reading
	UNet    *sparse.UNet `nn:"unet"`
	Head    nn.Sequential
}

func newModel(s *tensor.Session, spec Spec, seed uint64) *Model {
	const hidden = 64
	init := nn.NewInit(s, seed)
	return &Model{spec, Reading{}, sparse.NewUNet(init, spec.channels(), 0, spec.Widths...), nn.Sequential{
		nn.NewLinear(init, spec.Widths[0]+spec.channels(), hidden), nn.ReLU{},
		nn.NewLinear(init, hidden, hidden), nn.ReLU{}, nn.NewLinear(init, hidden, len(spec.Classes)),
	}}
}

// Save writes the model to a file, which appears whole or not at all.
func (m *Model) Save(path string) error {
	spec, err := json.Marshal(m.Spec)
	if err != nil {
		return err
	}
	return nn.SaveWithMetadata(path, m, map[string]string{specKey: string(spec)})
}

// Load reads a model, for evaluation.
func Load(s *tensor.Session, path string) (*Model, error) {
	f, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var spec Spec
	text, ok := f.Metadata[specKey]
	if !ok {
		err = errors.New("it is not a model from kiln cloud train")
	}
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &spec), spec.check(), spec.checkSize(f)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if spec.Version == 1 {
		spec.dropConstants()
	}
	s = s.For(tuning.Small, 0) // the weights move when they are used
	m := newModel(s, spec, 0)
	nn.Eval(m)
	return m, nn.Load(s, path, m)
}

// With returns a model that shares m's weights, and reads surveys as the caller says.
func (m *Model) With(r Reading) (*Model, error) {
	if r.Unit != 0 && m.Unit == 0 {
		return nil, errors.New("--unit: the model does not record its own, so nothing can be converted to it; train it again with --unit")
	}
	other := *m
	other.reading = r
	return &other, nil
}

func (m *Model) reader() reader { return reader{&m.Spec, m.reading} }

// Voxelize returns the U-Net's input for a cloud, with all of its points however dense.
func (m *Model) Voxelize(s *tensor.Session, c *formats.Cloud) (*sparse.Tensor, error) {
	points, census, err := m.reader().whole(c)
	if err != nil {
		return nil, err
	}
	fit, err := m.Fit(census)
	if err != nil {
		return nil, err
	}
	m.amplify(points, fit.Gain)
	above, below := surround(points, m.Voxel)
	x, _, err := m.voxelize(s, points, m.features(points, m.contexts(points, s.Threads()), above, below))
	return x, err
}

func (m *Model) voxelize(s *tensor.Session, points []point, features []float32) (*sparse.Tensor, []int32, error) {
	xyz := make([]float64, 0, 3*len(points))
	for i := range points {
		xyz = append(xyz, points[i].xyz[:]...)
	}
	return sparse.Voxelize(s, sparse.Points{XYZ: xyz, Features: features, Channels: m.channels()}, m.Voxel)
}

// logits returns [len(chosen), classes] for some of the points that y was made from.
func (m *Model) logits(s *tensor.Session, y *sparse.Tensor, rows []int32, features []float32, chosen []int) *tensor.Tensor {
	n := m.channels()
	theirRows, own := make([]int32, len(chosen)), make([]float32, 0, len(chosen)*n)
	for i, p := range chosen {
		theirRows[i], own = rows[p], append(own, features[p*n:][:n]...)
	}
	return m.Head.Forward(s, s.Concat(1, y.In(s).ToPoints(theirRows), tensor.FromSlice(s, own, len(chosen), n)))
}

// reach returns how many columns away a point can affect another's class.
func (m *Model) reach() int64 {
	if m.Version < 3 {
		return int64(m.UNet.Reach()) + radii[len(radii)-1]
	}
	return int64(m.UNet.Reach()) + contextReach
}
