package main

// These are ntt_torus.go's kernels for NEON.

// product takes a run of two columns at a time, in 16 sums of two lanes.
func (m *neon) product(columns int) {
	const dst, digits, key, ahead, stride, left, rows, row, next, out gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	const firstDigit, word, factor, prime, montgomery vec = 16, 20, 21, 22, 23
	const runBytes = 4 * nttKeyRun
	m.arg(out, "c")
	m.broadcast(prime, out, 8*modPrime)
	m.broadcast(montgomery, out, 8*modMontgomery)
	m.loadArgs("dst", "digits", "key", "ahead", "n", "n")
	m.emit("LSL $2, R%d", stride)
	m.repeat("run", left, nttKeyRun, func() {
		m.emit("PRFM (R%d), PLDL2KEEP", ahead)
		m.move(out, dst)
		for first := 0; first < columns; first += 2 {
			for sum := range vec(16) {
				m.zero(sum)
			}
			m.move(row, digits)
			m.move(next, key)
			m.arg(rows, "rows")
			m.repeat([]string{"row", "rowAgain"}[first/2], rows, 1, func() {
				m.emit("VLD1 (R%d), [V16.S4, V17.S4, V18.S4, V19.S4]", row)
				for i := range vec(8) {
					m.load(word, next, first*runBytes+16*int(i))
					m.op("UMLAL", 2*i, word, firstDigit+i%4)
					m.op("UMLAL2", 2*i+1, word, firstDigit+i%4)
				}
				m.add(row, stride)
				m.addImm(next, columns*runBytes)
			})
			for i := range vec(8) {
				m.op("UZP1.4S", factor, 2*i, 2*i+1)
				m.op("MUL.4S", factor, factor, montgomery)
				m.op("UMLAL", 2*i, factor, prime)
				m.op("UMLAL2", 2*i+1, factor, prime)
				m.op("UZP2.4S", word, 2*i, 2*i+1)
				if m.store(out, 16*int(i%4), word); i%4 == 3 {
					m.add(out, stride)
				}
			}
		}
		m.move(key, next)
		for _, r := range []gpr{dst, digits, ahead} {
			m.addImm(r, runBytes)
		}
	})
}

func (m *neon) digits(size int) {
	const dst, acc, n, from, own, left, index, levels, row gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8
	const offset, up, down, negate, temp vec = 2, 3, 4, 5, 6
	add, sub, arrangement := "ADD.4S", "SUB.4S", "S4"
	if size == 8 {
		add, sub, arrangement = "ADD.2D", "SUB.2D", "D2"
	}
	m.loadArgs("dst", "acc", "n", "from", "acc", "n")
	m.arg(index, "offset")
	m.emit("VDUP R%d, V%d.%s", index, offset, arrangement)
	m.arg(index, "baseBits")
	m.spread(up, index)
	m.addImm(index, -32) // a shift by less than 0 is to the right
	m.spread(down, index)
	m.repeat("vector", left, 4, func() {
		m.emit("TST R%d, R%d", n, from)
		m.emit("CSETM NE, R%d", index)
		m.spread(negate, index)
		m.emit("SUB $1, R%d, R%d", n, index)
		m.emit("AND R%d, R%d", from, index)
		m.emit("ADD R%d<<%d, R%d, R%[1]d", index, size/4+1, acc)
		for x := range vec(size / 4) {
			m.load(x, index, 16*int(x))
			m.op("EOR", x, x, negate)
			m.op(sub, x, x, negate)
			m.load(temp, own, 16*int(x))
			m.op(sub, x, x, temp)
			m.op(add, x, x, offset)
		}
		if size == 8 {
			m.op("UZP2.4S", 0, 0, 1)
		}
		m.move(row, dst)
		m.arg(levels, "levels")
		m.repeat("level", levels, 1, func() {
			m.op("USHL.4S", temp, 0, down)
			m.store(row, 0, temp)
			m.op("USHL.4S", 0, 0, up)
			m.emit("ADD R%d<<2, R%d", n, row)
		})
		m.addImm(from, 4)
		m.addImm(own, 4*size)
		m.addImm(dst, 16)
	})
}

