package rns

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/tensor"
)

// primesOf returns distinct primes for size n, the greatest of so many bits each.
func primesOf(n int, bits ...int) (primes []uint64) {
	for _, b := range bits {
		p := ntt.PrimeBelow(min(uint64(1)<<b, maxPrime), n)
		for slices.Contains(primes, p) {
			p = ntt.PrimeBelow(p, n)
		}
		primes = append(primes, p)
	}
	return primes
}

// randomRows returns rows modulo each of the primes in turn. Each begins with its greatest residue.
func randomRows(r *rand.Rand, primes []uint64, shape ...int) tensor.Array {
	a, n := tensor.RandomArray(r, tensor.Uint64, shape...), shape[len(shape)-1]
	for i, x := 0, words(a); i < len(x); i++ {
		p := primes[i/n%len(primes)]
		x[i] %= p
		if i%n == 0 {
			x[i] = p - 1
		}
	}
	return a
}

// Cases from benchSize are for timing, and those of largeSize fill a large GPU.
const benchSize, largeSize = 1 << 14, 1 << 16

// newCase returns a call on inputs of these shapes. The limbs of each go round
// the primes, of which the first so many are the moduli.
func newCase(attrs tensor.Attrs, bits []int, moduli int, shapes ...[]int) tensor.Case {
	n := shapes[0][len(shapes[0])-1]
	primes, name := primesOf(max(n, 2), bits...), fmt.Sprint(shapes, ", ", moduli, " of the primes of ", bits, " bits")
	if len(attrs) > 0 {
		name += " " + fmt.Sprint(attrs)[3:]
	} else {
		attrs = tensor.Attrs{}
	}
	attrs["moduli"] = primes[:moduli]
	return tensor.Case{Name: name, Attrs: attrs, Bench: n >= benchSize, Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
		for _, shape := range shapes {
			inputs = append(inputs, randomRows(r, primes[:min(len(primes), shape[max(0, len(shape)-2)])], shape...))
		}
		return inputs
	}}
}

// with returns c with an attribute changed, and the error that this causes.
func with(c tensor.Case, name string, value any, err error) tensor.Case {
	c.Name, c.Err, c.Attrs[name] = fmt.Sprint(c.Name, ", ", name, " ", value), err, value
	return c
}

// unreduced returns c with an input's last element equal to all ones.
func unreduced(c tensor.Case, input int) tensor.Case {
	inputs := c.Inputs
	c.Name, c.Err = fmt.Sprint(c.Name, ", input ", input, " unreduced"), ErrUnreduced
	c.Inputs = func(r *rand.Rand) []tensor.Array {
		arrays := inputs(r)
		words(arrays[input])[arrays[input].Len()-1] = 1<<64 - 1
		return arrays
	}
	return c
}

// mixed has a prime for each kind of arithmetic.
var mixed = []int{61, 50, 40}

func polynomialCases(inputs int, bits []int, shape ...int) tensor.Case {
	return newCase(nil, bits, len(bits), slices.Repeat([][]int{shape}, inputs)...)
}

func refusedPolynomials(inputs int) []tensor.Case {
	small := func() tensor.Case { return polynomialCases(inputs, []int{30}, 2, 16) }
	return []tensor.Case{
		unreduced(small(), inputs-1), with(small(), "moduli", []uint64{33}, ErrModulus), with(small(), "moduli", []uint64{17}, ErrModulus),
		with(small(), "moduli", []uint64{97, 193, 257}, tensor.ErrShape), with(small(), "moduli", []uint64{}, ErrModulus),
		with(polynomialCases(inputs, []int{30}, 2, 24), "moduli", []uint64{97}, tensor.ErrShape),
	}
}

func transformCases() []tensor.Case {
	return append(refusedPolynomials(1),
		polynomialCases(1, mixed, 2, 3, 256), polynomialCases(1, []int{20}, 2), polynomialCases(1, []int{50}, 0, 256),
		polynomialCases(1, []int{60, 50}, 2, 4096), polynomialCases(1, []int{62, 61}, 2, 4096), polynomialCases(1, []int{50}, 16, 1<<16), polynomialCases(1, []int{60}, 16, 1<<16),
		polynomialCases(1, longChain, 2, 24, largeSize))
}

func polyMulCases() []tensor.Case {
	lone := polynomialCases(2, []int{50}, 3, 128)
	lone.Attrs = tensor.Attrs{"modulus": primesOf(128, 50)[0]}
	return append(refusedPolynomials(2), lone, polynomialCases(2, mixed, 1, 3, 256), polynomialCases(2, []int{20, 61}, 2, 2, 8),
		polynomialCases(2, []int{30}, 1, 2), polynomialCases(2, []int{50}, 0, 256), polynomialCases(2, []int{50}, 32, benchSize),
		polynomialCases(2, []int{50}, 32, largeSize))
}

