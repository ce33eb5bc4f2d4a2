// Package ground finds the bare earth in an airborne survey with no training, and models its surface.
//
// The survey is cut into blocks on one grid, whatever its files are. In each block and a halo round it, the lowest
// point of each square metre is a candidate. Openings of growing size and a test of raised segments remove the objects,
// and local planes win back the terrain that went with them. Any point close enough to those planes is ground.
package ground

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/internal/spool"
)

// Options is the settings of Find.
type Options struct {
	Unit    float64 // the metres in a unit of x, y and z, or 0 to go by the files, and else take metres
	Heights bool    // also find each point's height above the ground
	Terrain bool    // also model the terrain
	Pixel   float64 // the side of the terrain's pixels, in the files' units; 0 for the whole number nearest to a metre
	Threads int
	// Progress, if not nil, is called after each file is read and after each block.
	Progress func(done, total int)
}

// Result is the ground of a survey. It waits in the temporary directory until Close.
type Result struct {
	Files []survey.File

	options  Options
	workers  workers
	header   *formats.Header // of the survey's coordinate system
	points   spool.Runs[block, point]
	lowest   spool.Runs[block, position]
	verdicts spool.Runs[int32, verdict] // by file
	pixels   pixels
}

// point is in metres from the corner of its block.
type point struct {
	position
	file  int32
	index uint32
	class int32 // that it gets unless it is ground
	kind  kind
}

type kind int32

const (
	candidate kind = iota
	neverGround
)

type verdict struct {
	index  uint32
	class  int32
	height float32
}

// Find classes the points of some files as one survey. A file that cannot be read, or that
// is in another coordinate system than most, is left out, and its entry in Files says why.
func Find(ctx context.Context, sources []survey.Source, o Options) (*Result, error) {
	if o.Pixel < 0 || math.IsNaN(0*o.Pixel) {
		return nil, fmt.Errorf("got pixels of side %v, want a positive, finite number", o.Pixel)
	}
	par.Reserve(o.Threads)
	if o.Progress == nil {
		o.Progress = func(int, int) {}
	}
	r := &Result{Files: make([]survey.File, len(sources)), options: o, workers: workers{ctx, o.Threads}}
	if err := r.find(sources); err != nil {
		r.Close()
		return nil, err
	}
	r.points.Close()
	r.lowest.Close()
	return r, nil
}

func (r *Result) find(sources []survey.Source) error {
	for i, source := range sources {
		if err := r.read(int32(i), source); err != nil {
			return err
		}
		r.options.Progress(i+1, 2*len(sources))
	}
	r.header = survey.Agree(r.Files, r.options.Unit != 0)
	blocks := r.points.Keys(func(a, b block) int { return slices.Compare(a[:], b[:]) })
	for _, b := range blocks {
		if err := r.findLowest(b); err != nil {
			return err
		}
	}
	if err := r.choosePixel(); err != nil {
		return err
	}
	for i, b := range blocks {
		if err := cmp.Or(r.classify(b), r.workers.Err()); err != nil {
			return err
		}
		r.options.Progress(len(blocks)+i+1, 2*len(blocks))
	}
	return nil
}

// units returns the metres in a unit of x and y, and in one of z.
func (o Options) units(h *formats.Header) (horizontal, vertical float64) {
	if o.Unit != 0 || h == nil {
		return cmp.Or(o.Unit, 1), cmp.Or(o.Unit, 1)
	}
	return cmp.Or(h.Unit, 1), cmp.Or(h.VerticalUnit, h.Unit, 1)
}

// read deals a file's points to their blocks. It returns only an error that is not the file's fault.
func (r *Result) read(file int32, source survey.Source) (fatal error) {
	f := &r.Files[file]
	f.Err = source(func(part *formats.Cloud) error {
		f.Header = part.Header
		dealt, err := r.options.deal(part, file, f.Points)
		f.Points += int64(part.Len())
		for b, points := range dealt {
			fatal = cmp.Or(fatal, r.points.Add(b, *points))
		}
		fatal = cmp.Or(fatal, r.workers.Err())
		return cmp.Or(fatal, err)
	})
	return fatal
}

func (o Options) deal(c *formats.Cloud, file int32, first int64) (map[block]*[]point, error) {
	if first+int64(c.Len()) > math.MaxUint32 {
		return nil, fmt.Errorf("the file is over the limit of %d points; cut it into tiles", uint32(math.MaxUint32))
	}
	horizontal, vertical := o.units(c.Header)
	isWithheld, number, returns := survey.Withheld(c), survey.Scalars(c, "return_number"), survey.Scalars(c, "number_of_returns")
	dealt, declared := map[block]*[]point{}, c.Header
	if o.Unit != 0 {
		declared = nil
	}
	var last block
	var points *[]point
	for i := range c.Len() {
		xyz := [3]float64(c.XYZ[3*i:])
		if !survey.IsFinite(xyz) {
			continue
		}
		if err := survey.CheckProjected(declared, first+int64(i), xyz); err != nil {
			return nil, err
		}
		x, y, z := xyz[0]*horizontal, xyz[1]*horizontal, xyz[2]*vertical
		if max(math.Abs(x), math.Abs(y), math.Abs(z)) > 1e9 {
			return nil, fmt.Errorf("point %d, %v, is over a million kilometres from the origin", first+int64(i), xyz)
		}
		b, at := locate(x, y, z)
		p := point{at, file, uint32(first) + uint32(i), survey.Unclassified, candidate}
		switch {
		case c.Labels != nil && (isWithheld(i) || c.ASPRS && (c.Labels[i] == survey.LowNoise || c.Labels[i] == survey.HighNoise)):
			p.class, p.kind = c.Labels[i], neverGround
		case isWithheld(i), number != nil && returns != nil && number[i] >= 1 && number[i] < returns[i]:
			p.kind = neverGround
		}
		if points == nil || b != last {
			if dealt[b] == nil {
				dealt[b] = new([]point)
			}
			last, points = b, dealt[b]
		}
		*points = append(*points, p)
	}
	return dealt, nil
}

// Points returns the class of each point of a file, with -1 for one that is not finite. If the options
// asked for them, it also returns their heights above the ground in the unit of z, with NaN where there is none.
func (r *Result) Points(file int) (classes []int32, heights []float32, _ error) {
	f := r.Files[file]
	classes = slices.Repeat([]int32{-1}, int(f.Points))
	if r.options.Heights {
		heights = slices.Repeat([]float32{nan}, len(classes))
	}
	_, vertical := r.options.units(f.Header)
	return classes, heights, r.verdicts.Each(int32(file), func(verdicts []verdict) error {
		for _, v := range verdicts {
			classes[v.index] = v.class
			if heights != nil {
				heights[v.index] = v.height / float32(vertical)
			}
		}
		return nil
	})
}

// Close removes what waits in the temporary directory.
func (r *Result) Close() {
	r.points.Close()
	r.lowest.Close()
	r.verdicts.Close()
	r.pixels.tiles.Close()
}
