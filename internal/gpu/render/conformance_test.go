package render_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/rendertest"
	"github.com/kiln/kiln/kernel"
)

// A probe is a small kernel, and a check of its results against plain Go.
type probe struct {
	kernel *kernel.Kernel
	check  func(r runner) error
}

// runner is a probe's text on a device.
type runner struct {
	device driver.Device
	source *ir.Source
}

func (r runner) language() ir.Language { return r.device.Info().Target.Language }

func (r runner) run(groups int, buffers [][]byte, words ...uint32) error {
	return rendertest.Run(r.device, r.source, groups, buffers, words...)
}

func raw[T any](s []T) []byte { return mem.Cast[byte](s) }

func equal[T comparable](what string, got, want []T) error {
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("%s[%d] = %#v, want %#v", what, i, got[i], want[i])
		}
	}
	return nil
}

var probes = slices.Concat(scalarProbes(), tileProbes(), []probe{
	narrowProbe(), vectorProbe(), shortVectorProbe(), atomicProbe(), copyProbe(),
	controlProbe(), barrierProbe(), functionProbe(), limbProbe(), subgroupProbe(), emptyProbe(),
	packedProbe(), fastProbe(), subgroupBranchProbe(),
})

func probeNamed(t *testing.T, name string) probe {
	t.Helper()
	i := slices.IndexFunc(probes, func(p probe) bool { return p.kernel.Name() == name })
	if i < 0 {
		t.Fatalf("no probe is named %q", name)
	}
	return probes[i]
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("runs a GPU compiler")
	}
}

func TestConformance(t *testing.T) {
	skipIfShort(t)
	for _, dev := range gputest.Devices(t) {
		t.Run(dev.Name, func(t *testing.T) {
			t.Parallel()
			target := dev.Info().Target
			lacks := map[string]bool{
				"f64": !target.HasFloat64(), "subgroup branches": !target.HasSubgroups(),
				"chain f16": !target.HasTiles(ir.F16), "chain bf16": !target.HasTiles(ir.BF16),
				"warpgroup f16": !target.Warpgroups, "warpgroup chain bf16": !target.Warpgroups,
			}
			for _, p := range probes {
				t.Run(p.kernel.Name(), func(t *testing.T) {
					src, err := render.Source(p.kernel, target)
					if lacks[p.kernel.Name()] {
						if !errors.Is(err, kernel.ErrUnsupported) {
							t.Errorf("got error %v, want ErrUnsupported", err)
						}
						return
					}
					if err == nil {
						err = p.check(runner{dev.Device, src})
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}

func TestVendorsCompilersAccept(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	var kernels []*kernel.Kernel
	for _, p := range probes {
		kernels = append(kernels, p.kernel)
	}
	rendertest.Check(t, kernels...)
}

// A grid longer than one WebGPU dimension is folded, and overshoots.
func TestLongGrid(t *testing.T) {
	skipIfShort(t)
	const groups = 65537
	k := kernel.New("long grid", 1, func(b *kernel.Builder) {
		kernel.AtomicAdd(kernel.Buffer(b, kernel.Uint32), b.GroupID(), b.GroupCount().Add(b.GroupID()))
	})
	got, want := make([]uint32, groups), make([]uint32, groups)
	for i := range want {
		want[i] = uint32(groups + i)
	}
	r := runner{gputest.WebGPU(t).Device(t).Device, rendertest.Source(t, k, "wgsl")}
	if err := errors.Join(r.run(groups, [][]byte{raw(got)}), equal("out", got, want)); err != nil {
		t.Error(err)
	}
}
