//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

func vectorTiers() []*tier {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	// Every CPU that has both also has F16C.
	avx2 := &tier{name: AVX2, f32: &avx2F32, f64: &avx2F64, transpose: avx2Transpose, widen: avx2Widen, narrow: avx2Narrow, bounds: avx2Bounds}
	if !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL {
		return []*tier{avx2}
	}
	avx512 := *avx2
	avx512.name, avx512.f32, avx512.f64 = AVX512, &avx512F32, &avx512F64
	avx512.compact, avx512.merge = avx512Compact, avx512Merge
	return []*tier{&avx512, avx2}
}
