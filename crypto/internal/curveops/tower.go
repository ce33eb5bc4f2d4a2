package curveops

import (
	"math/big"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/crypto/internal/gpufield"
	"github.com/kiln/kiln/internal/mem"
)

type value = gpufield.Value

const zero = gpufield.Zero

// element is one value for Fp, or two for Fp2 = Fp[u]/(u² + 1), the real part first.
// Where lanes work in pairs, each holds one of the two.
type element []value

// tower records arithmetic on elements of one degree, for a modulus of 3 modulo 4.
// Roots, signs and the test for reduced limbs are not for pairs.
type tower struct {
	*gpufield.Program
	modulus *big.Int
	degree  int
	paired  bool
}

// parts returns the values in an element.
func (t tower) parts() int {
	if t.paired {
		return 1
	}
	return t.degree
}

// unpaired returns the tower whose elements are whole in each lane, as constants are.
func (t tower) unpaired() tower { return tower{t.Program, t.modulus, t.degree, false} }

// base returns the tower of Fp.
func (t tower) base() tower { return tower{t.Program, t.modulus, 1, false} }

// share takes an element of the unpaired tower.
func (t tower) share(x element) element {
	if t.paired {
		return element{t.ByLane(x[0], x[1])}
	}
	return x
}

func (t tower) each(part func(i int) value) element {
	z := make(element, t.parts())
	for i := range z {
		z[i] = part(i)
	}
	return z
}

func (t tower) int(k int64) element { return t.share(element{t.Int(k), zero}[:t.degree]) }

// constants returns gnark-crypto's elements, or the coordinates of its points, in an unpaired tower.
func constants[E any](t tower, elements ...E) (all []element) {
	size := t.Limbs / 2
	for words := range slices.Chunk(mem.Cast[uint64](elements), t.degree*size) {
		all = append(all, t.each(func(i int) value { return t.Plain(integerOf(words[i*size:][:size])) }))
	}
	return all
}

// place is for part i of element j, in an item that has so many elements.
func (t tower) place(port, elements, j, i int) gpufield.Place {
	place := gpufield.Place{Port: port, Stride: elements * t.degree * t.Limbs, Offset: (j*t.degree + i) * t.Limbs, Words: t.Limbs}
	if t.paired {
		place.Second = t.Limbs
	}
	return place
}

// load returns a thread's item. Beyond the input's end, that is 1 and then zeros.
// To load an item again is often better than to keep it in registers.
func (t tower) load(port, elements int) []element {
	all, fallback := make([]element, elements), t.int(1)
	for j := range all {
		all[j] = t.each(func(i int) value { return t.Load(t.place(port, elements, j, i), fallback[i]) })
		fallback = t.int(0)
	}
	return all
}

// store writes to the first output, from some position of an item of so many elements.
func (t tower) store(elements, first int, xs ...element) { t.storeAt(elements, zero, 0, first, xs...) }

// storeAt is store so many strides of elements further on, as in [gpufield.Program.StoreAt].
func (t tower) storeAt(elements int, strides value, stride, first int, xs ...element) {
	for j, x := range xs {
		for i, v := range x {
			t.StoreAt(t.place(0, elements, first+j, i), strides, stride*t.degree*t.Limbs, v)
		}
	}
}

// not, both and either take conditions.
func (t tower) not(c value) value       { return t.Select(c, zero, t.Number(1)) }
func (t tower) both(c, d value) value   { return t.Select(c, d, zero) }
func (t tower) either(c, d value) value { return t.Select(c, c, d) }

func (t tower) nonzero(xs ...element) (c value) {
	for _, v := range slices.Concat(xs...) {
		c = t.either(c, v)
	}
	if t.paired {
		return t.InEitherLane(c)
	}
	return t.not(t.not(c)) // which takes one register
}

func (t tower) differ(x, y element) value {
	return t.nonzero(t.each(func(i int) value { return t.Xor(x[i], y[i]) }))
}

