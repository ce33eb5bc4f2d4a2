package optest_test

import (
	"testing"

	"github.com/kiln/kiln/internal/optest"
	"github.com/kiln/kiln/tensor"
)

func TestEveryOpMatchesItsReferenceOnGPUs(t *testing.T) {
	optest.EachGPU(t, func(t *testing.T, s *tensor.Session) {
		eachOp(t, func(t *testing.T, op *tensor.Op) { optest.Verify(t, s, op) })
		if stats := s.Stats(); stats.DeviceBytes != 0 || stats.HostBytes != 0 || stats.HostFallbacks != 0 {
			t.Errorf("got %+v, want no memory in use and no fallbacks", stats)
		}
	})
}
