//go:build linux

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/parquet-go/parquet-go"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/text"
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
	model := putModel(filepath.Join(dir, "model"), 8, 8)
	paths, values := putSurvey(dir, 7), embeddings(5, 300, 8)
	putRows(dir, values, 8, cuts(300, 7))
	texts := sentences(30)
	putTexts(filepath.Join(dir, "texts.parquet"), texts)
	vectors, _, err := putEncoder(filepath.Join(dir, "encoder"), 16).Embed(t.Context(), texts, text.EmbedOptions{})
	check(err)
	in := bucket + "in/"
	upload(t, dir, in)
	run := func(status int, args ...string) (local string) {
		local = t.TempDir()
		launch(t, bucket+args[0], args...).wait(t, status)
		for _, path := range must(storage.List(t.Context(), bucket+args[0]+"/*")) {
			put(filepath.Join(local, filepath.Base(path)), must(storage.ReadAll(t.Context(), path)))
		}
		return local
	}

	got := contents(run(0, "segment", in+"model", in+"*.las"))
	labels, _ := segmentAlone(model, paths...)
	relabelled(labels, paths, func(path string, want []byte) {
		if got[filepath.Base(path)] != string(want) {
			t.Errorf("%s differs from one machine's", filepath.Base(path))
		}
	})
	positions := joined[float32](run(0, "embed", in+"*.npy", "--block-rows=40"), "*.npy")
	if !sameBits(positions, embedAlone(values, values, 8, kilnbeam.FitOptions{})) {
		t.Error("the positions differ from one machine's")
	}
	rows := must(parquet.ReadFile[vectorRow](filepath.Join(run(exitBadInput, "embed-text", in+"encoder", in+"*.parquet", "--block-rows=8"), "texts.parquet")))
	for i := range texts {
		if !sameBits(rows[i].Embedding, vectors[16*i:][:16]) || *rows[i].ID != 1<<60+int64(i) {
			t.Errorf("the row of text %d differs from one machine's", i)
		}
	}

	broken := errors.New("broken")
	err = storage.Write(t.Context(), bucket+"part", func(w io.Writer) error {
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
	needFull(t)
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
