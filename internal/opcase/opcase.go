// Package opcase marks the cases of the ops outside package tensor.
package opcase

import "github.com/kiln/kiln/tensor"

// Timed makes c a case for timing.
func Timed(c tensor.Case) tensor.Case {
	c.Bench = true
	return c
}

// Smooth makes c a case at which the gradient is checked.
func Smooth(c tensor.Case) tensor.Case {
	c.Smooth = true
	return c
}

// Refused makes c a case that must fail with a cause.
func Refused(cause error, c tensor.Case) tensor.Case {
	c.Err = cause
	return c
}

// Named renames c, which changes its inputs.
func Named(name string, c tensor.Case) tensor.Case {
	c.Name = name
	return c
}
