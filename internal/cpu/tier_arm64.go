//go:build !purego

package cpu

// NEON is part of every arm64 CPU.
func vectorTiers() []*tier { return []*tier{{name: NEON, f32: &neonF32, f64: &neonF64}} }
