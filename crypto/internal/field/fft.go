package field

import (
	"math/big"
	"math/bits"
)

// MinFFT is the least size of a [Transform].
const MinFFT = Lanes * Lanes

// Transform is a plan to evaluate polynomials of n coefficients at shift·rootⁱ,
// with i in bit-reversed order, or to undo that. It needs a field from [ForTransform].
//
// Each level splits a polynomial modulo x²ᵐ − w² into its remainders modulo
// xᵐ − w and xᵐ + w. With the coefficients as a matrix, the first levels work
// down eight columns at once and the rest along eight rows, so the data passes
// through the cache twice and no level mixes lanes.
type Transform struct {
	f             *Field
	rows, columns int
	inverse       bool
	unshifted     bool
	roots         Vec // the w of each group of a level, for a shift of 1
	columnFactors Vec // the w of each level of the columns, from block 2^level
	rowShifts     Vec // the shift of each row's transform
	scale         Vec
}

// ForTransform returns the scalar field of E in the form that a host transforms, or nil if it has none.
func ForTransform[E any](h Host) *Field {
	switch {
	case h.IFMA:
		return Of[E](true)
	case h.Words:
		return Of[E](false).limbs
	}
	return nil
}

// NewTransform plans for n elements, a power of two of at least MinFFT, and a root of order n.
func NewTransform(f *Field, n int, root, shift *big.Int, inverse bool) *Transform {
	t := &Transform{f: f, rows: 1 << (log2(n) / 2), inverse: inverse, unshifted: f.add != nil && shift.Cmp(big.NewInt(1)) == 0}
	t.columns = n / t.rows
	power := func(x *big.Int, e int) *big.Int { return new(big.Int).Exp(x, big.NewInt(int64(e)), f.modulus) }
	if inverse {
		root, shift, t.scale = power(root, -1), power(shift, -1), f.Int(power(big.NewInt(int64(n)), -1))
	}
	// products multiplies first by root^(e / 2^b) for each bit b of the block's number.
	products := func(blocks int, first Vec, e int) Vec {
		v := f.New(blocks)
		v.Slice(0, 1).Set(first)
		for done := 1; done < blocks; done *= 2 {
			v.Slice(done, 2*done).Mul(v.Slice(0, done), f.Int(power(root, e/done)))
		}
		return v
	}
	t.roots = products(t.columns/2, f.one, n/4)

	var words []uint64
	for lane := range Lanes {
		x := power(root, Reverse(lane, t.rows))
		words = append(words, f.fromInt(x.Mul(x, shift))...)
	}
	first := f.New(1)
	first.Load(words, Lanes, f.words)
	t.rowShifts = products(t.rows/Lanes, first, t.rows/(2*Lanes))

	t.columnFactors = f.New(t.rows)
	t.factors(t.columnFactors, f.Int(power(shift, t.columns)))
	return t
}

func log2(n int) int { return bits.Len(uint(n)) - 1 }

// Reverse returns the index that i, below the power of two n, has in bit-reversed order.
func Reverse(i, n int) int { return int(bits.Reverse64(uint64(i)) >> (64 - log2(n))) }

// factors sets w[g:2g] to the factors of the level that has g groups.
func (t *Transform) factors(w, shift Vec) {
	s := w.Slice(0, 1)
	s.Set(shift)
	for groups := w.n / 2; groups > 0; groups /= 2 {
		w.Slice(groups, 2*groups).Mul(t.roots.Slice(0, groups), s.Repeat())
		s.Square(s)
	}
}

// levels transforms each lane of x. If unshifted is set, the first factor of each level is 1.
func (t *Transform) levels(x, w Vec, unshifted bool) {
	const lazyRun = 10 // levels from one reduction to the next: 2p + 9·3p is within split's bound
	for level := range log2(x.n) {
		kernel, groups := t.f.splitLazy, 1<<level
		if t.inverse {
			kernel, groups = t.f.join, x.n/2>>level
		} else if (log2(x.n)-1-level)%lazyRun == 0 {
			kernel = t.f.split
		}
		first, span := 0, x.n/2/groups
		if unshifted { // this group's values come from reduced ones only
			low, high := x.Slice(0, span), x.Slice(span, 2*span)
			low.Add(low, high)
			high.Combine(1, low, 2, high)
			first = 1
		}
		if first < groups {
			kernel(t.f.table, x.Slice(2*span*first, x.n).p, w.Slice(groups+first, 2*groups).p, groups-first, span)
		}
	}
}

// Run transforms n of gnark-crypto's elements in place.
func (t *Transform) Run(h Host, words []uint64) error {
	size := t.f.words
	columns := func() error {
		return h.For(t.columns, Lanes, func(a *Arena, column, _ int) {
			x := a.Vec(t.f, t.rows)
			x.LoadScaled(words[column*size:], t.columns*size, size)
			t.levels(x, t.columnFactors, t.unshifted)
			if t.inverse {
				x.Mul(x, t.scale)
			}
			x.StoreScaled(words[column*size:], t.columns*size, size)
		})
	}
	rows := func() error {
		return h.For(t.rows, Lanes, func(a *Arena, row, _ int) {
			x, w := a.Vec(t.f, t.columns), a.Vec(t.f, t.columns)
			t.factors(w, t.rowShifts.Slice(row/Lanes, row/Lanes+1))
			x.LoadScaled(words[row*t.columns*size:], size, t.columns*size)
			t.levels(x, w, false)
			x.StoreScaled(words[row*t.columns*size:], size, t.columns*size)
		})
	}
	first, second := columns, rows
	if t.inverse {
		first, second = rows, columns
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

// BitReverse moves a power of two of pointer-free values to or from bit-reversed order.
func BitReverse[E any](h Host, x []E) error {
	const side = 16 // of the tiles that trade places
	n := len(x)
	if n < side*side {
		for i := range x {
			if j := Reverse(i, n); i < j {
				x[i], x[j] = x[j], x[i]
			}
		}
		return nil
	}
	tiles, stride := n/(side*side), n/side
	return h.For(tiles, 32, func(a *Arena, start, end int) {
		buffers := Scratch[[side][side]E](a, 2)
		for tile := start; tile < end; tile++ {
			pair := [2]int{tile, Reverse(tile, tiles)}
			if pair[0] > pair[1] {
				continue
			}
			for k, tile := range pair {
				for i := range side {
					copy(buffers[k][Reverse(i, side)][:], x[i*stride+tile*side:])
				}
			}
			for k, tile := range pair {
				for i := range side {
					row, column := x[i*stride+tile*side:][:side], Reverse(i, side)
					for j := range row {
						row[j] = buffers[1-k][j][column]
					}
				}
			}
		}
	})
}
