package segment

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
)

// describe works out all of a model but its weights, and returns the points to train on.
func describe(clouds []*formats.Cloud, o Options) (Spec, [][]point, error) {
	spec := Spec{Version: specVersion, Voxel: o.Voxel, Widths: o.Widths}
	if !(o.Voxel >= 0) || math.IsInf(o.Voxel, 0) {
		return spec, nil, spec.check()
	}
	if spec.Widths == nil {
		spec.Widths = []int{24, 32, 48, 48}
	}
	r := reader{&spec, Reading{Unit: o.Unit}}
	for _, c := range clouds {
		spec.Unit = cmp.Or(spec.Unit, r.unit(c.Header))
	}
	if spec.Voxel == 0 {
		spec.Voxel = chooseVoxel(r, clouds)
	}
	clouds, err := chooseFeatures(r, clouds, o.Features)
	if err != nil {
		return spec, nil, err
	}

	var surveys [][]point
	var byHeight heightCounts
	totals := map[int32]int64{}
	spec.Densities[0] = math.Inf(1)
	for _, c := range clouds {
		points, census, err := r.whole(c)
		if err != nil {
			return spec, nil, err
		}
		spec.Densities = [2]float64{min(spec.Densities[0], census.density()), max(spec.Densities[1], census.density())}
		spec.Brightness = cmp.Or(spec.Brightness, census.brightness())
		spec.amplify(points, spec.gain(census))
		for i := range points {
			totals[points[i].label]++
		}
		surveys = append(surveys, points)
		byHeight.add(points, spec.Voxel)
	}
	delete(totals, -1)
	spec.Classes = slices.Sorted(maps.Keys(totals))
	if len(totals) < 2 || len(totals) > MaxClasses {
		return spec, nil, spec.check()
	}
	spec.Majority = slices.MaxFunc(spec.Classes, func(a, b int32) int { return cmp.Compare(totals[a], totals[b]) })
	spec.Height = byHeight.fit(spec.Classes, totals)
	spec.Means, spec.Deviations = moments(&spec, surveys)
	return spec, surveys, spec.check()
}

// chooseVoxel returns the spacing of the sparsest cloud's points, to two digits.
func chooseVoxel(r reader, clouds []*formats.Cloud) (voxel float64) {
	for _, c := range clouds {
		var spacing survey.Spacing
		spacing.Add(c.XYZ)
		voxel = max(voxel, spacing.Estimate()*r.scale(c.Header)[0])
	}
	voxel, _ = strconv.ParseFloat(strconv.FormatFloat(voxel, 'g', 2, 64), 64) // it is a number
	return cmp.Or(voxel, 1)
}

// chooseFeatures sets the spec's features, and returns the clouds that have been classified.
func chooseFeatures(r reader, clouds []*formats.Cloud, asked []string) (classified []*formats.Cloud, _ error) {
	for i, name := range asked {
		if _, err := attributeNamed(name); err != nil {
			return nil, err
		}
		if slices.Contains(asked[:i], name) {
			return nil, fmt.Errorf("got the features %v, want each once", asked)
		}
	}
	r.spec.Features = asked
	for _, a := range attributes {
		if asked == nil && !slices.ContainsFunc(clouds, func(c *formats.Cloud) bool { return c.Len() > 0 && a.reader(c) == nil }) {
			r.spec.Features = append(r.spec.Features, a.name)
		}
	}
	var censuses []*Census
	for _, c := range clouds {
		_, census, err := r.whole(c)
		if err != nil {
			return nil, err
		}
		if census.Classified {
			classified, censuses = append(classified, c), append(censuses, census)
		}
	}
	if classified == nil {
		return nil, errors.New("no finite point has a class label, other than those of a file that was never classified")
	}
	useful, all := []string{}, Join(censuses...)
	for at, a := range r.spec.attributes() {
		switch {
		case all.isConstant(at, a):
		case !slices.ContainsFunc(censuses, func(c *Census) bool { return c.isBlank(at, a) }):
			useful = append(useful, a.name)
		case asked != nil:
			return nil, r.spec.lacks(a)
		}
	}
	r.spec.Features = useful
	return classified, nil
}

// moments returns the mean and the deviation of each attribute's channels.
func moments(spec *Spec, surveys [][]point) (means, deviations []float32) {
	for at, a := range spec.attributes() {
		for c := at; c < at+a.channels; c++ {
			mean := average(surveys, func(p *point) float64 { return float64(p.attributes[c]) })
			variance := average(surveys, func(p *point) float64 { return math.Pow(float64(p.attributes[c])-mean, 2) })
			means, deviations = append(means, float32(mean)), append(deviations, float32(math.Sqrt(variance)))
		}
	}
	return means, deviations
}

func average(surveys [][]point, value func(*point) float64) float64 {
	var sum, n float64
	for _, points := range surveys {
		for i := range points {
			sum, n = sum+value(&points[i]), n+1
		}
	}
	return sum / n
}
