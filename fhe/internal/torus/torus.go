// Package torus holds the ops of TFHE (Chillotti, Gama, Georgieva and Izabachène,
// 2020). Words are uint32 or uint64, read as fractions of q = 2^width. An LWE
// ciphertext is a row: its mask, and then its body.
package torus

import (
	"fmt"

	"github.com/kiln/kiln/fhe/internal/memo"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/tensor"
)

const (
	// UnitBits says that messages are multiples of q/32.
	UnitBits = 5
	// maxSpectra is the most digits in a GLWE ciphertext. Half as many fit the least
	// workgroup memory that a GPU has, and a device with too little leaves the call to the host.
	maxSpectra = 8192
)

var (
	baseAttr = tensor.Attr{Name: "base_bits", Default: 0, Required: true}
	keyAttrs = []tensor.Attr{baseAttr, {Name: "rounded", Default: false}}
)

// AttrsOf returns the attributes of [Prepare] and [BlindRotate] for a shape.
func AttrsOf(s ntt.Shape) tensor.Attrs {
	return tensor.Attrs{"base_bits": s.BaseBits, "rounded": s.Rounded}
}

func widthOf(x tensor.Spec) int { return 8 * x.DType.Size() }

// wantRows checks that the first input is LWE ciphertexts.
func wantRows(p *tensor.Plan) error {
	x := p.In[0]
	if len(x.Shape) != 2 || x.Shape[1] < 1 {
		return fmt.Errorf("x: got shape %v, want [batch dimension+1]: %w", x.Shape, tensor.ErrShape)
	}
	return p.WantDType(0, tensor.Uint32, tensor.Uint64)
}

func checkGadget(levels, baseBits int) error {
	if baseBits < 1 || baseBits > 24 || levels < 1 || levels > 31/baseBits {
		return fmt.Errorf("got %d digits of %d bits, want at least one, of 1 to 24 bits, and at most 31 bits in all: %w", levels, baseBits, tensor.ErrArgument)
	}
	return nil
}

// newShape describes a bootstrap key, if the kernels take it.
func newShape(width, rows, columns, n int, a tensor.Attrs) (ntt.Shape, error) {
	if n < 256 || n&(n-1) != 0 || columns != 2 && columns != 4 || rows < 1 || rows%columns != 0 || rows > maxSpectra/n {
		return ntt.Shape{}, fmt.Errorf("key: got %d rows of %d polynomials of size %d, want 2 or 4 polynomials, a multiple of that of rows, "+
			"a power of two from 256 up, and at most %d for rows times size: %w", rows, columns, n, maxSpectra, tensor.ErrShape)
	}
	s := ntt.Shape{Width: width, N: n, Columns: columns, Levels: rows / columns, BaseBits: a.Int("base_bits"), Rounded: a.Bool("rounded")}
	if s.Rounded && rows != 2 {
		return s, fmt.Errorf("key: got %d rows, want 2 for rounded products: %w", rows, tensor.ErrShape)
	}
	return s, checkGadget(s.Levels, s.BaseBits)
}

var crts = memo.Cache[ntt.Shape, *ntt.CRT]{Limit: 64}

func crtOf(s ntt.Shape) *ntt.CRT { return crts.Get(s, 1, func() *ntt.CRT { return ntt.NewCRT(s) }) }

type rotatorKey struct {
	ntt.Shape
	tier cpu.Tier
}

var rotators = memo.Cache[rotatorKey, any]{Limit: 64}

func rotatorOf[W ntt.Word](c *tensor.Call, s ntt.Shape) *ntt.Rotator[W] {
	key := rotatorKey{s, cpu.Tier(c.InstructionSet())}
	return rotators.Get(key, 1, func() any { return ntt.NewRotator[W](key.tier, s) }).(*ntt.Rotator[W])
}

// byWidth calls the function for the type of the first input.
func byWidth(narrow, wide func(*tensor.Call) error) func(*tensor.Call) error {
	return func(c *tensor.Call) error {
		if c.In[0].DType == tensor.Uint32 {
			return narrow(c)
		}
		return wide(c)
	}
}

// Top rounds x to its top bits.
func Top[W ntt.Word](x W, bits int) int {
	shift := ntt.Width[W]() - bits
	return int((x + 1<<(shift-1)) >> shift)
}

// Unit returns so many multiples of q/32.
func Unit[W ntt.Word](multiples int) W { return W(multiples) << (ntt.Width[W]() - UnitBits) }

// HalfUnit returns so many multiples of q/64.
func HalfUnit[W ntt.Word](multiples int) W { return W(multiples) << (ntt.Width[W]() - UnitBits - 1) }

// decomposed defines the gadget decomposition: x's balanced digits, from the most significant.
func decomposed[W ntt.Word](x W, levels, baseBits int) []W {
	digits, y, base := make([]W, levels), W(Top(x, levels*baseBits)), W(1)<<baseBits
	for j := levels - 1; j >= 0; j-- {
		if digits[j], y = y%base, y/base; digits[j] >= base/2 {
			digits[j], y = digits[j]-base, y+1
		}
	}
	return digits
}
