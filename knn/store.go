package knn

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
)

const formatVersion = 1

// header is the JSON in a stored index's array "header".
type header struct {
	Version int     `json:"version"`
	Metric  string  `json:"metric"`
	Columns int     `json:"columns"`
	Sparse  bool    `json:"sparse"`
	Exact   bool    `json:"exact"`
	Seed    uint64  `json:"seed,string"`
	Effort  float64 `json:"effort"`
}

// Arrays returns the whole index, rows included, as named arrays for a file that
// holds other things too. They share the index's memory, and must not be changed.
func (x *Index) Arrays() map[string]tensor.Array {
	r, g, c := &x.rows.rows, x.neighbors, x.config
	text, _ := json.Marshal(header{formatVersion, c.metric.String(), r.Columns, r.Sparse(), x.IsExact(), c.seed, c.effort}) // the effort is finite
	arrays := map[string]tensor.Array{
		"header":    tensor.ArrayOf(text, len(text)),
		"neighbors": tensor.ArrayOf(g.Indices, r.N, g.K),
		"distances": tensor.ArrayOf(g.Distances, r.N, g.K),
	}
	if !r.Sparse() {
		arrays["values"] = tensor.ArrayOf(r.Values, r.N, r.Columns)
		return arrays
	}
	offsets := make([]int64, len(r.Offsets))
	for i, at := range r.Offsets {
		offsets[i] = int64(at)
	}
	arrays["offsets"] = tensor.ArrayOf(offsets, len(offsets))
	arrays["indices"] = tensor.ArrayOf(r.Indices, len(r.Indices))
	arrays["values"] = tensor.ArrayOf(r.Values, len(r.Values))
	return arrays
}

// IndexFromArrays is the reverse of [Index.Arrays]. It checks the arrays, shares
// their memory, and ignores any with other names.
func IndexFromArrays(arrays map[string]tensor.Array) (*Index, error) {
	x, err := indexFromArrays(arrays)
	return x, named("IndexFromArrays", err)
}

func indexFromArrays(arrays map[string]tensor.Array) (x *Index, err error) {
	defer func() {
		if err != nil {
			x, err = nil, fmt.Errorf("%w: %w", err, ErrFormat)
		}
	}()
	var h header
	if text := stored[uint8](arrays, "header", tensor.Uint8, 1, &err); err == nil {
		err = json.Unmarshal(text, &h)
	}
	if err != nil {
		return nil, err
	}
	if h.Version != formatVersion {
		return nil, fmt.Errorf("got version %d, want %d", h.Version, formatVersion)
	}
	metric, err := parseMetric(h.Metric)
	g := &Neighbors{
		Indices:   stored[int32](arrays, "neighbors", tensor.Int32, 2, &err),
		Distances: stored[float32](arrays, "distances", tensor.Float32, 2, &err),
	}
	if err != nil {
		return nil, err
	}
	g.K = arrays["neighbors"].Shape[1]
	rows, err := storedRows(arrays, h)
	if err != nil {
		return nil, err
	}
	method := Approximate()
	if h.Exact {
		method = Exact()
	}
	return indexFromNeighbors(rows, g, []Option{WithMetric(metric), WithSeed(h.Seed), WithEffort(h.Effort), method})
}

func storedRows(arrays map[string]tensor.Array, h header) (_ *Matrix, err error) {
	if !h.Sparse {
		values := stored[float32](arrays, "values", tensor.Float32, 2, &err)
		if err != nil {
			return nil, err
		}
		return Dense(values, h.Columns)
	}
	wide := stored[int64](arrays, "offsets", tensor.Int64, 1, &err)
	indices := stored[int32](arrays, "indices", tensor.Int32, 1, &err)
	values := stored[float32](arrays, "values", tensor.Float32, 1, &err)
	if err != nil {
		return nil, err
	}
	offsets := make([]int, len(wide))
	for i, at := range wide {
		offsets[i] = int(max(-1, min(at, math.MaxInt)))
	}
	return CSR(offsets, indices, values, h.Columns)
}

// stored returns an array's elements. It sets *err if the array is not as
// described, and does nothing if *err is already set.
func stored[T tensor.Element](arrays map[string]tensor.Array, name string, dtype tensor.DType, rank int, err *error) []T {
	a := arrays[name]
	if *err == nil && (a.DType != dtype || len(a.Shape) != rank || a.Check() != nil) {
		*err = fmt.Errorf("there is no array %q of %v with %d axes", name, dtype, rank)
	}
	if *err != nil {
		return nil
	}
	return tensor.Elements[T](a)
}

// WriteTo writes [Index.Arrays] in the safetensors format.
func (x *Index) WriteTo(w io.Writer) (int64, error) {
	counted := &countingWriter{w: w}
	err := safetensors.Write(counted, x.Arrays(), nil)
	return counted.n, named("Index.WriteTo", err)
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}

// Save is [Index.WriteTo] to a file, which appears whole or not at all.
func (x *Index) Save(path string) error {
	return named("Index.Save", safetensors.WriteFile(path, x.Arrays(), nil))
}

// ReadIndex reads what [Index.WriteTo] wrote, up to the end of r. The index answers
// queries as the written one did, on the default session unless they name another.
func ReadIndex(r io.Reader) (*Index, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, named("ReadIndex", err)
	}
	x, err := decodeIndex(data)
	return x, named("ReadIndex", err)
}

// LoadIndex is [ReadIndex] from a file.
func LoadIndex(path string) (*Index, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, named("LoadIndex", err)
	}
	x, err := decodeIndex(data)
	return x, named("LoadIndex: "+path, err)
}

func decodeIndex(data []byte) (*Index, error) {
	arrays, _, err := safetensors.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrFormat)
	}
	return indexFromArrays(arrays)
}
