package tfhe

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/tensor"
)

// schedule returns the wires that outputs need, in rounds: the inputs, and then batches of lookups. Where a batch would
// leave some of so many threads idle at its end, it passes lookups that can wait to the next.
func (c *circuit) schedule(outputs []value, threads int) [][]int {
	rounds, firstUse := [][]int{nil}, make([]int, len(c.wires)) // a round, or 0 for none
	use := func(x value, round int) {
		for _, t := range x.terms {
			firstUse[t.row] = min(cmp.Or(firstUse[t.row], round), round)
		}
	}
	for _, x := range outputs {
		use(x, math.MaxInt)
	}
	for i, w := range slices.Backward(c.wires) {
		if firstUse[i] > 0 {
			use(w.sum, w.depth)
			rounds = append(rounds, make([][]int, max(0, w.depth+1-len(rounds)))...)
			rounds[w.depth] = append(rounds[w.depth], i)
		}
	}
	slices.Reverse(rounds[0]) // so that they are in their operands' order
	for r := 1; r+1 < len(rounds); r++ {
		round := rounds[r]
		slices.SortStableFunc(round, func(v, w int) int { return cmp.Compare(firstUse[v], firstUse[w]) })
		if whole := len(round) / threads * threads; whole > 0 && whole < len(round) && firstUse[round[whole]] > r+1 {
			rounds[r], rounds[r+1] = round[:whole], append(rounds[r+1], round[whole:]...)
		}
	}
	return rounds
}

// lastUses returns the last round that reads each wire. Outputs are read after all.
func (c *circuit) lastUses(rounds [][]int, outputs []value) []int {
	last := make([]int, len(c.wires))
	for r, round := range rounds {
		for _, wire := range round {
			for _, t := range c.wires[wire].sum.terms {
				last[t.row] = r
			}
		}
	}
	for _, x := range outputs {
		for _, t := range x.terms {
			last[t.row] = len(rounds)
		}
	}
	return last
}

// rowsOf returns the rows of some inputs, end to end. It copies none if they lie so already.
func (c *circuit) rowsOf(inputs []int) []byte {
	parts := make([][]byte, 0, 1)
	for _, wire := range inputs {
		row, last := c.wires[wire].row, len(parts)-1
		if last >= 0 && len(parts[last]) < cap(parts[last]) && &parts[last][:cap(parts[last])][len(parts[last])] == &row[0] {
			parts[last] = parts[last][:len(parts[last])+len(row)]
		} else {
			parts = append(parts, row)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return slices.Concat(parts...)
}

// pool is the wires of a running circuit that are on the device.
type pool struct {
	*circuit
	rows  *tensor.Tensor
	wires []int // in each row
	rowOf []int // of each wire
}

func (p *pool) set(rows *tensor.Tensor, wires []int) {
	p.rows.Close()
	p.rows, p.wires = rows, wires
	for row, wire := range wires {
		p.rowOf[wire] = row
	}
}

func (p *pool) sums(values []value) []sum {
	sums := make([]sum, len(values))
	for i, x := range values {
		sums[i].constant = 2 * x.constant
		for _, t := range x.terms {
			sums[i].constant += t.weight * p.circuit.wires[t.row].offset
			sums[i].terms = append(sums[i].terms, weighted{t.weight, p.rowOf[t.row]})
		}
	}
	return sums
}

// picked returns some rows of x.
func (e *Evaluator) picked(x *tensor.Tensor, rows []int) *tensor.Tensor {
	sums := make([]sum, len(rows))
	for i, row := range rows {
		sums[i].terms = []weighted{{1, row}}
	}
	return e.sums(x, sums)
}

// run returns the ciphertexts of some values.
func (e *Evaluator) run(c *circuit, outputs []value) (rows, error) {
	if err := e.bootstrap.Err(); err != nil {
		return rows{}, err
	}
	e = e.scoped()
	defer e.s.Close()
	rounds := c.schedule(outputs, max(e.s.Threads(), 1))
	lastUse := c.lastUses(rounds, outputs)
	p := &pool{circuit: c, rowOf: make([]int, len(c.wires))}
	p.set(e.s.FromArray(rows{identity: e.identity, data: c.rowsOf(rounds[0])}.array()), rounds[0])
	for depth := 1; depth < len(rounds); depth++ {
		values, tables := make([]value, len(rounds[depth])), make([][entries]int8, len(rounds[depth]))
		for i, wire := range rounds[depth] {
			values[i], tables[i] = c.wires[wire].sum, c.wires[wire].table
		}
		polynomials := e.polynomials(tables)
		results := e.rotate(e.switched(e.sums(p.rows, p.sums(values))), polynomials)
		var live, liveRows []int
		for row, wire := range p.wires {
			if lastUse[wire] > depth {
				live, liveRows = append(live, wire), append(liveRows, row)
			}
		}
		kept := e.picked(p.rows, liveRows)
		p.set(e.s.Concat(0, kept, results), append(live, rounds[depth]...))
		for _, t := range []*tensor.Tensor{polynomials, results, kept} {
			t.Close()
		}
	}
	return fetch(e.identity, e.sums(p.rows, p.sums(outputs)))
}

// polynomials returns one for each table, or one for all. Only those that differ go to the device.
func (e *Evaluator) polynomials(tables [][entries]int8) *tensor.Tensor {
	var distinct [][entries]int8
	places, known := make([]int, len(tables)), map[[entries]int8]int{}
	for i, table := range tables {
		if _, ok := known[table]; !ok {
			known[table], distinct = len(distinct), append(distinct, table)
		}
		places[i] = known[table]
	}
	all := e.s.WrapArray(byWidth(e.set(), spread[uint32], spread[uint64])(distinct, e.set().N))
	if len(distinct) == 1 {
		return all
	}
	defer all.Close()
	return e.picked(all, places)
}

// spread gives each entry of a table a run of coefficients, centred on its phase.
func spread[W ntt.Word](tables [][entries]int8, n int) tensor.Array {
	words, run := make([]W, 0, len(tables)*n), n/entries
	for _, table := range tables {
		for i := run / 2; i < n; i++ {
			words = append(words, torus.HalfUnit[W](int(table[i/run])))
		}
		words = append(words, slices.Repeat([]W{-torus.HalfUnit[W](int(table[0]))}, run/2)...)
	}
	return tensor.ArrayOf(words, len(tables), n)
}
