package gpuops

import "github.com/kiln/kiln/kernel"

// MomentRows is the rows that one thread of ChannelMoments sums.
const MomentRows = 128

var (
	// ChannelAffine takes y, x, centre, scale, shift, extra, gain, the elements, the
	// channels, whether there is an extra and a gain, and whether to apply ReLU.
	ChannelAffine = wideFloats("channel_affine", channelAffine[kernel.F32], channelAffine[kernel.F64])
	// ChannelMoments takes the sums, [runs, 2, channels], x, centre, grad, the rows,
	// the channels and whether there is a grad. It has a thread for each run and channel.
	ChannelMoments = wideFloats("channel_moments", channelMoments[kernel.F32], channelMoments[kernel.F64])
)

func channelAffine[V float[V]](b *builder, e kernel.Elem[V]) {
	y, x, centre, scale, shift := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	extra, gain := kernel.Buffer(b, e), kernel.Buffer(b, e)
	n, channels, hasExtra, hasGain, rectify := param(b), param(b), param(b).NeK(0), param(b).NeK(0), param(b).NeK(0)
	eachThread(b, n, func(i u32) {
		j := i.Rem(channels)
		v := x.Load(i).Add(centre.Load(j).Neg()).FMA(scale.Load(j), shift.Load(j))
		v = loadOr(b, hasExtra, extra, i, kernel.Const[V](b, 0)).FMA(loadOr(b, hasGain, gain, j, kernel.Const[V](b, 1)), v)
		y.Store(i, kernel.Select(rectify, relu(b, v), v))
	})
}

func channelMoments[V float[V]](b *builder, e kernel.Elem[V]) {
	sums, x, centre, grad := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	rows, channels, hasGrad := param(b), param(b), param(b).NeK(0)
	eachThread(b, tilesOf(rows, MomentRows).Mul(channels), func(i u32) {
		run, j, sum := i.Div(channels), i.Rem(channels), zeros[V](b, 2)
		offset := centre.Load(j).Neg()
		b.ForStep(run.MulK(MomentRows), rows.Min(run.AddK(1).MulK(MomentRows)), b.U32(1), func(row u32) {
			at := row.Mul(channels).Add(j)
			d := x.Load(at).Add(offset)
			g := loadOr(b, hasGrad, grad, at, d)
			sum.set([]V{sum[0].Get().Add(g), g.FMA(d, sum[1].Get())})
		})
		for k, v := range sum.get() {
			sums.Store(run.MulK(2).AddK(k).Mul(channels).Add(j), v)
		}
	})
}
