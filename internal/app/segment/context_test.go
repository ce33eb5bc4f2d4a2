package segment

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/kiln/kiln/formats"
)

// slope returns points on the plane z = x / 2, every fifth of which is lifted.
func slope(lift float64) (points []point) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 3000 {
		x, y := 40*r.Float64(), 40*r.Float64()
		points = append(points, point{xyz: [3]float64{x, y, x/2 + lift*float64(i%5/4)}})
	}
	return points
}

func TestContextsFindTheGroundUnderClutterAndItsTilt(t *testing.T) {
	const lift, tiltChannel = 9, len(groundCells)*groundChannels + ballChannels + 3
	spec, wrong := &Spec{Version: specVersion, Voxel: 1}, 0
	for i, c := range spec.contexts(slope(lift), 2) {
		lifted := float64(i % 5 / 4)
		for scale := range groundCells {
			if math.Abs(float64(c[scale*groundChannels]-squash(lift*lifted))) > 0.4 {
				wrong++
			}
		}
		if lifted == 0 && math.Abs(float64(c[tiltChannel])-math.Atan(0.5)) > 1e-3 {
			t.Fatalf("point %d: got the tilt %v", i, c[tiltChannel])
		}
	}
	if wrong > 90 {
		t.Errorf("%d of 9000 heights are wrong", wrong)
	}
}

func TestContextsOfLoneAndRepeatedPointsAreFinite(t *testing.T) {
	points := append(make([]point, 20), point{xyz: [3]float64{1e6, 0, 1e9}}, point{xyz: [3]float64{1e6, 1, -1e9}}, point{xyz: [3]float64{-50, 0, 0}})
	for i, c := range (&Spec{Version: specVersion, Voxel: 1}).contexts(points, 1) {
		for _, v := range c {
			if !(math.Abs(float64(v)) < 100) {
				t.Fatalf("point %d: got %v", i, c)
			}
		}
	}
}

func TestTheDefaultVoxelIsTheSpacing(t *testing.T) {
	spec, _, err := describe([]*formats.Cloud{strip(3200, 200)}, Options{}) // four points for each unit of area
	if err != nil || math.Abs(spec.Voxel-0.5) > 0.05 {
		t.Errorf("got %v and %v, want about 0.5", spec.Voxel, err)
	}
}
