package tfhe

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// The toy parameters have no security.
const (
	toyGates    Parameters = "toy gates"
	toyIntegers Parameters = "toy integers"
)

func init() {
	sets[toyGates] = &set{ntt.Shape{Width: 32, N: 256, Columns: 2, Levels: 2, BaseBits: 10}, 3, 4, 3, true, 1e-5, 1e-9, 1e-5}
	sets[toyIntegers] = &set{ntt.Shape{Width: 32, N: 256, Columns: 2, Levels: 1, BaseBits: 22, Rounded: true}, 3, 4, 4, false, 1e-6, 3e-14, 1e-9}
	sets["toy "+IntegersV1] = &set{ntt.Shape{Width: 64, N: 256, Columns: 2, Levels: 1, BaseBits: 23}, 3, 4, 4, false, 1e-6, 3e-15, 3e-15}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type keys struct {
	*SecretKey
	public     func() *PublicKey
	evaluation *EvaluationKey
}

func newKeys(params Parameters) keys {
	secret := must(GenerateKey(params))
	return keys{secret, sync.OnceValue(func() *PublicKey { return must(secret.PublicKey(context.Background())) }), must(secret.EvaluationKey(context.Background()))}
}

var made = map[Parameters]keys{}

// keysFor makes each key set once.
func keysFor(params Parameters) keys {
	if _, ok := made[params]; !ok {
		made[params] = newKeys(params)
	}
	return made[params]
}

func (k keys) on(s *tensor.Session) *Evaluator { return must(NewEvaluator(s, k.evaluation)) }

// published returns real parameters, or with -short their toy.
func published(params Parameters) Parameters {
	if testing.Short() {
		return "toy " + params
	}
	return params
}

func full() bool { return os.Getenv("KILN_FULL") != "" }

type gateFunc func(e *Evaluator, x, y *Bits) (*Bits, error)

var gates = []struct {
	name  string
	run   gateFunc
	truth [4]bool // of 00, 01, 10 and 11
}{
	{"NAND", (*Evaluator).NAND, [4]bool{true, true, true, false}}, {"AND", (*Evaluator).AND, [4]bool{false, false, false, true}},
	{"OR", (*Evaluator).OR, [4]bool{false, true, true, true}}, {"NOR", (*Evaluator).NOR, [4]bool{true, false, false, false}},
	{"XOR", (*Evaluator).XOR, [4]bool{false, true, true, false}}, {"XNOR", (*Evaluator).XNOR, [4]bool{true, false, false, true}},
}

func TestTruthTables(t *testing.T) {
	for _, params := range []Parameters{published(Gates), toyIntegers, "toy " + IntegersV1} {
		testTruthTables(t, keysFor(params))
	}
}

func testTruthTables(t *testing.T, k keys) {
	e, both := k.on(optest.Session(t)), must(must(k.EncryptBits(false)).Append(must(k.public().EncryptBits(true))))
	check := func(name string, y *Bits, want ...bool) {
		if got := must(k.DecryptBits(y)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	for _, g := range gates {
		check(g.name, must(g.run(e, must(both.Pick(0, 0, 1, 1)), must(both.Pick(0, 1, 0, 1)))), g.truth[:]...)
	}
	check("NOT", must(e.NOT(both)), true, false)
	check("MUX", must(e.MUX(must(both.Pick(0, 0, 0, 0, 1, 1, 1, 1)), must(both.Pick(0, 0, 1, 1, 0, 0, 1, 1)), must(both.Pick(0, 1, 0, 1, 0, 1, 0, 1)))),
		false, true, false, true, false, false, true, true)
	check("nothing", must(e.XOR(must(both.Pick()), must(both.Pick()))))
}

func TestALongChainOfGates(t *testing.T) {
	length := 1000
	if !full() {
		length = 50
	}
	k, r := keysFor(published(Gates)), rand.New(rand.NewPCG(1, 1))
	e, x, value := k.on(optest.Session(t)), must(k.EncryptBits(true)), 1
	for i := range length {
		g, other := gates[r.IntN(len(gates))], r.IntN(2)
		want := g.truth[2*value+other]
		if x, value = must(g.run(e, x, must(k.EncryptBits(other == 1)))), 0; want {
			value = 1
		}
		if must(k.DecryptBits(x))[0] != want {
			t.Fatalf("gate %d, %s: want %v", i, g.name, want)
		}
	}
}

func TestTables(t *testing.T) {
	testTables(t, keysFor(published(Integers)))
	testTables(t, keysFor(published(IntegersV1)))
}

func testTables(t *testing.T, k keys) {
	r := rand.New(rand.NewPCG(1, 1))
	e := k.on(optest.Session(t))
	var values, want, squares []uint8
	var square Table
	tables := make([]Table, MaxDigit+1)
	for v := range tables {
		for i := range tables[v] {
			tables[v][i] = uint8(r.IntN(MaxDigit + 1))
		}
		square[v] = uint8(v * v % 13)
		values, want, squares = append(values, uint8(v)), append(want, tables[v][v]), append(squares, tables[v][v]*tables[v][v]%13)
	}
	y := must(e.Bootstrap(must(k.public().EncryptDigits(MaxDigit, values...)), tables...))
	if got := must(k.DecryptDigits(must(y.Append(must(e.Bootstrap(y, square)))))); !slices.Equal(got, append(want, squares...)) {
		t.Errorf("got %v, want %v and %v", got, want, squares)
	}
	x := must(k.EncryptDigits(2, 0, 1, 2))
	y = must(e.BootstrapSum([]Term{{4, x}, {-3, must(x.Pick(2, 0, 1))}}, 7, square))
	if got, want := must(k.DecryptDigits(y)), []uint8{square[1], square[11], square[12]}; !slices.Equal(got, want) {
		t.Errorf("a sum: got %v, want %v", got, want)
	}
}

func TestEveryBackEndGivesTheSameBits(t *testing.T) {
	g, n := keysFor(toyGates), keysFor(toyIntegers)
	bits, number := must(g.EncryptBits(true, false)), must(n.EncryptUint(11, 4))
	results := func(s *tensor.Session) []byte {
		return append(must(must(g.on(s).MUX(bits, bits, must(bits.Pick(1, 0)))).MarshalBinary()), must(must(n.on(s).Add(number, number)).MarshalBinary())...)
	}
	want := results(optest.Session(t, tensor.WithThreads(1)))
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		if !slices.Equal(results(s), want) {
			t.Error("the bits differ")
		}
	})
}

func TestPublishedParametersGiveTheSameBitsEverywhere(t *testing.T) {
	if testing.Short() {
		t.Skip("the keys are too slow to make under emulation")
	}
	g, n := keysFor(Gates), keysFor(Integers)
	bit, digit := must(g.EncryptBits(true)), must(n.EncryptDigits(3, 2))
	var want []byte
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		if s.Backend() != tensor.CPU && (!full() || s.Backend() != tensor.WebGPU) {
			t.Skip("only WebGPU's software device is quick enough, and with KILN_FULL")
		}
		got := append(must(must(g.on(s).XOR(bit, bit)).MarshalBinary()), must(must(n.on(s).Bootstrap(digit, Table{2: 9})).MarshalBinary())...)
		if want == nil {
			want = got
		}
		if !slices.Equal(got, want) {
			t.Error("the bits differ")
		}
	})
}

