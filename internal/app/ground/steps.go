package ground

import (
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// Lowest, Filter and Classify are the steps of [Find], for machines that share a survey. Only a point
// for each square metre passes between them. Of the options they take Unit and Threads.

// Patch is some points, at most one in each cell, that go from a file to a block or back.
type Patch struct {
	Block  [2]int
	Bounds image.Rectangle // the cells of the block that the file's points lie in; empty if it is only near
	Points []byte
}

// lowestCells is a block's lowest candidates. A row is nil until it has one.
type lowestCells struct {
	bounds image.Rectangle
	rows   [blockSide]*raster
}

func (l *lowestCells) add(points []point) {
	for _, p := range points {
		if cell := p.cell(); !cell.In(l.bounds) {
			l.bounds = l.bounds.Union(cell)
		}
		if p.kind != candidate {
			continue
		}
		row := &l.rows[int(p.y)]
		if *row == nil {
			*row = newRaster(blockSide, 1)
		}
		(*row).cells[int(p.x)].lower(p.position)
	}
}

func (l *lowestCells) list() (lowest []position) {
	for _, row := range l.rows {
		if row != nil {
			lowest = append(lowest, slices.DeleteFunc(row.cells, func(p position) bool { return p.z == none })...)
		}
	}
	return lowest
}

// eachDealt visits a file's points, in runs that each lie in one block.
func (o Options) eachDealt(source survey.Source, visit func(block, []point) error) (f survey.File) {
	f.Err = source(func(part *formats.Cloud) error {
		dealt, err := o.deal(part, 0, f.Points)
		f.Header, f.Points = part.Header, f.Points+int64(part.Len())
		for b, points := range dealt {
			if err == nil {
				err = visit(b, *points)
			}
		}
		return err
	})
	return f
}

// maxSquareKilometres bounds the rasters of a file, which [Lowest] and [Classify] hold all at once.
// A block counts for its whole width, from the file's first row of cells in it to the last.
const maxSquareKilometres = 250

// Lowest returns a file's candidates for each block that sees any, or has points of the file.
func Lowest(source survey.Source, o Options) (survey.File, []Patch) {
	blocks, cells := map[block]*lowestCells{}, 0
	f := o.eachDealt(source, func(b block, points []point) error {
		if blocks[b] == nil {
			blocks[b] = new(lowestCells)
		}
		before := blocks[b].bounds.Dy()
		blocks[b].add(points)
		if cells += (blocks[b].bounds.Dy() - before) * blockSide; cells > maxSquareKilometres*1e6 {
			return fmt.Errorf("its points are spread over more than %d square kilometres; cut it into tiles", maxSquareKilometres)
		}
		return nil
	})
	if f.Err != nil {
		return f, nil
	}
	seen := map[block][]position{}
	for b, found := range blocks {
		lowest := found.list()
		for other, corner := range b.around {
			seen[other] = appendSeen(seen[other], lowest, corner.Mul(-1))
		}
	}
	var patches []Patch
	for b, near := range seen {
		p := Patch{Block: b, Points: mem.Cast[byte](near)}
		if blocks[b] != nil {
			p.Bounds = blocks[b].bounds
		}
		if near != nil || blocks[b] != nil {
			patches = append(patches, p)
		}
	}
	return f, patches
}

// Filter takes all the patches of one block, and replaces the points of each by the ground in and near its bounds.
func Filter(ctx context.Context, patches []Patch, o Options) error {
	par.Reserve(o.Threads)
	var own image.Rectangle
	var near []position
	for i, p := range patches {
		own, near, patches[i].Points = own.Union(p.Bounds), append(near, mem.Cast[position](p.Points)...), nil
	}
	if own.Empty() {
		return nil
	}
	cells, box := rasterOf(near, own)
	s := filter(workers{ctx, o.Threads}, cells)
	for i, p := range patches {
		if p.Bounds.Empty() {
			continue
		}
		var ground []position
		wanted := p.Bounds.Inset(-searchRadius).Sub(box.Min)
		for y := wanted.Min.Y; y < wanted.Max.Y; y++ {
			for cell := y*s.width + wanted.Min.X; cell < y*s.width+wanted.Max.X; cell++ {
				if s.isGround[cell] != 0 {
					ground = append(ground, s.cells[cell].moved(box.Min))
				}
			}
		}
		patches[i].Points = mem.Cast[byte](ground)
	}
	return ctx.Err()
}

// Classify returns the classes of a file's points, from all its patches after [Filter].
func Classify(ctx context.Context, source survey.Source, points int64, patches []Patch, o Options) ([]uint8, error) {
	par.Reserve(o.Threads)
	type covered struct {
		*surface
		own, box image.Rectangle
	}
	surfaces := map[block]covered{}
	for _, p := range patches {
		cells, box := rasterOf(mem.Cast[position](p.Points), p.Bounds)
		s := newSurface(cells)
		s.mark(cells.occupied(), 1)
		surfaces[p.Block] = covered{s, p.Bounds, box}
	}
	classes := slices.Repeat([]uint8{survey.Unclassified}, int(points))
	f := o.eachDealt(source, func(b block, run []point) error {
		s := surfaces[b]
		if slices.ContainsFunc(run, func(p point) bool { return int64(p.index) >= points || !p.cell().In(s.own) }) {
			return survey.ErrChanged
		}
		return par.For(ctx, o.Threads, len(run), 1024, func(_, start, end int) {
			for _, p := range run[start:end] {
				classes[p.index] = uint8(s.classOf(p, s.box))
			}
		})
	})
	if f.Err == nil && f.Points != points {
		return nil, survey.ErrChanged
	}
	return classes, f.Err
}
