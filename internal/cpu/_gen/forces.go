package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// The forces unit is the inner loops of UMAP's layout and of its eigensolver.
var _ = define(unit{dir: "umap/internal/forces", emit: func(t tier, decls *bytes.Buffer) {
	emit := func(m machine, name, params string, body func()) string {
		declare(decls, t.name+name, "("+params+")")
		m.begin(t.name+name, params)
		body()
		m.end()
		return t.name + name
	}
	m := lanesOf(t, f32)
	var p *program
	squares := emit(m, "Squares", runParams, func() { squaresKernel(m) })
	planeSquares := emit(m, "PlaneSquares", runParams, func() { planeSquaresKernel(m) })
	coefficients := emit(m, "Coefficients", "values []float32, law, constants []uint32, n int", func() { p = coefficientsKernel(m) })
	sums := emit(m, "Sums", runParams, func() { sumsKernel(m, 1) })
	planeSums := emit(m, "PlaneSums", runParams, func() { sumsKernel(m, 2) })
	move := emit(m, "Move", "gradients, positions, means, squares, factors []float32, n int", func() { moveKernel(m) })
	quads := t.machine(f32)
	if wide, ok := quads.(*x86); ok {
		wide.width = 16
	}
	spmm := emit(quads, "SpMM", "y, own, x [][4]float32, offsets, columns []int32, weights, factors []float32, rows int", func() { spmmKernel(quads) })
	active := "nil"
	if t.arch == "amd64" {
		active = activeKernel(t, decls)
	}
	t.register(decls, "tiers", "0", fmt.Sprintf("kernels{%s, %s, %s, %s, %s, []uint32{%s}, %s, %s, %s}",
		squares, sums, planeSquares, planeSums, coefficients, p.table(), move, spmm, active))
}})

// The words of a law; package forces has the same list.
const (
	lawA = iota
	lawB
	lawPowerFactor
	lawOffset
	lawSoftening
	lawTimes
	lawLeastSquare
	lawGreatestExponent // to base 2
	lawGreatestForce
	lawLeastForce
	lawLaneNumbers // one for each lane, and one more
)

// coefficientsKernel replaces at least n squared distances s, in whole groups of vectors, by
//
//	(powerFactor·sᵇ + offset) / ((softening + s)·(1 + a·sᵇ))
func coefficientsKernel(m laneMachine) *program {
	const values, law, table, n gpr = 0, 1, 2, 3
	p := newProgram(m, 1)
	word := func(i int) value { return p.step(func(dst vec, _ []vec) { m.broadcast(dst, law, 4*i) }) }
	s := func() value { return p.binary(m.fmax, word(lawLeastSquare), 0) }
	exponent := p.binary(m.fmul, log2(p, s()), word(lawB))
	power := exp2(p, p.binary(m.fmin, word(lawGreatestExponent), exponent))
	below := p.binary(m.fmul, p.mulAdd(power, word(lawA), p.number(1)), p.binary(m.fadd, s(), word(lawSoftening)))
	p.binary(m.fdiv, p.mulAdd(power, word(lawPowerFactor), word(lawOffset)), below)

	ways := m.registers() / 8
	p = p.interleaved(ways, func(way int, result vec) { m.store(values, way*vectorBytes(m), result) })
	for r, name := range []string{values: "values", law: "law", table: "constants", n: "n"} {
		m.arg(gpr(r), name)
	}
	p.loadConstants(table)
	m.addImm(n, ways*m.lanes()-1)
	countDown(m, "group", n, ways*m.lanes(), func() {
		for way := range ways {
			m.load(vec(way), values, way*vectorBytes(m))
		}
		p.emit(table)
		m.addImm(values, ways*vectorBytes(m))
	})
	return p
}

// log2 writes a normal x as 2ᵏf with f between √½ and √2. With s = (f − 1)/(f + 1), ln f = 2·atanh s.
func log2(p *program, x value) value {
	const c = 2 / math.Ln2
	m := p.m
	k := p.shift(m.shiftRightSigned32, p.binary(m.subWords, x, p.number(math.Sqrt2/2)), 23)
	f := p.binary(m.subWords, x, p.shift(m.shiftLeft32, k, 23))
	s := p.binary(m.fdiv, p.binary(m.fsub, f, p.number(1)), p.binary(m.fadd, f, p.number(1)))
	return p.mulAdd(s, p.polynomial(p.binary(m.fmul, s, s), c, c/3, c/5, c/7), p.unary(m.wordsToFloats, k))
}

