package vec

import (
	"encoding/binary"
	"unsafe"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// The functions on arrays take any type but the 16-bit floats, and treat Bool as Uint8. They
// heed no shape. An operand is as long as the result, or one element that stands for all.

const (
	group = 32 // the elements that a typed kernel takes at a time

	types     = array.Uint16 + 1
	steps     = formula.OpAbs + 1
	relations = formula.LessEqual + 1
)

// The kernels take at least one group. A step is the bytes from one group to the next.
type (
	pairKernel   func(dst, a, b *byte, groups, aStep, bStep int)
	selectKernel func(dst, cond, a, b *byte, groups, aStep, bStep int)
	castKernel   func(dst, a *byte, groups int) (fits bool) // whether int32 holds each value
)

// typedTier is one tier's kernels by type. Each is nil where plain Go does the job.
type typedTier struct {
	maps     [types][steps]pairKernel
	clamps   [types]pairKernel              // b is 32 bytes of each limit
	sum      func(acc, a *byte, groups int) // of 64-bit integers, into the lanes of 32 bytes
	extremes [types][steps]extremeKernel
	compare  [types][relations]pairKernel
	choose   [9]selectKernel // by size
	casts    [types][types]castKernel
}

var typedTiers = cpu.NewTable(&typedTier{})

func numeric(d array.DType) array.DType {
	if d == array.Bool {
		return array.Uint8
	}
	return d
}

// groupSpace holds a group of any type.
type groupSpace [group]uint64

// inGroups returns where the groups of an operand of n elements start, and their step.
func inGroups(space *groupSpace, x *array.Array, n int) (first *byte, step int) {
	size := x.DType.Size()
	if len(x.Data) != size {
		return &x.Data[: n*size : len(x.Data)][0], group * size
	}
	words := cpu.OnStack(space[:group*size/8])
	layout.Fill(words, repeated(x.Data))
	return address(words), 0
}

// repeated returns an element, over and over in eight bytes.
func repeated(element []byte) uint64 {
	switch len(element) {
	case 1:
		return uint64(element[0]) * 0x0101010101010101
	case 2:
		return uint64(binary.NativeEndian.Uint16(element)) * 0x0001000100010001
	case 4:
		return uint64(binary.NativeEndian.Uint32(element)) * 0x0000000100000001
	}
	return binary.NativeEndian.Uint64(element)
}

// run does n elements, whose results have so many bytes, and reports whether there is a kernel.
func (k pairKernel) run(dst []byte, size int, a, b *array.Array, n int) bool {
	if k == nil || n == 0 {
		return n == 0
	}
	var spaces [2]groupSpace
	left, leftStep := inGroups(&spaces[0], a, n)
	right, rightStep := inGroups(&spaces[1], b, n)
	if n >= group {
		k(&dst[: n*size : len(dst)][0], left, right, n/group, leftStep, rightStep)
	}
	switch whole, last := n/group, n-group; {
	case n%group == 0:
	case last > 0 && &dst[0] != left && &dst[0] != right: // a group that overlaps the one before
		at := func(first *byte, step int) *byte { return (*byte)(unsafe.Add(unsafe.Pointer(first), last*step/group)) }
		k(&dst[last*size], at(left, leftStep), at(right, rightStep), 1, 0, 0)
	default:
		padded := func(i int) []byte { return mem.Cast[byte](cpu.OnStack(spaces[i][:])) }
		left, right := padded(0), padded(1)
		copy(left, a.Data[whole*leftStep:])
		copy(right, b.Data[whole*rightStep:])
		k(&left[0], &left[0], &right[0], 1, 0, 0)
		copy(dst[whole*group*size:], left)
	}
	return true
}

// inRuns calls loop on runs of the elements from start up to end, with both operands as long as the run.
func inRuns[T any](start, end int, a, b array.Array, loop func(at int, a, b []T)) {
	var spaces [2][2 * group]T
	operands, run := [2][]T{mem.Cast[T](a.Data), mem.Cast[T](b.Data)}, end-start
	for i, x := range operands {
		if len(x) == 1 && start < end {
			run = min(run, len(spaces[i]))
			layout.Fill(spaces[i][:run], x[0])
		}
	}
	for ; start < end; start += run {
		var part [2][]T
		for i, x := range operands {
			if n := min(run, end-start); len(x) == 1 {
				part[i] = cpu.OnStack(spaces[i][:n])
			} else {
				part[i] = x[start:][:n]
			}
		}
		loop(start, part[0], part[1])
	}
}
