package ir

// tileStep divides each dimension of a tile product.
const tileStep = 16

// Matrix is a view of workgroup memory. Package kernel documents its layouts.
type Matrix struct {
	Array      *Array
	Offset     *Value
	Stride     int
	Transposed bool
	Swizzled   bool
}

// Index returns where an element is.
func (m Matrix) Index(row, col *Value) *Value {
	if m.Transposed {
		row, col = col, row
	}
	if !m.Swizzled {
		return m.Offset.Add(row.Times(m.Stride)).Add(col)
	}
	inRow := col.Mask(SwizzleWidth - 1).Xor(row.Mask(7).Times(8))
	return m.Offset.Add(col.Apply(OpDiv, col.K(SwizzleWidth)).Times(m.Stride)).Add(row.Times(SwizzleWidth)).Add(inRow)
}

// Tile is a matrix of sums that the threads of a subgroup hold together.
//
// It is made of 8×8 blocks, of which lane l sees row l/4 and the two columns
// from 2*(l%4). That is how mma.sync and wgmma lay out their sums, and it serves
// as well for register tiles. MSL hides its layout, so its blocks pass through memory.
type Tile struct {
	b          *Builder
	elem       Type
	rows, cols int        // in blocks
	blocks     [][][]*Var // two sums each, or one MatF32
	warpgroup  bool       // a quarter of what four subgroups multiply together
	zeroIn     *Block     // where it is known to hold only zeros, or nil
}

// NewTile returns a tile of zeros, for products of matrices of type elem.
func (b *Builder) NewTile(elem Type, rows, cols int) *Tile {
	const most = 8192 // 256 registers in each thread
	switch {
	case rows < 1 || cols < 1 || rows%tileStep != 0 || cols%tileStep != 0 || rows > most/cols:
		Invalid("tile: got %d×%d, want multiples of %d and at most %d elements", rows, cols, tileStep, most)
	case elem != I8 && elem.Loaded() != F32:
		Invalid("tile: got %s elements, want i8 or floats of up to 32 bits", elem)
	}
	t := &Tile{b: b, elem: elem, rows: rows / 8, cols: cols / 8}
	t.converge()
	t.zeroIn = b.block
	zero := b.Const(elem.Loaded(), 0)
	t.blocks = make([][][]*Var, t.rows)
	for i := range t.blocks {
		for range t.cols {
			var block []*Var
			if t.opaque() {
				block = []*Var{b.Declare(b.Emit(Inst{Op: OpMatZero}, MatF32)[0])}
			} else {
				block = []*Var{b.Declare(zero), b.Declare(zero)}
			}
			t.blocks[i] = append(t.blocks[i], block)
		}
	}
	return t
}

func (t *Tile) opaque() bool { return t.b.Target.Language == MSL && t.b.Target.HasTiles(t.elem) }

func (t *Tile) converge() { t.b.Emit(t.b.collective(OpConverged)) }

// corner returns the row and first column that this lane sees of each block.
func (t *Tile) corner() (row, col *Value) {
	return t.b.Lane().Shr(2), t.b.Lane().Mask(3).Times(2)
}

// Places returns the rows and the columns in which this lane sees elements.
func (t *Tile) Places() (rows, cols []*Value) {
	row, col := t.corner()
	for i := range t.rows {
		rows = append(rows, row.Plus(8*i))
	}
	for j := range t.cols {
		cols = append(cols, col.Plus(8*j), col.Plus(8*j+1))
	}
	return rows, cols
}

// Get returns the elements that this lane sees, in the order of Places.
func (t *Tile) Get() [][]*Value {
	t.converge()
	values := make([][]*Value, t.rows)
	for i, blocks := range t.blocks {
		for _, block := range blocks {
			if t.opaque() {
				values[i] = append(values[i], t.readOpaque(block[0])...)
			} else {
				values[i] = append(values[i], t.b.Get(block[0]), t.b.Get(block[1]))
			}
		}
	}
	return values
}

// Set replaces the elements that this lane sees.
func (t *Tile) Set(values [][]*Value) {
	t.zeroIn = nil
	t.converge()
	if len(values) != t.rows || len(values[0]) != 2*t.cols {
		Invalid("tile: got %d rows of values, want %d of %d each", len(values), t.rows, 2*t.cols)
	}
	for i, blocks := range t.blocks {
		for j, block := range blocks {
			if t.opaque() {
				t.b.Set(block[0], t.b.opaqueBlock(F32, values[i][2*j:][:2]))
				continue
			}
			t.b.Set(block[0], values[i][2*j])
			t.b.Set(block[1], values[i][2*j+1])
		}
	}
}

