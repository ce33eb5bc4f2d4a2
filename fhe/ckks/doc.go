// Package ckks computes on encrypted vectors of approximate numbers, with the
// scheme of Cheon, Kim, Kim and Song.
//
// Parameters, keys and the encoding are lattigo's, and ciphertexts convert both
// ways. The arithmetic is kiln's: ciphertexts stay on the session's device, and
// have the same bits on every back end.
//
// A decryption is approximate, and its error depends on the secret key, so it is
// rounded to the precision that it has. Do not reveal decryptions to whoever chose
// the computation. The code has had no audit. docs/fhe.md has the details.
package ckks

import (
	"errors"

	"github.com/kiln/kiln/fhe/internal/sealed"
)

// Errors wrap one of these causes, or one of package tensor's.
var (
	// ErrParameters reports parameters or keys of a kind that kiln does not take.
	ErrParameters = errors.New("unsupported parameters")
	// ErrInsecure reports parameters that are not known to give 128 bits of security.
	ErrInsecure = errors.New("insecure parameters")
	// ErrMismatch reports keys, plaintexts or ciphertexts that do not belong together.
	ErrMismatch = errors.New("different parameters or key sets")
	// ErrMissingKey reports a rotation, conjugation, product or bootstrap whose key was not given.
	ErrMissingKey = errors.New("missing key")
	// ErrLevel reports a ciphertext with too few primes left.
	ErrLevel = errors.New("no level left")
	// ErrScale reports scales that cannot be brought together without losing the values.
	ErrScale = errors.New("unusable scale")
	// ErrRange reports values that are too many, too large or not finite.
	ErrRange = errors.New("value out of range")
	// ErrOverflow reports a result that is, or may be, too large for the primes that it has left.
	ErrOverflow = errors.New("overflow")
	// ErrFormat reports data that is truncated, altered, of a later version, or something else.
	ErrFormat = sealed.ErrFormat
)
