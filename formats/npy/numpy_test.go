package npy_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/testenv"
	"github.com/kiln/kiln/tensor"
)

// oracle runs testdata/oracle.py with $KILN_PYTHON, or else python3.
func oracle(t *testing.T, verb, dir string) {
	t.Helper()
	python := os.Getenv("KILN_PYTHON")
	if python == "" {
		python = testenv.Tool(t, "python3")
	}
	out, err := exec.CommandContext(t.Context(), python, "testdata/oracle.py", verb, dir).CombinedOutput()
	if bytes.Contains(out, []byte("No module named 'numpy'")) {
		testenv.Missing(t, `%s has no NumPy; run eval "$(scripts/tools)"`, python)
	}
	if err != nil {
		t.Fatalf("oracle.py %s: %v\n%s", verb, err, out)
	}
}

func glob(t *testing.T, dir string, want int) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.npy"))
	if err != nil || len(paths) != want {
		t.Fatalf("got %d files in %s (%v), want %d", len(paths), dir, err, want)
	}
	return paths
}

func TestAgreesWithNumPy(t *testing.T) {
	dir := t.TempDir()
	oracle(t, "write", dir)
	for _, path := range glob(t, dir, 720) {
		stem := strings.TrimSuffix(path, ".npy")
		_, spec, _ := strings.Cut(filepath.Base(stem), " ")
		raw, err := os.ReadFile(stem + ".raw")
		if err != nil {
			t.Fatal(err)
		}
		a, err := npy.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if a.String() != spec || !bytes.Equal(a.Data, raw) {
			t.Errorf("%s: got %v %x, want %s %x", path, a.Spec, a.Data, spec, raw)
		}
		if err := os.WriteFile(stem+".kiln", encode(t, a), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	oracle(t, "check", dir)

	for _, path := range glob(t, filepath.Join(dir, "unsupported"), 7) {
		name := strings.TrimSuffix(filepath.Base(path), ".npy")
		_, err := npy.ReadFile(path)
		if !errors.Is(err, tensor.ErrDType) || !strings.Contains(strings.TrimPrefix(err.Error(), path), " "+name+" ") {
			t.Errorf("got %v, want an ErrDType that names %s", err, name)
		}
	}
}
