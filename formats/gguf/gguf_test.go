package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/kiln/kiln/tensor"
)

// raw joins little-endian numbers and counted strings after the magic.
func raw(parts ...any) []byte {
	out := []byte(magic)
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			out = appendString(out, part)
		case int:
			out = binary.LittleEndian.AppendUint64(out, uint64(part))
		default:
			out, _ = binary.Append(out, binary.LittleEndian, part)
		}
	}
	return out
}

func openBytes(t *testing.T, data []byte) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.gguf")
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

func encode(t testing.TB, tensors map[string]Tensor, metadata map[string]any) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, tensors, metadata); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// sample is what testdata/gguf_sample.py writes and expects.
func sample() (map[string]Tensor, map[string]any) {
	tensors := map[string]Tensor{}
	for t, l := range layouts {
		if t > 35 { // which the script's version of the package lacks; package ml's tests have them
			continue
		}
		data := make([]byte, 2*l.bytes)
		for i := range data {
			data[i] = byte(7*i + int(t))
		}
		tensors[l.name] = Tensor{Info{t, []int{2, l.values}}, data}
	}
	return tensors, map[string]any{
		"general.architecture": "test", alignmentKey: uint32(64),
		"uint8": uint8(200), "int8": int8(-100), "uint16": uint16(60000), "int16": int16(-30000),
		"uint32": uint32(1 << 31), "int32": int32(-1 << 31), "uint64": uint64(1 << 63), "int64": int64(-1 << 63),
		"float32": float32(0.5), "float64": 0.1, "bool": true, "string": "é",
		"strings": []string{"a", "", "bc"}, "floats": []float32{1.5, -2}, "bools": []bool{true, false},
		"nested": []any{[]int32{1, 2}, []int32{3}},
	}
}

