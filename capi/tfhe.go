package main

// #include "support.h"
import "C"

import (
	"encoding"

	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/internal/mem"
)

type storable interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type (
	tfheKey   struct{ storable }
	tfheValue struct{ storable }
)

// as returns a key or ciphertext as the kind that a call needs.
func as[T any](x storable, want string) T {
	value, ok := x.(T)
	if !ok {
		fail(C.KILN_ERR_HANDLE, "got another kind of key or ciphertext than %s", want)
	}
	return value
}

func secretOf(h *C.kiln_tfhe_key) *tfhe.SecretKey {
	return as[*tfhe.SecretKey](get[tfheKey]("secret", h).storable, "a secret key")
}

func integersOf(name string, h *C.kiln_tfhe_value) *tfhe.Integer {
	return as[*tfhe.Integer](get[tfheValue](name, h).storable, "an integer")
}

func tfheEvaluatorOf(s *C.kiln_session, h *C.kiln_tfhe_evaluator) *tfhe.Evaluator {
	return get[*tfhe.Evaluator]("evaluator", h).In(sessionOf(s).Session)
}

type encrypter interface {
	EncryptUint(uint64, int) (*tfhe.Uint, error)
	EncryptIntegers(*tfhe.Integer, int, bool) (*tfhe.Integer, error)
	EncryptBits(...bool) (*tfhe.Bits, error)
}

func encrypterOf(h *C.kiln_tfhe_key) encrypter {
	return as[encrypter](get[tfheKey]("key", h).storable, "a secret or public key")
}

//export go_tfhe_generate
func go_tfhe_generate(parameters *C.const_char, out **C.kiln_tfhe_key) C.kiln_status {
	return create(out, func() any { return tfheKey{must(tfhe.GenerateKey(tfhe.Parameters(text("parameters", parameters))))} })
}

//export go_tfhe_derive
func go_tfhe_derive(s *C.kiln_session, h *C.kiln_tfhe_key, kind *C.const_char, out **C.kiln_tfhe_key) C.kiln_status {
	return create(out, func() any {
		if secret := secretOf(h); choose("kind", text("kind", kind), map[string]bool{"public": true, "evaluation": false}) {
			return tfheKey{must(secret.PublicKey(sessionOf(s).ctx))}
		}
		return tfheKey{must(secretOf(h).EvaluationKey(sessionOf(s).ctx))}
	})
}

//export go_tfhe_encrypt_uint
func go_tfhe_encrypt_uint(h *C.kiln_tfhe_key, value C.uint64_t, bits C.size_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any { return tfheValue{must(encrypterOf(h).EncryptUint(uint64(value), count("bits", bits)))} })
}

//export go_tfhe_encrypt_bits
func go_tfhe_encrypt_bits(h *C.kiln_tfhe_key, bits *C.const_uint8, n C.size_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		given := borrow[byte]("bits", bits, n)
		for i, bit := range given {
			if bit > 1 {
				fail(C.KILN_ERR_ARGUMENT, "bit %d: got %d, want 0 or 1", i, bit)
			}
		}
		return tfheValue{must(encrypterOf(h).EncryptBits(mem.Cast[bool](given)...))}
	})
}

//export go_tfhe_decrypt_uint
func go_tfhe_decrypt_uint(h *C.kiln_tfhe_key, x *C.kiln_tfhe_value, value *C.uint64_t) C.kiln_status {
	return guard(func() {
		*result("value", value) = C.uint64_t(must(secretOf(h).DecryptUint(integersOf("x", x))))
	})
}

//export go_tfhe_decrypt_bits
func go_tfhe_decrypt_bits(h *C.kiln_tfhe_key, x *C.kiln_tfhe_value, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		return newBuffer(must(secretOf(h).DecryptBits(as[*tfhe.Bits](get[tfheValue]("x", x).storable, "bits"))))
	})
}

//export go_tfhe_plain
func go_tfhe_plain(values *C.const_uint64, n C.size_t, isSigned C.int32_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		if isSigned != 0 {
			return tfheValue{tfhe.Plain(borrow[int64]("values", values, n)...)}
		}
		return tfheValue{tfhe.Plain(borrow[uint64]("values", values, n)...)}
	})
}

//export go_tfhe_encrypt_integers
func go_tfhe_encrypt_integers(h *C.kiln_tfhe_key, plain *C.kiln_tfhe_value, bits C.size_t, isSigned C.int32_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		return tfheValue{must(encrypterOf(h).EncryptIntegers(integersOf("plain", plain), count("bits", bits), isSigned != 0))}
	})
}

//export go_tfhe_decrypt_integers
func go_tfhe_decrypt_integers(h *C.kiln_tfhe_key, x *C.kiln_tfhe_value, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		integers := integersOf("x", x)
		if integers.Signed() {
			return newBuffer(must(secretOf(h).DecryptInts(integers)))
		}
		return newBuffer(must(secretOf(h).DecryptUints(integers)))
	})
}

//export go_tfhe_describe
func go_tfhe_describe(h *C.kiln_tfhe_value, n, bits *C.size_t, isSigned *C.int32_t) C.kiln_status {
	return guard(func() {
		x := integersOf("integers", h)
		*result("count", n), *result("bits", bits), *result("is_signed", isSigned) = C.size_t(x.Len()), C.size_t(x.Bits()), 0
		if x.Signed() {
			*isSigned = 1
		}
	})
}

