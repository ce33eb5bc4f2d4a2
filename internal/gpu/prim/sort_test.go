package prim_test

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// The ops' own cases are too short for a thread to take several keys, or for the counts to be scanned.
func TestLongSortsAreStable(t *testing.T) {
	optest.EachGPU(t, func(t *testing.T, s *tensor.Session) {
		if s.Backend() != tensor.WebGPU && os.Getenv("KILN_FULL") != "1" {
			t.Skip("is slow")
		}
		for _, n := range []int{70_001, 1<<19 + 1} {
			r, keys, want := rand.New(rand.NewPCG(1, 2)), make([]int32, n), make([]int64, n)
			for i := range keys {
				keys[i], want[i] = r.Int32N(5000)*400_001, int64(i)
			}
			slices.SortStableFunc(want, func(a, b int64) int { return cmp.Compare(keys[a], keys[b]) })
			_, order := s.Sort(tensor.FromSlice(s, keys), 0, false)
			if !slices.Equal(optest.Values[int64](t, s.Cast(order, tensor.Int64)), want) {
				t.Errorf("%d keys are out of order", n)
			}
		}
	})
}
