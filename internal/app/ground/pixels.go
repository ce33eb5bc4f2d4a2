package ground

import (
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"slices"

	"github.com/kiln/kiln/formats/geotiff"
	"github.com/kiln/kiln/internal/spool"
)

// pixels is the terrain model, on a grid through the origin whose rows run from north to south.
type pixels struct {
	side   float64 // in the survey's units
	bounds image.Rectangle
	tiles  spool.Runs[image.Point, pixel] // by square of geotiff.TileSide, counted from the origin
}

type pixel struct {
	x, y uint16 // in its square
	z    float32
}

const smallestPixel = 0.1 // in metres

func (r *Result) choosePixel() error {
	horizontal, _ := r.options.units(r.header)
	r.pixels.side = r.options.Pixel
	if r.pixels.side == 0 {
		r.pixels.side = max(1, math.Round(1/horizontal))
	}
	if r.pixels.side*horizontal < smallestPixel {
		return fmt.Errorf("got pixels of side %v, want at least %v m", r.pixels.side, smallestPixel)
	}
	return nil
}

// squareOf returns the square that holds a pixel.
func squareOf(p image.Point) image.Point {
	return p.Sub(p.Mod(image.Rect(0, 0, geotiff.TileSide, geotiff.TileSide))).Div(geotiff.TileSide)
}

// paint keeps the pixels whose centres lie in a block, from the model of some cells of it.
func (r *Result) paint(b block, box image.Rectangle, terrain model) error {
	horizontal, vertical := r.options.units(r.header)
	side, corner := r.pixels.side*horizontal, image.Pt(b[0], b[1]).Mul(blockSide)
	cells := box.Inset(margin).Intersect(image.Rect(0, 0, blockSide, blockSide)).Add(corner)
	first := func(metres int) int { return int(math.Ceil(float64(metres)/side - 0.5)) }
	area, origin := image.Rect(first(cells.Min.X), -first(cells.Max.Y), first(cells.Max.X), -first(cells.Min.Y)), box.Min.Add(corner)
	low, high := squareOf(area.Min), squareOf(area.Max)
	var painted []pixel
	for row := low.Y; row <= high.Y; row++ {
		for column := low.X; column <= high.X; column++ {
			start := image.Pt(column, row).Mul(geotiff.TileSide)
			part := image.Rect(0, 0, geotiff.TileSide, geotiff.TileSide).Add(start).Intersect(area)
			painted = painted[:0]
			for y := part.Min.Y; y < part.Max.Y; y++ {
				for x := part.Min.X; x < part.Max.X; x++ {
					z := terrain.at(float32((float64(x)+0.5)*side-float64(origin.X)), float32(-(float64(y)+0.5)*side-float64(origin.Y)))
					if !isNaN(z) {
						painted = append(painted, pixel{uint16(x - start.X), uint16(y - start.Y), z / float32(vertical)})
						r.pixels.bounds = r.pixels.bounds.Union(image.Rect(x, y, x+1, y+1))
					}
				}
			}
			if err := r.pixels.tiles.Add(image.Pt(column, row), painted); err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteTerrain writes the terrain model as GeoTIFF, if the options asked for it.
func (r *Result) WriteTerrain(w io.Writer) error {
	p := &r.pixels
	if p.bounds.Empty() {
		return errors.New("the survey has no ground under the centre of any pixel")
	}
	return geotiff.Write(w, geotiff.Raster{
		Width: p.bounds.Dx(), Height: p.bounds.Dy(), West: float64(p.bounds.Min.X) * p.side, North: -float64(p.bounds.Min.Y) * p.side,
		Pixel: p.side, Header: r.header, Tile: p.tile,
	})
}

// tile puts a tile of the file together from the four squares that it may overlap.
func (p *pixels) tile(column, row int) (values []float32, _ error) {
	const side = geotiff.TileSide
	start := p.bounds.Min.Add(image.Pt(column, row).Mul(side))
	for i := range 4 {
		square := squareOf(start).Add(image.Pt(i%2, i/2))
		shift := square.Mul(side).Sub(start)
		if err := p.tiles.Each(square, func(painted []pixel) error {
			if values == nil {
				values = slices.Repeat([]float32{nan}, side*side)
			}
			for _, one := range painted {
				if at := shift.Add(image.Pt(int(one.x), int(one.y))); at.In(image.Rect(0, 0, side, side)) {
					values[at.Y*side+at.X] = one.z
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return values, nil
}
