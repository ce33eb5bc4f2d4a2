package knn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/tensor"
)

// liveVersion is that of a file that only a [LiveIndex] can open.
const liveVersion = 3

// liveHeader is the JSON in such a file's array "header".
type liveHeader struct {
	header
	K      int       `json:"k"`
	NextID uint64    `json:"next_id,string"`
	Radii  []float64 `json:"radii"` // of each segment
}

func segmentPrefix(at int) string { return fmt.Sprintf("segment.%d.", at) }

// Save writes the index as a safetensors file, which appears whole or not at all. If rows have been removed it first
// builds their segments afresh, so that the file holds nothing of them. An index that an [Index] could be is written as one.
// It takes the options of [LiveIndex.Add].
func (x *LiveIndex) Save(ctx context.Context, path string, options ...Option) error {
	return named("LiveIndex.Save", atomicfile.Write(path, func(w io.Writer) error { return x.write(ctx, w, options) }))
}

// MarshalBinary returns the bytes that [LiveIndex.Save] writes.
func (x *LiveIndex) MarshalBinary() ([]byte, error) {
	var data bytes.Buffer
	err := x.write(context.Background(), &data, nil)
	return data.Bytes(), named("LiveIndex.MarshalBinary", err)
}

func (x *LiveIndex) write(ctx context.Context, w io.Writer, options []Option) error {
	return x.change(ctx, options, func(c config, s *liveState) error {
		if first := slices.IndexFunc(s.segments, func(g *segment) bool { return g.live < len(g.ids) }); first >= 0 {
			if err := x.absorb(ctx, c, s, first, batch{}); err != nil {
				return err
			}
		}
		return safetensors.Write(w, x.arrays(*s), nil)
	})
}

func (x *LiveIndex) arrays(s liveState) map[string]tensor.Array {
	c := x.config
	h := liveHeader{K: x.k, NextID: s.nextID, Radii: []float64{}, header: header{
		Version: liveVersion, Metric: c.metric.String(), Columns: x.Columns(), Sparse: x.form.IsSparse(),
		Seed: c.seed, Effort: c.effort, Approximate: c.method == approximate, AlwaysExact: c.method == exact,
	}}
	if g := s.whole(); g != nil && g.radius == 0 && g.index.neighbors.K == x.k && s.nextID == uint64(g.live) && slices.IsSorted(g.ids) {
		return g.index.arrays(h.AlwaysExact)
	}
	arrays := map[string]tensor.Array{}
	for at, g := range s.segments {
		for name, a := range g.index.Arrays() {
			arrays[segmentPrefix(at)+name] = a
		}
		arrays[segmentPrefix(at)+"ids"], h.Radii = tensor.ArrayOf(g.ids, len(g.ids)), append(h.Radii, g.radius)
	}
	text, _ := json.Marshal(h) // the numbers are finite
	arrays["header"] = tensor.ArrayOf(text, len(text))
	return arrays
}

// LoadLiveIndex reads a file that [LiveIndex.Save] or [Index.Save] wrote. The ids of the latter are its rows' numbers.
func LoadLiveIndex(path string) (*LiveIndex, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, named("LoadLiveIndex", err)
	}
	x := new(LiveIndex)
	if err := x.decode(data); err != nil {
		return nil, named("LoadLiveIndex: "+path, err)
	}
	return x, nil
}

// MapLiveIndex is [LoadLiveIndex] that leaves the rows in the file, so that processes share them and the system may page
// them out. It reads them once, to check them. The index can change, and the file does not.
//
// Until [LiveIndex.Close], the file may be replaced, as Save does. Once it has been written into, calls
// fail, and to truncate it during one may crash the program.
func MapLiveIndex(path string) (*LiveIndex, error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, named("MapLiveIndex", fileError(err))
	}
	x, arrays := &LiveIndex{file: file}, map[string]tensor.Array{}
	for _, name := range file.Names() {
		if err == nil {
			arrays[name], err = file.View(name)
		}
	}
	if err == nil {
		err = x.restore(arrays)
	}
	if err != nil {
		_ = file.Close()
		return nil, named("MapLiveIndex: "+path, fmt.Errorf("%w: %w", err, ErrFormat))
	}
	return x, nil
}

