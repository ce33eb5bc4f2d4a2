package ntt

var portableTorus = torusKernels{
	transformKernels: transformKernels[uint32]{
		forward: []pass[uint32]{copyAll[uint32], narrowForward2, narrowForward4},
		inverse: []pass[uint32]{copyAll[uint32], narrowInverse2, narrowInverse4},
	},
	product2: product, product4: product, round: round,
	words32: wordKernels[uint32]{1, digits[uint32], lift[uint32], addRows[uint32]},
	words64: wordKernels[uint64]{1, digits[uint64], lift[uint64], addRows[uint64]},
}

// narrowFactor is a [Factor] of 32 bits.
type narrowFactor struct{ w, quotient uint32 }

func narrowTwiddle(roots []uint32, i int) narrowFactor {
	return narrowFactor{roots[i], roots[len(roots)/2+i]}
}

func (f narrowFactor) times(x, p uint32) uint32 {
	return x*f.w - uint32(uint64(x)*uint64(f.quotient)>>32)*p
}

func (f narrowFactor) spread(x, y, p uint32) (sum, difference uint32) {
	y = f.times(y, p)
	return x + y, x - y
}

func (f narrowFactor) gather(x, y, p, bound uint32) (sum, difference uint32) {
	return below(x+y, bound), f.times(x+bound-y, p)
}

func biasOf(extra *Factor) uint32 {
	if extra == nil {
		return 0
	}
	return uint32(extra.W)
}

func narrowForward2(dst, src, roots []uint32, c *constants, groups, first, span int, extra *Factor) {
	for at, p, bias := 0, uint32(c.p), biasOf(extra); at < len(src); at, first = at+2*span, first+1 {
		w := narrowTwiddle(roots, groups+first&(groups-1))
		for i := at; i < at+span; i++ {
			dst[i], dst[i+span] = w.spread(src[i]+bias, src[i+span]+bias, p)
		}
	}
}

func narrowForward4(dst, src, roots []uint32, c *constants, groups, first, span int, extra *Factor) {
	for at, p, bias := 0, uint32(c.p), biasOf(extra); at < len(src); at, first = at+4*span, first+1 {
		k := groups + first&(groups-1)
		w := narrowTwiddle(roots, k)
		left := narrowTwiddle(roots, 2*k)
		right := narrowTwiddle(roots, 2*k+1)
		for i := at; i < at+span; i++ {
			x0, x2 := w.spread(src[i]+bias, src[i+2*span]+bias, p)
			x1, x3 := w.spread(src[i+span]+bias, src[i+3*span]+bias, p)
			dst[i], dst[i+span] = left.spread(x0, x1, p)
			dst[i+2*span], dst[i+3*span] = right.spread(x2, x3, p)
		}
	}
}

func narrowInverse2(dst, src, roots []uint32, c *constants, groups, first, span int, _ *Factor) {
	for at, p, bound := 0, uint32(c.p), uint32(c.bound); at < len(src); at, first = at+2*span, first+1 {
		w := narrowTwiddle(roots, groups+first&(groups-1))
		for i := at; i < at+span; i++ {
			dst[i], dst[i+span] = w.gather(src[i], src[i+span], p, bound)
		}
	}
}

func narrowInverse4(dst, src, roots []uint32, c *constants, groups, first, span int, _ *Factor) {
	for at, p, bound := 0, uint32(c.p), uint32(c.bound); at < len(src); at, first = at+4*span, first+1 {
		k := groups + first&(groups-1)
		w := narrowTwiddle(roots, k)
		left := narrowTwiddle(roots, 2*k)
		right := narrowTwiddle(roots, 2*k+1)
		for i := at; i < at+span; i++ {
			x0, x1 := left.gather(src[i], src[i+span], p, bound)
			x2, x3 := right.gather(src[i+2*span], src[i+3*span], p, bound)
			dst[i], dst[i+2*span] = w.gather(x0, x2, p, bound)
			dst[i+span], dst[i+3*span] = w.gather(x1, x3, p, bound)
		}
	}
}

// product leaves each sum over 2^32, below (rows+1)·p.
func product(dst, digits, key, _ []uint32, n, rows int, c *constants) {
	columns := len(dst) / n
	for at := 0; at < n; at += KeyRun {
		for j := range columns {
			var sums [KeyRun]uint64
			for r := range rows {
				d := (*[KeyRun]uint32)(digits[r*n+at:])
				k := (*[KeyRun]uint32)(key[at*rows*columns+(r*columns+j)*KeyRun:])
				for i := range sums {
					sums[i] += uint64(d[i]) * uint64(k[i])
				}
			}
			out := (*[KeyRun]uint32)(dst[j*n+at:])
			for i := range sums {
				out[i] = uint32((sums[i] + uint64(uint32(sums[i]*c.montgomery))*c.p) >> 32)
			}
		}
	}
}

func digits[W Word](dst []uint32, acc []W, n, from, levels, baseBits int, offset uint64) {
	for i, own := range acc[:n] {
		rotated := acc[(from+i)&(n-1)]
		if (from+i)&n != 0 {
			rotated = -rotated
		}
		top := uint32((rotated - own + W(offset)) >> (Width[W]() - 32))
		for j := range levels {
			dst[j*n+i] = top >> uint(32-baseBits)
			top <<= uint(baseBits)
		}
	}
}

func lift[W Word](acc []W, residues []uint32, stride int, crt []Factor, wrap *Factor) {
	for i, sum := range acc {
		fraction := uint32(1 << 23)
		for j, f := range crt {
			y := residues[j*stride+i]
			sum += W(y) * W(f.W)
			fraction += y >> 16 * uint32(f.Quotient)
		}
		acc[i] = sum + W(fraction>>24)*W(wrap.W)
	}
}

func round(acc, residues []uint32, stride int, crt []Factor) {
	for i, sum := range acc {
		for j, f := range crt {
			p := uint32(f.Quotient)
			sum += below(below(residues[j*stride+i], 2*p), p) * uint32(f.W)
		}
		acc[i] = sum + 1
	}
}

func addRows[W Word](dst, rows, weights []W, stride int) {
	for ; len(weights) >= 4; weights, rows = weights[4:], rows[min(len(rows), 4*stride):] {
		w0, w1, w2, w3 := weights[0], weights[1], weights[2], weights[3]
		r0, r1, r2, r3 := rows[:len(dst)], rows[stride:][:len(dst)], rows[2*stride:][:len(dst)], rows[3*stride:][:len(dst)]
		for i := range dst {
			dst[i] += w0*r0[i] + w1*r1[i] + w2*r2[i] + w3*r3[i]
		}
	}
	for r, w := range weights {
		for i, x := range rows[r*stride:][:len(dst)] {
			dst[i] += w * x
		}
	}
}
