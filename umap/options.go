package umap

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

const (
	maxEpochs     = 1 << 20
	maxComponents = 1024
	maxWidth      = 1 << 16 // of a layer, and of a batch
)

// Option is a setting of [Fit]. Of two that disagree, the later holds.
type Option func(*config)

// Init is a way to choose the positions that the layout starts from.
type Init string

// The starts.
const (
	// Spectral uses the graph's eigenvectors, or PCA if the solver does not converge.
	Spectral Init = "spectral"
	// PCA uses the rows' principal components.
	PCA Init = "pca"
	// Random scatters the rows evenly.
	Random Init = "random"
)

// settings is what a model remembers of its options. It is stored as JSON.
type settings struct {
	Neighbors         int        `json:"neighbors"`
	Components        int        `json:"components"`
	Metric            knn.Metric `json:"metric"`
	MinDist           float64    `json:"min_dist"`
	Spread            float64    `json:"spread"`
	A                 float64    `json:"a"` // 0 until fitted or given
	B                 float64    `json:"b"`
	Epochs            int        `json:"epochs"`        // -1 for the default
	LearningRate      float64    `json:"learning_rate"` // 0 for the default
	Repulsion         float64    `json:"repulsion"`
	NegativeSamples   int        `json:"negative_samples"`
	LocalConnectivity float64    `json:"local_connectivity"`
	MixRatio          float64    `json:"mix_ratio"`
	TargetWeight      float64    `json:"target_weight"`
	Disconnection     float64    `json:"disconnection_distance,omitempty"` // 0 for the metric's own
	Init              Init       `json:"init"`
	Seed              uint64     `json:"seed,string"`
	Standardize       bool       `json:"standardize"`
	Parametric        bool       `json:"parametric"`
	Hidden            []int      `json:"hidden,omitempty"`
	BatchSize         int        `json:"batch_size,omitempty"`
	Names             []string   `json:"names,omitempty"`

	Output     OutputMetric     `json:"output_metric,omitempty"` // empty for Euclidean
	Density    *densitySettings `json:"density,omitempty"`
	OwnEncoder bool             `json:"own_encoder,omitempty"`
	Decoder    []int            `json:"decoder,omitempty"`
	Supervised bool             `json:"supervised,omitempty"`
	FromGraph  bool             `json:"from_graph,omitempty"`
}

var defaults = settings{
	Neighbors: 15, Components: 2, MinDist: 0.1, Spread: 1, Epochs: -1, Repulsion: 1, NegativeSamples: 5,
	LocalConnectivity: 1, MixRatio: 1, TargetWeight: 0.5, Init: Spectral, BatchSize: 256,
}

type config struct {
	settings
	session  *tensor.Session
	caller   *tensor.Session // the handle that was given
	host     *tensor.Call    // set while the work runs
	progress func(done, total int)
	labels   []int32
	start    []float32
	known    *knn.Neighbors
	search   []knn.Option
	invalid  string // what an option found wrong with its argument
	reported int    // of the progress

	encoder  nn.Layer
	stopping Stopping
	began    time.Time

	labelDistances []float32
	targets        *targets
	given          *Graph // which takes the place of the search
	resumes        bool   // the start is an earlier layout, and keeps its scale

	rowless       bool // the model will place no rows, and needs no copy of these
	positionsOnly bool // nor anything but its positions
}

// WithSession sets the session whose device, threads and memory limit the work has. The
// default, also for nil, is [tensor.DefaultSession]. To stop the work, use the
// call's context, not one of the session's.
func WithSession(s *tensor.Session) Option { return func(c *config) { c.session = s } }

// WithProgress sets a function that is told how much of the work is done, as in [knn.WithProgress].
func WithProgress(f func(done, total int)) Option { return func(c *config) { c.progress = f } }

// WithSeed sets the seed. The default is 0.
func WithSeed(seed uint64) Option { return func(c *config) { c.Seed = seed } }

// WithNeighbors sets the size of a row's neighbourhood, which counts the row itself. The default is 15, and the least 2.
func WithNeighbors(k int) Option { return func(c *config) { c.Neighbors = k } }

// WithComponents sets the dimensions of the embedding, from 1 to 1,024. The default is 2.
func WithComponents(n int) Option { return func(c *config) { c.Components = n } }

// WithMetric sets the distance between rows. The default is [knn.Euclidean].
func WithMetric(m knn.Metric) Option { return func(c *config) { c.Metric = m } }

// WithMinDist sets how closely positions may pack, from 0 up to the spread. The default is 0.1.
func WithMinDist(d float64) Option { return func(c *config) { c.MinDist = d } }

// WithSpread sets the scale of the embedding. The default is 1.
func WithSpread(spread float64) Option { return func(c *config) { c.Spread = spread } }

