package curve

import (
	"math"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// MaxBases is how many points a Table can hold.
	MaxBases = 1 << 26

	maxWidth = 16 // of a digit
	// piecePoints is how many points an MSM converts at once, which bounds its memory.
	piecePoints = 1 << 18
	// tableBytes bounds the memory that a Table spends on multiples.
	tableBytes = 256 << 20
	// maxPortable is the most points for which, without assembly, our MSM beats gnark-crypto's.
	maxPortable = 1 << 11
	// maxPortablePrepared is the same for a Table, which beyond it has too few multiples.
	maxPortablePrepared = 1 << 17
	loadBlocks          = 32 // in a task that converts points
)

// sets returns how many sets of buckets a scalar's half of so many bits needs.
func (t *Table[P, S]) sets(length, width int) int {
	if t.copies > 1 {
		length = halfBits
	}
	return ints.CeilDiv(ints.CeilDiv(length, width), t.copies)
}

// plan returns the width of digits, and the number of ranges of entries, that
// should finish first. Each pair of a set and a range is a job for one thread.
func (t *Table[P, S]) plan(entries, length, threads int) (width, ranges int, cost float64) {
	cost = math.Inf(1)
	for w := 2; w <= maxWidth; w++ {
		if t.width != 0 && w != t.width {
			continue
		}
		sets := t.sets(length, w)
		for r := 1; r <= threads; r++ {
			// The first point in a bucket is free, and the bucket then costs two.
			points, count := float64(entries)*float64(t.copies)/float64(r), float64(int(1)<<(w-1))
			job := points + 1.25*min(points, count) + count/16 + float64(2*w)
			if c := float64(ints.CeilDiv(sets*r, threads)) * job; c < cost {
				width, ranges, cost = w, r, c
			}
		}
	}
	return width, ranges, cost
}

// split fills halves with the two halves of each scalar, for the points from the first.
func (t *Table[P, S]) split(halves []halfScalar, scalars []S, first int) {
	for i := range scalars {
		if t.absent[first+i] {
			clear(halves[2*i:][:2])
		} else {
			t.g.split(t.c, halves[2*i:], &scalars[i])
		}
	}
}

// split sets the first two halves. A witness is mostly zeros and small numbers, which need no lattice.
func (g *Group[P, S]) split(c *curve, halves []halfScalar, scalar *S) {
	halves[0], halves[1] = halfScalar{}, halfScalar{}
	if w := mem.Cast[uint64](one(scalar)); w[0]|w[1]|w[2]|w[3] == 0 {
		return
	}
	if k := g.integer(scalar); k[1]|k[2]|k[3] == 0 {
		halves[0].lo = k[0]
	} else {
		halves[0], halves[1] = c.lattice.split(k)
	}
}

// accumulateBuckets adds entries to one set of b, by the digits of their halves that start at a
// position and are stride bits apart. halves starts with that of the entry first.
func (t *Table[P, S]) accumulateBuckets(b buckets, set int, entries []uint32, halves []halfScalar, first, position, stride int) {
	before, width, copies, pitch := set<<(b.width-1)-1, uint(b.width), t.copies, t.copies+t.unused
	for _, entry := range entries {
		k, row := halves[entry], (first+int(entry))*pitch
		for j := range copies {
			if negative, magnitude := signedRef(k.digit(uint(position+j*stride), width)); magnitude != 0 {
				b.add(before+magnitude, uint32(row+j)<<field.RefShift|negative)
			}
		}
	}
}

// scalarWords is the working memory for a scalar: its two halves, and their places in a list.
const scalarWords = 5

// scalarMemory cuts that of n scalars.
func scalarMemory(words []uint64, n int) (halves []halfScalar, list []uint32) {
	return mem.Cast[halfScalar](words[:4*n]), mem.Cast[uint32](words[4*n : scalarWords*n])
}

// MSM returns the sum of the first points, each times its scalar.
func (t *Table[P, S]) MSM(h field.Host, scalars []S) (sum P, err error) {
	if t.plain != nil {
		return t.g.MSM(h, t.plain[:len(scalars)], scalars)
	}
	memory, giveBack := borrow(h, scalarWords*len(scalars))
	defer giveBack()
	halves, list := scalarMemory(memory, len(scalars))
	if err := h.For(len(scalars), 512, func(_ *field.Arena, start, end int) {
		t.split(halves[2*start:], scalars[start:end], start)
	}); err != nil {
		return sum, err
	}
	return t.msm(h, halves, list)
}

// msm sums the short halves apart from the others, so that each kind has windows to suit its number and length.
func (t *Table[P, S]) msm(h field.Host, halves []halfScalar, list []uint32) (sum P, err error) {
	short, long := sortHalves(halves, list)
	firstCopy := *t
	firstCopy.copies, firstCopy.unused, firstCopy.width = 1, t.copies-1, 0
	shortSum, err := firstCopy.pippenger(h, halves, short)
	if err != nil {
		return sum, err
	}
	sum, err = t.pippenger(h, halves, long)
	if len(short.entries) == 0 {
		return sum, err
	}
	return t.g.horner([]P{shortSum, sum}, 1), err
}

