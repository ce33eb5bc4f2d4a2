package pcd

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// randomBlock returns a block of random runs and, byte by byte, what it means.
func randomBlock(rng *rand.Rand) (block, want []byte) {
	for range rng.IntN(200) {
		if len(want) == 0 || rng.IntN(3) == 0 {
			n := 1 + rng.IntN(32)
			block = append(block, byte(n-1))
			for range n {
				b := byte(rng.Uint32())
				block, want = append(block, b), append(want, b)
			}
			continue
		}
		n := 3 + rng.IntN([]int{20, 262}[rng.IntN(2)])
		back := rng.IntN(min(len(want), []int{20, 8192}[rng.IntN(2)]))
		block = append(block, byte(min(n-2, 7)<<5|back>>8))
		if n >= 9 {
			block = append(block, byte(n-9))
		}
		block = append(block, byte(back))
		for range n {
			want = append(want, want[len(want)-back-1])
		}
	}
	return block, want
}

func TestExpandLZF(t *testing.T) {
	for seed := range uint64(300) {
		block, want := randomBlock(rand.New(rand.NewPCG(1, seed)))
		if got, err := expandLZF(block, len(want)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d: got %d bytes, %v; they differ from the %d encoded", seed, len(got), err, len(want))
		}
		if len(want) == 0 {
			continue
		}
		for _, size := range []int{len(want) - 1, len(want) + 1} {
			if _, err := expandLZF(block, size); err == nil {
				t.Errorf("seed %d: %d bytes passed for %d", seed, len(want), size)
			}
		}
		if _, err := expandLZF(block[:len(block)-1], len(want)); err == nil {
			t.Errorf("seed %d: a cut block passed", seed)
		}
	}
}

// plainLZF expands a block byte by byte.
func plainLZF(block []byte) (out []byte, ok bool) {
	for len(block) > 0 {
		control, rest := int(block[0]), block[1:]
		n := control >> 5
		if n == 7 && len(rest) > 0 {
			n, rest = n+int(rest[0]), rest[1:]
		}
		switch {
		case n == 0 && len(rest) > control:
			out, block = append(out, rest[:control+1]...), rest[control+1:]
		case n == 0 || len(rest) == 0 || control%32*256+int(rest[0]) >= len(out):
			return out, false
		default:
			for range n + 2 {
				out = append(out, out[len(out)-1-control%32*256-int(rest[0])])
			}
			block = rest[1:]
		}
	}
	return out, true
}

func FuzzLZF(f *testing.F) {
	for seed := range uint64(4) {
		block, _ := randomBlock(rand.New(rand.NewPCG(1, seed)))
		f.Add(block, int8(0))
	}
	f.Fuzz(func(t *testing.T, block []byte, lie int8) {
		want, valid := plainLZF(block)
		size := max(0, len(want)+int(lie))
		if got, err := expandLZF(block, size); (err == nil) != (valid && size == len(want)) || err == nil && !bytes.Equal(got, want) {
			t.Errorf("got %d bytes and %v, want %d bytes; the block is valid: %v", len(got), err, len(want), valid)
		}
	})
}
