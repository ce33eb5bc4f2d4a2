package viewer

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// sample is the points that a page holds.
type sample struct {
	xyz    []float64
	finite int
	// points is in random order, so that the page can draw any prefix while it moves.
	points []int
}

func newSample(xyz []float64, limit int) *sample {
	s := &sample{xyz: xyz}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range s.len() {
		if x, y, z := xyz[3*i], xyz[3*i+1], xyz[3*i+2]; !(math.Abs(x)+math.Abs(y)+math.Abs(z) <= math.MaxFloat64) {
			continue
		}
		// Reservoir sampling: a fixed stride would beat against a scanner's lines.
		if s.finite++; s.finite <= limit {
			s.points = append(s.points, i)
		} else if slot := rng.IntN(s.finite); slot < limit {
			s.points[slot] = i
		}
	}
	rng.Shuffle(len(s.points), func(i, j int) { s.points[i], s.points[j] = s.points[j], s.points[i] })
	return s
}

func (s *sample) len() int { return len(s.xyz) / 3 }

// span returns the range of the points' values, without NaN and the given share at each end.
func (s *sample) span(value func(point int) float64, trim float64) (low, high float64) {
	var values []float64
	for _, i := range s.points {
		if v := value(i); !math.IsNaN(v) && (len(values) < 1<<16 || trim == 0) {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return 0, 0
	}
	slices.Sort(values)
	skip := int(trim * float64(len(values)))
	return values[skip], values[len(values)-1-skip]
}

// place gives a page little-endian float32 coordinates, and the half sides of the
// box that holds all but a share at each end. The box is centred and its longest half
// side made 1 before rounding, so survey coordinates keep their precision.
func (s *sample) place(page *payload, trim float64) {
	var centre, extent [3]float64
	for axis := range 3 {
		low, high := s.span(func(i int) float64 { return s.xyz[3*i+axis] }, trim)
		centre[axis], extent[axis] = low/2+high/2, high/2-low/2
	}
	unit := slices.Max(extent[:])
	if unit == 0 {
		unit, extent = 1, [3]float64{1, 1, 1}
	}
	data := make([]byte, 0, 12*len(s.points))
	for _, i := range s.points {
		for axis := range 3 {
			v := min(max((s.xyz[3*i+axis]-centre[axis])/unit, -1e6), 1e6)
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
		}
	}
	page.Positions, page.Centre, page.Unit = data, centre, unit
	page.Extent = [3]float64{extent[0] / unit, extent[1] / unit, extent[2] / unit}
}

// caveats says what the page leaves out. Why a map's row has no position is for its own caveats to say.
func (s *sample) caveats(total int, isCloud bool) []string {
	var lines []string
	if lost := s.len() - s.finite; lost > 0 && isCloud {
		lines = append(lines, "Points left out for coordinates that are not finite: "+grouped(lost)+".")
	}
	if whole := max(total-(s.len()-s.finite), s.finite); whole > len(s.points) {
		lines = append(lines, fmt.Sprintf("This is an even sample of %s of the %s points. The legend counts the sample.",
			grouped(len(s.points)), grouped(whole)))
	}
	return lines
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
