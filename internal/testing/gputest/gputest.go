// Package gputest gives tests a device for each GPU language on a machine with
// no GPU: WebGPU on a software Vulkan adapter, and stand-ins that run PTX and
// MSL on the host. The stand-ins check arithmetic and the use of an interface.
// They say nothing about speed, and are never offered as back ends.
//
// Run eval "$(scripts/gpu-tools)" first. A test that lacks a tool is skipped,
// or fails in CI.
package gputest

import (
	"os"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/driver/webgpu"
	"github.com/kiln/kiln/internal/testing/testenv"
)

// Driver is a driver whose first device runs kernels on this machine.
type Driver struct {
	Name    string // unique, and fit to name a subtest
	Backend string // "webgpu", "cuda" or "metal"
	driver.Driver
}

// Device is the open first device of a [Driver] of the same name.
type Device struct {
	Name string
	driver.Device
}

// Drivers returns a driver of each back end, and with KILN_FULL the oldest CUDA too.
func Drivers(t testing.TB) []Driver {
	t.Helper()
	return drivers(t, os.Getenv("KILN_FULL") == "1")
}

func drivers(t testing.TB, oldest bool) []Driver {
	t.Helper()
	all := []Driver{WebGPU(t), NewCUDA(t, 90).Driver, MSL(t)}
	if oldest {
		all = append(all, NewCUDA(t, 75).Driver)
	}
	return all
}

// Devices opens a device of every driver, the oldest CUDA included, until the test ends.
func Devices(t testing.TB) []Device {
	t.Helper()
	var devices []Device
	for _, d := range drivers(t, true) {
		devices = append(devices, d.Device(t))
	}
	return devices
}

// Device opens the first device of d, until the test ends.
func (d Driver) Device(t testing.TB) Device {
	t.Helper()
	dev, err := d.Open(0)
	if err != nil {
		t.Fatalf("%s: %v", d.Name, err)
	}
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Errorf("%s: Close: %v", d.Name, err)
		}
	})
	return Device{d.Name, dev}
}

// WebGPU returns the real WebGPU driver, having checked that it runs on Vulkan.
func WebGPU(t testing.TB) Driver {
	t.Helper()
	infos, err := webgpu.Driver.Devices()
	if err != nil {
		testenv.Missing(t, `%v; run eval "$(scripts/gpu-tools)"`, err)
	}
	if infos[0].Software && strings.Contains(os.Getenv("KILN_EXPECT_GPU"), "webgpu") {
		t.Fatalf("KILN_EXPECT_GPU lists webgpu, and %s is a software device", infos[0].Name)
	}
	if !strings.Contains(infos[0].Driver, "on Vulkan") {
		testenv.Missing(t, "got an adapter of %s, want Vulkan", infos[0].Driver)
	}
	return Driver{"webgpu", "webgpu", webgpu.Driver}
}

// CUDA is the real CUDA driver over a stand-in for libcuda that interprets PTX.
//
// It is strict where hardware is or may be. A call needs a current context. An
// access out of bounds or out of line, or a deadlock, loses the device, with an
// error that names the line and the thread. Fresh memory holds [Poison].
// Threads run far out of step, and queued work and cp.async land only when
// waited for. An instruction that it does not know is a compile error.
type CUDA struct {
	Driver
	// Library is a path for KILN_CUDA_LIB and KILN_CUBLAS_LIB.
	Library string
	// Configure changes the machine. A new Memory limits later allocations at
	// once; a driver reads everything else on its first use.
	Configure func(Machine)
	// Lose makes every open device fail, and every later one, as a fault does.
	Lose func()
	// Hang stops the GPU's queue for good. A call that would wait for it aborts the process.
	Hang func()
	// LiveObjects counts context references, buffers, modules and streams that
	// have not been given back.
	LiveObjects func() int
	// Profile counts what work asks of the GPU. Accesses are counted as kernels
	// run, which is when something waits for them.
	Profile func(mode Mode, work func()) Profile
}

// Machine describes what a [CUDA] pretends to be.
type Machine struct {
	Memory  int64 // bytes on the GPU; 0 means 1 GiB
	Version int   // of the driver, as in CUDA_VERSION; 0 means 12080
	Speed   int64 // instructions a second, by the GPU's clock; 0 means 2⁴⁰
	NoGPU   bool
	NoJIT   bool // the driver lacks its PTX compiler, as in some containers
}

// BeforeWarpgroups is a Version with which sm_90 has no wgmma, and so runs the kernels of sm_80.
const BeforeWarpgroups = 11080

// Poison is what each word of a stand-in's fresh memory holds: a NaN in every
// float type, and far out of range as an index.
const Poison = 0x7ffd7ffd
