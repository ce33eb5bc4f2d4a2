package umap

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/gpu"
)

var membershipsOp = tensor.MustRegister(&tensor.Op{
	Name: "umap.memberships", Internal: true,
	Doc:    "how strongly each row holds its neighbours, from their ascending distances; query is for rows outside the fit",
	Inputs: []string{"distances"}, Outputs: []string{"memberships"},
	Attrs: []tensor.Attr{{Name: "local_connectivity", Default: 1.0}, {Name: "query", Default: false}},
	Shape: func(p *tensor.Plan) error {
		if c := p.Attrs.Float("local_connectivity"); !(c >= 0 && c <= math.MaxInt32-1) {
			return fmt.Errorf("local_connectivity: got %v, want 0 or more: %w", c, tensor.ErrArgument)
		}
		p.Output(tensor.Float32, p.In[0].Shape...)
		return p.Want(0, tensor.Float32, tensor.Dynamic, tensor.Dynamic)
	},
	Reference: func(c *tensor.Call) error {
		b, k := bandwidthOf(c.Attrs, c.In[0].Shape[1]), c.In[0].Shape[1]
		distances, weights := tensor.Elements[float64](c.In[0]), tensor.Elements[float64](c.Out[0])
		for at := 0; at < len(distances); at += k {
			row := distances[at : at+k]
			origin, sigma := b.bisect(row)
			if b.query {
				origin = row[0]
			}
			for j, d := range row {
				weights[at+j] = 1
				if d > origin {
					weights[at+j] = math.Exp((origin - d) / sigma)
				}
			}
		}
		return nil
	},
	// Every term moves the same way with σ, so none is further out than their sum. A
	// query's are also divided by the first, which is at least 1/k of that sum.
	Bound: func(c *tensor.Call, unit float64) error {
		k := float64(c.In[0].Shape[1])
		bound := 2*gpu.MembershipTolerance + 16*k*unit
		if c.Attrs.Bool("query") {
			bound *= k
		}
		for i := range c.Out[0].Len() {
			tensor.Elements[float64](c.Out[0])[i] = bound
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b, k := bandwidthOf(c.Attrs, c.In[0].Shape[1]), c.In[0].Shape[1]
		distances, weights := tensor.Elements[float32](c.In[0]), tensor.Elements[float32](c.Out[0])
		c.ParallelFor(c.In[0].Shape[0], 256, func(_, start, end int) {
			for i := start; i < end; i++ {
				b.solve(weights[i*k:(i+1)*k], distances[i*k:(i+1)*k])
			}
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		n, k := c.In[0].Shape[0], c.In[0].Shape[1]
		b := bandwidthOf(c.Attrs, k)
		c.LaunchThreads(gpu.Memberships, n, c.Out[0], c.In[0], n, k, b.query, b.target, b.whole, b.fraction)
		return nil
	},
	Kernels: []*kernel.Kernel{gpu.Memberships},
	Cases:   membershipCases,
})

// bandwidth finds the ρ and σ with which a row's terms exp(−max(0, d − ρ)/σ) add up to a target.
type bandwidth struct {
	query    bool
	skipped  int // distances that the sum leaves out
	count    float64
	target   float64
	whole    int // of the local connectivity
	fraction float64
}

// A row of the fit is its own first neighbour, and is not listed. A query's nearest row takes that place.
func bandwidthOf(attrs tensor.Attrs, listed int) bandwidth {
	whole, fraction := math.Modf(attrs.Float("local_connectivity"))
	b := bandwidth{query: attrs.Bool("query"), count: float64(listed + 1), whole: int(whole), fraction: fraction}
	if b.query {
		b.skipped, b.count = 1, float64(listed)
	}
	b.target = math.Log2(b.count)
	return b
}

// limits returns ρ, and the least σ.
func limits[T float32 | float64](b bandwidth, row []T) (rho, floor float64) {
	var below, above, sum float64
	positive := 0
	for _, d := range row {
		sum += float64(d)
		if d > 0 {
			positive++
		}
		if positive <= b.whole {
			below = float64(d)
		}
		if positive <= b.whole+1 {
			above = float64(d)
		}
	}
	if !b.query {
		rho = below + b.fraction*(above-below)
	}
	return rho, gpu.LeastBandwidth * sum / b.count
}

// bisect is the definition.
func (b bandwidth) bisect(row []float64) (rho, sigma float64) {
	rho, floor := limits(b, row)
	low, high, sigma := 0.0, math.Inf(1), row[len(row)-1]
	for step := 0; step < gpu.MembershipSteps && sigma > 0; step++ {
		sum := 0.0
		for _, d := range row[b.skipped:] {
			sum += math.Exp(-max(0, d-rho) / sigma)
		}
		if math.Abs(sum-b.target) < gpu.MembershipTolerance && len(row[b.skipped:]) > int(b.target) {
			break
		}
		if sum > b.target {
			high = sigma
		} else {
			low = sigma
		}
		sigma = min(2*sigma, (low+high)/2)
	}
	return rho, max(sigma, floor)
}

// solve finds 1/σ by Newton's method. The sum is convex in it, so the steps rise from 0 and never overshoot.
func (b bandwidth) solve(weights, row []float32) {
	origin, floor := limits(b, row)
	sharpness, sharpest := 0.0, 1/max(floor, 1e-300)
	for step := 0; step < gpu.MembershipSteps && sharpness < sharpest; step++ {
		var sum, slope float64
		for j, d := range row[b.skipped:] {
			x, term := max(0, float64(d)-origin), 1.0
			if step > 0 {
				term = math.Exp(-x * sharpness)
			}
			sum, slope, weights[j] = sum+term, slope+x*term, float32(term)
		}
		if !(sum-b.target >= gpu.MembershipTolerance) {
			if !b.query { // the terms are the weights
				return
			}
			break
		}
		// The logarithm of the sum is convex too, and straighter.
		sharpness = min(sharpness+math.Log(sum/b.target)*sum/slope, sharpest)
	}
	if b.query {
		origin = float64(row[0])
	}
	for j, d := range row {
		weights[j] = float32(math.Exp(-max(0, float64(d)-origin) * sharpness))
	}
}

func membershipCases() (cases []tensor.Case) {
	add := func(name string, attrs tensor.Attrs, n, k int, distance func(*rand.Rand) float64) {
		cases = append(cases, tensor.Case{Name: name, Attrs: attrs, Bench: n > 10000, Inputs: func(r *rand.Rand) []tensor.Array {
			distances := make([]float32, n*k)
			for i := range distances {
				distances[i] = float32(distance(r))
			}
			for row := range slices.Chunk(distances, k) {
				slices.Sort(row)
			}
			return []tensor.Array{tensor.ArrayOf(distances, n, k)}
		}})
	}
	uniform := func(scale float64) func(*rand.Rand) float64 {
		return func(r *rand.Rand) float64 { return scale * r.Float64() }
	}
	for _, query := range []bool{false, true} {
		attrs, kind := tensor.Attrs{"query": query}, map[bool]string{true: "queries, "}[query]
		add(kind+"300 rows", attrs, 300, 14, uniform(10))
		add(kind+"ties and zeros", attrs, 40, 6, func(r *rand.Rand) float64 { return float64(r.IntN(3)) })
		add(kind+"all zeros", attrs, 2, 5, uniform(0))
		add(kind+"tiny", attrs, 5, 9, uniform(1e-30))
		add(kind+"huge", attrs, 5, 9, uniform(3e38))
		for _, k := range []int{1, 2, 3} {
			add(fmt.Sprint(kind, k, " neighbours"), attrs, 5, k, uniform(1))
		}
	}
	for _, connectivity := range []float64{0, 0.5, 2.25, 20} {
		add(fmt.Sprint("connectivity ", connectivity), tensor.Attrs{"local_connectivity": connectivity}, 9, 14, uniform(1))
	}
	add("no rows", nil, 0, 3, uniform(1))
	add("70000 rows", nil, 70000, 14, uniform(1))
	return cases
}
