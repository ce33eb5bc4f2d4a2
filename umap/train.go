package umap

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

const (
	// A network blurs the layout that it learns, so that layout is given more room.
	networkRepulsion = 6
	// A network's inputs are at most about this long.
	inputLength = 6

	newRate            = 0.01
	gentleRate         = 0.002 // for a network that has been trained, or is the caller's
	networkSearchShare = 0.25  // of the progress
)

// Continue returns a parametric model that has gone on training on some rows, from this
// one's network and with its scaling of the columns. To keep what it has learnt, give
// it old rows along with the new. Options start as they were, but for labels and
// neighbours; the components, the layers and the standardising cannot change.
func (m *Model) Continue(ctx context.Context, rows *knn.Matrix, options ...Option) (*Model, error) {
	if err := m.checkColumns(rows); err != nil {
		return nil, named("Continue", err)
	}
	s := m.settings
	if a, b := fitCurve(s.MinDist, s.Spread); math.Abs(a-s.A) <= 1e-9*a && math.Abs(b-s.B) <= 1e-9*b {
		s.A, s.B = 0, 0 // so that the curve follows a new minimum distance
	}
	next, err := fitModel(ctx, rows, s, m, m.withEncoder(options))
	return next, named("Continue", err)
}

// checkContinuation checks the settings with which a model, if there is one, goes on training.
func (m *Model) checkContinuation(c *config) error {
	switch {
	case m == nil:
		return nil
	case !m.IsParametric():
		return fmt.Errorf("only a parametric model can go on training: %w", tensor.ErrArgument)
	case c.Components != m.Components() || c.Standardize != m.settings.Standardize || !slices.Equal(c.Hidden, m.settings.Hidden) || c.OwnEncoder != m.settings.OwnEncoder:
		return fmt.Errorf("the components, the layers and the standardising cannot change: %w", tensor.ErrArgument)
	}
	return nil
}

// trainer gives a parametric model its network. That learns the classic layout, which takes
// a small part of the steps in which it would find a worse one by UMAP's own loss.
type trainer struct {
	*fit
	inputsOf source
	gain     float64        // the inputs have been multiplied by it
	basis    *tensor.Tensor // if it is not nil, the inputs are the rows' coordinates along its columns
}

// train gives a parametric model its network, and the positions of all rows.
func (f *fit) train(ctx context.Context, rows *knn.Matrix) (err error) {
	m, t := f.model, &trainer{fit: f, gain: 1}
	if m.encoder == nil {
		t.gain = min(1, inputLength/math.Sqrt(float64(m.Columns())))
	}
	if err := t.prepareInputs(rows, m.layers == nil && m.encoder == nil); err != nil {
		return err
	}
	network := t.firstNetwork()
	nn.Eval(network)
	if err := t.encode(f.session, network, t.inputsOf(f.session, []int32{0})).Err(); err != nil {
		return err
	}
	if err := t.teach(ctx, network, rows); err != nil {
		return err
	}
	if own, isOwn := network.(perceptron); isOwn {
		first, _ := own.ends()
		first.Weight.Value = f.session.Scale(first.Weight.Value, t.gain)
		if t.basis != nil {
			first.Weight.Value = f.session.MatMulWith(first.Weight.Value, t.basis, tensor.MatMulOptions{TransposeB: true})
		}
	}
	m.layers, err = weightsOf(network)
	if err != nil {
		return err
	}
	m.embedding, err = m.forward(f.config, rows, func(int, int) {})
	if err == nil && f.Decoder != nil {
		err = t.fitDecoder()
	}
	return err
}

// firstNetwork returns the network that the training starts from.
func (t *trainer) firstNetwork() nn.Layer {
	m, widths := t.model, t.model.widths()
	if m.encoder != nil {
		return m.encoder
	}
	if m.layers != nil {
		network := perceptronOf(t.session, m.layers)
		first, _ := network.ends()
		first.Weight.Value = t.session.Scale(first.Weight.Value, 1/t.gain)
		return network
	}
	if t.basis != nil {
		widths[0] = t.basis.Dim(1)
	}
	return newPerceptron(t.session, widths, t.Seed)
}

