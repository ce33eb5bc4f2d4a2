package cpu

// trainingKernels is empty where plain Go does the job. gap is the bytes from
// element n of a row to the start of the next.
type trainingKernels[T Float] struct {
	outer   [][]outerTile[T] // for panels of 1, 2, … vectors, tallest first
	fetch   func(a []T, rows []int32, n, stride int)
	affine  func(y, x, extra, centre, scale, shift, gain []T, rows, n, gap, flags int)
	moments func(a, b, aCentre, bCentre, first, second []T, rows, n, gap int)
}

// ChannelAffine is y = (x − Centre)·Scale + Shift + extra·Gain, for each row.
// Its slices have one length, the channels, which is not 0.
type ChannelAffine[T Float] struct {
	Centre, Scale, Shift, Gain []T
	ReLU                       bool
}

// Apply maps whole rows. extra is like x, or empty.
func (f *ChannelAffine[T]) Apply(k *Kernels[T], y, x, extra []T) {
	n, done, flags := len(f.Centre), 0, 0
	x, scale, shift, gain := x[:len(y)], f.Scale[:n], f.Shift[:n], f.Gain[:n]
	if len(extra) > 0 {
		extra, flags = extra[:len(y)], accumulate
	}
	if f.ReLU {
		flags |= applyReLU
	}
	if k.training.affine != nil {
		done = k.wholeVectors(n)
		k.training.affine(y, x, extra, f.Centre, scale, shift, gain, len(y)/n, done, (n-done)*sizeOf[T](), flags)
	}
	for at := 0; done < n && at < len(y); at += n {
		for j := done; j < n; j++ {
			v := (x[at+j]-f.Centre[j])*scale[j] + shift[j]
			if len(extra) > 0 {
				v += extra[at+j] * gain[j]
			}
			if f.ReLU {
				v = max(0, v)
			}
			y[at+j] = v
		}
	}
}

// ChannelMoments sets the first half of sums to the sum over the rows of
// a − aCentre, and the second to that of (a − aCentre)·(b − bCentre).
func (k *Kernels[T]) ChannelMoments(sums, a, b, aCentre, bCentre []T) {
	n, done := len(aCentre), 0
	b, bCentre = b[:len(a)], bCentre[:n]
	first, second := sums[:n], sums[n:2*n]
	clear(sums)
	if k.training.moments != nil {
		done = k.wholeVectors(n)
		k.training.moments(a, b, aCentre, bCentre, first, second, len(a)/n, done, (n-done)*sizeOf[T]())
	}
	for at := 0; done < n && at < len(a); at += n {
		for j := done; j < n; j++ {
			d := a[at+j] - aCentre[j]
			first[j] += d
			second[j] += d * (b[at+j] - bCentre[j])
		}
	}
}
