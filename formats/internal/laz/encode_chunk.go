package laz

import (
	"crypto/subtle"
	"slices"

	"github.com/kiln/kiln/internal/mem"
)

// appendPointwise compresses one or more records of formats 0 to 5.
func appendPointwise(chunk []byte, s shape, records []byte) []byte {
	p, e := newPointwise(s, records[:s.size]), newEncoder()
	defer encoders.Put(e)
	for at := s.size; at < len(records); at += s.size {
		p.encode(e, records[at-s.size:at], records[at:at+s.size])
	}
	return append(append(chunk, records[:s.size]...), e.finish()...)
}

func (p *pointwise) encode(e *encoder, last, r []byte) {
	number, returns := int(r[14]&7), int(r[14]>>3&7)
	kind, intensity := digit(legacyKinds[returns][number]), le.Uint16(r[12:])
	changed := 32*flag(r[14] != last[14]) | 16*flag(intensity != p.intensities[kind]) | 8*flag(r[15] != last[15]) |
		4*flag(r[16] != last[16]) | 2*flag(r[17] != last[17]) | flag(le.Uint16(r[18:]) != le.Uint16(last[18:]))
	p.changed.encode(e, 64, changed)
	if changed&32 != 0 {
		p.returns[last[14]].encodeByte(e, r[14])
	}
	if changed&16 != 0 {
		p.intensity.encode(e, 16, min(kind, 3), int32(int16(intensity-p.intensities[kind])))
		p.intensities[kind] = intensity
	}
	if changed&8 != 0 {
		p.classes[last[15]].encodeByte(e, r[15])
	}
	if changed&4 != 0 {
		p.angles[r[14]>>6&1].encodeByte(e, r[16]-last[16])
	}
	if changed&2 != 0 {
		p.user[last[17]].encodeByte(e, r[17])
	}
	if changed&1 != 0 {
		p.source.encode16(e, last[18:], r[18:], 0)
	}
	p.position.encodeXY(e, last, r, kind, returns)
	p.position.encodeZ(e, r, number, returns)
	if p.time > 0 {
		p.clock.encode(e, 1, le.Uint64(r[p.time:]))
	}
	if p.rgb > 0 {
		p.color.encode(e, last[p.rgb:], r[p.rgb:])
	}
	if p.wave > 0 {
		p.packet.encode(e, last[p.wave:], r[p.wave:])
	}
	for i := range p.extras {
		p.extras[i].encodeByte(e, r[p.extra+i]-last[p.extra+i])
	}
}

// appendLayered compresses one or more records of formats 6 to 10.
func appendLayered(chunk []byte, s shape, records []byte) []byte {
	l, layers := startLayered(s, records[:s.size]), layerEncoders(s, records)
	for r := range slices.Chunk(records[s.size:], s.size) {
		l.encode(layers, r)
	}
	chunk = le.AppendUint32(append(chunk, records[:s.size]...), uint32(len(records)/s.size))
	streams := make([][]byte, len(layers))
	for i, e := range layers {
		if e != nil {
			streams[i] = e.finish()
			defer encoders.Put(e)
		}
		chunk = le.AppendUint32(chunk, uint32(len(streams[i])))
	}
	for _, stream := range streams {
		chunk = append(chunk, stream...)
	}
	return chunk
}

// layerEncoders returns one for each layer, or nil for a layer that is the same in all the records.
func layerEncoders(s shape, records []byte) []*encoder {
	const block = 64 // records, whose steps are gathered a word at a time
	steps, gathered, varies := make([]uint64, block/8*s.size), make([]uint64, block/8*s.size), make([]byte, s.size)
	for at := s.size; at < len(records); at += block * s.size {
		subtle.XORBytes(mem.Cast[byte](steps), records[at:min(at+block*s.size, len(records))], records[at-s.size:])
		for i, step := range steps {
			gathered[i] |= step
		}
	}
	for i, step := range mem.Cast[byte](gathered) {
		varies[i%s.size] |= step
	}
	varies[15] &^= 0x30 // the channel is in the first layer
	spans := [][2]int{
		xyLayer: {0, 8}, zLayer: {8, 4}, classLayer: {16, 1}, flagsLayer: {15, 1}, intensityLayer: {12, 2},
		angleLayer: {18, 2}, userLayer: {17, 1}, sourceLayer: {20, 2}, timeLayer: {22, 8},
	}
	for _, span := range [][2]int{{s.rgb, 6}, {s.nir, 2}, {s.wave, waveSize}} {
		if span[0] > 0 {
			spans = append(spans, span)
		}
	}
	for at := s.extra; at < s.size; at++ {
		spans = append(spans, [2]int{at, 1})
	}
	layers := make([]*encoder, len(spans))
	for i, span := range spans {
		if i <= zLayer || slices.Max(varies[span[0]:][:span[1]]) != 0 {
			layers[i] = newEncoder()
		}
	}
	return layers
}

