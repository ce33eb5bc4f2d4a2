package ir

import "slices"

// A warpgroup is four subgroups that multiply with one wgmma, straight from
// workgroup memory. See "Asynchronous Warpgroup Level Matrix Multiply-Accumulate
// Instructions" in NVIDIA's PTX ISA.
const (
	WarpgroupSize = 4 * SubgroupSize
	WarpgroupRows = 4 * tileStep
	// SwizzleWidth is the 16-bit elements in a row of a swizzled matrix's panel.
	SwizzleWidth = 64
	// SwizzleBytes is the size of the 8 rows over which the pattern repeats.
	SwizzleBytes = 8 * SwizzleWidth * 2
)

// The flags in the N of an OpWarpgroupMMA.
const (
	WarpgroupTransposeB = 1 << iota
	WarpgroupOverwrite  // the sums start from 0
)

// NewWarpgroupTile returns this subgroup's 16 rows of a warpgroup's tile.
func (b *Builder) NewWarpgroupTile(elem Type, cols int) *Tile {
	const widest = 256
	switch {
	case elem.Size() != 2 || cols > widest || b.GroupSize%WarpgroupSize != 0:
		Invalid("a warpgroup's tile needs 16-bit floats, at most %d columns, and a group size that is a multiple of %d", widest, WarpgroupSize)
	case !b.Target.Warpgroups:
		Decline("a warpgroup's tile, which needs a Hopper GPU")
	}
	b.UsesWarpgroups = true
	t := b.NewTile(elem, tileStep, cols)
	t.warpgroup = true
	return t
}

// checkSwizzled takes the rows and columns as they are in memory.
func (m Matrix) checkSwizzled(rows, cols int) {
	const atom = SwizzleBytes / 2
	span := (cols-1)/SwizzleWidth*m.Stride + rows*SwizzleWidth
	switch {
	case m.Stride < rows*SwizzleWidth || m.Stride%atom != 0 || m.Offset.Bits%atom != 0:
		Invalid("a swizzled matrix of %d rows: got a stride of %d, want it and the offset in multiples of %d", rows, m.Stride, atom)
	case uint64(span)+m.Offset.Bits > uint64(m.Array.Len):
		Invalid("a matrix that spans %d elements does not fit in its array of %d", span, m.Array.Len)
	}
	m.Array.Align = SwizzleBytes
}

// descriptor tells wgmma where a factor is from depth k on. With outerMajor,
// neighbours in memory differ in the outer index, and not in depth.
func (m Matrix) descriptor(k int, outerMajor bool) *Value {
	const addressMask, swizzle128 = 1<<18 - 1, 1 << 30 // addresses and strides are in units of 16 bytes
	b := m.Offset.Builder()
	skipped, leading := k/SwizzleWidth*m.Stride+k%SwizzleWidth, 1
	if outerMajor {
		skipped, leading = k*SwizzleWidth, m.Stride/8
	}
	start := b.Pure(U32, Inst{Op: OpAddress, Array: m.Array, Args: []*Value{m.Offset}}).Mask(addressMask).Shr(4)
	descriptor, _ := FromWords(U64, []*Value{start.Plus(skipped/8 + leading<<16), b.U32(SwizzleBytes/16 | swizzle128)})
	return descriptor
}

// sumVars returns a warpgroup tile's sums in wgmma's order.
func (t *Tile) sumVars() (vars []*Var) {
	for j := range t.cols {
		vars = slices.Concat(vars, t.blocks[0][j], t.blocks[1][j])
	}
	return vars
}

// startWarpgroup takes from left the operands that multiply y at each depth.
func (t *Tile) startWarpgroup(depth int, y Matrix, left func(k int) [][]*Value, leftTransposed bool) {
	b, vars := t.b, t.sumVars()
	in := b.collective(OpWarpgroupMMA, b.getAll(vars)...)
	in.Elem, in.Transposed = t.elem, leftTransposed
	if !y.Transposed {
		in.N |= WarpgroupTransposeB
	}
	if t.zeroIn == b.block {
		in.N |= WarpgroupOverwrite
	}
	t.zeroIn = nil
	for k := 0; k < depth; k += tileStep {
		for _, operand := range left(k) {
			in.Args = append(append(in.Args, operand...), y.descriptor(k, !y.Transposed))
		}
	}
	b.setAll(vars, b.Emit(in, repeat(F32, len(vars))...))
}

// Await waits until at most so many of the products that were started are unfinished.
func (t *Tile) Await(unfinished int) {
	if !t.warpgroup {
		return
	}
	b, vars := t.b, t.sumVars()
	in := b.collective(OpWarpgroupWait, b.getAll(vars)...)
	in.N = unfinished
	b.setAll(vars, b.Emit(in, repeat(F32, len(vars))...))
}