// fileError marks an error as one of the format, unless the file could not be opened.
func fileError(err error) error {
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return err
	}
	return fmt.Errorf("%w: %w", err, ErrFormat)
}

// UnmarshalBinary is [LoadLiveIndex] from bytes, into a zero LiveIndex.
func (x *LiveIndex) UnmarshalBinary(data []byte) error {
	if x == nil || x.form != nil {
		return named("LiveIndex.UnmarshalBinary", fmt.Errorf("want a zero LiveIndex to fill: %w", tensor.ErrArgument))
	}
	return named("LiveIndex.UnmarshalBinary", x.decode(slices.Clone(data)))
}

func (x *LiveIndex) decode(data []byte) error {
	arrays, _, err := safetensors.Decode(data)
	if err == nil {
		err = x.restore(arrays)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", err, ErrFormat)
	}
	return nil
}

// restore fills the index, or leaves it as it was.
func (x *LiveIndex) restore(arrays map[string]tensor.Array) error {
	var h liveHeader
	if err := readHeader(arrays, &h); err != nil {
		return err
	}
	if h.Version != liveVersion {
		return x.adopt(arrays, h.header)
	}
	c, err := h.config()
	if err = cmp.Or(err, checkK(1, h.K)); err != nil {
		return err
	}
	form, err := Dense(nil, h.Columns)
	if h.Sparse {
		form, err = CSR([]int{0}, nil, nil, h.Columns)
	}
	if err != nil {
		return err
	}
	var s liveState
	for at, radius := range h.Radii {
		g, err := storedSegment(arrays, segmentPrefix(at), radius, c.metric, form)
		if err == nil {
			_, err = s.issue(g.ids, g.index.rows.Rows())
		}
		if err != nil {
			return fmt.Errorf("segment %d: %w", at, err)
		}
		s.segments = append(s.segments, g)
	}
	s.nextID = max(s.nextID, min(h.NextID, math.MaxInt64+1))
	x.config, x.k, x.form, x.state = c, h.K, form, s
	return nil
}

// config returns the settings of a live index, with the method that it was asked for.
func (h header) config() (config, error) {
	metric, err := parseMetric(h.Metric)
	if err != nil {
		return config{}, err
	}
	c := config{metric: metric, seed: h.Seed, effort: h.Effort}
	if h.AlwaysExact {
		c.method = exact
	} else if h.Approximate {
		c.method = approximate
	}
	return c.with(nil)
}

// adopt takes the arrays of an [Index].
func (x *LiveIndex) adopt(arrays map[string]tensor.Array, h header) error {
	index, err := indexFromArrays(arrays, false)
	if err != nil {
		return err
	}
	c, err := h.config()
	if err != nil {
		return err
	}
	var s liveState
	ids, err := s.issue(nil, index.rows.Rows())
	if err != nil {
		return err
	}
	s.segments = []*segment{segmentOf(index, ids, 0)}
	x.config, x.k, x.form, x.state = c, index.neighbors.K, formOf(index.rows), s
	return nil
}

func storedSegment(all map[string]tensor.Array, prefix string, radius float64, metric Metric, form *Matrix) (*segment, error) {
	arrays := map[string]tensor.Array{}
	for name, a := range all {
		if name, ok := strings.CutPrefix(name, prefix); ok {
			arrays[name] = a
		}
	}
	index, err := indexFromArrays(arrays, true)
	ids := stored[int64](arrays, "ids", tensor.Int64, 1, &err)
	if err != nil {
		return nil, err
	}
	columns, isLifted := form.Columns(), metric == InnerProduct
	if isLifted {
		metric, columns = Euclidean, columns+1
	}
	if rows := index.rows; len(ids) == 0 || index.Metric() != metric || rows.Columns() != columns || rows.IsSparse() != form.IsSparse() || isLifted != (radius > 0) {
		return nil, fmt.Errorf("got %d ids for %v rows of %d columns, which are not the index's", len(ids), index.Metric(), rows.Columns())
	}
	return segmentOf(index, slices.Clone(ids), radius), checkRadius(radius)
}
