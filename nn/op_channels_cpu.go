package nn

import (
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/nn/internal/channels"
	"github.com/kiln/kiln/tensor"
)

func affineOnCPU[T float32 | float64](c *tensor.Call) {
	in := func(i int) []T { return mem.Cast[T](c.In[i].Data) }
	f := channels.Affine[T]{Centre: in(affineCentre), Scale: in(affineScale), Shift: in(affineShift), Gain: in(affineGain), ReLU: c.Attrs.Bool("relu")}
	l, tier := layoutOf(c.In[affineX].Shape), cpu.Tier(c.InstructionSet())
	y, x, extra := mem.Cast[T](c.Out[0].Data), in(affineX), in(affineExtra)
	if len(f.Gain) == 0 {
		f.Gain = slices.Repeat([]T{1}, l.channels)
	}
	if !l.hasLongPlanes() {
		for _, values := range []*[]T{&f.Centre, &f.Scale, &f.Shift, &f.Gain} {
			*values = forEachPosition(c, l, *values)
		}
		width := len(f.Centre)
		c.ParallelFor(len(y), max(1, channelGrain/width)*width, func(_, start, end int) {
			f.Apply(tier, y[start:end], x[start:], extra[min(start, len(extra)):])
		})
		return
	}
	k, one := vec.For[T](tier), []T{1}
	c.ParallelFor(len(y), channelGrain, func(_, start, end int) {
		for start < end {
			n, j := min(end-start, l.run(), l.positions-start%l.positions), start/l.positions%l.channels
			part := y[start:][:n]
			k.Map(formula.Sub, part, x[start:][:n], f.Centre[j:j+1])
			k.Map(formula.Affine, part, part, one, f.Scale[j:j+1], f.Shift[j:j+1])
			if len(extra) > 0 {
				k.Map(formula.Affine, part, extra[start:][:n], one, f.Gain[j:j+1], part)
			}
			if f.ReLU {
				k.Map(formula.ReLU, part, part)
			}
			start += n
		}
	})
}

// forEachPosition repeats each channel's value, so that a batch entry is one row with a value for each column.
func forEachPosition[T float32 | float64](c *tensor.Call, l channelLayout, values []T) []T {
	if l.positions == 1 {
		return values
	}
	repeated := tensor.Scratch[T](c, l.channels*l.positions)
	for j, v := range values {
		layout.Fill(repeated[j*l.positions:][:l.positions], v)
	}
	return repeated
}

func momentsOnCPU[T float32 | float64](c *tensor.Call) {
	l := layoutOf(c.In[0].Shape)
	if l.hasLongPlanes() {
		planeMomentsOnCPU[T](c, l)
		return
	}
	x := mem.Cast[T](c.In[0].Data)
	centre := forEachPosition(c, l, mem.Cast[T](c.In[1].Data))
	sums := mem.Cast[T](c.Out[0].Data)
	width, tier, g, gCentre := len(centre), cpu.Tier(c.InstructionSet()), x, centre
	if c.In[2].Present() {
		g, gCentre = mem.Cast[T](c.In[2].Data), make([]T, width)
	}
	size, space := l.run()*l.channels, tensor.Scratch[T](c, c.Threads()*cpu.Apart[T](2*width))
	c.ParallelFor(c.Out[0].Shape[0], channelGrain/size, func(worker, start, end int) {
		for run := start; run < end; run++ {
			first, byChannel := run*size, sums[run*2*l.channels:][:2*l.channels]
			byColumn := byChannel
			if l.positions > 1 {
				byColumn = space[worker*cpu.Apart[T](2*width):][:2*width]
			}
			channels.Moments(tier, byColumn, g[first:min(len(g), first+size)], x[first:], gCentre, centre)
			for j := 0; j < len(byChannel) && l.positions > 1; j++ {
				byChannel[j] = vec.For[T](tier).Sum(byColumn[j*l.positions:][:l.positions])
			}
		}
	})
}

// planeMomentsOnCPU gathers a run of one channel from its planes, and sums that.
func planeMomentsOnCPU[T float32 | float64](c *tensor.Call, l channelLayout) {
	x := mem.Cast[T](c.In[0].Data)
	centre := mem.Cast[T](c.In[1].Data)
	grad := mem.Cast[T](c.In[2].Data)
	k, sums := vec.For[T](cpu.Tier(c.InstructionSet())), mem.Cast[T](c.Out[0].Data)
	space := tensor.Scratch[T](c, c.Threads()*cpu.Apart[T](2*l.run()))
	c.ParallelFor(len(sums)/2, channelGrain/l.run(), func(worker, start, end int) {
		for task := start; task < end; task++ {
			run, j := task/l.channels, task%l.channels
			first, own := run*l.run(), space[worker*cpu.Apart[T](2*l.run()):]
			deviations := own[:min(l.run(), l.rows-first)]
			g := deviations
			if len(grad) > 0 {
				g = own[l.run():][:len(deviations)]
			}
			for done := 0; done < len(deviations); {
				at, n := l.index(first+done, j), min(len(deviations)-done, l.positions-(first+done)%l.positions)
				k.Map(formula.Sub, deviations[done:][:n], x[at:][:n], centre[j:j+1])
				if len(grad) > 0 {
					copy(g[done:], grad[at:][:n])
				}
				done += n
			}
			sums[2*run*l.channels+j], sums[(2*run+1)*l.channels+j] = k.Sum(g), k.Dot(g, deviations)
		}
	})
}
