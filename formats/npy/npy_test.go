package npy_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
)

func rawFile(header, data string) string {
	return string(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))) + header + data
}

func file(descr, shape, data string) string {
	return rawFile("{'descr': '"+descr+"', 'fortran_order': False, 'shape': "+shape+", }\n", data)
}

func encode(t *testing.T, a tensor.Array) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := npy.Write(&out, a); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func equal(a, b tensor.Array) bool {
	return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) && bytes.Equal(a.Data, b.Data)
}

// stream hides the length of r.
func stream(r io.Reader) io.Reader { return struct{ io.Reader }{r} }

var goodFiles = []struct {
	name, file string
	want       tensor.Array
}{
	{"big_endian", file(">i4", "(2,)", "\x00\x00\x01\x02\xff\xff\xff\xfe"), tensor.ArrayOf([]int32{258, -2})},
	{"bool_bytes", file("|b1", "(3,)", "\x00\x02\xff"), tensor.ArrayOf([]bool{false, true, true})},
	{"python2", file("|u1", "(1L, 2L)", "\x01\x02"), tensor.ArrayOf([]uint8{1, 2}, 1, 2)},
	{"no_axes", file("<f2", "()", "\x00\x3c"), tensor.ArrayOf([]tensor.F16{tensor.NewF16(1)}, []int{}...)},
	{"empty", file("<f8", "(0, 3)", ""), tensor.ArrayOf([]float64{}, 0, 3)},
	{
		"fortran_other_spelling",
		rawFile(`{"shape":(2,3),"fortran_order":True,"descr":"i1"}`, "\x01\x04\x02\x05\x03\x06"),
		tensor.ArrayOf([]int8{1, 2, 3, 4, 5, 6}, 2, 3),
	},
}

var badFiles = []struct{ name, file, want string }{
	{"zero_bytes", "", "the file is empty"},
	{"text", "1,2,3\n4,5,6\n", "not a .npy file"},
	{"npz", "PK\x03\x04\x00\x00\x00", ".npz"},
	{"version", "\x93NUMPY\x04\x00\x00\x00", "version 4.0"},
	{"huge_header", "\x93NUMPY\x02\x00\xff\xff\xff\xff", "header of 4294967295 bytes"},
	{"lying_shape", file("<f4", "(100000000,)", "abcd"), "holds 4 of the 400000000 bytes"},
	{"overflowing_shape", file("<f4", "(1000000000, 1000000000, 1000000000)", ""), "larger than"},
	{"overflowing_axis", file("<f4", "(99999999999999999999,)", ""), "length of an axis"},
	{"negative_axis", file("<f4", "(-1,)", ""), "length of an axis"},
	{"nine_axes", file("|u1", "(1,1,1,1,1,1,1,1,1)", "a"), "9 axes"},
	{"trailing", file("|u1", "(1,)", "ab"), "trailing bytes"},
	{"text", file("<U2", "(0,)", ""), "got an array of str"},
	{"int16 cut short", file("<i2", "(2,)", "abc"), "3 of the 4 bytes"},
	{"no_type", file("", "(0,)", ""), "unknown type"},
	{"missing_key", rawFile("{'descr': '<f4', 'shape': (0,)}", ""), `"fortran_order" is missing`},
	{"repeated_key", rawFile("{'shape': (0,), 'shape': (1,)}", ""), "twice"},
	{"unknown_key", rawFile("{'strides': (0,)}", ""), `"strides"`},
	{"no_comma", file("<f4", "(1 2)", ""), "a comma"},
	{"open_quote", rawFile("{'descr", ""), "closing quote"},
}

func TestRead(t *testing.T) {
	for _, c := range goodFiles {
		t.Run(c.name, func(t *testing.T) {
			got, err := npy.Read(iotest.OneByteReader(strings.NewReader(c.file)))
			if err != nil || !equal(got, c.want) {
				t.Errorf("got %v %x, %v; want %v %x", got.Spec, got.Data, err, c.want.Spec, c.want.Data)
			}
			for n := 1; n < len(c.file); n++ {
				if _, err := npy.Read(strings.NewReader(c.file[:n])); !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Errorf("first %d bytes: got %v, want io.ErrUnexpectedEOF", n, err)
				}
			}
		})
	}
}