func wantContents(t *testing.T, f *File, tensors map[string]Tensor, metadata map[string]any) {
	t.Helper()
	if !reflect.DeepEqual(f.Metadata, metadata) || len(f.Names()) != len(tensors) {
		t.Errorf("got %v and %v", f.Metadata, f.Names())
	}
	for name, want := range tensors {
		if got, err := f.Tensor(name); err != nil || got.String() != want.String() || !bytes.Equal(got.Data, want.Data) {
			t.Errorf("%s: got %v, %v, want %v", name, got.Info, err, want.Info)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	tensors, metadata := sample()
	tensors["scalar"], tensors["empty"] = Tensor{Info{I8, nil}, []byte{1}}, Tensor{Info: Info{Q8_0, []int{0, 32}}}
	metadata["none"], metadata["deep"] = []uint16{}, []any{[]any{[]string{}}, []uint8{1}}
	for _, alignment := range []uint32{1, 32, 4096} {
		metadata[alignmentKey] = alignment
		data := encode(t, tensors, metadata)
		if !bytes.Equal(data, encode(t, tensors, metadata)) {
			t.Error("equal arguments gave other bytes")
		}
		wantContents(t, mustOpen(t, data), tensors, metadata)
		data[len(magic)] = 2 // version 2 has the same layout
		wantContents(t, mustOpen(t, data), tensors, metadata)
	}
}

const v3 = uint32(3)

var room = make([]byte, 128)

func TestForeignTypesAreListedAndRefused(t *testing.T) {
	f := mustOpen(t, raw(v3, 2, 0, "a", uint32(1), 32, Type(3), 0, "b", uint32(1), 5, Type(999), 32, room))
	if info, err := f.Info("b"); err != nil || info.String() != "type 999[5]" {
		t.Errorf("got %v, %v", info, err)
	}
	if _, err := f.Array("a"); !errors.Is(err, tensor.ErrDType) || !strings.Contains(err.Error(), `"a": Q4_1`) {
		t.Errorf("got %v", err)
	}
	if _, err := f.Tensor("b"); !errors.Is(err, tensor.ErrDType) || !strings.Contains(err.Error(), `"b": type 999`) {
		t.Errorf("got %v", err)
	}
	if _, err := f.Array("c"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

var badFiles = map[string][]byte{
	"empty":                       {},
	"not a GGUF file":             []byte("GGML...."),
	"got version 1":               raw(uint32(1), 0, 0),
	"big-endian":                  raw(uint32(3<<24), 0, 0),
	"claims 1000000 tensors":      raw(v3, 1000000, 0, room),
	"claims 1000000 metadata":     raw(v3, 0, 1000000, room),
	`"k": truncated`:              raw(v3, 0, 1, "k", uint32(stringKind), -1, room),
	"claims 1000000 numbers":      raw(v3, 0, 1, "k", uint32(arrayKind), uint32(0), 1000000, room),
	"value type 13":               raw(v3, 0, 1, "k", uint32(13), room),
	"nested more":                 raw(v3, 0, 1, "k", uint32(arrayKind), bytes.Repeat(raw(uint32(arrayKind), 1)[4:], 9), room),
	`key "k" appears twice`:       raw(v3, 0, 2, "k", uint32(0), true, "k", uint32(0), true),
	"power of two":                raw(v3, 0, 1, alignmentKey, uint32(4), uint32(0)),
	`tensor "a" appears twice`:    raw(v3, 2, 0, "a", uint32(0), F32, 0, "a", uint32(0), F32, 32, room),
	`"b" overlaps tensor "a"`:     raw(v3, 2, 0, "a", uint32(1), 9, F32, 0, "b", uint32(0), F32, 32, room),
	`"a": got offset 4`:           raw(v3, 1, 0, "a", uint32(0), F32, 4, room),
	`"a": truncated: it needs 4 `: raw(v3, 1, 0, "a", uint32(0), F32, -32, room),
	`"a": truncated: it needs 40`: raw(v3, 1, 0, "a", uint32(1), 100, F32, 0, room),
	`"a": got rows of 33`:         raw(v3, 1, 0, "a", uint32(1), 33, Q8_0, 0, room),
	`"a": got 99 axes`:            raw(v3, 1, 0, "a", uint32(99), room),
	`"a": got an axis`:            raw(v3, 1, 0, "a", uint32(1), -1, F32, 0, room),
	"is larger than":              raw(v3, 1, 0, "a", uint32(3), 1<<30, 1<<30, 1<<30, F32, 0, room),
}

func TestBadFilesNameTheCause(t *testing.T) {
	for want, data := range badFiles {
		if _, err := openBytes(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	_, metadata := sample()
	data := encode(t, map[string]Tensor{"x": {Info{I8, []int{64}}, make([]byte, 64)}}, metadata)
	for n := range data {
		if err := new(File).readHeader(bytes.NewReader(data[:n]), int64(n)); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d of %d bytes: got %v", n, len(data), err)
		}
	}
}

func TestWriteRefusesBeforeWriting(t *testing.T) {
	var out bytes.Buffer
	cycle := []any{nil}
	cycle[0] = cycle
	for key, value := range map[string]any{"int": 1, "nil": nil, "mixed": []any{"a"}, "cycle": cycle, alignmentKey: uint32(3), "": true} {
		if err := Write(&out, nil, map[string]any{key: value}); !errors.Is(err, tensor.ErrArgument) || out.Len() > 0 {
			t.Errorf("%q: got %v after %d bytes", key, err, out.Len())
		}
	}
	for name, info := range map[string]Info{"short": {F32, []int{1}}, "unknown": {999, nil}, "ragged": {Q4_0, []int{0, 1}}} {
		if err := Write(&out, map[string]Tensor{name: {Info: info}}, nil); err == nil || !strings.Contains(err.Error(), name) || out.Len() > 0 {
			t.Errorf("%q: got %v after %d bytes", name, err, out.Len())
		}
	}
	if _, err := FromArray(tensor.ArrayOf([]bool{true})); !errors.Is(err, tensor.ErrDType) {
		t.Errorf("got %v", err)
	}
}

func TestTensorsOutliveTheFile(t *testing.T) {
	tensors, _ := sample()
	f := mustOpen(t, encode(t, tensors, nil))
	got, err := f.Array("F64")
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" { // which refuses to truncate a mapped file
		if err := os.Truncate(f.path, 0); err != nil {
			t.Fatal(err)
		}
		if _, err := f.Tensor("Q4_K"); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
	}
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Array("F64"); !errors.Is(err, os.ErrClosed) || !bytes.Equal(got.Data, tensors["F64"].Data) {
		t.Errorf("got %v, or the array changed", err)
	}
}

func FuzzHeader(f *testing.F) {
	tensors, metadata := sample()
	f.Add(encode(f, map[string]Tensor{"a": tensors["Q4_0"], "b": tensors["F16"]}, metadata))
	for _, data := range badFiles {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var file File
		if file.readHeader(bytes.NewReader(data), int64(len(data))) != nil {
			return
		}
		for name, e := range file.entries {
			if size, _ := e.bytes(); size > 0 && uint64(file.start)+e.offset+uint64(size) > uint64(len(data)) {
				t.Errorf("%q lies outside the file", name)
			}
		}
		for key, value := range file.Metadata {
			if _, err := appendValue(nil, value); err != nil {
				t.Errorf("%q cannot be written back: %v", key, err)
			}
		}
	})
}
