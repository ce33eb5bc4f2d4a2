package ckks_test

import (
	"bytes"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tuneinsight/lattigo/v6/ring"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/optest"
)

// The fixtures have a ring of size 16. The ciphertext holds 1.5 and -2.
func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", "v1", name))) }

// versionTwo is a ciphertext of the same keys and values.
func versionTwo() []byte { return must(os.ReadFile(filepath.Join("testdata", "v2", "toy.ct"))) }

// latest returns a fixture in the version that is written.
func latest(name string) []byte {
	if name == "toy.ct" {
		return versionTwo()
	}
	return fixture(name)
}

type parser func(data []byte) (encoding.BinaryMarshaler, error)

func parsers(t testing.TB) map[string]parser {
	keys := must(parseKeys(fixture("toy.keys")))
	e := must(ckks.NewEvaluator(optest.Session(t), keys))
	return map[string]parser{
		"toy.keys":   func(data []byte) (encoding.BinaryMarshaler, error) { return parseKeys(data) },
		"toy.secret": func(data []byte) (encoding.BinaryMarshaler, error) { return ckks.ParseSecretKey(keys, data) },
		"toy.ct":     func(data []byte) (encoding.BinaryMarshaler, error) { return e.ParseCiphertext(data) },
	}
}

func TestEveryVersionOpens(t *testing.T) {
	keys := must(parseKeys(fixture("toy.keys")))
	e, secret := must(ckks.NewEvaluator(optest.Session(t), keys.AllowInsecure())), must(ckks.ParseSecretKey(keys, fixture("toy.secret")))
	for _, data := range [][]byte{fixture("toy.ct"), versionTwo()} {
		x := must(e.ParseCiphertext(data))
		if got := must(secret.Decrypt(x)); math.Abs(got[0]-1.5) > tolerance || math.Abs(got[1]+2) > tolerance {
			t.Errorf("got %v, want 1.5 and -2 first", got)
		}
		y := must(e.Rotate(must(e.Mul(must(e.AssumeBound(x, 2)), must(e.Encrypt([]float64{1, 3})))), 1))
		if got := must(secret.Decrypt(y)); math.Abs(got[0]+6) > tolerance || math.Abs(got[7]-1.5) > tolerance {
			t.Errorf("got %v, want -6 first and 1.5 last", got)
		}
	}
}

// bootstrapKeys is the fixtures' key set, with keys that bootstrap two slots.
func bootstrapKeys() []byte { return must(os.ReadFile(filepath.Join("testdata", "v2", "toy.keys"))) }

func TestStoredKeysBootstrap(t *testing.T) {
	data := bootstrapKeys()
	keys := must(parseKeys(data))
	e, secret := must(ckks.NewEvaluator(optest.Session(t), keys.AllowInsecure())), must(ckks.ParseSecretKey(keys, fixture("toy.secret")))
	x := must(must(e.DropTo(must(e.Encrypt(slices.Repeat([]float64{0.25, -0.5}, 4))), 0)).Export())
	x.LogDimensions.Cols = 1
	if got := must(secret.Decrypt(must(e.Import(must(must(e.Bootstrapper()).Bootstrap(x)))))); math.Abs(got[0]-0.25) > refreshed || math.Abs(got[1]+0.5) > refreshed {
		t.Errorf("got %v, want 0.25 and -0.5", got)
	}
	parse, start := parsers(t)["toy.keys"], len(fixture("toy.keys"))-sha256.Size
	for at := start - 1; at < start+96 && !testing.Short(); at++ { // all of the bootstrap's header
		for _, mask := range []byte{0, 1, 0xff} {
			forged := slices.Clone(data)
			forged[at] ^= mask
			checkParse(t, parse, resealed(forged))
		}
	}
}

func TestStoredFormsKeepEverything(t *testing.T) {
	sparse := toy
	sparse.Xs = ring.Ternary{H: 32}
	s := optest.Session(t)
	p, stranger := newParty(s, sparse), newParty(s, sparse)
	keys, params := must(parseKeys(must(p.keys.MarshalBinary()))), p.keys.Parameters()
	_, x := p.random()
	x = must(p.Product(must(p.Mul(x, x)), x)) // of degree 2, and with a scale that takes every bit
	again := must(must(ckks.NewEvaluator(s, keys)).ParseCiphertext(must(x.MarshalBinary())))
	if !keys.Parameters().Equal(&params) || !must(again.Export()).Equal(must(x.Export())) {
		t.Error("the parameters or the ciphertext came back changed")
	}
	for i, err := range []error{failure(stranger.ParseCiphertext(must(x.MarshalBinary()))), failure(ckks.ParseSecretKey(keys, must(stranger.secret.MarshalBinary())))} {
		if !errors.Is(err, ckks.ErrMismatch) {
			t.Errorf("case %d: got %v, want ErrMismatch", i, err)
		}
	}
}

// resealed returns data with a right checksum in the place of its last bytes.
func resealed(data []byte) []byte {
	body := slices.Clone(data[:max(0, len(data)-sha256.Size)])
	digest := sha256.Sum256(body)
	return append(body, digest[:]...)
}

// checkParse allows a refusal, or a value that is written back as it came.
func checkParse(t *testing.T, parse parser, data []byte) {
	t.Helper()
	value, err := parse(data)
	if _, isCiphertext := value.(*ckks.Ciphertext); err == nil && isCiphertext && data[8] == 1 { // it is written as version 2
		data = must(value.MarshalBinary())
		value = must(parse(data))
	}
	if err == nil && !bytes.Equal(must(value.MarshalBinary()), data) || err != nil && !errors.Is(err, ckks.ErrFormat) && !errors.Is(err, ckks.ErrMismatch) {
		t.Errorf("%T: got the error %v, or other bytes back", value, err)
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	for name, parse := range parsers(t) {
		data := latest(name)
		data[8] = map[bool]byte{true: 2, false: 3}[name == "toy.secret"]
		if _, err := parse(resealed(data)); !errors.Is(err, ckks.ErrFormat) || !strings.Contains(err.Error(), fmt.Sprint("it has version ", data[8])) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDamagedDataIsRefused(t *testing.T) {
	for name, parse := range parsers(t) {
		data := latest(name)
		altered, unreduced := slices.Clone(data), slices.Clone(data)
		altered[len(data)/2] ^= 1
		unreduced[len(data)-sha256.Size-1] = 0xff
		for i, bad := range [][]byte{nil, data[:70], data[:len(data)-1], altered, resealed(unreduced), resealed(data[:len(data)-8]), resealed(append(slices.Clone(data), 0))} {
			if _, err := parse(bad); !errors.Is(err, ckks.ErrFormat) {
				t.Errorf("%s, damage %d: got %v", name, i, err)
			}
		}
		for at := 0; at < 176 && !testing.Short(); at++ { // all of the headers
			for _, mask := range []byte{0, 1, 0xff} {
				forged := slices.Clone(data)
				forged[at] ^= mask
				checkParse(t, parse, resealed(forged))
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	all := parsers(f)
	for name := range all {
		f.Add(fixture(name))
		f.Add(latest(name))
	}
	f.Add(bootstrapKeys())
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, parse := range all {
			checkParse(t, parse, resealed(data))
		}
	})
}

func parseKeys(data []byte) (*ckks.Keys, error) {
	keys := new(ckks.Keys)
	return keys, keys.UnmarshalBinary(data)
}
