package knn

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/knn/internal/gpu"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Distances returns the distance from each row of x to each row of y. It is the
// op knn.distances, which has no gradient.
//
// Shapes: x is [m, c], y is [n, c] and the result is [m, n], all Float32. c is at
// least 1. A value that is not finite is an error, which a GPU waits for the first
// time that it sees a tensor. So are [Precomputed] and the metrics that only the CPU has.
func Distances(s *tensor.Session, x, y *tensor.Tensor, m Metric) *tensor.Tensor {
	return s.Apply(distancesOp, tensor.Attrs{"metric": m.String()}, x, y)
}

// Nearest is [Search] on tensors, or with nil queries an exact [Graph]. It is the
// op knn.nearest, which never stores the matrix of distances, and has no gradient.
//
// Shapes: rows is [n, c] and queries is [m, c], as for [Distances]. indices is
// Int32 and distances is Float32, both [m, k].
func Nearest(s *tensor.Session, rows, queries *tensor.Tensor, k int, m Metric) (indices, distances *tensor.Tensor) {
	attrs := tensor.Attrs{"k": k, "metric": m.String()}
	if queries == nil {
		queries, attrs["self"] = rows, 0
	}
	out, err := s.Run(nearestOp, attrs, rows, queries)
	if err != nil {
		return tensor.Failed(err), tensor.Failed(err)
	}
	return out[0], out[1]
}

var metricAttr = tensor.Attr{Name: "metric", Default: Euclidean.String()}

var distancesOp = tensor.MustRegister(&tensor.Op{
	Name: "knn.distances", Doc: "the distance from each row of x to each row of y",
	Inputs: []string{"x", "y"}, Outputs: []string{"distances"}, Attrs: []tensor.Attr{metricAttr},
	Shape: func(p *tensor.Plan) error {
		if err := wantRows(p, 2); err != nil {
			return err
		}
		p.Output(tensor.Float32, p.In[0].Shape[0], p.In[1].Shape[0])
		return nil
	},
	Reference: func(c *tensor.Call) error {
		out := tensor.Elements[float64](c.Out[0])
		eachDefined(c, 0, 1, func(i int, distances []float64) { copy(out[i*len(distances):], distances) })
		return nil
	},
	Bound: distanceBound, FusesChecks: true,
	CPU: func(c *tensor.Call) error {
		x, y, err := rowsOnCPU(c)
		if err != nil {
			return err
		}
		return nearest.Pairwise(newJob(c), metricOf(c.Attrs), tensor.Elements[float32](c.Out[0]), x, y)
	},
	GPU: func(c *tensor.GPUCall) error {
		x, y := rowsOnGPU(c, 0), rowsOnGPU(c, 1)
		m, n, metric := x.Shape[0], y.Shape[0], metricOf(c.Attrs)
		c.Launch(gpu.Families[metric.Kind].Distances, tiles(m)*tiles(n), c.Out[0], x, y, m, n, x.Shape[1], power(metric))
		return nil
	},
	Kernels: kernelsOf(func(f gpu.Family) *kernel.Kernel { return f.Distances }),
	Cases:   distancesCases,
})

var nearestOp = tensor.MustRegister(&tensor.Op{
	Name: "knn.nearest", Doc: "the k nearest rows to each query; if self is not -1, query i leaves out row self + i",
	Inputs: []string{"rows", "queries"}, Outputs: []string{"indices", "distances"},
	Attrs: []tensor.Attr{metricAttr, {Name: "k", Default: 0, Required: true}, {Name: "self", Default: -1}},
	Shape: func(p *tensor.Plan) error {
		if err := wantRows(p, 2); err != nil {
			return err
		}
		n, m, k, self := p.In[0].Shape[0], p.In[1].Shape[0], p.Attrs.Int("k"), p.Attrs.Int("self")
		switch {
		case self < -1 || self >= 0 && self > n-m:
			return fmt.Errorf("self: got %d, want -1 or a row where %d queries fit among %d rows: %w", self, m, n, tensor.ErrArgument)
		case k > n || k == n && self >= 0:
			return fmt.Errorf("rows: got %d, and k = %d: %w", n, k, ErrTooFewRows)
		}
		p.Output(tensor.Int32, m, k)
		p.Output(tensor.Float32, m, k)
		return checkK(m, k)
	},
	Reference: func(c *tensor.Call) error {
		k, self := c.Attrs.Int("k"), c.Attrs.Int("self")
		eachDefined(c, 1, 0, func(i int, distances []float64) {
			if self >= 0 {
				distances[self+i] = math.Inf(1)
			}
			for rank, j := range ascending(distances)[:k] {
				tensor.Elements[int32](c.Out[0])[i*k+rank], tensor.Elements[float64](c.Out[1])[i*k+rank] = int32(j), distances[j]
			}
		})
		return nil
	},
	Bound: distanceBound, CPU: nearestOnCPU, FusesChecks: true, GPU: nearestOnGPU, HasVariants: true,
	Kernels: append(append(kernelsOf(func(f gpu.Family) *kernel.Kernel { return f.Nearest }), screenKernels(gpu.Screens)...), gpu.Merge, prim.Fill,
		gpu.Frame, gpu.Encode, gpu.Begin, gpu.Prune, gpu.Rerank[nearest.Euclidean], gpu.Rerank[nearest.Cosine], gpu.GatherRows, gpu.ScatterLists),
	Cases: nearestCases,
})

