package umap

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// widths returns the size of the network's input, of each hidden layer and of its output.
func (m *Model) widths() []int {
	return slices.Concat([]int{m.Columns()}, m.settings.Hidden, []int{m.Components()})
}

// layerNames returns the names of a linear layer's weight and bias, as PyTorch's Sequential has them.
func layerNames(layer int) (weight, bias string) {
	return fmt.Sprintf("%d.weight", 2*layer), fmt.Sprintf("%d.bias", 2*layer)
}

// perceptron is linear layers with a ReLU between each two.
type perceptron nn.Sequential

func (p perceptron) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	return nn.Sequential(p).Forward(s, x)
}

func (p perceptron) ends() (first, last *nn.Linear) {
	first, _ = p[0].(*nn.Linear)
	last, _ = p[len(p)-1].(*nn.Linear)
	return first, last
}

func newPerceptron(s *tensor.Session, widths []int, seed uint64) (p perceptron) {
	init := nn.NewInit(s, seed)
	for layer, out := range widths[1:] {
		in := widths[layer]
		p = append(p, &nn.Linear{Weight: init.Uniform(math.Sqrt(6/float64(in+out)), out, in), Bias: init.Full(0, out)}, nn.ReLU{})
	}
	return p[:len(p)-1]
}

// perceptronOf is the reverse of weightsOf.
func perceptronOf(s *tensor.Session, weights map[string]tensor.Array) (p perceptron) {
	for layer := range len(weights) / 2 {
		weight, bias := layerNames(layer)
		p = append(p, &nn.Linear{Weight: &nn.Parameter{Value: s.FromArray(weights[weight])}, Bias: &nn.Parameter{Value: s.FromArray(weights[bias])}}, nn.ReLU{})
	}
	return p[:len(p)-1]
}

// weightsOf returns a copy of a network's parameters.
func weightsOf(network nn.Layer) (weights map[string]tensor.Array, err error) {
	weights = map[string]tensor.Array{}
	for _, p := range nn.Parameters(network) {
		weights[p.Name], err = p.Value.Array()
		if err != nil {
			return nil, err
		}
	}
	return weights, nil
}

// network returns the fitted network on a session.
func (m *Model) network(s *tensor.Session) nn.Layer {
	if m.encoder != nil {
		return m.encoder
	}
	return perceptronOf(s, m.layers)
}

// withEncoder puts the caller's own encoder, if there is one, and its session before some options.
func (m *Model) withEncoder(options []Option) []Option {
	if m.encoder == nil {
		return options
	}
	return append([]Option{WithEncoder(m.encoder), WithSession(m.encoderSession)}, options...)
}

// inputScaling centres the columns, and divides them by their own deviations or by one that they share.
func (m *Model) inputScaling() columns.Scaling {
	deviations := m.deviations
	if !m.settings.Standardize {
		var variance float64
		for _, d := range deviations {
			variance += d * d / float64(len(deviations))
		}
		deviations = slices.Repeat([]float64{math.Sqrt(variance)}, len(deviations))
	}
	return columns.Standard(m.means, deviations, false)
}

// inputs returns the network's input for some rows, by way of a buffer. A value too far out for its sums is brought in.
func (c *config) inputs(s *tensor.Session, buffer *[]float32, scaling columns.Scaling, rows *knn.Matrix, n int, row func(i int) int) *tensor.Tensor {
	const grain, furthest = 64, 1e12
	d := rows.Columns()
	c.reserveWords(max(n*d-cap(*buffer), 0), 1)
	*buffer = slices.Grow((*buffer)[:0], n*d)[:n*d]
	c.host.ParallelFor(n, grain, func(_, start, end int) {
		for i := start; i < end; i++ {
			scaling.Row((*buffer)[i*d:(i+1)*d], rows, row(i), furthest)
		}
	})
	return tensor.Wrap(s, *buffer, n, d)
}

// encode applies a network, which may be the caller's own, and checks the shape of its result.
func (c *config) encode(s *tensor.Session, network nn.Layer, inputs *tensor.Tensor) *tensor.Tensor {
	want, positions := []int{inputs.Dim(0), c.Components}, network.Forward(s, inputs)
	if positions == nil || positions.Err() == nil && !slices.Equal(positions.Shape(), want) {
		return tensor.Failed(fmt.Errorf("the encoder: want a result of shape %v: %w", want, tensor.ErrShape))
	}
	return positions
}

// forward is a parametric model's transform.
func (m *Model) forward(c *config, rows *knn.Matrix, progress func(done, total int)) ([]float32, error) {
	network, scaling, n := m.network(c.session), m.inputScaling(), rows.Rows()
	positions, batch := make([]float32, 0, n*m.Components()), max(64, 1<<21/slices.Max(m.widths()))
	var buffer []float32
	for first := 0; first < n; first += batch {
		s := c.session.Scope()
		inputs := c.inputs(s, &buffer, scaling, rows, min(batch, n-first), func(i int) int { return first + i })
		part, err := c.encode(s, network, inputs).Float32s()
		_ = s.Close()
		if err != nil {
			return nil, err
		}
		positions = append(positions, part...)
		progress(len(positions)/m.Components(), n)
	}
	return positions, nil
}
