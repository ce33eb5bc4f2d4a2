package segment

import (
	"cmp"
	"slices"
)

// tile is a rectangle of cells, from its low corner up to and including its high one.
type tile [2]column

func (t tile) holds(cell column, margin int64) bool {
	return cell[0] >= t[0][0]-margin && cell[0] <= t[1][0]+margin && cell[1] >= t[0][1]-margin && cell[1] <= t[1][1]+margin
}

// tiling cuts the plane into tiles, each of which also sees a halo of cells around it.
type tiling struct {
	tiles []tile
	// seenBy lists, for each cell that has points, the tiles that need them.
	seenBy map[column][]int32
}

// newTiling halves rectangles until each, with its halo, has at most limit
// points, or is no wider than the halo, when cutting it would save little.
func newTiling(counts map[column]int64, halo, limit int64) *tiling {
	t := &tiling{seenBy: map[column][]int32{}}
	var split func(own, near []column)
	split = func(own, near []column) {
		box := tile{own[0], own[0]}
		for _, cell := range own {
			box = tile{{min(box[0][0], cell[0]), min(box[0][1], cell[1])}, {max(box[1][0], cell[0]), max(box[1][1], cell[1])}}
		}
		near = slices.DeleteFunc(slices.Clone(near), func(cell column) bool { return !box.holds(cell, halo) })
		var points int64
		for _, cell := range near {
			points += counts[cell]
		}
		axis := 0
		if box[1][1]-box[0][1] > box[1][0]-box[0][0] {
			axis = 1
		}
		if span := box[1][axis] - box[0][axis]; points > limit && span >= halo {
			slices.SortFunc(own, func(a, b column) int { return cmp.Compare(a[axis], b[axis]) })
			middle := slices.IndexFunc(own, func(cell column) bool { return cell[axis] > box[0][axis]+span/2 })
			split(own[:middle], near)
			split(own[middle:], near)
			return
		}
		for _, cell := range near {
			t.seenBy[cell] = append(t.seenBy[cell], int32(len(t.tiles)))
		}
		t.tiles = append(t.tiles, box)
	}
	var cells []column
	for cell := range counts {
		cells = append(cells, cell)
	}
	if len(cells) > 0 {
		split(cells, cells)
	}
	return t
}
