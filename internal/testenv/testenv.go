// Package testenv finds the data and programs that tests need from outside the
// repository. What is absent skips a test on a developer's machine and fails it
// in CI, so that CI cannot pass by testing nothing.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Shared returns the path of a file or directory, given with forward slashes,
// under $KILN_SHARED or else under the directory "shared" beside the
// repository. If there is none it calls [Missing].
func Shared(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("KILN_SHARED")
	if dir == "" {
		root, err := repositoryRoot()
		if err != nil {
			Missing(t, "looking for %s: %v; set KILN_SHARED", name, err)
		}
		dir = filepath.Join(root, "..", "shared")
	}
	path := filepath.Join(dir, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%v; set KILN_SHARED to the directory that holds %s", err, name)
	}
	return path
}

// Tool returns the path of a program on PATH. If there is none it calls
// [Missing].
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, `%s is not on PATH; run eval "$(scripts/tools)"`, name)
	}
	return path
}

// Missing ends a test that lacks something it needs: with a failure if the
// environment variable CI is set, and otherwise by skipping it.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Root returns the repository's directory.
func Root(t testing.TB) string {
	t.Helper()
	root, err := repositoryRoot()
	if err != nil {
		Missing(t, "%v", err)
	}
	return root
}

// repositoryRoot returns the nearest directory at or above the working one that
// holds this package. Looking for go.mod would stop at a nested module.
func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testenv")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is outside the repository")
		}
		dir = parent
	}
}
