package cpu

// bfloatKernels is filled by the generated files.
var bfloatKernels = map[Tier]bfloatPair{}

type bfloatPair struct{ widen, narrow bfloatKernel }

type bfloatKernel struct {
	run       func(dst, a, b, c *byte, constants []uint32, n int)
	constants []uint32
}

// convert does the whole vectors of n elements, and returns how many those are.
func (k bfloatKernel) convert(dst, src []byte, n int) int {
	if n &^= maxLanes - 1; k.run == nil || n == 0 {
		return 0
	}
	k.run(&dst[0], &src[0], nil, nil, k.constants, n)
	return n
}
