package cpu

import (
	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/internal/mem"
)

// pairedConv multiplies bfloat16 as it lies, two channels to a word.
type pairedConv struct {
	kernels Kernels[float32]
	scatter func(dst []uint16, sums, bias []float32, residual []uint16, order []int32, rows, n, flags int)
}

var pairedConvs = map[*tier]*pairedConv{}

// HalfConv is a [Conv] on 16-bit floats, with sums in float32 that are rounded
// once. The Conv's Y and Residual are not used, and its Bias is widened. So are
// its X and W, unless Pair has made them words.
type HalfConv struct {
	Conv[float32]
	Brain               bool // bfloat16, and not float16
	HalfY, HalfResidual []uint16

	paired *pairedConv
}

// CanPair reports whether the machine can multiply these elements without widening them.
func (c *HalfConv) CanPair() bool {
	return c.Brain && c.In%2 == 0 && pairedConvs[c.Kernels.tier] != nil
}

// Pair takes x and w as words, before Plan. Flat weights need scratch of half their length.
func (c *HalfConv) Pair(x, w []uint16, scratch []float32) {
	t := c.Kernels.tier
	c.paired, c.X, c.W = pairedConvs[t], mem.Cast[float32](x), mem.Cast[float32](w)
	if c.Flat && len(w) > 0 {
		c.W = scratch
		words, halves := Matrix[uint32]{mem.Cast[uint32](scratch), c.Out}, Matrix[byte]{mem.Cast[byte](w), 2 * c.Out}
		narrowFormats[narrowKey{t.name, BFloat16}].across(words, halves, len(w)/c.Out, c.Out)
	}
	c.Kernels, c.In = &c.paired.kernels, c.In/2
}

// RunTask computes one block of rows.
func (c *HalfConv) RunTask(worker, task int) {
	sums, order := c.sumBlock(worker, task)
	if c.paired != nil && c.Out == c.padded && c.Activation != activation.Sigmoid {
		for _, row := range order {
			_ = c.HalfY[int(row)*c.Out+c.Out-1]
		}
		c.paired.scatter(c.HalfY, sums, c.Bias, c.HalfResidual, order, len(order), c.Out, c.flags(len(c.HalfResidual), len(c.HalfY)))
		return
	}
	t, spare := c.Kernels.tier, sums[c.block*c.padded:][:c.Out]
	for p, row := range order {
		sum, at := sums[p*c.padded:][:c.Out], int(row)*c.Out
		if len(c.Bias) > 0 {
			t.f32.Add(sum, sum, c.Bias)
		}
		if len(c.HalfResidual) > 0 {
			Widen(t.name, spare, c.HalfResidual[at:][:c.Out], c.Brain)
			t.f32.Add(sum, sum, spare)
		}
		switch c.Activation {
		case activation.None:
		case activation.ReLU:
			t.f32.ReLU(sum, sum)
		case activation.Sigmoid:
			t.f32.Sigmoid(sum, sum)
		}
		Narrow(t.name, c.HalfY[at:], sum, c.Brain)
	}
}
