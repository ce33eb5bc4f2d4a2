package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

type clusterCommand struct {
	Data           string  `arg:"" help:"A table: CSV or other text, Parquet, .xlsx, .npy, .npz, Matrix Market or Cell Ranger's folder; - for standard input."`
	Output         string  `short:"o" required:"" placeholder:"LABELS.npy" help:"int32 [rows]: 0 for the largest cluster, -1 for noise, and -2 for a row that was left out."`
	Probabilities  string  `placeholder:"P.npy" help:"Also write how firmly each row is in its cluster: float32 [rows]."`
	MinClusterSize int     `default:"5" placeholder:"N" help:"The fewest rows in a cluster (default: ${default})."`
	MinSamples     *int    `placeholder:"N" help:"The neighbourhood that gives a row its density, with the row itself; more leaves more noise (default: the size above)."`
	Epsilon        float64 `placeholder:"D" help:"Keep clusters whole that would part only below this distance."`
	Leaves         bool    `help:"Choose the finest clusters, and not those that last longest."`
	AllowSingle    bool    `help:"Let all the rows be one cluster."`
	Label          string  `placeholder:"COLUMN" help:"A column that is no feature."`
	searchFlags
	tableFlags
}

func (c clusterCommand) Validate() error {
	if c.MinClusterSize < 2 || c.MinSamples != nil && *c.MinSamples < 1 {
		return errors.New("--min-cluster-size must be 2 or more, and --min-samples 1 or more")
	}
	return c.check(c.tableFlags)
}

func (c clusterCommand) Run(e *environment) error {
	paths := nonEmpty(c.Output, c.Probabilities)
	if err := checkArrayOutputs(paths, c.Data); err != nil {
		return err
	}
	s, d, err := c.open(e, c.tableFlags, c.Data, c.Label)
	if err != nil {
		return err
	}

	o := hdbscan.Options{MinClusterSize: c.MinClusterSize, Epsilon: c.Epsilon, Leaves: c.Leaves, AllowSingleCluster: c.AllowSingle}
	if c.MinSamples != nil {
		o.MinSamples = *c.MinSamples
	}
	var model *hdbscan.Model
	update, finish := e.progress("clustering")
	seconds, err := timed(s, func() error {
		rows, err := c.searched(d, s)
		if err == nil {
			model, err = hdbscan.Fit(e.ctx, rows, o, c.searchOptions(s, update)...)
		}
		return err
	})
	if finish(); err != nil {
		return err
	}
	const leftOut = -2
	if err := writeArrays(paths, []tensor.Array{
		tensor.ArrayOf(lineUp(d, model.Labels(), 1, leftOut), d.Rows), tensor.ArrayOf(lineUp(d, model.Probabilities(), 1, float32(math.NaN())), d.Rows),
	}); err != nil {
		return err
	}
	found, counts := model.Neighbors(), countClusters(model.Labels())
	report := map[string]any{"seconds": seconds, "backend": ranOn(s).Backend(), "exact": found.Exact, "recall": found.Recall}
	counts.addTo(report)
	return d.report(e, report, func(w io.Writer) {
		fmt.Fprintf(w, "found %v in %s, and wrote %s\n", counts, duration(seconds), c.Output)
		if len(counts.sizes) == 0 && !c.AllowSingle {
			fmt.Fprintln(w, "the rows never part into two clusters; try a smaller --min-cluster-size, or --allow-single")
		}
		fmt.Fprintln(w, describeSearch(found))
	})
}

// clusterCounts is the size of each cluster, and the rows that are in none.
type clusterCounts struct {
	sizes []int
	noise int
}

func countClusters(labels []int32) clusterCounts {
	c := clusterCounts{sizes: make([]int, slices.Max(labels)+1)}
	for _, label := range labels {
		if label == hdbscan.Noise {
			c.noise++
		} else {
			c.sizes[label]++
		}
	}
	return c
}

func (c clusterCounts) String() string {
	return fmt.Sprintf("%s and %s of noise", plural(len(c.sizes), "cluster"), plural(c.noise, "row"))
}

func (c clusterCounts) addTo(report map[string]any) {
	report["clusters"], report["noise"], report["cluster_sizes"] = len(c.sizes), c.noise, c.sizes
}

// clusterMap returns the HDBSCAN cluster of each position. A size of 0 is the default. A row that has no
// neighbour is noise, since its position says nothing.
func clusterMap(e *environment, s *tensor.Session, model *umap.Model, size int) ([]int32, error) {
	const rowsInEach, leastSize, mostSamples = 100, 5, 15
	all, err := knn.Dense(model.Embedding(), model.Components())
	if err != nil {
		return nil, err
	}
	var placed []int32
	for i := range int32(all.Rows()) {
		if _, isolated := slices.BinarySearch(model.IsolatedRows(), i); !isolated {
			placed = append(placed, i)
		}
	}
	labels := slices.Repeat([]int32{hdbscan.Noise}, all.Rows())
	size = cmp.Or(size, max(leastSize, len(placed)/rowsInEach))
	if len(placed) < size {
		return labels, nil
	}
	clusters, err := hdbscan.Fit(e.ctx, all.Select(placed), hdbscan.Options{MinClusterSize: size, MinSamples: min(size, mostSamples)}, knn.WithSession(s))
	if err != nil {
		return nil, err
	}
	for at, label := range clusters.Labels() {
		labels[placed[at]] = label
	}
	return labels, nil
}

// addClusters adds a column of clusters, under a name that the table lacks. It is the first colouring unless there is a label.
func (c *describing) addClusters(d *dataset, labels []int32) {
	column := table.TextColumn{Name: "cluster", Cells: make([]string, d.Rows)}
	for slices.Contains(slices.Concat(columnNames(c.all), columnNames(c.shown)), column.Name) {
		column.Name = "umap_" + column.Name
	}
	for i, label := range labels {
		column.Cells[d.kept[i]] = strconv.Itoa(int(label))
	}
	at := 0
	if c.labelled {
		at = 1
	}
	c.all, c.shown, c.clusters = append(c.all, column), slices.Insert(c.shown, at, column), column.Name
}
