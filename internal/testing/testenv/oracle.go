package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Oracle runs a Python script that may import NumPy, PyTorch, gguf and
// safetensors, and fails the test if the script does. The first call installs
// them from conda-forge, so it skips the test unless KILN_FULL is 1.
func Oracle(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "peers/oracle", []string{"python", "numpy", "pytorch=*=cpu_generic*", "gguf", "safetensors", "packaging"}, script, args)
}

// Laspy is like [Oracle], for a script that imports NumPy, laspy and lazrs.
func Laspy(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "laspy", []string{"python", "numpy", "laspy", "lazrs-python"}, script, args)
}

// Lidar is like [Oracle], for a script that imports laspy, lazrs, LASzip and GDAL.
func Lidar(t testing.TB, script string, args ...string) {
	t.Helper()
	packages := []string{"python=3.12", "numpy", "libpdal-core", "python-pdal", "gdal", "laspy", "lazrs-python", "scikit-learn", "pip", "pip:laszip"}
	runPython(t, "peers/lidar", packages, script, args)
}

// SparseEngines is like [Oracle], for a script that imports spconv and mlx-lattice.
func SparseEngines(t testing.TB, script string, args ...string) {
	t.Helper()
	runInstalled(t, func() string { return install(t, "sparse-engines") }, script, args)
}

// ONNXRuntime is like [Oracle], for a script that imports onnx, onnxruntime, PyTorch and transformers.
func ONNXRuntime(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "peers/onnx", []string{"python=3.11", "onnx=1.22", "onnxruntime=*=*cpu", "pytorch=*=cpu_generic*", "transformers=4"}, script, args)
}

// Install returns the directory of a conda-forge environment, which scripts/conda-env creates
// the first time. If that fails it calls [Missing].
func Install(t testing.TB, environment string, packages ...string) string {
	t.Helper()
	return install(t, "conda-env", append([]string{environment}, packages...)...)
}

func install(t testing.TB, script string, args ...string) string {
	t.Helper()
	install := exec.CommandContext(t.Context(), filepath.Join(Root(t), "scripts", script), args...)
	install.Stderr = os.Stderr
	dir, err := install.Output()
	if err != nil {
		Missing(t, "%s: %v", install, err)
	}
	return strings.TrimSpace(string(dir))
}

func runPython(t testing.TB, environment string, packages []string, script string, args []string) {
	t.Helper()
	runInstalled(t, func() string { return Install(t, environment, packages...) }, script, args)
}

func runInstalled(t testing.TB, environment func() string, script string, args []string) {
	t.Helper()
	if os.Getenv("KILN_FULL") != "1" {
		t.Skip("set KILN_FULL=1 to compare with Python's packages")
	}
	python := filepath.Join(environment(), "bin", "python")
	if out, err := exec.CommandContext(t.Context(), python, append([]string{script}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", script, args, err, out)
	}
}

// UMAPLearn is like [Oracle], for a script that imports umap-learn and scikit-learn.
func UMAPLearn(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "peers/umap", []string{"python=3.12", "numpy", "scikit-learn", "umap-learn", "pynndescent", "faiss-cpu"}, script, args)
}

// GGML is like [Oracle], for a script that loads llama.cpp's libggml-base from its own prefix.
func GGML(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "peers/ggml", []string{"python", "llama.cpp=*=cpu*"}, script, args)
}

// Python runs a script that may import NumPy, pandas, SciPy, pyarrow and openpyxl, with the Python that
// scripts/tools installs, and fails the test if the script does.
func Python(t testing.TB, script string, args ...string) {
	t.Helper()
	python := os.Getenv("KILN_PYTHON")
	if python == "" {
		python = Tool(t, "python3")
	}
	out, err := exec.CommandContext(t.Context(), python, append([]string{script}, args...)...).CombinedOutput()
	if _, module, lacks := strings.Cut(string(out), "No module named "); lacks {
		Missing(t, "Python has no %s", strings.TrimSpace(module))
	}
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", script, args, err, out)
	}
}

// Transformers is like [Oracle], for a script that imports transformers and sentence-transformers.
func Transformers(t testing.TB, script string, args ...string) {
	t.Helper()
	runPython(t, "peers/text", []string{"python=3.12", "pytorch=*=cpu_generic*", "libblas=*=*openblas", "sentence-transformers", "onnxruntime=*=*cpu"}, script, args)
}
