package formula

// The limits of UMAP's forces.
const (
	// LeastSquare stands for any squared distance below it, so that a force at 0 is 0 and not NaN.
	LeastSquare = 1e-30
	// GreatestExponent bounds the logarithm of a squared distance's power.
	GreatestExponent = 60
	// Softening keeps a repulsion finite.
	Softening = 0.001
	// GreatestForce is where each coordinate of a force is clipped.
	GreatestForce = 4
)

// UMAP's forces. a is a squared distance, and similarity is 1/(1 + b·aᶜ).
var (
	// Attraction is d·aᶜ/(a·(1 + b·aᶜ)).
	Attraction = define("Attraction", attraction(atLeast(a, LeastSquare)))
	// Repulsion is d/((Softening + a)·(1 + b·aᶜ)).
	Repulsion = define("Repulsion", d.div(a.add(num(Softening)).mul(b.mulAdd(power(atLeast(a, LeastSquare)), one))))
	// AddForce is a + d·clip(b·c).
	AddForce = define("AddForce", atMost(atLeast(b.mul(c), -GreatestForce), GreatestForce).mulAdd(d, a))
)

func atLeast(x *expr, limit float64) *expr { return ifLess(x, num(limit), num(limit), x) }
func atMost(x *expr, limit float64) *expr  { return ifLess(num(limit), x, num(limit), x) }

func power(s *expr) *expr { return apply(OpExp, atMost(apply(OpLog, s).mul(c), GreatestExponent)) }

func attraction(s *expr) *expr {
	p := power(s)
	return d.mul(p).div(s.mul(b.mulAdd(p, one)))
}
