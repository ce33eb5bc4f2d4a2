package main

// #include "support.h"
import "C"

import "github.com/kiln/kiln/fhe/ckks"

func ckksOf(s *C.kiln_session, h *C.kiln_ckks_evaluator) *ckks.Evaluator {
	return get[*ckks.Evaluator]("evaluator", h).In(sessionOf(s).Session)
}

//export go_ckks_generate
func go_ckks_generate(s *C.kiln_session, preset *C.const_char, rotations *C.const_int64, n C.size_t, secretOut **C.kiln_ckks_secret, keysOut **C.kiln_ckks_keys) C.kiln_status {
	return guard(func() {
		result("secret", secretOut)
		result("keys", keysOut)
		ctx, name := sessionOf(s).ctx, ckks.Preset(text("preset", preset))
		secret, keys, err := ckks.GenerateKeys(ctx, must(name.Parameters()), ints("rotations", rotations, n)...)
		check(err)
		if name == ckks.Bootstrap10 {
			keys = must(ckks.GenerateBootstrapKeys(ctx, secret, keys, must(name.BootstrapParameters())))
		}
		put(secretOut, secret)
		put(keysOut, keys)
	})
}

//export go_ckks_keys_allow_insecure
func go_ckks_keys_allow_insecure(keys *C.kiln_ckks_keys, out **C.kiln_ckks_keys) C.kiln_status {
	return create(out, func() any { return get[*ckks.Keys]("keys", keys).AllowInsecure() })
}

//export go_ckks_evaluator_create
func go_ckks_evaluator_create(s *C.kiln_session, keys *C.kiln_ckks_keys, out **C.kiln_ckks_evaluator) C.kiln_status {
	return create(out, func() any { return must(ckks.NewEvaluator(sessionOf(s).Session, get[*ckks.Keys]("keys", keys))) })
}

//export go_ckks_encrypt
func go_ckks_encrypt(s *C.kiln_session, e *C.kiln_ckks_evaluator, values *C.const_double, n C.size_t, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any { return must(ckksOf(s, e).Encrypt(borrow[float64]("values", values, n))) })
}

//export go_ckks_decrypt
func go_ckks_decrypt(secret *C.kiln_ckks_secret, x *C.kiln_ckks_value, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		return newBuffer(must(get[*ckks.SecretKey]("secret", secret).Decrypt(get[*ckks.Ciphertext]("x", x))))
	})
}

//export go_ckks_decrypt_with_noise
func go_ckks_decrypt_with_noise(secret *C.kiln_ckks_secret, x *C.kiln_ckks_value, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		var reals []float64
		for _, v := range must(get[*ckks.SecretKey]("secret", secret).DecryptWithNoise(get[*ckks.Ciphertext]("x", x))) {
			reals = append(reals, real(v))
		}
		return newBuffer(reals)
	})
}

//export go_ckks_assume_bound
func go_ckks_assume_bound(s *C.kiln_session, e *C.kiln_ckks_evaluator, x *C.kiln_ckks_value, limit C.double, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any { return must(ckksOf(s, e).AssumeBound(get[*ckks.Ciphertext]("x", x), float64(limit))) })
}

//export go_ckks_apply
func go_ckks_apply(s *C.kiln_session, h *C.kiln_ckks_evaluator, op *C.const_char, x, y *C.kiln_ckks_value, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any {
		e := ckksOf(s, h)
		run := choose("op", text("op", op), map[string]func(x, y *ckks.Ciphertext) (*ckks.Ciphertext, error){"add": e.Add, "sub": e.Sub, "mul": e.Mul})
		return must(run(get[*ckks.Ciphertext]("x", x), get[*ckks.Ciphertext]("y", y)))
	})
}

//export go_ckks_apply_plain
func go_ckks_apply_plain(s *C.kiln_session, h *C.kiln_ckks_evaluator, op *C.const_char, xh *C.kiln_ckks_value, given *C.const_double, n C.size_t, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any {
		type step = func() (*ckks.Ciphertext, error)
		e, x, numbers := ckksOf(s, h), get[*ckks.Ciphertext]("x", xh), borrow[float64]("numbers", given, n)
		bySlot := func(run func(*ckks.Ciphertext, *ckks.Plaintext) (*ckks.Ciphertext, error)) step {
			return func() (*ckks.Ciphertext, error) {
				p := must(e.Encode(numbers))
				defer p.Close()
				return run(x, p)
			}
		}
		forAll := func(run func(*ckks.Ciphertext, complex128) (*ckks.Ciphertext, error)) step {
			return func() (*ckks.Ciphertext, error) {
				if len(numbers) != 1 {
					fail(C.KILN_ERR_SHAPE, "got %d numbers, want one", len(numbers))
				}
				return run(x, complex(numbers[0], 0))
			}
		}
		within := func(run func(*ckks.Ciphertext, float64, float64) (*ckks.Ciphertext, error)) step {
			return func() (*ckks.Ciphertext, error) {
				if len(numbers) != 2 {
					fail(C.KILN_ERR_SHAPE, "got %d numbers, want two", len(numbers))
				}
				return run(x, numbers[0], numbers[1])
			}
		}
		return must(choose("op", text("op", op), map[string]step{
			"inverse": within(e.Inverse), "sqrt": within(e.Sqrt), "sign": within(e.Sign),
			"add": bySlot(e.AddPlain), "sub": bySlot(e.SubPlain), "mul": bySlot(e.MulPlain), "add_scalar": forAll(e.AddScalar), "mul_scalar": forAll(e.MulScalar),
			"polynomial": func() (*ckks.Ciphertext, error) { return e.Polynomial(x, numbers) },
		})())
	})
}