func (t *trainer) teach(ctx context.Context, network nn.Layer, rows *knn.Matrix) error {
	m := t.model
	layout, err := t.classicLayout(ctx, rows)
	if err != nil {
		return err
	}
	// Adam takes steps of one size, so kiln's own networks are trained to give positions of about length 1.
	s := t.session
	deltas := s.Sub(layout, s.Mean(layout, 0))
	unit := s.Sqrt(s.AddScalar(s.Mean(s.Sum(s.Mul(deltas, deltas), -1)), 1))
	if own, isOwn := network.(perceptron); isOwn {
		_, last := own.ends()
		if m.layers != nil {
			last.Weight.Value, last.Bias.Value = s.Div(last.Weight.Value, unit), s.Div(last.Bias.Value, unit)
		}
		defer func(unit *tensor.Tensor) {
			last.Weight.Value, last.Bias.Value = s.Mul(last.Weight.Value, unit), s.Mul(last.Bias.Value, unit)
		}(unit)
		layout, unit = s.Div(layout, unit), s.Ones(nil, tensor.Float32)
	}
	r := regression{
		network: network, rows: t.connected(), inputs: t.inputsOf, targets: sourceOf(layout),
		loss: func(s *tensor.Session, got, want *tensor.Tensor) *tensor.Tensor {
			return softDistance(s, got, want, unit)
		},
		rate: cmp.Or(t.LearningRate, newRate), stopping: t.stopping, progress: t.stage(0.4, 0.95),
	}
	if m.layers != nil || m.encoder != nil {
		r.rate = cmp.Or(t.LearningRate, gentleRate)
	}
	if t.Decoder != nil {
		r.progress = t.stage(0.4, 0.7)
		defer func(whole time.Duration) { t.stopping.Timeout = whole }(t.stopping.Timeout)
		t.stopping.Timeout -= max(0, t.stopping.Timeout-time.Since(t.began)) / 2 // the decoder has the rest
	}
	losses, err := t.regress(r, t.random(batchStream+componentStreams*len(m.losses)))
	m.losses = append(m.losses, losses...)
	if t.isLate() {
		t.warn("the timeout ended the training after %d epochs", len(losses))
	}
	return err
}

// classicLayout returns the positions that a classic fit gives the distinct rows. A trained network's layout starts from its own.
func (t *trainer) classicLayout(ctx context.Context, rows *knn.Matrix) (_ *tensor.Tensor, err error) {
	m, s, c, f := t.model, t.session, *t.config, *t.fit
	c.Epochs, c.LearningRate, c.Repulsion = t.defaultEpochs(), 0, networkRepulsion*c.Repulsion
	if t.Epochs >= 0 { // a short training stays short
		c.Epochs = min(c.Epochs, 10*t.Epochs)
	}
	if m.layers != nil {
		c.resumes = true
		c.start, err = m.forward(t.config, rows, func(int, int) {})
		if err != nil {
			return nil, err
		}
	}
	f.config, f.model = &c, &Model{means: m.means, deviations: m.deviations, isolated: m.isolated}
	if err := f.layOut(ctx, t.stage(networkSearchShare, 0.4)); err != nil {
		return nil, err
	}
	layout := tensor.FromSlice(s, f.model.anchors, t.rows.Rows(), t.Components)
	if !c.resumes {
		layout = s.Sub(layout, s.Mean(layout, 0))
	}
	return layout, nil
}

// prepareInputs keeps dense rows on the device. Sparse ones are made dense a batch at a time.
func (t *trainer) prepareInputs(rows *knn.Matrix, mayProject bool) (err error) {
	scaling, distinct := t.model.inputScaling(), t.copies.rows
	for column := range scaling.Factors {
		scaling.Factors[column] *= t.gain
	}
	var buffer []float32
	t.inputsOf = func(s *tensor.Session, batch []int32) *tensor.Tensor {
		inputs := t.inputs(s, &buffer, scaling, rows, len(batch), func(i int) int { return int(distinct[batch[i]]) })
		return tensor.FromSlice(s, buffer, inputs.Shape()...)
	}
	if rows.IsSparse() {
		return nil
	}
	if mayProject && min(len(distinct), rows.Columns()) > 2*basisWidth {
		t.basis, err = principalAxes(t.session, t.inputsOf, len(distinct), t.Seed)
		if err != nil {
			return err
		}
	}
	s := t.session.Scope()
	defer s.Close()
	var parts []*tensor.Tensor
	for batch := range slices.Chunk(noCopies(len(distinct)).rows, max(64, 1<<20/rows.Columns())) {
		part := t.inputsOf(s, batch)
		if whole := part; t.basis != nil {
			part = s.MatMul(whole, t.basis)
			whole.Close()
		}
		parts = append(parts, part)
	}
	all := t.session.Concat(0, parts...)
	t.inputsOf = sourceOf(all)
	return all.Err()
}
