package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
)

func littleEndian(values ...any) string {
	var data []byte
	for _, v := range values {
		data, _ = binary.Append(data, binary.LittleEndian, v)
	}
	return string(data)
}

// gzipBomb returns a head and then 4 GiB of a unit, in 4 MiB.
func gzipBomb(head, unit string) string {
	member := func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(text))
		_ = w.Close()
		return packed.String()
	}
	return member(head) + strings.Repeat(member(strings.Repeat(unit, 1<<20/len(unit))), 4096)
}

// lzfBomb returns a valid cloud of 2^28 points that are all zero, in 9 MiB.
func lzfBomb() string {
	const repeats = 1 << 28 / 88
	block := "\x02\x00\x00\x00" + strings.Repeat("\xe0\xff\x00", repeats)
	return fmt.Sprintf("FIELDS x y z\nSIZE 1 1 1\nTYPE U U U\nPOINTS %d\nDATA binary_compressed\n", 1+88*repeats) +
		littleEndian(uint32(len(block)), uint32(3+264*repeats)) + block
}

func npyHeader(dtype tensor.DType, shape ...int) string {
	var header strings.Builder
	_ = npy.WriteHeader(&header, tensor.Spec{DType: dtype, Shape: shape})
	return header.String()
}

func modelOfWidths(widths string) string {
	var file strings.Builder
	_ = safetensors.Write(&file, nil, map[string]string{"kiln.segment": `{"version":1,"voxel":1,"classes":[1,2],"widths":[` + widths +
		`],"height":{"classes":[1` + strings.Repeat(",1", 63) + `]}}`})
	return file.String()
}

