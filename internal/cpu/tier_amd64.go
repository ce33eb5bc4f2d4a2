//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

func vectorTiers() []*tier {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	avx2 := &tier{name: AVX2, f32: &avx2F32, f64: &avx2F64, transpose: avx2Transpose}
	if !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL {
		return []*tier{avx2}
	}
	return []*tier{{name: AVX512, f32: &avx512F32, f64: &avx512F64, compact: avx512Compact, transpose: avx2Transpose}, avx2}
}
