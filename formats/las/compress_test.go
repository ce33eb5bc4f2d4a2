package las

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/testenv"
)

func writing(file []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(file)
		return err
	}
}

func compressed(t testing.TB, plain []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Compress(&out, writing(plain)); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// scrambled returns a file with n records, each of which differs from an earlier one in a few random bytes.
func scrambled(plain []byte, n int, r *rand.Rand) []byte {
	start, size := int(le.Uint32(plain[atPointsStart:])), int(le.Uint16(plain[atRecordSize:]))
	file := slices.Clone(plain[:start+size*min(n, 1)])
	for i := 1; i < n; i++ {
		file = append(file, file[start+size*max(0, i-1-r.IntN(3)):][:size]...)
		for range r.IntN(6) {
			file[len(file)-1-r.IntN(size)] ^= byte(r.Uint32() >> r.IntN(32))
		}
	}
	le.PutUint32(file[atLegacyCount:], uint32(n))
	if file[atVersion+1] >= 4 {
		clear(file[atEVLRStart:atCount])
		le.PutUint64(file[atCount:], uint64(n))
	}
	return file
}

// toCompress returns plain files by name: those of the fixtures, and the same with records that no survey has.
func toCompress(t *testing.T) map[string][]byte {
	files, r := map[string][]byte{}, rand.New(rand.NewPCG(1, 2))
	for _, path := range glob(t, "testdata", "*.laz") {
		name, plain := filepath.Base(path), relabelled(t, path, nil)
		files[name], files["empty_"+name], files["one_"+name] = plain, scrambled(plain, 0, r), scrambled(plain, 1, r)
		files["few_"+name], files["scrambled_"+name] = scrambled(plain, 9, r), scrambled(plain, 3000, r)
	}
	files["chunks_format6.laz"] = scrambled(files["format6.laz"], 100_001, r)
	return files
}

func TestCompressKeepsEveryByte(t *testing.T) {
	for name, plain := range toCompress(t) {
		if !bytes.Equal(relabelled(t, saved(t, compressed(t, plain)), nil), plain) {
			t.Errorf("%s: the file differs once it is expanded", name)
		}
	}
}

func TestCompressIsAsSmallAsTheSurveyorsFile(t *testing.T) {
	for _, path := range glob(t, testenv.Shared(t, "data/lidar"), "*.laz") {
		if got, theirs := len(compressed(t, relabelled(t, path, nil))), len(load(t, path)); got > theirs+theirs/1000 {
			t.Errorf("%s: got %d bytes, want about its own %d", path, got, theirs)
		}
	}
}

func TestLazrsAndLASzipExpandWhatIsCompressed(t *testing.T) {
	dir := t.TempDir()
	testenv.Lidar(t, oracle, "many", dir)
	files := toCompress(t)
	for _, path := range slices.Concat(glob(t, dir, "*.las"), glob(t, testenv.Shared(t, "data"), "*/*.la[sz]")) {
		files[filepath.Base(path)] = relabelled(t, path, nil)
	}
	dir = t.TempDir()
	for name, plain := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path+".las", plain, 0o600), os.WriteFile(path+".laz", compressed(t, plain), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Lidar(t, "testdata/laz_oracle.py", dir)
	checkDigests(t, filepath.Join(dir, "laszip"))
}

func TestCompressRefusesWhatIsNotWholeLAS(t *testing.T) {
	packed := load(t, "testdata/format0.laz")
	plain := relabelled(t, "testdata/format0.laz", nil)
	for name, file := range map[string][]byte{"empty": nil, "text": bytes.Repeat([]byte("1 2 3\n"), 99), "LAZ": packed, "cut": plain[:len(plain)-1]} {
		if Compress(io.Discard, writing(file)) == nil {
			t.Errorf("%s: got no error", name)
		}
	}
	own := errors.New("the writer's own")
	if err := Compress(io.Discard, func(io.Writer) error { return own }); !errors.Is(err, own) {
		t.Errorf("got %v, want %v", err, own)
	}
}

func TestAddFieldKeepsTheOthers(t *testing.T) {
	for _, path := range glob(t, "testdata", "*.laz") {
		file := relabelled(t, path, nil)
		want, err := read(file)
		if err != nil {
			t.Fatal(err)
		}
		values := make([]float32, want.Len())
		for _, last := range []float32{1.5, -2} { // the second replaces the first
			var out bytes.Buffer
			values[len(values)-1] = last
			if err := AddField(&out, "Height", values, writing(file)); err != nil {
				t.Fatal(err)
			}
			file = out.Bytes()
		}
		got, err := read(file)
		if err != nil {
			t.Fatal(err)
		}
		if height := got.Field("height"); height == nil || height.Values[len(values)-1] != -2 || len(got.Header.Records) != len(want.Header.Records) {
			t.Errorf("%s: got the field %v and %d records", path, height, len(got.Header.Records))
		}
		for name, values := range byName(want) {
			if !slices.Equal(byName(got)[name], values) {
				t.Errorf("%s: %s changed", path, name)
			}
		}
	}
}
