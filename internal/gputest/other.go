//go:build !linux || android || !(amd64 || arm64)

package gputest

import (
	"testing"

	"github.com/kiln/kiln/internal/testenv"
)

// NewCUDA ends the test, as the stand-in needs 64-bit Linux.
func NewCUDA(t testing.TB, _ int) *CUDA {
	t.Helper()
	testenv.Missing(t, "the CUDA stand-in needs Linux on amd64 or arm64")
	return nil
}

// MSL ends the test, as the stand-in needs 64-bit Linux.
func MSL(t testing.TB) Driver {
	t.Helper()
	testenv.Missing(t, "the MSL stand-in needs Linux on amd64 or arm64")
	return Driver{}
}
