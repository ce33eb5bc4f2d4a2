package segment

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A step sees a few patches of ground, each turned and shifted at random.
const (
	patches     = 4
	patchPoints = 1500
	lossPoints  = 4000 // drawn from the patches, with rare classes favoured
	patchRadius = 12   // in cells, at most
	cellSide    = 8    // in voxels
)

// sampler draws batches.
type sampler struct {
	spec     *Spec
	r        *rand.Rand
	cells    []map[column][]point // for each survey
	contexts []context            // by a point's index
	byClass  [][]site             // the cell of each point
	weights  []float64            // of each class in the loss; one of under 1% counts as that large
}

type site struct {
	survey int
	cell   column
}

func newSampler(spec *Spec, surveys [][]point, seed uint64, threads int) *sampler {
	sa := &sampler{spec: spec, r: rand.New(rand.NewPCG(seed, 1)), byClass: make([][]site, len(spec.Classes))}
	for survey, points := range surveys {
		cells := map[column][]point{}
		first := len(sa.contexts)
		sa.contexts = append(sa.contexts, spec.contexts(points, threads)...)
		for i, p := range points {
			p.index = int64(first + i)
			cell := p.column(cellSide * spec.Voxel)
			if class, labelled := slices.BinarySearch(spec.Classes, p.label); labelled {
				sa.byClass[class] = append(sa.byClass[class], site{survey, cell})
			}
			cells[cell] = append(cells[cell], p)
		}
		sa.cells = append(sa.cells, cells)
	}
	for _, sites := range sa.byClass {
		sa.weights = append(sa.weights, 1/math.Sqrt(max(float64(len(sites)), float64(len(sa.contexts))/100)))
	}
	return sa
}

type batch struct {
	points   []point
	features []float32
	chosen   []int   // the points in the loss
	classes  []int32 // and their classes, counted from 0
}

func (sa *sampler) draw() batch {
	var b batch
	for i := range patches {
		// Patches lie side by side, too far apart to see each other.
		points := sa.patch(float64(i) * 16 * patchRadius * cellSide * sa.spec.Voxel)
		above, below := surround(points, sa.spec.Voxel)
		contexts := make([]context, len(points))
		for i := range points {
			contexts[i] = sa.contexts[points[i].index]
		}
		b.points, b.features = append(b.points, points...), append(b.features, sa.spec.features(points, contexts, above, below)...)
	}
	classes, cumulative, total := make([]int, len(b.points)), make([]float64, len(b.points)), 0.0
	for i := range b.points {
		if class, labelled := slices.BinarySearch(sa.spec.Classes, b.points[i].label); labelled {
			classes[i], total = class, total+sa.weights[class]
		}
		cumulative[i] = total
	}
	for range min(lossPoints, len(b.points)) {
		i, _ := slices.BinarySearch(cumulative, (1-sa.r.Float64())*total)
		b.chosen, b.classes = append(b.chosen, i), append(b.classes, int32(classes[i]))
	}
	return b
}

// share is in proportion to how often a class is drawn.
func (sa *sampler) share(class int) float64 {
	return sa.weights[class] * float64(len(sa.byClass[class]))
}

// centre draws a labelled point.
func (sa *sampler) centre() site {
	likeliest := 0.0
	for class := range sa.byClass {
		likeliest = max(likeliest, sa.share(class))
	}
	for {
		if class := sa.r.IntN(len(sa.byClass)); sa.r.Float64()*likeliest < sa.share(class) {
			return sa.byClass[class][sa.r.IntN(len(sa.byClass[class]))]
		}
	}
}

// patch returns rings of cells about a centre, moved to x = offset.
func (sa *sampler) patch(offset float64) []point {
	r, centre, voxel := sa.r, sa.centre(), sa.spec.Voxel
	var points []point
	for ring := int64(0); ring <= patchRadius && len(points) < patchPoints; ring++ {
		for dx := -ring; dx <= ring; dx++ {
			for dy := -ring; dy <= ring; dy++ {
				if max(dx, -dx, dy, -dy) == ring && len(points) < 3*patchPoints/2 {
					points = append(points, sa.cells[centre.survey][column{centre.cell[0] + dx, centre.cell[1] + dy}]...)
				}
			}
		}
	}

	sin, cos := math.Sincos(2 * math.Pi * r.Float64())
	mirror, origin := float64(1-2*r.IntN(2)), points[0].xyz
	var shift [3]float64
	var bias [maxAttributes]float32 // light and gain differ across a survey
	for axis := range shift {
		shift[axis] = 32 * voxel * r.Float64()
	}
	for c, deviation := range sa.spec.Deviations {
		bias[c] = 0.1 * deviation * float32(r.NormFloat64())
	}
	sa.varyIntensities(points)
	for i := range points {
		p := &points[i]
		x, y, z := mirror*(p.xyz[0]-origin[0]), p.xyz[1]-origin[1], p.xyz[2]-origin[2]
		p.xyz = [3]float64{cos*x - sin*y + shift[0] + offset, sin*x + cos*y + shift[1], z + shift[2]}
		for c := range bias {
			p.attributes[c] += bias[c]
		}
	}
	return points
}

// varyIntensities keeps the network from leaning on them: roofs that are brighter than the ground in one survey are darker in the next.
func (sa *sampler) varyIntensities(points []point) {
	at := sa.spec.channelOf("intensity")
	if at < 0 {
		return
	}
	sa.spec.amplify(points, float32(math.Exp(0.6*sa.r.NormFloat64())))
	if sa.r.IntN(2) == 0 {
		sa.r.Shuffle(len(points), func(i, j int) {
			points[i].attributes[at], points[j].attributes[at] = points[j].attributes[at], points[i].attributes[at]
		})
	}
}

// favours returns, for each class, most of what its weight adds to its logit. Rare classes are learnt
// better for being drawn more, and would then be claimed too often.
func (sa *sampler) favours() (logits []float32) {
	for _, weight := range sa.weights {
		logits = append(logits, float32(0.4*math.Log(weight/slices.Min(sa.weights))))
	}
	return logits
}
