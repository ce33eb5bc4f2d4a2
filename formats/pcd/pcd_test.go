package pcd_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kiln/kiln/formats/pcd"
)

// pack returns the little-endian bytes of values.
func pack(values ...any) string {
	var out []byte
	for _, v := range values {
		var err error
		if out, err = binary.Append(out, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
	return string(out)
}

// compress returns the two sizes, then data as LZF literals.
func compress(data string) string {
	var block []byte
	for run := range slices.Chunk([]byte(data), 32) {
		block = append(append(block, byte(len(run)-1)), run...)
	}
	return pack(uint32(len(block)), uint32(len(data)), block)
}

const (
	plain = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n" +
		"WIDTH 2\nHEIGHT 1\nVIEWPOINT 5 0 0 1 0 0 0\nPOINTS 2\nDATA "
	plainASCII = plain + "ascii\n1 2 3\n4 5 6\n"
	plainCloud = "{[1 2 3 4 5 6] [] []}"

	mixed      = "FIELDS Z _ rgb h X y\nSIZE 8 1 4 2 4 1\nTYPE F U F I F I\nCOUNT 1 3 1 2 1 1\nWIDTH 1\nHEIGHT 2\nDATA "
	mixedCloud = "{[1 -2 0.1 4 5 6] [1 2 3 255 128 0] [{h 2 [-7 8 9 10]}]}"

	types = "FIELDS x y z a b c d e f g h\nSIZE 2 4 8 1 2 4 8 1 2 4 8\nTYPE F F F I I I I U U U U\nPOINTS 1\nDATA "

	typesCloud = "{[1.5 0.10000000149011612 0.1] [] [{a 1 [-128]} {b 1 [-32768]} {c 1 [-3]} {d 1 [-4]} " +
		"{e 1 [255]} {f 1 [65535]} {g 1 [4.294967295e+09]} {h 1 [1.8446744073709552e+19]}]}"

	xyz = "FIELDS x y z\n"
)

var (
	plainRecords = pack([]float32{1, 2, 3, 4, 5, 6})
	mixedColumns = pack([]uint32{0x010203, 0xffff8000}, []int16{-7, 8, 9, 10}, []float32{1, 4}, []int8{-2, 5})
)

var goodFiles = []struct{ name, file, want string }{
	{"ascii", plainASCII, plainCloud},
	{"crlf_bom", "\xef\xbb\xbf" + strings.ReplaceAll(plainASCII, "\n", "\r\n"), plainCloud},
	{"cr", strings.ReplaceAll(plainASCII, "\n", "\r"), plainCloud},
	{"tabs", strings.ReplaceAll(plainASCII, " ", "\t "), plainCloud},
	{"lower_case", strings.ToLower(plainASCII), plainCloud},
	{"upper_case", strings.ToUpper(plainASCII), plainCloud},
	{"comments", strings.ReplaceAll(plainASCII, "\n", " # note\n\n#\n"), plainCloud},
	{"least_header", "COLUMNS x y z\nDATA ascii\n1 2 3\n+4 5.0 6e0", plainCloud},
	{"no_height", xyz + "WIDTH 1\nPOINTS 2\nDATA binary\n" + plainRecords, plainCloud},
	{"non_finite", xyz + "DATA ascii\nNaN -nan -nan(ind)\n1.#QNAN0 -1.#INF inf\n", "{[NaN NaN NaN NaN -Inf +Inf] [] []}"},
	{"binary_padded", plain + "binary\n" + plainRecords + "\x00\x00\n", plainCloud},
	{"binary_crlf", strings.ReplaceAll(plain+"binary\n", "\n", "\r\n") + plainRecords, plainCloud},
	{"binary_starts_with_lf", "FIELDS x y z\rSIZE 1 1 1\rTYPE U U U\rPOINTS 1\rDATA binary\r\n\r#", "{[10 13 35] [] []}"},
	{"mixed_ascii", mixed + "ascii\n0.1 0 0 0 9.2557e-41 -7 8 1 -2\n6 0 0 0 4294934528 9.0 10 4 5\n", mixedCloud},
	{"mixed_ascii_unpadded", mixed + "ascii\n0.1 66051 -7 8 1 -2\n6 16744448 9 10 4 5\n", mixedCloud},
	{"mixed_binary", mixed + "binary\n" + pack(
		0.1, [3]byte{}, uint32(0x010203), []int16{-7, 8}, float32(1), int8(-2),
		6.0, [3]byte{}, uint32(0xffff8000), []int16{9, 10}, float32(4), int8(5)), mixedCloud},
	{"mixed_compressed", mixed + "binary_compressed\n" + compress(pack(0.1, 6.0, [6]byte{})+mixedColumns), mixedCloud},
	{"mixed_compressed_unpadded", mixed + "binary_compressed\n" + compress(pack(0.1, 6.0)+mixedColumns), mixedCloud},
	{"types_ascii", types + "ascii\n1.5 0.1 0.1 -128 -32768 -3 -4 255 65535 4294967295 18446744073709551615", typesCloud},
	{"types_binary", types + "binary\n" + pack(uint16(0x3e00), float32(0.1), 0.1, int8(-128), int16(-32768), int32(-3), int64(-4),
		uint8(255), uint16(65535), uint32(math.MaxUint32), uint64(math.MaxUint64)), typesCloud},
	{"signed_rgba", "FIELDS x y z rgba\nTYPE F F F I\nDATA ascii\n1 2 3 -32768\n", "{[1 2 3] [255 128 0] []}"},
	{"empty_ascii", xyz + "WIDTH 0\nHEIGHT 1\nPOINTS 0\nDATA ascii", "{[] [] []}"},
	{"empty_binary", xyz + "POINTS 0\nDATA binary\n", "{[] [] []}"},
	{"empty_compressed", xyz + "POINTS 0\nDATA binary_compressed\n" + compress(""), "{[] [] []}"},
	{"empty_compressed_no_sizes", xyz + "POINTS 0\nDATA binary_compressed\n", "{[] [] []}"},
}

const manyPoints = xyz + "POINTS 1000000\nDATA "

var badFiles = []struct{ name, file, want string }{
	{"zero_bytes", "", "the file is empty"},
	{"other_format", "ply\nformat ascii 1.0\n", `line 1: got "ply"`},
	{"utf16", "\xff\xfe#\x00", "UTF-16"},
	{"no_data_line", xyz, "without a DATA line"},
	{"no_fields", "DATA ascii\n", "no FIELDS"},
	{"no_z", "FIELDS x y\nDATA ascii\n", "line 1: FIELDS: no field z"},
	{"repeated_field", "FIELDS x y z X\nDATA ascii\n", "twice"},
	{"repeated_line", xyz + xyz, "line 2: FIELDS: already given on line 1"},
	{"short_size", xyz + "SIZE 4 4\nDATA ascii\n", "line 2: SIZE: got 2 values, want 3"},
	{"bad_size", xyz + "SIZE 4 4 1\nDATA ascii\n", `field "z": got "1"`},
	{"bad_type", xyz + "TYPE F F D\nDATA ascii\n", "want F, I or U"},
	{"vector_x", xyz + "COUNT 2 1 1\nDATA ascii\n", "COUNT 2, want 1"},
	{"huge_count", "FIELDS x y z h\nCOUNT 1 1 1 65535\nDATA ascii\n", "limit of 65536"},
	{"bad_encoding", xyz + "DATA zip\n", `got "zip"`},
	{"negative_points", xyz + "POINTS -1\nDATA ascii\n", "line 2: POINTS"},
	{"points_disagree", xyz + "WIDTH 2\nHEIGHT 2\nPOINTS 3\nDATA ascii\n", "got 3, want 4"},
	{"huge_area", xyz + "WIDTH 2000000000\nHEIGHT 2000000000\nDATA binary\n", "limit"},
	{"huge_points", xyz + "POINTS 2000000000\nDATA binary\n", "limit"},
	{"binary_uncounted", xyz + "DATA binary\n", "needs a POINTS"},
	{"short_line", plain + "ascii\n1 2 3\n4 5\n", "line 13: got 2 values, want 3"},
	{"decimal_comma", plain + "ascii\n1 2,5 3\n", `line 12: field "y": got "2,5"`},
	{"float_overflow", plain + "ascii\n1 2 1e39\n", "fits float32"},
	{"integer_overflow", mixed + "ascii\n0 0 0 0 0 128\n", "fits int8"},
	{"fraction", mixed + "ascii\n0 0 0.5 0 0 0\n", "fits int16"},
	{"extra_line", plainASCII + "7 8 9\n", "line 14: more data after the 2 points"},
	{"extra_record", plain + "binary\n" + plainRecords + plainRecords, "more data after the 2 points"},
	{"lying_ascii", manyPoints + "ascii\n1 2 3\n", "holds 1 of the 1000000 points"},
	{"lying_binary", manyPoints + "binary\n" + plainRecords, "holds 24 of the 12000000 bytes"},
	{"lying_block", manyPoints + "binary_compressed\n" + pack(uint32(1e7), uint32(12e6)), "holds 0 of the 10000000 bytes"},
	{"lying_expansion", plain + "binary_compressed\n" + pack(uint32(1), uint32(4e9)), "expand to 4000000000 bytes, want 24"},
	{
		"bomb",
		manyPoints + "binary_compressed\n" + pack(uint32(30002), uint32(12e6)) + "\x00a" + strings.Repeat("\xe0\xff\x00", 10000),
		"expands to 2640001 bytes",
	},
	{"repeat_before_start", plain + "binary_compressed\n" + pack(uint32(2), uint32(24)) + "\x20\x00", "before the start"},
}

func TestRead(t *testing.T) {
	for _, c := range goodFiles {
		t.Run(c.name, func(t *testing.T) {
			for _, r := range []io.Reader{strings.NewReader(c.file), iotest.OneByteReader(strings.NewReader(c.file))} {
				cloud, err := pcd.Read(r)
				if err != nil {
					t.Fatal(err)
				}
				if got := fmt.Sprintf("{%v %v %v}", cloud.XYZ, cloud.Color, cloud.Fields); got != c.want {
					t.Errorf("%T: got %s, want %s", r, got, c.want)
				}
			}
		})
	}
}

func TestBadFilesFailCheaply(t *testing.T) {
	for _, c := range badFiles {
		t.Run(c.name, func(t *testing.T) {
			for _, r := range []io.Reader{strings.NewReader(c.file), iotest.HalfReader(strings.NewReader(c.file))} {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				_, err := pcd.Read(r)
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

func TestEveryTruncationFails(t *testing.T) {
	for _, file := range []string{
		strings.TrimSpace(plainASCII),
		plain + "binary\n" + plainRecords,
		plain + "binary_compressed\n" + compress(plainRecords),
	} {
		for n := range len(file) {
			if _, err := pcd.Read(strings.NewReader(file[:n])); err == nil {
				t.Errorf("%q was read", file[:n])
			}
		}
	}
}

func TestEndlessLine(t *testing.T) {
	if _, err := pcd.Read(bytes.NewReader(make([]byte, 5<<20))); err == nil || !strings.Contains(err.Error(), "line 1 is longer") {
		t.Errorf("got %v, want an error about the length of line 1", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range slices.Concat(goodFiles, badFiles) {
		if len(c.file) < 1000 {
			f.Add([]byte(c.file))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cloud, err := pcd.Read(bytes.NewReader(data))
		streamed, streamErr := pcd.Read(iotest.HalfReader(bytes.NewReader(data)))
		if fmt.Sprint(cloud, err) != fmt.Sprint(streamed, streamErr) {
			t.Fatalf("got %v, %v, but from a stream %v, %v", cloud, err, streamed, streamErr)
		}
		if err != nil {
			return
		}
		if len(cloud.XYZ)%3 != 0 || cloud.Color != nil && len(cloud.Color) != len(cloud.XYZ) {
			t.Errorf("got %d coordinates and %d colour bytes", len(cloud.XYZ), len(cloud.Color))
		}
		for _, field := range cloud.Fields {
			if len(field.Values) != field.Count*cloud.Len() {
				t.Errorf("field %s: got %d values, want %d for each of %d points", field.Name, len(field.Values), field.Count, cloud.Len())
			}
		}
	})
}
