// Package tfhe computes on encrypted bits, small values and integers,
// with the scheme of Chillotti, Gama, Georgieva and Izabachène.
//
// A [SecretKey] encrypts and decrypts, and makes a [PublicKey], which only
// encrypts, and an [EvaluationKey], from which an [Evaluator] computes. Every
// result is bootstrapped, so circuits may be of any depth. Polynomial products
// are exact, so a result has the same bits on every back end.
//
// Keys and ciphertexts are plain values on the host that never change. Each knows
// its key set, and has a versioned and checksummed binary form.
//
// Do not reveal decryptions to whoever chose the computation. The code has had no
// audit. docs/fhe.md has the details.
package tfhe

import (
	"errors"

	"github.com/kiln/kiln/fhe/internal/sealed"
	"github.com/kiln/kiln/internal/fault"
)

// Errors wrap one of these causes, or one of package tensor's.
var (
	// ErrParameters reports unknown parameters, or [Gates] for anything but bits.
	ErrParameters = errors.New("wrong parameters")
	// ErrMismatch reports keys and ciphertexts of different key sets, or operands of different sizes or signs.
	ErrMismatch = errors.New("mismatch")
	// ErrRange reports a value that does not fit, or a sum that could be too large or too noisy to bootstrap.
	ErrRange = errors.New("out of range")
	// ErrFormat reports data that is truncated, altered, of a later version, or something else.
	ErrFormat = sealed.ErrFormat
)

func named(function string, err error) error { return fault.In("tfhe."+function, err) }