func failure[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	s, g, n, stranger := optest.Session(t), keysFor(toyGates), keysFor(toyIntegers), must(GenerateKey(toyIntegers))
	gate, e, closed := g.on(s), n.on(s), n.on(s)
	closed.Close()
	held := s.Stats().HostBytes
	bit, digits, x := must(g.EncryptBits(true)), must(n.EncryptDigits(1, 0, 1)), must(n.EncryptUint(1, 8))
	signed, pair := must(n.EncryptIntegers(Plain(-1), 8, true)), must(x.Pick(0, 0))
	old := must(must(GenerateKey("toy "+IntegersV1)).EncryptUint(1, 8))
	again := new(Digits)
	if err := again.UnmarshalBinary(must(digits.MarshalBinary())); err != nil {
		t.Fatal(err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, errs := range map[error][]error{
		ErrParameters: {failure(GenerateKey("fast")), failure(g.EncryptUint(1, 8)), failure(g.public().EncryptDigits(1, 1)), failure(gate.FromBits(bit, 4, false))},
		ErrMismatch: {
			failure(e.Add(x, old)), failure(e.Add(x, signed)), failure(e.ShiftLeft(x, signed)), failure(e.ShiftLeft(x, old)), failure(e.Add(pair, Plain(1, 2, 3))),
			failure(n.DecryptUint(pair)), failure(n.DecryptUint(signed)), failure(n.DecryptInts(x)), failure(x.Append(signed)), failure(e.Cast(old, 8, true)),
			failure(e.FromDigits(digits, 8, false)), failure(e.ToBits(old)), failure(e.FromBits(bit, 4, false)),
			failure(e.Add(x, must(stranger.EncryptUint(1, 8)))), failure(stranger.DecryptUint(x)), failure(e.Mul(x, must(n.EncryptUint(1, 7)))),
			failure(e.AND(bit, bit)), failure(e.NOT(bit)), failure(gate.Add(x, x)), failure(n.DecryptBits(bit)), failure(gate.OR(bit, must(bit.Pick(0, 0)))),
			failure(digits.Append(must(stranger.EncryptDigits(1, 1)))), failure(e.Bootstrap(digits)), failure(e.Bootstrap(digits, Table{}, Table{}, Table{})),
		},
		ErrRange: {
			failure(e.ShiftLeft(x, Plain(8))), failure(e.ShiftRight(x, Plain(-1))), failure(e.RotateLeft(x, Plain(1, 8))), failure(e.Div(x, Plain(0))), failure(e.Rem(x, Plain(1, 0))),
			failure(e.Add(x, Plain(256))), failure(e.Add(x, Plain(-1))), failure(e.Add(signed, Plain(128))), failure(e.Add(signed, Plain(-129))), failure(e.Cast(x, 65, false)),
			failure(n.EncryptIntegers(Plain(make([]int, MaxLen/4+1)...), 8, false)), failure(e.Add(x, Plain(make([]int, MaxLen/4+1)...))),
			failure(pair.Pick(2)), failure(pair.Pick(math.MinInt)), failure(e.FromDigits(digits, 0, false)),
			failure(n.EncryptUint(256, 8)), failure(n.EncryptUint(1, 3)), failure(n.EncryptUint(1, 65)), failure(n.EncryptDigits(3, 4)), failure(n.EncryptDigits(16)),
			failure(bit.Pick(1)), failure(digits.Pick(-1)), failure(g.EncryptBits(make([]bool, MaxLen+1)...)), failure(e.Bootstrap(digits, Table{7: 16})),
			failure(e.BootstrapSum([]Term{{-1, digits}}, 0, Table{})), failure(e.BootstrapSum([]Term{{1, digits}}, 15, Table{})),
			failure(e.BootstrapSum([]Term{{math.MinInt, digits}}, 0, Table{})), failure(e.BootstrapSum([]Term{{1, digits}}, math.MaxInt, Table{})),
			failure(e.BootstrapSum([]Term{{3, digits}, {3, again}}, 0, Table{})), // 3² + 3² would do, and 6² does not
		},
		tensor.ErrArgument: {
			failure(e.Add(Plain(1), Plain(1))), failure(e.Apply("pow", x, x)), failure(e.Apply("neg", x, x)), failure(Plain(1).MarshalBinary()), failure(n.DecryptUint(Plain(1))),
			failure(n.EncryptIntegers(x, 8, false)), failure(Plain(1).Pick(0)), failure(x.Append(nil)), failure(e.Cast(nil, 8, false)), failure(e.FromBits(nil, 8, false)),
			failure(e.Add(x, nil)), failure(e.Add(nil, x)), failure(gate.AND(bit, new(Bits))), failure(NewEvaluator(s, nil)), failure(new(SecretKey).PublicKey(context.Background())),
			failure(n.DecryptUint(nil)), failure(n.DecryptDigits(nil)), failure(e.Bootstrap(nil, Table{})), failure(e.BootstrapSum(nil, 0, Table{})),
			failure(new(Uint).MarshalBinary()), failure((*Evaluator)(nil).NOT(bit)), failure((*PublicKey)(nil).EncryptUint(1, 8)),
		},
		tensor.ErrClosed: {failure(closed.Add(x, x))},
		context.Canceled: {failure(e.In(s.WithContext(stopped)).Mul(x, x)), failure(n.PublicKey(stopped)), failure(n.EvaluationKey(stopped))},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
	if _, err := e.BootstrapSum([]Term{{3, digits}, {3, must(digits.Pick(1, 0))}}, 0, Table{}); err != nil || s.Stats().HostBytes != held {
		t.Errorf("got the error %v, and %d bytes in use, want %d", err, s.Stats().HostBytes, held)
	}
	gate.Close() // or the collector might have taken their keys
	e.Close()
}
