package umap

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/forces"
)

// OutputMetric is a distance between positions.
type OutputMetric string

// The output metrics. All but the first are laid out on the CPU without vector code.
const (
	Euclidean OutputMetric = "euclidean"
	Manhattan OutputMetric = "manhattan"
	Chebyshev OutputMetric = "chebyshev"
	Cosine    OutputMetric = "cosine"
	// Haversine lays the rows out on a sphere. A position (θ, φ) is the point (sin θ cos φ, sin θ sin φ, cos θ).
	Haversine OutputMetric = "haversine"
	// Hyperboloid lays them out in hyperbolic space. A position y is the point (y, √(1 + |y|²)).
	Hyperboloid OutputMetric = "hyperboloid"
)

// WithOutputMetric sets the distance between positions. The default is [Euclidean].
func WithOutputMetric(m OutputMetric) Option {
	return func(c *config) {
		c.Output = m
		if m == Euclidean {
			c.Output = ""
		}
	}
}

// geometry is what the layout needs of an output metric.
type geometry struct {
	// distance also gives its gradient by x.
	distance func(gradient []float64, x, y []float32) float64
	// The start is moved from between 0 and 10 to between these, and the learning rate is multiplied by pace.
	low, high, pace float64
}

var geometries = map[OutputMetric]geometry{
	Manhattan:   {manhattanDistance, 0, 10, 1},
	Chebyshev:   {chebyshevDistance, 0, 10, 1},
	Cosine:      {cosineDistance, -5, 5, 1},
	Haversine:   {sphereDistance, 0.3, math.Pi - 0.3, 0.2},
	Hyperboloid: {hyperboloidDistance, -2, 2, 1},
}

func (s *settings) checkOutputMetric() error {
	_, known := geometries[s.Output]
	switch {
	case s.Output == "":
		return nil
	case !known:
		return fmt.Errorf("output metric: got %q, want %s or one of %v: %w", s.Output, Euclidean, slices.Sorted(maps.Keys(geometries)), tensor.ErrArgument)
	case s.Output == Haversine && s.Components != 2:
		return fmt.Errorf("output metric: a sphere has 2 components, and got %d: %w", s.Components, tensor.ErrArgument)
	case s.Parametric || s.Density != nil:
		return fmt.Errorf("output metric: got %s, and a network or a densMAP needs %s: %w", s.Output, Euclidean, tensor.ErrArgument)
	}
	return nil
}

func manhattanDistance(gradient []float64, x, y []float32) (d float64) {
	for axis := range x {
		d += math.Abs(float64(x[axis] - y[axis]))
		gradient[axis] = float64(cmp.Compare(x[axis], y[axis]))
	}
	return d
}

func chebyshevDistance(gradient []float64, x, y []float32) (d float64) {
	widest := 0
	for axis := range x {
		if gap := math.Abs(float64(x[axis] - y[axis])); gap > d {
			d, widest = gap, axis
		}
	}
	clear(gradient)
	gradient[widest] = float64(cmp.Compare(x[widest], y[widest]))
	return d
}

func products(x, y []float32) (xx, xy, yy float64) {
	for axis := range x {
		u, v := float64(x[axis]), float64(y[axis])
		xx, xy, yy = xx+u*u, xy+u*v, yy+v*v
	}
	return xx, xy, yy
}

func cosineDistance(gradient []float64, x, y []float32) float64 {
	xx, xy, yy := products(x, y)
	xx = max(xx, forces.LeastSquare)
	lengths := math.Sqrt(xx * max(yy, forces.LeastSquare))
	for axis := range x {
		gradient[axis] = (xy/xx*float64(x[axis]) - float64(y[axis])) / lengths
	}
	return 1 - xy/lengths
}

