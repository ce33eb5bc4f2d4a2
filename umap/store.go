package umap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

const (
	formatVersion = 3
	headerKey     = "kiln.umap"
	indexPrefix   = "index."
	networkPrefix = "network."
	decoderPrefix = "decoder."
)

// header is the JSON under headerKey in a file's metadata.
type header struct {
	Version    int      `json:"version"`
	Settings   settings `json:"settings"`
	Sparse     bool     `json:"sparse"`
	Components int      `json:"connected_components"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Save is [Model.Write] to a file, in the [FormatOf] its name. It appears whole or not at all.
func (m *Model) Save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return m.Write(w, FormatOf(path)) })
}

// Write writes the model with its settings and preprocessing. A classic model holds the
// rows of the fit, and a parametric one only their columns' means and deviations.
func (m *Model) Write(w io.Writer, format Format) error {
	if err := m.checkFitted(); err != nil {
		return named("Write", err)
	}
	text, err := json.Marshal(header{formatVersion, m.settings, m.sparse, m.components, m.warnings})
	if err != nil {
		return named("Write", err)
	}
	return named("Write", writeArrays(w, format, m.arrays(), string(text)))
}

func vector[T tensor.Element](values []T) tensor.Array { return tensor.ArrayOf(values, len(values)) }

func (m *Model) arrays() map[string]tensor.Array {
	arrays := map[string]tensor.Array{"means": vector(m.means), "deviations": vector(m.deviations)}
	if m.IsParametric() {
		for name, a := range m.layers {
			arrays[networkPrefix+name] = a
		}
		for name, a := range m.decoder {
			arrays[decoderPrefix+name] = a
		}
		arrays["losses"] = vector(m.losses)
		return arrays
	}
	n, axes := len(m.embedding)/m.Components(), m.Components()
	arrays["embedding"], arrays["anchors"] = tensor.ArrayOf(m.embedding, n, axes), tensor.ArrayOf(m.anchors, len(m.anchors)/axes, axes)
	arrays["neighbors"], arrays["distances"] = tensor.ArrayOf(m.neighbors.Indices, n, m.neighbors.K), tensor.ArrayOf(m.neighbors.Distances, n, m.neighbors.K)
	arrays["graph.offsets"], arrays["graph.columns"], arrays["graph.weights"] = vector(m.graph.Offsets), vector(m.graph.Columns), vector(m.graph.Weights)
	arrays["isolated"], arrays["extent"] = vector(m.isolated), tensor.ArrayOf(m.extent, 2, axes)
	if m.index != nil {
		for name, a := range m.index.Arrays() {
			arrays[indexPrefix+name] = a
		}
	}
	return arrays
}

// Load reads a file that [Model.Save] wrote, in either format. The model transforms as the saved one did.
func Load(path string) (*Model, error) {
	m, err := load(path, nil)
	return m, named("Load", err)
}

// LoadWithEncoder is [Load] for a model of [WithEncoder]. It gives the file's parameters to a network of the same form, on a session.
func LoadWithEncoder(s *tensor.Session, path string, encoder nn.Layer) (*Model, error) {
	if s == nil || encoder == nil {
		return nil, named("LoadWithEncoder", fmt.Errorf("the session or the encoder is nil: %w", tensor.ErrArgument))
	}
	m, err := load(path, encoder)
	if err != nil {
		return nil, named("LoadWithEncoder", err)
	}
	for _, p := range nn.Parameters(encoder) {
		p.Value = s.FromArray(m.layers[p.Name])
	}
	nn.Eval(encoder)
	m.encoderSession = s
	return m, nil
}

func load(path string, encoder nn.Layer) (*Model, error) {
	arrays, text, err := readArrays(path)
	if err != nil {
		return nil, err
	}
	m := &Model{encoder: encoder}
	if err := m.restore(text, &stored{arrays: arrays}); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", path, ErrFormat, err)
	}
	return m, nil
}

// MarshalBinary returns the model as safetensors.
func (m *Model) MarshalBinary() ([]byte, error) {
	var data bytes.Buffer
	err := m.Write(&data, Safetensors)
	return data.Bytes(), err
}

// UnmarshalBinary reads safetensors into a zero Model.
func (m *Model) UnmarshalBinary(data []byte) error {
	if m == nil || m.Columns() > 0 {
		return named("UnmarshalBinary", fmt.Errorf("want a zero Model to fill: %w", tensor.ErrArgument))
	}
	arrays, metadata, err := safetensors.Decode(slices.Clone(data))
	if err == nil {
		err = m.restore(metadata[headerKey], &stored{arrays: arrays})
	}
	if err != nil {
		*m = Model{}
		return named("UnmarshalBinary", fmt.Errorf("%w: %w", ErrFormat, err))
	}
	return nil
}

// stored hands out a file's arrays, and remembers the first that is not as it should be.
type stored struct {
	arrays map[string]tensor.Array
	err    error
}

// take returns an array of finite values, whose shape may have [tensor.Dynamic] lengths.
func take[T float32 | float64 | int32](s *stored, name string, shape ...int) []T {
	a, want := s.arrays[name], tensor.ArrayOf([]T{}, shape...).Spec
	matches := slices.EqualFunc(a.Shape, shape, func(got, want int) bool { return got == want || want == tensor.Dynamic })
	if a.DType != want.DType || !matches {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: got %v, want %v", name, a.Spec, want))
		return nil
	}
	if !finite(tensor.Elements[float32](a)) || !finite(tensor.Elements[float64](a)) {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: a value is not finite", name))
	}
	return tensor.Elements[T](a)
}

func (m *Model) restore(text string, s *stored) error {
	var version struct{ Version int }
	if err := json.Unmarshal([]byte(text), &version); err != nil || version.Version < 1 || version.Version > formatVersion {
		return cmp.Or(err, fmt.Errorf("got version %d, and this kiln reads up to version %d", version.Version, formatVersion))
	}
	var h header
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		return err
	}
	*m = Model{settings: h.Settings, sparse: h.Sparse, components: h.Components, warnings: h.Warnings, encoder: m.encoder}
	m.means = take[float64](s, "means", tensor.Dynamic)
	m.deviations = take[float64](s, "deviations", len(m.means))
	if err := cmp.Or(s.err, m.settings.check()); err != nil {
		return err
	}
	if m.Columns() == 0 || m.ColumnNames() != nil && len(m.ColumnNames()) != m.Columns() || m.settings.A == 0 || m.settings.B == 0 {
		return fmt.Errorf("got %d columns, %d names and the curve %v, %v", m.Columns(), len(m.ColumnNames()), m.settings.A, m.settings.B)
	}
	if m.settings.OwnEncoder != (m.encoder != nil) {
		return errors.New("a model of the caller's own encoder opens with LoadWithEncoder in Go, and no other does")
	}
	if !m.IsParametric() {
		return m.restoreClassic(s, h.Version)
	}
	m.losses = take[float64](s, "losses", tensor.Dynamic)
	if m.settings.Decoder != nil {
		m.decoder = s.perceptron(decoderPrefix, m.decoderWidths())
	}
	if m.encoder == nil {
		m.layers = s.perceptron(networkPrefix, m.widths())
		return s.err
	}
	m.layers = s.under(networkPrefix)
	parameters := nn.Parameters(m.encoder)
	for _, p := range parameters {
		if a := m.layers[p.Name]; a.DType != p.Value.DType() || !slices.Equal(a.Shape, p.Value.Shape()) {
			return fmt.Errorf("the encoder's %s is %v%v, and the file's is %v", p.Name, p.Value.DType(), p.Value.Shape(), a.Spec)
		}
	}
	if len(parameters) != len(m.layers) {
		return fmt.Errorf("the encoder has %d parameters, and the file %d", len(parameters), len(m.layers))
	}
	return s.err
}

// under returns the arrays whose names have a prefix, without it.
func (s *stored) under(prefix string) map[string]tensor.Array {
	arrays := map[string]tensor.Array{}
	for name, a := range s.arrays {
		if name, ok := strings.CutPrefix(name, prefix); ok {
			arrays[name] = a
		}
	}
	return arrays
}

// perceptron returns the weights of one with some widths.
func (s *stored) perceptron(prefix string, widths []int) map[string]tensor.Array {
	weights := map[string]tensor.Array{}
	for layer, out := range widths[1:] {
		weight, bias := layerNames(layer)
		take[float32](s, prefix+weight, out, widths[layer])
		take[float32](s, prefix+bias, out)
		weights[weight], weights[bias] = s.arrays[prefix+weight], s.arrays[prefix+bias]
	}
	return weights
}

func (m *Model) restoreClassic(s *stored, version int) (err error) {
	axes := m.Components()
	m.embedding, m.anchors = take[float32](s, "embedding", tensor.Dynamic, axes), take[float32](s, "anchors", tensor.Dynamic, axes)
	n := len(m.embedding) / axes
	m.neighbors = &knn.Neighbors{Indices: take[int32](s, "neighbors", n, tensor.Dynamic)}
	m.neighbors.K = len(m.neighbors.Indices) / max(n, 1)
	m.neighbors.Distances = take[float32](s, "distances", n, m.neighbors.K)
	if version == 1 {
		m.extent = extentOf(m.anchors, axes)
	} else {
		m.isolated, m.extent = take[int32](s, "isolated", tensor.Dynamic), take[float32](s, "extent", 2, axes)
	}
	g := &Graph{Offsets: take[int32](s, "graph.offsets", n+1), Columns: take[int32](s, "graph.columns", tensor.Dynamic)}
	g.Weights, m.graph = take[float32](s, "graph.weights", len(g.Columns)), g
	if s.err != nil {
		return s.err
	}
	outside := func(j int32) bool { return j < 0 || int(j) >= n }
	if g.Offsets[0] != 0 || int(g.Offsets[n]) != len(g.Columns) || !slices.IsSorted(g.Offsets) ||
		slices.ContainsFunc(g.Columns, outside) || slices.ContainsFunc(m.neighbors.Indices, outside) || slices.ContainsFunc(m.isolated, outside) {
		return fmt.Errorf("the graph or the neighbours lead outside the %d rows", n)
	}
	if len(m.anchors) == axes || m.settings.FromGraph {
		return nil
	}
	m.index, err = knn.IndexFromArrays(s.under(indexPrefix))
	if err != nil {
		return err
	}
	m.rows = m.index.Rows()
	if m.rows.Rows()*axes != len(m.anchors) || m.rows.Columns() != m.Columns() || m.index.Metric() != m.Metric() {
		return fmt.Errorf("the index has %d×%d %v rows, and the model %d×%d %v", m.rows.Rows(), m.rows.Columns(), m.index.Metric(), len(m.anchors)/axes, m.Columns(), m.Metric())
	}
	m.neighbors.Exact, m.neighbors.Recall = m.index.Neighbors().Exact, m.index.Neighbors().Recall
	return nil
}