// lift takes 16 words at a time. With 64 bits, the products by a factor's high half are summed apart.
func (m *neon) lift(size int) {
	const acc, residues, stride, wrap, left, row, entry, primes gpr = 0, 1, 2, 3, 4, 5, 6, 7
	const uppers, fractions, y, low, high, reciprocal, half vec = 8, 12, 16, 17, 18, 19, 20
	m.loadArgs("acc", "residues", "stride", "wrap")
	m.length(left, "acc")
	m.setImm(row, 1<<23)
	m.spread(half, row)
	addProducts := func(factor gpr, loadY func(i vec)) {
		m.broadcast(low, factor, 0)
		m.broadcast(high, factor, 4)
		for i := range vec(4) {
			if loadY(i); size == 4 {
				m.op("MLA.4S", i, y, low)
				continue
			}
			m.op("UMLAL", 2*i, y, low)
			m.op("UMLAL2", 2*i+1, y, low)
			m.op("MLA.4S", uppers+i, y, high)
		}
	}
	shifted := func(dst, src vec, n int) { m.emit("VUSHR $%d, %s, %s", n, m.v(src), m.v(dst)) }
	m.repeat("vectors", left, 16, func() {
		for i := range vec(size) {
			m.load(i, acc, 16*int(i))
		}
		for i := range vec(4) {
			m.copy(fractions+i, half)
			m.zero(uppers + i)
		}
		m.move(row, residues)
		m.arg(entry, "crt")
		m.length(primes, "crt")
		m.repeat("prime", primes, 1, func() {
			m.broadcast(reciprocal, entry, 8)
			addProducts(entry, func(i vec) {
				m.load(y, row, 16*int(i))
				shifted(half+1, y, 16)
				m.op("MLA.4S", fractions+i, half+1, reciprocal)
			})
			m.emit("ADD R%d<<2, R%d", stride, row)
			m.addImm(entry, 16)
		})
		addProducts(wrap, func(i vec) { shifted(y, fractions+i, 24) })
		for i := range vec(size) {
			if size == 8 {
				m.op([]string{"SHLL", "SHLL2"}[i%2], y, uppers+i/2, 0)
				m.op("ADD.2D", i, i, y)
			}
			m.store(acc, 16*int(i), i)
		}
		m.addImm(acc, 16*size)
		m.addImm(residues, 64)
	})
}

func (m *neon) round() {
	const acc, residues, stride, crt, left, row gpr = 0, 1, 2, 3, 4, 5
	const sum, y, less, one, factors, primes, doubles vec = 0, 1, 2, 3, 4, 6, 8
	m.loadArgs("acc", "residues", "stride", "crt")
	m.length(left, "acc")
	m.setImm(row, 1)
	m.spread(one, row)
	for j := range vec(2) {
		m.broadcast(factors+j, crt, 16*int(j))
		m.broadcast(primes+j, crt, 16*int(j)+8)
		m.op("ADD.4S", doubles+j, primes+j, primes+j)
	}
	m.repeat("vector", left, 4, func() {
		m.load(sum, acc, 0)
		m.op("ADD.4S", sum, sum, one)
		m.move(row, residues)
		for j := range vec(2) {
			m.load(y, row, 0)
			for _, limit := range []vec{doubles + j, primes + j} {
				m.op("SUB.4S", less, y, limit)
				m.op("UMIN.4S", y, y, less)
			}
			m.op("MLA.4S", sum, y, factors+j)
			m.emit("ADD R%d<<2, R%d", stride, row)
		}
		m.store(acc, 0, sum)
		m.addImm(acc, 16)
		m.addImm(residues, 16)
	})
}

// addRows takes 16 words of 32 bits at a time.
func (m *neon) addRows() {
	const dst, rows, stride, left, row, weight, count gpr = 0, 1, 2, 3, 4, 5, 6
	const sums, words = "[V0.S4, V1.S4, V2.S4, V3.S4]", "[V4.S4, V5.S4, V6.S4, V7.S4]"
	m.loadArgs("dst", "rows", "stride")
	m.length(left, "dst")
	countDown(m, "vectors", left, 16, func() {
		m.emit("VLD1 (R%d), %s", dst, sums)
		m.move(row, rows)
		m.arg(weight, "weights")
		m.length(count, "weights")
		m.repeat("row", count, 1, func() {
			m.broadcastStep(8, weight, 0)
			m.emit("VLD1 (R%d), %s", row, words)
			for i := range vec(4) {
				m.op("MLA.4S", i, 4+i, 8)
			}
			m.emit("ADD R%d<<2, R%d", stride, row)
		})
		m.emit("VST1.P %s, 64(R%d)", sums, dst)
		m.addImm(rows, 64)
	})
}
