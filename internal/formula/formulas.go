package formula

import "math"

var (
	a, b, c, d = operand(0), operand(1), operand(2), operand(3)
	zero, one  = Const(0), Const(1)
)

// Arithmetic on the operands a and b. Maximum and Minimum are NaN if either is.
var (
	Add     = define("Add", a.Add(b))
	Sub     = define("Sub", a.Sub(b))
	Mul     = define("Mul", a.Mul(b))
	Div     = define("Div", a.Div(b))
	Maximum = define("Maximum", a.Max(b))
	Minimum = define("Minimum", a.Min(b))
	Pow     = define("Pow", pow(a, b))
)

// Clamp is a, raised to b and then lowered to c. NaN stays NaN.
var Clamp = define("Clamp", clamp(a, b, c))

// The single steps that no op is.
var (
	MulAdd = define("MulAdd", a.MulAdd(b, c))
	IfLess = define("IfLess", a.IfLess(b, c, d))
)

// Functions of one operand.
var (
	Neg       = define("Neg", a.Neg())
	Abs       = define("Abs", a.Abs())
	Sqrt      = define("Sqrt", a.Sqrt())
	Exp       = define("Exp", a.Exp())
	Log       = define("Log", a.Log())
	HalfPower = define("HalfPower", halfPower(a))
	Floor     = define("Floor", a.Floor())
	Ceil      = define("Ceil", a.Neg().Floor().Neg())
	Round     = define("Round", a.Round())
	Sin       = define("Sin", a.Sin())
	Cos       = define("Cos", a.Cos())
	Erf       = define("Erf", erf(a))
	Tanh      = define("Tanh", tanh(a))
	ReLU      = define("ReLU", a.IfLess(zero, zero, a))
	Sigmoid   = define("Sigmoid", sigmoid(a))
	SiLU      = define("SiLU", a.Mul(sigmoid(a)))
	GELU      = define("GELU", gelu(a))
	GELUTanh  = define("GELUTanh", a.Mul(sigmoid(geluLogit(a))))
)

// A gradient a, times a function's derivative. For ReLU, Sigmoid and Tanh, b is the
// function's result, and for the others its argument.
var (
	AbsBackward      = define("AbsBackward", b.IfLess(zero, a.Neg(), zero.IfLess(b, a, zero)))
	ReLUBackward     = define("ReLUBackward", b.ifEqual(zero, zero, a))
	SigmoidBackward  = define("SigmoidBackward", a.Mul(b).Mul(one.Sub(b)))
	TanhBackward     = define("TanhBackward", a.Mul(one.Sub(b)).Mul(one.Add(b)))
	ErfBackward      = define("ErfBackward", a.Mul(b.Mul(b).Neg().expNonPositive().Mul(Const(2/math.SqrtPi))))
	SiLUBackward     = define("SiLUBackward", a.Mul(gateSlope(b, b)))
	GELUBackward     = define("GELUBackward", a.Mul(geluSlope(b)))
	GELUTanhBackward = define("GELUTanhBackward", a.Mul(geluTanhSlope(b)))
)

// Parts of ops on rows.
var (
	// Copy is a, bit for bit.
	Copy = define("Copy", a)
	// ExpNonPositive is exp(a), for a ≤ 0.
	ExpNonPositive = define("ExpNonPositive", a.expNonPositive())
	// ExpBelow is exp(a - b), for a ≤ b.
	ExpBelow = define("ExpBelow", a.Sub(b).expNonPositive())
	// SubTwice is (a - b) - c.
	SubTwice = define("SubTwice", a.Sub(b).Sub(c))
	// AddMask is a + b, or -Inf where b is, whatever a is.
	AddMask = define("AddMask", b.ifEqual(Const(math.Inf(-1)), b, a.Add(b)))
	// SubMul is (a - b)·c.
	SubMul = define("SubMul", a.Sub(b).Mul(c))
	// SubExpMul is a - exp(b)·c.
	SubExpMul = define("SubExpMul", a.Sub(b.Exp().Mul(c)))
	// Affine is (a·b)·c + d.
	Affine = define("Affine", a.Mul(b).MulAdd(c, d))
	// Project is (a - b·c)·d.
	Project = define("Project", a.Sub(b.Mul(c)).Mul(d))
	// TwoProducts is a·b + c·d.
	TwoProducts = define("TwoProducts", a.MulAdd(b, c.Mul(d)))
)

// BoxMuller is sqrt(-2 ln a)·sin(πb). It has the standard normal distribution if
// a is uniform in (0, 1] and b in (-½, ½), by Box and Muller's transform.
var BoxMuller = define("BoxMuller", a.Log().Mul(Const(-2)).Sqrt().Mul(oddSeries(b.Mul(Const(math.Pi)), -1, 7, 11)))

// The tanh form of GELU is x·sigmoid(GELULinear·x + GELUCubic·x³).
const (
	GELULinear = 2 * math.Sqrt2 / math.SqrtPi
	GELUCubic  = 0.044715 * GELULinear
)

// oddSeries returns sinh x, or with a sign of -1 sin x, by so many terms of
// Taylor's series in each precision.
func oddSeries(x Expr, sign float64, single, double int) Expr {
	terms := oddTerms(sign, double)
	return x.Mul(x.Mul(x).poly(terms[:single], terms))
}

