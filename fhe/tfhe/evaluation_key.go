package tfhe

import (
	"context"
	"math"
	"sync"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// EvaluationKey is what an [Evaluator] needs. It cannot decrypt.
type EvaluationKey struct {
	identity
	// With a seed, the arrays hold only bodies. The seed's streams are the masks of the
	// bootstrap key's rows, and then those of the switching key's.
	seed                 *[32]byte
	bootstrap, switching tensor.Array
}

// glweRows returns the number of GLWE ciphertexts in a bootstrap key.
func (s *set) glweRows() int { return s.n * s.Rows() }

// whole returns the bootstrap key and the switching key, with their masks.
func (k *EvaluationKey) whole() (bootstrap, switching tensor.Array) {
	s, bootstrap, switching := k.set(), k.bootstrap, k.switching
	if k.seed == nil {
		return bootstrap, switching
	}
	bootstrap.Shape, switching.Shape = s.bootstrapShape(), s.switchingShape()
	if bootstrap.DType == tensor.Uint32 {
		bootstrap.Data = seededGLWE[uint32](k)
	} else {
		bootstrap.Data = seededGLWE[uint64](k)
	}
	switching.Data = byWidth(s, seededRows[uint32], seededRows[uint64])(switching.Data, s.n, *k.seed, s.glweRows())
	return bootstrap, switching
}

func seededGLWE[K ntt.Word](k *EvaluationKey) []byte {
	s := k.set()
	return mem.Cast[byte](withMasks(tensor.Elements[K](k.bootstrap), s.N, s.flat(), func(mask []K, row int) { glweMask(s, mask, *k.seed, row) }))
}

// glweMask sets the mask of a row of a bootstrap key, whose words are of type K.
func glweMask[K ntt.Word](s *set, mask []K, seed [32]byte, row int) {
	if s.Rounded {
		expandResidues(mem.Cast[uint64](mask), seed, row)
	} else {
		expand(mask, seed, row)
	}
}

func (k secret[W]) evaluationKey(ctx context.Context, random randomness) *EvaluationKey {
	s, seed := k.set(), random.seed("masks", 0)
	bodies, masks := make([]W, s.flat()*s.switchLevels), make([]W, cores()*s.n)
	onAllCores(ctx, len(masks)/s.n, s.flat(), func(worker, i int) {
		r, mask := random.generator("switching", i), masks[worker*s.n:][:s.n]
		for j := range s.switchLevels {
			expand(mask, seed, s.glweRows()+i*s.switchLevels+j)
			bodies[i*s.switchLevels+j] = k.small.body(r, mask, k.glwe.bits[i]<<(s.Width-(j+1)*s.switchBaseBits))
		}
	})
	bootstrap := bootstrapBodies[W, W]
	if s.Rounded {
		bootstrap = bootstrapBodies[W, uint64]
	}
	return &EvaluationKey{k.identity, &seed, bootstrap(ctx, k, seed, random), tensor.ArrayOf(bodies)}
}

// keyModulus returns that of the bootstrap key.
func (s *set) keyModulus() float64 {
	if s.Rounded {
		return ntt.Modulus
	}
	return math.Ldexp(1, s.Width)
}

// gadget returns the weight of a level's digits, from 0, in the bootstrap key.
func (s *set) gadget(level int) uint64 {
	return uint64(math.Round(math.Ldexp(s.keyModulus(), -(level+1)*s.BaseBits)))
}

// bootstrapBodies encrypts each bit of the small key as a GGSW ciphertext. A mask must stay as its seed
// made it, so a row whose message belongs in mask u has -message·z_u in its body, which is the same phase.
func bootstrapBodies[W, K ntt.Word](ctx context.Context, k secret[W], seed [32]byte, random randomness) tensor.Array {
	s, times := k.set(), keyMultiplier[W, K](k)
	bodies := make([]K, s.glweRows()*s.N)
	onAllCores(ctx, cores(), s.glweRows(), func(_, row int) {
		r, mask, u := random.generator("bootstrap", row), make([]K, s.flat()), row%s.Rows()/s.Levels
		glweMask(s, mask, seed, row)
		body, message := times(mask), uint64(k.small.bits[row/s.Rows()])*s.gadget(row%s.Levels)
		if u == s.Columns-1 {
			body[0] += message
		} else {
			for c, bit := range k.glwe.bits[u*s.N:][:s.N] {
				body[c] -= message * uint64(bit)
			}
		}
		for c, word := range body {
			if word += uint64(gaussian(r, s.glweNoise*s.keyModulus())); s.Rounded {
				word = (word + ntt.Modulus<<13) % ntt.Modulus // the sum is above -2^60
			}
			bodies[row*s.N+c] = K(word)
		}
	})
	return tensor.ArrayOf(bodies)
}

// keyPrime holds the product of a polynomial of 32-bit words and a key of bits.
var keyPrime = sync.OnceValue(func() uint64 { return ntt.PrimeBelow(1<<50, 4096) })

// keyMultiplier returns the function that gives Σ mask_u·z_u modulo 2^64. It takes 32 bits of the mask at a time.
func keyMultiplier[W, K ntt.Word](k secret[W]) func(mask []K) []uint64 {
	s, p := k.set(), keyPrime()
	limb, key := ntt.NewLimb(cpu.Best(), p, s.N), make([]uint64, s.flat())
	for i, bit := range k.glwe.bits {
		key[i] = uint64(bit)
	}
	for at := 0; at < len(key); at += s.N {
		limb.Forward(key[at:at+s.N], key[at:at+s.N])
	}
	return func(mask []K) []uint64 {
		sum, part, halves := make([]uint64, s.N), make([]uint64, s.N), make([]uint64, len(mask))
		for shift := 0; shift < ntt.Width[K](); shift += 32 {
			for i, word := range mask {
				halves[i] = uint64(uint32(word >> shift))
			}
			var pairs []ntt.Pair
			for at := 0; at < len(key); at += s.N {
				limb.Forward(halves[at:at+s.N], halves[at:at+s.N])
				pairs = append(pairs, ntt.Pair{A: halves[at : at+s.N], B: key[at : at+s.N]})
			}
			limb.Dot(part, pairs, 0)
			limb.Inverse(part, part, nil)
			for i, x := range part {
				sum[i] += (x - p&-((p/2-x)>>63)) << shift // x is taken nearest to zero, without a branch
			}
		}
		return sum
	}
}
