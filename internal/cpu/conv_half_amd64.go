//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

func init() {
	if t := AVX512.lookup(); t.name == AVX512 && cpu.X86.HasAVX512BF16 {
		pairedConvs[t] = &pairedConv{Kernels[float32]{Lanes: t.f32.Lanes, tier: t, tiles: avx512BF16Gathers}, avx512BF16Scatter}
	}
}
