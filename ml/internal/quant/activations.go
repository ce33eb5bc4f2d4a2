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
		p.kernels.finishSums(groupsOf(dst)[:p.groups])
	}
}

// roundGroups sets the codes and the scale of so many groups. For each half it leaves two
// 16-bit sums: of the first two codes of every four, and of the last two.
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
		for half := range g.sums {
			var low, high uint32
			for j := 16 * half; j < 16*half+16; j += 4 {
				four := (*[4]float32)(values[j:])
				a, b := math.Float32bits(four[0]*inverse+rounder), math.Float32bits(four[1]*inverse+rounder)
				c, d := math.Float32bits(four[2]*inverse+rounder), math.Float32bits(four[3]*inverse+rounder)
				binary.LittleEndian.PutUint32(g.codes[j:], a&0xff|b&0xff<<8|c&0xff<<16|d<<24)
				low, high = low+a+b, high+c+d
			}
			g.sums[half] = low&0xffff | high<<16
		}
	}
}

// finishSums turns the sums that roundGroups leaves into those that the kernels take.
func (k *kernels) finishSums(groups []packedGroup) {
	bias, minima, whole, sumsHalves := k.bias, k.minima, k.parts == 1, k.sumsHalves
	for i := range groups {
		g := &groups[i]
		finish := func(low, high int32) uint32 {
			switch {
			case minima != 0:
				return math.Float32bits(float32(minima*(low+high)) * g.scale)
			case sumsHalves:
				return uint32(-bias*low)&0xffff | uint32(-bias*high)<<16
			}
			return uint32(-bias * (low + high))
		}
		a, b, c, d := int32(int16(g.sums[0])), int32(g.sums[0])>>16, int32(int16(g.sums[1])), int32(g.sums[1])>>16
		if whole {
			g.sums[0] = finish(a+c, b+d)
		} else {
			g.sums[0], g.sums[1] = finish(a, b), finish(c, d)
		}
	}
}
