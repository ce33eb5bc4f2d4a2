package ceremony

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/field"
	"github.com/kiln/kiln/internal/curve"
)

func TestFileIsUnchanged(t *testing.T) {
	const want = "790bfba17cdae5074e3cdc78dd2b56cf358cf68afcb3f2d00d134a4ef0b7521e"
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(file))); got != want {
		t.Errorf("got SHA-256 %s, want %s", got, want)
	}
	if !strings.HasPrefix(file, header) || len(file) != len(header)+2*g1Count*g1Size+g2Count*g2Size {
		t.Errorf("the file's %d bytes do not have the layout", len(file))
	}
}

// Loading skips the subgroup checks, on the strength of this test and the digest.
func TestPointsAreInTheirGroups(t *testing.T) {
	if testing.Short() {
		t.Skip("checks 8,257 points")
	}
	h := field.NewHost(cpu.Tiers()[0], 1, nil)
	g1, verdicts, _ := curve.BLSG1.Decompress(h, slices.Concat(Monomial(), Lagrange()))
	g2, more, _ := curve.BLSG2.Decompress(h, G2())
	for i, v := range slices.Concat(verdicts, more) {
		if v != curve.Valid {
			t.Errorf("point %d: verdict %d", i, v)
		}
	}
	if g1[0] != curve.BLSG1.Generator() || g2[0] != curve.BLSG2.Generator() {
		t.Error("the powers do not start at the generators")
	}
}
