package kernel

import "github.com/kiln/kiln/internal/gpu/ir"

// The tiles and matrices of floats.
type (
	// Tile holds float32 sums.
	Tile = TileOf[F32]
	// Matrix is a factor of a [Tile].
	Matrix = MatrixOf[F32]
)

// MatrixOf is a view of a workgroup array, as a factor for [TileOf.MulAdd].
// Element (r, c) is Array[Offset + r*Stride + c], or with Transposed,
// Array[Offset + c*Stride + r]. Offset and Stride must be multiples of 8, or of 16
// for [Int8] and 4 for [TFloat32], and Offset the same throughout a subgroup.
//
// A stride that is an odd multiple of 16 bytes avoids bank conflicts on CUDA.
type MatrixOf[V Number] struct {
	Array      *Array[V]
	Offset     U32
	Stride     int
	Transposed bool
	// Swizzled is the layout for [NewWarpgroupTile]. The rows in memory are cut
	// into panels of 64 elements' width, Stride apart, in which each row's groups
	// of 8 are in another order. Offset and Stride must be multiples of 512.
	Swizzled bool
}

// Index returns where element (row, col) is in the array.
func (m MatrixOf[V]) Index(row, col U32) U32 { return U32{v: m.view().Index(row.node(), col.node())} }

func (m MatrixOf[V]) view() ir.Matrix {
	if m.Array == nil {
		ir.Invalid("a Matrix has no Array")
	}
	return ir.Matrix{Array: m.Array.a, Offset: m.Offset.node(), Stride: m.Stride, Transposed: m.Transposed, Swizzled: m.Swizzled}
}

// TileOf is a matrix of sums that each subgroup holds in its registers. It uses
// matrix hardware if [Builder.HasTiles], and plain arithmetic otherwise; the two
// may round differently.
//
// The group size must be a multiple of [SubgroupSize], and all lanes of a
// subgroup must reach each method together. Besides uniform values, branches
// around them may depend on SubgroupID and on the results of [Ballot].
type TileOf[V Number] struct{ t *ir.Tile }

// NewTile returns a tile of zeros, for products of matrices of e: [Float16],
// [BFloat16], [TFloat32], [Float32] or [Int8]. Rows and cols are multiples of 16.
// Each thread holds rows*cols/32 sums.
func NewTile[V Number](b *Builder, e Elem[V], rows, cols int) *TileOf[V] {
	return &TileOf[V]{b.ir.NewTile(e.irType(), rows, cols)}
}

// NewWarpgroupTile returns this subgroup's 16 rows of a tile of 64, which four
// consecutive subgroups multiply with Hopper's wgmma. It needs
// [Builder.HasWarpgroupTiles], 16-bit floats and at most 256 columns. Its matrices
// are Swizzled, and a left one has all 64 rows. The whole workgroup must reach its products.
func NewWarpgroupTile(b *Builder, e Elem[F32], cols int) *Tile {
	return &Tile{b.ir.NewWarpgroupTile(e.irType(), cols)}
}

// MulAdd loads x, which is rows×depth, and y, which is depth×cols, and adds
// their product to the tile. The depth is a multiple of 16. Matrices of [Int8]
// must be contiguous in depth: y is Transposed, and x is not.
func (t *TileOf[V]) MulAdd(x, y MatrixOf[V], depth int) { t.MulAddWhile(x, y, depth, func() {}) }

// MulAddWhile is MulAdd, and runs meanwhile beside the product, or else before it.
// That must leave the tile and its factors alone.
func (t *TileOf[V]) MulAddWhile(x, y MatrixOf[V], depth int, meanwhile func()) {
	t.t.MulAdd(x.view(), y.view(), depth, meanwhile)
}

// StartMulAdd is MulAddWhile, but may return while the product runs. Until [TileOf.Await]
// says that it is done, its factors must stay, and only StartMulAdd may use the tile.
func (t *TileOf[V]) StartMulAdd(x, y MatrixOf[V], depth int, meanwhile func()) {
	t.t.StartMulAdd(x.view(), y.view(), depth, meanwhile)
}

// Await waits for all but the latest so many of the products that the subgroup has started.
func (t *TileOf[V]) Await(unfinished int) { t.t.Await(unfinished) }

// Factor is the left side of a product, in a subgroup's registers. Only a device
// with matrix hardware for its elements has it.
type Factor struct{ f *ir.Factor }

// LoadFactor loads x, which is rows×depth, for products with any tile of as many rows.
func (t *TileOf[V]) LoadFactor(x MatrixOf[V], depth int) Factor {
	return Factor{t.t.LoadFactor(x.view(), depth)}
}

// Factor turns values, which are placed as those of Get, into a factor of 16-bit
// floats. One term rounds them. Each further term holds what those before it lost,
// and costs one more product: two keep 16 bits of a bfloat16, and 22 of a float16.
func (t *TileOf[V]) Factor(values [][]V, terms int) Factor {
	return Factor{t.t.Factor(grid(values), terms)}
}

// MulAddFactor is MulAddWhile for an x in registers. Meanwhile may be nil.
func (t *TileOf[V]) MulAddFactor(x Factor, y MatrixOf[V], meanwhile func()) {
	if meanwhile == nil {
		meanwhile = func() {}
	}
	t.t.MulAddFactor(x.f, y.view(), meanwhile)
}

// Places returns the rows and the columns at whose crossings this lane holds the
// elements. Columns come in pairs of neighbours, the first of them even.
func (t *TileOf[V]) Places() (rows, cols []U32) {
	r, c := t.t.Places()
	return wrapAll[U32](r), wrapAll[U32](c)
}

// Get returns this lane's elements, by its rows and then its columns.
func (t *TileOf[V]) Get() [][]V {
	var values [][]V
	for _, row := range t.t.Get() {
		values = append(values, wrapAll[V](row))
	}
	return values
}

// Set replaces them.
func (t *TileOf[V]) Set(values [][]V) { t.t.Set(grid(values)) }

func grid[V Value](values [][]V) (rows [][]*ir.Value) {
	for _, row := range values {
		rows = append(rows, nodes(row))
	}
	return rows
}

// ReduceRow is a subgroup operation that combines x over the four lanes that share
// rows of a tile, and gives each the result. Combine must be commutative.
func ReduceRow[V Value](x V, combine func(x, y V) V) V {
	x = combine(x, ShuffleXor(x, 1))
	return combine(x, ShuffleXor(x, 2))
}

// Each runs visit on every element, each in one lane of the subgroup.
func (t *TileOf[V]) Each(visit func(row, col U32, x V)) {
	rows, cols := t.Places()
	for i, values := range t.Get() {
		for j, x := range values {
			visit(rows[i], cols[j], x)
		}
	}
}

// Update replaces every element with what f returns for it.
func (t *TileOf[V]) Update(f func(row, col U32, x V) V) {
	rows, cols := t.Places()
	values := t.Get()
	for i := range values {
		for j, x := range values[i] {
			values[i][j] = f(rows[i], cols[j], x)
		}
	}
	t.Set(values)
}

// Store writes element (r, c) to dst[offset + r*stride + c].
func (t *TileOf[V]) Store(dst *Array[V], offset, stride U32) {
	t.Each(func(row, col U32, x V) { dst.Store(offset.Add(row.Mul(stride)).Add(col), x) })
}