// reduced holds if all the limbs are below the modulus.
func (t tower) reduced(xs ...element) value {
	c := t.Number(1)
	for _, v := range slices.Concat(xs...) {
		c = t.both(c, t.Less(v, t.Plain(t.modulus)))
	}
	return c
}

func (t tower) choose(c value, x, y element) element {
	return t.each(func(i int) value { return t.Select(c, x[i], y[i]) })
}

func (t tower) add(x, y element) element {
	return t.each(func(i int) value { return t.Add(x[i], y[i]) })
}

func (t tower) sub(x, y element) element {
	return t.each(func(i int) value { return t.Sub(x[i], y[i]) })
}

func (t tower) neg(x element) element { return t.sub(t.int(0), x) }

func (t tower) scale(x element, k value) element {
	return t.each(func(i int) value { return t.Mul(x[i], k) })
}

// times returns x times a positive integer, by additions.
func (t tower) times(x element, k uint) element {
	z := x
	for bit := bits.Len(k) - 2; bit >= 0; bit-- {
		z = t.add(z, z)
		if k>>bit&1 != 0 {
			z = t.add(z, x)
		}
	}
	return z
}

func (t tower) mul(x, y element) element {
	switch {
	case t.paired:
		return t.dot([]element{x}, []element{y})
	case t.degree == 1 || y[1] == zero:
		return t.scale(x, y[0])
	}
	re, im := t.Mul(x[0], y[0]), t.Mul(x[1], y[1])
	return element{t.Sub(re, im), t.Sub(t.Sub(t.Mul(t.Add(x[0], x[1]), t.Add(y[0], y[1])), re), im)}
}

// mulConstant is mul for a k of the unpaired tower.
func (t tower) mulConstant(x, k element) element {
	switch {
	case !t.paired:
		return t.mul(x, k)
	case k[1] == zero:
		return t.scale(x, k[0])
	}
	return element{t.Dot([]value{k[0], t.ByLane(t.Sub(zero, k[1]), k[1])}, []value{x[0], t.Partner(x[0])})}
}

// dot returns Σ xs[i]·ys[i], with one reduction in each lane where it can.
func (t tower) dot(xs, ys []element) element {
	if t.parts() == 2 {
		sum := t.int(0)
		for i, x := range xs {
			sum = t.add(sum, t.mul(x, ys[i]))
		}
		return sum
	}
	if !t.paired {
		return element{t.Dot(slices.Concat(xs...), slices.Concat(ys...))}
	}
	var left, right []value
	for i, x := range xs { // x·y = x·y₀ + (x·u)·y₁
		other := t.Partner(x[0])
		left = append(left, x[0], t.ByLane(t.Complement(other), other))
		right = append(right, t.InLane(ys[i][0], 0), t.InLane(ys[i][0], 1))
	}
	return element{t.Dot(left, right)}
}

func (t tower) square(x element) element {
	switch {
	case t.degree == 1:
		return t.mul(x, x)
	case t.paired:
		other := t.Partner(x[0])
		return element{t.Mul(t.Add(t.ByLane(x[0], other), other), t.Sub(x[0], t.ByLane(other, zero)))}
	}
	return element{t.Mul(t.Add(x[0], x[1]), t.Sub(x[0], x[1])), t.Mul(t.Add(x[0], x[0]), x[1])}
}

func (t tower) conjugate(x element) element {
	if t.degree == 1 {
		return x
	}
	return t.share(element{x[0], t.Sub(zero, x[len(x)-1])})
}

func (t tower) norm(x element) value {
	if t.degree == 1 {
		return x[0]
	}
	if t.paired {
		x = element{x[0], t.Partner(x[0])}
	}
	return t.Dot(x, x)
}

// cofactor returns what x is multiplied by to give its norm.
func (t tower) cofactor(x element) element {
	if t.degree == 1 {
		return t.int(1)
	}
	return t.conjugate(x)
}