// WithCurve gives the positive a and b of the similarity 1/(1 + a·d²ᵇ), which
// otherwise follow from the minimum distance and the spread.
func WithCurve(a, b float64) Option {
	return func(c *config) {
		c.A, c.B = a, b
		if a == 0 || b == 0 {
			c.invalid = "the curve's a and b: got 0, want more"
		}
	}
}

// WithEpochs sets the passes over the graph, up to 2²⁰. The default is 500 for up to
// 10,000 rows, and otherwise 200; 200 more for a densMAP. With 0, the embedding is the start.
//
// A network's epoch is a pass over the rows, and at least 32 steps. Its default is 100, or as many as reach 8,000 steps.
func WithEpochs(n int) Option {
	return func(c *config) {
		c.Epochs = n
		if n < 0 {
			c.invalid = fmt.Sprintf("epochs: got %d, want 0 or more", n)
		}
	}
}

// WithLearningRate sets Adam's first rate. The default is 1, or 0.01 for a new network, or 0.002
// for one that goes on training or is the caller's own.
func WithLearningRate(rate float64) Option {
	return func(c *config) {
		c.LearningRate = rate
		if rate == 0 {
			c.invalid = "learning rate: got 0, want more"
		}
	}
}

// WithRepulsion sets the weight γ of the push from random rows. The default is 1.
func WithRepulsion(gamma float64) Option { return func(c *config) { c.Repulsion = gamma } }

// WithNegativeSamples sets the random rows for each edge that acts, up to 1,000. The default is 5.
func WithNegativeSamples(n int) Option { return func(c *config) { c.NegativeSamples = n } }

// WithLocalConnectivity sets how many neighbours a row holds with full strength. The default is 1.
func WithLocalConnectivity(n float64) Option { return func(c *config) { c.LocalConnectivity = n } }

// WithMixRatio blends the fuzzy union of two rows' memberships (1, the default) with their intersection (0).
func WithMixRatio(ratio float64) Option { return func(c *config) { c.MixRatio = ratio } }

// WithDisconnectionDistance sets the distance from which rows have no edge, which may be +Inf. The
// default is that of rows with nothing in common: 1 for cosine, correlation, Hellinger, Jaccard, Dice, Sokal–Sneath and Hamming,
// the greatest of dense precomputed distances if many pairs are at it, and otherwise none.
func WithDisconnectionDistance(d float64) Option {
	return func(c *config) {
		c.Disconnection = min(d, math.MaxFloat32)
		if !(d > 0) {
			c.invalid = fmt.Sprintf("disconnection distance: got %v, want more than 0", d)
		}
	}
}

// WithInit sets the start. The default is [Spectral].
func WithInit(init Init) Option { return func(c *config) { c.Init, c.start = init, nil } }

// WithStart gives the start: a position for each row, in row-major order.
func WithStart(positions []float32) Option { return func(c *config) { c.start = positions } }

// WithKnownNeighbors gives each row's nearest other rows, as [knn.Graph] does, so
// that they are not searched for. It needs one fewer than [WithNeighbors], and ignores any more.
func WithKnownNeighbors(neighbors *knn.Neighbors) Option {
	return func(c *config) { c.known = neighbors }
}

// WithSearch passes [knn.Exact], [knn.Approximate] or [knn.WithEffort] to the search for neighbours.
func WithSearch(options ...knn.Option) Option { return func(c *config) { c.search = options } }

// Standardize gives each column a standard deviation of 1 before anything else, and
// makes a constant one 0. Dense columns are also centred. The model does the same to new rows.
func Standardize() Option { return func(c *config) { c.Standardize = true } }

// WithoutRows spares a classic model the time and memory of its copy of the rows. It then describes the fit, and can neither place rows nor be stored.
func WithoutRows() Option { return func(c *config) { c.rowless = true } }

// WithColumnNames has the model remember what its columns are called.
func WithColumnNames(names []string) Option { return func(c *config) { c.Names = slices.Clone(names) } }

// configure applies options to some settings, and gives the result a scope of its session, which the caller closes.
func configure(ctx context.Context, s settings, options []Option) (*config, error) {
	c := &config{settings: s, began: time.Now()}
	for _, o := range options {
		if o != nil {
			o(c)
		}
	}
	if ctx == nil {
		c.invalid = "the context is nil"
	}
	if c.invalid != "" {
		return nil, fmt.Errorf("%s: %w", c.invalid, tensor.ErrArgument)
	}
	if c.session == nil {
		c.session = tensor.DefaultSession()
	}
	if err := cmp.Or(c.check(), c.checkNetwork()); err != nil {
		return nil, err
	}
	if err := c.session.WithContext(ctx).Err(); err != nil {
		return nil, err
	}
	c.caller = c.session
	c.session = c.session.WithContext(ctx).Unrecorded().Scope()
	return c, nil
}