//export go_ckks_compare
func go_ckks_compare(s *C.kiln_session, h *C.kiln_ckks_evaluator, op *C.const_char, x, y *C.kiln_ckks_value, gap, limit C.double, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any {
		type comparison = func(x, y *ckks.Ciphertext, gap, limit float64) (*ckks.Ciphertext, error)
		e := ckksOf(s, h)
		run := choose("op", text("op", op), map[string]comparison{"gt": e.Greater, "max": e.Max, "min": e.Min})
		return must(run(get[*ckks.Ciphertext]("x", x), get[*ckks.Ciphertext]("y", y), float64(gap), float64(limit)))
	})
}

//export go_ckks_bootstrap
func go_ckks_bootstrap(s *C.kiln_session, e *C.kiln_ckks_evaluator, x *C.kiln_ckks_value, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any { return must(ckksOf(s, e).Bootstrap(get[*ckks.Ciphertext]("x", x))) })
}

//export go_ckks_level
func go_ckks_level(x *C.kiln_ckks_value, out *C.size_t) C.kiln_status {
	return guard(func() { *result("level", out) = C.size_t(get[*ckks.Ciphertext]("x", x).Level()) })
}

//export go_ckks_rotate
func go_ckks_rotate(s *C.kiln_session, e *C.kiln_ckks_evaluator, x *C.kiln_ckks_value, steps C.int64_t, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any { return must(ckksOf(s, e).Rotate(get[*ckks.Ciphertext]("x", x), int(steps))) })
}

//export go_ckks_secret_encode
func go_ckks_secret_encode(h *C.kiln_ckks_secret, out **C.kiln_buffer) C.kiln_status {
	return encode[*ckks.SecretKey]("secret", h, out)
}

//export go_ckks_secret_decode
func go_ckks_secret_decode(keys *C.kiln_ckks_keys, data C.kiln_bytes, out **C.kiln_ckks_secret) C.kiln_status {
	return create(out, func() any { return must(ckks.ParseSecretKey(get[*ckks.Keys]("keys", keys), bytesOf("bytes", data))) })
}

//export go_ckks_keys_encode
func go_ckks_keys_encode(h *C.kiln_ckks_keys, out **C.kiln_buffer) C.kiln_status {
	return encode[*ckks.Keys]("keys", h, out)
}

//export go_ckks_keys_decode
func go_ckks_keys_decode(data C.kiln_bytes, out **C.kiln_ckks_keys) C.kiln_status {
	return create(out, func() any {
		keys := new(ckks.Keys)
		check(keys.UnmarshalBinary(bytesOf("bytes", data)))
		return keys
	})
}

//export go_ckks_value_encode
func go_ckks_value_encode(h *C.kiln_ckks_value, out **C.kiln_buffer) C.kiln_status {
	return encode[*ckks.Ciphertext]("x", h, out)
}

//export go_ckks_value_decode
func go_ckks_value_decode(s *C.kiln_session, e *C.kiln_ckks_evaluator, data C.kiln_bytes, out **C.kiln_ckks_value) C.kiln_status {
	return create(out, func() any { return must(ckksOf(s, e).ParseCiphertext(bytesOf("bytes", data))) })
}

//export go_ckks_secret_free
func go_ckks_secret_free(h *C.kiln_ckks_secret) C.kiln_status { return free[*ckks.SecretKey](h, nil) }

//export go_ckks_keys_free
func go_ckks_keys_free(h *C.kiln_ckks_keys) C.kiln_status { return free[*ckks.Keys](h, nil) }

//export go_ckks_evaluator_free
func go_ckks_evaluator_free(h *C.kiln_ckks_evaluator) C.kiln_status {
	return free(h, (*ckks.Evaluator).Close)
}

//export go_ckks_value_free
func go_ckks_value_free(h *C.kiln_ckks_value) C.kiln_status {
	return free(h, (*ckks.Ciphertext).Close)
}
