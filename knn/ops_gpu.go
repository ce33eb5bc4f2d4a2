package knn

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/knn/internal/gpu"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

type (
	buffer     = tensor.Buffer
	gpuLists   = gpu.Lists[buffer, int]
	candidates = gpu.Candidates[buffer, int]
)

// rowsOnGPU returns an input as the metric's kernels take it.
func rowsOnGPU(c *tensor.GPUCall, input int) buffer {
	x, m := c.In[input], metricOf(c.Attrs)
	if !m.Angular() {
		return x
	}
	n, columns := x.Shape[0], x.Shape[1]
	unit := c.Scratch(tensor.Float32, n, ints.RoundUp(columns+1, 4))
	c.Launch(gpu.Normalize, ints.CeilDiv(n, prim.Subgroups), unit, x, n, columns, unit.Shape[1], m.Kind == nearest.Correlation)
	return unit
}

func nearestOnGPU(c *tensor.GPUCall) error {
	rows, queries, metric := rowsOnGPU(c, 0), rowsOnGPU(c, 1), metricOf(c.Attrs)
	n, m, columns := rows.Shape[0], queries.Shape[0], c.In[0].Shape[1]
	out := gpuLists{Indices: c.Out[0], Distances: c.Out[1], K: c.Attrs.Int("k"), Self: c.Attrs.Int("self")}
	if out.Self < 0 {
		out.Self = n
	}
	class := fmt.Sprintf("tiles=%d columns=%d", prim.SizeClass(tiles(m)*tiles(n)/64), prim.SizeClass(columns))
	var screens []gpu.Screen
	for _, s := range gpu.Screens {
		if canScreen(metric, n, columns, out.K) && (s.Width == 0 || s.Width == encodedWidth(rows)) && len(screens) < 2 && c.CanLaunch(s.Kernel) {
			screens = append(screens, s)
		}
	}
	if chosen := c.Choose(class, append(screenKernels(screens), gpu.Families[metric.Kind].Nearest)...); chosen < len(screens) {
		newScreen(c, screens[chosen], out, rows, queries).search()
	} else {
		measureAll(c, out, rows, queries)
	}
	return nil
}

func screenKernels(screens []gpu.Screen) (kernels []*kernel.Kernel) {
	for _, s := range screens {
		kernels = append(kernels, s.Kernel)
	}
	return kernels
}

// measureAll cuts the rows into spans: enough to fill the device, and short enough
// that no workgroup runs for long, as far as there is room for each span's lists.
func measureAll(c *tensor.GPUCall, out gpuLists, rows, queries buffer) {
	const fewestTiles, mostValues, mostEntries = 4, 1 << 22, 1 << 24
	n, m, k, metric := rows.Shape[0], queries.Shape[0], out.K, metricOf(c.Attrs)
	wanted := max(1, 8*c.Width()/tiles(m), min(rows.Len()/mostValues+1, mostEntries/(m*k)))
	span := gpu.Side * max(fewestTiles, tiles(4*min(k, n/4)), (tiles(n)-1)/wanted+1)
	spans, indices, distances := (n-1)/span+1, out.Indices, out.Distances
	if spans > 1 {
		indices, distances = c.Scratch(tensor.Int32, spans, m, k), c.Scratch(tensor.Float32, spans, m, k)
	}
	c.Launch(gpu.Families[metric.Kind].Nearest, spans*tiles(m), indices, distances, queries, rows, m, n, rows.Shape[1], power(metric), k, span, out.Self)
	if spans > 1 {
		c.LaunchThreads(gpu.Merge, indices.Len(), out.Indices, out.Distances, indices, distances, m, k, spans)
	}
}

// canScreen reports whether matrix hardware can speed up a search.
func canScreen(m nearest.Metric, n, columns, k int) bool {
	padded := int64(n+gpu.ScreenSide) * int64(columns+2*gpu.ScreenDepth)
	return (m.Kind == nearest.Euclidean || m.Angular()) && columns >= 8 && columns <= 1<<16 &&
		k < gpu.MaxCandidates/4 && n >= max(512, 8*k) && padded <= math.MaxInt32
}