func automorphismCases() []tensor.Case {
	of := func(power int, err error, shape ...int) tensor.Case {
		c := polynomialCases(1, []int{61}, shape...)
		c.Attrs = tensor.Attrs{}
		return with(c, "power", power, err)
	}
	return []tensor.Case{
		of(5, nil, 3, 512), of(-1, nil, 2), of(1<<30+3, nil, 2, 64), of(3, nil, 0, 8), of(2, tensor.ErrArgument, 8),
		of(5, nil, 16, benchSize), of(5, nil, 48, largeSize),
	}
}

func convertCases() []tensor.Case {
	of := func(from, to []int, polys, n int) tensor.Case {
		return with(polynomialCases(1, from, polys, len(from), n), "to", primesOf(n, to...), nil)
	}
	return []tensor.Case{
		of(mixed, []int{60, 49, 30, 61}, 2, 256), of([]int{50, 49}, mixed, 1, 2048), of([]int{20}, []int{14}, 1, 4), of(mixed, mixed, 0, 8),
		unreduced(of(mixed, mixed, 1, 8), 0), with(of(mixed, mixed, 1, 8), "to", []uint64{7}, ErrModulus), of([]int{50, 50, 50, 50}, []int{45, 45, 45, 45, 45, 45}, 4, benchSize),
		of([]int{50, 50, 50, 50}, longChain, 2, largeSize),
	}
}

// These are moduli for timing.
var (
	chain     = []int{49, 40, 40, 40, 40, 40, 40, 40}
	longChain = append([]int{49}, slices.Repeat([]int{40}, 23)...)
)

func combineCases() []tensor.Case {
	small := func(weights string) tensor.Case {
		return newCase(tensor.Attrs{"weights": weights}, mixed, 1, []int{1, 1, 2})
	}
	return []tensor.Case{
		newCase(tensor.Attrs{"weights": "1,-1"}, mixed, 3, []int{2, 3, 128}, []int{2, 3, 128}),
		newCase(tensor.Attrs{"weights": "-123456789012345678901234567890:7,0:-1,5", "constant": "9:-4"}, mixed, 2, []int{1, 3, 128}, []int{3, 2, 128}, []int{2, 3, 128}),
		small("3"), newCase(nil, mixed, 3, []int{0, 3, 8}), unreduced(small("1"), 0),
		with(small("1"), "weights", "1,2", tensor.ErrArgument), with(small("1"), "constant", "1.5", tensor.ErrArgument),
		newCase(tensor.Attrs{"weights": "1,1"}, chain, 8, []int{2, 8, benchSize}, []int{2, 8, benchSize}),
		newCase(tensor.Attrs{"weights": "1,1"}, longChain, 24, []int{2, 24, largeSize}, []int{2, 24, largeSize}),
	}
}

func multiplyCases() []tensor.Case {
	return []tensor.Case{
		newCase(nil, mixed, 3, []int{2, 3, 256}, []int{2, 3, 256}), newCase(nil, mixed, 1, []int{1, 1, 2}, []int{1, 2, 2}),
		newCase(nil, mixed, 2, []int{1, 3, 128}, []int{2, 2, 128}, []int{2, 2, 128}, []int{2, 3, 128}, []int{3, 2, 128}, []int{1, 2, 128}),
		newCase(nil, mixed, 3, []int{0, 3, 8}, []int{1, 3, 8}), unreduced(newCase(nil, mixed, 3, []int{1, 3, 8}, []int{1, 3, 8}), 1),
		with(newCase(nil, mixed, 3, []int{1, 3, 8}), "trusted", true, tensor.ErrArgument),
		newCase(nil, mixed, 3, []int{2, 3, 4096}, []int{1, 3, 8}, []int{2, 3, 4096}, []int{1, 3, 1024}),
		newCase(nil, mixed, 3, []int{1, 3, 128}, []int{1, 3, 2}, []int{2, 3, 128}, []int{1, 3, 16}),
		with(newCase(nil, mixed, 3, []int{1, 3, 8}, []int{2, 3, 4}), "trusted", true, tensor.ErrShape),
		newCase(nil, chain, 8, []int{2, 8, benchSize}, []int{2, 8, benchSize}),
		newCase(nil, longChain, 24, []int{2, 24, largeSize}, []int{2, 24, largeSize}),
	}
}

func rescaleCases() []tensor.Case {
	return []tensor.Case{
		newCase(nil, mixed, 3, []int{2, 3, 256}), newCase(nil, []int{40, 50, 61, 30}, 3, []int{3, 4, 128}), newCase(nil, mixed, 2, []int{1, 2, 2}),
		newCase(nil, mixed, 3, []int{0, 3, 8}), unreduced(newCase(nil, mixed, 3, []int{1, 3, 8}), 0),
		with(newCase(nil, mixed, 1, []int{1, 3, 8}), "trusted", true, tensor.ErrArgument), newCase(nil, chain, 8, []int{2, 8, benchSize}),
		newCase(tensor.Attrs{"divisors": 3}, []int{62, 61, 50, 62, 30}, 5, []int{2, 5, 128}),
		with(newCase(nil, slices.Repeat([]int{62}, 34), 34, []int{1, 34, 8}), "divisors", 33, ErrModulus),
		newCase(tensor.Attrs{"divisors": 32}, slices.Repeat([]int{62}, 33), 33, []int{1, 33, 8}),
		with(newCase(nil, mixed, 3, []int{1, 3, 8}), "divisors", 0, tensor.ErrArgument),
		newCase(nil, longChain, 24, []int{2, 24, largeSize}),
	}
}