func TestBadFilesFailCheaply(t *testing.T) {
	for _, c := range badFiles {
		t.Run(c.name, func(t *testing.T) {
			for _, r := range []io.Reader{strings.NewReader(c.file), stream(strings.NewReader(c.file))} {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				_, err := npy.Read(r)
				runtime.ReadMemStats(&after)
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%T: got %v, want an error with %q", r, err, c.want)
				}
				if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
					t.Errorf("%T: allocated %d bytes", r, n)
				}
			}
		})
	}
}

func TestLongStream(t *testing.T) {
	values := make([]int32, 100_003)
	for i := range values {
		values[i] = int32(i)
	}
	want := tensor.ArrayOf(values)
	if got, err := npy.Read(stream(bytes.NewReader(encode(t, want)))); err != nil || !equal(got, want) {
		t.Errorf("got %v, %v; want the array that was written", got.Spec, err)
	}
}

func TestWriteFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.npy")
	want := tensor.ArrayOf([]uint64{1, 1 << 63})
	if err := npy.WriteFile(path, want); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || (info.Size()-16)%64 != 0 {
		t.Errorf("got %v, %v; want a header that is a multiple of 64 bytes", info, err)
	}
	err := npy.WriteFile(path, tensor.ArrayOf([]tensor.BF16{0}))
	if !errors.Is(err, tensor.ErrDType) || !strings.Contains(err.Error(), "cast") {
		t.Errorf("bfloat16: got %v, want an ErrDType that says to cast", err)
	}
	if err := npy.WriteFile(path, tensor.ArrayOf([]int8{1}, 2)); !errors.Is(err, tensor.ErrShape) {
		t.Errorf("too few values: got %v, want ErrShape", err)
	}
	if got, err := npy.ReadFile(path); err != nil || !equal(got, want) {
		t.Errorf("got %v, %v; want the first array, untouched by the failed writes", got.Spec, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range goodFiles {
		f.Add([]byte(c.file))
	}
	for _, c := range badFiles {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := npy.Read(bytes.NewReader(data))
		streamed, streamErr := npy.Read(stream(bytes.NewReader(data)))
		if (err == nil) != (streamErr == nil) || !equal(a, streamed) {
			t.Fatalf("got %v, %v, but from a stream %v, %v", a.Spec, err, streamed.Spec, streamErr)
		}
		rows, rowsErr := npy.NewRowReader(bytes.NewReader(data), int64(len(data)))
		if err != nil && rowsErr == nil {
			t.Fatalf("got %v, but no error by rows", err)
		}
		if err != nil {
			return
		}
		if rowsErr == nil {
			skipped := a.Shape[0] / 3
			first, firstErr := rows.Next(skipped)
			skipErr := rows.Skip(skipped)
			rest, restErr := rows.Next(math.MaxInt)
			if err := errors.Join(firstErr, skipErr, restErr); err != nil || !bytes.HasPrefix(a.Data, first.Data) || !bytes.Equal(rest.Data, a.Data[2*len(first.Data):]) {
				t.Fatalf("read %v by rows as %v and %v, with %v", a.Spec, first.Spec, rest.Spec, err)
			}
		}
		if again, err := npy.Read(bytes.NewReader(encode(t, a))); err != nil || !equal(a, again) {
			t.Fatalf("wrote %v, read back %v, %v", a.Spec, again.Spec, err)
		}
	})
}

func TestALargeFileIsReadInPieces(t *testing.T) {
	path, values := filepath.Join(t.TempDir(), "large.npy"), make([]int32, 700_001)
	for i := range values {
		values[i] = int32(i)
	}
	if err := npy.WriteFile(path, tensor.ArrayOf(values)); err != nil {
		t.Fatal(err)
	}
	if a, err := npy.ReadFile(path); err != nil || !slices.Equal(tensor.Elements[int32](a), values) {
		t.Fatalf("the values differ, or there is an error: %v", err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	for more, want := range map[int64]string{1: "trailing bytes", -1: "truncated"} {
		if err := os.Truncate(path, info.Size()+more); err != nil {
			t.Fatal(err)
		}
		if _, err := npy.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %d more bytes: got %v, want %q", more, err, want)
		}
	}
}
