package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/sparse"
)

type cloudInfoCommand struct {
	File  string   `arg:"" help:"A LAS, LAZ, PLY, PCD, text, .bin or .npy file."`
	Voxel *float64 `placeholder:"S" help:"Also voxelise it, with this side in the file's units."`
}

type cloudInfo struct {
	Points  int          `json:"points"`
	Finite  int          `json:"finite"`
	Min     []float64    `json:"min"` // null if no point is finite
	Max     []float64    `json:"max"`
	Spacing float64      `json:"spacing"`
	Fields  []string     `json:"fields"`
	Classes []classCount `json:"classes"`
	System  string       `json:"coordinate_system"`
	EPSG    int          `json:"epsg"`
	Unit    float64      `json:"unit"`
	Voxels  *int         `json:"voxels,omitempty"`
	Pairs   *int         `json:"pairs,omitempty"`
}

func (c cloudInfoCommand) Run(e *environment) error {
	info, counts := cloudInfo{Fields: []string{}}, map[int32]int64{}
	var spacing survey.Spacing
	var xyz []float64
	last := new(formats.Cloud)
	if err := cloud.Scan(c.File, func(part *formats.Cloud) error {
		last, info.Points = part, info.Points+part.Len()
		for i := range part.Len() {
			if point := [3]float64(part.XYZ[3*i:]); survey.IsFinite(point) {
				info.include(point[:])
			}
		}
		for _, label := range part.Labels {
			counts[label]++
		}
		if c.Voxel != nil {
			xyz = append(xyz, part.XYZ...)
		}
		spacing.Add(part.XYZ)
		return nil
	}); err != nil {
		return err
	}
	if last.Color != nil {
		info.Fields = append(info.Fields, "color")
	}
	for _, f := range last.Fields {
		info.Fields = append(info.Fields, f.Name)
	}
	header := cmp.Or(last.Header, new(formats.Header))
	info.Spacing, info.Classes = spacing.Estimate(), namedCounts(counts, last.ASPRS)
	info.System, info.EPSG, info.Unit = survey.SystemName(header), header.CRS.EPSG, header.Unit
	if c.Voxel != nil {
		if err := info.voxelize(e, xyz, *c.Voxel); err != nil {
			return err
		}
	}
	return e.report(info, func(w io.Writer) { info.write(w, c.Voxel) })
}

func (info *cloudInfo) include(point []float64) {
	info.Finite++
	if info.Finite == 1 {
		info.Min, info.Max = append(info.Min, point...), append(info.Max, point...)
	}
	for axis, v := range point {
		info.Min[axis], info.Max[axis] = min(info.Min[axis], v), max(info.Max[axis], v)
	}
}

func (info *cloudInfo) voxelize(e *environment, xyz []float64, side float64) error {
	s, err := e.smallSession()
	if err != nil {
		return err
	}
	x, _, err := sparse.Voxelize(s, sparse.Points{XYZ: xyz}, side)
	if err != nil {
		return err
	}
	pairs, err := x.KernelMap(sparse.Window{Size: sparse.Cube(3)}).Len()
	info.Voxels, info.Pairs = new(x.Len()), &pairs
	return err
}

func (info *cloudInfo) write(w io.Writer, voxel *float64) {
	fmt.Fprintf(w, "points\t%d\nfinite\t%d\n", info.Points, info.Finite)
	if info.Finite > 0 {
		fmt.Fprintf(w, "min\t%.9g\nmax\t%.9g\nspacing\t%.3g, seen from above\n", info.Min, info.Max, info.Spacing)
	}
	fmt.Fprintf(w, "coordinate system\t%s\n", oneLine(info.System))
	if info.Unit != 0 {
		fmt.Fprintf(w, "unit\t%s\n", unitName(info.Unit))
	}
	fmt.Fprintf(w, "fields\t%s\n", oneLine(cmp.Or(strings.Join(info.Fields, ", "), "none")))
	if voxel != nil {
		fmt.Fprintf(w, "voxels\t%d, of side %v\npairs\t%d, in the 3×3×3 map\n", *info.Voxels, *voxel, *info.Pairs)
	}
	const most = 256
	for _, class := range info.Classes[:min(len(info.Classes), most)] {
		fmt.Fprintf(w, "%s\t%s\n", class.Name, plural(int(class.Points), "point"))
	}
	if len(info.Classes) > most {
		fmt.Fprintf(w, "and %d more classes\n", len(info.Classes)-most)
	}
}
