package knn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/tensor"
)

const formatVersion = 2

// header is the JSON in a stored index's array "header".
type header struct {
	Version int     `json:"version"`
	Metric  string  `json:"metric"`
	Columns int     `json:"columns"`
	Sparse  bool    `json:"sparse"`
	Exact   bool    `json:"exact"`
	Seed    uint64  `json:"seed,string"`
	Effort  float64 `json:"effort"`
	// Version 1 has neither of these.
	Approximate bool    `json:"approximate"` // whether queries are so whatever their recall
	Recall      float64 `json:"recall"`
	AlwaysExact bool    `json:"always_exact,omitempty"` // whether a live index stays so at any size
}

// Arrays returns the whole index, rows included, as named arrays for a file that
// holds other things too. They share the index's memory, and must not be changed.
func (x *Index) Arrays() map[string]tensor.Array { return x.arrays(false) }

func (x *Index) arrays(alwaysExact bool) map[string]tensor.Array {
	r, g, c := &x.rows.rows, x.neighbors, x.config
	recall := g.Recall
	if !(recall >= 0 && recall <= 1) {
		recall = 0
	}
	text, _ := json.Marshal(header{formatVersion, c.metric.String(), r.Columns, r.Sparse(), x.IsExact(), c.seed, c.effort, c.method == approximate, recall, alwaysExact}) // the numbers are finite
	arrays := map[string]tensor.Array{
		"header":    tensor.ArrayOf(text, len(text)),
		"neighbors": tensor.ArrayOf(g.Indices, r.N, g.K),
		"distances": tensor.ArrayOf(g.Distances, r.N, g.K),
	}
	shape := []int{r.N, r.Columns}
	if r.Sparse() {
		shape = []int{len(r.Values)}
	}
	arrays["values"] = tensor.ArrayOf(r.Values, shape...)
	if r.Wide != nil {
		arrays["values"] = tensor.ArrayOf(r.Wide, shape...)
	}
	if !r.Sparse() {
		return arrays
	}
	offsets := make([]int64, len(r.Offsets))
	for i, at := range r.Offsets {
		offsets[i] = int64(at)
	}
	arrays["offsets"] = tensor.ArrayOf(offsets, len(offsets))
	arrays["indices"] = tensor.ArrayOf(r.Indices, len(r.Indices))
	return arrays
}

// IndexFromArrays is the reverse of [Index.Arrays]. It checks the arrays, shares
// their memory, and ignores any with other names.
func IndexFromArrays(arrays map[string]tensor.Array) (*Index, error) {
	x, err := indexFromArrays(arrays, false)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrFormat)
	}
	return x, nil
}

func readHeader(arrays map[string]tensor.Array, h any) (err error) {
	if text := stored[uint8](arrays, "header", tensor.Uint8, 1, &err); err == nil {
		err = json.Unmarshal(text, h)
	}
	return err
}

// indexFromArrays also reads a segment, which may have no graph.
func indexFromArrays(arrays map[string]tensor.Array, isSegment bool) (*Index, error) {
	var h header
	switch err := readHeader(arrays, &h); {
	case err != nil:
		return nil, err
	case h.Version == liveVersion:
		return nil, fmt.Errorf("got version %d, which has ids: open it as a LiveIndex", h.Version)
	case h.Version < 1 || h.Version > formatVersion:
		return nil, fmt.Errorf("got version %d, and this kiln reads up to version %d", h.Version, liveVersion)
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
	method := func(c *config) { c.method = checked }
	if h.Exact {
		method = Exact()
	} else if h.Approximate {
		method = Approximate()
	}
	g.Exact, g.Recall = h.Exact && h.Recall == 1, h.Recall
	options := []Option{WithMetric(metric), WithSeed(h.Seed), WithEffort(h.Effort), method}
	if !isSegment || g.K > 0 || metric == Precomputed {
		return indexFromNeighbors(rows, g, options)
	}
	c, err := configure(append(options, Exact()))
	return new(Index).assemble(c, rows, g), cmp.Or(err, metric.checkDomain(rows))
}

func storedRows(arrays map[string]tensor.Array, h header) (*Matrix, error) {
	if arrays["values"].DType == tensor.Float64 {
		return storedMatrix(arrays, h, tensor.Float64, Dense64, CSR64)
	}
	return storedMatrix(arrays, h, tensor.Float32, Dense, CSR)
}

func storedMatrix[T float32 | float64](arrays map[string]tensor.Array, h header, dtype tensor.DType,
	dense func([]T, int) (*Matrix, error), sparse func([]int, []int32, []T, int) (*Matrix, error),
) (_ *Matrix, err error) {
	if !h.Sparse {
		values := stored[T](arrays, "values", dtype, 2, &err)
		if err != nil {
			return nil, err
		}
		return dense(values, h.Columns)
	}
	wide := stored[int64](arrays, "offsets", tensor.Int64, 1, &err)
	indices := stored[int32](arrays, "indices", tensor.Int32, 1, &err)
	values := stored[T](arrays, "values", dtype, 1, &err)
	if err != nil {
		return nil, err
	}
	offsets := make([]int, len(wide))
	for i, at := range wide {
		offsets[i] = int(max(-1, min(at, math.MaxInt)))
	}
	return sparse(offsets, indices, values, h.Columns)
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

// Save writes the index, with its rows, as a safetensors file, which appears whole or not at all.
func (x *Index) Save(path string) error {
	return named("Index.Save", atomicfile.Write(path, x.write))
}

// LoadIndex reads a file that [Index.Save] wrote. The index answers queries as the
// saved one did, on the default session unless they name another.
func LoadIndex(path string) (*Index, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, named("LoadIndex", err)
	}
	x, err := decodeIndex(data)
	return x, named("LoadIndex: "+path, err)
}

// MarshalBinary returns the bytes that [Index.Save] writes.
func (x *Index) MarshalBinary() ([]byte, error) {
	var data bytes.Buffer
	err := x.write(&data)
	return data.Bytes(), named("Index.MarshalBinary", err)
}

// UnmarshalBinary is [LoadIndex] from bytes, into a zero Index.
func (x *Index) UnmarshalBinary(data []byte) error {
	if x == nil || x.rows != nil {
		return named("Index.UnmarshalBinary", fmt.Errorf("want a zero Index to fill: %w", tensor.ErrArgument))
	}
	read, err := decodeIndex(slices.Clone(data))
	if err == nil {
		x.assemble(read.config, read.rows, read.neighbors)
	}
	return named("Index.UnmarshalBinary", err)
}

func (x *Index) write(w io.Writer) error {
	if x == nil || x.rows == nil {
		return fmt.Errorf("the index is empty: %w", tensor.ErrArgument)
	}
	return safetensors.Write(w, x.Arrays(), nil)
}

func decodeIndex(data []byte) (*Index, error) {
	arrays, _, err := safetensors.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrFormat)
	}
	return IndexFromArrays(arrays)
}
