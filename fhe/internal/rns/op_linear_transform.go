package rns

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/tensor"
)

// LinearTransform multiplies the slots of a ciphertext by a matrix, with double hoisting (Bossuat,
// Mouchet, Troncoso-Pastoriza and Hubaux, 2021). The result is Σ giant(Σ diagonal·baby(x)), where each
// step is a raised [KeySwitch] with a power, and only the sum is divided: by P, and with rescale by the last modulus.
// Before a giant step only the second polynomial is divided by P.
//
// The attributes giants and babies have the two powers of each diagonal. The inputs are x, the
// diagonals, and the keys for [KeyPowers]. A diagonal has the special limbs too, and may be short, as for [Multiply].
var LinearTransform = tensor.MustRegister(&tensor.Op{
	Name: "fhe.linear_transform", Internal: true, Doc: "a matrix, given by its diagonals, times the slots of a ciphertext",
	Inputs: []string{"x"}, Variadic: true, Outputs: []string{"y"},
	Attrs: []tensor.Attr{
		moduliAttr, specialAttr, {Name: "giants", Default: []uint64{}}, {Name: "babies", Default: []uint64{}}, {Name: "rescale", Default: false}, trustedAttr,
	},
	Shape:     linearTransformShape,
	Reference: linearTransformReference,
	CPU:       linearTransformOnCPU,
	Compose:   composeLinearTransform,
	Cases:     linearTransformCases,
	Work:      digitWords,
})

func distinct(powers ...[]uint64) []uint64 {
	all := slices.Concat(powers...)
	slices.Sort(all)
	return slices.Compact(all)
}

// KeyPowers lists, in ascending order, the powers that need a key.
func KeyPowers(giants, babies []uint64) []uint64 {
	return slices.DeleteFunc(distinct(giants, babies), func(power uint64) bool { return power == 1 })
}

// steps is the attributes and inputs of a [LinearTransform].
type steps[T any] struct {
	giants, babies []uint64
	diagonals      []T
	keys           map[uint64]T
}

func stepsOf[T any](a tensor.Attrs, in []T) steps[T] {
	s := steps[T]{giants: a.Uint64s("giants"), babies: a.Uint64s("babies"), keys: map[uint64]T{}}
	s.diagonals = in[1:][:len(s.giants)]
	for i, power := range KeyPowers(s.giants, s.babies) {
		s.keys[power] = in[1+len(s.giants)+i]
	}
	return s
}

func linearTransformShape(p *tensor.Plan) error {
	g, err := wantGadget(p)
	if err != nil {
		return err
	}
	giants, babies := p.Attrs.Uint64s("giants"), p.Attrs.Uint64s("babies")
	powers := KeyPowers(giants, babies)
	if len(giants) == 0 || len(babies) != len(giants) || len(p.In) != 1+len(giants)+len(powers) ||
		slices.ContainsFunc(powers, func(power uint64) bool { return power%2 == 0 || power >= uint64(2*g.n) }) {
		return fmt.Errorf("got %d inputs, the giants %v and the babies %v, want two odd powers below %d for each diagonal, and a key for each but 1: %w",
			len(p.In), giants, babies, 2*g.n, tensor.ErrArgument)
	}
	polys := min(p.In[0].Shape[0], 1) * 2
	err = p.Want(0, tensor.Uint64, polys, tensor.Dynamic, g.n)
	for i := 1; i < len(p.In) && err == nil; i++ {
		if i > len(giants) {
			err = g.wantKey(p, i)
		} else if err = p.Want(i, tensor.Uint64, 1, len(g.primes), tensor.Dynamic); err == nil {
			err = g.wantShort(p, i)
		}
	}
	kept := keptBy(p.Attrs)
	p.Output(tensor.Uint64, polys, kept, g.n)
	return cmp.Or(err, wantDivisors(g.primes, len(g.primes)-kept))
}

// keptBy returns the limbs of the result.
func keptBy(a tensor.Attrs) int {
	if a.Bool("rescale") {
		return len(a.Uint64s("moduli")) - 1
	}
	return len(a.Uint64s("moduli"))
}

func (g *gadget) wantShort(p *tensor.Plan, input int) error {
	if x := p.In[input]; !x.Present() || sizeOf(x) < 2 || g.n%sizeOf(x) != 0 {
		return fmt.Errorf("got the diagonal %v, want a size from 2 up that divides %d: %w", x, g.n, tensor.ErrShape)
	}
	requireLimbs(p, input, g.primes, nil)
	return nil
}

