package tfhe

import (
	"bytes"
	"crypto/sha256"
	"encoding"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
)

type stored interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// fixtures are stored files. The small ones of version 1 have the published parameters.
var fixtures = map[string]func() stored{
	"v1/gates.key": empty[SecretKey], "v1/true_false.ct": empty[Bits], "v1/toy_secret.key": empty[SecretKey], "v1/toy_public.key": empty[PublicKey],
	"v1/toy_eval.key": empty[EvaluationKey], "v1/toy_11.ct": empty[Uint], "v1/toy_6.ct": empty[Uint], "v1/toy_digits.ct": empty[Digits],

	"v2/integers.key": empty[SecretKey], "v2/minus_5_and_100.ct": empty[Integer], "v2/toy_secret.key": empty[SecretKey], "v2/toy_eval.key": empty[EvaluationKey],
	"v2/toy_true.ct": empty[Bits], "v2/toy_9.ct": empty[Digits], "v2/toy_4.ct": empty[Digits],
}

func empty[T any]() stored { return any(new(T)).(stored) }

func fixtureData(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }

func fixture[T stored](t *testing.T, name string) T {
	t.Helper()
	value := fixtures[name]()
	if err := value.UnmarshalBinary(fixtureData(name)); err != nil {
		t.Fatal(err)
	}
	return value.(T)
}

func TestVersionOneOpens(t *testing.T) {
	if got := must(fixture[*SecretKey](t, "v1/gates.key").DecryptBits(fixture[*Bits](t, "v1/true_false.ct"))); !slices.Equal(got, []bool{true, false}) {
		t.Errorf("got the bits %v", got)
	}
	secret, x := fixture[*SecretKey](t, "v1/toy_secret.key"), fixture[*Uint](t, "v1/toy_11.ct")
	e := must(NewEvaluator(optest.Session(t), fixture[*EvaluationKey](t, "v1/toy_eval.key")))
	if sum := must(e.Add(x, fixture[*Uint](t, "v1/toy_6.ct"))); must(secret.DecryptUint(sum)) != 1 || secret.Parameters() != "toy "+IntegersV1 {
		t.Errorf("11 + 6 in four bits, under %s, is not 1", secret.Parameters())
	}
	if got := must(secret.DecryptUint(must(fixture[*PublicKey](t, "v1/toy_public.key").EncryptUint(1234567, 32)))); got != 1234567 {
		t.Errorf("got %d by the public key", got)
	}
	if got := must(secret.DecryptDigits(fixture[*Digits](t, "v1/toy_digits.ct"))); !slices.Equal(got, []uint8{9}) {
		t.Errorf("got the digits %v", got)
	}
}

func TestVersionTwoOpens(t *testing.T) {
	if got := must(fixture[*SecretKey](t, "v2/integers.key").DecryptInts(fixture[*Integer](t, "v2/minus_5_and_100.ct"))); !slices.Equal(got, []int64{-5, 100}) {
		t.Errorf("got the integers %v", got)
	}
	secret, e := fixture[*SecretKey](t, "v2/toy_secret.key"), must(NewEvaluator(optest.Session(t), fixture[*EvaluationKey](t, "v2/toy_eval.key")))
	y := must(e.Bootstrap(fixture[*Digits](t, "v2/toy_9.ct"), Table{9: 4}))
	if !bytes.Equal(must(y.MarshalBinary()), fixtureData("v2/toy_4.ct")) || must(secret.DecryptDigits(y))[0] != 4 {
		t.Error("the lookup of 9 is not the stored ciphertext of 4")
	}
	if !must(secret.DecryptBits(fixture[*Bits](t, "v2/toy_true.ct")))[0] {
		t.Error("got false")
	}
}

func TestEvaluationKeysAreStoredWithoutMasks(t *testing.T) {
	for params, mebibytes := range map[Parameters]int{published(Gates): 13, published(Integers): 41, published(IntegersV1): 27} {
		key, back := keysFor(params).evaluation, new(EvaluationKey)
		data := must(key.MarshalBinary())
		if err := back.UnmarshalBinary(data); err != nil || !reflect.DeepEqual(key, back) || len(data) > mebibytes<<20 {
			t.Errorf("%s: got %d bytes, and the error %v or another key", params, len(data), err)
		}
	}
}

// survives reports whether a value that was read from data is written back as that, or for version 1, as what reads the same.
func survives(value, spare stored, data []byte) bool {
	written := must(value.MarshalBinary())
	return bytes.Equal(written, data) || data[8] == 1 && spare.UnmarshalBinary(written) == nil && reflect.DeepEqual(value, spare)
}

// resealed returns data with a right checksum in the place of its last bytes.
func resealed(data []byte) []byte {
	body := slices.Clone(data[:max(0, len(data)-sha256.Size)])
	digest := sha256.Sum256(body)
	return append(body, digest[:]...)
}

func TestALaterVersionIsRefused(t *testing.T) {
	for name, empty := range fixtures {
		data := fixtureData(name)
		data[8] = 3
		if err := empty().UnmarshalBinary(resealed(data)); !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), "version 3") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDamagedDataIsRefused(t *testing.T) {
	for name, empty := range fixtures {
		data := fixtureData(name)
		if !survives(fixture[stored](t, name), empty(), data) {
			t.Errorf("%s is written back differently", name)
		}
		damaged := [][]byte{nil, data[:5], data[:70], data[:len(data)-1], append(slices.Clone(data), 0), resealed(data[:len(data)-8]), resealed(append(slices.Clone(data), 0))}
		for _, at := range []int{0, 8, 13, 15, 16, 32, 48, 100, len(data) - 1} {
			altered := slices.Clone(data)
			altered[at] ^= 0x40
			if damaged = append(damaged, altered); at < 48 { // up to the key set, which may be any
				damaged = append(damaged, resealed(altered))
			}
		}
		for i, bad := range damaged {
			if err := empty().UnmarshalBinary(bad); !errors.Is(err, ErrFormat) {
				t.Errorf("%s, damage %d: got %v", name, i, err)
			}
		}
	}
	if err := new(EvaluationKey).UnmarshalBinary(fixtureData("v1/gates.key")); !errors.Is(err, ErrFormat) {
		t.Errorf("a secret key as an evaluation key: got %v", err)
	}
}

func FuzzUnmarshal(f *testing.F) {
	for name := range fixtures {
		f.Add(fixtureData(name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = resealed(data)
		for _, empty := range fixtures {
			value := empty()
			if err := value.UnmarshalBinary(data); err == nil && !survives(value, empty(), data) || err != nil && !errors.Is(err, ErrFormat) {
				t.Errorf("%T: got the error %v, or other bytes back", value, err)
			}
		}
	})
}
