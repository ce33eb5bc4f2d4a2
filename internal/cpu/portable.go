package cpu

import "unsafe"

// The portable kernels treat four scalars as a vector. Their products are
// converted explicitly, which stops the compiler from fusing some and not others.
const portableLanes = 4

func portableKernels[T Float]() *Kernels[T] {
	return &Kernels[T]{
		Lanes: portableLanes,
		tiles: []tileSet[T]{{
			height: 2, dense: portableDense[T](2), short: []denseFunc[T]{portableDense[T](1)}, gather: portableGather[T],
		}},
		add: func(dst, x, y []T, n int) {
			x, y = x[:n], y[:n]
			for i := range dst[:n] {
				dst[i] = x[i] + y[i]
			}
		},
		relu: func(dst, x []T, n int) {
			for i, v := range x[:n] {
				dst[i] = max(0, v)
			}
		},
	}
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// portableTile multiplies two rows by a panel one vector wide.
func portableTile[T Float](a0, a1, b []T, bStride int) [2][portableLanes]T {
	var s0, s1, s2, s3, t0, t1, t2, t3 T
	a1 = a1[:len(a0)]
	at := 0
	for p, x := range a0 {
		y, w := a1[p], b[at:at+portableLanes:at+portableLanes]
		s0, t0 = s0+T(x*w[0]), t0+T(y*w[0])
		s1, t1 = s1+T(x*w[1]), t1+T(y*w[1])
		s2, t2 = s2+T(x*w[2]), t2+T(y*w[2])
		s3, t3 = s3+T(x*w[3]), t3+T(y*w[3])
		at += bStride
	}
	return [2][portableLanes]T{{s0, s1, s2, s3}, {t0, t1, t2, t3}}
}

func portableDense[T Float](height int) denseFunc[T] {
	return func(c, a, b, bias []T, strips, k, cStride, aStride, bStride, flags int) {
		size := sizeOf[T]()
		cStride, aStride, bStride = cStride/size, aStride/size, bStride/size
		for row := 0; row < strips*height; row += height {
			sums := portableTile(a[row*aStride:][:k], a[(row+height-1)*aStride:], b, bStride)
			for r := range height {
				out := c[(row+r)*cStride:][:portableLanes]
				for j, v := range sums[r] {
					if flags&accumulate != 0 {
						v += out[j]
					}
					if flags&addBias != 0 {
						v += bias[j]
					}
					if flags&applyReLU != 0 {
						v = max(0, v)
					}
					out[j] = v
				}
			}
		}
	}
}

func portableGather[T Float](c, a, b []T, from, to []int32, strips, k, cStride, aStride, bStride int) {
	size := sizeOf[T]()
	cStride, aStride, bStride = cStride/size, aStride/size, bStride/size
	for i := 0; i < 2*strips; i += 2 {
		for r, sums := range portableTile(a[int(from[i])*aStride:][:k], a[int(from[i+1])*aStride:], b, bStride) {
			out := c[int(to[i+r])*cStride:][:portableLanes]
			for j, v := range sums {
				out[j] += v
			}
		}
	}
}
