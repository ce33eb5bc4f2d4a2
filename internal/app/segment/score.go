package segment

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Score compares classes with a file's own, over the points that have one.
type Score struct {
	Accuracy float64 `json:"accuracy"`
	// MIoU is the mean of IoU, which has each class that the file has.
	MIoU float64           `json:"miou"`
	IoU  map[int32]float64 `json:"iou"`
	// Counts is the points that have each class in the file.
	Counts map[int32]int64 `json:"-"`
}

// confusion counts points by their true class and their predicted one.
type confusion map[[2]int32]int64

func (c confusion) score() Score {
	var total, right float64
	truths, guesses := map[int32]float64{}, map[int32]float64{}
	for pair, n := range c {
		truths[pair[0]] += float64(n)
		guesses[pair[1]] += float64(n)
		total += float64(n)
	}
	s := Score{IoU: map[int32]float64{}, Counts: map[int32]int64{}}
	for _, class := range slices.Sorted(maps.Keys(truths)) {
		both := float64(c[[2]int32{class, class}])
		s.IoU[class], s.Counts[class] = both/(truths[class]+guesses[class]-both), int64(truths[class])
		right, s.MIoU = right+both, s.MIoU+s.IoU[class]/float64(len(truths))
	}
	s.Accuracy = right / total
	return s
}

// HeightRule is the baseline that classes a point by its height above the lowest
// point nearby, and by nothing else.
type HeightRule struct {
	Square  int     `json:"square"`  // which of the radii
	Classes []int32 `json:"classes"` // for each band of heights
}

const bands = 64

// band widens from a hundredth of a voxel at the ground to the last, at about 100.
func band(height float64) int { return int(min(7*math.Log1p(100*height), bands-1)) }

func (r HeightRule) check() error {
	if r.Square < 0 || r.Square >= len(radii) || len(r.Classes) != bands {
		return fmt.Errorf("got a height rule of square %d and %d bands, want 0 to %d and %d", r.Square, len(r.Classes), len(radii)-1, bands)
	}
	return nil
}

func (r HeightRule) classify(h heights) int32 { return r.Classes[band(h[r.Square])] }

// heightCounts is, for each square and band, the points of each class.
type heightCounts [len(radii)][bands]map[int32]int64

func (h *heightCounts) add(points []point, voxel float64) {
	above, _ := surround(points, voxel)
	for i := range points {
		for square, height := range above[i] {
			if counts := &h[square][band(height)]; points[i].label >= 0 {
				if *counts == nil {
					*counts = map[int32]int64{}
				}
				(*counts)[points[i].label]++
			}
		}
	}
}

// fit returns the rule with the best mIoU on the counted points, over the
// squares and over how far rare classes are favoured.
func (h *heightCounts) fit(classes []int32, totals map[int32]int64) (best HeightRule) {
	bestScore := -1.0
	for square := range h {
		for tenths := range 11 {
			rule, c := HeightRule{Square: square}, confusion{}
			for _, counts := range h[square] {
				merit := func(class int32) float64 {
					return float64(counts[class]) / math.Pow(float64(totals[class]), float64(tenths)/10)
				}
				winner := slices.MaxFunc(classes, func(a, b int32) int {
					return cmp.Or(cmp.Compare(merit(a), merit(b)), cmp.Compare(totals[a], totals[b]))
				})
				rule.Classes = append(rule.Classes, winner)
				for class, n := range counts {
					c[[2]int32{class, winner}] += n
				}
			}
			if score := c.score().MIoU; score > bestScore {
				best, bestScore = rule, score
			}
		}
	}
	return best
}
