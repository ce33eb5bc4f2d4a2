// Package survey has what the jobs on lidar surveys share: their files, units and coordinate
// systems, and the points that are left alone.
package survey

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/kiln/kiln/formats"
)

// Source delivers a cloud in parts, and the same each time that it is called.
type Source = func(visit func(part *formats.Cloud) error) error

// ErrChanged reports a source that gave another number of points when read again.
var ErrChanged = errors.New("the file changed while it was being read")

// Units is the metres in each unit that a user may name.
var Units = map[string]float64{"metre": 1, "meter": 1, "foot": 0.3048, "us-foot": 1200.0 / 3937}

// Some of LAS's classes.
const (
	NeverClassified = 0
	Unclassified    = 1
	Ground          = 2
	LowNoise        = 7
	HighNoise       = 18
)

// Scalars returns the values of a field that has one for each point, or nil.
func Scalars(c *formats.Cloud, name string) []float64 {
	if f := c.Field(name); f != nil && f.Count == 1 {
		return f.Values
	}
	return nil
}

// Withheld returns a test of whether a point counts as deleted.
func Withheld(c *formats.Cloud) func(i int) bool {
	const withheldFlag = 4
	flags, own := Scalars(c, "classification_flags"), Scalars(c, "withheld")
	return func(i int) bool {
		return flags != nil && flags[i] > 0 && int64(flags[i])&withheldFlag != 0 || own != nil && own[i] > 0
	}
}

// IsFinite reports whether a point has a place.
func IsFinite(xyz [3]float64) bool { return !math.IsNaN(0*xyz[0] + 0*xyz[1] + 0*xyz[2]) }

// CheckProjected refuses a point in degrees. Some files declare degrees and hold lengths.
func CheckProjected(h *formats.Header, index int64, xyz [3]float64) error {
	if h != nil && h.Geographic && math.Abs(xyz[0]) <= 360 && math.Abs(xyz[1]) <= 90 {
		return fmt.Errorf("point %d, %v, is in degrees of longitude and latitude; project the survey first", index, xyz)
	}
	return nil
}

// SystemName names a header's coordinate system. The header may be nil.
func SystemName(h *formats.Header) string {
	switch {
	case !declares(h):
		return "not declared"
	case h.CRS.EPSG == 0:
		return cmp.Or(h.CRS.Name, "unnamed")
	case h.CRS.Name == "":
		return fmt.Sprint("EPSG:", h.CRS.EPSG)
	}
	return fmt.Sprintf("%s (EPSG:%d)", h.CRS.Name, h.CRS.EPSG)
}

func declares(h *formats.Header) bool { return h != nil && (h.CRS.WKT != "" || h.CRS.Keys != nil) }

func sameSystem(a, b *formats.Header) bool {
	near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-7*a }
	switch x, y := a.CRS, b.CRS; {
	case !near(a.Unit, b.Unit), !near(cmp.Or(a.VerticalUnit, a.Unit), cmp.Or(b.VerticalUnit, b.Unit)):
		return false
	case x.VerticalEPSG != 0 && y.VerticalEPSG != 0 && x.VerticalEPSG != y.VerticalEPSG:
		return false
	case x.EPSG != 0 && y.EPSG != 0:
		return x.EPSG == y.EPSG
	}
	return reflect.DeepEqual(a.CRS, b.CRS)
}

// File is one file of a survey.
type File struct {
	Header *formats.Header
	Points int64
	// Err says why the file is left out.
	Err error
}

// Agree returns the header of the coordinate system that most files have, or nil if none has any, and leaves out
// the files in other systems. A file that declares none is taken to be in it, unless that puts its unit in doubt.
func Agree(files []File, unitGiven bool) *formats.Header {
	var systems []*formats.Header
	var counts []int
	for _, f := range files {
		if f.Err != nil || !declares(f.Header) {
			continue
		}
		i := slices.IndexFunc(systems, func(h *formats.Header) bool { return sameSystem(h, f.Header) })
		if i < 0 {
			i, systems, counts = len(systems), append(systems, f.Header), append(counts, 0)
		}
		counts[i]++
	}
	if systems == nil {
		return nil
	}
	common := systems[slices.Index(counts, slices.Max(counts))]
	inMetres := cmp.Or(common.Unit, 1) == 1 && cmp.Or(common.VerticalUnit, 1) == 1
	for i := range files {
		switch f := &files[i]; {
		case f.Err != nil, f.Points == 0:
		case declares(f.Header) && !sameSystem(common, f.Header):
			f.Err = fmt.Errorf("its coordinate system, %s, or its units or heights differ from the survey's, %s; run it apart", SystemName(f.Header), SystemName(common))
		case !declares(f.Header) && !inMetres && !unitGiven:
			f.Err = fmt.Errorf("it declares no coordinate system, and the survey's, %s, is not in metres; give --unit", SystemName(common))
		}
	}
	return common
}