// screen is an exact search on matrix hardware. Each round screens some times more rows than all before
// it, so it finds about that many times k candidates. Only those that outlast the last are measured.
type screen struct {
	c             *tensor.GPUCall
	kernel        gpu.Screen
	out           gpuLists
	rows, queries buffer
	order         gpu.Shuffled[int]
	columns       int

	encodedRows, encodedQueries gpu.Encoded[buffer]
}

func newScreen(c *tensor.GPUCall, k gpu.Screen, out gpuLists, rows, queries buffer) *screen {
	s := &screen{c: c, kernel: k, out: out, rows: rows, queries: queries, order: shuffled(rows.Shape[0]), columns: rows.Shape[1]}
	frame := c.Scratch(tensor.Float32, s.columns+1)
	c.Launch(gpu.Frame, 1, gpu.FrameArgs[buffer, int]{Frame: frame, Rows: rows, Order: s.order, Columns: s.columns})
	s.encodedRows = s.encode(rows, frame, s.order)
	s.encodedQueries = s.encode(queries, frame, gpu.Shuffled[int]{N: queries.Shape[0], Stride: 1})
	return s
}

// shuffled steps by the golden ratio, so that any run of positions is spread evenly.
func shuffled(n int) gpu.Shuffled[int] {
	stride := int(float64(n) / math.Phi)
	for new(big.Int).GCD(nil, nil, big.NewInt(int64(stride)), big.NewInt(int64(n))).Int64() != 1 {
		stride++
	}
	return gpu.Shuffled[int]{N: n, Stride: stride}
}

func encodedWidth(rows buffer) int { return ints.RoundUp(rows.Shape[1], gpu.ScreenDepth) }

func (s *screen) encode(x, frame buffer, order gpu.Shuffled[int]) gpu.Encoded[buffer] {
	padded := ints.RoundUp(order.N, gpu.ScreenSide)
	out := gpu.Encoded[buffer]{Codes: s.c.Scratch(tensor.Float16, padded, encodedWidth(s.rows)), Bounds: s.c.Scratch(tensor.Float32, padded, 2)}
	s.c.LaunchThreads(gpu.Encode, padded*gpu.EncodeThreads, gpu.EncodeArgs[buffer, int, float64]{
		Out: out, Rows: x, Frame: frame, Order: order, Columns: s.columns, Width: encodedWidth(s.rows), SumError: gpu.SumError(s.columns),
	})
	return out
}

// rounds returns the tile at which each round ends, and the room that a query's candidates need.
func (s *screen) rounds() (ends []int, capacity int) {
	const mostGrowth = 4
	room := 2 * (s.out.K + 16) // for each time that the rows grow
	growth := max(2, min(gpu.MaxCandidates/room, mostGrowth))
	capacity = min(max(growth*room, gpu.MaxCandidates/2), gpu.MaxCandidates)
	first := ints.CeilDiv(s.out.K+1, s.kernel.Cols)
	ends = []int{ints.CeilDiv(s.order.N, s.kernel.Cols)}
	for ends[0] > first {
		ends = slices.Insert(ends, 0, max(first, ints.CeilDiv(ends[0], growth)))
	}
	return ends, capacity
}

func (s *screen) search() {
	const batch = 1 << 14
	c, m := s.c, s.queries.Shape[0]
	ends, capacity := s.rounds()
	size := ints.RoundUp(min(m, batch), gpu.ScreenSide)
	found := candidates{
		Entries: c.Scratch(tensor.Uint32, size, capacity, 2), Counts: c.Scratch(tensor.Uint32, size), Thresholds: c.Scratch(tensor.Float32, size),
		Capacity: capacity,
	}
	unproven, tally := c.Scratch(tensor.Uint32, m), c.Scratch(tensor.Uint32, 1)
	c.Launch(prim.Fill, 1, tally, 1, 0, 0)
	for ; found.First < m; found.First += batch {
		queries := min(batch, m-found.First)
		s.collect(found, queries, ends)
		c.Launch(gpu.Rerank[min(metricOf(c.Attrs).Kind, nearest.Cosine)], queries, gpu.RerankArgs[buffer, int]{
			Out: s.out, Found: found, Queries: s.queries, Rows: s.rows, Unproven: unproven, Tally: tally, Order: s.order, Columns: s.columns,
		})
	}
	if count := tensor.Elements[uint32](c.Download(tally))[0]; count > 0 {
		s.measureAgain(unproven, int(count))
	}
}

