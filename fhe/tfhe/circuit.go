package tfhe

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// maxNorm is the greatest 2-norm of the weights in a sum that may be bootstrapped.
	maxNorm  = 5
	maxNoise = maxNorm * maxNorm
	// entries is the length of a table.
	entries = MaxDigit + 1
)

// value is a small encrypted number in a circuit: a constant plus multiples of wires, with public bounds.
// Sums of values are free. A value with no terms is a plain number.
type value struct {
	constant    int
	terms       []weighted // by rising wire, which is their row
	least, most int
}

func number(n int) value { return value{constant: n, least: n, most: n} }

// plus returns x + weight·y.
func (x value) plus(weight int, y value) value {
	low, high := weight*y.least, weight*y.most
	z := value{x.constant + weight*y.constant, slices.Clone(x.terms), x.least + min(low, high), x.most + max(low, high)}
	for _, t := range y.terms {
		at, found := slices.BinarySearchFunc(z.terms, t.row, func(t weighted, wire int) int { return t.row - wire })
		if !found {
			z.terms = slices.Insert(z.terms, at, weighted{0, t.row})
		}
		z.terms[at].weight += weight * t.weight
	}
	if z.terms = slices.DeleteFunc(z.terms, func(t weighted) bool { return t.weight == 0 }); len(z.terms) == 0 {
		return number(z.constant)
	}
	return z
}

// noise returns the variance of x, as a multiple of a bootstrap's.
func (x value) noise() (squares int) {
	for _, t := range x.terms {
		squares += t.weight * t.weight
	}
	return squares
}

// within returns x with bounds that the caller knows to hold.
func (x value) within(least, most int) value {
	x.least, x.most = max(x.least, least), min(x.most, most)
	return x
}

// circuit plans table lookups. No two of its wires have the same noise: equal
// lookups are one wire, and so are inputs whose masks are equal or opposite.
type circuit struct {
	wires   []wire
	lookups map[string]int
	inputs  map[uint64][]int // by a hash of the mask
	seed    maphash.Seed
}

// wire is an input, which has a row, or the lookup of a sum.
type wire struct {
	row   []byte
	depth int
	sum   value
	// The ciphertext has an entry of table, and the wire's value is that plus offset. Both count halves.
	table  [entries]int8
	offset int
}

func newCircuit() *circuit {
	return &circuit{lookups: map[string]int{}, inputs: map[uint64][]int{}, seed: maphash.MakeSeed()}
}

func (c *circuit) add(w wire) int {
	c.wires = append(c.wires, w)
	return len(c.wires) - 1
}

func onWire(wire, least, most int) value { return value{0, []weighted{{1, wire}}, least, most} }

// depth returns how many rounds of bootstraps x must wait for.
func (c *circuit) depth(x value) (rounds int) {
	for _, t := range x.terms {
		rounds = max(rounds, c.wires[t.row].depth)
	}
	return rounds
}

// input returns row i of x, whose value is within some bounds.
func (c *circuit) input(x rows, i, least, most int) value {
	return byWidth(x.set(), inputOf[uint32], inputOf[uint64])(c, x.row(i), least, most)
}

func inputOf[W ntt.Word](c *circuit, data []byte, least, most int) value {
	row := mem.Cast[W](data)
	// shift returns the number that row adds to weight·other, if that is all that it adds.
	shift := func(weight W, other []W) (int, bool) {
		for i, word := range row[:len(row)-1] {
			if word != weight*other[i] {
				return 0, false
			}
		}
		difference := row[len(row)-1] - weight*other[len(row)-1]
		n := torus.Top(difference, torus.UnitBits)
		return n, difference == torus.Unit[W](n)
	}
	if n, ok := shift(0, row); ok && least <= n && n <= most {
		return number(n)
	}
	hash := maphash.Comparable(c.seed, [2]W{min(row[0], -row[0]), min(row[1], -row[1])})
	for _, wire := range c.inputs[hash] {
		for _, weight := range []int{1, -1} {
			if n, ok := shift(W(weight), mem.Cast[W](c.wires[wire].row)); ok {
				if weight == 1 && n > entries { // a difference of digits
					n -= 2 * entries
				}
				return value{n, []weighted{{weight, wire}}, least, most}
			}
		}
	}
	c.inputs[hash] = append(c.inputs[hash], c.add(wire{row: data}))
	return onWire(len(c.wires)-1, least, most)
}

