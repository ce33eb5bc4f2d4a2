//go:build !kiln_nocuda && (linux || windows) && !android && (amd64 || arm64)

package cuda

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/driver/native"
	"github.com/kiln/kiln/internal/gpu/ir"
)

// Driver is the CUDA driver. It loads the library that KILN_CUDA_LIB names, or
// else the system's. No card has yet passed the kernels that use wgmma, so it
// offers that only if KILN_CUDA_WGMMA is 1.
var Driver driver.Driver = New("", os.Getenv("KILN_CUDA_WGMMA") == "1")

// New returns a driver that loads the library at a path, and may offer wgmma.
func New(path string, warpgroups bool) driver.Driver {
	return &system{path: path, warpgroups: warpgroups, spills: runtime.GOOS == "windows"}
}

type system struct {
	path       string
	warpgroups bool
	spills     bool // see [device]

	mu   sync.Mutex
	lib  *library
	gpus []gpu
}

type gpu struct {
	handle  uintptr // CUdevice
	ordinal int
	info    driver.Info
}

func (s *system) Devices() ([]driver.Info, error) {
	if err := s.load(); err != nil {
		return nil, err
	}
	infos := make([]driver.Info, len(s.gpus))
	for i, g := range s.gpus {
		infos[i] = g.info
	}
	return infos, nil
}

func (s *system) Open(index int) (driver.Device, error) {
	if err := s.load(); err != nil {
		return nil, err
	}
	if index < 0 || index >= len(s.gpus) {
		return nil, fmt.Errorf("cuda: got device %d, want 0 to %d: %w", index, len(s.gpus)-1, driver.ErrUnavailable)
	}
	return openDevice(s.lib, s.gpus[index], s.spills)
}

func (s *system) load() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lib != nil {
		return nil
	}
	name := "libcuda.so.1"
	if runtime.GOOS == "windows" {
		name = "nvcuda.dll"
	}
	lib := new(library)
	paths := []string{cmp.Or(s.path, os.Getenv("KILN_CUDA_LIB"), name)}
	if _, err := native.Load(paths, func(l *native.Library) error { return l.Bind(lib.procs()) }); err != nil {
		return fmt.Errorf("cuda: %w; install NVIDIA's driver, release 520 or later, or set KILN_CUDA_LIB to its %s: %w",
			err, name, driver.ErrUnavailable)
	}
	gpus, err := listGPUs(lib)
	if err != nil {
		return fmt.Errorf("%w: %w", err, driver.ErrUnavailable)
	}
	for i := range gpus {
		target := &gpus[i].info.Target
		target.Warpgroups = target.Warpgroups && s.warpgroups
	}
	s.lib, s.gpus = lib, gpus
	return nil
}

// listGPUs keeps CUDA's order, which by default has the fastest first.
func listGPUs(lib *library) ([]gpu, error) {
	var version, count int32
	if err := cmp.Or(
		lib.check("starting", lib.init.Call(0)),
		lib.check("reading the version", lib.driverGetVersion.Call(uintptr(unsafe.Pointer(&version)))),
		lib.check("counting GPUs", lib.deviceGetCount.Call(uintptr(unsafe.Pointer(&count)))),
	); err != nil {
		return nil, fmt.Errorf("%w; check nvidia-smi and CUDA_VISIBLE_DEVICES", err)
	}
	var gpus []gpu
	var refusals []string
	for ordinal := range uintptr(count) {
		g, err := describe(lib, ordinal, int(version))
		if err != nil {
			refusals = append(refusals, err.Error())
			continue
		}
		gpus = append(gpus, g)
	}
	if len(gpus) == 0 {
		return nil, errors.New(cmp.Or(strings.Join(refusals, "; "), "cuda: the driver finds no GPU"))
	}
	return gpus, nil
}

func describe(lib *library, ordinal uintptr, version int) (gpu, error) {
	const doing = "describing a GPU"
	var handle int32
	if err := lib.check(doing, lib.deviceGet.Call(uintptr(unsafe.Pointer(&handle)), ordinal)); err != nil {
		return gpu{}, err
	}
	g := gpu{handle: uintptr(handle), ordinal: int(ordinal)}
	var name [256]byte
	err := cmp.Or(
		lib.check(doing, lib.deviceGetName.Call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), g.handle)),
		lib.check(doing, lib.deviceTotalMem.Call(uintptr(unsafe.Pointer(&g.info.Memory)), g.handle)),
	)
	attribute := func(which uintptr) int {
		var v int32
		err = cmp.Or(err, lib.check(doing, lib.deviceGetAttribute.Call(uintptr(unsafe.Pointer(&v)), which, g.handle)))
		return int(v)
	}
	sm := 10*attribute(attributeComputeCapabilityMajor) + attribute(attributeComputeCapabilityMinor)
	threads, shared := attribute(attributeMaxThreadsPerBlock), attribute(attributeMaxSharedMemoryPerBlockOptIn)
	g.info.Multiprocessors = attribute(attributeMultiprocessorCount)
	if err != nil {
		return gpu{}, err
	}

	text, _, _ := bytes.Cut(name[:], []byte{0})
	g.info.Name = string(text)
	g.info.Driver = fmt.Sprintf("CUDA %s, sm_%d", versionString(version), sm)
	g.info.MaxBuffer = g.info.Memory &^ 255
	arch, err := chooseArchitecture(sm, version)
	if err != nil {
		return gpu{}, fmt.Errorf("cuda: %s: %w", g.info.Name, err)
	}
	g.info.Target = ir.Target{Language: ir.PTX, SM: arch.sm, ISA: arch.isa, MaxGroupSize: threads, SharedBytes: shared}
	g.info.Target.Warpgroups = sm == 90 && version >= 12000 // sm_90a runs on no later GPU
	return g, nil
}

// architecture is a PTX target, the PTX version to write for it, and the first
// version of the driver that reads that PTX.
type architecture struct{ sm, isa, version int }

var architectures = []architecture{
	{75, 78, 11080}, {80, 78, 11080}, {86, 78, 11080}, {89, 78, 11080}, {90, 78, 11080},
	{100, 86, 12070}, {120, 87, 12080},
}

// chooseArchitecture returns the newest target that a GPU and its driver both
// know. The driver compiles PTX for an older target to any later GPU.
func chooseArchitecture(sm, version int) (architecture, error) {
	for _, a := range slices.Backward(architectures) {
		if a.sm <= sm && a.version <= version {
			return a, nil
		}
	}
	oldest := architectures[0]
	if sm < oldest.sm {
		return architecture{}, fmt.Errorf("got sm_%d, want sm_%d (Turing) or later; use the webgpu back end", sm, oldest.sm)
	}
	return architecture{}, fmt.Errorf("got a driver for CUDA %s, want %s or later; update NVIDIA's driver",
		versionString(version), versionString(oldest.version))
}

func versionString(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }
