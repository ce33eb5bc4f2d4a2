package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"

	"github.com/kiln/kiln/tensor"
)

// writers has a line for each command that writes files. Each runs in a directory
// beside those of the earlier ones, named after it, and so can read what they wrote.
var writers = []struct {
	command, arguments string
	slow               bool
}{
	{command: "run", arguments: "sort ../in/x.npy -o values.npy -o indices.npy"},
	{command: "kernels", arguments: "--target wgsl --op softmax -o ."},
	{command: "cloud train", arguments: "../in/survey.csv --voxel 1 --steps 1 --widths 4 -o model.safetensors"},
	{command: "cloud ground", arguments: "../in/survey.csv -o a.laz -o a.npy --height --dtm a.tif"},
	{command: "cloud encode", arguments: "../in/survey.csv --voxel 1 -o features.npy --coords sites.npy"},
	{command: "cloud segment", arguments: "../cloud-train/model.safetensors ../in/survey.csv -o a.npy -o a.ply -o a.las -o a.html"},
	{command: "knn", arguments: "../in/survey.csv -k 2 -o index.npy --distances distances.npy"},
	{command: "cluster", arguments: "../in/survey.csv -o labels.npy --probabilities p.npy"},
	{command: "umap fit", arguments: "../in/survey.csv --epochs 2 -o a.npy -o a.csv -o a.html -o a.png --model model.gguf"},
	{command: "umap transform", arguments: "../umap-fit/model.gguf ../in/survey.csv -o a.npy -o a.csv"},
	{command: "quantize", arguments: "../in/weights.safetensors --type q8_0 -o weights.gguf"},
	{command: "onnx run", arguments: "../in/model.onnx -i ../in/row.npy -o product.npy -o positive.npy"},
	{command: "embed", arguments: "sentence-transformers/all-MiniLM-L6-v2 ../in/survey.csv --column label -o a.npy", slow: true},
	{command: "demo", arguments: "-o .", slow: true},
	{command: "kzg cells", arguments: "../in/blob -o cells.json", slow: true},
	{command: "kzg recover", arguments: "../kzg-cells/cells.json -o blob", slow: true},
	{command: "fhe keygen", arguments: "-o .", slow: true},
	{command: "fhe encrypt", arguments: "--key ../fhe-keygen/secret.key --bits 4 3 -o a.ct", slow: true},
	{command: "fhe eval", arguments: "xor --key ../fhe-keygen/eval.key ../fhe-encrypt/a.ct ../fhe-encrypt/a.ct -o c.ct", slow: true},
}

func TestEveryCommandWithAnOutputIsAmongTheWriters(t *testing.T) {
	var want, got []string
	for _, command := range newParser(new(commandLine), nil, nil, nil).Model.Leaves(false) {
		if slices.ContainsFunc(command.Flags, func(f *kong.Flag) bool { return f.Short == 'o' }) {
			want = append(want, command.Path())
		}
	}
	for _, w := range writers {
		got = append(got, w.command)
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("the commands with -o are %q, and writers has %q", want, got)
	}
}

// sizesIn returns the size of each file in a directory, hidden ones too.
func sizesIn(t *testing.T, dir string) map[string]int64 {
	t.Helper()
	entries, err := os.ReadDir(dir)
	sizes := map[string]int64{}
	for _, e := range entries {
		var info fs.FileInfo
		if info, err = e.Info(); err != nil {
			break
		}
		sizes[e.Name()] = info.Size()
	}
	if err != nil {
		t.Fatal(err)
	}
	return sizes
}

func writersInputs(t *testing.T, dir string) {
	t.Helper()
	survey := "x,y,z,label\n"
	for i := range 40 {
		survey += fmt.Sprintln(i%7, ",", i%5, ",", float64(i*i%11)/4, ",", i%2)
	}
	values := slices.Repeat([]float32{3, 1, 2, 0}, 16)
	for name, path := range map[string]string{
		"survey.csv": saveText(t, "in", survey), "blob": saveText(t, "in", string(patternBlob())), "x.npy": saveArray(t, tensor.ArrayOf(values)),
		"model.onnx": saveLinearModel(t), "row.npy": saveArray(t, tensor.ArrayOf(values[:2], 1, 2)),
		"weights.safetensors": saveWeights(t, map[string]tensor.Array{"w": tensor.ArrayOf(values, 2, 32)}),
	} {
		if err := os.Rename(path, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
}

// Whichever output is being written when a command is stopped or finds no room,
// every old file is as it was, and there is no new one.
func TestOutputsSurviveSignalsAndAFullDisk(t *testing.T) {
	root := t.TempDir()
	directory := func(name string) string {
		path := filepath.Join(root, strings.ReplaceAll(name, " ", "-"))
		if err := os.Mkdir(path, 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	writersInputs(t, directory("in"))
	fd, err := unix.Open(root, unix.O_TMPFILE|unix.O_WRONLY, 0o600)
	unnamedFiles := err == nil && unix.Close(fd) == nil

	for _, w := range writers {
		t.Run(w.command, func(t *testing.T) {
			if w.slow && os.Getenv("KILN_FULL") != "1" {
				t.Skip("set KILN_FULL=1 for the commands that take seconds")
			}
			args, good, dir := strings.Fields(w.command+" "+w.arguments), directory(w.command), directory(w.command+" again")
			if got := (hardship{}).run(t, good, args...); got.status != 0 {
				t.Fatalf("got %+v", got)
			}
			outputs, old := sizesIn(t, good), map[string]int64{}
			for name := range outputs {
				if w.command != "fhe keygen" { // which replaces nothing
					if old[name] = 3; os.WriteFile(filepath.Join(dir, name), []byte("old"), 0o600) != nil {
						t.Fatal("cannot write ", name)
					}
				}
			}
			check := func(h hardship, status int, message string) {
				t.Helper()
				got := h.run(t, dir, args...)
				if got.status != status || !strings.Contains(got.stderr, message) || strings.Contains(got.stderr, "kiln-tmp") {
					t.Errorf("%+v: got %+v, want the status %d and %q", h, got, status, message)
				}
				left := sizesIn(t, dir)
				maps.DeleteFunc(left, func(name string, _ int64) bool {
					return h.Signal == syscall.SIGKILL && !unnamedFiles && strings.HasPrefix(name, ".kiln-tmp-") && os.Remove(filepath.Join(dir, name)) == nil
				})
				if !maps.Equal(left, old) {
					t.Fatalf("%+v: got the files %v, want %v", h, left, old)
				}
			}
			sizes := slices.Sorted(maps.Values(outputs))
			for output := range min(len(sizes), 5) {
				check(hardship{Signal: syscall.SIGKILL, Output: output}, -int(syscall.SIGKILL), "")
				check(hardship{Signal: syscall.SIGINT, Output: output}, 128+int(syscall.SIGINT), "")
				check(hardship{FileSize: uint64(sizes[len(sizes)-1-output] - 1)}, exitBadInput, syscall.EFBIG.Error())
			}
		})
	}
}
