package tfhe

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
)

// wrap returns the low bits of v, with their sign extended.
func (t integerType) wrap(v uint64) uint64 {
	if t.signed {
		return uint64(int64(v) << (64 - t.bits) >> (64 - t.bits))
	}
	return v << (64 - t.bits) >> (64 - t.bits)
}

// inGo is an op in Go's own arithmetic, whose result is yet to wrap. For a shift, y is the amount.
func inGo[T int64 | uint64](op string, x, y T, size int) T {
	is := func(b bool) T { return T(truth(b)) }
	low, turn := uint64(x)<<(64-size)>>(64-size), int(uint64(y)%uint64(size))
	quotient, remainder := ^T(0), x
	if y != 0 {
		quotient, remainder = x/y, x%y
	}
	return map[string]T{
		"add": x + y, "sub": x - y, "neg": -x, "abs": x - 2*x*is(x < 0), "mul": x * y, "div": quotient, "rem": remainder,
		"and": x & y, "or": x | y, "xor": x ^ y, "not": ^x, "shl": x << uint64(y), "shr": x >> uint64(y),
		"rotl": T(low<<turn | low>>(size-turn)), "rotr": T(low>>turn | low<<(size-turn)),
		"lt": is(x < y), "le": is(x <= y), "gt": is(x > y), "ge": is(x >= y), "eq": is(x == y), "ne": is(x != y),
		"min": min(x, y), "max": max(x, y), "select": y + y&1*(x-y),
	}[op]
}

func (t integerType) plainOf(values []uint64) *Integer {
	x := Plain(values...)
	for i, v := range values {
		x.plain[i] = plainValue{t.wrap(v), t.signed && int64(t.wrap(v)) < 0}
	}
	return x
}

type tester struct {
	*testing.T
	keys
	e *Evaluator
}

func newTester(t *testing.T, params Parameters) tester {
	return tester{t, keysFor(params), keysFor(params).on(optest.Session(t))}
}

func (k tester) encrypted(t integerType, values ...uint64) *Integer {
	return must(k.EncryptIntegers(t.plainOf(values), t.bits, t.signed))
}

func (k tester) values(x *Integer) (values []uint64) {
	if !x.Signed() {
		return must(k.DecryptUints(x))
	}
	for _, v := range must(k.DecryptInts(x)) {
		values = append(values, uint64(v))
	}
	return values
}

// check runs an op on operands that hold xs and ys.
func (k tester) check(op string, t integerType, x, y *Integer, xs, ys []uint64) {
	k.Helper()
	roles := integerOps[op].roles
	got := k.values(must(k.e.Apply(op, [][]*Integer{1: {x}, {x, y}, {y, x, y}}[len(roles)]...)))
	if len(got) != len(xs) {
		k.Fatalf("%s: got %d results, want %d", op, len(got), len(xs))
	}
	for i := range xs {
		a, b := t.wrap(xs[i]), t.wrap(ys[i])
		if slices.Contains(roles, amount) {
			b = integerType{t.bits, false}.wrap(b)
		}
		want := inGo(op, a, b, t.bits)
		if t.signed {
			want = uint64(inGo(op, int64(a), int64(b), t.bits))
		}
		if got[i] != t.wrap(want) {
			k.Fatalf("%s of %#x and %#x, %v, plain: %v and %v: got %#x, want %#x", op, a, b, t, x.plain != nil, y.plain != nil, got[i], t.wrap(want))
		}
	}
}

// checkAll runs every op, with both operands encrypted and with each plain.
func (k tester) checkAll(t integerType, xs, ys []uint64) {
	k.Helper()
	x := k.encrypted(t, xs...)
	for op, o := range integerOps {
		yType, legal := t, slices.Clone(ys)
		for i, v := range ys {
			if slices.Contains(o.roles, amount) {
				yType.signed, legal[i] = false, v%uint64(t.bits)
			} else if slices.Contains(o.roles, divisor) && t.wrap(v) == 0 {
				legal[i] = 1
			}
		}
		y := k.encrypted(yType, ys...)
		k.check(op, t, x, y, xs, ys)
		if len(o.roles) > 1 {
			k.check(op, t, x, yType.plainOf(legal), xs, legal)
		}
		if len(o.roles) > 1 && yType == t {
			k.check(op, t, t.plainOf(xs), y, xs, ys)
		}
	}
}

