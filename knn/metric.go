package knn

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Metric is a distance between rows. Metrics can be compared with ==, and the
// zero value is [Euclidean]. A distance beyond float32 is given as the largest float32.
type Metric struct{ metric nearest.Metric }

var (
	// Euclidean is √Σ(x − y)².
	Euclidean = Metric{}
	// Cosine is 1 minus the cosine of the angle between rows, from 0 to 2. A row of
	// zeros is at 0 from another such row, and at 1 from all others.
	Cosine = Metric{nearest.Metric{Kind: nearest.Cosine}}
	// Manhattan is Σ|x − y|.
	Manhattan = Metric{nearest.Metric{Kind: nearest.Manhattan}}
	// Chebyshev is the greatest |x − y|.
	Chebyshev = Metric{nearest.Metric{Kind: nearest.Chebyshev}}
	// Correlation is [Cosine] after each row's mean is taken from it.
	Correlation = Metric{nearest.Metric{Kind: nearest.Correlation}}
	// Hamming is the fraction of columns that differ.
	Hamming = Metric{nearest.Metric{Kind: nearest.Hamming}}
	// Jaccard is, of the columns where either row is not 0, the fraction where
	// the other is. It is 0 if there are none.
	Jaccard = Metric{nearest.Metric{Kind: nearest.Jaccard}}
	// InnerProduct is 1 − Σx·y, of values in float32. It may be negative, and a row need not be its own
	// nearest, so only [Search] and a [LiveIndex] take it.
	InnerProduct = Metric{nearest.Metric{Kind: nearest.InnerProduct}}
	// Precomputed says that the matrices hold distances, none negative: column j
	// is the distance to row j. So the rows are n × n and queries are m × n. In
	// a sparse matrix, only the stored entries can be neighbours.
	Precomputed = Metric{nearest.Metric{Kind: nearest.Precomputed}}
)

// The metrics that only the CPU has. Each pair is measured without vector code, from values in float32.
var (
	// Canberra is Σ|x − y|/(|x| + |y|).
	Canberra = Metric{nearest.Metric{Kind: nearest.Canberra}}
	// BrayCurtis is Σ|x − y|/Σ|x + y|.
	BrayCurtis = Metric{nearest.Metric{Kind: nearest.BrayCurtis}}
	// Haversine is the angle between places, whose two dense columns are latitude and longitude in radians.
	Haversine = Metric{nearest.Metric{Kind: nearest.Haversine}}
	// Hellinger is √(1 − Σ√(p·q)), where p and q are the rows divided by their sums. No value may be negative.
	Hellinger = Metric{nearest.Metric{Kind: nearest.Hellinger}}
	// Poincare is the hyperbolic distance between rows of length below 1.
	Poincare = Metric{nearest.Metric{Kind: nearest.Poincare}}
	// SymmetricKL is the mean of the two Kullback–Leibler divergences between such p and q.
	SymmetricKL = Metric{nearest.Metric{Kind: nearest.SymmetricKL}}
	// LLDirichlet is the root of the symmetric relative log-likelihood of rows of counts, under each other's Dirichlet-multinomial.
	LLDirichlet = Metric{nearest.Metric{Kind: nearest.LLDirichlet}}

	// Matching and the rest compare the sets of columns that are not 0, as SciPy's do. Equal sets are at 0.
	Matching       = Metric{nearest.Metric{Kind: nearest.Matching}}
	Dice           = Metric{nearest.Metric{Kind: nearest.Dice}}
	Kulsinski      = Metric{nearest.Metric{Kind: nearest.Kulsinski}}
	RogersTanimoto = Metric{nearest.Metric{Kind: nearest.RogersTanimoto}}
	RussellRao     = Metric{nearest.Metric{Kind: nearest.RussellRao}}
	SokalSneath    = Metric{nearest.Metric{Kind: nearest.SokalSneath}}
	Yule           = Metric{nearest.Metric{Kind: nearest.Yule}}
)

