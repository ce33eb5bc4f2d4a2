// Package cuda runs PTX kernels through the NVIDIA driver's library, which
// compiles them. It needs no CUDA toolkit.
//
// Devices use the GPU's primary context, which they share with any other CUDA
// code in the process. A fault in a kernel ruins that context for all its users.
package cuda

import "github.com/kiln/kiln/internal/gpu/driver"

// Device is what this driver's devices offer to bindings of other CUDA
// libraries.
type Device interface {
	driver.Device
	// OnStream calls f with the device's CUstream, on a locked thread whose
	// current context is the device's.
	OnStream(f func(stream uintptr) error) error
	// Address returns the CUdeviceptr and the size of a buffer.
	Address(b driver.Buffer) (address uintptr, size int)
	// Borrow is the reverse, for memory that the device must not free.
	Borrow(address uintptr, size int) driver.Buffer
	// Ordinal returns the GPU's number among CUDA's.
	Ordinal() int
	// WaitForContext waits for all the work in the primary context, whoever queued it.
	WaitForContext() error
}