func TestEveryOpOnAllSmallIntegers(t *testing.T) {
	var xs, ys []uint64
	for pair := range uint64(256) {
		if !testing.Short() || pair%37 == 0 {
			xs, ys = append(xs, pair/16), append(ys, pair%16)
		}
	}
	k := newTester(t, toyIntegers)
	k.checkAll(integerType{4, false}, xs, ys)
	k.checkAll(integerType{4, true}, xs, ys)
}

func TestEveryOpOnEachSize(t *testing.T) {
	k, r := newTester(t, toyIntegers), rand.New(rand.NewPCG(1, 1))
	for size := MinBits + 1; size <= MaxBits; size++ {
		if !full() && !slices.Contains([]int{5, 7, 18, 32, 64}, size) || testing.Short() && size > 5 {
			continue
		}
		const ones = math.MaxUint64
		v, top := r.Uint64(), uint64(1)<<(size-1)
		xs := []uint64{r.Uint64(), v, ones, top, r.Uint64(), r.Uint64(), ones, v}
		ys := []uint64{r.Uint64(), r.Uint64() >> (64 - size/2), 1, ones, r.Uint64N(uint64(size)), 0, ones, v ^ 1<<r.IntN(size)}
		if size <= 18 || size == 32 {
			k.checkAll(integerType{size, false}, xs, ys)
			k.checkAll(integerType{size, true}, xs, ys)
		} else {
			i := r.IntN(len(xs))
			k.checkAll(integerType{size, size/2%2 == 1}, []uint64{xs[1], xs[i]}, []uint64{ys[1], ys[i]})
		}
	}
}

func TestIntegersUnderOtherParameters(t *testing.T) {
	newTester(t, "toy "+IntegersV1).checkAll(integerType{7, true}, []uint64{91}, []uint64{5})
	k, byte8 := newTester(t, published(Integers)), integerType{8, false}
	for _, op := range []string{"add", "mul", "lt", "rem"} {
		k.check(op, byte8, k.encrypted(byte8, 201), k.encrypted(byte8, 87), []uint64{201}, []uint64{87})
	}
}

// Digits that are copies or opposites of one another have the same noise, which adds up faster.
func TestRelatedOperands(t *testing.T) {
	k, size := newTester(t, toyIntegers), integerType{24, false}
	x := must(k.e.FromDigits(must(must(k.EncryptDigits(3, 2)).Pick(make([]int, size.digits())...)), size.bits, false))
	for op, o := range integerOps {
		for y, v := range map[*Integer]uint64{x: 0xaaaaaa, must(k.e.BitNot(x)): 0x555555, must(k.e.ShiftRight(x, Plain(20))): 0xa} {
			k.check(op, size, x, y, []uint64{0xaaaaaa}, []uint64{v})
			c := newCircuit()
			c.result(o.plan(planner{c, size}, []word{c.operand(x, 0, size), c.operand(y, 0, size), c.operand(x, 0, size)}), size)
			inputs := 0
			for _, w := range c.wires {
				if inputs += truth(w.row != nil); w.sum.noise() > maxNoise || inputs > 1 {
					t.Fatalf("%s: got a sum with the noise %d, and %d inputs", op, w.sum.noise(), inputs)
				}
			}
		}
	}
}

// The toy parameters have so little noise that they would decrypt a sum which the real ones cannot.
func TestNoPlanPassesTheNoiseLimit(t *testing.T) {
	k, r := newTester(t, toyIntegers), rand.New(rand.NewPCG(1, 1))
	for size := MinBits; size <= MaxBits; size++ {
		if !full() && !slices.Contains([]int{4, 9, 32}, size) || testing.Short() && size > 4 {
			continue
		}
		for _, kind := range []integerType{{size, false}, {size, true}} {
			x, y, plain := k.encrypted(kind, 0), k.encrypted(kind, 0), kind.plainOf([]uint64{r.Uint64() | 1})
			for op, o := range integerOps {
				for _, pair := range [][2]*Integer{{x, y}, {x, x}, {x, plain}, {plain, y}} {
					c := newCircuit()
					in := []word{c.operand(pair[0], 0, kind), c.operand(pair[1], 0, kind), c.operand(y, 0, kind)}
					c.result(o.plan(planner{c, kind}, in), kind)
					if i := slices.IndexFunc(c.wires, func(w wire) bool { return w.sum.noise() > maxNoise }); i >= 0 {
						t.Fatalf("%s of %v: got a sum with the noise %d", op, kind, c.wires[i].sum.noise())
					}
				}
			}
		}
	}
}

