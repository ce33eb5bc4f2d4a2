package main

// #include "support.h"
import "C"

import (
	"slices"
	"unsafe"

	bls "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bn254"

	"github.com/kiln/kiln/crypto"
)

// scalar is a pointer to a field element of gnark-crypto's, which takes as many bytes as its encoding.
type scalar[S any] interface {
	*S
	SetBytesCanonical([]byte) error
	Marshal() []byte
}

func scalarsOf[S any, PS scalar[S]](name string, b C.kiln_bytes) []S {
	size := int(unsafe.Sizeof(*new(S)))
	encoded := multipleOf(name, b, size)
	scalars := make([]S, len(encoded)/size)
	for i := range scalars {
		if PS(&scalars[i]).SetBytesCanonical(encoded[i*size:][:size]) != nil {
			fail(C.KILN_ERR_FORMAT, "%s: number %d is not below the modulus", name, i)
		}
	}
	return scalars
}

func encodeScalars[S any, PS scalar[S]](scalars []S) (encoded []byte) {
	for i := range scalars {
		encoded = append(encoded, PS(&scalars[i]).Marshal()...)
	}
	return encoded
}

// bases multiplies prepared points by scalars, and encodes the sum.
type bases func(c *crypto.Crypto, scalars C.kiln_bytes) []byte

func preparer[P comparable, S any, PS scalar[S]](group func(*crypto.Crypto) crypto.Group[P, S], encode func(*P) []byte) func(*crypto.Crypto, []byte) bases {
	return func(c *crypto.Crypto, points []byte) bases {
		encoded := slices.Collect(slices.Chunk(points, len(encode(new(P)))))
		prepared := must(group(c).Prepare(must(group(c).Decompress(encoded))))
		return func(c *crypto.Crypto, scalars C.kiln_bytes) []byte {
			return encode(new(must(group(c).PreparedMSM(prepared, scalarsOf[S, PS]("scalars", scalars)))))
		}
	}
}

var groups = map[string]func(*crypto.Crypto, []byte) bases{
	"bls12-381-g1": preparer((*crypto.Crypto).BLS12381G1, func(p *bls.G1Affine) []byte { return new(p.Bytes())[:] }),
	"bls12-381-g2": preparer((*crypto.Crypto).BLS12381G2, func(p *bls.G2Affine) []byte { return new(p.Bytes())[:] }),
	"bn254-g1":     preparer((*crypto.Crypto).BN254G1, func(p *bn254.G1Affine) []byte { return new(p.Bytes())[:] }),
	"bn254-g2":     preparer((*crypto.Crypto).BN254G2, func(p *bn254.G2Affine) []byte { return new(p.Bytes())[:] }),
}

//export go_bases_create
func go_bases_create(s *C.kiln_session, group *C.const_char, points C.kiln_bytes, out **C.kiln_bases) C.kiln_status {
	return create(out, func() any {
		return choose("group", text("group", group), groups)(cryptoOf(s), bytesOf("points", points))
	})
}

//export go_msm
func go_msm(s *C.kiln_session, h *C.kiln_bases, scalars C.kiln_bytes, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(get[bases]("bases", h)(cryptoOf(s), scalars)) })
}

//export go_bases_free
func go_bases_free(h *C.kiln_bases) C.kiln_status { return free[bases](h, nil) }

func transform[S any, PS scalar[S]](f crypto.ScalarField[S], scalars C.kiln_bytes, inverse bool, out *C.uint8_t, capacity C.size_t) {
	x, run := scalarsOf[S, PS]("scalars", scalars), f.FFT
	if inverse {
		run = f.InverseFFT
	}
	check(run(x, crypto.FFTOptions{}))
	give("result", out, capacity, encodeScalars[S, PS](x))
}

//export go_fft
func go_fft(s *C.kiln_session, curve *C.const_char, scalars C.kiln_bytes, inverse C.int32_t, out *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		choose("curve", text("curve", curve), map[string]func(){
			"bls12-381": func() { transform(cryptoOf(s).BLS12381Fr(), scalars, inverse != 0, out, capacity) },
			"bn254":     func() { transform(cryptoOf(s).BN254Fr(), scalars, inverse != 0, out, capacity) },
		})()
	})
}
