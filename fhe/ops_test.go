package fhe_test

import (
	"strings"
	"testing"

	_ "github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/internal/optest"
	"github.com/kiln/kiln/internal/render/rendertest"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

func TestOps(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		for _, op := range tensor.Ops() {
			if strings.HasPrefix(op.Name, "fhe.") {
				t.Run(op.Name, func(t *testing.T) { optest.Verify(t, s, op) })
			}
		}
	})
}

func TestKernelsTemp(t *testing.T) {
	seen := map[*kernel.Kernel]bool{}
	var all []*kernel.Kernel
	for _, op := range tensor.Ops() {
		for _, k := range op.Kernels {
			if strings.HasPrefix(op.Name, "fhe.") && !seen[k] {
				seen[k], all = true, append(all, k)
				b := rendertest.Compile(t, k, "sm_90")
				t.Log(k.Name(), b.Registers, b.SpillBytes)
			}
		}
	}
	rendertest.Check(t, all...)
}
