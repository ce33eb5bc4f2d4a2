package laz

import (
	"errors"
	"fmt"
	"slices"
)

// layeredKinds sorts returns into 6 kinds, by number of returns and return number.
var layeredKinds = [16]string{
	"0123453445555555", "1013333333333333", "2124444444433333", "3345444444444444",
	"4344544444444444", "5344454444444444", "3344445444444444", "4344444544444444",
	"4344444454444444", "5344444445444444", "5344444444544444", "5334444444455444",
	"5334444444455544", "5334444444445554", "5334444444444555", "5334444444444455",
}

// The layers that every chunk has. Those of the colour, the infrared, the wave
// packet and each extra byte follow.
const (
	xyLayer = iota
	zLayer
	classLayer
	flagsLayer
	intensityLayer
	angleLayer
	userLayer
	sourceLayer
	timeLayer
	coreLayers
)

// coreSize is the size of a record of format 6.
const coreSize = 30

// channel is what has been learnt of one of a scanner's four channels.
type channel struct {
	record                   [coreSize]byte
	timeChanged              int
	changed                  [8]symbolModel
	next, numberStep         symbolModel
	returns, number          [16]symbolModel
	classes, flags, user     [64]symbolModel
	position                 position
	intensity, angle, source residualModel
	intensities              [8]uint16
	clock                    clock
}

func newChannel(record []byte) *channel {
	ch := &channel{record: [coreSize]byte(record)}
	for i := range 8 {
		ch.position.heights[i], ch.intensities[i] = int32(le.Uint32(record[8:])), le.Uint16(record[12:])
	}
	ch.clock.series[0].time = le.Uint64(record[22:])
	return ch
}

// tail is the same for the bytes that follow the core of a record.
type tail struct {
	bytes    []byte
	color    colorModel
	infrared infraredModel
	packet   waveModel
	extras   []symbolModel
}

// layered decodes a chunk of formats 6 to 10, where each part of the points has
// its own stream. A part that never changes has none.
type layered struct {
	shape
	layers               []*coder // nil for one that is empty
	record               []byte
	channels             [4]*channel
	tails                [4]*tail
	current, currentTail int
}

func newLayered(s shape, chunk []byte, points int64) (*layered, error) {
	l := startLayered(s, chunk[:s.size])
	l.layers = make([]*coder, coreLayers+flag(s.rgb > 0)+flag(s.nir > 0)+flag(s.wave > 0)+s.size-s.extra)
	rest := chunk[s.size:]
	if len(rest) < 4+4*len(l.layers) {
		return nil, errors.New("it ends before the sizes of its layers")
	}
	if n := int64(le.Uint32(rest)); n != points {
		return nil, fmt.Errorf("it claims %d points, want %d", n, points)
	}
	sizes, rest := rest[4:], rest[4+4*len(l.layers):]
	for i := range l.layers {
		size := le.Uint32(sizes[4*i:])
		if int64(size) > int64(len(rest)) {
			return nil, fmt.Errorf("layer %d claims %d bytes, of the %d that are left", i+1, size, len(rest))
		}
		if size > 0 || i == xyLayer && points > 1 {
			l.layers[i], rest = new(newCoder(rest[:size])), rest[size:]
		}
	}
	return l, nil
}

// startLayered returns the state after a chunk's first record.
func startLayered(s shape, first []byte) *layered {
	current := int(first[15] >> 4 & 3)
	l := &layered{shape: s, record: first, current: current, currentTail: current}
	l.channels[current], l.tails[current] = newChannel(first), l.newTail(first[coreSize:])
	return l
}

// switchTo makes another channel the current one.
func (l *layered) switchTo(index int) *channel {
	if l.channels[index] == nil {
		l.channels[index] = newChannel(l.channels[l.current].record[:])
	}
	ch := l.channels[index]
	l.current, ch.record[15] = index, ch.record[15]&^0x30|byte(index)<<4
	return ch
}

// changes returns the model of which parts of the next point change.
func (ch *channel) changes() *symbolModel {
	number, returns := ch.record[14]&15, ch.record[14]>>4
	return &ch.changed[flag(number == 1)+2*flag(number >= returns)+4*ch.timeChanged]
}

func (l *layered) newTail(bytes []byte) *tail {
	return &tail{bytes: slices.Clone(bytes), extras: make([]symbolModel, l.size-l.extra)}
}

func (l *layered) coders() []*coder { return l.layers }

