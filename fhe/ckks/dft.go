package ckks

import (
	"maps"
	"math"
	"math/cmplx"
	"slices"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/dft"

	"github.com/kiln/kiln/internal/ints"
)

// diagonals is a square matrix by its diagonals: entry i of one multiplies slot i+offset.
// A diagonal that repeats holds one period, which is a power of two.
type diagonals map[int][]complex128

// after returns the matrix that applies first and then m, to vectors of some period.
func (m diagonals) after(first diagonals, period int) diagonals {
	product := diagonals{}
	firstOffsets := slices.Sorted(maps.Keys(first)) // a fixed order gives fixed roundings
	for _, u := range slices.Sorted(maps.Keys(m)) {
		for _, v := range firstOffsets {
			a, b, offset := m[u], first[v], (u+v)&(period-1)
			if product[offset] == nil {
				product[offset] = make([]complex128, max(len(a), len(b)))
			}
			sum := product[offset]
			for i := range sum {
				sum[i] += a[i&(len(a)-1)] * b[(i+u)&(len(b)-1)]
			}
		}
	}
	return product
}

// butterflies is the stage of the encoding's FFT that works on runs of so many slots, or twice its inverse.
func butterflies(run int, inverse bool) diagonals {
	half := run / 2
	same, ahead, behind := make([]complex128, run), make([]complex128, run), make([]complex128, run)
	for j, power := 0, 1; j < half; j, power = j+1, 5*power%(4*run) {
		w := cmplx.Rect(1, 2*math.Pi*float64(power)/float64(4*run))
		same[j], ahead[j], behind[half+j], same[half+j] = 1, w, 1, -w
		if inverse {
			ahead[j], behind[half+j], same[half+j] = 1, cmplx.Conj(w), -cmplx.Conj(w)
		}
	}
	return diagonals{0: same, half: ahead, -half: behind}
}

// dftFactors returns the factors of a transform between slots and coefficients in bit-reversed order,
// in the order in which they apply. They are cut where lattigo cuts them, since its keys follow from that.
//
// The way to the slots lacks a division by their number. If they are fewer than the ring has, the
// imaginary parts travel beside the real ones: that way clears a place for them, and the way back takes them in.
func dftFactors(d dft.MatrixLiteral, maxSlots int) []diagonals {
	slots, count, toSlots := 1<<d.LogSlots, d.Depth(false), d.Type == dft.HomomorphicEncode
	halves := func(first, second complex128) []complex128 {
		return append(slices.Repeat([]complex128{first}, slots), slices.Repeat([]complex128{second}, slots)...)
	}
	factors := make([]diagonals, count)
	for i, top := 0, d.LogSlots; i < count; i++ { // from the longest runs down
		bottom, period := top-ints.CeilDiv(top, count-i), slots
		beside := i == count-1 && slots < maxSlots
		factors[i] = diagonals{0: {1}}
		if beside && !toSlots {
			factors[i], period = diagonals{0: halves(1, 1i), slots: halves(1i, 1)}, 2*slots
		}
		for stage := range top - bottom {
			run := 2 << (bottom + stage)
			if toSlots {
				run = 1 << (top - stage)
			}
			factors[i] = butterflies(run, toSlots).after(factors[i], period)
		}
		if beside && toSlots {
			factors[i] = diagonals{0: halves(1, 0)}.after(factors[i], period)
		}
		top = bottom
	}
	if !toSlots {
		slices.Reverse(factors)
	}
	return factors
}
