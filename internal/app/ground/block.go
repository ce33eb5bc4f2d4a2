package ground

import (
	"image"
	"math"

	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/par"
)

// In metres. An opening sees twice its radius, and the other steps have the rest of the halo.
const blockSide, halo = 1000, 2*maxRadius + 40

// block is a square of the plane, counted from the origin.
type block [2]int

// locate returns a point's block, and its place there. That is in whole 1/1024ths of a metre, so moving it to a raster's corner is exact.
func locate(x, y, z float64) (block, position) {
	const steps = 1024
	x, y = math.Floor(x*steps)/steps, math.Floor(y*steps)/steps
	column, row := math.Floor(x/blockSide), math.Floor(y/blockSide)
	return block{int(column), int(row)}, position{float32(x - column*blockSide), float32(y - row*blockSide), float32(z)}
}

func (p position) moved(by image.Point) position {
	return position{p.x + float32(by.X), p.y + float32(by.Y), p.z}
}

func (p position) cell() image.Rectangle {
	x, y := int(math.Floor(float64(p.x))), int(math.Floor(float64(p.y)))
	return image.Rect(x, y, x+1, y+1)
}

// eachRun visits a block's points, in runs that each come from one file of the survey.
func (r *Result) eachRun(b block, visit func([]point) error) error {
	return r.points.Each(b, func(points []point) error {
		if r.Files[points[0].file].Err == nil {
			return visit(points)
		}
		return nil
	})
}

// bounds returns the cells of a block that its points lie in.
func (r *Result) bounds(b block) (box image.Rectangle, err error) {
	err = r.eachRun(b, func(points []point) error {
		for _, p := range points {
			box = box.Union(p.cell())
		}
		return nil
	})
	return box, err
}

// findLowest keeps the lowest candidate of each of a block's cells.
func (r *Result) findLowest(b block) error {
	box, err := r.bounds(b)
	if err != nil {
		return err
	}
	cells := newRaster(box.Dx(), box.Dy())
	if err := r.eachRun(b, func(points []point) error {
		for _, p := range points {
			if p.kind == candidate {
				cells.add(p.moved(box.Min.Mul(-1)))
			}
		}
		return nil
	}); err != nil {
		return err
	}
	var lowest []position
	for _, cell := range cells.occupied() {
		lowest = append(lowest, cells.cells[cell].moved(box.Min))
	}
	return r.lowest.Add(b, lowest)
}

// inHalo is the cells that a block sees.
var inHalo = image.Rect(0, 0, blockSide, blockSide).Inset(-halo)

// around yields a block and its neighbours, each with its corner as seen from the block.
func (b block) around(yield func(block, image.Point) bool) {
	for i := range 9 {
		step := image.Pt(i%3-1, i/3-1)
		if !yield(block{b[0] + step.X, b[1] + step.Y}, step.Mul(blockSide)) {
			return
		}
	}
}

// appendSeen appends those of some candidates that are in a block's halo once they are moved.
func appendSeen(near, lowest []position, by image.Point) []position {
	for _, p := range lowest {
		if p.cell().Add(by).In(inHalo) {
			near = append(near, p.moved(by))
		}
	}
	return near
}

// gather returns the candidates of a block and its halo.
func (r *Result) gather(b block) (near []position, _ error) {
	for other, corner := range b.around {
		if err := r.lowest.Each(other, func(lowest []position) error {
			near = appendSeen(near, lowest, corner)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return near, nil
}

// rasterOf returns the raster of some candidates, and the cells of the block that it covers, which include box.
func rasterOf(near []position, box image.Rectangle) (*raster, image.Rectangle) {
	for _, p := range near {
		box = box.Union(p.cell())
	}
	box = box.Inset(-margin)
	cells := newRaster(box.Dx(), box.Dy())
	for _, p := range near {
		cells.add(p.moved(box.Min.Mul(-1)))
	}
	return cells, box
}

// classOf returns the class of a point, on the surface that covers some cells of its block.
func (s *surface) classOf(p point, box image.Rectangle) int32 {
	if p.kind == candidate && s.holds(p.moved(box.Min.Mul(-1))) {
		return survey.Ground
	}
	return p.class
}

func (r *Result) classify(b block) error {
	own, err := r.bounds(b)
	if err != nil || own.Empty() {
		return err
	}
	near, err := r.gather(b)
	if err != nil {
		return err
	}
	cells, box := rasterOf(near, own)
	s := filter(r.workers, cells)
	var terrain model
	if r.options.Heights || r.options.Terrain {
		terrain = s.model(r.workers)
	}
	var verdicts []verdict
	err = r.eachRun(b, func(points []point) error {
		verdicts = append(verdicts[:0], make([]verdict, len(points))...)
		_ = par.For(r.workers.Stopper, r.workers.threads, len(points), 1024, func(_, start, end int) { // the caller asks whether it has stopped
			for i, p := range points[start:end] {
				v, at := verdict{index: p.index, class: s.classOf(p, box)}, p.moved(box.Min.Mul(-1))
				if r.options.Heights {
					v.height = at.z - terrain.at(at.x, at.y)
				}
				verdicts[start+i] = v
			}
		})
		return r.verdicts.Add(points[0].file, verdicts)
	})
	if err != nil || !r.options.Terrain {
		return err
	}
	return r.paint(b, box, terrain)
}
