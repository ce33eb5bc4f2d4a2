package field

import (
	"math/bits"
	"unsafe"

	"github.com/kiln/kiln/internal/mem"
)

// at returns what lies so many bytes after p.
func at[T, From any](p *From, bytes int) *T { return (*T)(unsafe.Add(unsafe.Pointer(p), bytes)) }

// laneWise returns the kernel that applies op to each lane.
func laneWise[E any](op func(z, x, y *E) *E) binaryKernel {
	return func(_, z, x, y *uint64, n, zStep, xStep, yStep int) {
		for i := range n {
			z, x, y := at[[Lanes]E](z, i*zStep), at[[Lanes]E](x, i*xStep), at[[Lanes]E](y, i*yStep)
			for lane := range z {
				op(&z[lane], &x[lane], &y[lane])
			}
		}
	}
}

// portableKernels returns kernels on blocks of eight of gnark-crypto's elements.
func portableKernels[E any, P Element[E]]() kernels {
	add, sub, double, square := P.Add, P.Sub, P.Double, P.Square
	// scale sets z to k·x, for k > 0.
	scale := func(z, x *E, k uint64) {
		*z = *x
		for bit := bits.Len64(k) - 2; bit >= 0; bit-- {
			if double(z, z); k>>bit&1 != 0 {
				add(z, z, x)
			}
		}
	}
	row := func(first, second *uint64, ref uint32, step int) *E {
		if ref&RefSecond != 0 {
			first = second
		}
		return at[E](first, int(ref>>RefShift)*step)
	}
	return kernels{
		add:    laneWise(func(z, x, y *E) *E { return add(z, x, y) }),
		sub:    laneWise(func(z, x, y *E) *E { return sub(z, x, y) }),
		mul:    laneWise(func(z, x, y *E) *E { return P(z).Mul(x, y) }),
		square: laneWise(func(z, x, _ *E) *E { return square(z, x) }),
		combine: func(_, z, x, y *uint64, n, zStep, xStep, yStep int, a, b uint64) {
			arena := NewArena()
			defer arena.Close()
			t := mem.Cast[E](arena.Words(2 * int(unsafe.Sizeof(*new(E))) / 8))
			for i := range n {
				z, x, y := at[[Lanes]E](z, i*zStep), at[[Lanes]E](x, i*xStep), at[[Lanes]E](y, i*yStep)
				for lane := range z {
					if scale(&t[0], &x[lane], a); b == 0 {
						z[lane] = t[0]
					} else {
						scale(&t[1], &y[lane], b)
						sub(&z[lane], &t[0], &t[1])
					}
				}
			}
		},
		zeros: func(_, x *uint64, lanes *uint8, n, xStep, lanesStep int) {
			for i := range n {
				x, mask := at[[Lanes]E](x, i*xStep), uint8(0)
				for lane := range x {
					if P(&x[lane]).IsZero() {
						mask |= 1 << lane
					}
				}
				*at[uint8](lanes, i*lanesStep) = mask
			}
		},
		choose: func(_, z, x *uint64, lanes *uint8, n, xStep, lanesStep, zStep int) {
			for i := range n {
				z, x := at[[Lanes]E](z, i*zStep), at[[Lanes]E](x, i*xStep)
				for mask := *at[uint8](lanes, i*lanesStep); mask != 0; mask &= mask - 1 {
					lane := bits.TrailingZeros8(mask)
					z[lane] = x[lane]
				}
			}
		},
		load: func(_, x, words *uint64, n, xStep, wordsStep, laneStep int) {
			for i := range n * Lanes {
				at[[Lanes]E](x, i/Lanes*xStep)[i%Lanes] = *at[E](words, i/Lanes*wordsStep+i%Lanes*laneStep)
			}
		},
		store: func(_, x, words *uint64, n, xStep, wordsStep, laneStep int) {
			for i := range n * Lanes {
				*at[E](words, i/Lanes*wordsStep+i%Lanes*laneStep) = at[[Lanes]E](x, i/Lanes*xStep)[i%Lanes]
			}
		},
		gather: func(_, x, first, second *uint64, refs *uint32, n, xStep, _, rowStep int, signs uint64) {
			for i, ref := range unsafe.Slice(refs, n*Lanes) {
				z := &at[[Lanes]E](x, i/Lanes*xStep)[i%Lanes]
				if *z = *row(first, second, ref, rowStep); uint64(ref)&signs != 0 {
					P(z).Neg(z)
				}
			}
		},
		scatter: func(_, x, first, second *uint64, refs *uint32, n, xStep, _, rowStep int) {
			for i, ref := range unsafe.Slice(refs, n*Lanes) {
				*row(first, second, ref, rowStep) = at[[Lanes]E](x, i/Lanes*xStep)[i%Lanes]
			}
		},
	}
}

// quadratic is a pointer to one of gnark-crypto's E2.
type quadratic[E any] interface {
	*E
	Mul(x, y *E) *E
	Square(x *E) *E
}

// portableQuadratic returns the products of an extension whose parts have so
// many words. A block keeps an element's parts apart, and an E2 together.
func portableQuadratic[E any, P quadratic[E]](words int) (mul, square binaryKernel) {
	kernel := func(operands int) binaryKernel {
		return func(_, z, x, y *uint64, n, zStep, xStep, yStep int) {
			arena := NewArena()
			defer arena.Close()
			t := arena.Words(4 * words)
			e := mem.Cast[E](t)
			for i := range n * Lanes {
				part := func(p *uint64, step, which int) []uint64 {
					return unsafe.Slice(at[uint64](p, i/Lanes*step+8*words*(which*Lanes+i%Lanes)), words)
				}
				copy(t, part(x, xStep, 0))
				if copy(t[words:], part(x, xStep, 1)); operands == 1 {
					P(&e[0]).Square(&e[0])
				} else {
					copy(t[2*words:], part(y, yStep, 0))
					copy(t[3*words:], part(y, yStep, 1))
					P(&e[0]).Mul(&e[0], &e[1])
				}
				copy(part(z, zStep, 0), t)
				copy(part(z, zStep, 1), t[words:])
			}
		}
	}
	return kernel(2), kernel(1)
}

// invertBlock inverts the first eight elements in words, using as many again for
// scratch, unless one of them is zero.
func invertBlock[E any, P Element[E]](words []uint64) bool {
	e := mem.Cast[E](words)
	x, products := e[:Lanes], e[Lanes:2*Lanes]
	products[0] = x[0]
	for i := 1; i < Lanes; i++ {
		P(&products[i]).Mul(&products[i-1], &x[i])
	}
	inverse := &products[Lanes-1]
	if P(inverse).IsZero() {
		return false
	}
	P(inverse).Inverse(inverse)
	for i := Lanes - 1; i > 0; i-- {
		P(&products[i-1]).Mul(&products[i-1], inverse)
		P(inverse).Mul(inverse, &x[i])
		x[i] = products[i-1]
	}
	x[0] = *inverse
	return true
}
