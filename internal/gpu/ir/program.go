// Package ir is the form in which a GPU kernel passes from package kernel to a
// renderer: structured control flow, values that are assigned once, and
// explicit variables. A Builder folds constants and shares common
// subexpressions as it goes. Package lower rewrites what a target lacks.
package ir

import (
	"iter"
	"slices"

	"github.com/kiln/kiln/internal/ints"
)

// Program is one kernel, built for one target.
type Program struct {
	Name      string
	GroupSize int
	Target    Target
	// Occupancy is how many workgroups a multiprocessor must hold at once, or 0
	// to leave that to the device's compiler.
	Occupancy int
	// SubgroupBranches lets subgroup operations run under a subgroup's own branch.
	SubgroupBranches bool
	UsesWarpgroups   bool

	Buffers []*Array
	Shared  []*Array
	Words   int
	Floats  []bool // for each word, whether it is a float

	Funcs []*Func // each after those that it calls
	Body  *Block
}

// Func is a function from U32 words to U32 words.
type Func struct {
	Name    string
	Params  []*Value
	Results []*Value
	Body    *Block
}

// Block is a sequence of instructions, and the scope of what they define.
type Block struct {
	Insts []*Inst

	fn   *Func // nil in the entry point
	open bool  // still being built, so what it defines is visible
	loop bool  // inside a loop of its function
}

// Inst is an instruction. The comment on each Op says which fields it uses.
type Inst struct {
	Op   Op
	Out  []*Value
	Args []*Value

	N           int
	Elem        Type // what one operand or result is in memory
	Transposed  bool
	Var         *Var
	Array, From *Array
	Offsets     [2]int // PTX: bytes to add to the addresses in Array and From
	Func        *Func
	Body, Else  *Block
	Range       [3]*Value // a counted loop's first value, bound and step, until it is lowered
	Pos         string    // the user's file and line, where a later check may need it
}

// Value is a constant, a function's parameter or an instruction's result.
type Value struct {
	Type    Type
	ID      int // unique in its program; 0 for a constant
	IsConst bool
	Bits    uint64 // of a constant, zero-extended
	Def     *Inst

	b     *Builder
	block *Block
}

// Var is a mutable variable.
type Var struct {
	Type Type
	ID   int

	block *Block
}

// Space is where an array lives.
type Space uint8

// The address spaces.
const (
	Global Space = iota // a buffer
	Shared              // workgroup memory
	Local               // private to a thread
)

// Array is a buffer, or an array in workgroup or private memory. Indices count
// Elems, whatever the type of an access.
type Array struct {
	Space Space
	Elem  Type
	Len   int // 0 for a buffer
	ID    int // a buffer's position among the arguments; else unique in its space
	Align int // in bytes, where a workgroup array needs more than a vector's

	Streamed bool // a buffer whose loads need not be cached near the workgroup

	// Lowering sets these.
	Written bool
	Atomic  bool // WGSL: each element is an atomic
	Lanes   int  // WGSL: each element is a vector this wide, which indices count

	block *Block
}

// Bytes returns the size of a workgroup or local array, padded for the widest
// vector access.
func (a *Array) Bytes() int { return (a.Len*a.Elem.Size() + 15) &^ 15 }

// All visits the instructions of a block and of those nested in it, in order.
func (blk *Block) All() iter.Seq[*Inst] {
	return func(yield func(*Inst) bool) { blk.walk(yield) }
}

func (blk *Block) walk(yield func(*Inst) bool) bool {
	if blk == nil {
		return true
	}
	for _, in := range blk.Insts {
		if !yield(in) || !in.Body.walk(yield) || !in.Else.walk(yield) {
			return false
		}
	}
	return true
}

// All visits the instructions of every function and of the entry point.
func (p *Program) All() iter.Seq[*Inst] {
	return func(yield func(*Inst) bool) {
		for _, f := range p.Funcs {
			if !f.Body.walk(yield) {
				return
			}
		}
		p.Body.walk(yield)
	}
}

// Arrays returns the buffers and workgroup arrays that f or its callees use.
func (f *Func) Arrays() []*Array {
	var arrays []*Array
	for in := range f.Body.All() {
		used := []*Array{in.Array, in.From}
		if in.Op == OpCall {
			used = in.Func.Arrays()
		}
		for _, a := range used {
			if a != nil && a.Space != Local && !slices.Contains(arrays, a) {
				arrays = append(arrays, a)
			}
		}
	}
	return arrays
}

// Source returns the launch contract of a lowered program, with its text.
func (p *Program) Source(text string) *Source {
	writes := make([]bool, len(p.Buffers))
	for i, a := range p.Buffers {
		writes[i] = a.Written
	}
	return &Source{
		Entry: p.Entry(), Text: text, GroupSize: p.GroupSize, Writes: writes, Words: p.Words, Floats: p.Floats,
		DynamicShared: p.DynamicShared(),
	}
}

// SharedLayout returns where each workgroup array starts, if they lie end to end, and their size in all.
func (p *Program) SharedLayout() (offsets map[*Array]int, total int) {
	offsets = map[*Array]int{}
	for _, a := range p.Shared {
		offsets[a] = ints.CeilDiv(total, max(a.Align, 1)) * max(a.Align, 1)
		total = offsets[a] + a.Bytes()
	}
	return offsets, total
}

// SharedBytes returns the size of all the workgroup arrays.
func (p *Program) SharedBytes() int {
	_, total := p.SharedLayout()
	return total
}

// DynamicShared returns how much workgroup memory a launch must ask for. That
// is all of it if there is more than PTX lets a kernel declare, or if
// wgmma needs it aligned, and else none.
func (p *Program) DynamicShared() int {
	const mostStatic = 48 << 10
	if p.Target.Language == PTX && (p.SharedBytes() > mostStatic || p.UsesWarpgroups) {
		return p.SharedBytes()
	}
	return 0
}

// Entry returns the entry point's name, which is a keyword in no language.
func (p *Program) Entry() string { return "kiln_" + identifier(p.Name) }

// identifier keeps the ASCII letters and digits of s, and turns the rest to '_'.
func identifier(s string) string {
	id := []byte(s)
	for i, c := range id {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') {
			id[i] = '_'
		}
	}
	return string(id)
}
