package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/tensor"
)

func raw(header string, data ...byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func openBytes(t *testing.T, data []byte) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.safetensors")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Open(path)
	if err == nil {
		t.Cleanup(func() { _ = f.Close() })
	}
	return f, err
}

func mustOpen(t *testing.T, data []byte) *File {
	t.Helper()
	f, err := openBytes(t, data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func encode(t testing.TB, arrays map[string]tensor.Array, metadata map[string]string) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, arrays, metadata); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func everyType() map[string]tensor.Array {
	r := rand.New(rand.NewPCG(1, 2))
	arrays := map[string]tensor.Array{
		"scalar": tensor.RandomArray(r, tensor.Float32), `é "<empty>"`: tensor.RandomArray(r, tensor.Int32, 2, 0),
	}
	for _, dtype := range array.DTypes {
		arrays[dtype.String()] = tensor.RandomArray(r, dtype, 1, 3)
	}
	return arrays
}

func TestRoundTrip(t *testing.T) {
	arrays, metadata := everyType(), map[string]string{"b": "2", "a": "\n"}
	data := encode(t, arrays, metadata)
	if !bytes.Equal(data, encode(t, arrays, metadata)) {
		t.Error("equal arguments gave other bytes")
	}
	f := mustOpen(t, data)
	if !maps.Equal(f.Metadata, metadata) || len(f.Names()) != len(arrays) {
		t.Errorf("got %v and %v", f.Metadata, f.Names())
	}
	for name, want := range arrays {
		got, err := f.Array(name)
		if err != nil || got.String() != want.String() || !bytes.Equal(got.Data, want.Data) {
			t.Errorf("%s: got %v, %v, want %v", name, got.Spec, err, want.Spec)
		}
		if at := f.start + f.entries[name].Offsets[0]; at%int64(want.DType.Size()) != 0 {
			t.Errorf("%s starts at byte %d", name, at)
		}
	}
	if names := mustOpen(t, encode(t, nil, nil)).Names(); len(names) != 0 {
		t.Errorf("got %v in a file of nothing", names)
	}
}

func TestUnalignedAndForeignTensors(t *testing.T) {
	f := mustOpen(t, raw(`{"b":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},
		"x":{"dtype":"F32","shape":[1],"data_offsets":[1,5]},"y":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[5,7]}}`,
		7, 0, 0, 0x80, 0x3f, 1, 2))
	if a, err := f.Array("x"); err != nil || tensor.Elements[float32](a)[0] != 1 {
		t.Errorf("got %v, %v", a.Data, err)
	}
	if a, err := f.Array("b"); err != nil || a.Data[0] != 1 {
		t.Errorf("got %v, %v", a.Data, err)
	}
	if _, err := f.Array("y"); !errors.Is(err, tensor.ErrDType) || !strings.Contains(err.Error(), `"y": kiln has no type for "F8_E4M3"`) {
		t.Errorf("got %v", err)
	}
	if _, err := f.Array("z"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func bytesAt(name, span string) string {
	return `"` + name + `":{"dtype":"U8","shape":[2],"data_offsets":[` + span + `]}`
}

var badFiles = map[string][]byte{
	"empty":                     {},
	"cannot hold a header":      {1, 2},
	"claims a header":           bytes.Repeat([]byte{0xff}, 9),
	"the header ends":           raw("{}")[:9],
	"not a JSON object":         raw("{} x"),
	`"a" appears twice`:         raw("{"+bytesAt("a", "0,2")+","+bytesAt("a", "0,2")+"}", 1, 2),
	`"b" overlaps tensor "a"`:   raw("{"+bytesAt("a", "0,2")+","+bytesAt("b", "1,3")+"}", 1, 2, 3),
	`before tensor "a"`:         raw("{"+bytesAt("a", "1,3")+"}", 1, 2, 3),
	"the last 1 bytes":          raw("{"+bytesAt("a", "0,2")+"}", 1, 2, 3),
	`"a": truncated`:            raw("{"+bytesAt("a", "0,2")+"}", 1),
	`"a": got data_offsets`:     raw("{"+bytesAt("a", "2,0")+"}", 1, 2),
	`"a": got 1 bytes, want 2`:  raw("{"+bytesAt("a", "0,1")+"}", 1),
	"want 4 for I16[2]":         raw(`{"a":{"dtype":"I16","shape":[2],"data_offsets":[0,2]}}`, 1, 2),
	`"a": want a dtype`:         raw(`{"a":null}`),
	"no negative length":        raw(`{"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,0]}}`),
	"is larger than":            raw(`{"a":{"dtype":"U8","shape":[65536,65536,65536,65536],"data_offsets":[0,0]}}`),
	"__metadata__: json: canno": raw(`{"__metadata__":{"a":1}}`),
}

func TestBadFilesNameTheCause(t *testing.T) {
	for want, data := range badFiles {
		if _, err := openBytes(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Open(t.TempDir()); err == nil {
		t.Error("opened a directory")
	}
}

func TestWriteRefusesBeforeWriting(t *testing.T) {
	good := tensor.ArrayOf([]int8{1})
	for name, a := range map[string]tensor.Array{metadataKey: good, "\xff": good, "short": tensor.ArrayOf([]int8{1}, 2), "zero": {}} {
		var out bytes.Buffer
		if err := Write(&out, map[string]tensor.Array{name: a}, nil); err == nil || out.Len() > 0 {
			t.Errorf("%q: got %v after %d bytes", name, err, out.Len())
		}
	}
}

func TestArraysOutliveTheFile(t *testing.T) {
	want := tensor.RandomArray(rand.New(rand.NewPCG(1, 2)), tensor.Float32, 1<<15)
	data := encode(t, map[string]tensor.Array{"x": want}, nil)
	f := mustOpen(t, data)
	got, err := f.Array("x")
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" { // which refuses to truncate a mapped file
		for _, size := range []int{len(data) - 1, 0} {
			if err := os.Truncate(f.path, int64(size)); err != nil {
				t.Fatal(err)
			}
			if _, err := f.Array("x"); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("cut to %d bytes: got %v", size, err)
			}
		}
	}
	if err := errors.Join(f.Close(), f.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Array("x"); !errors.Is(err, os.ErrClosed) || !bytes.Equal(got.Data, want.Data) {
		t.Errorf("got %v, or the array changed", err)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(encode(f, everyType(), map[string]string{"a": "b"}))
	for _, data := range badFiles {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var file File
		if file.readHeader(bytes.NewReader(data), int64(len(data))) != nil {
			return
		}
		for name, e := range file.entries {
			if spec, err := file.Spec(name); err == nil {
				if err := (tensor.Array{Spec: spec, Data: data[file.start:][e.Offsets[0]:e.Offsets[1]]}).Check(); err != nil {
					t.Error(err)
				}
			}
		}
	})
}
