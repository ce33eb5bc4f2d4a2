// Package rendertest puts kernels through the vendors' compilers, and runs them
// on test devices. Run eval "$(scripts/gpu-tools)" first: a test that lacks a
// tool is skipped, or fails in CI.
package rendertest

import (
	"errors"
	"os"
	"testing"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/kernel"
)

// Check renders the kernels for every reference target, and fails the test
// unless ptxas accepts each PTX text, Dawn each WGSL text and the host's C++
// compiler each MSL text. It leaves out the kernels that are meant for other devices.
func Check(t *testing.T, kernels ...*kernel.Kernel) {
	t.Helper()
	CheckWith(t, 0, 0, kernels...)
}

// CheckWith is Check for targets that allow workgroups of at least so many threads and bytes.
func CheckWith(t *testing.T, threads, sharedBytes int, kernels ...*kernel.Kernel) {
	t.Helper()
	for _, ref := range render.References() {
		ref.Target.MaxGroupSize, ref.Target.SharedBytes = max(ref.Target.MaxGroupSize, threads), max(ref.Target.SharedBytes, sharedBytes)
		t.Run(ref.Name, func(t *testing.T) {
			if ref.Target.Language == ir.PTX && ref.Name != "sm_90" && os.Getenv("KILN_FULL") != "1" {
				t.Skip("most of its text is that of sm_90; set KILN_FULL=1")
			}
			var sources []*ir.Source
			for _, k := range kernels {
				src, err := render.Source(k, ref.Target)
				if err == nil {
					sources = append(sources, src)
				} else if !errors.Is(err, ir.ErrDeclined) {
					t.Error(err)
				}
			}
			var errs []error
			switch ref.Target.Language {
			case ir.PTX:
				for _, src := range sources {
					_, err := Assemble(t, src, ref.Target.SM)
					errs = append(errs, err)
				}
			case ir.WGSL:
				if threads > 0 || sharedBytes > 0 { // Dawn's pipelines have the least limits
					for i, src := range sources {
						sources[i] = &ir.Source{Text: src.Text}
					}
				}
				errs = Dawn(t, sources...)
			case ir.MSL:
				host := gputest.MSL(t).Device(t)
				for _, src := range sources {
					_, err := host.Compile(src)
					errs = append(errs, err)
				}
			}
			if err := errors.Join(errs...); err != nil {
				t.Error(err)
			}
		})
	}
}

// Source renders k for the reference target of that name, or ends the test.
func Source(t testing.TB, k *kernel.Kernel, target string) *ir.Source {
	t.Helper()
	src, err := render.Source(k, Target(t, target))
	if err != nil {
		t.Fatal(err)
	}
	return src
}

// Target returns the reference target of that name, or ends the test.
func Target(t testing.TB, name string) ir.Target {
	t.Helper()
	for _, ref := range render.References() {
		if ref.Name == name {
			return ref.Target
		}
	}
	t.Fatalf("no reference target is named %q", name)
	return ir.Target{}
}
