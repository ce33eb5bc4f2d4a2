package laz

import "math"

// Each function here is the inverse of its model's decoding. None changes last or next.

func (p *position) encodeXY(e *encoder, last, next []byte, kind, returns int) {
	context := flag(returns == 1)
	for axis := range 2 {
		history, step := &p.steps[axis][kind], int32(le.Uint32(next[4*axis:])-le.Uint32(last[4*axis:]))
		p.residuals[axis].encode(e, 32, context, step-history.window[2])
		history.add(step)
		context += min(p.residuals[0].width&^1, 20)
	}
}

func (p *position) encodeZ(e *encoder, next []byte, number, returns int) {
	last, context := p.predictZ(number, returns)
	z := int32(le.Uint32(next[8:]))
	p.residuals[2].encode(e, 32, context, z-*last)
	*last = z
}

// stepTo returns how far a time is from the series', and whether that fits 32 bits.
func (s *series) stepTo(time uint64) (step int32, near bool) {
	far := int64(time - s.time)
	return int32(far), far == int64(int32(far))
}

func (k *clock) encode(e *encoder, repeats int, time uint64) {
	s := &k.series[k.current]
	model, symbols, escapes := &k.running, 515+repeats, 511+repeats
	if s.stride == 0 {
		model, symbols, escapes = &k.idle, 5+repeats, 1+repeats
	}
	switch step, near := s.stepTo(time); {
	case !near:
	case step == 0 && repeats == 1:
		model.encode(e, symbols, 511*flag(s.stride != 0))
		return
	case s.stride == 0:
		model.encode(e, symbols, repeats)
		k.residual.encode(e, 32, 0, step)
		*s = series{time: time, stride: step}
		return
	default:
		multiple := int32(max(-10, min(math.Round(float64(step)/float64(s.stride)), 500)))
		model.encode(e, symbols, int(max(multiple, -multiple))+500*flag(multiple < 0))
		k.residual.encode(e, 32, stepContext(multiple), step-multiple*s.stride)
		s.advance(multiple, step)
		return
	}
	for ahead := 1; ahead < 4; ahead++ {
		if _, near := k.series[(k.current+ahead)%4].stepTo(time); near {
			model.encode(e, symbols, escapes+ahead)
			k.current = (k.current + ahead) % 4
			k.encode(e, repeats, time)
			return
		}
	}
	model.encode(e, symbols, escapes)
	k.residual.encode(e, 32, 8, int32(time>>32)-int32(s.time>>32))
	e.raw(32, uint32(time))
	k.newest = (k.newest + 1) % 4
	k.current, k.series[k.newest] = k.newest, series{time: time}
}

func (m *colorModel) encode(e *encoder, last, next []byte) {
	last, next = last[:6], next[:6]
	changed := 64 * flag(le.Uint16(next) != le.Uint16(next[2:]) || le.Uint16(next) != le.Uint16(next[4:]))
	for i := range 6 {
		changed |= flag(last[i] != next[i]) << i
	}
	m.changed.encode(e, 128, changed)
	move := func(i, expected int) int {
		if changed>>i&1 != 0 {
			m.bytes[i].encodeByte(e, next[i]-byte(min(max(int(last[i])+expected, 0), 255)))
		}
		return int(next[i]) - int(last[i])
	}
	for half, red := range [2]int{move(0, 0), move(1, 0)} {
		if changed&64 != 0 {
			move(4+half, (red+move(2+half, red))/2)
		}
	}
}

func (m *infraredModel) encode(e *encoder, last, next []byte) {
	m.changed.encode(e, 4, flag(last[0] != next[0])+2*flag(last[1] != next[1]))
	for i := range m.bytes {
		if last[i] != next[i] {
			m.bytes[i].encodeByte(e, next[i]-last[i])
		}
	}
}

func (m *waveModel) encode(e *encoder, last, next []byte) {
	m.index.encodeByte(e, next[0])
	offset, moves := le.Uint64(next[1:]), &m.moves[m.move]
	switch step := int64(offset - le.Uint64(last[1:])); {
	case step != int64(int32(step)):
		m.move = 3
		moves.encode(e, 4, m.move)
		e.raw(32, uint32(offset))
		e.raw(32, uint32(offset>>32))
	case step == 0, step == int64(le.Uint32(last[9:])):
		m.move = flag(step != 0)
		moves.encode(e, 4, m.move)
	default:
		m.move = 2
		moves.encode(e, 4, m.move)
		m.steps.encode(e, 32, 0, int32(step)-m.step)
		m.step = int32(step)
	}
	m.sizes.encode32(e, last[9:], next[9:], 0)
	m.location.encode32(e, last[13:], next[13:], 0)
	for axis := range 3 {
		m.direction.encode32(e, last[17+4*axis:], next[17+4*axis:], axis)
	}
}
