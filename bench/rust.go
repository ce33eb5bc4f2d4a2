package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// buildRustPeer compiles a crate in peers/ for this CPU, with the system's cargo or else conda-forge's.
func buildRustPeer(ctx context.Context, name string) (string, error) {
	target, err := cacheDir(name)
	if err != nil {
		return "", err
	}
	path := os.Getenv("PATH")
	if _, err := exec.LookPath("cargo"); err != nil {
		dir, err := install(ctx, "rust", "rust")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, "bin") + ":" + path
	}
	_, err = output(exec.CommandContext(ctx, "env", "PATH="+path, "RUSTFLAGS=-C target-cpu=native",
		"cargo", "build", "--quiet", "--release", "--manifest-path", filepath.Join("peers", name, "Cargo.toml"), "--target-dir", target))
	return filepath.Join(target, "release", name+"-peer"), err
}