// collect leaves a batch of queries with the candidates that could be among their nearest.
func (s *screen) collect(found candidates, queries int, ends []int) {
	c, down, from := s.c, ints.CeilDiv(queries, s.kernel.Rows), 0
	c.LaunchThreads(gpu.Begin, queries, found.Counts, found.Thresholds, queries)
	for _, to := range ends {
		span := s.span(down, to-from)
		c.Launch(s.kernel.Kernel, down*ints.CeilDiv(to-from, span), gpu.ScreenArgs[buffer, int]{
			Found: found, Rows: s.encodedRows, Queries: s.encodedQueries.Codes, Width: encodedWidth(s.rows), Down: down, From: from, To: to, Span: span,
		})
		c.Launch(gpu.Prune, queries, gpu.PruneArgs[buffer, int, float64]{
			Found: found, RowBounds: s.encodedRows.Bounds, QueryBounds: s.encodedQueries.Bounds, K: s.withSelf(), Tolerance: gpu.Tolerance(s.columns),
		})
		from = to
	}
}

// span returns the tiles of rows for a workgroup that end a round soonest, as whole waves of workgroups take it.
func (s *screen) span(down, tiles int) (best int) {
	const startSlices, mostWaves = 8, 8 // a workgroup's start costs as much as so many slices
	slices, wave, least := encodedWidth(s.rows)/gpu.ScreenDepth, s.c.Width()*s.kernel.Occupancy, math.MaxInt
	longest := max(1, 64/slices) // which keeps a launch's parts short on a small GPU
	if s.kernel.Warpgroups {
		longest *= 32
	}
	fewest := ints.CeilDiv(down*ints.CeilDiv(tiles, longest), wave)
	for waves := fewest; waves < fewest+mostWaves; waves++ {
		span := ints.CeilDiv(tiles, max(1, waves*wave/down))
		if cost := ints.CeilDiv(down*ints.CeilDiv(tiles, span), wave) * (span*slices + startSlices); cost < least {
			best, least = span, cost
		}
	}
	return best
}

// withSelf returns the length of a list that has not left out a query's own row.
func (s *screen) withSelf() int {
	if s.out.Self < s.order.N {
		return s.out.K + 1
	}
	return s.out.K
}

// measureAgain measures every row for the queries that had too many candidates, as where float16 cannot tell them apart.
func (s *screen) measureAgain(unproven buffer, m int) {
	c, k := s.c, s.withSelf()
	queries := c.Scratch(tensor.Float32, m, s.columns)
	c.LaunchThreads(gpu.GatherRows, queries.Len(), queries, s.queries, unproven, queries.Len(), s.columns)
	found := gpuLists{Indices: c.Scratch(tensor.Int32, m, k), Distances: c.Scratch(tensor.Float32, m, k), K: k, Self: s.order.N}
	measureAll(c, found, s.rows, queries)
	c.LaunchThreads(gpu.ScatterLists, m, gpu.ScatterArgs[buffer, int]{Out: s.out, Indices: found.Indices, Distances: found.Distances, Queries: unproven, N: m, Length: k})
}

func tiles(n int) int { return ints.CeilDiv(n, gpu.Side) }

// power returns Minkowski's, lowered to where float32 cannot tell it from a greater one.
func power(m nearest.Metric) float64 { return min(m.P, 1e12) }

func kernelsOf(pick func(gpu.Family) *kernel.Kernel) []*kernel.Kernel {
	list := []*kernel.Kernel{gpu.CheckFinite, gpu.Normalize}
	for kind := range nearest.Precomputed {
		if k := pick(gpu.Families[kind]); !slices.Contains(list, k) {
			list = append(list, k)
		}
	}
	return list
}
