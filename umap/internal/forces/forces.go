// Package forces adds up the clipped forces of UMAP's layout, and has the inner loop of its eigensolver.
package forces

import (
	"math"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
)

// The limits of a force.
const (
	// LeastSquare stands for any squared distance below it, so that a force at 0 is 0 and not NaN.
	LeastSquare = 1e-30
	// GreatestExponent bounds the logarithm of a squared distance's power.
	GreatestExponent = 60
	// Softening keeps a repulsion finite.
	Softening = 0.001
	// Greatest is where each coordinate of a force is clipped.
	Greatest = 4
)

const (
	// Slack is the most lanes in a vector. So many values, whatever they are, must follow a run.
	Slack = 16
	// MaxRun is the most points in a run.
	MaxRun = 4096
	// Space is the scratch values that [Adder.Add] needs.
	Space = MaxRun + 4*Slack
)

// Law gives the force of a difference Δ, with s = |Δ|², as
//
//	Times·clip(Δ·(PowerFactor·sᴮ + Offset) / ((Softening + s)·(1 + A·sᴮ)))
type Law struct{ A, B, PowerFactor, Offset, Softening, Times float32 }

// Run is some consecutive points.
type Run struct{ Start, Count int32 }

// Points is a plane of coordinates for each axis.
type Points struct {
	Planes       []float32
	Axes, Stride int
}

// Plane returns the coordinates on one axis.
func (p Points) Plane(axis int) []float32 { return p.Planes[axis*p.Stride:][:p.Stride] }

type runKernel func(sums, heads, others, values []float32, runs []int32, law []uint32, rows, axes, stride int)

type kernels struct {
	squares, sums           runKernel
	planeSquares, planeSums runKernel // for two axes
	coefficients            func(values []float32, law, constants []uint32, n int)
	constants               []uint32
	move                    func(gradients, positions, means, squares, factors []float32, n int)
	spmm                    func(y, own, x [][4]float32, offsets, columns []int32, weights, factors []float32, rows int)
	active                  activeKernel // or nil
}

var tiers = cpu.NewTable(&kernels{}) // the generated files add the rest

// Adder adds the forces of one law.
type Adder struct {
	kernels
	words struct { // as the kernels read them
		Law
		limits      [4]float32
		laneNumbers [Slack + 1]float32
	}
}

// NewAdder returns an adder for a tier that this machine can run.
func NewAdder(tier cpu.Tier, law Law) *Adder {
	a := &Adder{kernels: *tiers.For(tier)}
	a.words.Law, a.words.limits = law, [4]float32{LeastSquare, GreatestExponent * math.Log2E, Greatest, -Greatest}
	for i := range a.words.laneNumbers {
		a.words.laneNumbers[i] = float32(i)
	}
	return a
}

// cachedPoints is how many points stay in the first cache through the three kernels.
const cachedPoints = 1024

// Add adds to each row of sums the forces on that row of heads from its run of others.
// A row's bits depend on nothing but its own values.
func (a *Adder) Add(sums, heads []float32, runs []Run, others Points, space *[Space]float32) {
	axes := others.Axes
	if a.coefficients == nil {
		a.addPortably(sums, heads, runs, others)
		return
	}
	law, findSquares, addUp := mem.Cast[uint32](unsafe.Slice(&a.words, 1)), a.squares, a.sums
	if axes == 2 {
		findSquares, addUp = a.planeSquares, a.planeSums
	}
	for len(runs) > 0 {
		rows, points := 1, int(runs[0].Count)
		for ; rows < len(runs) && points+int(runs[rows].Count) <= cachedPoints; rows++ {
			points += int(runs[rows].Count)
		}
		list := mem.Cast[int32](runs)
		findSquares(nil, heads[:rows*axes], others.Planes, space[:], list, law, rows, axes, 4*others.Stride)
		a.coefficients(space[:points+4*Slack], law, a.constants, points)
		addUp(sums[:rows*axes], heads, others.Planes, space[:], list, law, rows, axes, 4*others.Stride)
		sums, heads, runs = sums[rows*axes:], heads[rows*axes:], runs[rows:]
	}
}

func (a *Adder) addPortably(sums, heads []float32, runs []Run, others Points) {
	axes := others.Axes
	law := a.words.Law
	for i, run := range runs {
		head, sum := heads[i*axes:][:axes], sums[i*axes:][:axes]
		for j := int(run.Start); j < int(run.Start+run.Count); j++ {
			var s float32
			for axis, y := range head {
				d := y - others.Planes[axis*others.Stride+j]
				s += d * d
			}
			s = max(s, LeastSquare)
			power := float32(math.Exp(min(float64(law.B)*math.Log(float64(s)), GreatestExponent)))
			coefficient := (law.PowerFactor*power + law.Offset) / ((law.Softening + s) * (1 + law.A*power))
			for axis, y := range head {
				sum[axis] += law.Times * max(-Greatest, min(coefficient*(y-others.Planes[axis*others.Stride+j]), Greatest))
			}
		}
	}
}
