package ckks

import "slices"

// NarrowBootstrap gives a small ring the bootstrap of the preset, with special primes enough for any number of levels.
func NarrowBootstrap(residual Parameters) (BootstrapParameters, error) {
	return narrowBootstrap(residual, slices.Repeat([]int{49}, 12))
}

// SignStages is the polynomials that Sign composes.
var SignStages = signStages
