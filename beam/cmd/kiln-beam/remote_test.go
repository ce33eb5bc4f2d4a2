//go:build linux

package main

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/kiln/kiln/beam/internal/storage"
)

// upload copies a directory to the S3 server of scripts/with-flink.
func upload(t *testing.T, dir, prefix string) {
	for name, data := range contents(dir) {
		check(storage.Write(t.Context(), prefix+name, func(w io.Writer) error {
			_, err := io.WriteString(w, data)
			return err
		}))
	}
}

func TestObjectStore(t *testing.T) {
	needFlink(t)
	bucket, dir := "s3://test/", t.TempDir()
	putModel(filepath.Join(dir, "model"), 8, 8)
	putSurvey(dir, 7)
	putRows(dir, embeddings(5, 300, 8), 8, cuts(300, 7))
	upload(t, dir, bucket+"in/")
	for name, args := range map[string]func(in string) []string{
		"segment": func(in string) []string { return []string{"segment", in + "/model", in + "/*.las"} },
		"embed":   func(in string) []string { return []string{"embed", in + "/*.npy", "--block-rows=40"} },
	} {
		want, got := contents(finished(t, 0, args(dir)...).dir), map[string]string{}
		launch(t, bucket+name, args(bucket+"in")...).wait(t, 0)
		for _, path := range must(storage.List(t.Context(), bucket+name+"/*")) {
			got[filepath.Base(path)] = string(must(storage.ReadAll(t.Context(), path)))
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: the files %v are not the local ones", name, slices.Sorted(maps.Keys(got)))
		}
	}

	broken := errors.New("broken")
	err := storage.Write(t.Context(), bucket+"part", func(w io.Writer) error {
		must(io.WriteString(w, "half"))
		return broken
	})
	if found := must(storage.List(t.Context(), bucket+"part*")); !errors.Is(err, broken) || found != nil {
		t.Errorf("a failed write: got %v, and left %v", err, found)
	}
	stacks := make([]byte, 1<<22)
	if bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("manager.Uploader.Upload")) {
		t.Error("a failed write left its upload waiting")
	}
}

func TestPrismAsAServer(t *testing.T) {
	if os.Getenv("KILN_FULL") != "1" {
		t.Skip("it links Prism; set KILN_FULL=1")
	}
	needRunner(t)
	skipOnFlink(t)
	path := goBuild(t, "github.com/apache/beam/sdks/v2/go/cmd/prism")
	pidFile, prism := filepath.Join(t.TempDir(), "worker"), exec.CommandContext(t.Context(), path, "--job_port=8073", "--serve_http=false")
	prism.Env = append(os.Environ(), asCommand+"="+pidFile)
	check(prism.Start())
	t.Cleanup(func() { _ = prism.Wait() })

	rows, _, _ := terms(4, 100)
	args := []string{"msm", putRows(t.TempDir(), rows, termSize, cuts(100, 7))}
	l := launch(t, t.TempDir(), append(args, "--runner=prism", "--endpoint=localhost:8073")...).wait(t, 0)
	if _, err := os.Stat(pidFile); err != nil || l.Sum != finished(t, 0, args...).Sum {
		t.Errorf("got %s from the server's worker: %v", &l.stdout, err)
	}
}
