package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/umap"
)

type umapCommand struct {
	Fit       umapFitCommand       `cmd:"" help:"Embed the rows of a table."`
	Transform umapTransformCommand `cmd:"" help:"Place new rows by a model."`
}

type umapFitCommand struct {
	Data string `arg:"" help:"A table: CSV or other text, Parquet, .xlsx, .npy, .npz, Matrix Market or Cell Ranger's folder; - for standard input."`
	embeddingFlags
	Neighbors      int           `default:"15" placeholder:"K" help:"The size of a neighbourhood, with the row itself (default: ${default})."`
	MinDist        float64       `default:"0.1" placeholder:"D" help:"How closely points may pack (default: ${default})."`
	Spread         float64       `default:"1" placeholder:"S" help:"The scale of the map (default: ${default})."`
	Components     int           `default:"2" placeholder:"C" help:"The map's dimensions (default: ${default})."`
	Epochs         *int          `placeholder:"N" help:"Passes over the graph (default: by the table's size)."`
	Init           string        `enum:"spectral,pca,random" default:"spectral" placeholder:"spectral|pca|random" help:"Where the layout starts."`
	Supervised     bool          `help:"Let the labels pull their classes together. An empty label, NA or NaN is unknown."`
	Densmap        bool          `help:"Keep sparse regions spread out and dense ones tight. Such a model cannot place rows."`
	Cluster        bool          `help:"Find the map's clusters by HDBSCAN, for the CSV file, the page and the picture. Noise is -1."`
	MinClusterSize *int          `placeholder:"N" help:"The fewest rows in one (default: a hundredth of the rows, and at least 5)."`
	Parametric     bool          `help:"Fit a network, whose model is small and does not hold the rows."`
	Hidden         []int         `placeholder:"W,W" help:"The widths of its hidden layers (default: 100,100,100)."`
	Patience       int           `placeholder:"N" help:"Stop its training after so many epochs with no lower loss."`
	TargetLoss     float64       `placeholder:"L" help:"Stop it at this loss."`
	Timeout        time.Duration `placeholder:"TIME" help:"Stop it by this time after the fit began, such as 90s."`
	Model          string        `placeholder:"FILE" help:"Also write the model: GGUF if the name ends in .gguf, and otherwise safetensors."`
	encoderFlags
	searchFlags
	tableFlags
}

func (c umapFitCommand) Validate() error {
	switch {
	case c.Supervised && c.Label == "" && c.Labels == "":
		return errors.New("--supervised needs --label or --labels")
	case c.MinClusterSize != nil && (!c.Cluster || *c.MinClusterSize < 2):
		return errors.New("--min-cluster-size needs --cluster, and must be 2 or more")
	case !c.Parametric && (c.Hidden != nil || c.stopping() != umap.Stopping{}):
		return errors.New("--hidden needs --parametric, and so do --patience, --target-loss and --timeout")
	}
	return c.check(c.tableFlags)
}

func (c umapFitCommand) stopping() umap.Stopping {
	return umap.Stopping{Patience: c.Patience, Loss: c.TargetLoss, Timeout: c.Timeout}
}

func (c umapFitCommand) fitOptions(d *dataset, columns describing) []umap.Option {
	options := []umap.Option{
		umap.WithNeighbors(c.Neighbors), umap.WithMinDist(c.MinDist), umap.WithSpread(c.Spread), umap.WithComponents(c.Components), umap.WithInit(umap.Init(c.Init)),
		umap.WithMetric(c.Metric), umap.WithSeed(c.Seed), umap.WithSearch(c.method()...), umap.WithColumnNames(d.Names),
	}
	if c.Epochs != nil {
		options = append(options, umap.WithEpochs(*c.Epochs))
	}
	if c.Standardize {
		options = append(options, umap.Standardize())
	}
	if c.Model == "" {
		options = append(options, umap.WithoutRows())
	}
	if c.Densmap {
		options = append(options, umap.WithDensity(2, 0.3, 0.1))
	}
	if c.Parametric {
		options = append(options, umap.Parametric(c.Hidden...), umap.WithStopping(c.stopping()))
	}
	if c.Supervised {
		labels := columns.all[0]
		codes, classes := map[string]int32{"": -1, "NA": -1, "NaN": -1, "nan": -1}, make([]int32, len(d.kept))
		for i, row := range d.kept {
			if _, seen := codes[labels.Cells[row]]; !seen {
				codes[labels.Cells[row]] = int32(len(codes))
			}
			classes[i] = codes[labels.Cells[row]]
		}
		options = append(options, umap.WithLabels(classes))
	}
	return options
}

