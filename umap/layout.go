package umap

import (
	"cmp"
	"context"

	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/forces"
)

// layOut gives a classic model its positions.
func (f *fit) layOut(ctx context.Context, progress func(done, total int)) (err error) {
	m, axes, connected := f.model, f.Components, f.connected()
	f.reserveWords(len(f.firsts), 5*axes) // the start, the result, and their three rearrangements
	var laidOut []float32
	if connected != nil {
		laidOut, err = f.only(connected).layOutGraph(ctx, progress)
		if err != nil {
			return err
		}
	}
	m.extent = extentOf(laidOut, axes)
	positions := make([]float32, f.rows.Rows()*axes)
	for _, i := range m.isolated {
		fitted := int(f.copies.fitted[i])
		m.extent.beside(positions[fitted*axes:][:axes], f.Seed+uint64(fitted))
	}
	for at, i := range connected {
		copy(positions[int(i)*axes:], laidOut[at*axes:][:axes])
	}
	m.embedding = gather(positions, axes, gather(f.copies.fitted, 1, f.firsts))
	m.anchors = gather(m.embedding, axes, f.copies.rows)
	return nil
}

// layOutGraph returns the positions of rows that all have edges.
func (f *fit) layOutGraph(ctx context.Context, progress func(done, total int)) ([]float32, error) {
	start, err := f.startPositions(ctx)
	if err != nil {
		return nil, err
	}
	l := layout{epochs: f.Epochs, rate: cmp.Or(f.LearningRate, 1), progress: progress}
	if l.epochs < 0 {
		l.epochs = f.defaultEpochs()
	}
	if f.resumes {
		l.rate /= 4
	}
	if f.Density != nil {
		l.density = f.newDensity()
	}
	s, g := f.session, f.onDevice
	if g == nil {
		g = new(f.graph.on(s))
	}
	return f.optimize(l, start, g.offsets, g.columns, g.rates(s))
}

// rates is ratesOf the graph's weights.
func (g *graphTensors) rates(s *tensor.Session) *tensor.Tensor {
	scope := s.Scope()
	defer scope.Close()
	shares := scope.Minimum(scope.Div(g.weights, scope.Max(g.weights)), scope.Ones(nil, tensor.Float32))
	return s.Cast(scope.Scale(shares, forces.FullRate), tensor.Uint32)
}

// layout is a run of epochs.
type layout struct {
	epochs   int
	rate     float64  // in the first
	density  *density // or nil
	progress func(done, total int)
}

func (c *config) epochAttrs(l layout, t int) tensor.Attrs {
	return tensor.Attrs{
		"a": c.A, "b": c.B, "repulsion": c.Repulsion, "negative_samples": c.NegativeSamples, "seed": c.Seed,
		"epoch": t, "learning_rate": l.rate * (1 - float64(t)/float64(l.epochs)),
	}
}

// optimize runs the layout op, with these inputs after the positions and moments.
func (c *config) optimize(l layout, start *tensor.Tensor, inputs ...*tensor.Tensor) ([]float32, error) {
	s := c.session
	inputs = append([]*tensor.Tensor{start, s.Zeros([]int{2, start.Dim(0), c.Components}, tensor.Float32)}, inputs...)
	if c.Output != "" {
		return c.optimizeCurved(l, inputs)
	}
	for t := range l.epochs {
		if l.density != nil && float64(t+1) > (1-c.Density.Share)*float64(l.epochs) {
			inputs[inMoments] = l.density.push(inputs[inPositions], inputs[inMoments])
		}
		next := s.Apply(layoutOp, c.epochAttrs(l, t), inputs...)
		if err := next.Err(); err != nil {
			return nil, err
		}
		inputs[inPositions].Close()
		inputs[inPositions] = next
		l.progress(t+1, l.epochs)
	}
	return inputs[inPositions].Float32s()
}
