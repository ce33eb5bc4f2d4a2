package vec

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
)

// Compare sets y[i] to 1 if a[i] and b[i] are in a relation, and otherwise to 0.
func Compare[T Integer | cpu.Float](_ cpu.Tier, r formula.Relation, y []byte, a, b []T) {
	a, b = a[:len(y)], b[:len(y)]
	switch r {
	case formula.Equal:
		for i := range y {
			y[i] = bit(a[i] == b[i])
		}
	case formula.NotEqual:
		for i := range y {
			y[i] = bit(a[i] != b[i])
		}
	case formula.Less:
		for i := range y {
			y[i] = bit(a[i] < b[i])
		}
	case formula.LessEqual:
		for i := range y {
			y[i] = bit(a[i] <= b[i])
		}
	}
}

// Select sets y[i] to a[i] where cond[i] is 1, and to b[i] where it is 0.
func Select[T uint8 | uint16 | uint32 | uint64](_ cpu.Tier, y []T, cond []byte, a, b []T) {
	cond, a, b = cond[:len(y)], a[:len(y)], b[:len(y)]
	for i := range y {
		y[i] = b[i] ^ (a[i]^b[i])&-T(cond[i])
	}
}
