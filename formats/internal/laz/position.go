package laz

// median follows the middle of a series through a sorted window of five. A new
// value evicts the largest, or the smallest, and the side changes after a value
// that falls on the side being evicted.
type median struct {
	window   [5]int32
	evictLow int // 0 or 1
}

func (m *median) add(v int32) {
	w, low := &m.window, m.evictLow&1
	m.evictLow = flag(int64(v) >= int64(w[2])+int64(low))
	a, b, c, d := w[low], w[low+1], w[low+2], w[low+3]
	w[0], w[1], w[2], w[3], w[4] = min(a, v), max(a, min(b, v)), max(b, min(c, v)), max(c, min(d, v)), max(d, v)
}

// position decodes the first 12 bytes of a record. The steps in x and y are
// predicted from earlier steps of the same kind of return, and z from the last
// return as far from the end of its pulse.
type position struct {
	residuals [3]residualModel
	steps     [2][16]median
	heights   [8]int32
}

func (p *position) decodeXY(c *coder, record []byte, kind, returns int) {
	context := flag(returns == 1)
	for axis := range 2 {
		history := &p.steps[axis][kind]
		step := history.window[2] + p.residuals[axis].decode(c, 32, context)
		history.add(step)
		le.PutUint32(record[4*axis:], le.Uint32(record[4*axis:])+uint32(step))
		context += min(p.residuals[0].width&^1, 20)
	}
}

func (p *position) predictZ(number, returns int) (last *int32, context int) {
	width := (p.residuals[0].width + p.residuals[1].width) / 2
	return &p.heights[min(max(returns-number, number-returns), 7)], flag(returns == 1) + min(width&^1, 18)
}

func (p *position) decodeZ(c *coder, record []byte, number, returns int) {
	z, context := p.predictZ(number, returns)
	*z += p.residuals[2].decode(c, 32, context)
	le.PutUint32(record[8:], uint32(*z))
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// digit returns the value of a lower-case hexadecimal digit.
func digit(c byte) int { return int(c&0xf) + 9*int(c>>6) }
