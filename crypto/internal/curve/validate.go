package curve

import (
	"encoding/binary"
	"math/big"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

// Verdict says whether a point is in its group, or the first reason why not.
type Verdict uint32

// The verdicts. The zero value is a refusal, so that skipped work accepts nothing.
const (
	Unchecked    Verdict = iota
	Valid                // infinity is valid
	WrongLength          // of a compressed point
	BadFlags             // or other bits set beside the flag of infinity
	NotCanonical         // a coordinate is not below the modulus
	OffCurve
	OutsideGroup
)

// flags is the top bits of a compressed point's first byte.
type flags struct{ mask, compressed, smaller, larger, infinity byte }

var (
	zcashFlags = flags{mask: 0xe0, compressed: 0x80, smaller: 0x80, larger: 0xa0, infinity: 0xc0}
	gnarkFlags = flags{mask: 0xc0, compressed: 0xc0, smaller: 0x80, larger: 0xc0, infinity: 0x40}
)

// IsCompressed reports whether an encoding that starts with this byte has Size bytes, and not twice that.
func (g *Group[P, S]) IsCompressed(first byte) bool { return first&g.family.flags.compressed != 0 }

// DecodeTrusted is like DecompressTrusted, for uncompressed points.
func (g *Group[P, S]) DecodeTrusted(h field.Host, result []P, verdicts []Verdict, data [][]byte) error {
	return h.For(len(data), 1024, func(_ *field.Arena, start, end int) {
		for i := start; i < end; i++ {
			switch {
			case g.IsCompressed(data[i][0]):
				verdicts[i] = BadFlags
			case g.family.decode(data[i], &result[i]) != nil:
				verdicts[i] = NotCanonical
			default:
				verdicts[i] = classify(g.onCurve(&result[i]), true)
			}
		}
	})
}

// Parse sets x, of Size/8 words, to the integers of a compressed point's x, real
// part first, and reports whether y is the larger root. The verdict is Valid for
// infinity, and Unchecked if a square root has to decide.
func (g *Group[P, S]) Parse(x []uint64, data []byte) (larger bool, v Verdict) {
	if len(data) != g.Size {
		return false, WrongLength
	}
	f := g.family.flags
	flag, bits := data[0]&f.mask, uint64(0)
	for i := range x {
		x[i] = binary.BigEndian.Uint64(data[len(data)-8*i-8:])
		if i == len(x)-1 {
			x[i] &^= uint64(f.mask) << 56
		}
		bits |= x[i]
	}
	switch {
	case flag == f.infinity && bits == 0:
		return false, Valid
	case flag != f.smaller && flag != f.larger:
		return false, BadFlags
	case !g.portable().f.Canonical(x):
		return false, NotCanonical
	}
	return flag == f.larger, Unchecked
}

// Decompress decodes compressed points, and checks that they are in the group.
// Those that are not come out as infinity.
func (g *Group[P, S]) Decompress(h field.Host, result []P, verdicts []Verdict, data [][]byte) error {
	return g.decompress(h, result, verdicts, data, true)
}

// DecompressTrusted is like Decompress, but takes any point on the curve.
func (g *Group[P, S]) DecompressTrusted(h field.Host, result []P, verdicts []Verdict, data [][]byte) error {
	return g.decompress(h, result, verdicts, data, false)
}

func (g *Group[P, S]) decompress(h field.Host, result []P, verdicts []Verdict, data [][]byte, subgroup bool) error {
	size := g.Size / 8
	var infinity P
	return perPoint(h, g.chainsPay(h, len(data)), len(data), func(a *field.Arena, start, end int) {
		c, n, result, verdicts := g.on(h), end-start, result[start:end], verdicts[start:end]
		words, larger := a.Words(n*size), field.Scratch[bool](a, n)
		clear(words)
		for i := range n {
			larger[i], verdicts[i] = g.Parse(words[i*size:][:size], data[start+i])
		}
		// Integers read as Montgomery forms come out divided by the radix.
		p, prime := c.points(a, field.Blocks(n)), c.f.Prime()
		p.x.Load(words, n, size)
		p.x.Mul(p.x, prime.Int(new(big.Int).Lsh(big.NewInt(1), uint(64*prime.Words()))))
		c.rightSide(p.z, p.x)
		onCurve := p.y.Sqrt(a, p.z)
		p.z.Set(c.f.One())
		inGroup, inLanes := onCurve, h.IFMA || c.f.HasChords()
		if subgroup && inLanes && c.inGroup != nil {
			inGroup = c.inGroup(a, p)
		}
		storeAffine(result, p.x, p.y)
		for i := range n {
			if verdicts[i] == Unchecked {
				verdicts[i] = classify(onCurve.Has(i), inGroup.Has(i) && (inLanes || !subgroup || g.inGroup(&result[i])))
				if verdicts[i] == Valid {
					g.setSign(&result[i], larger[i])
					continue
				}
			}
			result[i] = infinity
		}
	}, func(i int) {
		result[i] = infinity
		_, verdicts[i] = g.Parse(make([]uint64, size), data[i])
		if verdicts[i] != Unchecked {
			return
		}
		onCurve := g.family.decode(data[i], &result[i]) == nil && g.onCurve(&result[i])
		verdicts[i] = classify(onCurve, onCurve && (!subgroup || g.inGroup(&result[i])))
		if verdicts[i] != Valid {
			result[i] = infinity
		}
	})
}

func classify(onCurve, inGroup bool) Verdict {
	switch {
	case !onCurve:
		return OffCurve
	case !inGroup:
		return OutsideGroup
	}
	return Valid
}

// Check says of each point whether it is in the group.
func (g *Group[P, S]) Check(h field.Host, verdicts []Verdict, all []P) error {
	c := g.on(h)
	record := func(i int, onCurve, inGroup bool) {
		verdicts[i] = NotCanonical
		if c.f.Canonical(mem.Cast[uint64](all[i : i+1])) {
			verdicts[i] = classify(onCurve, inGroup)
		}
	}
	return perPoint(h, lanesPay(h, len(all)) || c.f.HasChords() && g.chainsPay(h, len(all)), len(all), func(a *field.Arena, start, end int) {
		p := load(c, a, all[start:end])
		left, right := a.Like(p.x), a.Like(p.x)
		left.Square(p.y)
		c.rightSide(right, p.x)
		left.Choose(p.z.Zeros(a), right) // infinity
		onCurve := left.Equal(a, right)
		inGroup := onCurve
		if c.inGroup != nil {
			inGroup = c.inGroup(a, p)
		}
		for i := range end - start {
			record(start+i, onCurve.Has(i), inGroup.Has(i))
		}
	}, func(i int) { record(i, g.onCurve(&all[i]), g.inGroup(&all[i])) })
}
