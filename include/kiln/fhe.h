/* kiln: NTT, TFHE and CKKS. accel.h has the rules of every call.
 *
 * None of this has been audited. Do not reveal decryptions to whoever chose the computation. */
#ifndef KILN_FHE_H
#define KILN_FHE_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The count greatest primes of so many bits that suit polynomials of size n. */
kiln_status kiln_ntt_primes(size_t n, size_t bits, uint64_t *primes, size_t count);

/* The negacyclic transform of uint64 [..., count, n], with a limb for each modulus; or its inverse. */
kiln_status kiln_ntt(kiln_session *session, kiln_tensor *x, const uint64_t *moduli, size_t count, int32_t inverse, kiln_tensor **result);

/* a times b modulo X^n + 1, for coefficients of that shape. */
kiln_status kiln_polymul(kiln_session *session, kiln_tensor *a, kiln_tensor *b, const uint64_t *moduli, size_t count, kiln_tensor **product);

/* A secret, public or evaluation key; and an encrypted list of integers or of bits, or plain integers. */
typedef struct kiln_tfhe_key kiln_tfhe_key;
typedef struct kiln_tfhe_value kiln_tfhe_value;
typedef struct kiln_tfhe_evaluator kiln_tfhe_evaluator;

/* A new secret key. parameters is integers, or gates, which is faster but only for bits. */
kiln_status kiln_tfhe_generate(const char *parameters, kiln_tfhe_key **secret);

/* kind is public, for a key that only encrypts, or evaluation, for one that only computes.
 * Keys are made on the host, and belong to no session: this one serves to cancel the call. */
kiln_status kiln_tfhe_derive(kiln_session *session, kiln_tfhe_key *secret, const char *kind, kiln_tfhe_key **key);

/* key is secret or public. An integer has 4 to 64 bits, and a bit is a byte that is 0 or 1. */
kiln_status kiln_tfhe_encrypt_uint(kiln_tfhe_key *key, uint64_t value, size_t bits, kiln_tfhe_value **result);
kiln_status kiln_tfhe_encrypt_bits(kiln_tfhe_key *key, const uint8_t *bits, size_t count, kiln_tfhe_value **result);
kiln_status kiln_tfhe_decrypt_uint(kiln_tfhe_key *secret, kiln_tfhe_value *x, uint64_t *value);
kiln_status kiln_tfhe_decrypt_bits(kiln_tfhe_key *secret, kiln_tfhe_value *x, kiln_buffer **bits);

/* An operand that is not encrypted. Here and below, if is_signed is not 0 the values are int64_t. */
kiln_status kiln_tfhe_plain(const uint64_t *values, size_t count, int32_t is_signed, kiln_tfhe_value **result);

/* Encrypts a result of kiln_tfhe_plain, whose values must fit the size and sign. */
kiln_status kiln_tfhe_encrypt_integers(kiln_tfhe_key *key, kiln_tfhe_value *plain, size_t bits, int32_t is_signed, kiln_tfhe_value **result);
kiln_status kiln_tfhe_decrypt_integers(kiln_tfhe_key *secret, kiln_tfhe_value *x, kiln_buffer **values);
kiln_status kiln_tfhe_describe(kiln_tfhe_value *integers, size_t *count, size_t *bits, int32_t *is_signed);

/* The evaluation key may be freed afterwards. */
kiln_status kiln_tfhe_evaluator_create(kiln_session *session, kiln_tfhe_key *evaluation, kiln_tfhe_evaluator **evaluator);

/* On integers, op is add, sub, mul, div, rem, neg, abs, lt, le, gt, ge, eq, ne, min, max, and, or, xor, not, shl, shr, rotl,
 * rotr, or select (of three: if, then, else). Lists work place by place, and one integer serves every place.
 * On bits it is and, nand, or, nor, xor, xnor, not, or select. session is the evaluator's, or derived from it. */
kiln_status kiln_tfhe_apply(kiln_session *session, kiln_tfhe_evaluator *evaluator, const char *op,
                            kiln_tfhe_value *const *operands, size_t count, kiln_tfhe_value **result);

/* x in another size and sign. If x is bits, each run of so many gives an integer, from the least significant. */
kiln_status kiln_tfhe_cast(kiln_session *session, kiln_tfhe_evaluator *evaluator, kiln_tfhe_value *x, size_t bits, int32_t is_signed,
                           kiln_tfhe_value **result);
kiln_status kiln_tfhe_to_bits(kiln_session *session, kiln_tfhe_evaluator *evaluator, kiln_tfhe_value *x, kiln_tfhe_value **result);

/* The bytes are those of the command's files. kind is secret, public or evaluation; or uint, for any integers, or bits. */
kiln_status kiln_tfhe_key_encode(kiln_tfhe_key *key, kiln_buffer **bytes);
kiln_status kiln_tfhe_key_decode(const char *kind, kiln_bytes bytes, kiln_tfhe_key **key);
kiln_status kiln_tfhe_value_encode(kiln_tfhe_value *x, kiln_buffer **bytes);
kiln_status kiln_tfhe_value_decode(const char *kind, kiln_bytes bytes, kiln_tfhe_value **x);

kiln_status kiln_tfhe_key_free(kiln_tfhe_key *key);
kiln_status kiln_tfhe_value_free(kiln_tfhe_value *x);
kiln_status kiln_tfhe_evaluator_free(kiln_tfhe_evaluator *evaluator);

