package rendertest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/testing/testenv"
)

//go:embed dawn.cjs
var dawnScript string

// Dawn builds a pipeline from each WGSL source, all in one process, and returns
// for each an error with Dawn's complaints, or nil. A warning is a complaint.
// A source with no Entry is only compiled.
func Dawn(t testing.TB, sources ...*ir.Source) []error {
	t.Helper()
	dir := os.Getenv("KILN_DAWN_DIR")
	if dir == "" {
		testenv.Missing(t, `KILN_DAWN_DIR is not set; run eval "$(scripts/gpu-tools)"`)
	}
	input, err := json.Marshal(append([]*ir.Source{}, sources...))
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	node := exec.CommandContext(t.Context(), testenv.Tool(t, "node"), "--eval", dawnScript)
	node.Dir, node.Stdin, node.Stderr = dir, bytes.NewReader(input), &stderr
	output, err := node.Output()
	if err != nil {
		t.Fatalf("Dawn: %v\n%s", err, &stderr)
	}
	var complaints []string
	if err := json.Unmarshal(output, &complaints); err != nil || len(complaints) != len(sources) {
		t.Fatalf("Dawn: got %q for %d shaders: %v\n%s", output, len(sources), err, &stderr)
	}
	errs := make([]error, len(sources))
	for i, text := range complaints {
		if text != "" {
			errs[i] = fmt.Errorf("%s: Dawn: %s", sources[i].Entry, text)
		}
	}
	return errs
}
