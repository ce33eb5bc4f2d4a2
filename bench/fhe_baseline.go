package main

import (
	"math/bits"

	"github.com/tuneinsight/lattigo/v6/ring"

	"github.com/kiln/kiln/fhe"
)

// The sizes of tfhe.Gates.
const (
	gateSteps, gateSize, gateColumns, gateRows = 805, 512, 4, 8
	gateRow, gateFlat                          = gateSteps + 1, (gateColumns - 1) * gateSize
	gateSwitchLevels                           = 5
)

// gateBaseline is a gate bootstrap as one would write it with care in Go on
// lattigo's NTT, and gives the same bits as kiln's. One prime holds the products,
// which takes half the transforms that kiln does. The key is transformed once.
// Forward transforms are lazy, and sums of products are reduced once. A row of
// either key serves a thread's whole batch while it is in cache.
type gateBaseline struct {
	*ring.SubRing
	bootstrap [][gateSize][gateColumns][gateRows]uint64 // in Montgomery form
	switching []uint32
}

type gateAccumulator [gateColumns][gateSize]uint32

func newGateBaseline(key []uint32) (*gateBaseline, error) {
	primes, err := fhe.Primes(gateSize, 55, 1)
	if err != nil {
		return nil, err
	}
	r, err := ring.NewRing(gateSize, primes)
	if err != nil {
		return nil, err
	}
	g, poly := &gateBaseline{SubRing: r.SubRings[0], bootstrap: make([][gateSize][gateColumns][gateRows]uint64, gateSteps)}, make([]uint64, gateSize)
	for p := range gateSteps * gateRows * gateColumns {
		for i := range poly {
			poly[i] = uint64(int64(int32(key[i]))+int64(g.Modulus)) % g.Modulus
		}
		g.NTT(poly, poly)
		g.MForm(poly, poly)
		for i, value := range poly {
			g.bootstrap[p/gateColumns/gateRows][i][p%gateColumns][p/gateColumns%gateRows] = value
		}
		key = key[gateSize:]
	}
	g.switching = key
	return g, nil
}

func gatePower(word uint32) int { return int((word + 1<<21) >> 22) }

func (g *gateBaseline) nand(dst, x, y []uint32) {
	const eighth = 1 << 29
	accs := make([]gateAccumulator, len(dst)/gateRow)
	for c := range accs {
		power := gatePower(eighth - x[c*gateRow+gateSteps] - y[c*gateRow+gateSteps])
		for i := range gateSize {
			accs[c][gateColumns-1][i] = eighth - uint32((i+power)/gateSize%2)*2*eighth
		}
	}
	digits, sums := new([gateRows][gateSize]uint64), new([gateColumns][gateSize]uint64)
	for step := range gateSteps {
		for c := range accs {
			g.decompose(digits, &accs[c], gatePower(-x[c*gateRow+step]-y[c*gateRow+step]))
			g.multiply(sums, digits, &g.bootstrap[step])
			for u := range sums {
				g.INTT(sums[u][:], sums[u][:])
				for i, q := 0, g.Modulus; i < gateSize; i++ {
					sum := sums[u][i]
					accs[c][u][i] += uint32(sum - q&uint64(int64(q/2-sum)>>63))
				}
			}
		}
	}
	g.switchKey(dst, accs)
}

// decompose leaves the transforms of the digits of X^power·acc - acc.
func (g *gateBaseline) decompose(digits *[gateRows][gateSize]uint64, acc *gateAccumulator, power int) {
	const offset = 1<<31 + 1<<21 + 1<<11 // rounds, and centres both digits
	shift := g.Modulus - 512
	for u := range acc {
		poly, upper, lower := &acc[u], &digits[2*u], &digits[2*u+1]
		for i := range gateSize {
			sign := -uint32((i - power) >> 9 & 1)
			word := poly[(i-power)&(gateSize-1)] ^ sign - sign - poly[i] + offset
			upper[i], lower[i] = uint64(word>>22)+shift, uint64(word>>12&1023)+shift
		}
		g.NTTLazy(upper[:], upper[:])
		g.NTTLazy(lower[:], lower[:])
	}
}

func mulAdd128(high, low, a, b uint64) (uint64, uint64) {
	h, l := bits.Mul64(a, b)
	low, carry := bits.Add64(low, l, 0)
	high, _ = bits.Add64(high, h, carry)
	return high, low
}

func (g *gateBaseline) multiply(sums *[gateColumns][gateSize]uint64, d *[gateRows][gateSize]uint64, key *[gateSize][gateColumns][gateRows]uint64) {
	q, inverse := g.Modulus, g.MRedConstant
	for i := range gateSize {
		for u := range gateColumns {
			k := &key[i][u]
			high, low := bits.Mul64(d[0][i], k[0])
			high, low = mulAdd128(high, low, d[1][i], k[1])
			high, low = mulAdd128(high, low, d[2][i], k[2])
			high, low = mulAdd128(high, low, d[3][i], k[3])
			high, low = mulAdd128(high, low, d[4][i], k[4])
			high, low = mulAdd128(high, low, d[5][i], k[5])
			high, low = mulAdd128(high, low, d[6][i], k[6])
			high, low = mulAdd128(high, low, d[7][i], k[7])
			multiple, _ := bits.Mul64(low*inverse, q)
			sums[u][i] = high + q - multiple
		}
	}
}

// switchKey extracts each accumulator's constant term, under the small key.
func (g *gateBaseline) switchKey(dst []uint32, accs []gateAccumulator) {
	const offset = 0b100_100_100_100_100_1 << 16
	clear(dst)
	for i := range gateFlat {
		rows := (*[gateSwitchLevels * gateRow]uint32)(g.switching[i*gateSwitchLevels*gateRow:])
		for c := range accs {
			word := accs[c][i/gateSize][-i&(gateSize-1)]
			if i%gateSize != 0 {
				word = -word
			}
			word += offset
			out, d0, d1, d2, d3, d4 := (*[gateRow]uint32)(dst[c*gateRow:]), word>>29-4, word>>26&7-4, word>>23&7-4, word>>20&7-4, word>>17&7-4
			for k := range gateRow {
				out[k] -= d0*rows[k] + d1*rows[gateRow+k] + d2*rows[2*gateRow+k] + d3*rows[3*gateRow+k] + d4*rows[4*gateRow+k]
			}
		}
	}
	for c := range accs {
		dst[c*gateRow+gateSteps] += accs[c][gateColumns-1][0]
	}
}
