package quant

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// tileRows is the rows of activations that a tile kernel takes.
	tileRows = 4
	// leastPanelRows is the rows of activations that repay unpacking weights into a panel.
	leastPanelRows = 3
	// spareVectors is the scratch space of the kernels that unpack.
	spareVectors = 64
)

// tileFunc multiplies two panels, half bytes apart, by so many tiles of packed activations. Strides are in bytes.
type tileFunc func(y []float32, panel, a []byte, tiles, groups, half, aStride, yStride int)

// kernels is the assembly for one format on one instruction set. The generator
// describes the arithmetic, which for a row of activations is the same in all.
type kernels struct {
	lanes, parts int
	bias, minima int32
	sumsHalves   bool

	// vector multiplies panels·lanes rows of w by a row of packed activations.
	vector func(y []float32, w, a, scratch []byte, panels, blocks, rowBytes int)
	// unpack makes a panel of a row for each lane.
	unpack    func(panel, w, scratch []byte, blocks, rowBytes int)
	row, tile tileFunc
}

type kernelSet struct {
	formats map[string]*kernels
	round   func(dst []byte, x []float32, groups int)
}

var tiers = cpu.NewTable(&kernelSet{})

// MatMul multiplies rows of k activations by rows of weights in one format.
type MatMul struct {
	format    *Format
	k, groups int
	kernels   *kernels // nil for plain Go, whose activations stay float32
	round     func(dst []byte, x []float32, groups int)
}

// NewMatMul returns the matmul for a tier, for k > 0.
func NewMatMul(tier cpu.Tier, f *Format, k int) MatMul { return newMatMul(tiers.For(tier), f, k) }

func newMatMul(set *kernelSet, f *Format, k int) MatMul {
	return MatMul{format: f, k: k, groups: ints.CeilDiv(k, Group), kernels: set.formats[f.Name], round: set.round}
}

// Width returns the rows of weights that Multiply takes at a time.
func (p *MatMul) Width() int {
	if p.kernels == nil {
		return 16
	}
	return max(2*p.kernels.lanes, 16)
}

// PackedBytes returns the size of a packed row of activations.
func (p *MatMul) PackedBytes() int {
	if p.kernels == nil {
		return 4 * p.k
	}
	return groupBytes * p.groups
}

// layout returns the sizes of the parts of scratch space for m rows of activations: the kernels' own, a
// panel, and for an edge a padded copy of the weights, and their products.
func (p *MatMul) layout(m int) (spare, panel, weights, products int) {
	vector := 4 * p.kernels.lanes
	if m >= leastPanelRows {
		panel = vector * p.groups * (Group/4 + p.kernels.parts*(1+int(p.kernels.minima&1)))
	}
	return spareVectors * vector, panel, 2 * p.kernels.lanes * p.format.RowBytes(p.groups*Group), 2 * vector * m
}

// ScratchBytes returns what Multiply needs for up to m rows of activations, in whole cache lines.
func (p *MatMul) ScratchBytes(m int) int {
	if p.kernels == nil {
		return (4*p.k + 63) &^ 63
	}
	spare, panel, weights, products := p.layout(m)
	return (spare + 2*panel + weights + products + 63) &^ 63
}

// Multiply sets y[r·stride+i] to the product of row r of the packed activations
// with row i of w.
func (p *MatMul) Multiply(y []float32, stride int, packed, w, scratch []byte) {
	rowBytes := p.format.RowBytes(p.k)
	rows, m := len(w)/rowBytes, len(packed)/p.PackedBytes()
	if p.kernels == nil {
		weights, x := mem.Cast[float32](scratch)[:p.k], mem.Cast[float32](packed)
		for i := range rows {
			p.format.Decode(weights, w[i*rowBytes:])
			for r := range m {
				y[r*stride+i] = dot(weights, x[r*p.k:])
			}
		}
		return
	}
	width, done := 2*p.kernels.lanes, 0
	if p.k%Group == 0 {
		done = rows - rows%width
		p.multiplyPanels(y, stride, packed, w[:done*rowBytes], scratch)
	}
	spare, panel, weightBytes, productBytes := p.layout(m)
	products, padded := mem.Cast[float32](scratch[spare+2*panel:][:productBytes]), scratch[spare+2*panel+productBytes:][:weightBytes]
	for ; done < rows; done += width {
		n := min(width, rows-done)
		clear(padded)
		for i := range n {
			copy(padded[i*weightBytes/width:], w[(done+i)*rowBytes:][:rowBytes])
		}
		p.multiplyPanels(products, width, packed, padded, scratch)
		for r := range m {
			copy(y[r*stride+done:][:n], products[r*width:])
		}
	}
}

// multiplyPanels is Multiply for whole pairs of panels, and whole groups.
func (p *MatMul) multiplyPanels(y []float32, stride int, packed, w, scratch []byte) {
	k, rowBytes, aStride := p.kernels, p.format.RowBytes(p.groups*Group), p.PackedBytes()
	rows, m, blocks := len(w)/rowBytes, len(packed)/aStride, p.groups*Group/max(p.format.Values, Group)
	if m < leastPanelRows {
		for r := range m {
			k.vector(y[r*stride:][:rows], w, packed[r*aStride:], scratch, rows/k.lanes, blocks, rowBytes)
		}
		return
	}
	spare, half, _, _ := p.layout(m)
	panels, tiled := scratch[spare:][:2*half], m-m%tileRows
	for i := 0; i < rows; i += 2 * k.lanes {
		k.unpack(panels, w[i*rowBytes:], scratch, blocks, rowBytes)
		k.unpack(panels[half:], w[(i+k.lanes)*rowBytes:], scratch, blocks, rowBytes)
		if tiled > 0 {
			k.tile(y[i:], panels, packed, tiled/tileRows, p.groups, half, aStride, 4*stride)
		}
		if tiled < m {
			k.row(y[tiled*stride+i:], panels, packed[tiled*aStride:], m-tiled, p.groups, half, aStride, 4*stride)
		}
	}
}

func dot(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
	}
	for i, v := range a {
		s0 += v * b[i]
	}
	return s0 + s1 + (s2 + s3)
}
