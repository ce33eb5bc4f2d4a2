package hdbscan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// ErrFormat reports bytes that are no model, are damaged, or are of a later version.
var ErrFormat = errors.New("not a valid HDBSCAN model")

const (
	formatVersion = "1"
	versionKey    = "kiln.hdbscan"
	samplesKey    = "min_samples"
	labelsName    = "hdbscan.labels"
)

// vectors names the model's floats. The other arrays of a file are its labels, and its index's.
func (m *Model) vectors() map[string]*[]float32 {
	return map[string]*[]float32{
		"hdbscan.probabilities": &m.probabilities, "hdbscan.core": &m.core, "hdbscan.departures": &m.departures,
		"hdbscan.reaches": &m.reaches, "hdbscan.peaks": &m.peaks,
	}
}

// MarshalBinary returns the model, with its rows, as safetensors.
func (m *Model) MarshalBinary() ([]byte, error) {
	if m == nil || m.index == nil {
		return nil, named("MarshalBinary", errNotFitted)
	}
	arrays := m.index.Arrays()
	arrays[labelsName] = tensor.ArrayOf(m.labels, len(m.labels))
	for name, values := range m.vectors() {
		arrays[name] = tensor.ArrayOf(*values, len(*values))
	}
	var data bytes.Buffer
	err := safetensors.Write(&data, arrays, map[string]string{versionKey: formatVersion, samplesKey: strconv.Itoa(m.minSamples)})
	return data.Bytes(), named("MarshalBinary", err)
}

// UnmarshalBinary reads such bytes into a zero Model.
func (m *Model) UnmarshalBinary(data []byte) error {
	if m == nil || m.index != nil {
		return named("UnmarshalBinary", fmt.Errorf("want a zero Model to fill: %w", tensor.ErrArgument))
	}
	read, err := decode(slices.Clone(data))
	if err != nil {
		return named("UnmarshalBinary", fmt.Errorf("%w: %w", ErrFormat, err))
	}
	*m = *read
	return nil
}

func decode(data []byte) (*Model, error) {
	arrays, metadata, err := safetensors.Decode(data)
	if err != nil {
		return nil, err
	}
	if metadata[versionKey] != formatVersion {
		return nil, fmt.Errorf("got version %q, and this kiln reads version %s", metadata[versionKey], formatVersion)
	}
	m := &Model{labels: tensor.Elements[int32](arrays[labelsName])}
	for name, values := range m.vectors() {
		*values = tensor.Elements[float32](arrays[name])
	}
	m.index, err = knn.IndexFromArrays(arrays)
	if err != nil {
		return nil, err
	}
	n := m.index.Rows().Rows()
	m.minSamples, err = strconv.Atoi(metadata[samplesKey])
	switch {
	case err != nil || m.minSamples < 1 || m.minSamples > n:
		return nil, fmt.Errorf("got min samples of %q for %d rows", metadata[samplesKey], n)
	case len(m.labels) != n || len(m.probabilities) != n || len(m.core) != n || len(m.departures) != n || len(m.peaks) != len(m.reaches):
		return nil, fmt.Errorf("an array does not match the %d rows", n)
	case slices.Min(m.labels) < Noise || int(slices.Max(m.labels)) >= m.Clusters():
		return nil, fmt.Errorf("a label is outside the %d clusters", m.Clusters())
	}
	return m, nil
}