// lasWith returns a fixture with some bytes of its header replaced.
func lasWith(t *testing.T, name string, at int, with string) string {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("../../formats/las/testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	copy(file[at:], with)
	return string(file)
}

func TestInputPastALimitIsRefusedAtOnce(t *testing.T) {
	const (
		table, cloud, array = "knn FILE -k 1 -o out.npy", "cloud info FILE --voxel 1", "run neg FILE -o out.npy"
		model, weights      = "umap transform FILE FILE -o out.npy", "quantize FILE --type q8_0 -o out.gguf"
		wholeCloud          = "cloud encode FILE --voxel 1 -o out.npy"
		segment             = "cloud segment FILE FILE -o out.npy"
		market              = "%%MatrixMarket matrix coordinate pattern general\n"
		ply                 = "ply\nformat binary_little_endian 1.0\n"
		vertices            = "element vertex 1000000000000\nproperty uchar x\nproperty uchar y\nproperty uchar z\n"
		lasCount, lasVLRs   = 107, 100
	)
	if testing.Short() {
		t.Skip("starts processes, which emulation cannot")
	}
	gguf, rep := "GGUF"+littleEndian(uint32(3), uint64(0), uint64(1), uint64(1), byte('k')), strings.Repeat
	for _, c := range []struct {
		name, command, file string
		zeros               int64 // that follow, as a hole
		want                string
	}{
		{"gzip of rows", table, gzipBomb("", "1\n"), 0, "600 times"},
		{"gzip of words", table, gzipBomb("", "a\n"), 0, "600 times"},
		{"gzip of columns", table, gzipBomb("", "1,"), 0, "more than"},
		{"gzip of one cell", table, gzipBomb(`"`, "a"), 0, "600 times"},
		{"gzip of npy", table, gzipBomb(npyHeader(tensor.Uint8, 1<<32), "\x00"), 0, "600 times"},
		{"gzip of Matrix Market", table, gzipBomb(market+"1 1 1073741824\n", "1 1\n"), 0, "600 times"},
		{"cells", table, rep("1,", 16<<20), 0, "1048576 cells"},
		{"cells over many lines", table, rep("1,", 99) + rep("\"\n\","+rep("1,", 99), 1<<17), 0, "1048576 cells"},
		{"cells between spaces", table, rep("1 ", 16<<20), 0, "1048576 cells"},
		{"a table's line", table, rep("a", 2000), 2 << 30, "longer than"},
		{"empty rows", table, market + "2000000000 2000000000 0\n", 0, "may be empty"},
		{"rows of nothing", table, npyHeader(tensor.Uint8, 1<<40, 0), 0, "no values"},

		{"npy header", array, "\x93NUMPY\x02\x00" + littleEndian(uint32(1<<31)), 1 << 31, "at most"},
		{"npy shape", array, npyHeader(tensor.Uint8, 1<<40), 0, "truncated"},
		{"npy beyond memory", array, npyHeader(tensor.Uint8, 1<<31), 1 << 31, "out of memory"},

		{"LZF", cloud, lzfBomb(), 0, "32 times"},
		{"PCD points", cloud, "FIELDS x y z\nPOINTS 2000000000\nDATA binary\n", 0, "over the limit"},
		{"PCD values in a point", cloud, "FIELDS x y z n\nCOUNT 1 1 1 1000000\nPOINTS 1\nDATA binary\n", 0, "1 to 65536"},
		{"PCD beyond memory", cloud, "FIELDS x y z\nSIZE 1 1 1\nTYPE U U U\nPOINTS 50000000\nDATA binary\n", 150000000, "out of memory"},
		{"LAZ, read whole", cloud, lasWith(t, "format0.laz", lasCount, littleEndian(uint32(2<<20))), 0, "600 times"},
		{"LAZ, in parts", "cloud segment MODEL FILE -o out.npy", lasWith(t, "format3.laz", lasCount, littleEndian(uint32(1<<31))), 0, "600 times"},
		{"LAZ chunks", cloud, lasWith(t, "format0.laz", lasCount, littleEndian(uint32(1<<26))), 16 << 20, "the header claims"},
		{"LAZ beyond memory", wholeCloud, lasWith(t, "format0.laz", lasCount, littleEndian(uint32(1<<26))), 16 << 20, "out of memory"},
		{"streamed LAS points", cloud, lasWith(t, "format3.laz", lasCount, littleEndian(uint32(1<<31))), 0, "600 times"},
		{"LAS points", wholeCloud, lasWith(t, "format3.laz", lasCount, littleEndian(uint32(1<<31))), 0, "over the limit"},
		{"LAS records", cloud, lasWith(t, "format0.laz", lasVLRs, littleEndian(uint32(1<<31))), 0, "over the limit"},
		{"PLY elements", cloud, ply + rep("element a 0\n", 1<<20), 0, "over the limit"},
		{"PLY properties", cloud, ply + vertices + rep("property int a\n", 1<<20), 0, "over the limit"},
		{"PLY rows", cloud, ply + vertices + "end_header\n", 3, "truncated"},
		{"a cloud's line", cloud, "1 2 3", 2 << 30, "longer than"},
		{"a cloud's columns", cloud, rep("1 ", 1<<20), 0, "over the limit"},

		{"safetensors header", weights, littleEndian(uint64(1 << 31)), 1 << 31, "the limit"},
		{"GGUF string", model, gguf + littleEndian(uint32(8), uint64(1<<31)), 1 << 31, "at most"},
		{"GGUF array", model, gguf + littleEndian(uint32(9), uint32(0), uint64(1<<31)), 1 << 31, "at most"},
		{"GGUF nesting", model, gguf + littleEndian(uint32(9)) + rep(littleEndian(uint32(9), uint64(1)), 1<<20), 0, "nested"},
		{"a network with no weights", segment, modelOfWidths("512,512,512,512,512,512"), 0, "too few weights"},
		{"a network's width", segment, modelOfWidths("100000"), 0, "from 1 to 512"},

		{"signatures", "bls verify FILE", "{", 2 << 30, "more than"},
		{"nested JSON", "bls verify FILE", `{"a":` + rep("[", 1<<22), 0, "depth"},
		{"blob", "kzg commit FILE", "0", 2 << 30, "more than"},
		{"key", "fhe decrypt --key FILE FILE", "kilnTFHE", 2 << 30, "larger than any key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := saveText(t, "input", c.file)
			fixture, err := filepath.Abs("testdata/segment_v1.safetensors")
			if err != nil || os.Truncate(path, int64(len(c.file))+c.zeros) != nil {
				t.Fatal("cannot make the input")
			}
			args := strings.Fields(c.command)
			for i, arg := range args {
				args[i] = strings.NewReplacer("FILE", path, "MODEL", fixture).Replace(arg)
			}
			// A virtual machine's first touch of its memory is charged to whoever makes it, so a slow try is repeated.
			var got outcome
			for range 3 {
				if got = (hardship{Memory: 1 << 30}).run(t, t.TempDir(), args...); got.status != exitBadInput || got.cpu <= time.Second {
					break
				}
			}
			if got.status != exitBadInput || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, c.want) || got.cpu > time.Second {
				t.Errorf("got the status %d and %.300q after %v of CPU time, want one line with %q within a second", got.status, got.stderr, got.cpu, c.want)
			}
		})
	}
}
