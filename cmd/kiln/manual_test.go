package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/manual"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

// shorter holds flags that cut the long commands down. scripts/test-installs runs the demo.
var shorter = map[string]string{"demo": "--help", "verify": "--op relu", "cloud train": "--steps 2"}

// manualInputs returns the path of each file that a page's commands start from.
func manualInputs(t *testing.T, page string) map[string]string {
	r := rand.New(rand.NewPCG(1, 2))
	random := func(shape ...int) string { return saveArray(t, tensor.RandomArray(r, tensor.Float32, shape...)) }
	switch page {
	case "README.md", "docs/umap.md":
		table := "x,y,z,label\n"
		for i := range 40 {
			table += fmt.Sprintf("%f,%f,%f,%d\n", r.Float64(), r.Float64(), r.Float64(), i%3)
		}
		path := saveText(t, "table.csv", table)
		return map[string]string{"digits.csv": path, "new.csv": path, "demo/digits.csv": path}
	case "docs/cli.md":
		return map[string]string{"a.npy": random(2, 3), "b.npy": random(4, 3), "feats.npy": random(2, 3), "weight.npy": random(4, 2, 2, 2, 3),
			"coords.npy": saveArray(t, tensor.ArrayOf([]int32{0, 0, 0, 0, 0, 1, 2, 3}, 2, 4))}
	case "docs/crypto.md":
		return map[string]string{"signatures.jsonl": saveText(t, "lines", signedLine(t, "a")+signedLine(t, "b")+signedLine(t, "c"))}
	case "docs/text.md":
		testenv.MiniLM(t)
		papers := "abstract\n"
		for i := range 20 {
			papers += fmt.Sprintf("We count to %d.\n", i)
		}
		return map[string]string{"lines.txt": saveText(t, "lines", "one\ntwo\n"), "papers.csv": saveText(t, "papers", papers)}
	case "docs/fhe.md":
		path := saveArray(t, tensor.ArrayOf([]uint64{1, 2, 3, 4}, 1, 4))
		return map[string]string{"a.npy": path, "b.npy": path}
	case "docs/onnx.md":
		return map[string]string{"model.onnx": saveLinearModel(t), "x.npy": random(1, 2)}
	case "docs/lidar.md":
		path := testenv.Shared(t, "data/clouds/warsaw_small.las")
		return map[string]string{"west.las": path, "east.las": path, "tiles/a.las": path}
	case "docs/tensors.md":
		return map[string]string{"model.safetensors": saveWeights(t, map[string]tensor.Array{"w": tensor.RandomArray(r, tensor.Float32, 2, 256)})}
	}
	return nil
}

func TestTheManualsCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("the manual does not depend on the CPU")
	}
	for _, page := range manual.Pages(t, "../..") {
		commands := slices.DeleteFunc(page.Commands(), func(c manual.Command) bool { return c.Words[0] != "kiln" })
		if len(commands) == 0 {
			continue
		}
		t.Run(page.Path, func(t *testing.T) {
			files := map[string][]byte{}
			for name, path := range manualInputs(t, page.Path) {
				data, err := os.ReadFile(path)
				if files[name] = data; err != nil {
					t.Fatal(err)
				}
			}
			t.Chdir(t.TempDir())
			if err := errors.Join(os.Mkdir("demo", 0o700), os.Mkdir("tiles", 0o700)); err != nil {
				t.Fatal(err)
			}
			for name, data := range files {
				if err := os.WriteFile(name, data, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			for _, c := range commands {
				args := c.Words[1:]
				for start, flags := range shorter {
					if strings.HasPrefix(strings.Join(args, " "), start) {
						args = append(args, strings.Fields(flags)...)
					}
				}
				status, stdout, stderr := kilnRun(t, args...)
				if status != 0 || c.Prints != "" && strings.TrimSpace(stdout) != c.Prints {
					t.Errorf("%s: kiln %v: got status %d, %q and %q, want status 0 and %q", c.Where, args, status, stdout, stderr, c.Prints)
				}
			}
		})
	}
}