// run calls work on the host, with the session's threads, context and memory limit.
func (c *config) run(work func() error) error {
	return c.session.RunOnHost(func(call *tensor.Call) error {
		c.host = call
		return work()
	})
}

// reserveCopy counts a copy of some rows against the memory limit.
func (c *config) reserveCopy(rows *knn.Matrix) {
	c.host.Reserve(columns.MatrixBytes(rows, rows.IsSparse(), rows.IsFloat64()))
}

// reserveWords counts so many words of four bytes for each of n items against the memory limit.
func (c *config) reserveWords(n, words int) (release func()) {
	return c.host.Reserve(4 * int64(n) * int64(words))
}

func (s *settings) check() error {
	type limit struct {
		name           string
		got, low, high float64
	}
	limits := []limit{
		{"neighbors", float64(s.Neighbors), 2, math.MaxInt32}, {"components", float64(s.Components), 1, maxComponents},
		{"spread", s.Spread, 1e-3, 1e3}, {"min dist", s.MinDist, 0, s.Spread}, {"the curve's a", s.A, 0, 1e15}, {"the curve's b", s.B, 0, 100},
		{"epochs", float64(s.Epochs), -1, maxEpochs}, {"learning rate", s.LearningRate, 0, 1e6}, {"repulsion", s.Repulsion, 0, 1e6},
		{"negative samples", float64(s.NegativeSamples), 0, maxNegativeSamples}, {"local connectivity", s.LocalConnectivity, 0, 1e6},
		{"mix ratio", s.MixRatio, 0, 1}, {"target weight", s.TargetWeight, 0, 1}, {"batch size", float64(s.BatchSize), 2, maxWidth},
		{"hidden layers", float64(max(len(s.Hidden), len(s.Decoder))), 0, 256}, {"disconnection distance", s.Disconnection, 0, math.MaxFloat32},
	}
	for _, width := range slices.Concat(s.Hidden, s.Decoder) {
		limits = append(limits, limit{"a hidden layer's width", float64(width), 1, maxWidth})
	}
	if d := s.Density; d != nil {
		limits = append(limits, limit{"the density's weight", d.Weight, 0, 1e6}, limit{"the density's share of the epochs", d.Share, 0, 1},
			limit{"the density's variance shift", d.VarianceShift, 0, 1e6})
	}
	for _, l := range limits {
		if !(l.got >= l.low && l.got <= l.high) {
			return fmt.Errorf("%s: got %v, want %v to %v: %w", l.name, l.got, max(l.low, 0), l.high, tensor.ErrArgument)
		}
	}
	switch {
	case s.Init != Spectral && s.Init != PCA && s.Init != Random:
		return fmt.Errorf("init: got %q, want %s, %s or %s: %w", s.Init, Spectral, PCA, Random, tensor.ErrArgument)
	case s.Metric == knn.Precomputed && (s.Standardize || s.Parametric):
		return fmt.Errorf("precomputed distances can be neither standardised nor given to a network: %w", tensor.ErrArgument)
	case s.Density != nil && s.Parametric:
		return fmt.Errorf("a network cannot be a densMAP: %w", tensor.ErrArgument)
	}
	return s.checkOutputMetric()
}

// checkRows checks what has to match the rows of a fit.
func (c *config) checkRows(rows *knn.Matrix) error {
	if rows == nil || rows.Rows() == 0 {
		return fmt.Errorf("there are no rows: %w", knn.ErrTooFewRows)
	}
	n := rows.Rows()
	switch {
	case c.start != nil && c.Parametric:
		return fmt.Errorf("a network takes no start: %w", tensor.ErrArgument)
	case c.start != nil && len(c.start) != n*c.Components:
		return fmt.Errorf("start: got %d values, want %d for each of %d rows: %w", len(c.start), c.Components, n, tensor.ErrShape)
	case !finite(c.start):
		return fmt.Errorf("start: a value is not finite: %w", tensor.ErrArgument)
	case c.Names != nil && len(c.Names) != rows.Columns():
		return fmt.Errorf("column names: got %d for %d columns: %w", len(c.Names), rows.Columns(), tensor.ErrShape)
	case c.Metric == knn.Precomputed && rows.Columns() != n:
		return fmt.Errorf("precomputed distances: got %d×%d, want a square: %w", n, rows.Columns(), tensor.ErrShape)
	}
	return c.checkSupervision(n)
}

func finite[T float32 | float64](values []T) bool {
	return !slices.ContainsFunc(values, func(v T) bool { return !(math.Abs(float64(v)) <= math.MaxFloat64) })
}

// stage returns a function that reports a part of the work, which lies between two shares of the whole.
func (c *config) stage(from, to float64) func(done, total int) {
	const steps = 1000
	return func(done, total int) {
		if at := int(steps * (from + (to-from)*float64(done)/float64(max(total, 1)))); c.progress != nil && at > c.reported {
			c.reported = at
			c.progress(at, steps)
		}
	}
}
