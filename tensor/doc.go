// Package tensor is kiln's core: sessions, tensors, the registry of ops, and
// the dense ops.
//
// A [Session] runs ops on one back end. An op returns a [Tensor] that carries
// the first error of the chain that made it, so model code needs no checks
// until it reads a result:
//
//	values, err := s.ReLU(s.MatMul(a, b)).Float32s()
//
// Everything that computes is an [Op]. Programs add their own with [Register],
// and [Session.Verify] checks any op against its reference.
//
// # The same answer
//
// Integer results have the same bits on every back end. Floats have the same
// bits on every run and thread count of one back end and machine, and elsewhere
// are within the op's bound of a float64 reference.
package tensor
