package tfhe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/tensor"
)

// maxNorm is the greatest 2-norm of the weights in a sum that may be bootstrapped.
const maxNorm = 5

// circuit plans table lookups on digits, and runs those that do not depend on
// one another as a batch. It refuses a lookup whose sum could leave the table,
// or have too much noise.
type circuit struct {
	inputs []rows[uint64]
	wires  []wire            // the inputs' digits, and then the lookups
	known  map[[3]uint64]int // the input with some first words and body
	err    error
}

// wire is one digit. In a circuit's sums, a term's row is a wire.
type wire struct {
	max   uint8
	depth int // 0 for an input
	noise int // the first wire with this ciphertext: weights on equal ones add up
	sum   sum
	table Table
}

// input returns the wires of x, whose values are at most limits. All inputs come before any lookup.
func (c *circuit) input(x rows[uint64], limit func(i int) uint8) []int {
	if c.inputs = append(c.inputs, x); c.known == nil {
		c.known = map[[3]uint64]int{}
	}
	wires := make([]int, x.len())
	for i := range wires {
		row := x.row(i)
		mark := [3]uint64{row[0], row[1], row[len(row)-1]}
		wires[i] = len(c.wires)
		if _, ok := c.known[mark]; !ok {
			c.known[mark] = wires[i]
		}
		c.wires = append(c.wires, wire{max: limit(i), noise: c.known[mark]})
	}
	return wires
}

// lookup returns a wire for a table's entry at a sum.
func (c *circuit) lookup(table Table, s sum) int {
	w, least, most, weights := wire{noise: len(c.wires), sum: s, table: table}, s.constant, s.constant, map[int]int{}
	for _, t := range s.terms {
		source := c.wires[t.row]
		least, most = least+min(0, t.weight)*int(source.max), most+max(0, t.weight)*int(source.max)
		w.depth = max(w.depth, source.depth)
		weights[source.noise] += t.weight
	}
	squares := 0.0
	for _, weight := range weights {
		squares += float64(weight) * float64(weight)
	}
	switch w.depth++; {
	case squares > maxNorm*maxNorm:
		c.err = cmp.Or(c.err, fmt.Errorf("the squares of a sum's weights add up to %v, want at most %d to keep its noise safe: %w", squares, maxNorm*maxNorm, ErrRange))
	case least < 0 || most > MaxDigit:
		c.err = cmp.Or(c.err, fmt.Errorf("a sum could be anything from %d to %d, want 0 to %d: %w", least, most, MaxDigit, ErrRange))
	default:
		w.max = slices.Max(table[least : most+1])
	}
	c.wires = append(c.wires, w)
	return len(c.wires) - 1
}

// zero stands for an output that is always 0.
const zero = -1

// run returns the ciphertexts on some wires.
func (e *Evaluator) run(c *circuit, outputs []int) (rows[uint64], error) {
	if c.err != nil {
		return rows[uint64]{}, c.err
	}
	e = e.scoped()
	defer e.s.Close()
	var rounds [][]int
	rowOf := make([]int, len(c.wires)) // in pool
	for i, w := range c.wires {
		if w.depth == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[w.depth], rowOf[i] = append(rounds[w.depth], i), i
	}
	pool := stack(e.s, c.inputs)
	for _, round := range rounds[min(1, len(rounds)):] {
		sums, tables := make([]sum, len(round)), make([]Table, len(round))
		for n, i := range round {
			sums[n], tables[n], rowOf[i] = sum{constant: c.wires[i].sum.constant}, c.wires[i].table, pool.Dim(0)+n
			for _, t := range c.wires[i].sum.terms {
				sums[n].terms = append(sums[n].terms, weighted{t.weight, rowOf[t.row]})
			}
		}
		polynomials := e.polynomials(tables)
		results := e.rotate(e.switched(e.sums(pool, sums)), polynomials)
		grown := e.s.Concat(0, pool, results)
		for _, t := range []*tensor.Tensor{pool, polynomials, results} {
			t.Close()
		}
		pool = grown
	}
	sums := make([]sum, len(outputs))
	for n, i := range outputs {
		if i != zero {
			sums[n].terms = []weighted{{1, rowOf[i]}}
		}
	}
	return fetch[uint64](e.identity, e.sums(pool, sums))
}

// polynomials gives each entry of a table a run of coefficients, centred on its phase.
func (e *Evaluator) polynomials(tables []Table) *tensor.Tensor {
	if !slices.ContainsFunc(tables, func(t Table) bool { return t != tables[0] }) {
		tables = tables[:1]
	}
	n := e.set().N
	words, run := make([]uint64, 0, len(tables)*n), n/len(Table{})
	for _, table := range tables {
		for i := run / 2; i < n; i++ {
			words = append(words, torus.Unit[uint64](int(table[i/run])))
		}
		words = append(words, slices.Repeat([]uint64{-torus.Unit[uint64](int(table[0]))}, run/2)...)
	}
	return tensor.Wrap(e.s, words, len(tables), n)
}
