package forces

import (
	"math"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
)

// Adam is a step of that method. A gain is 1 less its decay. The generator has its layout.
type Adam struct{ MeanDecay, MeanGain, SquareDecay, SquareGain, Step, Epsilon float32 }

// Move updates the means and squares of some gradients, and replaces those by the next positions.
// It gives the same bits on every tier.
func (a *Adam) Move(tier cpu.Tier, gradients, positions, means, squares []float32) {
	n, done := len(gradients), 0
	positions, means, squares = positions[:n], means[:n], squares[:n]
	if kernel := tiers.For(tier).move; kernel != nil {
		done = n &^ (Slack - 1)
		kernel(gradients, positions, means, squares, mem.Cast[float32](unsafe.Slice(a, 1)), done)
	}
	for i := done; i < n; i++ { // the conversions forbid a fused multiply-add
		g := gradients[i]
		means[i], squares[i] = float32(a.MeanDecay*means[i])+float32(a.MeanGain*g), float32(a.SquareDecay*squares[i])+float32(a.SquareGain*g*g)
		gradients[i] = positions[i] + a.Step*means[i]/(float32(math.Sqrt(float64(squares[i])))+a.Epsilon)
	}
}
