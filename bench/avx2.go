package main

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/cpu"
)

// withoutAVX512 holds kiln, and peers in Go, to AVX2.
const withoutAVX512 = "GODEBUG=cpu.avx512f=off,cpu.avx512dq=off,cpu.avx512bw=off,cpu.avx512vl=off,cpu.avx512cd=off"

// peersWithoutAVX512 does so for the others. quantizedCases chooses ggml's variant.
var peersWithoutAVX512 = []string{
	"OPENBLAS_CORETYPE=Haswell", "MKL_ENABLE_INSTRUCTIONS=AVX2", "ATEN_CPU_CAPABILITY=avx2", "ONEDNN_MAX_CPU_ISA=AVX2",
	"FAISS_OPT_LEVEL=avx2", "FAISS_SIMD_LEVEL=AVX2", "NUMBA_CPU_NAME=haswell", "NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2,+f16c",
	"NPY_DISABLE_CPU_FEATURES=X86_V4 AVX512_ICL AVX512_SPR",
}

// restartWithoutAVX512 returns only if there is no need, since Go reads GODEBUG as a program starts.
func restartWithoutAVX512() error {
	if !cpu.X86.HasAVX512F {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "GODEBUG=") })
	return syscall.Exec(self, os.Args, append(env, withoutAVX512))
}