// invert gives zero for zero.
func (t tower) invert(x element) element { return t.scale(t.cofactor(x), t.Invert(t.norm(x))) }

func (t tower) div(x, y element) element { return t.mul(x, t.invert(y)) }

// inverseRoot returns x^((p − 3)/4). Times x, that is a root of x or else of −x.
func (t tower) inverseRoot(x value) value { return t.Exp(x, new(big.Int).Rsh(t.modulus, 2)) }

func (t tower) isSquare(x element) value {
	norm := t.norm(x)
	root := t.Mul(norm, t.inverseRoot(norm))
	return t.not(t.Xor(t.Mul(root, root), norm))
}

// sqrt returns a root of x, if there is one.
func (t tower) sqrt(x element) element {
	norm := t.norm(x)
	return t.sqrtByLength(x, t.Mul(norm, t.inverseRoot(norm)))
}

// sqrtByLength is sqrt, given a root of the norm.
func (t tower) sqrtByLength(x element, length value) element {
	if t.degree == 1 {
		return element{length}
	}
	// The real part's square is (x₀ ± length)/2. If the one tried is no square,
	// it is minus the imaginary part's square.
	half := t.Invert(t.Int(2))
	d := t.Mul(t.Add(x[0], length), half)
	d = t.Select(d, d, x[0])
	inverse := t.inverseRoot(d)
	root, other := t.Mul(d, inverse), t.Mul(t.Mul(x[1], inverse), half)
	return t.choose(t.Xor(t.Mul(root, root), d), element{other, t.Sub(zero, root)}, element{root, other})
}

// odd returns RFC 9380's sgn0, as a plain 0 or 1.
func (t tower) odd(x element) value {
	return t.And(t.Integer(t.either(x[0], x[t.degree-1])), t.Number(1))
}

// larger returns a plain 1 if x comes after −x in the order of compressed points, and else 0.
func (t tower) larger(x element) value {
	return t.Less(t.Plain(new(big.Int).Rsh(t.modulus, 1)), t.Integer(t.either(x[t.degree-1], x[0])))
}

func (t tower) negateIf(c value, x element) element { return t.choose(c, t.neg(x), x) }

// timesXi returns (1 + u)·x. BLS12-381 has Fp6 = Fp2[v]/(v³ − 1 − u) and Fp12 = Fp6[w]/(w² − v).
func (t tower) timesXi(x element) element {
	if t.paired {
		other := t.Partner(x[0])
		return element{t.Add(x[0], t.ByLane(t.Sub(zero, other), other))}
	}
	return element{t.Sub(x[0], x[1]), t.Add(x[0], x[1])}
}

func pairwise(op func(x, y element) element, x, y []element) []element {
	z := make([]element, len(x))
	for i := range z {
		z[i] = op(x[i], y[i])
	}
	return z
}

func (t tower) mul6(x, y []element) []element {
	d := pairwise(t.mul, x, y)
	cross := func(i, j int) element {
		return t.sub(t.sub(t.mul(t.add(x[i], x[j]), t.add(y[i], y[j])), d[i]), d[j])
	}
	return []element{t.add(d[0], t.timesXi(cross(1, 2))), t.add(cross(0, 1), t.timesXi(d[2])), t.add(cross(0, 2), d[1])}
}

// mul12 stores the product of two elements of Fp12, each six of Fp2 in gnark-crypto's order,
// that operand loads from a port.
func (t tower) mul12(operand func(port int) []element) {
	even := t.mul6(operand(0)[:3], operand(1)[:3])
	odd := t.mul6(operand(0)[3:], operand(1)[3:])
	t.store(6, 0, pairwise(t.add, even, []element{t.timesXi(odd[2]), odd[0], odd[1]})...)
	both, x, y := pairwise(t.add, even, odd), operand(0), operand(1)
	t.store(6, 3, pairwise(t.sub, t.mul6(pairwise(t.add, x[:3], x[3:]), pairwise(t.add, y[:3], y[3:])), both)...)
}