func (c umapFitCommand) Run(e *environment) error {
	if err := c.checkOutputs(nonEmpty(c.Model), c.Data); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	var d *dataset
	flags, text := c.reading(c.tableFlags)
	if c.Text == "" {
		d, err = flags.load(c.Data, text...)
	} else {
		d, err = c.embed(e, c.Data, flags, text)
	}
	if err != nil {
		return err
	}
	c.advise(d, s.Threads())
	columns, err := c.describing(d)
	if err != nil {
		return err
	}

	defer collectSooner(4 * len(d.Values))()
	var model *umap.Model
	update, finish := e.progress("fitting")
	seconds, err := timed(s, func() (err error) {
		model, err = umap.Fit(e.ctx, d.matrix, append(c.fitOptions(d, columns), umap.WithSession(s), umap.WithProgress(update))...)
		return err
	})
	if finish(); err != nil {
		return err
	}
	var clusters clusterCounts
	if c.Cluster {
		labels, err := clusterMap(e, s, model, *cmp.Or(c.MinClusterSize, new(0)))
		if err != nil {
			return err
		}
		columns.addClusters(d, labels)
		clusters = countClusters(labels)
	}
	caveats := fitCaveats(model)
	files := c.files(embedding{
		decimal: c.options().Decimal, caveats: caveats, neighbors: model.Neighbors(),
		source: c.Data, dataset: d, columns: columns, positions: model.Embedding(), axes: c.Components,
		method: fmt.Sprintf("%d neighbours, min dist %v, %v", c.Neighbors, c.MinDist, c.Metric),
	})
	if err := writeWithModel(files, model, c.Model); err != nil {
		return err
	}
	holdings, found := columns.holdings(c.Output, d.Rows <= mostRowsWithNeighbors), model.Neighbors()
	if c.Model != "" {
		holdings = append(holdings, modelHolding(c.Model, model, d))
	}
	report := map[string]any{
		"holds": holdings, "exact": found.Exact, "recall": found.Recall, "isolated_rows": len(model.IsolatedRows()),
		"seconds": seconds, "backend": ranOn(s).Backend(), "connected_components": model.ConnectedComponents(), "warnings": append([]string{}, model.Warnings()...),
	}
	if c.Parametric {
		report["losses"] = append([]float64{}, model.Losses()...)
	}
	if c.Cluster {
		clusters.addTo(report)
	}
	return d.report(e, report, func(w io.Writer) {
		for _, caveat := range caveats {
			fmt.Fprintln(w, caveat)
		}
		if c.Cluster {
			fmt.Fprintf(w, "the map has %v\n", clusters)
		}
		fmt.Fprintf(w, "fitted in %s, and wrote %s\n", duration(seconds), someNames(append(slices.Clone(c.Output), nonEmpty(c.Model)...), len(files)+len(nonEmpty(c.Model))))
		writeHoldings(w, holdings)
	})
}

// fitCaveats returns what the command and its page say of a fit.
func fitCaveats(model *umap.Model) (caveats []string) {
	for _, warning := range model.Warnings() {
		caveats = append(caveats, "warning: "+warning)
	}
	if found := model.Neighbors(); !found.Exact {
		caveats = append(caveats, describeSearch(found))
	}
	if n := model.ConnectedComponents(); n > 1 {
		caveats = append(caveats, fmt.Sprintf("the graph has %d separate parts; the gaps between them mean little", n))
	}
	return caveats
}

type umapTransformCommand struct {
	Model string `arg:"" help:"A model from kiln umap fit."`
	Data  string `arg:"" help:"A table with the model's columns. If both have names, the order is free and other columns are passed over."`
	embeddingFlags
	encoderFlags
	tableFlags
}

func (c umapTransformCommand) Run(e *environment) error {
	if err := c.checkOutputs(nil, c.Data, c.Model); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	model, err := umap.Load(c.Model)
	if err != nil {
		return err
	}
	d, err := c.read(e, model)
	if err != nil {
		return err
	}
	columns, err := c.describing(d)
	if err != nil {
		return err
	}

	var positions []float32
	update, finish := e.progress("placing")
	seconds, err := timed(s, func() (err error) {
		positions, err = model.Transform(e.ctx, d.matrix, umap.WithSession(s), umap.WithProgress(update))
		return err
	})
	if finish(); err != nil {
		return err
	}
	files := c.files(embedding{
		source: c.Data, dataset: d, columns: columns, positions: positions, axes: model.Components(), method: "placed by a model", decimal: c.options().Decimal,
	})
	if err := writeWithModel(files, nil, ""); err != nil {
		return err
	}
	holdings := columns.holdings(c.Output, false)
	return d.report(e, map[string]any{"seconds": seconds, "backend": ranOn(s).Backend(), "holds": holdings}, func(w io.Writer) {
		fmt.Fprintf(w, "placed in %s, and wrote %s\n", duration(seconds), someNames(c.Output, len(c.Output)))
		writeHoldings(w, holdings)
	})
}

// read returns the model's columns of the table. Its means fill gaps, so that a row does not depend on the others.
func (c umapTransformCommand) read(e *environment, model *umap.Model) (*dataset, error) {
	flags, text := c.reading(c.tableFlags)
	if c.Text != "" {
		return c.embed(e, c.Data, flags, text)
	}
	o := flags.options()
	o.Text, o.Numbers = text, model.ColumnNames()
	for _, name := range c.Show {
		isNamed := func(other string) bool { return strings.EqualFold(other, name) }
		if o.Numbers != nil && !slices.ContainsFunc(slices.Concat(o.Numbers, o.Text), isNamed) {
			o.Text = append(o.Text, name)
		}
	}
	t, err := readTable(c.Data, o)
	switch {
	case errors.Is(err, table.ErrColumn):
		return nil, fmt.Errorf("%w; it needs those that the model was fitted to, and those that flags name", err)
	case err != nil:
		return nil, err
	case t.Columns != model.Columns():
		return nil, fmt.Errorf("%s: got %s, and the model has %d", c.Data, plural(t.Columns, "column")+" of numbers", model.Columns())
	}
	return c.complete(c.Data, t, model.ColumnMeans())
}
