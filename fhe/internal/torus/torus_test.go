package torus

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/rendertest"
	"github.com/kiln/kiln/tensor"
)

// extreme returns a word whose digits are all -B/2.
func extreme[W ntt.Word](s ntt.Shape) (word W) {
	for j := 1; j <= s.Levels; j++ {
		word -= 1 << (s.Width - j*s.BaseBits + s.BaseBits - 1)
	}
	return word
}

// Random inputs stay far below the greatest sum, so they would pass with too few primes.
func testGreatestProduct[W ntt.Word](t *testing.T, s ntt.Shape) {
	glwe := slices.Repeat([]W{extreme[W](s)}, s.Columns*s.N)
	if digits := decomposed(glwe[0], s.Levels, s.BaseBits); slices.ContainsFunc(digits, func(d W) bool { return -d != 1<<(s.BaseBits-1) }) {
		t.Fatalf("got the digits %v", digits)
	}
	for _, word := range []W{1 << (s.Width - 1), 1<<(s.Width-1) - 1} {
		key, want := slices.Repeat([]W{word}, s.Rows()*s.Columns*s.N), make([]W, len(glwe))
		addExternalProduct(s, want, key, glwe)
		for _, tier := range cpu.Tiers() {
			r := ntt.NewRotator[W](tier, s)
			acc, ready, residues := make([]W, s.Columns*(s.N+ntt.Guard)), make([]uint32, len(key)), make([]uint32, len(r.Primes)*len(glwe))
			for prime := range r.Primes {
				r.Prepare(ready, key, prime, make([]uint32, s.N))
				digits := make([]uint32, s.Rows()*s.N) // each is held with B/2 added
				r.Multiply(residues[prime*len(glwe):], digits, digits, ready, ready, prime)
			}
			for column := range s.Columns {
				if r.Accumulate(acc, residues, column); !slices.Equal(acc[column*(s.N+ntt.Guard):][:s.N], want[column*s.N:][:s.N]) {
					t.Errorf("%s, %+v, key words %#x: polynomial %d differs from the schoolbook product", tier, s, word, column)
				}
			}
		}
	}
}

func TestTheGreatestProductIsExact(t *testing.T) {
	shapes := [2]ntt.Shape{gateShape, version1Shape}
	if testing.Short() {
		shapes = [2]ntt.Shape{narrowShape, wideShape}
	}
	testGreatestProduct[uint32](t, shapes[0])
	testGreatestProduct[uint64](t, shapes[1])
}

func TestTheLargestWorkgroupSpillsNoRegisters(t *testing.T) {
	optest.SkipGPU(t)
	if b := rendertest.Compile(t, kernelsOf(integerShape).rotate, "sm_90"); b.SpillBytes != 0 {
		t.Errorf("it spills %d bytes, with %d registers", b.SpillBytes, b.Registers)
	}
}

// The ops' own cases are too small for the real shapes, for several tiles, and for several launches.
func TestRealShapesOnEveryBackEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("the reference is too slow under emulation")
	}
	// The first step rotates by N, so its digits are those of -2·table, and the key's words are -q/2.
	greatest := rotateCase(version1Shape, 1, 1, 1)
	greatest.Inputs = func(*rand.Rand) []tensor.Array {
		s := version1Shape
		return withPreparedKey(s, []tensor.Array{
			tensor.ArrayOf([]uint64{1 << 63, 0}, 1, 2), tensor.ArrayOf(slices.Repeat([]uint64{1 << 62}, s.N), 1, s.N),
			tensor.ArrayOf(slices.Repeat([]uint64{1 << 63}, 4*s.N), 1, 2, 2, s.N),
		})
	}
	reference := optest.Session(t, tensor.WithThreads(1))
	for _, c := range []tensor.Case{rotateCase(gateShape, 2, 2, 2), rotateCase(version1Shape, 1, 1, 2), rotateCase(integerShape, 1, 1, 1), rotateCase(wideShape, 1, 1, 130), rotateCase(roundedShape, 2, 1, 258), greatest} {
		arrays, op := c.Generate(), *BlindRotate
		c.Inputs = func(*rand.Rand) []tensor.Array { return arrays }
		op.Cases = func() []tensor.Case { return []tensor.Case{c} }
		optest.Verify(t, reference, &op)
		run := func(s *tensor.Session) []byte {
			y, err := s.Apply(BlindRotate, c.Attrs, s.FromArray(arrays[0]), s.FromArray(arrays[1]), s.FromArray(arrays[2])).Array()
			if err != nil {
				t.Fatal(err)
			}
			return y.Data
		}
		want := run(reference)
		optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
			if !slices.Equal(run(s), want) {
				t.Errorf("%s: the bits differ", c.Name)
			}
		})
	}
	for _, tiled := range []struct {
		op tensor.Op
		c  tensor.Case
	}{
		{*BlindRotate, rotateCase(wideShape, 201, 201, 1)},
		{*BlindRotate, rotateCase(integerShape, 5, 5, 1)}, // two tiles, and one that the threads share
		{*Switch, randomCase(tensor.Attrs{"base_bits": 3}, 64, []int{70, 10}, []int{9, 5, 835})},
	} {
		tiled.op.Cases = func() []tensor.Case { return []tensor.Case{tiled.c} }
		optest.Verify(t, optest.Session(t, tensor.WithThreads(2)), &tiled.op)
	}
}

func TestThreadsThatShareACiphertextKeepItsBits(t *testing.T) {
	for _, batch := range []int{1, 2} {
		c := rotateCase(integerShape, batch, 1, 6)
		arrays, want := c.Generate(), []uint32(nil)
		for _, threads := range []int{1, 2, 3, 4, 7, 8, 20} {
			s := optest.Session(t, tensor.WithThreads(threads))
			got := optest.Values[uint32](t, s.Apply(BlindRotate, c.Attrs, s.FromArray(arrays[0]), s.FromArray(arrays[1]), s.FromArray(arrays[2])))
			if want == nil {
				want = got
			}
			if !slices.Equal(got, want) {
				t.Errorf("%d ciphertexts on %d threads: the bits differ", batch, threads)
			}
		}
	}
}