var metricNames = []string{
	nearest.Euclidean: "euclidean", nearest.Cosine: "cosine", nearest.Manhattan: "manhattan",
	nearest.Chebyshev: "chebyshev", nearest.Minkowski: "minkowski", nearest.Correlation: "correlation",
	nearest.Hamming: "hamming", nearest.Jaccard: "jaccard", nearest.Precomputed: "precomputed",
	nearest.Canberra: "canberra", nearest.BrayCurtis: "braycurtis", nearest.Haversine: "haversine", nearest.Hellinger: "hellinger",
	nearest.Poincare: "poincare", nearest.SymmetricKL: "symmetric_kl", nearest.LLDirichlet: "ll_dirichlet", nearest.Matching: "matching",
	nearest.Dice: "dice", nearest.Kulsinski: "kulsinski", nearest.RogersTanimoto: "rogerstanimoto", nearest.RussellRao: "russellrao",
	nearest.SokalSneath: "sokalsneath", nearest.Yule: "yule", nearest.InnerProduct: "inner_product",
}

// Minkowski returns the metric (Σ|x − y|^p)^(1/p), which for a p of 1, 2 and +Inf
// is [Manhattan], [Euclidean] and [Chebyshev]. Using it is an error unless p ≥ 1.
func Minkowski(p float64) Metric {
	switch p {
	case 1:
		return Manhattan
	case 2:
		return Euclidean
	case math.Inf(1):
		return Chebyshev
	}
	return Metric{nearest.Metric{Kind: nearest.Minkowski, P: p}}
}

// ParseMetric returns the metric with a name, in any case: that of its variable,
// "symmetric_kl", "ll_dirichlet", "inner_product", or "minkowski:" and a power, as in "minkowski:3".
func ParseMetric(name string) (Metric, error) {
	m, err := parseMetric(name)
	return m, named("ParseMetric", err)
}

func parseMetric(name string) (Metric, error) {
	base, power, hasPower := strings.Cut(strings.ToLower(name), ":")
	kind := slices.Index(metricNames, base)
	if kind == int(nearest.Minkowski) {
		p, err := strconv.ParseFloat(power, 64)
		if err != nil {
			return Metric{}, fmt.Errorf("metric %q: want a power, as in minkowski:3: %w", name, tensor.ErrArgument)
		}
		return Minkowski(p), Minkowski(p).check()
	}
	if kind < 0 || hasPower {
		known := strings.Replace(strings.Join(metricNames, ", "), "minkowski", "minkowski:P", 1)
		return Metric{}, fmt.Errorf("unknown metric %q, want one of %s: %w", name, known, tensor.ErrArgument)
	}
	return Metric{nearest.Metric{Kind: nearest.Kind(kind)}}, nil
}

func (m Metric) check() error {
	if m.metric.Kind == nearest.Minkowski && !(m.metric.P >= 1) {
		return fmt.Errorf("metric %v: want a power of at least 1: %w", m, tensor.ErrArgument)
	}
	return nil
}

// checkDomain refuses rows for which the metric is not defined.
func (m Metric) checkDomain(rows *Matrix) error {
	if err := m.metric.CheckDomain(&rows.rows); err != nil {
		return fmt.Errorf("metric %v: %w: %w", m, err, tensor.ErrArgument)
	}
	return nil
}

// checkRadius refuses rows that are too long to lift.
func checkRadius(radius float64) error {
	if radius > math.MaxFloat32/4 {
		return fmt.Errorf("metric %v: a row has the length %g, which is near float32's end: %w", InnerProduct, radius, tensor.ErrArgument)
	}
	return nil
}

// String returns the name that [ParseMetric] takes.
func (m Metric) String() string {
	if m.metric.Kind == nearest.Minkowski {
		return "minkowski:" + strconv.FormatFloat(m.metric.P, 'g', -1, 64)
	}
	return metricNames[m.metric.Kind]
}

// MarshalText returns the metric's name.
func (m Metric) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText is [ParseMetric].
func (m *Metric) UnmarshalText(text []byte) error {
	parsed, err := ParseMetric(string(text))
	if err == nil {
		*m = parsed
	}
	return err
}