// keySwitchCases has a key among the inputs if keyed is set.
func keySwitchCases(keyed bool) []tensor.Case {
	of := func(bits []int, moduli, special, polys, n int, hoisted bool, attrs tensor.Attrs) tensor.Case {
		all, digits := len(bits)-special, (moduli+special-1)/special
		shapes := [][]int{{polys, all, n}, {(all + special - 1) / special, 2, len(bits), n}, {digits, moduli + special, n}}
		switch {
		case !keyed:
			shapes, attrs = shapes[:1], nil
		case !hoisted:
			shapes = shapes[:2]
		}
		c := newCase(attrs, bits, moduli, shapes...)
		c.Attrs["special"] = primesOf(n, bits...)[all:]
		return c
	}
	small := func() tensor.Case { return of(mixed, 2, 1, 2, 4, false, nil) }
	cases := []tensor.Case{
		of([]int{61, 50, 40, 45, 60, 49}, 3, 2, 3, 128, false, tensor.Attrs{"rescale": true}),
		of([]int{61, 50, 40, 45, 60, 49}, 3, 2, 3, tileSize, false, tensor.Attrs{"rescale": true}),
		of([]int{50, 40, 50}, 2, 1, 2, 256, false, tensor.Attrs{"power": 5}),
		of([]int{50, 40, 40, 49, 49}, 3, 2, 2, 128, true, tensor.Attrs{"power": -1}),
		of([]int{61, 40, 61}, 2, 1, 2, 2*tileSize, false, tensor.Attrs{"power": -5}),
		of([]int{30, 31, 32, 33}, 1, 2, 3, 2, false, nil), of(mixed, 2, 1, 0, 8, false, nil),
		unreduced(small(), 0), with(small(), "special", primesOf(4, 61), ErrModulus),
		of(append(chain, 49, 49), 8, 2, 3, benchSize, false, tensor.Attrs{"rescale": true}),
		of(slices.Concat(longChain, slices.Repeat([]int{49}, 6)), 24, 6, 3, largeSize, false, tensor.Attrs{"rescale": true}),
	}
	if keyed {
		cases = append(cases, unreduced(small(), 1), with(small(), "power", 4, tensor.ErrArgument),
			of([]int{50, 40, 62, 49}, 2, 1, 2, 2*tileSize, false, tensor.Attrs{"raised": true, "power": 25}),
			of([]int{50, 40, 40, 61, 49}, 3, 2, 2, tileSize, true, tensor.Attrs{"raised": true, "power": -1}),
			with(of(mixed, 2, 1, 2, 4, false, tensor.Attrs{"raised": true}), "rescale", true, tensor.ErrArgument),
			with(of(mixed, 1, 1, 2, 4, false, nil), "rescale", true, tensor.ErrArgument))
	}
	return cases
}

func linearTransformCases() []tensor.Case {
	of := func(bits []int, moduli, n int, rescale bool, giants, babies []uint64, sizes ...int) tensor.Case {
		special := len(bits) - moduli
		attrs := tensor.Attrs{"giants": giants, "babies": babies, "rescale": rescale}
		shapes := [][]int{{2, moduli, n}}
		for _, size := range sizes {
			shapes = append(shapes, []int{1, len(bits), size})
		}
		for range KeyPowers(giants, babies) {
			shapes = append(shapes, []int{(moduli + special - 1) / special, 2, len(bits), n})
		}
		c := newCase(attrs, bits, moduli, shapes...)
		c.Attrs["special"] = primesOf(n, bits...)[moduli:]
		return c
	}
	small := func() tensor.Case { return of(mixed, 2, 8, false, []uint64{1, 5}, []uint64{1, 3}, 8, 2) }
	empty := small()
	empty.Name, empty.Inputs = "no polynomials", func(r *rand.Rand) []tensor.Array {
		return append([]tensor.Array{tensor.ArrayOf([]uint64{}, 0, 2, 8)}, small().Inputs(r)[1:]...)
	}
	return []tensor.Case{
		empty,
		of([]int{61, 50, 40, 62, 49}, 3, 128, true, []uint64{1, 1, 25, 25, 113}, []uint64{1, 5, 1, 5, 25}, 128, 2, 16, 64, 128),
		of([]int{50, 40, 50}, 2, 2*tileSize, false, []uint64{3, 3}, []uint64{5, 1}, 32, 2*tileSize), small(), of(mixed, 2, 2, true, []uint64{1}, []uint64{1}, 2),
		unreduced(small(), 1), unreduced(small(), 3), with(small(), "giants", []uint64{1}, tensor.ErrArgument),
		with(small(), "babies", []uint64{1, 4}, tensor.ErrArgument), with(small(), "babies", []uint64{7, 3}, tensor.ErrArgument),
		of(append(chain, 49, 49), 8, benchSize, true, []uint64{1, 1, 25, 25}, []uint64{1, 5, 1, 5}, 64, 64, 64, 64),
	}
}
