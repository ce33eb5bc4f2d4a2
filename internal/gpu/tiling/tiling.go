// Package tiling is the table of the hot kernels' tile sizes.
//
// What a workgroup makes is the same on every device, so the host counts
// workgroups without asking which it has. How much a workgroup stages at once
// depends on the device's workgroup memory. No size has been tuned on a GPU.
package tiling

import "github.com/kiln/kiln/kernel"

// Block is a workgroup's part of a product, and each thread's part of that.
type Block struct{ Rows, Cols, ThreadRows, ThreadCols int }

// The blocks of products.
var (
	LargeProduct = Block{128, 128, 8, 8}
	SmallProduct = Block{64, 64, 4, 4}  // also a convolution's gradient by its weights
	NarrowConv   = Block{128, 32, 4, 4} // for few output channels
	WideConv     = Block{128, 64, 8, 4}
)

// Tiles is a workgroup's part of a product on matrix hardware, and each subgroup's part of that.
type Tiles struct {
	Rows, Cols, TileRows, TileCols int
	// DepthBytes is the depth of a slice where there is room, and Occupancy the
	// workgroups that then share a multiprocessor.
	DepthBytes, Occupancy int
	Warpgroups            bool
}

// The tiles of products.
var (
	HugeWarpgroupTiles  = Tiles{128, 256, 16, 256, 128, 1, true}
	LargeWarpgroupTiles = Tiles{128, 128, 16, 128, 128, 2, true}
	HugeTiles           = Tiles{128, 256, 64, 64, 128, 1, false}
	LargeTiles          = Tiles{128, 128, 64, 32, 128, 2, false}
	SmallTiles          = Tiles{64, 64, 32, 16, 128, 3, false}
	FewRowsTiles        = Tiles{16, 32, 16, 16, 512, 2, false} // most of its threads only copy
)

// The tiles of a search's screen, which also needs registers for its candidates.
var (
	ScreenTiles     = Tiles{128, 128, 64, 32, 128, 1, false}
	WideScreenTiles = Tiles{128, 128, 64, 64, 128, 2, false}

	WarpgroupScreenTiles = Tiles{128, 256, 16, 256, 128, 1, true}
	NarrowScreenTiles    = Tiles{256, 128, 16, 128, 0, 1, true}
)

// ConvTiles is the tiles of a sparse convolution. A thread holds its sums twice.
var ConvTiles = []Tiles{
	{128, 32, 16, 32, 64, 3, false},
	{128, 64, 32, 32, 128, 2, false},
	{128, 128, 32, 64, 128, 1, false},
	{128, 64, 16, 64, 128, 2, true},
	{128, 128, 16, 128, 128, 1, true},
}

// Slices returns the depth of a slice, in elements of a size, and how many slices
// the device keeps in workgroup memory at once.
func (t Tiles) Slices(b *kernel.Builder, size int) (depth, stages int) {
	const leastDepth, padBytes, reserved = 16, 32, 4 << 10
	fewest, most := 2, 2
	if b.HasAsyncCopy() {
		fewest, most = 3, 4
	}
	for depth = t.DepthBytes / size; ; depth /= 2 {
		slice := (t.Rows+t.Cols)*(depth*size+padBytes/2) + max(0, 2*depth-t.Rows-t.Cols)*padBytes/2
		stages = min(most, (b.SharedBytes()-reserved)/t.Occupancy/slice)
		if stages >= fewest || depth == leastDepth {
			return depth, max(stages, 2)
		}
	}
}

// What a workgroup of the other kernels makes.
const (
	Int8Side      = 64  // of a product of bytes
	AttentionRows = 64  // of the result
	AttentionCols = 128 // the same
	DistanceSide  = 64  // of a tile of distances
	TransformBits = 11  // an NTT works on 2^11 words, which is 16 KiB
)

// Staging is what kernels keep in workgroup memory on one class of device.
type Staging struct {
	SharedBytes int // the least that such a device has

	// The depth of a product's slice: of a large block, and of the others.
	LargeDepth, Depth int
	// SkewLarge says that a large block has room for padding against bank conflicts.
	SkewLarge bool
	// Streamed is the keys that attention takes at once.
	Streamed int
	// Neighbors is the longest list that a search keeps in workgroup memory.
	Neighbors int
}

var table = []Staging{
	{SharedBytes: 48 << 10, LargeDepth: 8, Depth: 16, SkewLarge: true, Streamed: 64, Neighbors: 32}, // CUDA
	{SharedBytes: 32 << 10, LargeDepth: 8, Depth: 16, SkewLarge: true, Streamed: 64, Neighbors: 32}, // Metal
	{SharedBytes: 16 << 10, LargeDepth: 8, Depth: 8, SkewLarge: false, Streamed: 32, Neighbors: 8},  // any WebGPU device
}

// For returns the first row that the device has the memory for, or else the last.
func For(b *kernel.Builder) Staging {
	for _, s := range table {
		if s.SharedBytes <= b.SharedBytes() {
			return s
		}
	}
	return table[len(table)-1]
}
