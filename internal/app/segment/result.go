package segment

import (
	"cmp"
	"slices"

	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/spool"
)

// Result is a class for each point of a survey. They wait in the temporary directory until Close.
type Result struct {
	Files []survey.File
	Tiles int
	Fit
	// Kept is the number of points that kept the file's class.
	Kept int64
	// ASPRS reports that the files' labels are LAS's classes.
	ASPRS bool
	// These are over the points that had a label and were classed. They are nil if
	// there are none, or if the survey was never classified.
	Network, Majority, Height *Score

	starts   []int64 // the index in the survey of each file's first point, and the total
	recent   []verdict
	verdicts spool.Runs[int, verdict] // by file
	tallies  [3]confusion
}

type verdict struct {
	index  int64
	class  int32
	scored bool
}

func newResult(files []survey.File, fit Fit) *Result {
	r := &Result{Files: files, Fit: fit, starts: []int64{0}, tallies: [3]confusion{{}, {}, {}}}
	for i, f := range files {
		r.starts = append(r.starts, r.starts[i]+f.Points)
	}
	return r
}

// Points returns the class of each point of a file, with -1 for one that is not finite, or is withheld and
// had none. scored says whether the network classed the point, and the file had a label to compare.
func (r *Result) Points(file int) (classes []int32, scored []bool, _ error) {
	n := int(r.Files[file].Points)
	classes, scored = slices.Repeat([]int32{-1}, n), make([]bool, n)
	return classes, scored, r.verdicts.Each(file, func(verdicts []verdict) error {
		for _, v := range verdicts {
			classes[v.index-r.starts[file]], scored[v.index-r.starts[file]] = v.class, v.scored
		}
		return nil
	})
}

// Close removes what waits in the temporary directory.
func (r *Result) Close() { r.verdicts.Close() }

func (r *Result) record(p *point, class int32) {
	if p.role != classed {
		r.Kept++
	}
	r.recent = append(r.recent, verdict{p.index, class, p.role == classed && p.label >= 0})
}

// sorted returns the recent verdicts in the survey's order.
func (r *Result) sorted() []verdict {
	slices.SortFunc(r.recent, func(a, b verdict) int { return cmp.Compare(a.index, b.index) })
	return r.recent
}

// flush files the recent verdicts.
func (r *Result) flush() error {
	for left := r.sorted(); len(left) > 0; {
		next, _ := slices.BinarySearch(r.starts, left[0].index+1)
		n, _ := slices.BinarySearchFunc(left, r.starts[next], func(v verdict, end int64) int { return cmp.Compare(v.index, end) })
		if err := r.verdicts.Add(next-1, left[:n]); err != nil {
			return err
		}
		left = left[n:]
	}
	r.recent = r.recent[:0]
	return nil
}
