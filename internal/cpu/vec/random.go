package vec

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/philox"
)

// RandomWords fills dst, whose length is a multiple of 4, with a key's Philox
// stream from a block on.
func RandomWords(_ cpu.Tier, dst []uint32, block, key uint64) {
	for ; len(dst) > 0; dst, block = dst[4:], block+1 {
		*(*[4]uint32)(dst) = philox.At(block, key)
	}
}
