package rns

import (
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// The ops' cases are too small for their conversions to be grouped.
func TestGroupedConversionsMatchTheReference(t *testing.T) {
	if testing.Short() {
		t.Skip("the reference is too slow under emulation")
	}
	const n, moduli, special = 2 * cacheWords / 8, 9, 5
	bits := slices.Concat([]int{61, 50}, slices.Repeat([]int{40}, moduli-2), slices.Repeat([]int{49}, special))
	c := newCase(nil, bits, moduli, []int{3, moduli, n}, []int{2, 2, moduli + special, n})
	c.Bench, c.Attrs["special"], c.Attrs["rescale"] = false, primesOf(n, bits...)[moduli:], true
	op := *KeySwitch
	op.Cases = func() []tensor.Case { return []tensor.Case{c} }
	for _, threads := range []int{1, 5} {
		optest.Verify(t, optest.Session(t, tensor.WithThreads(threads)), &op)
	}
}
