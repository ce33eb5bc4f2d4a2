package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// install returns the directory of a conda-forge environment with these
// packages, which it creates the first time.
func install(ctx context.Context, name string, packages ...string) (string, error) {
	script := filepath.Join(repository, "scripts", "conda-env")
	if _, err := os.Stat(script); err != nil {
		return "", fmt.Errorf("run this as go run -C bench . from the repository: %w", err)
	}
	return output(exec.CommandContext(ctx, script, append([]string{"peers/" + name}, packages...)...))
}

// cacheDir returns a directory among the peers' that lasts from run to run.
func cacheDir(names ...string) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cmp.Or(os.Getenv("KILN_CACHE"), filepath.Join(home, ".cache", "kiln")), "peers", filepath.Join(names...))
	return dir, os.MkdirAll(dir, 0o750)
}

// compileC builds a peer written in C, once, with the system's compiler or else with
// conda-forge's, and returns the program's path.
func (b *bench) compileC(ctx context.Context, source string) (string, error) {
	program := filepath.Join(b.scratch, strings.TrimSuffix(filepath.Base(source), ".c"))
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	compiler, err := exec.LookPath("cc")
	if err != nil {
		dir, err := install(ctx, "cc", "gcc")
		if err != nil {
			return "", err
		}
		compiler = filepath.Join(dir, "bin", "gcc")
	}
	_, err = output(exec.CommandContext(ctx, compiler, "-O2", "-Wall", "-Wextra", "-o", program, source, "-ldl", "-pthread"))
	return program, err
}

// sharedFile returns the path of a data file that is kept outside the repository.
func sharedFile(name string) (string, error) {
	dir := os.Getenv("KILN_SHARED")
	if dir == "" {
		dir = filepath.Join(repository, "..", "shared")
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; set KILN_SHARED to the directory that holds %s", err, name)
	}
	return path, nil
}

// output runs cmd, passes on its messages, and returns what it printed.
func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