/* The secret of a key set, its public part, that part on a device, and an encrypted vector there. */
typedef struct kiln_ckks_secret kiln_ckks_secret;
typedef struct kiln_ckks_keys kiln_ckks_keys;
typedef struct kiln_ckks_evaluator kiln_ckks_evaluator;
typedef struct kiln_ckks_value kiln_ckks_value;

/* preset is depth3, with 4,096 slots; depth5 or depth7, with 8,192; depth9, depth13 or depth17, with 16,384; or
 * bootstrap10, with 32,768 and 4 GB of keys that bootstrap. The keys serve these rotations.
 * The session serves only to cancel the call. */
kiln_status kiln_ckks_generate(kiln_session *session, const char *preset, const int64_t *rotations, size_t count,
                               kiln_ckks_secret **secret, kiln_ckks_keys **keys);

/* The same keys, under which an evaluator encrypts even if they are not known to give 128 bits of security. */
kiln_status kiln_ckks_keys_allow_insecure(kiln_ckks_keys *keys, kiln_ckks_keys **allowed);

kiln_status kiln_ckks_evaluator_create(kiln_session *session, kiln_ckks_keys *keys, kiln_ckks_evaluator **evaluator);

/* The slots after the values hold 0. Here and below, session is the evaluator's, or derived from it. */
kiln_status kiln_ckks_encrypt(kiln_session *session, kiln_ckks_evaluator *evaluator, const double *values, size_t count, kiln_ckks_value **result);

/* A double for every slot, rounded to the precision that it has. A result that may have overflowed its
 * level gives KILN_ERR_ARGUMENT, here and in kiln_ckks_value_encode. */
kiln_status kiln_ckks_decrypt(kiln_ckks_secret *secret, kiln_ckks_value *x, kiln_buffer **values);

/* The same with no rounding and no such check. Whoever sees both x and these values can work out the key. */
kiln_status kiln_ckks_decrypt_with_noise(kiln_ckks_secret *secret, kiln_ckks_value *x, kiln_buffer **values);

/* x, with your word that no value in it has a magnitude above limit. A decoded ciphertext needs that if a
 * result of it is to use the last level. */
kiln_status kiln_ckks_assume_bound(kiln_session *session, kiln_ckks_evaluator *evaluator, kiln_ckks_value *x, double limit, kiln_ckks_value **result);

/* op is add, sub or mul, slot by slot. A product is relinearised and rescaled. */
kiln_status kiln_ckks_apply(kiln_session *session, kiln_ckks_evaluator *evaluator, const char *op,
                            kiln_ckks_value *x, kiln_ckks_value *y, kiln_ckks_value **result);

/* op is add, sub or mul, with a number for each of the first slots; add_scalar or mul_scalar, with one
 * number for all; polynomial, with its coefficients from the constant up; inverse or sqrt, with the least and the
 * greatest value; or sign, with the least and the greatest magnitude. */
kiln_status kiln_ckks_apply_plain(kiln_session *session, kiln_ckks_evaluator *evaluator, const char *op,
                                  kiln_ckks_value *x, const double *numbers, size_t count, kiln_ckks_value **result);

/* op is gt, which gives 1 or 0, max or min. It holds where x and y differ by gap to limit. No two may differ by more. */
kiln_status kiln_ckks_compare(kiln_session *session, kiln_ckks_evaluator *evaluator, const char *op,
                              kiln_ckks_value *x, kiln_ckks_value *y, double gap, double limit, kiln_ckks_value **result);

/* x at the top level. The keys must bootstrap, and the slots' mean magnitude must be known to be at most 2. */
kiln_status kiln_ckks_bootstrap(kiln_session *session, kiln_ckks_evaluator *evaluator, kiln_ckks_value *x, kiln_ckks_value **result);

/* How many more products x can take. */
kiln_status kiln_ckks_level(kiln_ckks_value *x, size_t *level);

/* Moves slot i + steps to slot i. */
kiln_status kiln_ckks_rotate(kiln_session *session, kiln_ckks_evaluator *evaluator, kiln_ckks_value *x, int64_t steps, kiln_ckks_value **result);

/* Stored forms. A secret key needs the keys of its set, and a ciphertext an evaluator of them. */
kiln_status kiln_ckks_secret_encode(kiln_ckks_secret *secret, kiln_buffer **bytes);
kiln_status kiln_ckks_secret_decode(kiln_ckks_keys *keys, kiln_bytes bytes, kiln_ckks_secret **secret);
kiln_status kiln_ckks_keys_encode(kiln_ckks_keys *keys, kiln_buffer **bytes);
kiln_status kiln_ckks_keys_decode(kiln_bytes bytes, kiln_ckks_keys **keys);
kiln_status kiln_ckks_value_encode(kiln_ckks_value *x, kiln_buffer **bytes);
kiln_status kiln_ckks_value_decode(kiln_session *session, kiln_ckks_evaluator *evaluator, kiln_bytes bytes, kiln_ckks_value **x);

kiln_status kiln_ckks_secret_free(kiln_ckks_secret *secret);
kiln_status kiln_ckks_keys_free(kiln_ckks_keys *keys);
kiln_status kiln_ckks_evaluator_free(kiln_ckks_evaluator *evaluator);
kiln_status kiln_ckks_value_free(kiln_ckks_value *x);

#ifdef __cplusplus
}
#endif

#endif
