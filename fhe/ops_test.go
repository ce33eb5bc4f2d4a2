package fhe_test

import (
	"strings"
	"testing"

	_ "github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/internal/optest"
	"github.com/kiln/kiln/tensor"
)

func TestOps(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		for _, op := range tensor.Ops() {
			if strings.HasPrefix(op.Name, "fhe.") {
				t.Run(op.Name, func(t *testing.T) { optest.Verify(t, s, op) })
			}
		}
	})
}
