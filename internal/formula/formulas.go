package formula

import "math"

var (
	a, b, c, d = operand(0), operand(1), operand(2), operand(3)
	zero, one  = num(0), num(1)
)

// Arithmetic on the operands a and b. Maximum and Minimum are NaN if either is.
var (
	Add     = define("Add", a.add(b))
	Sub     = define("Sub", a.sub(b))
	Mul     = define("Mul", a.mul(b))
	Div     = define("Div", a.div(b))
	Maximum = define("Maximum", ifEqual(b, b, ifLess(a, b, b, a), b))
	Minimum = define("Minimum", ifEqual(b, b, ifLess(b, a, b, a), b))
)

// Functions of one operand.
var (
	Neg      = define("Neg", a.neg())
	Abs      = define("Abs", a.abs())
	Sqrt     = define("Sqrt", apply(OpSqrt, a))
	Exp      = define("Exp", apply(OpExp, a))
	Log      = define("Log", apply(OpLog, a))
	Tanh     = define("Tanh", tanh(a))
	ReLU     = define("ReLU", ifLess(a, zero, zero, a))
	Sigmoid  = define("Sigmoid", sigmoid(a))
	SiLU     = define("SiLU", a.mul(sigmoid(a)))
	GELU     = define("GELU", gelu(a))
	GELUTanh = define("GELUTanh", a.mul(sigmoid(geluLogit(a))))
)

// A gradient a, times a function's slope. For ReLU, Sigmoid and Tanh, b is the
// function's result, and for the others its argument.
var (
	AbsBackward      = define("AbsBackward", ifLess(b, zero, a.neg(), ifLess(zero, b, a, zero)))
	ReLUBackward     = define("ReLUBackward", ifEqual(b, zero, zero, a))
	SigmoidBackward  = define("SigmoidBackward", a.mul(b).mul(one.sub(b)))
	TanhBackward     = define("TanhBackward", a.mul(one.sub(b)).mul(one.add(b)))
	SiLUBackward     = define("SiLUBackward", a.mul(gateSlope(b, b)))
	GELUBackward     = define("GELUBackward", a.mul(geluSlope(b)))
	GELUTanhBackward = define("GELUTanhBackward", a.mul(geluTanhSlope(b)))
)

// Parts of ops on rows.
var (
	// ExpBelow is exp(a - b), for a ≤ b.
	ExpBelow = define("ExpBelow", a.sub(b).decay())
	// SubTwice is (a - b) - c.
	SubTwice = define("SubTwice", a.sub(b).sub(c))
	// SubMul is (a - b)·c.
	SubMul = define("SubMul", a.sub(b).mul(c))
	// SubExpMul is a - exp(b)·c.
	SubExpMul = define("SubExpMul", a.sub(apply(OpExp, b).mul(c)))
	// Affine is (a·b)·c + d.
	Affine = define("Affine", a.mul(b).mulAdd(c, d))
	// Project is (a - b·c)·d.
	Project = define("Project", a.sub(b.mul(c)).mul(d))
	// TwoProducts is a·b + c·d.
	TwoProducts = define("TwoProducts", a.mulAdd(b, c.mul(d)))
)

// Gaussian is sqrt(-2 ln a)·sin(πb). It has the standard normal distribution if
// a is uniform in (0, 1] and b in (-½, ½), by Box and Muller's transform.
var Gaussian = define("Gaussian", apply(OpSqrt, apply(OpLog, a).mul(num(-2))).mul(oddSeries(b.mul(num(math.Pi)), -1, 7, 11)))

// The tanh form of GELU is x·sigmoid(GELULinear·x + GELUCubic·x³).
const (
	GELULinear = 2 * math.Sqrt2 / math.SqrtPi
	GELUCubic  = 0.044715 * GELULinear
)

// oddSeries returns sinh x, or with a sign of -1 sin x, by so many terms of
// Taylor's series in each precision.
func oddSeries(x *expr, sign float64, single, double int) *expr {
	terms := []float64{1}
	for n := 1; n < double; n++ {
		terms = append(terms, sign*terms[n-1]/float64(2*n*(2*n+1)))
	}
	return x.mul(x.mul(x).poly(terms[:single], terms))
}