// exp2 returns 2ˣ for an x below 127. From -127 down that is 0.
func exp2(p *program, x value) value {
	m, terms := p.m, slices.Clone(expTerms)
	for i := range terms {
		terms[i] *= math.Pow(math.Ln2, float64(i))
	}
	x = p.binary(m.fmax, p.number(-127), x)
	rounded := p.binary(m.fadd, x, p.number(roundToExponent))
	r := p.binary(m.fsub, x, p.binary(m.fsub, rounded, p.number(roundToExponent)))
	return p.binary(m.fmul, p.polynomial(r, terms...), p.shift(m.shiftLeft32, rounded, 23))
}

// Each row has a run (start, count) of others, which have a plane for each axis, stride
// bytes apart. values holds one number for each of a run's points, run after run.
const runParams = "sums, heads, others, values []float32, runs []int32, law []uint32, rows, axes, stride int"

// The registers of the kernels that go through runs.
const (
	runSums, runHeres, runList, runLaw, runValues, runRows, runStride gpr = 0, 1, 2, 3, 4, 5, 6
	runStart, runBytes, runLeft, runAxis, runHere, runThere, runValue gpr = 7, 8, 9, 10, 11, 12, 13
)

// eachRun emits a loop over the rows, with the address of a run's first point and its length in bytes.
func eachRun(m machine, body func()) {
	for r, name := range []string{runSums: "sums", runHeres: "heads", runList: "runs", runLaw: "law", runValues: "values", runRows: "rows", runStride: "stride"} {
		m.arg(gpr(r), name)
	}
	countDown(m, "row", runRows, 1, func() {
		for i, r := range []gpr{runStart, runBytes} {
			m.loadIndex(r, runList, 4*i)
			m.add(r, r)
			m.add(r, r)
		}
		m.arg(runThere, "others")
		m.add(runStart, runThere)
		m.move(runValue, runValues)
		body()
		m.add(runValues, runBytes)
		m.addImm(runList, 8)
	})
}

// eachVector emits a loop over the vectors that cover a run.
func eachVector(m machine, point gpr, body func()) {
	m.move(runLeft, runBytes)
	m.addImm(runLeft, vectorBytes(m)-1)
	countDown(m, "vector", runLeft, vectorBytes(m), func() {
		body()
		m.addImm(point, vectorBytes(m))
		m.addImm(runValue, vectorBytes(m))
	})
}

// squaresKernel emits values[j] = |here − others[start+j]|². A run's last vector spills over the next run's values.
func squaresKernel(m machine) {
	const square, head, there vec = 0, 1, 2
	eachRun(m, func() {
		eachVector(m, runStart, func() {
			m.zero(square)
			m.arg(runAxis, "axes")
			m.move(runHere, runHeres)
			m.move(runThere, runStart)
			countDown(m, "axis", runAxis, 1, func() {
				m.broadcast(head, runHere, 0)
				m.load(there, runThere, 0)
				m.fsub(head, head, there)
				m.fma(square, head, head)
				m.addImm(runHere, 4)
				m.add(runThere, runStride)
			})
			m.store(runValue, 0, square)
		})
		m.arg(runAxis, "axes")
		for range 4 {
			m.add(runHeres, runAxis)
		}
	})
}

// planeSquaresKernel is squaresKernel for two axes.
func planeSquaresKernel(m machine) {
	const square, there, heads vec = 0, 1, 2
	eachRun(m, func() {
		m.broadcast(heads, runHeres, 0)
		m.broadcast(heads+1, runHeres, 4)
		m.move(runThere, runStart)
		m.add(runThere, runStride)
		eachVector(m, runStart, func() {
			m.load(there, runStart, 0)
			m.fsub(there, heads, there)
			m.fmul(square, there, there)
			m.load(there, runThere, 0)
			m.fsub(there, heads+1, there)
			m.fma(square, there, there)
			m.store(runValue, 0, square)
			m.addImm(runThere, vectorBytes(m))
		})
		m.addImm(runHeres, 8)
	})
}

