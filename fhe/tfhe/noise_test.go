package tfhe

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// The variances that the steps add, in units of q², from the scheme's analysis.

func (s *set) rotationVariance() float64 {
	base := math.Exp2(float64(s.BaseBits))
	key := s.glweNoise*s.glweNoise + 1/(12*s.keyModulus()*s.keyModulus()) // with the Gaussian's rounding
	return float64(s.n) * (float64(s.Rows()*s.N)*key*(base*base+2)/12 + (1+float64(s.flat())/2)/(24*math.Pow(base, 2*float64(s.Levels))))
}

func (s *set) switchVariance() float64 {
	base := math.Exp2(float64(s.switchBaseBits))
	return float64(s.flat()) * (float64(s.switchLevels)*s.smallNoise*s.smallNoise*(base*base+2)/12 + 1/(24*math.Pow(base, 2*float64(s.switchLevels))))
}

func (s *set) roundingVariance() float64 { return (1 + float64(s.n)/2) / float64(48*s.N*s.N) }

func TestTheFormulasGiveThePublishedFailureRates(t *testing.T) {
	logFailure := func(distance, variance float64) float64 {
		return math.Log2(math.Erfc(distance / math.Sqrt(2*variance)))
	}
	g, old := sets[Gates], sets[IntegersV1]
	lookup := func(s *set) float64 {
		return logFailure(1.0/64, maxNoise*s.rotationVariance()+s.switchVariance()+s.roundingVariance())
	}
	gate := func(distance, noise float64) float64 {
		return logFailure(distance, noise*(g.rotationVariance()+g.switchVariance())+g.roundingVariance())
	}
	if math.Abs(gate(1.0/16, 8)+64.344) > 0.1 || lookup(old) > -64.074 || lookup(old) < -65 {
		t.Errorf("got 2^%.2f and 2^%.2f, want the published 2^-64.344, and a little below 2^-64.074", gate(1.0/16, 8), lookup(old))
	}
	// The noisiest gates have twice the same result of MUX as their operands.
	gates, lookups := max(gate(1.0/8, 4*2), gate(1.0/4, 16*2)), lookup(sets[Integers])
	if t.Logf("a gate fails at 2^%.1f, and a lookup at 2^%.1f", gates, lookups); max(gates, lookups) > -128 {
		t.Error("want at most 2^-128")
	}
}

// errorsOf collects the errors of each kind of ciphertext.
type errorsOf[W ntt.Word] map[string][]float64

func (e errorsOf[W]) add(name string, off W) {
	e[name] = append(e[name], float64(int64(off)<<(64-ntt.Width[W]()))*0x1p-64)
}

func (e errorsOf[W]) addRows(name string, key lweKey[W], words []W, message func(i int) W) {
	for i := range len(words) / (len(key.bits) + 1) {
		e.add(name, key.phase(words[i*(len(key.bits)+1):])-message(i))
	}
}

