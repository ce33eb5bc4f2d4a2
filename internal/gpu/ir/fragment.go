package ir

import (
	"iter"
	"slices"
)

// fragments is a part of a factor as matrix hardware takes it, by block of the
// outer index and then of the depth. A block is 8 rows of a left factor, or 8
// columns of a right one, and 16 bytes deep. In PTX, lane l has word l%4 of its
// row or column l/4. In MSL a block is opaque.
type fragments [][]*Value

// Factor is the left side of a product, held in registers as a sum of terms.
type Factor struct {
	elem  Type
	terms []fragments
}

func (t *Tile) blockDepth() int { return vectorBytes / t.elem.Size() }

// steps yields where each of the hardware's products starts, and its depth in blocks.
func (t *Tile) steps(depth int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for k := 0; k < depth && yield(k, min(2, (depth-k)/t.blockDepth())); {
			k += 2 * t.blockDepth()
		}
	}
}

func (t *Tile) needHardware() {
	if !t.b.Target.HasTiles(t.elem) {
		Decline("a factor in registers, which needs matrix hardware for " + t.elem.String())
	}
	t.converge()
}

// LoadFactor loads x, with depth columns, for many products with tiles like t.
func (t *Tile) LoadFactor(x Matrix, depth int) *Factor {
	t.needHardware()
	if t.warpgroup {
		Invalid("a warpgroup's tile reads its factors from workgroup memory")
	}
	t.check(x, 8*t.rows, depth, false)
	all := make(fragments, t.rows)
	for k, n := range t.steps(depth) {
		for i, blocks := range t.fragments(x, false, 0, t.rows, k, n) {
			all[i] = append(all[i], blocks...)
		}
	}
	return &Factor{t.elem, []fragments{all}}
}

// Factor rounds values, which are placed as the tile's own, to a sum of terms.
func (t *Tile) Factor(values [][]*Value, terms int) *Factor {
	t.needHardware()
	if t.elem.Size() != 2 || terms < 1 || len(values) != t.rows || len(values[0]) != 2*t.cols {
		Invalid("Factor needs a tile of 16-bit floats, values shaped like its own, and at least one term")
	}
	f := &Factor{t.elem, make([]fragments, terms)}
	for n := range f.terms {
		f.terms[n] = make(fragments, t.rows)
	}
	for j := range t.cols {
		for i, row := range values {
			lo, hi := row[2*j], row[2*j+1]
			for _, term := range f.terms {
				block := Pack(t.elem, lo, hi)
				keptLo, keptHi := Unpack(t.elem, block)
				if t.opaque() {
					block = t.b.opaqueBlock(t.elem, []*Value{lo, hi})
				}
				term[i] = append(term[i], block)
				lo, hi = lo.Sub(keptLo), hi.Sub(keptHi)
			}
		}
	}
	return f
}

// MulAddFactor is MulAdd for a left factor in registers.
func (t *Tile) MulAddFactor(x *Factor, y Matrix, meanwhile func()) {
	if x.elem != t.elem || len(x.terms[0]) != t.rows {
		Invalid("got a factor of %d rows of %s, want %d of %s", 8*len(x.terms[0]), x.elem, 8*t.rows, t.elem)
	}
	depth := len(x.terms[0][0]) * t.blockDepth()
	t.check(y, depth, 8*t.cols, true)
	if t.warpgroup {
		t.startWarpgroup(depth, y, func(k int) (operands [][]*Value) {
			for _, term := range x.terms {
				operands = append(operands, term.at(k/t.blockDepth(), 2).left(0))
			}
			return operands
		}, false)
		meanwhile()
		t.Await(0)
		return
	}
	meanwhile()
	t.converge()
	for k, n := range t.steps(depth) {
		var terms []fragments
		for _, term := range x.terms {
			terms = append(terms, term.at(k/t.blockDepth(), n))
		}
		t.step(terms, y, k)
	}
}

// step adds the products of some terms with y at one depth. It loads each part of y as it is
// needed, since a compiler that is short of registers keeps to the order that it is given.
func (t *Tile) step(terms []fragments, y Matrix, k int) {
	for j := 0; j < t.cols; j += 2 {
		right := t.fragments(y, true, j, 2, k, len(terms[0][0]))
		for _, term := range terms {
			t.mulAddFragments(term, right, j)
		}
	}
}