// sumsKernel emits sum += times·Σ clip(values[j]·(here − others[start+j])), on each axis.
// It takes the axes one or two together, and so many must divide their number.
func sumsKernel(m laneMachine, together int) {
	const force, coefficient, counted, count, left, zero, high, low, times, numbers, width, sums, heads vec = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13
	theres := []gpr{runThere, runHere}[:together]
	m.arg(runLaw, "law")
	m.zero(zero)
	for r, word := range []int{high: lawGreatestForce, low: lawLeastForce, times: lawTimes, width: lawLaneNumbers + m.lanes()} {
		if word > 0 {
			m.broadcast(vec(r), runLaw, 4*word)
		}
	}
	m.load(numbers, runLaw, 4*lawLaneNumbers)
	eachRun(m, func() {
		m.broadcast(left, runList, 4)
		m.wordsToFloats(count, left)
		m.arg(runAxis, "axes")
		countDown(m, "axis", runAxis, together, func() {
			for i, there := range theres {
				m.zero(sums + vec(i))
				m.broadcast(heads+vec(i), runHeres, 4*i)
				m.move(there, runStart)
				m.add(runStart, runStride)
			}
			m.fsub(left, count, numbers)
			m.move(runValue, runValues)
			eachVector(m, runThere, func() {
				m.load(coefficient, runValue, 0)
				for i, there := range theres {
					m.load(force, there, 0)
					m.fsub(force, heads+vec(i), force)
					m.fmul(force, force, coefficient)
					m.fmin(force, high, force)
					m.fmax(force, low, force)
					m.choose(counted, zero, left, force, zero, false)
					m.fadd(sums+vec(i), sums+vec(i), counted)
				}
				m.fsub(left, left, width)
				for _, there := range theres[1:] {
					m.addImm(there, vectorBytes(m))
				}
			})
			for sum := sums; sum < sums+vec(together); sum++ {
				for bytes := vectorBytes(m) / 2; bytes >= 4; bytes /= 2 {
					m.shiftLanesDown(force, sum, bytes)
					m.fadd(sum, sum, force)
				}
				m.broadcast(force, runSums, 0)
				m.fma(force, sum, times)
				m.storeLane(runSums, force)
				m.addImm(runSums, 4)
			}
			m.addImm(runHeres, 4*together)
		})
	})
}

// moveKernel emits forces.Adam.Move for whole vectors. factors is the fields of that.
func moveKernel(m laneMachine) {
	const gradients, positions, means, squares, factors, n gpr = 0, 1, 2, 3, 4, 5
	const meanDecay, meanGain, squareDecay, squareGain, step, eps, g, mean, square, t vec = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	for r, name := range []string{gradients: "gradients", positions: "positions", means: "means", squares: "squares", factors: "factors", n: "n"} {
		m.arg(gpr(r), name)
	}
	for r := range g {
		m.broadcast(r, factors, 4*int(r))
	}
	countDown(m, "vector", n, m.lanes(), func() {
		average := func(v vec, at gpr, decay vec) { // of t
			m.load(v, at, 0)
			m.fmul(v, v, decay)
			m.fadd(v, v, t)
			m.store(at, 0, v)
		}
		m.load(g, gradients, 0)
		m.fmul(t, meanGain, g)
		average(mean, means, meanDecay)
		m.fmul(t, squareGain, g)
		m.fmul(t, t, g)
		average(square, squares, squareDecay)
		m.fsqrt(t, square)
		m.fadd(t, t, eps)
		m.fmul(mean, mean, step)
		m.fdiv(mean, mean, t)
		m.load(t, positions, 0)
		m.fadd(t, t, mean)
		m.store(gradients, 0, t)
		for r := range factors {
			m.addImm(r, vectorBytes(m))
		}
	})
}

// spmmKernel emits, on vectors of four lanes, for each row of a sparse matrix:
//
//	y = factors[0]·Σ weight·x[column] + factors[1]·own + factors[2]·y
func spmmKernel(m machine) {
	const y, own, x, offsets, columns, weights, rows, edges, at, size, minusOne gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	const even, odd, weight, other, factors vec = 0, 1, 2, 3, 4
	m.arg(at, "factors")
	for i := range 3 {
		m.broadcast(factors+vec(i), at, 4*i)
	}
	for r, name := range []string{y: "y", own: "own", x: "x", offsets: "offsets", columns: "columns", weights: "weights", rows: "rows"} {
		m.arg(gpr(r), name)
	}
	m.setImm(size, 16)
	m.setImm(minusOne, -1)
	add := func(sums ...vec) {
		countDown(m, fmt.Sprint("by", len(sums)), edges, len(sums), func() {
			for i, sum := range sums {
				m.loadIndex(at, columns, 4*i)
				m.mul(at, size)
				m.add(at, x)
				m.load(other, at, 0)
				m.broadcast(weight, weights, 4*i)
				m.fma(sum, weight, other)
			}
			m.addImm(columns, 4*len(sums))
			m.addImm(weights, 4*len(sums))
		})
	}
	countDown(m, "row", rows, 1, func() {
		m.loadIndex(edges, offsets, 0)
		m.loadIndex(at, offsets, 4)
		m.mul(edges, minusOne)
		m.add(edges, at)
		m.zero(even)
		m.zero(odd)
		add(even, odd, even, odd)
		add(even)
		m.fadd(even, even, odd)
		m.fmul(even, even, factors)
		for i, from := range []gpr{own, y} {
			m.load(other, from, 0)
			m.fma(even, other, factors+1+vec(i))
		}
		m.store(y, 0, even)
		m.addImm(y, 16)
		m.addImm(own, 16)
		m.addImm(offsets, 4)
	})
}