func linearTransformReference(c *tensor.Call) error {
	g, s, size := gadgetOf(c.Attrs, c.In[0].Spec), stepsOf(c.Attrs, c.In), c.Out[0].Len()/2
	zeros := func() [2][]uint64 {
		return [2][]uint64{make([]uint64, len(g.primes)*g.n), make([]uint64, len(g.primes)*g.n)}
	}
	add := func(sum, x, diagonal []uint64) {
		for at := range x {
			p := g.primes[at/g.n]
			sum[at] = (sum[at] + ntt.Mul(x[at], diagonal[at/(len(sum)/len(diagonal))], p)) % p
		}
	}
	x, one, total := c.In[0], []uint64{1}, zeros()
	digits := g.decomposed(x)
	for _, giant := range distinct(s.giants) {
		inner := zeros()
		for d, baby := range s.babies {
			for poly := 0; poly < 2 && s.giants[d] == giant; poly++ {
				var rotated []uint64
				if baby != 1 {
					rotated = substituted(g.raised(x, s.keys[baby], digits, poly), g.n, int(baby))
				}
				for at := 0; baby == 1 && at < g.level*g.n; at++ {
					rotated = append(rotated, ntt.Mul(g.limbOf(x, poly, at/g.n)[at%g.n], g.raise[at/g.n].W, g.primes[at/g.n]))
				}
				add(inner[poly], rotated, words(s.diagonals[d]))
			}
		}
		if giant != 1 {
			second := tensor.ArrayOf(g.divided(inner[1], g.level), 1, g.level, g.n)
			add(inner[0], g.raised(second, s.keys[giant], g.decomposed(second), 0), one)
			inner[1] = g.raised(second, s.keys[giant], g.decomposed(second), 1)
		}
		for poly := range total {
			add(total[poly], substituted(inner[poly], g.n, int(giant)), one)
		}
	}
	for poly := range total {
		copy(words(c.Out[0])[poly*size:], g.divided(total[poly], size/g.n))
	}
	return nil
}

func composeLinearTransform(session *tensor.Session, a tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
	s, x, moduli, special := stepsOf(a, in), in[0], a.Uint64s("moduli"), a.Uint64s("special")
	all, kept := slices.Concat(moduli, special), keptBy(a)
	if x.Len() == 0 {
		return []*tensor.Tensor{session.Slice(x, 1, 0, kept)}, nil
	}
	apply := func(op *tensor.Op, moduli []uint64, attrs tensor.Attrs, inputs ...*tensor.Tensor) *tensor.Tensor {
		attrs["moduli"], attrs["trusted"] = moduli, true // the shape rule has required what is not computed
		return session.Apply(op, attrs, inputs...)
	}
	rotate := func(x, digits *tensor.Tensor, power uint64) *tensor.Tensor {
		return apply(KeySwitch, moduli, tensor.Attrs{"special": special, "power": int(power), "raised": true}, x, s.keys[power], digits)
	}
	digits, rotated := apply(Decompose, moduli, tensor.Attrs{"special": special}, x), map[uint64]*tensor.Tensor{}
	for _, baby := range distinct(s.babies) {
		if baby != 1 {
			rotated[baby] = rotate(x, digits, baby)
			continue
		}
		product := big.NewInt(1)
		for _, p := range special {
			product.Mul(product, new(big.Int).SetUint64(p))
		}
		raised := apply(Combine, moduli, tensor.Attrs{"weights": product.String()}, x)
		rotated[baby] = session.Pad(raised, []int{0, 0}, []int{len(special), 0}, tensor.PadOptions{})
	}
	pairs := map[uint64][]*tensor.Tensor{}
	for d, giant := range s.giants {
		pairs[giant] = append(pairs[giant], rotated[s.babies[d]], s.diagonals[d])
	}
	var terms []*tensor.Tensor
	for _, giant := range slices.Sorted(maps.Keys(pairs)) {
		inner := apply(Multiply, all, tensor.Attrs{}, pairs[giant]...)
		if giant == 1 {
			terms = append(terms, inner)
			continue
		}
		second := apply(Rescale, all, tensor.Attrs{"divisors": len(special)}, session.Slice(inner, 0, 1, 2))
		terms = append(terms, session.Apply(Automorphism, tensor.Attrs{"power": int(giant)}, session.Slice(inner, 0, 0, 1)),
			rotate(session.Pad(second, []int{1, 0, 0}, []int{0, 0, 0}, tensor.PadOptions{}), nil, giant))
		inner.Close()
	}
	sum := apply(Combine, all, tensor.Attrs{"weights": strings.Repeat("1,", len(terms)-1) + "1"}, terms...)
	return []*tensor.Tensor{apply(Rescale, all, tensor.Attrs{"divisors": len(all) - kept}, sum)}, nil
}
