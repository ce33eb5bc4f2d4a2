//go:build !purego

package quant

import "github.com/kiln/kiln/internal/cpu"

func init() {
	tiers.Add(cpu.NEON, 0, &kernelSet{neonKernels, roundGroups})
	tiers.Add(cpu.NEON, cpu.DotProd, &kernelSet{neonDotKernels, roundGroups})
}
