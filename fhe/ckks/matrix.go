package ckks

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// Matrix is a plain matrix on a session's device, encoded by its diagonals (Halevi
// and Shoup, 2018). Each one that is not all zeros takes two words for each prime and slot of a block.
type Matrix struct {
	block     int
	ring      string
	rows      [][]float64
	diagonals []diagonal // by giant step
}

// diagonal holds one block of the entries (i, i+giant+baby), moved giant slots on.
type diagonal struct {
	element
	giant, baby int
}

// babySteps returns about the square root of the number of a matrix's diagonals.
func babySteps(rows, columns int) int { return 1 << (bits.Len(uint(rows+columns-2)) / 2) }

// eachDiagonal splits the offset of each diagonal into two rotations.
func eachDiagonal(rows, columns, babies int, visit func(giant, baby int)) {
	for offset := 1 - rows; offset < columns; offset++ {
		visit(offset&-babies, offset&(babies-1))
	}
}

func powerOfTwoFrom(n int) int { return 1 << bits.Len(uint(n-1)) }

// MatrixRotations lists the rotations that [Evaluator.MatVec] needs for a matrix of a size.
func MatrixRotations(rows, columns int) (rotations []int) {
	if min(rows, columns) < 1 || max(rows, columns) > rns.MaxSize {
		return nil
	}
	eachDiagonal(rows, columns, babySteps(rows, columns), func(giant, baby int) { rotations = append(rotations, giant, baby) })
	slices.Sort(rotations)
	return slices.DeleteFunc(slices.Compact(rotations), func(steps int) bool { return steps == 0 })
}

// NewMatrix encodes a matrix, given by its rows. Neither side may exceed the slots.
func (e *Evaluator) NewMatrix(rows [][]float64) (*Matrix, error) {
	m := new(Matrix)
	encoded, err := e.runMany("NewMatrix", func(c *circuit) []element {
		if err := checkRows(rows, c.keys.params.MaxSlots(), c.keys.params.MaxSlots()); err != nil {
			return []element{c.refuse("%w", err)}
		}
		return m.encode(c, rows, powerOfTwoFrom(max(len(rows), len(rows[0]))), babySteps(len(rows), len(rows[0])))
	})
	if err != nil {
		return nil, err
	}
	m.keep(encoded)
	return m, nil
}

// encode fills in m, and returns the diagonals for [Matrix.keep].
func (m *Matrix) encode(c *circuit, rows [][]float64, block, babies int) (elements []element) {
	p := c.keys.params
	m.block, m.ring = block, c.keys.ring
	for i, row := range rows {
		if err := c.checkValues(complexes(row), p.MaxLevel(), p.DefaultScale()); err != nil {
			return []element{c.refuse("row %d: %w", i, err)}
		}
		m.rows = append(m.rows, slices.Clone(row))
	}
	eachDiagonal(len(rows), len(rows[0]), babies, func(giant, baby int) {
		values, offset, needed := make([]complex128, block), giant+baby, giant+baby == 0
		for i := max(0, -offset); i < min(len(rows), len(rows[0])-offset); i++ {
			needed = needed || rows[i][i+offset] != 0
			values[(i+giant)&(block-1)] = complex(rows[i][i+offset], 0)
		}
		if needed {
			t := c.periodic(values, p.DefaultScale(), c.primes)
			elements = append(elements, element{t: t, polys: 1, level: p.MaxLevel(), logSlots: p.LogMaxSlots(), scale: p.DefaultScale()})
			m.diagonals = append(m.diagonals, diagonal{giant: giant, baby: baby})
		}
	})
	return elements
}

func (m *Matrix) keep(encoded []*Ciphertext) {
	for i := range m.diagonals {
		m.diagonals[i].element = encoded[i].element
	}
}

func checkRows(rows [][]float64, mostRows, mostColumns int) error {
	if len(rows) == 0 || len(rows) > mostRows {
		return fmt.Errorf("got %d rows, want 1 to %d: %w", len(rows), mostRows, tensor.ErrShape)
	}
	for i, row := range rows {
		if len(row) != len(rows[0]) || len(row) == 0 || len(row) > mostColumns {
			return fmt.Errorf("row %d has %d columns, want as many as the first, from 1 to %d: %w", i, len(row), mostColumns, tensor.ErrShape)
		}
	}
	return nil
}

// Block returns the slots that each vector takes: the least power of two that is
// not below either side of the matrix.
func (m *Matrix) Block() int { return m.block }

// Close gives the matrix's memory back for reuse. It does nothing on nil.
func (m *Matrix) Close() {
	if m == nil {
		return
	}
	for _, d := range m.diagonals {
		d.t.Close()
	}
}

// MatVec multiplies m by each run of [Matrix.Block] slots of x, so one call serves
// many vectors. A run's first slots are the vector, and the rest are ignored; in
// the result they are the product, and the rest are 0. It takes one level, and
// needs the keys for [MatrixRotations].
func (e *Evaluator) MatVec(m *Matrix, x *Ciphertext) (*Ciphertext, error) {
	return e.run("MatVec", func(c *circuit) element {
		if !c.takes(m) {
			return c.refuse("%w", c.err)
		}
		var babies []int
		for _, d := range m.diagonals {
			if !slices.Contains(babies, d.baby) {
				babies = append(babies, d.baby)
			}
		}
		unfollowed := x.element
		unfollowed.contents = contents{}
		rotated := c.rotateMany(unfollowed, babies)
		products := m.products(c, func(baby int) element { return rotated[slices.Index(babies, baby)] })
		var sums []term
		for _, giant := range slices.Sorted(maps.Keys(products)) {
			sums = append(sums, term{c.rotate(products[giant], giant, nil), 1})
		}
		y := c.rescale(c.combine(sums[0].level, sums[0].scale, 0, sums...))
		y.contents = x.contents.transformed(m.rows, m.block)
		return y
	}, x)
}

// takes reports whether m is a matrix for these primes, and records an error if not.
func (c *circuit) takes(m *Matrix) bool {
	if m == nil || len(m.diagonals) == 0 {
		c.refuse("got no matrix: %w", tensor.ErrArgument)
	} else if m.ring != c.keys.ring {
		c.refuse("got a matrix for other primes: %w", ErrMismatch)
	}
	return c.err == nil
}

// products returns, for each giant step, the sum of its diagonals times the rotations of a vector.
func (m *Matrix) products(c *circuit, rotated func(baby int) element) map[int]element {
	sums := map[int]element{}
	var pairs []element
	for i, d := range m.diagonals {
		pairs = append(pairs, rotated(d.baby), d.element)
		if i+1 == len(m.diagonals) || m.diagonals[i+1].giant != d.giant {
			sums[d.giant], pairs = c.product(pairs...), nil
		}
	}
	return sums
}
