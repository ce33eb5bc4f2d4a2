// Package fhe computes on encrypted data. It holds the polynomial arithmetic
// that homomorphic schemes are made of, and leads to two of them: package [ckks]
// for vectors of approximate numbers, and package [tfhe] for bits and integers.
//
// All of it is exact integer arithmetic, so the same keys and ciphertexts give
// the same bits on every back end. The code has had no audit; docs/limits.md has the
// threat model.
package fhe

import (
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/tensor"
)

// FHE runs this package's ops on a session. It is as cheap as a pointer, and safe
// for concurrent use.
type FHE struct{ s *tensor.Session }

// New returns the ops on s. Their results belong to the scope of s, and they stop
// with its context.
func New(s *tensor.Session) *FHE { return &FHE{s} }

// CKKS returns an evaluator for a key set. See [ckks.NewEvaluator].
func (f *FHE) CKKS(keys *ckks.Keys) (*ckks.Evaluator, error) { return ckks.NewEvaluator(f.s, keys) }

// TFHE returns an evaluator for a key set. See [tfhe.NewEvaluator].
func (f *FHE) TFHE(key *tfhe.EvaluationKey) (*tfhe.Evaluator, error) {
	return tfhe.NewEvaluator(f.s, key)
}

// TFHEBootstrap looks each digit of x up in a table, as one batch of programmable
// bootstraps with e's key. There is one table for all, or one for each. See
// [tfhe.Evaluator.Bootstrap].
func (f *FHE) TFHEBootstrap(e *tfhe.Evaluator, x *tfhe.Digits, tables ...tfhe.Table) (*tfhe.Digits, error) {
	return e.In(f.s).Bootstrap(x, tables...)
}
