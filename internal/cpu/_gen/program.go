package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// program is straight-line code on vectors, before it has registers. Its first
// values are its operands, which stay in the first registers.
type program struct {
	m         laneMachine
	operands  int
	values    []laneValue
	constants []uint64 // their bits
	hoisted   int      // how many of the constants stay in the last registers
}

// value is an index into a program's values.
type value int

// laneValue is an operand, a constant, or the result of emit.
type laneValue struct {
	constant int // an index into the constants, or -1
	args     []value
	emit     func(dst vec, args []vec)
	reuses   int // dst starts as a copy of one of the first so many arguments
}

func newProgram(m laneMachine, operands int) *program {
	return &program{m: m, operands: operands, values: slices.Repeat([]laneValue{{constant: -1}}, operands)}
}

func (p *program) push(v laneValue) value {
	p.values = append(p.values, v)
	return value(len(p.values) - 1)
}

func (p *program) bits(bits uint64) value {
	if !slices.Contains(p.constants, bits) {
		p.constants = append(p.constants, bits)
	}
	return p.push(laneValue{constant: slices.Index(p.constants, bits)})
}

func (p *program) number(v float64) value {
	if p.m.elementSize() == 8 {
		return p.bits(math.Float64bits(v))
	}
	return p.bits(uint64(math.Float32bits(float32(v))))
}

func (p *program) step(emit func(dst vec, args []vec), args ...value) value {
	return p.push(laneValue{constant: -1, args: args, emit: emit})
}

func (p *program) unary(op func(dst, a vec), a value) value {
	return p.step(func(dst vec, r []vec) { op(dst, r[0]) }, a)
}

func (p *program) binary(op func(dst, a, b vec), a, b value) value {
	return p.step(func(dst vec, r []vec) { op(dst, r[0], r[1]) }, a, b)
}

func (p *program) shift(op func(dst, a vec, n int), a value, n int) value {
	return p.step(func(dst vec, r []vec) { op(dst, r[0], n) }, a)
}

func (p *program) mulAdd(a, b, c value) value {
	v := laneValue{constant: -1, args: []value{c, a, b}, reuses: 1, emit: func(dst vec, r []vec) { p.m.fma(dst, r[1], r[2]) }}
	if x86, ok := p.m.(x86Lanes); ok {
		v.reuses, v.emit = 3, func(dst vec, r []vec) { x86.mulAdd(dst, r[1], r[2], r[0]) }
	}
	return p.push(v)
}

func (p *program) ifLess(a, b, then, otherwise value) value {
	// The maximum and the minimum of x86 are exactly such a choice.
	if _, ok := p.m.(x86Lanes); ok && then == b && otherwise == a {
		return p.binary(p.m.fmax, b, a)
	} else if ok && then == a && otherwise == b {
		return p.binary(p.m.fmin, a, b)
	}
	return p.step(func(dst vec, r []vec) { p.m.choose(dst, r[0], r[1], r[2], r[3], false) }, a, b, then, otherwise)
}

func (p *program) ifEqual(a, b, then, otherwise value) value {
	return p.step(func(dst vec, r []vec) { p.m.choose(dst, r[0], r[1], r[2], r[3], true) }, a, b, then, otherwise)
}

// loadConstants emits the loads of as many constants as there are registers to spare.
func (p *program) loadConstants(table gpr) {
	p.hoisted = 0 // so that a second call loads the same
	_, peak := p.allocate(table, false)
	p.hoisted = min(len(p.constants), p.m.registers()-peak-1)
	for i := range p.hoisted {
		p.m.broadcast(vec(p.m.registers()-1-i), table, i*p.m.elementSize())
	}
}

// emit emits the steps, and returns the register of the last.
func (p *program) emit(table gpr) vec {
	result, _ := p.allocate(table, true)
	return result
}

// allocate gives each value the lowest free register until its last use. A
// constant that is not hoisted is loaded for each run of steps that use it.
func (p *program) allocate(table gpr, emit bool) (result vec, peak int) {
	lastUse, at := make([]int, len(p.values)), make([]vec, len(p.values))
	for i, v := range p.values {
		for _, arg := range v.args {
			lastUse[arg] = i
		}
	}
	busy := make([]bool, p.m.registers()-p.hoisted)
	if !emit { // the peak may be more than there are
		busy = make([]bool, len(p.values)+1)
	}
	take := func() vec {
		r := slices.Index(busy, false)
		busy[r], peak = true, max(peak, r+1)
		return vec(r)
	}
	for i := range p.operands {
		at[i] = take()
	}
	loaded := map[int]vec{}
	for i, v := range p.values {
		if v.emit == nil {
			continue
		}
		var args, dying []vec
		for _, arg := range v.args {
			r := at[arg]
			switch c := p.values[arg].constant; {
			case c >= p.hoisted:
				if _, ok := loaded[c]; !ok {
					loaded[c] = take()
					if emit {
						p.m.broadcast(loaded[c], table, c*p.m.elementSize())
					}
				}
				r = loaded[c]
				if !p.nextUses(i, c) {
					dying = append(dying, r)
					delete(loaded, c)
				}
			case c >= 0:
				r = vec(p.m.registers() - 1 - c)
			case int(arg) >= p.operands && lastUse[arg] == i:
				dying = append(dying, r)
			}
			args = append(args, r)
		}
		if n := slices.IndexFunc(args[:v.reuses], func(r vec) bool { return slices.Contains(dying, r) }); n >= 0 {
			result = args[n]
		} else {
			result = take()
			if v.reuses > 0 && emit {
				p.m.copy(result, args[0])
			}
		}
		at[i] = result
		if emit {
			v.emit(result, args)
		}
		for _, r := range dying {
			busy[r] = r == result
		}
	}
	return result, peak
}

// nextUses reports whether the step after value i takes a constant.
func (p *program) nextUses(i, constant int) bool {
	for _, v := range p.values[i+1:] {
		if v.emit != nil {
			return slices.ContainsFunc(v.args, func(arg value) bool { return p.values[arg].constant == constant })
		}
	}
	return false
}

// table returns the constants as Go, in 32-bit words.
func (p *program) table() string {
	var list []string
	for _, bits := range p.constants {
		for word := range p.m.elementSize() / 4 {
			list = append(list, fmt.Sprintf("%#x", uint32(bits>>(32*word))))
		}
	}
	return strings.Join(list, ", ")
}

// interleaved returns a program that runs p on so many sets of operands, a step of each
// in turn, and hands each result to finish. One long chain of steps would leave the CPU waiting.
func (p *program) interleaved(ways int, finish func(way int, result vec)) *program {
	all := newProgram(p.m, ways*p.operands)
	all.constants = p.constants
	moved := make([][]value, ways)
	for i, v := range p.values {
		for way := range ways {
			at := value(way*p.operands + i)
			if i >= p.operands {
				copied := v
				copied.args = nil
				for _, arg := range v.args {
					copied.args = append(copied.args, moved[way][arg])
				}
				at = all.push(copied)
			}
			moved[way] = append(moved[way], at)
		}
	}
	for way := range ways {
		all.step(func(_ vec, r []vec) { finish(way, r[0]) }, moved[way][len(p.values)-1])
	}
	return all
}
