//go:build !kiln_nocuda && linux && !android && (amd64 || arm64)

package cuda_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/driver/cuda"
	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/testing/drivertest"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/gputest/cc"
	"github.com/kiln/kiln/internal/testing/testenv"
)

func TestContract(t *testing.T) {
	gpu := gputest.NewCUDA(t, 90)
	drivertest.Run(t, gpu)
	if n := gpu.LiveObjects(); n != 0 {
		t.Errorf("%d objects were never given back", n)
	}
	drivertest.RunLost(t, gpu, false, func(driver.Device) { gpu.Lose() })
}

func TestContractOnHardware(t *testing.T) {
	if _, err := cuda.Driver.Devices(); err != nil {
		testenv.NoGPU(t, "cuda", err)
	}
	drivertest.Run(t, cuda.Driver)
}

func TestContractKernelsAssemble(t *testing.T) {
	ptxas, path := testenv.Tool(t, "ptxas"), filepath.Join(t.TempDir(), "kernel.ptx")
	for _, src := range drivertest.Sources(ir.PTX) {
		if err := os.WriteFile(path, []byte(src.Text), 0o600); err != nil {
			t.Fatal(err)
		}
		if log, err := exec.Command(ptxas, "-arch", "sm_75", "-o", path+".cubin", path).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", src.Entry, err, log)
		}
	}
}

func TestWarpgroupsAreOnRequest(t *testing.T) {
	for _, asked := range []bool{false, true} {
		infos, err := cuda.New(gputest.NewCUDA(t, 90).Library, asked).Devices()
		if err != nil || infos[0].Target.Warpgroups != asked {
			t.Errorf("asked %v: got %+v, %v", asked, infos, err)
		}
	}
}

func TestTargetSuitsGPUAndDriver(t *testing.T) {
	for _, c := range []struct{ gpu, version, sm, isa int }{
		{75, 11080, 75, 78}, {87, 12020, 86, 78}, {90, 13020, 90, 78}, {103, 12090, 100, 86},
		{120, 12080, 120, 87}, {120, 12040, 90, 78}, {150, 15000, 120, 87},
	} {
		gpu := gputest.NewCUDA(t, c.gpu)
		gpu.Configure(gputest.Machine{Version: c.version})
		if got := gpu.Device(t).Info().Target; got.SM != c.sm || got.ISA != c.isa {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestUnavailable(t *testing.T) {
	machine := func(sm int, m gputest.Machine) string {
		gpu := gputest.NewCUDA(t, sm)
		gpu.Configure(m)
		return gpu.Library
	}
	for path, want := range map[string]string{
		t.TempDir() + "/absent.so":                   "set KILN_CUDA_LIB",
		cc.Stub(t, "int unrelated;"):                 "no function cuCtxPopCurrent_v2",
		machine(90, gputest.Machine{NoGPU: true}):    "CUDA_ERROR_NO_DEVICE",
		machine(61, gputest.Machine{}):               "got sm_61, want sm_75",
		machine(80, gputest.Machine{Version: 11040}): "CUDA 11.4, want 11.8",
	} {
		t.Setenv("KILN_CUDA_LIB", path)
		if _, err := cuda.New("", false).Devices(); !errors.Is(err, driver.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrUnavailable with %q", err, want)
		}
	}
}

func TestOutOfMemoryLeavesDeviceUsable(t *testing.T) {
	gpu := gputest.NewCUDA(t, 90)
	gpu.Configure(gputest.Machine{Memory: 1024})
	dev := gpu.Device(t)
	for range 2 {
		b, err := dev.Alloc(768)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := dev.Alloc(512); !errors.Is(err, driver.ErrOutOfMemory) {
			t.Errorf("got %v, want ErrOutOfMemory", err)
		}
		dev.Free(b)
	}
}

// Windows would grant the second buffer from the host's memory.
func TestAllocationsDoNotSpill(t *testing.T) {
	gpu := gputest.NewCUDA(t, 90)
	gpu.Configure(gputest.Machine{Memory: 1024})
	dev := gputest.Driver{Driver: cuda.NewSpilling(gpu.Library)}.Device(t)
	b, err := dev.Alloc(768)
	if err != nil {
		t.Fatal(err)
	}
	defer dev.Free(b)
	if _, err := dev.Alloc(512); !errors.Is(err, driver.ErrOutOfMemory) || !strings.Contains(err.Error(), "256 free") {
		t.Errorf("got %v, want ErrOutOfMemory that says what is free", err)
	}
}

func TestWorkgroupTooLargeForKernel(t *testing.T) {
	src := drivertest.Sources(ir.PTX)[0]
	src.Text = strings.Replace(src.Text, "\n{", " .maxntid 32\n{", 1)
	if _, err := gputest.NewCUDA(t, 90).Device(t).Compile(src); !errors.Is(err, driver.ErrCompile) {
		t.Errorf("got %v, want ErrCompile", err)
	}
}
