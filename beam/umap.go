package kilnbeam

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"sort"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/internal/philox"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

func init() { register(sampleFn{}, fitFn{}, transformFn{}, transformSpanFn{}) }

// DefaultSampleRows is the size of a sample, unless a [FitOptions] gives another.
const DefaultSampleRows = 100_000

// FitOptions is the settings of [FitUMAP]. Zero values are the defaults of package umap.
type FitOptions struct {
	SampleRows              int
	Seed                    uint64 // of the sample and of the fit
	Neighbors, Components   int
	MinDist                 *float64
	Epochs                  int
	Metric                  string // as for [knn.ParseMetric], but not precomputed
	Standardize, Parametric bool
}

// Check reports a setting that would fail the job.
func (f FitOptions) Check(ctx context.Context) error {
	if f.SampleRows < 0 {
		return fmt.Errorf("got a sample of %d rows, want 1 or more: %w", f.SampleRows, tensor.ErrArgument)
	}
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return err
	}
	defer s.Close()
	f.Parametric = false
	_, err = f.run(ctx, s, tensor.ArrayOf([]float32{0}, 1, 1)) // package umap checks its options, and has nothing to do for one row
	return err
}

func (f FitOptions) run(ctx context.Context, s *tensor.Session, parts ...tensor.Array) (*umap.Model, error) {
	metric, err := parseMetric(f.Metric)
	if err != nil {
		return nil, err
	}
	rows, err := joinRows(parts...)
	if err != nil {
		return nil, err
	}
	options := []umap.Option{umap.WithSession(s), umap.WithSeed(f.Seed), umap.WithMetric(metric)}
	add := func(given bool, option umap.Option) {
		if given {
			options = append(options, option)
		}
	}
	add(f.Neighbors != 0, umap.WithNeighbors(f.Neighbors))
	add(f.Components != 0, umap.WithComponents(f.Components))
	add(f.Epochs != 0, umap.WithEpochs(f.Epochs))
	add(f.Standardize, umap.Standardize())
	add(f.Parametric, umap.Parametric())
	if f.MinDist != nil {
		options = append(options, umap.WithMinDist(*f.MinDist))
	}
	return umap.Fit(ctx, rows, options...)
}

// Sample returns, in ascending order, the rows from start up to end that the fit
// draws from a total. The rows are cut into SampleRows runs of equal length, and
// the seed picks one of each, so no worker needs to know of another's.
func (f FitOptions) Sample(start, end, total int64) (rows []int64) {
	size := min(total, int64(orDefault(f.SampleRows, DefaultSampleRows)))
	edge := func(run int64) int64 {
		high, low := bits.Mul64(uint64(run), uint64(total))
		quotient, _ := bits.Div64(high, low, uint64(size))
		return int64(quotient)
	}
	first := sort.Search(int(max(size, 0)), func(run int) bool { return edge(int64(run)+1) > start })
	for run := int64(first); run < size && edge(run) < end; run++ {
		random := philox.At(uint64(run), f.Seed)
		offset, _ := bits.Mul64(uint64(random[0])<<32|uint64(random[1]), uint64(edge(run+1)-edge(run)))
		if row := edge(run) + int64(offset); row >= start && row < end {
			rows = append(rows, row)
		}
	}
	return rows
}

// FitUMAP fits a model, on one worker, to the [FitOptions.Sample] of a collection of
// [Block], less the rows that are not finite. It returns a collection of one
// []byte, the model's file, or of none if there are no rows.
func FitUMAP(s beam.Scope, blocks beam.PCollection, fit FitOptions, o Options) beam.PCollection {
	s = s.Scope("kiln.FitUMAP")
	return beam.ParDo(s, &fitFn{o, fit}, gather(s, o, beam.ParDo(s, &sampleFn{fit}, blocks)))
}

type sampleFn struct{ Fit FitOptions }

func (f *sampleFn) ProcessElement(b Block, emit func(parcel)) {
	all, width := b.Data, b.Columns*int64(b.DType.Size())
	rows := f.Fit.Sample(b.First, b.First+int64(b.Rows()), b.Total)
	b.Data, b.IDs, b.Missing = nil, IDs{}, nil
	for _, row := range rows {
		b.Data = append(b.Data, all[(row-b.First)*width:][:width]...)
	}
	if len(rows) > 0 {
		emit(pack(b, b.id(), "sample"))
	}
}

type fitFn struct {
	Options Options
	Fit     FitOptions
}

func (f *fitFn) ProcessElement(ctx context.Context, t task) ([]byte, error) {
	s, err := f.Options.session(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var parts []tensor.Array
	for _, p := range t.Pieces {
		u, err := unpack[Block](p).usable()
		if err != nil {
			return nil, err
		}
		parts = append(parts, u.values)
	}
	model, err := f.Fit.run(ctx, s, parts...)
	if err != nil {
		return nil, fmt.Errorf("fitting the finite rows of the sample: %w", err)
	}
	var file bytes.Buffer
	err = model.Write(&file, umap.FormatOf("model.safetensors"))
	return file.Bytes(), err
}

// TransformUMAP places each row of a collection of [Block] by a model from
// [FitUMAP] or [ReadModel]. It returns blocks of float32 positions, and the
// [Problems]: rows that are not finite, whose positions are NaN, and files whose
// columns the model does not have, which get no blocks.
func TransformUMAP(s beam.Scope, model, blocks beam.PCollection, o Options) (positions, problems beam.PCollection) {
	s = s.Scope("kiln.TransformUMAP")
	return beam.ParDo2(s, &transformFn{Options: o}, blocks, modelInputs(s, model)...)
}

// TransformArrays is [TransformUMAP] of [ReadArrays], in one step. Between those two, Flink would store all the rows.
func TransformArrays(s beam.Scope, model, files beam.PCollection, columns int, o Options) (positions, problems beam.PCollection) {
	s = s.Scope("kiln.TransformArrays")
	spans, unread := numberRows(s, files, columns, reading{Options: o})
	positions, unplaced := beam.ParDo2(s, &transformSpanFn{o}, gatherWith(s, o, model, spans))
	return positions, beam.Flatten(s, unread, unplaced)
}

var umapModels modelCache[umap.Model]

func loadUMAP(v shared) (*umap.Model, error) { return loadShared(v, umap.Load) }

type transformSpanFn struct{ Options Options }

func (f *transformSpanFn) ProcessElement(ctx context.Context, t task, emit func(Block), fail func(Problems)) error {
	model, err := umapModels.under(modelKey{t.Shared.Digest, f.Options}, func() (*umap.Model, error) { return loadUMAP(t.Shared) })
	if err != nil {
		return err
	}
	transform := transformFn{f.Options, model}
	return eachBlock(ctx, t, func(b Block) error { return transform.place(ctx, b, emit, fail) })
}

type transformFn struct {
	Options Options
	model   *umap.Model
}

func (f *transformFn) ProcessElement(ctx context.Context, b Block, digest, model func(*[]byte) bool, emit func(Block), fail func(Problems)) (err error) {
	if f.model == nil {
		if f.model, err = umapModels.fetch(digest, model, f.Options, loadUMAP); err != nil {
			return err
		}
	}
	return f.place(ctx, b, emit, fail)
}

func (f *transformFn) place(ctx context.Context, b Block, emit func(Block), fail func(Problems)) error {
	s, err := f.Options.session(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if int(b.Columns) != f.model.Columns() {
		if b.Start == 0 {
			fail(unreadable(b.File.Path, fmt.Errorf("got rows of %d columns, and the model has %d", b.Columns, f.model.Columns())))
		}
		return nil
	}
	u, err := b.usable()
	if err != nil {
		return err
	}
	positions, err := f.model.Transform(ctx, u.matrix, umap.WithSession(s))
	if err != nil {
		return fmt.Errorf("%s, from row %d: %w", b.File.Path, b.Start, err)
	}
	u.bad.emitTo(fail)
	emit(b.With(lineUp(positions, u.kept, b.Rows(), f.model.Components(), nan)))
	return nil
}

func parseMetric(name string) (knn.Metric, error) {
	metric, err := knn.ParseMetric(cmp.Or(name, "euclidean"))
	if metric == knn.Precomputed {
		err = fmt.Errorf("precomputed distances cannot be cut into blocks: %w", tensor.ErrArgument)
	}
	return metric, err
}