// at returns n blocks of the depth.
func (f fragments) at(first, n int) fragments {
	part := make(fragments, len(f))
	for i, blocks := range f {
		part[i] = blocks[first : first+n]
	}
	return part
}

// left returns the registers of the 16 rows from block i on, in PTX's order.
func (f fragments) left(i int) (registers []*Value) {
	for k := range f[i] {
		registers = append(registers, f[i][k], f[i+1][k])
	}
	return registers
}

// fragments loads count blocks of the outer index from the first on, and n of depth from k on.
func (t *Tile) fragments(m Matrix, right bool, first, count, k, n int) fragments {
	b, f := t.b, make(fragments, count)
	m.Transposed = m.Transposed != right // which makes a right factor's columns rows
	for i := 0; i < len(f); i += 2 {
		if !t.opaque() && (t.elem != TF32 || !m.Transposed) {
			f[i], f[i+1] = t.loadMatrices(m, right, 8*(first+i), k, n)
			continue
		}
		for q := range 2 * n {
			outer, depth := b.U32(8*(first+i+q%2)), b.U32(k+q/2*t.blockDepth())
			var block *Value
			if t.opaque() {
				block = b.loadOpaque(m.Array, m.Index(outer, depth), m.Stride, m.Transposed != right, MatF16)
			} else { // ldmatrix transposes only 16-bit elements
				block = b.Load(m.Array, m.Index(b.Lane().Shr(2).Add(outer), b.Lane().Mask(3).Add(depth)), 1)[0].Raw()
			}
			f[i+q%2] = append(f[i+q%2], block)
		}
	}
	if t.elem == TF32 {
		for _, blocks := range f {
			for q, word := range blocks {
				blocks[q] = word.Bitcast(F32).To(U32, OpToTF32)
			}
		}
	}
	return f
}

// loadMatrices loads two blocks of the outer index with one ldmatrix, to which lanes
// 8q to 8q+7 give the rows in memory of its q'th. They come in the order that mma takes.
func (t *Tile) loadMatrices(m Matrix, right bool, outer, k, n int) (first, second []*Value) {
	b, lane := t.b, t.b.Lane()
	outerBit, depthBit := lane.Shr(3).Mask(1), lane.Shr(4).Mask(uint64(n-1))
	depthFirst := right && n == 2
	if depthFirst {
		outerBit, depthBit = depthBit, outerBit
	}
	at := m.Index(outerBit.Times(8).Plus(outer), depthBit.Times(t.blockDepth()).Plus(k)).Add(lane.Mask(7).Times(m.Stride))
	in := Inst{Op: OpLoadFragments, Array: m.Array, Args: []*Value{at}, Transposed: m.Transposed}
	out := slices.Clone(b.Emit(in, repeat(U32, 2*n)...))
	if n == 1 || depthFirst {
		return out[:n:n], out[n:]
	}
	return []*Value{out[0], out[2]}, []*Value{out[1], out[3]}
}

// mulAddFragments adds x·y to the columns of blocks from the first on.
func (t *Tile) mulAddFragments(x, y fragments, first int) {
	b := t.b
	switch n := len(x[0]); {
	case n > 1 && b.Target.SM < 80: // sm_75 and MSL multiply one block of depth at a time
		t.mulAddFragments(x.at(0, 1), y.at(0, 1), first)
		t.mulAddFragments(x.at(1, 1), y.at(1, 1), first)
	case t.opaque():
		for i, blocks := range t.blocks {
			for j, block := range blocks[first:][:len(y)] {
				b.Set(block[0], b.Emit(Inst{Op: OpMatMulAdd, Args: []*Value{x[i][0], y[j][0], b.Get(block[0])}}, MatF32)[0])
			}
		}
	default:
		for i := 0; i < t.rows; i += 2 {
			for j := range y {
				vars := slices.Concat(t.blocks[i][first+j], t.blocks[i+1][first+j])
				in := Inst{Op: OpMMA, Elem: t.elem, Args: slices.Concat(x.left(i), y[j], b.getAll(vars))}
				b.setAll(vars, b.Emit(in, repeat(t.elem.Loaded(), len(vars))...))
			}
		}
	}
}

func (b *Builder) getAll(vars []*Var) []*Value {
	values := make([]*Value, len(vars))
	for i, v := range vars {
		values[i] = b.Get(v)
	}
	return values
}

func (b *Builder) setAll(vars []*Var, values []*Value) {
	for i, v := range vars {
		b.Set(v, values[i])
	}
}
