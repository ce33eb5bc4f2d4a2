package laz

// clock decodes GPS times, as the integers that share their bits. It follows
// four interleaved series, each of which tends to advance by its own stride.
type clock struct {
	series          [4]series
	current, newest int
	idle, running   symbolModel // for a series without a stride, and with one
	residual        residualModel
}

// decode returns the next time. repeats is 1 where the alphabets have a symbol
// for a time that has not changed, and 0 where the point says so elsewhere.
func (k *clock) decode(c *coder, repeats int) uint64 {
	// After the symbols for steps: -1 is a repeat, 0 a new series, 1 to 3 a switch.
	for c.read <= len(c.input) {
		s := &k.series[k.current]
		var escape int
		if s.stride == 0 {
			symbol := k.idle.decode(c, 5+repeats) - repeats
			if symbol == 0 {
				s.stride, s.outliers = k.residual.decode(c, 32, 0), 0
				s.time += uint64(s.stride)
				break
			}
			escape = symbol - 1
		} else {
			symbol := k.running.decode(c, 515+repeats)
			if symbol <= 510 {
				k.step(c, int32(symbol))
				break
			}
			escape = symbol - 511 - repeats
		}
		if escape == 0 {
			high := uint32(s.time>>32) + uint32(k.residual.decode(c, 32, 8))
			k.newest = (k.newest + 1) % 4
			k.current, s = k.newest, &k.series[k.newest]
			s.time, s.stride, s.outliers = uint64(high)<<32|uint64(c.raw(32)), 0, 0
		}
		if escape <= 0 {
			break
		}
		k.current = (k.current + escape) % 4
	}
	return k.series[k.current].time
}

// step advances by about a multiple of the stride, from -10 to 500. The fourth
// step beyond that range becomes the new stride.
func (k *clock) step(c *coder, multiple int32) {
	s := &k.series[k.current]
	if multiple > 500 {
		multiple = 500 - multiple
	}
	s.advance(multiple, multiple*s.stride+k.residual.decode(c, 32, stepContext(multiple)))
}

func stepContext(multiple int32) int {
	switch {
	case multiple == 1:
		return 1
	case multiple == 0:
		return 7
	case multiple == -10:
		return 6
	case multiple == 500:
		return 4
	case multiple < 0:
		return 5
	case multiple < 10:
		return 2
	}
	return 3
}

type series struct {
	time     uint64
	stride   int32
	outliers int
}

func (s *series) advance(multiple, step int32) {
	s.time += uint64(step)
	switch multiple {
	case 1:
		s.outliers = 0
	case 0, -10, 500:
		s.outliers++
		if s.outliers == 4 {
			s.stride, s.outliers = step, 0
		}
	}
}

// colorModel decodes the six bytes of a colour. Green is expected to move as
// red did, and blue as the mean of the two.
type colorModel struct {
	changed symbolModel
	bytes   [6]symbolModel
}

func (m *colorModel) update(c *coder, rgb []byte) {
	changed := m.changed.decode(c, 128)
	move := func(i, expected int) int {
		old := int(rgb[i])
		if changed>>i&1 != 0 {
			rgb[i] = byte(min(max(old+expected, 0), 255)) + m.bytes[i].byte(c)
		}
		return int(rgb[i]) - old
	}
	for half, red := range [2]int{move(0, 0), move(1, 0)} {
		if changed&64 == 0 { // grey
			rgb[2+half], rgb[4+half] = rgb[half], rgb[half]
			continue
		}
		green := move(2+half, red)
		move(4+half, (red+green)/2)
	}
}

type infraredModel struct {
	changed symbolModel
	bytes   [2]symbolModel
}

func (m *infraredModel) update(c *coder, value []byte) {
	changed := m.changed.decode(c, 4)
	for i := range m.bytes {
		if changed>>i&1 != 0 {
			value[i] += m.bytes[i].byte(c)
		}
	}
}
