package tensor

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// divisorCheck is the [Check] that no integer is 0.
type divisorCheck struct{}

func (divisorCheck) Find(_ *Call, x Array) int {
	switch x.DType.Size() {
	case 1:
		return slices.Index(x.Data, 0)
	case 2:
		return slices.Index(mem.Cast[uint16](x.Data), 0)
	case 4:
		return slices.Index(mem.Cast[uint32](x.Data), 0)
	}
	return slices.Index(mem.Cast[uint64](x.Data), 0)
}

func (divisorCheck) Launch(c *GPUCall, fault, x Buffer) {
	c.LaunchThreads(gpu.FindZero[x.DType], x.Len(), fault, x, x.Len())
}

func (divisorCheck) Explain(_ Array, position int) error {
	return fmt.Errorf("element %d is 0, which is an integer division by zero: %w", position, ErrArgument)
}
