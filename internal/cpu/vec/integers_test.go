package vec

import (
	"math/rand/v2"
	"testing"
)

func TestDivideByIsGosDivision(t *testing.T) {
	t.Run("int8", checkDivideBy[int8])
	t.Run("uint16", checkDivideBy[uint16])
	t.Run("int64", checkDivideBy[int64])
	t.Run("uint64", checkDivideBy[uint64])
}

func checkDivideBy[T Integer](t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var values []T
	for shift := range 64 {
		power := T(1) << shift
		values = append(values, power-1, power, power+1, -power-1, -power, 1-power, T(r.Uint64()>>shift), T(r.Uint64()))
	}
	got := make([]T, len(values))
	for _, divisor := range values {
		if divisor == 0 {
			continue
		}
		divideBy(got, values, divisor)
		for i, x := range values {
			if got[i] != x/divisor {
				t.Fatalf("%d / %d: got %d, want %d", x, divisor, got[i], x/divisor)
			}
		}
	}
}