//export go_tfhe_evaluator_create
func go_tfhe_evaluator_create(s *C.kiln_session, h *C.kiln_tfhe_key, out **C.kiln_tfhe_evaluator) C.kiln_status {
	return create(out, func() any {
		return must(tfhe.NewEvaluator(sessionOf(s).Session, as[*tfhe.EvaluationKey](get[tfheKey]("evaluation", h).storable, "an evaluation key")))
	})
}

// allAs returns operands as the kind of the first.
func allAs[T any](values []storable) []T {
	x := make([]T, len(values))
	for i, v := range values {
		x[i] = as[T](v, "that of the first operand")
	}
	return x
}

// gate runs the op of a name, from among those with as many operands.
func gate(e *tfhe.Evaluator, op string, x []*tfhe.Bits) (*tfhe.Bits, error) {
	switch len(x) {
	case 1:
		return choose("an op of one operand", op, map[string]func(*tfhe.Bits) (*tfhe.Bits, error){"not": e.NOT})(x[0])
	case 2:
		return choose("an op of two operands", op, map[string]func(x, y *tfhe.Bits) (*tfhe.Bits, error){
			"and": e.AND, "nand": e.NAND, "or": e.OR, "nor": e.NOR, "xor": e.XOR, "xnor": e.XNOR,
		})(x[0], x[1])
	}
	return choose("an op of three operands", op, map[string]func(c, x, y *tfhe.Bits) (*tfhe.Bits, error){"select": e.MUX})(x[0], x[1], x[2])
}

//export go_tfhe_apply
func go_tfhe_apply(s *C.kiln_session, h *C.kiln_tfhe_evaluator, name *C.const_char, operands *C.tfhe_input, n C.size_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		if n < 1 || n > 3 {
			fail(C.KILN_ERR_ARGUMENT, "got %d operands, want 1 to 3", n)
		}
		e, op, values := tfheEvaluatorOf(s, h), text("op", name), []storable(nil)
		for _, operand := range borrow[uintptr]("operands", operands, n) {
			values = append(values, get[tfheValue]("an operand", operand).storable)
		}
		if _, integers := values[0].(*tfhe.Integer); integers {
			return tfheValue{must(e.Apply(op, allAs[*tfhe.Integer](values)...))}
		}
		return tfheValue{must(gate(e, op, allAs[*tfhe.Bits](values)))}
	})
}

//export go_tfhe_cast
func go_tfhe_cast(s *C.kiln_session, h *C.kiln_tfhe_evaluator, x *C.kiln_tfhe_value, bits C.size_t, isSigned C.int32_t, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		if flags, ok := get[tfheValue]("x", x).storable.(*tfhe.Bits); ok {
			return tfheValue{must(tfheEvaluatorOf(s, h).FromBits(flags, count("bits", bits), isSigned != 0))}
		}
		return tfheValue{must(tfheEvaluatorOf(s, h).Cast(integersOf("x", x), count("bits", bits), isSigned != 0))}
	})
}

//export go_tfhe_to_bits
func go_tfhe_to_bits(s *C.kiln_session, h *C.kiln_tfhe_evaluator, x *C.kiln_tfhe_value, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any { return tfheValue{must(tfheEvaluatorOf(s, h).ToBits(integersOf("x", x)))} })
}

func decode(kind *C.const_char, data C.kiln_bytes, kinds map[string]storable) storable {
	x := choose("kind", text("kind", kind), kinds)
	check(x.UnmarshalBinary(bytesOf("bytes", data)))
	return x
}

//export go_tfhe_key_encode
func go_tfhe_key_encode(h *C.kiln_tfhe_key, out **C.kiln_buffer) C.kiln_status {
	return encode[tfheKey]("key", h, out)
}

//export go_tfhe_key_decode
func go_tfhe_key_decode(kind *C.const_char, data C.kiln_bytes, out **C.kiln_tfhe_key) C.kiln_status {
	return create(out, func() any {
		return tfheKey{decode(kind, data, map[string]storable{"secret": new(tfhe.SecretKey), "public": new(tfhe.PublicKey), "evaluation": new(tfhe.EvaluationKey)})}
	})
}

//export go_tfhe_value_encode
func go_tfhe_value_encode(h *C.kiln_tfhe_value, out **C.kiln_buffer) C.kiln_status {
	return encode[tfheValue]("x", h, out)
}

//export go_tfhe_value_decode
func go_tfhe_value_decode(kind *C.const_char, data C.kiln_bytes, out **C.kiln_tfhe_value) C.kiln_status {
	return create(out, func() any {
		return tfheValue{decode(kind, data, map[string]storable{"uint": new(tfhe.Uint), "bits": new(tfhe.Bits)})}
	})
}

//export go_tfhe_key_free
func go_tfhe_key_free(h *C.kiln_tfhe_key) C.kiln_status { return free[tfheKey](h, nil) }

//export go_tfhe_value_free
func go_tfhe_value_free(h *C.kiln_tfhe_value) C.kiln_status { return free[tfheValue](h, nil) }

//export go_tfhe_evaluator_free
func go_tfhe_evaluator_free(h *C.kiln_tfhe_evaluator) C.kiln_status {
	return free(h, (*tfhe.Evaluator).Close)
}
