package main

// In these kernels n, a number of elements, is a multiple of the lanes.
const (
	unaryParams   = "dst, x []%s, n int"
	binaryParams  = "dst, x, y []%s, n int"
	copyParams    = "dst, src []%s, rows, n, dstStride, srcStride, ahead int"
	formulaParams = "dst, x []%s, constants []uint32, n int"
	scatterParams = "dst, sums, bias, residual []%s, order []int32, rows, n, flags int"
)

// mapVectors emits a loop that loads a vector of each input into registers 0
// and up, runs body, and stores register 0 to dst.
func mapVectors(m machine, inputs []string, body func()) {
	const n, dst, first gpr = 0, 1, 2
	m.arg(n, "n")
	m.arg(dst, "dst")
	for i, name := range inputs {
		m.arg(first+gpr(i), name)
	}
	countDown(m, "loop", n, m.lanes(), func() {
		for i := range inputs {
			m.load(vec(i), first+gpr(i), 0)
			m.addImm(first+gpr(i), vectorBytes(m))
		}
		body()
		m.store(dst, 0, 0)
		m.addImm(dst, vectorBytes(m))
	})
}

func addKernel(m machine) {
	mapVectors(m, []string{"x", "y"}, func() { m.fadd(0, 0, 1) })
}

func reluKernel(m machine) {
	m.zero(1)
	mapVectors(m, []string{"x"}, func() { m.fmax(0, 1, 0) })
}

// copyKernel emits a copy of rows × n elements, which prefetches as many from ahead bytes further on.
func copyKernel(m machine) {
	const dst, src, rows, dstStride, srcStride, ahead, to, from, later, n gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	for r, name := range []string{"dst", "src", "rows", "dstStride", "srcStride", "ahead"} {
		m.arg(gpr(r), name)
	}
	countDown(m, "row", rows, 1, func() {
		m.move(to, dst)
		m.move(from, src)
		m.move(later, src)
		m.add(later, ahead)
		m.arg(n, "n")
		countDown(m, "vector", n, m.lanes(), func() {
			m.load(0, from, 0)
			m.prefetch(later, 0)
			m.store(to, 0, 0)
			for _, r := range []gpr{to, from, later} {
				m.addImm(r, vectorBytes(m))
			}
		})
		m.add(dst, dstStride)
		m.add(src, srcStride)
	})
}

// formulaKernel emits a program of one operand.
func formulaKernel(p *program) {
	const table gpr = 5
	p.m.arg(table, "constants")
	p.loadConstants(table)
	mapVectors(p.m, []string{"x"}, func() { p.m.copy(0, p.emit(table)) })
}

// scatterKernel emits, for each i below rows, on rows of n elements:
//
//	v := sums[i]
//	if flags&addBias != 0 { v += bias }
//	if flags&accumulate != 0 { v += residual[order[i]] }
//	if flags&applyReLU != 0 { v = max(0, v) }
//	dst[order[i]] = v
func scatterKernel(m machine) { scatterRows(m, m.elementSize(), m.load, m.store) }

// scatterRows is scatterKernel for a dst and a residual whose elements have another size.
func scatterRows(m machine, size int, load func(dst vec, base gpr, disp int), store func(base gpr, disp int, src vec)) {
	const rows, order, sums, flags, stride, offset, dst, residual, bias, n, ahead gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	const v, other, zero vec = 0, 1, 2
	m.arg(rows, "rows")
	m.arg(order, "order")
	m.arg(sums, "sums")
	m.arg(flags, "flags")
	m.arg(stride, "n")
	for bytes := 1; bytes < size; bytes *= 2 {
		m.add(stride, stride)
	}
	m.zero(zero)
	addFrom := func(base gpr, size int, load func(vec, gpr, int)) {
		load(other, base, 0)
		m.fadd(v, v, other)
		m.addImm(base, size*m.lanes())
	}
	countDown(m, "row", rows, 1, func() {
		// Rows lie anywhere, so a later one is fetched while this one is written.
		m.loadIndex(offset, order, 0)
		m.move(ahead, offset)
		m.jumpBelow(rows, lookAhead+1, "nearEnd")
		m.loadIndex(ahead, order, 4*lookAhead)
		m.label("nearEnd")
		m.addImm(order, 4)
		m.mul(ahead, stride)
		m.mul(offset, stride)
		m.arg(dst, "dst")
		m.add(ahead, dst)
		m.add(dst, offset)
		m.arg(residual, "residual")
		m.add(residual, offset)
		m.arg(bias, "bias")
		m.arg(n, "n")
		countDown(m, "vector", n, m.lanes(), func() {
			m.prefetch(ahead, 0)
			m.addImm(ahead, size*m.lanes())
			m.load(v, sums, 0)
			ifBit(m, flags, bitBias, "biased", func() { addFrom(bias, m.elementSize(), m.load) })
			ifBit(m, flags, bitAccumulate, "accumulated", func() { addFrom(residual, size, load) })
			ifBit(m, flags, bitReLU, "activated", func() { m.fmax(v, zero, v) })
			store(dst, 0, v)
			m.addImm(sums, vectorBytes(m))
			m.addImm(dst, size*m.lanes())
		})
	})
}
