package crypto_test

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

func cpuSession(t testing.TB, options ...tensor.Option) *tensor.Session {
	t.Helper()
	s, err := tensor.NewSession(append(options, tensor.RequireBackend(tensor.CPU))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// eachArithmetic runs a test with IFMA, if the machine has it, and without. A short
// run takes only the first.
func eachArithmetic(t *testing.T, test func(t *testing.T, c *crypto.Crypto)) {
	if field.NewHost(cpu.Best(), 1, nil).IFMA {
		if t.Run("ifma", func(t *testing.T) { test(t, crypto.New(cpuSession(t))) }); testing.Short() {
			return
		}
	}
	t.Run("portable", func(t *testing.T) {
		test(t, crypto.New(cpuSession(t, tensor.WithInstructionSet(string(cpu.Portable)))))
	})
}

// onGPUs runs a test on a strict session of WebGPU, and perhaps of the much slower
// stand-ins for CUDA and Metal. The test must launch a kernel.
func onGPUs(t *testing.T, standIns bool, test func(t *testing.T, c *crypto.Crypto)) {
	t.Run("gpu", func(t *testing.T) {
		optest.SkipGPU(t)
		drivers := []gputest.Driver{gputest.WebGPU(t)}
		if standIns {
			drivers = append(drivers, gputest.NewCUDA(t, 90).Driver, gputest.MSL(t))
		}
		for _, d := range drivers {
			t.Run(d.Name, func(t *testing.T) {
				s := optest.On(t, d)
				if test(t, crypto.New(s)); s.Stats().Launches == 0 {
					t.Error("nothing ran on the GPU")
				}
			})
		}
	})
}

// everywhere is eachArithmetic and onGPUs, with the stand-ins if KILN_FULL=1.
func everywhere(t *testing.T, test func(t *testing.T, c *crypto.Crypto)) {
	eachArithmetic(t, test)
	onGPUs(t, full(), test)
}

// onCPUAndWebGPU is for a test that would take a stand-in minutes.
func onCPUAndWebGPU(t *testing.T, test func(t *testing.T, c *crypto.Crypto)) {
	eachArithmetic(t, test)
	onGPUs(t, false, test)
}

// onCPUOrWithFull is for a test that is slow on WebGPU too, and whose kernels the published vectors also reach there.
func onCPUOrWithFull(t *testing.T, test func(t *testing.T, c *crypto.Crypto)) {
	eachArithmetic(t, test)
	if full() {
		onGPUs(t, false, test)
	}
}

func full() bool { return os.Getenv("KILN_FULL") == "1" }

// shortOr returns the first value in a short run, and otherwise the second.
func shortOr[T any](short, long T) T {
	if testing.Short() {
		return short
	}
	return long
}

func vectorFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Shared(t, "vectors/"+name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		var r io.Reader
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(r)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func vectorJSON[T any](t testing.TB, name string) (value T) {
	t.Helper()
	if err := json.Unmarshal(vectorFile(t, name), &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// eachVector runs the cases of a file of {name, input, output}.
func eachVector[In, Out any](t *testing.T, name string, test func(t *testing.T, in In, want Out)) {
	t.Helper()
	cases := vectorJSON[[]struct {
		Name   string
		Input  In
		Output Out
	}](t, name)
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", name)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { test(t, c.Input, c.Output) })
	}
}

// hexBytes is bytes that JSON gives as hex.
type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.DecodeString(strings.TrimPrefix(string(text), "0x"))
	return err
}

func plainBytes(list []hexBytes) [][]byte {
	plain := make([][]byte, len(list))
	for i, b := range list {
		plain[i] = b
	}
	return plain
}

func mustGet[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomBig(rng *rand.Rand, words int) *big.Int {
	x := new(big.Int)
	for range words {
		x.Lsh(x, 64).Or(x, new(big.Int).SetUint64(rng.Uint64()))
	}
	return x
}

func randomElements[E any, P field.Element[E]](rng *rand.Rand, n int) []E {
	x := make([]E, n)
	for i := range x {
		P(&x[i]).SetBigInt(randomBig(rng, 7))
	}
	return x
}

// bitReverse is here because gnark-crypto's moves between packages from one release to the next.
func bitReverse[E any](x []E) {
	for i, e := range slices.Clone(x) {
		x[field.Reverse(i, len(x))] = e
	}
}

func wantCause(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// wantInvalid checks that err lists just these entries, with these causes.
func wantInvalid(t *testing.T, err error, want map[int]error) {
	t.Helper()
	batch, ok := errors.AsType[*crypto.BatchError](err)
	if !ok || len(batch.Invalid) != len(want) || !slices.IsSorted(batch.Invalid) {
		t.Fatalf("got %v, want %d invalid entries: %v", err, len(want), want)
	}
	for i, index := range batch.Invalid {
		if want[index] == nil || !errors.Is(batch.Causes[i], want[index]) {
			t.Errorf("entry %d: got %v, want %v", index, batch.Causes[i], want[index])
		}
	}
}
