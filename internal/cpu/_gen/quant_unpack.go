package main

// The general registers of the kernels that unpack.
const (
	qRow         gpr = 0 // and up to three more
	qStride      gpr = 4
	qStride3     gpr = 5
	qPanel       gpr = 6
	qActivations gpr = 7
	qScratch     gpr = 8
	qAhead       gpr = 9
	qOut         gpr = 12
	qWeights     gpr = 13
)

// Their vector registers. Those below qCode hold two pieces.
const qCode, qSpare, qSum, qTotal vec = 8, 9, 10, 11

// parkedVectors is the scratch space for parked pieces. The scales of a block follow.
const parkedVectors = 32

// unpacker reads a block of each lane's row, in pieces of 16 bytes that it transposes into four vectors of words.
type unpacker struct {
	quantMachine
	quantFormat
	held   [2]int      // the offsets of the pieces in registers
	parked map[int]int // the places in scratch of those that stay for longer
}

// transpose gives the four registers from dst on the words of a piece, of which it may skip those past the first n.
func (u *unpacker) transpose(dst vec, offset, n int) {
	a, b, c, d := dst, dst+1, dst+2, dst+3
	for i := range 4 {
		u.loadRows(dst+vec(i), i, offset)
	}
	u.interleave(qTemp, a, b, 32, false)
	if n > 2 {
		u.interleave(b, a, b, 32, true)
	}
	u.interleave(a, c, d, 32, false)
	if n > 2 {
		u.interleave(d, c, d, 32, true)
		u.interleave(c, b, d, 64, false)
		u.interleave(d, b, d, 64, true)
	}
	if n > 1 {
		u.interleave(b, qTemp, a, 64, true)
	}
	u.interleave(a, qTemp, a, 64, false)
}

// park transposes some pieces into scratch.
func (u *unpacker) park(offset, pieces int) {
	for i := range 4 * pieces {
		if i%4 == 0 {
			u.transpose(0, offset+4*i, 4)
		}
		u.parked[offset+4*i] = i * vectorBytes(u)
		u.store(qScratch, i*vectorBytes(u), vec(i%4))
	}
}

// word returns a register with a word of the piece at an offset. It may use spare.
func (u *unpacker) word(spare vec, piece, word int) vec {
	if place, ok := u.parked[piece+4*word]; ok {
		u.load(spare, qScratch, place)
		return spare
	}
	slot := piece / 16 % 2
	if u.values == 32 { // the other registers are the format's
		slot = 0
	}
	if u.held[slot] != piece {
		u.held[slot] = piece
		u.transpose(vec(4*slot), piece, 4)
	}
	return vec(4*slot + word)
}

// bits moves count bits of each byte from one place to another, and clears the rest.
func (u *unpacker) bits(dst, src vec, from, count, to int) {
	if from > to {
		u.shiftRight32(dst, src, from-to)
		src = dst
	} else if from < to {
		u.shiftLeft32(dst, src, to-from)
		src = dst
	}
	u.and(dst, src, u.splat(every[uint32]((1<<count-1)<<to*0x01010101)))
}

// byteOf copies a byte of each word to the bytes where a pattern has 0. Those where it has 0x80 are cleared.
func (u *unpacker) byteOf(dst, src vec, i int, pattern uint32) {
	u.shuffle(dst, src, u.splat(func(lane int) uint32 { return pattern | uint32(lane%4*4+i)*0x01010101 }))
}

// scalesAt is where a vector of a group goes, and the register that it is counted from.
type scalesAt func(group, vector int) (gpr, int)

// blocks emits the loop over a row's blocks, and hands each word of codes to use.
func (u *unpacker) blocks(at scalesAt, use func(group, word int, codes vec), next func()) {
	pointers, groups := u.pointAtRows(), u.values/32
	u.setImm(qAhead, u.lanes())
	u.mul(qAhead, qStride)
	u.add(qAhead, qWeights)
	u.move(qWeights, qAhead)
	advance := func(n int) {
		for i := range gpr(pointers) {
			u.addImm(qRow+i, n)
		}
	}
	if u.rowScale {
		u.transpose(4, 0, 1)
		advance(4)
	}
	u.arg(qCount, "blocks")
	countDown(u, "block", qCount, 1, func() {
		u.held, u.parked = [2]int{-1, -1}, map[int]int{}
		u.start(u, func(part, parts int, isMinimum bool, x vec) { // of so many parts in the block
			each := groups * u.parts / parts
			for p := part * each; p < (part+1)*each; p++ {
				vector := u.step(p % u.parts)
				if isMinimum {
					vector = u.minimum(p % u.parts)
				}
				base, disp := at(p/u.parts, vector)
				u.store(base, disp, x)
			}
		})
		u.favor()
		// The next rows follow these, and are fetched in order.
		lines, line := (u.lanes()*u.bytes+63)/64, 0
		for i := range groups * groupWords {
			for ; line*groups*groupWords <= i*lines && line < lines; line++ {
				u.prefetch(qAhead, 64*line)
			}
			use(i/groupWords, i%groupWords, u.codes(u, i/groupWords, i%groupWords))
		}
		advance(u.bytes)
		u.addImm(qAhead, u.lanes()*u.bytes)
		next()
	})
}

// quantUnpack fills a panel from a row for each lane.
func quantUnpack(m quantMachine, f quantFormat) {
	u := &unpacker{quantMachine: m, quantFormat: f}
	m.arg(qWeights, "w")
	m.arg(qStride, "rowBytes")
	m.arg(qPanel, "panel")
	m.arg(qScratch, "scratch")
	at := func(group, vector int) (gpr, int) { return qPanel, (group*f.vectors() + vector) * vectorBytes(m) }
	u.blocks(at, func(group, word int, codes vec) {
		base, disp := at(group, word)
		m.store(base, disp, codes)
	}, func() { m.addImm(qPanel, f.values/32*f.vectors()*vectorBytes(m)) })
}

// quantVector multiplies rows of weights, a vector of them at a time, by one row of activations.
func quantVector(m quantMachine, f quantFormat) {
	u, words, fresh := &unpacker{quantMachine: m, quantFormat: f}, groupWords/f.parts, false
	m.arg(qWeights, "w")
	m.arg(qStride, "rowBytes")
	m.arg(qScratch, "scratch")
	m.arg(qOut, "y")
	m.arg(qPanel, "panels")
	at := func(group, vector int) (gpr, int) {
		return qScratch, (parkedVectors + 4*group + vector - groupWords) * vectorBytes(m)
	}
	countDown(m, "panel", qPanel, 1, func() {
		m.arg(qActivations, "a")
		m.zero(qTotal)
		u.blocks(at, func(group, word int, codes vec) {
			part := word / words
			if word%words == 0 {
				fresh = f.startSum(m, qSum, qActivations, group*inputBytes, part)
			}
			if f.signed {
				m.magnitudes(qSpare, codes)
			}
			m.loadInput(0, qActivations, group*inputBytes, word)
			m.dot(qSum, codes, qSpare, f.signed, fresh)
			fresh = false
			if word%words < words-1 {
				return
			}
			m.finishSum(qSum, f.signed)
			f.loadScales(m, qActivations, group*inputBytes, part)
			base, disp := at(group, f.step(part))
			m.load(qCode, base, disp)
			if f.minima != 0 {
				base, disp = at(group, f.minimum(part))
				m.load(qSpare, base, disp)
			}
			f.accumulate(m, qTotal, qSum, qCode, qSpare)
		}, func() { m.addImm(qActivations, f.values/32*inputBytes) })
		m.store(qOut, 0, qTotal)
		m.addImm(qOut, vectorBytes(m))
	})
}
