package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
)

// advise notes the features that would decide the neighbours in a way that is seldom meant.
func (f searchFlags) advise(d *dataset, threads int) {
	for _, name := range d.Names {
		if slices.Contains([]string{"label", "labels", "class", "target", "cluster"}, strings.ToLower(name)) {
			d.Notes = append(d.Notes, fmt.Sprintf("the column %q counts as a feature; --label or --drop keeps it out", name))
		}
	}
	if f.Standardize || f.Metric != knn.Euclidean || d.Names == nil || d.Columns < 3 {
		return
	}
	_, deviations := columns.Moments(d.matrix, threads)
	variance, most := 0.0, slices.Max(deviations)
	for _, deviation := range deviations {
		variance += deviation * deviation
	}
	if share := most * most / variance; share > 0.95 {
		d.Notes = append(d.Notes, fmt.Sprintf("the column %q has %.1f%% of the variance; --standardize gives each the same",
			d.Name(slices.Index(deviations, most)), 100*share))
	}
}
