//go:build !purego

package quant

import "github.com/kiln/kiln/internal/cpu"

func init() {
	tiers.Add(cpu.AVX2, 0, &kernelSet{avx2Kernels, avx2RoundGroups})
	tiers.Add(cpu.AVX512, cpu.VNNI, &kernelSet{avx512Kernels, avx2RoundGroups})
}