// MulAdd adds the product of x, with depth columns, and y, with depth rows.
// The code of meanwhile runs beside it if the hardware allows, and else before.
func (t *Tile) MulAdd(x, y Matrix, depth int, meanwhile func()) {
	t.StartMulAdd(x, y, depth, meanwhile)
	t.Await(0)
}

// StartMulAdd is MulAdd, but may return before the product is done.
func (t *Tile) StartMulAdd(x, y Matrix, depth int, meanwhile func()) {
	if t.warpgroup {
		t.check(x, WarpgroupRows, depth, false)
		t.check(y, depth, 8*t.cols, true)
		t.startWarpgroup(depth, y, func(k int) [][]*Value { return [][]*Value{{x.descriptor(k, x.Transposed)}} }, x.Transposed)
		meanwhile()
		return
	}
	t.check(x, 8*t.rows, depth, false)
	t.check(y, depth, 8*t.cols, true)
	meanwhile()
	t.converge()
	if !t.b.Target.HasTiles(t.elem) {
		t.b.For(t.b.U32(0), t.b.U32(depth), t.b.U32(2), func(k *Value) { t.mulAddRegisters(x, y, k) })
		return
	}
	for k, n := range t.steps(depth) {
		t.step([]fragments{t.fragments(x, false, 0, t.rows, k, n)}, y, k)
	}
}

func (t *Tile) check(m Matrix, rows, cols int, right bool) {
	depth := cols
	if right {
		depth = rows
	}
	if depth < 1 || depth%tileStep != 0 {
		Invalid("tile depth: got %d, want a positive multiple of %d", depth, tileStep)
	}
	step := max(8, vectorBytes/t.elem.Size())
	if t.elem == TF32 {
		step = vectorBytes / TF32.Size()
	}
	t.b.access(OpLoad, m.Array, m.Offset, step)
	if m.Transposed {
		rows, cols = cols, rows
	}
	switch span := (rows-1)*m.Stride + cols; {
	case m.Array.Space != Shared || m.Array.Elem != t.elem.Stored():
		Invalid("a factor of this tile must be %s elements in workgroup memory", t.elem.Stored())
	case m.Swizzled != t.warpgroup:
		Invalid("the factors of a warpgroup's tile must be swizzled, and no others")
	case t.elem == I8 && m.Transposed != right:
		Invalid("a factor of bytes must be contiguous in depth: the right one transposed, and the left one not")
	case m.Swizzled:
		m.checkSwizzled(rows, cols)
	case m.Stride < cols || m.Stride%step != 0:
		Invalid("matrix stride: got %d, want a multiple of %d that is at least %d", m.Stride, step, cols)
	case uint64(span)+m.Offset.Bits > uint64(m.Array.Len):
		Invalid("a matrix that spans %d elements does not fit in its array of %d", span, m.Array.Len)
	}
}

// mulAddRegisters adds the products for depths k and k+1. Either way round,
// each load fetches two neighbours in memory if the lane needs both.
func (t *Tile) mulAddRegisters(x, y Matrix, k *Value) {
	b := t.b
	row, col := t.corner()
	ys := make([][2][2]*Value, t.cols) // by block, depth and column
	for j := range ys {
		for n := range 2 {
			if y.Transposed {
				pair := b.Load(y.Array, y.Index(k, col.Plus(8*j+n)), 2)
				ys[j][0][n], ys[j][1][n] = pair[0], pair[1]
			} else {
				ys[j][n] = [2]*Value(b.Load(y.Array, y.Index(k.Plus(n), col.Plus(8*j)), 2))
			}
		}
	}
	mulAdd := func(x, y, sum *Value) *Value {
		if sum.Type.IsInt() {
			return x.Mul(y).Add(sum)
		}
		return x.Apply(OpFMA, y, sum)
	}
	for i, blocks := range t.blocks {
		at := x.Index(row.Plus(8*i), k)
		var xs []*Value
		if x.Transposed {
			xs = append(b.Load(x.Array, at, 1), b.Load(x.Array, at.Plus(x.Stride), 1)...)
		} else {
			xs = b.Load(x.Array, at, 2)
		}
		for j, block := range blocks {
			for n, sum := range block {
				b.Set(sum, mulAdd(xs[1], ys[j][1][n], mulAdd(xs[0], ys[j][0][n], b.Get(sum))))
			}
		}
	}
}
