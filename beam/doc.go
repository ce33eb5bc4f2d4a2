// Package kilnbeam is kiln as Apache Beam transforms, for work that does not fit
// one machine: classing a survey, embedding texts, UMAP, nearest neighbours,
// multi-scalar multiplication and BLS verification.
//
// Elements are blocks of rows. On one back end and kind of CPU, a result has the
// bits that one machine would give, however the input is cut into files, blocks
// and tiles. Bad input does not fail a job: a transform returns its [Problems]
// beside its result. Files are written whole or not at all, so a bundle may run twice.
//
// The transforms take bounded collections in the global window. A program imports
// the Beam file systems that its paths need. docs/beam.md is the manual.
package kilnbeam
