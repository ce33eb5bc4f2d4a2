// Package kernel is a small typed language for GPU kernels, built from Go
// values. A kernel is written once, and runs on CUDA, Metal and WebGPU.
//
// A kernel's body is Go code that records instructions; it does not compute.
// Go's own if, for and functions therefore unroll and specialise, while
// [Builder.If], [Builder.For] and [Func] run on the device. The body runs once
// for each kind of device, when the kernel is first needed there.
//
// A launch is a row of workgroups, each a row of threads. Its arguments are the
// buffers and the 32-bit parameters, each in the order that the body declares
// them with [Buffer] and [Param], or by name with [Args].
//
// A mistake that Go's compiler cannot catch, or a panic in the body, becomes an
// error of the launch that names the kernel and wraps [ErrInvalid].
package kernel

import (
	"slices"

	"github.com/kiln/kiln/internal/gpu/ir"
)

// Every error from building a kernel wraps one of these.
var (
	// ErrInvalid reports a body that panics or breaks a rule of the language.
	ErrInvalid = ir.ErrInvalid
	// ErrUnsupported reports a kernel that needs what the device lacks:
	// float64, a larger workgroup, or more workgroup memory.
	ErrUnsupported = ir.ErrUnsupported
)

// Kernel is a GPU program. It is safe for concurrent use.
type Kernel ir.Template

// New returns a kernel whose workgroups have groupSize threads. Every device
// allows 256. New does not run body, so it suits a package-level variable.
func New(name string, groupSize int, body func(b *Builder)) *Kernel {
	return (*Kernel)(ir.NewTemplate(name, groupSize, func(b *ir.Builder) { body(&Builder{b}) }))
}

// Name returns the name that the kernel was given.
func (k *Kernel) Name() string { return (*ir.Template)(k).Name() }

// GroupSize returns the number of threads in each workgroup.
func (k *Kernel) GroupSize() int { return (*ir.Template)(k).GroupSize() }

// Builder records a kernel's body. It and the values made with it last until
// the body returns, and belong to the body's goroutine.
type Builder struct{ ir *ir.Builder }

// HasFloat64 reports whether the device has [F64]. Only CUDA does.
func (b *Builder) HasFloat64() bool { return b.ir.Target.HasFloat64() }

// HasFastFloat64 reports whether [F64] multiplies as fast as [U32] does, and beside it, as on the A100, H100 and B200.
func (b *Builder) HasFastFloat64() bool { return slices.Contains([]int{80, 90, 100}, b.ir.Target.SM) }

// HasCarries reports whether [AddLimbs] uses a carry flag in hardware. Only CUDA does.
func (b *Builder) HasCarries() bool { return b.ir.Target.Language == ir.PTX }

// HasTiles reports whether a [Tile] multiplies such elements in matrix hardware.
func (b *Builder) HasTiles(e Elem[F32]) bool { return b.ir.Target.HasTiles(e.t) }

// HasInt8Tiles is HasTiles for [Int8]. Only CUDA has them, from sm_80.
func (b *Builder) HasInt8Tiles() bool { return b.ir.Target.HasTiles(ir.I8) }

// HasWarpgroupTiles reports whether [NewWarpgroupTile] works. Only Hopper GPUs have them.
func (b *Builder) HasWarpgroupTiles() bool { return b.ir.Target.Warpgroups }

// HasAsyncCopy reports whether [CopyAsync] overlaps other work.
func (b *Builder) HasAsyncCopy() bool { return b.ir.Target.HasAsyncCopy() }

// HasDot4 reports whether [Dot4] is one instruction. It is only on CUDA.
func (b *Builder) HasDot4() bool { return b.ir.Target.HasDot4() }

// HasSubgroups reports whether subgroups exchange values in hardware, as on CUDA
// and Metal. A body that has been told so may also use subgroup operations under
// branches that depend on SubgroupID, a [Ballot], or a [Shuffle] from one lane.
func (b *Builder) HasSubgroups() bool {
	b.ir.SubgroupBranches = b.ir.Target.HasSubgroups()
	return b.ir.SubgroupBranches
}

// Require says that the kernel is meant only for devices where ok holds. On the
// others it ends the body with an error that names what, and wraps [ErrUnsupported].
func (b *Builder) Require(ok bool, what string) {
	if !ok {
		ir.Decline(what)
	}
}

// SharedBytes returns how much workgroup memory the device gives a kernel.
// Subgroup operations and tiles may take up to 8 bytes a thread of it, and
// LoadUniform 16 bytes.
func (b *Builder) SharedBytes() int { return b.ir.Target.SharedBytes }

// GroupSize returns the number of threads in each workgroup.
func (b *Builder) GroupSize() int { return b.ir.GroupSize }

// Occupancy gives each thread as many registers as still let a multiprocessor
// hold so many workgroups at once. Without it CUDA's compiler chooses, and may
// spill a few to hold more. It changes no result, and nothing on other devices.
func (b *Builder) Occupancy(groups int) {
	if groups < 1 {
		ir.Invalid("Occupancy: got %d, want at least 1", groups)
	}
	const fewestThreads = 1024 // that a multiprocessor holds, as on sm_75
	if b.ir.Target.SM < 80 {
		groups = min(groups, fewestThreads/b.GroupSize())
	}
	b.ir.Occupancy = groups
}

// KeepRegisters is Occupancy(1).
func (b *Builder) KeepRegisters() { b.Occupancy(1) }

// ThreadID returns the thread's index in its workgroup.
func (b *Builder) ThreadID() U32 { return U32{v: b.ir.Input(ir.OpThreadID)} }

// GroupID returns the workgroup's index in the launch.
func (b *Builder) GroupID() U32 { return U32{v: b.ir.Input(ir.OpGroupID)} }

// GroupCount returns the number of workgroups in the launch.
func (b *Builder) GroupCount() U32 { return U32{v: b.ir.Input(ir.OpGroupCount)} }

// GlobalID returns the thread's index in the launch.
func (b *Builder) GlobalID() U32 { return b.GroupID().MulK(b.GroupSize()).Add(b.ThreadID()) }

// Param declares the kernel's next scalar parameter.
func Param[V interface {
	Value
	I32 | U32 | F32
}](b *Builder) V {
	return wrap[V](b.ir.Param(typeOf[V]()))
}