func sphereDistance(gradient []float64, x, y []float32) float64 {
	sinX, cosX := math.Sincos(float64(x[0]))
	sinY, cosY := math.Sincos(float64(y[0]))
	sinTurn, cosTurn := math.Sincos(float64(x[1]) - float64(y[1]))
	cosine := max(-1, min(cosX*cosY+sinX*sinY*cosTurn, 1))
	sine := math.Sqrt(max(1-cosine*cosine, 1e-14))
	gradient[0], gradient[1] = (sinX*cosY-cosX*sinY*cosTurn)/sine, sinX*sinY*sinTurn/sine
	return math.Acos(cosine)
}

func hyperboloidDistance(gradient []float64, x, y []float32) float64 {
	xx, xy, yy := products(x, y)
	heightX, heightY := math.Sqrt(1+xx), math.Sqrt(1+yy)
	cosh := max(heightX*heightY-xy, 1)
	sinh := math.Sqrt(max(cosh*cosh-1, 1e-14))
	for axis := range x {
		gradient[axis] = (float64(x[axis])*heightY/heightX - float64(y[axis])) / sinh
	}
	return math.Acosh(cosh)
}

// curvedEpoch is the layout op for another output metric. It takes the op's inputs on the host, and returns the next positions.
func (c *config) curvedEpoch(attrs tensor.Attrs, in []tensor.Array) []float32 {
	const grain, softening = 64, 1e-6
	e, distance := epochOf(attrs, in[inPositions].Spec, in[inAnchors].Spec), geometries[c.Output].distance
	l := &layoutCall{
		epoch: e, tier: cpu.Tier(c.host.InstructionSet()),
		positions: tensor.Elements[float32](in[inPositions]), anchors: tensor.Elements[float32](in[e.anchors]), moments: tensor.Elements[float32](in[inMoments]),
		offsets: tensor.Elements[int32](in[inOffsets]), columns: tensor.Elements[int32](in[inColumns]),
		rates: tensor.Elements[uint32](in[inRates]), keys: tensor.Elements[uint32](in[inKeys]),
	}
	next := make([]float32, len(l.positions))
	c.host.ParallelFor(e.n, grain, func(_, start, end int) {
		gradient := make([]float64, e.axes)
		// act moves row i by the gradient of log q towards j, or of log(1 − q) away from it.
		act := func(i, j int, pulls bool) {
			d := distance(gradient, l.positions[i*e.axes:][:e.axes], l.anchors[j*e.axes:][:e.axes])
			if d < softening {
				return
			}
			q := 1 / (1 + e.a*math.Exp(min(2*e.b*math.Log(d), forces.GreatestExponent)))
			slope, times := e.push*q*d/(forces.Softening+d*d), 1.0
			if pulls {
				slope, times = 2*e.b*(q-1)/d, e.pulls
			}
			for axis, g := range gradient {
				next[i*e.axes+axis] += float32(times * max(-forces.Greatest, min(slope*g, forces.Greatest)))
			}
		}
		for i := start; i < end; i++ {
			place := e.firstDraw(l.keys, i)
			for edge := l.offsets[i]; edge < l.offsets[i+1]; edge++ {
				if forces.Acts(l.rates[edge], e.number) == 0 {
					continue
				}
				act(i, int(l.columns[edge]), true)
				for range e.draws {
					act(i, e.pooled(place), false)
					place++
				}
			}
		}
		l.move(start*e.axes, next[start*e.axes:end*e.axes])
	})
	return next
}

// optimizeCurved is [config.optimize] for another output metric.
func (c *config) optimizeCurved(l layout, inputs []*tensor.Tensor) (_ []float32, err error) {
	in := make([]tensor.Array, len(layoutOp.Inputs))
	for i, input := range inputs {
		in[i], err = input.Array()
		if err != nil {
			return nil, err
		}
	}
	l.rate *= geometries[c.Output].pace
	for t := range l.epochs {
		in[inPositions] = tensor.ArrayOf(c.curvedEpoch(c.epochAttrs(l, t), in), in[inPositions].Shape...)
		l.progress(t+1, l.epochs)
	}
	return tensor.Elements[float32](in[inPositions]), nil
}