// bootstrap returns f(x) on a wire of its own. The noise of x must be at most maxNoise. If x can take more
// values than a table has entries, it may take up to twice as many, and f(v) + f(v+entries) must be constant.
func (c *circuit) bootstrap(f func(int) int, x value) value {
	if len(x.terms) == 0 {
		return number(f(x.constant))
	}
	w, least, most := wire{depth: c.depth(x) + 1, sum: x.plus(-1, number(x.least))}, f(x.least), f(x.least)
	if x.most-x.least >= entries {
		w.offset = f(x.least) + f(x.least+entries)
	}
	for i := range x.most - x.least + 1 {
		y := f(x.least + i)
		if least, most = min(least, y), max(most, y); i < entries {
			w.table[i] = int8(2*y - w.offset)
		}
	}
	key := binary.AppendVarint(binary.AppendVarint(slices.Clone(mem.Cast[byte](w.table[:])), int64(w.offset)), int64(w.sum.constant))
	for _, t := range x.terms {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(t.weight)), int64(t.row))
	}
	if _, known := c.lookups[string(key)]; !known {
		c.lookups[string(key)] = c.add(w)
	}
	return onWire(c.lookups[string(key)], least, most)
}

// refreshed returns x with no more than so much noise.
func (c *circuit) refreshed(x value, noise int) value {
	if x.noise() <= noise {
		return x
	}
	return c.bootstrap(func(v int) int { return v }, x)
}

// apply returns f(x), with no bootstrap if that is a constant, or a constant plus or minus x.
func (c *circuit) apply(f func(int) int, x value) value {
	for _, slope := range []int{0, 1, -1} {
		intercept, v := f(x.least)-slope*x.least, x.least
		for v <= x.most && f(v) == intercept+slope*v {
			v++
		}
		if v > x.most {
			return number(intercept).plus(slope, x)
		}
	}
	return c.bootstrap(f, x)
}

// part is a multiple of a value.
type part struct {
	weight int
	value
}

// lookup returns f of a sum of parts. While the sum would be too noisy, it bootstraps the noisiest part.
func (c *circuit) lookup(f func(int) int, parts ...part) value {
	var plain value
	var encrypted []part
	for _, p := range parts {
		if p.least == p.most {
			plain = plain.plus(p.weight, number(p.least))
		} else {
			encrypted = append(encrypted, p)
		}
	}
	if len(encrypted) == 1 {
		return c.apply(func(v int) int { return f(plain.constant + encrypted[0].weight*v) }, encrypted[0].value)
	}
	for {
		sum, noisiest := plain, 0
		noise := func(i int) int { return encrypted[i].weight * encrypted[i].weight * encrypted[i].noise() }
		for i, p := range encrypted {
			if sum = sum.plus(p.weight, p.value); noise(i) > noise(noisiest) {
				noisiest = i
			}
		}
		if sum.noise() <= maxNoise {
			return c.apply(f, sum)
		}
		p := encrypted[noisiest]
		encrypted[noisiest] = part{1, c.bootstrap(func(v int) int { return p.weight * v }, p.value)}
	}
}

// pair returns f(x, y), for values from 0 to 3.
func (c *circuit) pair(f func(x, y int) int, x, y value) value {
	base := max(y.most, 1) + 1
	return c.lookup(func(both int) int { return f(both/base, both%base) }, part{base, x}, part{1, y})
}