// docs/fhe.md lists the costs for 32 bits.
func TestCosts(t *testing.T) {
	k := newTester(t, toyIntegers)
	for _, want := range []struct {
		op                   string
		bits                 int
		y                    *Integer
		bootstraps, inRounds int
	}{
		{"add", 32, nil, 33, 7}, {"add", 64, nil, 72, 8}, {"lt", 32, nil, 16, 5}, {"eq", 32, nil, 17, 6}, {"min", 32, nil, 48, 7}, {"xor", 32, nil, 16, 1},
		{"mul", 32, nil, 418, 11}, {"mul", 64, nil, 1646, 14}, {"div", 32, nil, 1013, 221}, {"shl", 32, nil, 154, 9},
		{"mul", 32, Plain(1000), 129, 10}, {"div", 32, Plain(10), 211, 87}, {"shl", 32, Plain(3), 15, 1}, {"shl", 32, Plain(4), 0, 0},
	} {
		c, size := newCircuit(), integerType{want.bits, false}
		if want.y == nil {
			want.y = k.encrypted(size, 0)
		}
		in := []word{c.operand(k.encrypted(size, 0), 0, size), c.operand(want.y, 0, size)}
		rounds := c.schedule(c.result(integerOps[want.op].plan(planner{c, size}, in), size), 2)
		odd := 0
		for _, round := range rounds[1:] {
			odd += len(round) % 2
		}
		if want.op == "add" && odd > 1 {
			t.Errorf("a sum of %d bits leaves one of two threads idle in %d rounds", want.bits, odd)
		}
		if got := len(slices.Concat(rounds[1:]...)); got != want.bootstraps || len(rounds)-1 != want.inRounds {
			t.Errorf("%s, %d bits, %v: got %d bootstraps in %d rounds, want %d in %d", want.op, want.bits, want.y.plain, got, len(rounds)-1, want.bootstraps, want.inRounds)
		}
	}
}

func TestConversions(t *testing.T) {
	k, values := newTester(t, toyIntegers), []uint64{0, 5, 0x8d3c_17f0_aa41_96eb, math.MaxUint64}
	types := []integerType{{4, true}, {7, false}, {7, true}, {8, true}, {33, true}, {64, false}}
	for _, from := range types {
		x := k.encrypted(from, values...)
		want := k.values(x)
		for _, to := range types {
			if got := k.values(must(k.e.Cast(x, to.bits, to.signed))); !slices.EqualFunc(got, want, func(got, v uint64) bool { return got == to.wrap(v) }) {
				t.Errorf("%v to %v: got %#x from %#x", from, to, got, want)
			}
		}
		flags := must(k.e.ToBits(x))
		for i, got := range must(k.DecryptBits(flags)) {
			if got != (want[i/from.bits]>>(i%from.bits)&1 == 1) {
				t.Fatalf("%v: bit %d is %v", from, i, got)
			}
		}
		inverse := must(k.e.FromBits(must(k.e.NAND(flags, flags)), from.bits, from.signed))
		back := must(must(k.e.BitNot(inverse)).Append(must(k.e.FromDigits(must(x.Digits()), from.bits, from.signed))))
		if got := k.values(back); !slices.Equal(got, slices.Repeat(want, 2)) {
			t.Errorf("%v, by bits and by digits: got %#x, want %#x", from, got, want)
		}
	}
	carried := must(k.e.FromDigits(must(k.EncryptDigits(MaxDigit, 15, 15, 15, 0, 0, 7, 4, 0, 9, 15)), 10, false))
	if got, want := k.values(carried), []uint64{15 * 21, (7 + 16 + 9*64 + 15*256) % 1024}; !slices.Equal(got, want) {
		t.Errorf("digits that carry: got %v, want %v", got, want)
	}
}

func TestOneIntegerServesAList(t *testing.T) {
	k := newTester(t, toyIntegers)
	x, amounts := k.encrypted(integerType{32, false}, 0x8000_0001), k.encrypted(integerType{6, false}, 0, 1, 33)
	want := []uint64{0x8000_0001, uint64(bits.RotateLeft32(0x8000_0001, 1)), uint64(bits.RotateLeft32(0x8000_0001, 33))}
	if got := k.values(must(k.e.RotateLeft(x, amounts))); !slices.Equal(got, want) {
		t.Errorf("got %#x, want %#x", got, want)
	}
	if got := k.values(must(k.e.Select(amounts, x, Plain(7)))); !slices.Equal(got, []uint64{7, want[0], want[0]}) {
		t.Errorf("Select: got %#x", got)
	}
	if none := must(k.e.Add(x, must(x.Pick()))); none.Len() != 0 || none.Bits() != 32 {
		t.Errorf("got %d integers of %d bits", none.Len(), none.Bits())
	}
}
