package umap

import (
	"slices"

	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// decoderWidths is [Model.widths] for the decoder, whose output is the encoder's input.
func (m *Model) decoderWidths() []int {
	return slices.Concat([]int{m.Components()}, m.settings.Decoder, []int{m.Columns()})
}

// fitDecoder trains on centred positions of about unit size, and on the encoder's inputs. Both maps are then folded into its ends.
func (t *trainer) fitDecoder() (err error) {
	const rate, shrinking = 0.005, 0.25
	m, s := t.model, t.session
	widths := m.decoderWidths()
	if t.basis != nil {
		widths[len(widths)-1] = t.basis.Dim(1)
	}
	decoder := newPerceptron(s, widths, t.Seed+1)
	positions := tensor.FromSlice(s, gather(m.embedding, t.Components, t.copies.rows), t.rows.Rows(), t.Components)
	centre := s.Mean(positions, 0)
	inputs := sourceOf(s.Scale(s.Sub(positions, centre), shrinking))
	r := regression{
		network: decoder, rows: noCopies(t.rows.Rows()).rows, inputs: inputs, targets: t.inputsOf, loss: nn.MSE,
		rate: rate, stopping: Stopping{Patience: t.stopping.Patience}, progress: t.stage(0.7, 0.99),
	}
	if _, err := t.regress(r, t.random(batchStream)); err != nil {
		return err
	}
	first, last := decoder.ends()
	first.Weight.Value = s.Scale(first.Weight.Value, shrinking)
	first.Bias.Value = s.Sub(first.Bias.Value, s.Sum(s.Mul(first.Weight.Value, centre), 1))
	last.Weight.Value, last.Bias.Value = s.Scale(last.Weight.Value, 1/t.gain), s.Scale(last.Bias.Value, 1/t.gain)
	if t.basis != nil {
		last.Weight.Value, last.Bias.Value = s.MatMul(t.basis, last.Weight.Value), s.Sum(s.Mul(t.basis, last.Bias.Value), 1)
	}
	m.decoder, err = weightsOf(decoder)
	return err
}

// decode is a parametric model's inverse transform.
func (m *Model) decode(c *config, positions []float32) ([]float64, error) {
	s, n, scaling := c.session, len(positions)/m.Components(), m.inputScaling()
	outputs, err := perceptronOf(s, m.decoder).Forward(s, tensor.FromSlice(s, positions, n, m.Components())).Float32s()
	if err != nil {
		return nil, err
	}
	rows := make([]float64, len(outputs))
	for at, v := range outputs {
		column := at % m.Columns()
		rows[at] = m.means[column]
		if factor := scaling.Factors[column]; factor != 0 {
			rows[at] += float64(v) / factor
		}
	}
	return rows, nil
}