// measure takes so many samples of each kind under a new key set.
func (e errorsOf[W]) measure(t *testing.T, params Parameters, samples int) {
	k, s, session := newKeys(params), sets[params], optest.Session(t).Scope()
	defer session.Close()
	key, evaluator, none := secretOf[W](k.SecretKey), k.on(session), func(int) W { return 0 }
	bootstrap, switching := k.evaluation.whole()
	e.addRows("fresh", key.rest, mem.Cast[W](must(encrypt(k.SecretKey, make([]int, samples))).data), none)
	e.addRows("switching key", key.small, tensor.Elements[W](switching), func(i int) W {
		return key.glwe.bits[i/s.switchLevels] << (s.Width - (i%s.switchLevels+1)*s.switchBaseBits)
	})
	for row := range 2 * s.Rows() {
		glwe := make([]int64, s.Columns*s.N)
		for i := range glwe {
			if bootstrap.DType == tensor.Uint32 {
				glwe[i] = int64(tensor.Elements[uint32](bootstrap)[row*len(glwe)+i])
			} else {
				glwe[i] = int64(tensor.Elements[uint64](bootstrap)[row*len(glwe)+i])
			}
		}
		glwe[row%s.Rows()/s.Levels*s.N] -= int64(key.small.bits[row/s.Rows()]) * int64(math.Round(s.keyModulus()/math.Exp2(float64((row%s.Levels+1)*s.BaseBits))))
		for c, phase := range glwe[s.flat():][:s.N/4] {
			for at, bit := range key.glwe.bits {
				term := int64(bit) * glwe[at&^(s.N-1)+(c-at)&(s.N-1)]
				if at&(s.N-1) > c {
					term = -term
				}
				phase -= term
			}
			if s.Rounded {
				e["bootstrap key"] = append(e["bootstrap key"], math.Remainder(float64(phase%ntt.Modulus)/ntt.Modulus, 1))
			} else {
				e.add("bootstrap key", W(phase))
			}
		}
	}
	eachRun(context.Background(), s, k.public().seed, 1, func(_, first int, rows []W) {
		for _, i := range []int{0, sampleRun - 1} {
			e.add("public key", tensor.Elements[W](k.public().bodies)[first+i]-key.rest.dot(rows[i*s.row():]))
		}
	})

	r, large, small := rand.New(rand.NewPCG(1, 1)), make([]W, samples*(s.flat()+1)), make([]W, samples*(s.n+1))
	noiseless := func(bits, row []W, message W) {
		for i := range bits {
			row[i] = W(r.Uint64())
		}
		row[len(bits)] = lweKey[W]{bits, 0}.body(r, row, message)
	}
	for i := range samples {
		noiseless(key.glwe.bits, large[i*(s.flat()+1):], 0)
		noiseless(key.small.bits, small[i*(s.n+1):], torus.Unit[W](8))
	}
	e.addRows("key switch", key.small, optest.Values[W](t, evaluator.switched(tensor.FromSlice(session, large, samples, s.flat()+1))), none)
	table := tensor.FromSlice(session, slices.Repeat([]W{torus.Unit[W](1)}, s.N), 1, s.N)
	e.addRows("blind rotation", key.glwe, optest.Values[W](t, evaluator.rotate(tensor.FromSlice(session, small, samples, s.n+1), table)), func(int) W { return torus.Unit[W](1) })
	for i, bits := 0, int(math.Log2(float64(2*s.N))); i < len(small); i++ {
		small[i] = W(torus.Top(small[i], bits)) << (s.Width - bits)
	}
	e.addRows("modulus switch", key.small, small, func(int) W { return torus.Unit[W](8) })
}

func testNoise[W ntt.Word](t *testing.T, params Parameters) {
	const keySets, samples = 4, 500
	if !full() { // a quarter of the steps, and all else as published
		quick := *sets[params]
		quick.n /= 4
		params += " cut"
		sets[params] = &quick
	}
	e, s := errorsOf[W]{}, sets[params]
	for range keySets {
		e.measure(t, params, samples)
	}
	rest := s.freshNoise
	for name, want := range map[string]float64{
		"fresh": rest * rest, "public key": rest * rest, "switching key": s.smallNoise * s.smallNoise, "bootstrap key": s.glweNoise * s.glweNoise,
		"key switch": s.switchVariance(), "blind rotation": s.rotationVariance(), "modulus switch": s.roundingVariance(),
	} {
		squares := 0.0
		for _, off := range e[name] {
			squares += off * off
		}
		ratio := squares / float64(len(e[name])) / want
		if t.Logf("%s, %s: %.3f times %.3g, on %d samples", params, name, ratio, want, len(e[name])); len(e[name]) < 2000 || ratio < 0.8 || ratio > 1.25 {
			t.Errorf("%s, %s: want 0.8 to 1.25 times the formula", params, name)
		}
	}
}

func TestNoiseMatchesTheFormulas(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes thousands of bootstraps")
	}
	testNoise[uint32](t, Gates)
	testNoise[uint32](t, Integers)
	if full() {
		testNoise[uint64](t, IntegersV1)
	}
}

func TestMasksAndKeysAreFresh(t *testing.T) {
	k := keysFor(toyIntegers)
	seen := map[uint64]bool{}
	bootstrap, switching := k.evaluation.whole()
	words := mem.Cast[uint64](slices.Concat(bootstrap.Data, switching.Data,
		must(k.EncryptUint(0, 8)).data, must(k.EncryptUint(0, 8)).data, must(k.public().EncryptUint(0, 8)).data, must(k.public().EncryptUint(0, 8)).data))
	for _, word := range words {
		seen[word] = true
	}
	a, b := must(GenerateKey(Integers)), must(GenerateKey(Integers))
	ones := 0
	for i := range a.bits {
		ones += int(a.bits[i] ^ b.bits[i])
	}
	if off := math.Abs(float64(2*ones - len(a.bits))); len(seen) != len(words) || a.id == b.id || off > 7*math.Sqrt(float64(len(a.bits))) {
		t.Errorf("%d of %d words are distinct, and two keys differ in %d of %d bits", len(seen), len(words), ones, len(a.bits))
	}
}