// wantRows checks the metric, and that so many of the first inputs are rows of one length.
func wantRows(p *tensor.Plan, inputs int) error {
	m, err := parseMetric(p.Attrs.Text("metric"))
	if err := cmp.Or(err, p.Want(0, tensor.Float32, tensor.Dynamic, tensor.Dynamic)); err != nil {
		return err
	}
	if m == Precomputed || m.metric.Scalar() {
		return fmt.Errorf("the metric cannot be %v: %w", m, tensor.ErrArgument)
	}
	for i, x := range p.In[:inputs] {
		if err := p.Want(i, tensor.Float32, tensor.Dynamic, p.In[0].Shape[1]); err != nil {
			return err
		}
		if x.Shape[1] < 1 || max(x.Shape[0], x.Shape[1]) > maxSide {
			return fmt.Errorf("got the shape %v, want at least one column, and no side above %d: %w", x.Shape, maxSide, tensor.ErrShape)
		}
		p.Require(i, finiteCheck{})
	}
	return nil
}

// metricOf returns a metric that the shape rule has accepted.
func metricOf(a tensor.Attrs) nearest.Metric {
	m, _ := parseMetric(a.Text("metric"))
	return m.metric
}

// finiteCheck is the [tensor.Check] that a matrix of float32 holds no NaN and no infinity.
type finiteCheck struct{}

func (finiteCheck) Find(_ *tensor.Call, x tensor.Array) int {
	_, bad := scan(tensor.Elements[float32](x))
	return bad
}

func (finiteCheck) Launch(c *tensor.GPUCall, fault, x tensor.Buffer) {
	c.LaunchThreads(gpu.CheckFinite, x.Len(), fault, x, x.Len())
}

func (finiteCheck) Explain(x tensor.Array, at int) error {
	return fmt.Errorf("row %d, column %d: %w", at/x.Shape[1], at%x.Shape[1], ErrNotFinite)
}

func rowsOnCPU(c *tensor.Call) (first, second *nearest.Rows, err error) {
	var both [2]nearest.Rows
	for i, a := range c.In {
		values := tensor.Elements[float32](a)
		largest, bad := scan(values)
		if bad >= 0 {
			return nil, nil, ErrNotFinite
		}
		both[i] = nearest.Rows{N: a.Shape[0], Columns: a.Shape[1], Values: values, Largest: largest}
	}
	return &both[0], &both[1], nil
}

func nearestOnCPU(c *tensor.Call) error {
	rows, queries, err := rowsOnCPU(c)
	if err != nil {
		return err
	}
	k, self := c.Attrs.Int("k"), c.Attrs.Int("self")
	asked := k
	if self == 0 && queries.N == rows.N && &queries.Values[0] == &rows.Values[0] {
		queries = nil
	} else if self >= 0 {
		asked++
	}
	found, err := nearest.Exact(newJob(c), metricOf(c.Attrs), rows, queries, asked)
	indices, distances, kept := tensor.Elements[int32](c.Out[0]), tensor.Elements[float32](c.Out[1]), 0
	for p, row := range found.Indices {
		if i := p / asked; err == nil && kept < (i+1)*k && (self < 0 || int(row) != self+i) {
			indices[kept], distances[kept] = row, found.Distances[p]
			kept++
		}
	}
	return err
}
