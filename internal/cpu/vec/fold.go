package vec

// leaf is the most elements that are added without splitting them in halves.
const leaf = 1024

// Sum returns the sum of x, in an order that depends only on its length and the
// tier. No element is rounded more than 260 + log₂ n times.
func (k *Kernels[T]) Sum(x []T) T {
	if len(x) > leaf {
		half := split(len(x))
		return k.Sum(x[:half]) + k.Sum(x[half:])
	}
	var s0, s1, s2, s3 T
	if n := k.folded(len(x)); n > 0 {
		s0, x = k.sum(&x[0], nil, n), x[n:]
	}
	for ; len(x) >= 4; x = x[4:] {
		s0, s1, s2, s3 = s0+x[0], s1+x[1], s2+x[2], s3+x[3]
	}
	for _, v := range x {
		s3 += v
	}
	return (s0 + s1) + (s2 + s3)
}

// Dot is Sum of the products of x and y.
func (k *Kernels[T]) Dot(x, y []T) T {
	y = y[:len(x)]
	if len(x) > leaf {
		half := split(len(x))
		return k.Dot(x[:half], y) + k.Dot(x[half:], y[half:])
	}
	var s0, s1, s2, s3 T
	if n := k.folded(len(x)); n > 0 {
		s0, x, y = k.dot(&x[0], &y[0], n), x[n:], y[n:]
	}
	for ; len(x) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for i, v := range x {
		s3 += v * y[i]
	}
	return (s0 + s1) + (s2 + s3)
}

// Max returns the greatest element of x, which is not empty, or NaN if one is.
func (k *Kernels[T]) Max(x []T) T {
	best := x[0]
	if n := k.folded(len(x)); n > 0 {
		best, x = k.greatest(&x[0], nil, n), x[n:]
	}
	for _, v := range x {
		best = max(best, v)
	}
	return best
}

// Min is Max for the least element.
func (k *Kernels[T]) Min(x []T) T {
	best := x[0]
	if n := k.folded(len(x)); n > 0 {
		best, x = k.least(&x[0], nil, n), x[n:]
	}
	for _, v := range x {
		best = min(best, v)
	}
	return best
}

// split returns about half of n, in whole leaves.
func split(n int) int { return (n/2 + leaf - 1) &^ (leaf - 1) }

// folded returns how many of n elements a fold's kernel takes, which is none on the portable tier.
func (k *Kernels[T]) folded(n int) int { return n &^ (k.foldStep - 1) }

// whole returns how many of n elements fill vectors, likewise.
func (k *Kernels[T]) whole(n int) int { return n &^ (k.lanes - 1) }