func (t *Table[P, S]) pippenger(h field.Host, halves []halfScalar, class halfClass) (sum P, err error) {
	entries, length := class.entries, class.all.length()
	if len(entries) == 0 {
		return sum, nil
	}
	width, ranges, _ := t.plan(len(entries), length, h.Threads)
	sets := t.sets(length, width)
	jobs, grain := sets*ranges, 1
	if width < 12 { // small jobs share their batches
		grain = ints.CeilDiv(jobs, h.Threads)
	}
	bitSums, size := make([]P, jobs*width), ints.CeilDiv(len(entries), ranges)
	if err := h.For(jobs, grain, func(a *field.Arena, start, end int) {
		b := t.c.newBuckets(a, t.rows, end-start, width)
		for job := start; job < end; job++ {
			from, to := min(job/sets*size, len(entries)), min((job/sets+1)*size, len(entries))
			t.accumulateBuckets(b, job-start, entries[from:to], halves, 0, job%sets*width, sets*width)
		}
		b.reduce()
		readSlots(b.batchAdder, bitSums[start*width:end*width], b.bitSumsAt())
	}); err != nil {
		return sum, err
	}
	return t.g.horner(bitSums, sets*width), nil
}

// Runs returns an MSM for each run of points, as the table was prepared for.
func (t *Table[P, S]) Runs(h field.Host, scalars []S, run int) ([]P, error) {
	sums := make([]P, len(scalars)/run)
	return sums, h.For(len(sums), h.Grain(len(sums), 2), func(a *field.Arena, start, end int) {
		n, c := end-start, t.c
		b := c.newBuckets(a, t.rows, n, t.width)
		halves, entries := field.Scratch[halfScalar](a, 2*run), field.Scratch[uint32](a, 2*run)
		for i := range entries {
			entries[i] = uint32(i)
		}
		for i := start; i < end; i++ {
			t.split(halves, scalars[i*run:][:run], i*run)
			t.accumulateBuckets(b, i-start, entries, halves, 2*i*run, 0, t.width)
		}
		b.reduce()
		bitSums := field.Scratch[P](a, n*t.width)
		bitSum := field.Scratch[P](a, n)
		sum := c.points(a, field.Blocks(n))
		readSlots(b.batchAdder, bitSums, b.bitSumsAt())
		sum.set(c.infinity())
		for bit := t.width - 1; bit >= 0; bit-- {
			for i := range bitSum {
				bitSum[i] = bitSums[i*t.width+bit]
			}
			c.double(a, sum, 1)
			c.add(a, sum, sum, load(c, a, bitSum))
		}
		store(a, sums[start:end], sum)
	})
}

// large recycles the memory whose size follows an MSM's input. Arenas would each grow to
// that size, and a sync.Pool would keep a block for each processor that a caller has run on.
var large = mem.NewHeap(math.MaxInt64)

// borrow returns so many words, which count against the memory limit until they are given back.
func borrow(h field.Host, words int) (memory []uint64, giveBack func()) {
	release := h.Reserve(8 * words)
	block, _ := large.Alloc(8 * max(words, 1)) // it has no limit to pass
	return mem.Cast[uint64](block.Data), func() {
		block.Free()
		release()
	}
}

// MSM returns the sum of points of the group, each times its scalar.
func (g *Group[P, S]) MSM(h field.Host, all []P, scalars []S) (sum P, err error) {
	if len(all) == 0 {
		return sum, h.Err()
	}
	if !h.Assembly() && len(all) > maxPortable {
		if err := h.Err(); err != nil {
			return sum, err
		}
		// gnark-crypto takes up to 32 digits of each scalar, and buckets of two points' size for each thread.
		defer h.Reserve(64*len(all) + h.Threads*min(len(all), 1<<(maxWidth-1))*4*g.Size)()
		return g.multiExp(all, scalars, h.Threads)
	}
	t := &Table[P, S]{g: g, c: g.on(h), copies: 1}
	size := ints.CeilDiv(len(all), ints.CeilDiv(len(all), piecePoints))
	rowWords := 4 * size * t.c.f.RowWords()
	memory, giveBack := borrow(h, rowWords+scalarWords*size)
	defer giveBack()
	t.rows = memory[:rowWords]
	var sums []P
	for start := 0; start < len(all); start += size {
		end := min(start+size, len(all))
		halves, list := scalarMemory(memory[rowWords:], end-start)
		if err := t.fillUsed(h, all[start:end], scalars[start:end], halves); err != nil {
			return sum, err
		}
		piece, err := t.msm(h, halves, list)
		if err != nil {
			return sum, err
		}
		sums = append(sums, piece)
	}
	return g.horner(sums, 1), nil
}