// tanh is (1-t²)/(1+t²) with t = exp(-|x|). Near 0, where that would cancel, the
// numerator is 2t·sinh x.
func tanh(x *expr) *expr {
	size := x.abs()
	t := size.neg().decay()
	square := t.mul(t)
	far := ifLess(x, zero, square.sub(one), one.sub(square))
	return ifLess(size, num(0.75), t.add(t).mul(oddSeries(x, 1, 5, 9)), far).div(one.add(square))
}

func sigmoid(x *expr) *expr {
	t := x.abs().neg().decay()
	return ifLess(x, zero, t, one).div(one.add(t))
}

// gateSlope is the slope of x·sigmoid(z), given z and x·dz/dx.
func gateSlope(z, stretch *expr) *expr {
	t := z.abs().neg().decay()
	greater := one.div(one.add(t))
	lesser := t.mul(greater)
	return stretch.mulAdd(lesser.mul(greater), ifLess(z, zero, lesser, greater))
}

func geluLogit(x *expr) *expr { return x.mul(x.mul(x).mulAdd(num(GELUCubic), num(GELULinear))) }

// geluTanhSlope limits x to where the slope has long been 0 or 1, so that x³ is finite.
func geluTanhSlope(x *expr) *expr {
	low, high := num(-30), num(30)
	x = ifLess(x, low, low, ifLess(high, x, high, x))
	return gateSlope(geluLogit(x), x.mul(x.mul(x).mulAdd(num(3*GELUCubic), num(GELULinear))))
}

// normal returns the normal distribution function Φ(x), and exp(-x²/2). The
// lower tail keeps its relative accuracy, which 1 + erf would lose.
func normal(x *expr) (cumulative, bell *expr) {
	four := num(4)
	t := four.div(x.abs().add(four))
	bell = apply(OpBell, x)
	tail := t.sub(num(0.5)).poly(ofTwice(tailSingle), ofTwice(tailDouble)).mul(t).mul(bell)
	return ifLess(x, zero, tail, one.sub(tail)), bell
}

// ofTwice returns the coefficients of p(2x).
func ofTwice(p []float64) (q []float64) {
	for power, term := range p {
		q = append(q, math.Ldexp(term, power))
	}
	return q
}

func gelu(x *expr) *expr {
	cumulative, _ := normal(x)
	return x.mul(cumulative)
}

func geluSlope(x *expr) *expr {
	cumulative, bell := normal(x)
	return x.mul(num(1/(math.Sqrt2*math.SqrtPi))).mulAdd(bell, cumulative)
}

// With t = 4/(4+x), these polynomials in 2t-1 interpolate Φ(-x)·exp(x²/2)/t at
// Chebyshev nodes, for x from 0 to 15 and to 39, where Φ(-x) underflows.
var tailSingle = []float64{
	0.188821285, 0.151974149, 0.0967841708, 0.0466308267, 0.0151015464,
	0.0018813506, -0.000880243206, -0.000391720422, 4.72491299e-05, 3.13895964e-05,
}

var tailDouble = []float64{
	0.18882128260393788, 0.15197416049297302, 0.09678435018555366, 0.04663046448991484, 0.015099143722732553,
	0.0018850472416649731, -0.0008699230918130202, -0.00040770461415589335, 3.33360776856639e-05, 5.777373187865624e-05,
	-4.770616840517924e-07, -8.78616237857258e-06, 1.791534132880586e-07, 1.4800159472774858e-06, -1.573854734363797e-07,
	-2.553365319170769e-07, 6.787662191720766e-08, 3.86805020862218e-08, -2.1260133647891636e-08, -3.280219567077988e-09,
	4.836639582691868e-09, -4.910819201554942e-10, -6.041370200797311e-10, 1.8171383693026523e-10, -3.5701909390387154e-12,
}