func (l *layered) encode(layers []*encoder, r []byte) {
	e, ch, tailIndex := layers[xyLayer], l.channels[l.current], 0
	changes, next, ahead := ch.changes(), &ch.next, (int(r[15]>>4)-l.current)&3
	if ahead != 0 {
		ch = l.switchTo((l.current + ahead) % 4)
		tailIndex = l.current
	}
	last := ch.record[:]
	ch.timeChanged = flag(le.Uint64(r[22:]) != le.Uint64(last[22:]))
	changed := 64*flag(ahead != 0) | 32*flag(le.Uint16(r[20:]) != le.Uint16(last[20:])) | 16*ch.timeChanged |
		8*flag(le.Uint16(r[18:]) != le.Uint16(last[18:])) | 4*flag(r[14]>>4 != last[14]>>4) | digit("0133333333333332"[(r[14]-last[14])&15])
	changes.encode(e, 128, changed)
	if ahead != 0 {
		next.encode(e, 3, ahead-1)
	}
	if changed&4 != 0 {
		ch.returns[last[14]>>4].encode(e, 16, int(r[14]>>4))
	}
	switch {
	case changed&3 < 3:
	case ch.timeChanged != 0:
		ch.number[last[14]&15].encode(e, 16, int(r[14]&15))
	default:
		ch.numberStep.encode(e, 13, int((r[14]-last[14])&15)-2)
	}
	ch.encodeRest(layers, r, changed)
	ch.record = [coreSize]byte(r)
	if l.size > coreSize {
		l.encodeTail(layers[coreLayers:], r[coreSize:], tailIndex)
	}
}

func (ch *channel) encodeRest(layers []*encoder, r []byte, changed int) {
	last := ch.record[:]
	number, returns := int(r[14]&15), int(r[14]>>4)
	place := 2*flag(number == 1) + flag(number >= returns)
	ch.position.encodeXY(layers[xyLayer], last, r, 2*digit(layeredKinds[returns][number])+ch.timeChanged, returns)
	ch.position.encodeZ(layers[zLayer], r, number, returns)
	if e := layers[classLayer]; e != nil {
		ch.classes[2*int(last[16]&31)+flag(place == 3)].encodeByte(e, r[16])
	}
	if e := layers[flagsLayer]; e != nil {
		ch.flags[last[15]>>6<<4|last[15]&15].encode(e, 64, int(r[15]>>6<<4|r[15]&15))
	}
	if e := layers[intensityLayer]; e != nil {
		predicted, intensity := &ch.intensities[2*place+ch.timeChanged], le.Uint16(r[12:])
		ch.intensity.encode(e, 16, place, int32(int16(intensity-*predicted)))
		*predicted = intensity
	}
	if changed&8 != 0 {
		ch.angle.encode16(layers[angleLayer], last[18:], r[18:], ch.timeChanged)
	}
	if e := layers[userLayer]; e != nil {
		ch.user[last[17]/4].encodeByte(e, r[17])
	}
	if changed&32 != 0 {
		ch.source.encode16(layers[sourceLayer], last[20:], r[20:], 0)
	}
	if ch.timeChanged != 0 {
		ch.clock.encode(layers[timeLayer], 0, le.Uint64(r[22:]))
	}
}

func (l *layered) encodeTail(layers []*encoder, next []byte, index int) {
	t, last := l.tailAt(index)
	extras := layers[len(layers)-len(t.extras):]
	if l.rgb > 0 && layers[0] != nil {
		t.color.encode(layers[0], last, next)
	}
	if at := l.nir - coreSize; l.nir > 0 && layers[1] != nil {
		t.infrared.encode(layers[1], last[at:], next[at:])
	}
	if at, i := l.wave-coreSize, len(layers)-len(extras)-1; l.wave > 0 && layers[i] != nil {
		t.packet.encode(layers[i], last[at:], next[at:])
	}
	for i, e := range extras {
		if at := l.extra - coreSize + i; e != nil {
			t.extras[i].encodeByte(e, next[at]-last[at])
		}
	}
	copy(last, next)
}