func oddTerms(sign float64, count int) []float64 {
	terms := []float64{1}
	for n := 1; n < count; n++ {
		terms = append(terms, sign*terms[n-1]/float64(2*n*(2*n+1)))
	}
	return terms
}

// SineTerms returns the polynomial in x² that is sin(x)/x within ±π/2, for floats of so many bytes.
func SineTerms(size int) []float64 { return oddTerms(-1, 3+size) }

// SineLimit is the magnitude from which the generated loops of Sin and Cos leave x as it is, for Go to finish.
const SineLimit = 1 << 16

func clamp(x, low, high Expr) Expr {
	raised := x.IfLess(low, low, x)
	return high.IfLess(raised, high, raised)
}

// halfPower is a square root with the special cases of a power.
func halfPower(x Expr) Expr { return x.ifEqual(Const(math.Inf(-1)), x.Neg(), x.Sqrt().Abs()) }

// pow has the special cases of IEEE 754. A square is one product, and a square root is taken as such.
func pow(x, y Expr) Expr {
	base := x.Abs()
	size := y.ifEqual(zero, one, base.ifEqual(one, one, apply(OpPower, base, y)))
	half := y.Mul(Const(0.5))
	whole := half.Floor().ifEqual(half, size, size.copySign(x))
	root := halfPower(x)
	fractional := y.ifEqual(Const(0.5), root, root.ifEqual(root, size, root))
	return y.ifEqual(Const(2), x.Mul(x), y.Floor().ifEqual(y, whole, fractional))
}

// erf is Taylor's series near 0, where 1 - 2Φ(-√2·|x|) would cancel.
func erf(x Expr) Expr {
	terms, factor := make([]float64, 15), 2/math.SqrtPi
	for n := range terms {
		terms[n] = factor / float64(2*n+1)
		factor /= -float64(n + 1)
	}
	size := x.Abs()
	tail, _ := normalTail(size.Mul(Const(math.Sqrt2)))
	far := tail.MulAdd(Const(-2), one).copySign(x)
	return size.IfLess(Const(0.75), x.Mul(x.Mul(x).poly(terms[:8], terms)), far)
}

// tanh is (1-t²)/(1+t²) with t = exp(-|x|). Near 0, where that would cancel, the
// numerator is 2t·sinh x.
func tanh(x Expr) Expr {
	size := x.Abs()
	t := size.Neg().expNonPositive()
	square := t.Mul(t)
	far := x.IfLess(zero, square.Sub(one), one.Sub(square))
	return size.IfLess(Const(0.75), t.Add(t).Mul(oddSeries(x, 1, 5, 9)), far).Div(one.Add(square))
}

func sigmoid(x Expr) Expr {
	t := x.Abs().Neg().expNonPositive()
	return x.IfLess(zero, t, one).Div(one.Add(t))
}

// gateSlope is the derivative of x·sigmoid(z), given z and x·dz/dx.
func gateSlope(z, xDz Expr) Expr {
	t := z.Abs().Neg().expNonPositive()
	greater := one.Div(one.Add(t))
	lesser := t.Mul(greater)
	return xDz.MulAdd(lesser.Mul(greater), z.IfLess(zero, lesser, greater))
}

func geluLogit(x Expr) Expr { return x.Mul(x.Mul(x).MulAdd(Const(GELUCubic), Const(GELULinear))) }

// geluTanhSlope limits x to where the slope has long been 0 or 1, so that x³ is finite.
func geluTanhSlope(x Expr) Expr {
	low, high := Const(-30), Const(30)
	x = x.IfLess(low, low, high.IfLess(x, high, x))
	return gateSlope(geluLogit(x), x.Mul(x.Mul(x).MulAdd(Const(3*GELUCubic), Const(GELULinear))))
}

// normal returns the normal distribution function Φ(x), and exp(-x²/2). The
// lower tail keeps its relative accuracy, which 1 + erf would lose.
func normal(x Expr) (cumulative, gaussian Expr) {
	tail, gaussian := normalTail(x)
	return x.IfLess(zero, tail, one.Sub(tail)), gaussian
}

// normalTail returns Φ(-|x|), and exp(-x²/2).
func normalTail(x Expr) (tail, gaussian Expr) {
	four := Const(4)
	t := four.Div(x.Abs().Add(four))
	gaussian = apply(OpGaussian, x)
	return t.Sub(Const(0.5)).poly(ofTwice(tailSingle), ofTwice(tailDouble)).Mul(t).Mul(gaussian), gaussian
}

// ofTwice returns the coefficients of p(2x).
func ofTwice(p []float64) (q []float64) {
	for power, term := range p {
		q = append(q, math.Ldexp(term, power))
	}
	return q
}

func gelu(x Expr) Expr {
	cumulative, _ := normal(x)
	return x.Mul(cumulative)
}

func geluSlope(x Expr) Expr {
	cumulative, gaussian := normal(x)
	return x.Mul(Const(1/(math.Sqrt2*math.SqrtPi))).MulAdd(gaussian, cumulative)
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
