package quant

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/kiln/kiln/internal/mem"
)

// Group is how many activations share a scale.
const Group = 32

// packedGroup is a group of activations as the assembly reads it.
type packedGroup struct {
	codes [Group]byte
	scale float32 // NaN if the group holds NaN or Inf
	// sums has for each part what its codes' sum adds to a product: as an integer if it undoes
	// the weights' bias, and as a float32 if it counts times their minimum.
	sums [2]uint32
	_    uint32
}

const groupBytes = 48

func groupsOf(packed []byte) []packedGroup {
	return unsafe.Slice((*packedGroup)(unsafe.Pointer(unsafe.SliceData(packed))), len(packed)/groupBytes)
}

// Pack prepares a row of activations.
func (p *MatMul) Pack(dst []byte, x []float32) {
	if p.kernels == nil {
		copy(mem.Cast[float32](dst), x)
		return
	}
	whole := len(x) / Group
	p.round(dst, x, whole)
	if whole < p.groups {
		var rest [Group]float32
		copy(rest[:], x[whole*Group:])
		roundGroups(dst[whole*groupBytes:], rest[:], 1)
	}
	if p.kernels.bias != 0 || p.kernels.minima != 0 {
		groups := groupsOf(dst)[:p.groups]
		for i := range groups {
			p.kernels.setSums(&groups[i])
		}
	}
}

// roundGroups sets the codes and the scale of so many groups.
func roundGroups(dst []byte, x []float32, groups int) {
	// Adding this leaves the nearest integer in the low bits.
	const rounder = 3 << 22
	for i := range groups {
		g, values := &groupsOf(dst)[i], (*[Group]float32)(x[i*Group:])
		var scale, inverse float32
		if top := largest(values[:]); top >= Infinity {
			scale = float32(math.NaN())
		} else if top >= Tiny {
			scale, inverse = math.Float32frombits(top)/127, 127/math.Float32frombits(top)
		}
		g.scale = scale
		for j, v := range values {
			g.codes[j] = byte(math.Float32bits(v*inverse + rounder))
		}
	}
}

func (k *kernels) setSums(g *packedGroup) {
	// Each 16 bits of a total sum a pair of bytes from every word, with 128 added to each.
	const signs, evenBytes = 0x8080808080808080, 0x00ff00ff00ff00ff
	var totals [2]uint32
	for half := range totals {
		a, b := binary.LittleEndian.Uint64(g.codes[16*half:])^signs, binary.LittleEndian.Uint64(g.codes[16*half+8:])^signs
		pairs := a&evenBytes + a>>8&evenBytes + b&evenBytes + b>>8&evenBytes
		totals[half] = uint32(pairs + pairs>>32)
	}
	excess := int32(8 * 128)
	if k.parts == 1 {
		totals[0], excess = totals[0]+totals[1], 2*excess
	}
	for part, total := range totals[:k.parts] {
		low, high := int32(total&0xffff)-excess, int32(total>>16)-excess
		switch {
		case k.minima != 0:
			g.sums[part] = math.Float32bits(float32(k.minima*(low+high)) * g.scale)
		case k.sumsHalves:
			g.sums[part] = uint32(-k.bias*low)&0xffff | uint32(-k.bias*high)<<16
		default:
			g.sums[part] = uint32(-k.bias * (low + high))
		}
	}
}
