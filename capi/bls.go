package main

// #include "support.h"
import "C"

import (
	"errors"

	"github.com/kiln/kiln/crypto"
)

func cryptoOf(s *C.kiln_session) *crypto.Crypto { return crypto.New(sessionOf(s).Session) }

func listOf(name string, p *C.const_bytes, n C.size_t) [][]byte {
	given := borrow[C.kiln_bytes](name, p, n)
	list := make([][]byte, len(given))
	for i, b := range given {
		list[i] = bytesOf(name, b)
	}
	return list
}

// give copies a result to the caller's array.
func give(name string, p *C.uint8_t, capacity C.size_t, data []byte) {
	copy(output[byte](name, p, capacity, len(data)), data)
}

func secretKeyOf(key C.kiln_bytes) *crypto.BLSSecretKey {
	return must(crypto.BLSParseSecretKey(bytesOf("secret_key", key)))
}

//export go_bls_generate_key
func go_bls_generate_key(seed C.kiln_bytes, key *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() { give("secret_key", key, capacity, must(crypto.BLSGenerateKey(bytesOf("seed", seed))).Bytes()) })
}

//export go_bls_public_key
func go_bls_public_key(secret C.kiln_bytes, key *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() { give("public_key", key, capacity, secretKeyOf(secret).PublicKey().Bytes()) })
}

//export go_bls_sign
func go_bls_sign(s *C.kiln_session, secret, message C.kiln_bytes, signature *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		give("signature", signature, capacity, must(cryptoOf(s).BLSSign(secretKeyOf(secret), bytesOf("message", message))))
	})
}

//export go_bls_aggregate
func go_bls_aggregate(s *C.kiln_session, signatures *C.const_bytes, n C.size_t, signature *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		give("signature", signature, capacity, must(cryptoOf(s).BLSAggregate(listOf("signatures", signatures, n))))
	})
}

//export go_bls_verify_batch
func go_bls_verify_batch(s *C.kiln_session, signatures, messages, keys *C.const_bytes, n C.size_t, valid *C.uint8_t) C.kiln_status {
	return guard(func() {
		var verdicts []byte
		if valid != nil {
			verdicts = borrow[byte]("valid", valid, n)
			clear(verdicts)
		}
		err := cryptoOf(s).BLSVerifyBatch(listOf("signatures", signatures, n), listOf("messages", messages, n), listOf("public_keys", keys, n))
		bad, listed := errors.AsType[*crypto.BatchError](err)
		if !listed {
			check(err)
		}
		for i := range verdicts {
			verdicts[i] = 1
		}
		if listed {
			for _, i := range bad.Invalid[:min(len(bad.Invalid), len(verdicts))] {
				verdicts[i] = 0
			}
			fail(C.KILN_ERR_INVALID, "%v", err)
		}
	})
}

//export go_bls_aggregate_verify
func go_bls_aggregate_verify(s *C.kiln_session, signature C.kiln_bytes, messages, keys *C.const_bytes, n C.size_t) C.kiln_status {
	return guard(func() {
		c := cryptoOf(s)
		check(c.BLSAggregateVerify(bytesOf("signature", signature), listOf("messages", messages, n), must(c.BLSParsePublicKeys(listOf("public_keys", keys, n)))))
	})
}

//export go_bls_fast_aggregate_verify
func go_bls_fast_aggregate_verify(s *C.kiln_session, signature, message C.kiln_bytes, keys *C.const_bytes, n C.size_t) C.kiln_status {
	return guard(func() {
		c := cryptoOf(s)
		check(c.BLSFastAggregateVerify(bytesOf("signature", signature), bytesOf("message", message), must(c.BLSParsePublicKeys(listOf("public_keys", keys, n)))))
	})
}
