package umap

import (
	"fmt"
	"slices"
	"time"

	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

var defaultWidths = []int{100, 100, 100}

func widthsOrDefault(hidden []int) []int {
	if len(hidden) == 0 {
		hidden = defaultWidths
	}
	return slices.Clone(hidden)
}

// Parametric fits a network with hidden ReLU layers of the given widths, by default
// three of 100. Such a model does not hold the rows, and its transform is one forward pass.
func Parametric(hidden ...int) Option {
	return func(c *config) {
		c.Parametric, c.Hidden, c.OwnEncoder, c.encoder = true, widthsOrDefault(hidden), false, nil
	}
}

// WithEncoder fits the caller's own network, which takes float32 [rows, columns] to [rows, components]. It sees
// centred columns, divided by one deviation that they share, or with [Standardize] by their own.
//
// The network is trained in place, so it must belong to the session of the fit, and it is left in [nn.Eval] mode. The model
// goes on using both, so [Model.Continue] changes the earlier model too. Its file opens with [LoadWithEncoder].
func WithEncoder(encoder nn.Layer) Option {
	return func(c *config) {
		c.Parametric, c.Hidden, c.OwnEncoder, c.encoder = true, nil, true, encoder
		if encoder == nil {
			c.invalid = "the encoder is nil"
		}
	}
}

// WithDecoder also fits a network from positions back to rows, by least squares, for [Model.InverseTransform].
// Its hidden ReLU layers have the given widths, by default three of 100. It does not change the map.
func WithDecoder(hidden ...int) Option {
	return func(c *config) { c.Decoder = widthsOrDefault(hidden) }
}

// WithBatchSize sets the most rows in a step of a network's training, from 2 to 65,536. The default is 256.
func WithBatchSize(rows int) Option { return func(c *config) { c.BatchSize = rows } }

// Stopping ends a network's training before its last epoch. A field that is 0 has no effect.
type Stopping struct {
	// Patience stops it after so many epochs in which the loss has not fallen a thousandth below its least.
	Patience int
	// Loss stops it after an epoch whose mean loss is at most this.
	Loss float64
	// Timeout stops it this long after the fit began, with a warning. The search and the layout that come before are
	// not cut short, and the training takes one step at least. The result then depends on the clock, and not only on the seed.
	Timeout time.Duration
}

// WithStopping sets when a network's training ends early.
func WithStopping(s Stopping) Option {
	return func(c *config) {
		c.stopping = s
		if s.Patience < 0 || !(s.Loss >= 0) || s.Timeout < 0 {
			c.invalid = fmt.Sprintf("stopping: got %+v, want no field below 0", s)
		}
	}
}

// isDone reports whether training should end after some epochs' losses.
func (s Stopping) isDone(losses []float64) bool {
	best := 0
	for epoch, loss := range losses {
		if loss < 0.999*losses[best] {
			best = epoch
		}
	}
	last := len(losses) - 1
	return s.Loss > 0 && losses[last] <= s.Loss || s.Patience > 0 && last-best >= s.Patience
}

func (c *config) isLate() bool {
	return c.stopping.Timeout > 0 && time.Since(c.began) >= c.stopping.Timeout
}

// timer returns a function that gives the share that has passed of the time that is now left, or 0 if there is no timeout.
func (c *config) timer() func() float64 {
	if c.stopping.Timeout == 0 {
		return func() float64 { return 0 }
	}
	start, left := time.Now(), c.stopping.Timeout-time.Since(c.began)
	return func() float64 { return float64(time.Since(start)) / float64(max(left, 1)) }
}

func (c *config) checkNetwork() error {
	if !c.Parametric && (c.Decoder != nil || c.stopping != Stopping{}) {
		return fmt.Errorf("a decoder and stopping early need a parametric fit: %w", tensor.ErrArgument)
	}
	return nil
}