func (l *layered) next() []byte {
	c, ch := l.layers[xyLayer], l.channels[l.current]
	changed := ch.changes().decode(c, 128)
	tailIndex := 0
	if changed&64 != 0 {
		ch = l.switchTo((l.current + 1 + ch.next.decode(c, 3)) % 4)
		tailIndex = l.current
	}
	ch.timeChanged = changed >> 4 & 1
	ch.decodeReturns(c, changed)
	ch.decodeRest(l.layers, changed)
	copy(l.record, ch.record[:])
	if l.version > 3 {
		tailIndex = l.current
	}
	if l.size > coreSize {
		l.decodeTail(tailIndex)
	}
	return l.record
}

func (ch *channel) decodeReturns(c *coder, changed int) {
	number, returns := int(ch.record[14]&15), int(ch.record[14]>>4)
	if changed&4 != 0 {
		returns = ch.returns[returns].decode(c, 16)
	}
	switch step := changed & 3; {
	case step < 3:
		number += [...]int{0, 1, 15}[step]
	case ch.timeChanged != 0:
		number = ch.number[number].decode(c, 16)
	default:
		number += 2 + ch.numberStep.decode(c, 13)
	}
	ch.record[14] = byte(returns<<4 | number%16)
}

func (ch *channel) decodeRest(layers []*coder, changed int) {
	r := ch.record[:]
	number, returns := int(r[14]&15), int(r[14]>>4)
	place := 2*flag(number == 1) + flag(number >= returns)
	ch.position.decodeXY(layers[xyLayer], r, 2*digit(layeredKinds[returns][number])+ch.timeChanged, returns)
	if c := layers[zLayer]; c != nil {
		ch.position.decodeZ(c, r, number, returns)
	}
	if c := layers[classLayer]; c != nil {
		r[16] = ch.classes[2*int(r[16]&31)+flag(place == 3)].byte(c)
	}
	if c := layers[flagsLayer]; c != nil { // the six bits around the channel's two
		flags := byte(ch.flags[r[15]>>6<<4|r[15]&15].decode(c, 64))
		r[15] = flags>>4<<6 | r[15]&0x30 | flags&15
	}
	if c := layers[intensityLayer]; c != nil {
		intensity := &ch.intensities[2*place+ch.timeChanged]
		*intensity += uint16(ch.intensity.decode(c, 16, place))
		le.PutUint16(r[12:], *intensity)
	}
	if c := layers[angleLayer]; c != nil && changed&8 != 0 {
		ch.angle.add16(c, r[18:], ch.timeChanged)
	}
	if c := layers[userLayer]; c != nil {
		r[17] = ch.user[r[17]/4].byte(c)
	}
	if c := layers[sourceLayer]; c != nil && changed&32 != 0 {
		ch.source.add16(c, r[20:], 0)
	}
	if c := layers[timeLayer]; c != nil && ch.timeChanged != 0 {
		le.PutUint64(r[22:], ch.clock.decode(c, 0))
	}
}

// tailAt returns the models of a tail, and the bytes that they update. It follows two oddities of version 3, which version 4 drops. The index is the channel only
// for a point that changes channel, and otherwise 0. And on a change to a tail
// that has been used before, the new tail's models update the old one's bytes.
func (l *layered) tailAt(index int) (*tail, []byte) {
	bytes := l.tails[l.currentTail].bytes
	if l.currentTail = index; l.tails[index] == nil {
		l.tails[index] = l.newTail(bytes)
		bytes = l.tails[index].bytes
	} else if l.version > 3 {
		bytes = l.tails[index].bytes
	}
	return l.tails[index], bytes
}

func (l *layered) decodeTail(index int) {
	t, bytes := l.tailAt(index)
	layers := l.layers[coreLayers:]
	if l.rgb > 0 && layers[0] != nil {
		t.color.update(layers[0], bytes)
	}
	if l.nir > 0 && layers[1] != nil {
		t.infrared.update(layers[1], bytes[l.nir-coreSize:])
	}
	if l.wave > 0 {
		if c := layers[len(layers)-len(t.extras)-1]; c != nil {
			t.packet.update(c, bytes[l.wave-coreSize:])
		}
	}
	for i, c := range layers[len(layers)-len(t.extras):] {
		if c != nil {
			bytes[l.extra-coreSize+i] += t.extras[i].byte(c)
		}
	}
	copy(l.record[coreSize:], bytes)
}
