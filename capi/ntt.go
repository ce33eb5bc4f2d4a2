package main

// #include "support.h"
import "C"

import (
	"slices"

	"github.com/kiln/kiln/fhe"
)

func moduliOf(p *C.const_uint64, n C.size_t) []uint64 {
	return slices.Clone(borrow[uint64]("moduli", p, n))
}

//export go_ntt_primes
func go_ntt_primes(n, bits C.size_t, primes *C.uint64_t, k C.size_t) C.kiln_status {
	return guard(func() {
		copy(borrow[uint64]("primes", primes, k), must(fhe.Primes(count("n", n), count("bits", bits), int(k))))
	})
}

//export go_ntt
func go_ntt(s *C.kiln_session, x *C.kiln_tensor, moduli *C.const_uint64, n C.size_t, inverse C.int32_t, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		run := (*fhe.FHE).NTT
		if inverse != 0 {
			run = (*fhe.FHE).InverseNTT
		}
		return newTensor(run(fhe.New(sessionOf(s).Session), tensorOf("x", x), moduliOf(moduli, n)...))
	})
}

//export go_polymul
func go_polymul(s *C.kiln_session, a, b *C.kiln_tensor, moduli *C.const_uint64, n C.size_t, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		return newTensor(fhe.New(sessionOf(s).Session).PolyMul(tensorOf("a", a), tensorOf("b", b), moduliOf(moduli, n)...))
	})
}
