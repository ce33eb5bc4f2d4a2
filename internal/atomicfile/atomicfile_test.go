package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFiles checks the names and contents of everything in the working directory.
func wantFiles(t *testing.T, want map[string]string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	must(t, err)
	got := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(e.Name())
		must(t, err)
		got[e.Name()] = string(data)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got files %q, want %q", got, want)
	}
}

func TestAllOrNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, Write("a", text("old")))
	failure := errors.New("failure")
	err := WriteAll(File{"a", text("new")}, File{"b", func(w io.Writer) error {
		must(t, text(strings.Repeat("x", 1<<20))(w))
		return failure
	}})
	if !errors.Is(err, failure) {
		t.Errorf("got %v, want the writer's error", err)
	}
	wantFiles(t, map[string]string{"a": "old"})
	must(t, WriteAll(File{"a", text("new")}, File{"b", text("b")}))
	wantFiles(t, map[string]string{"a": "new", "b": "b"})
}

func TestPanicLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		wantFiles(t, nil)
	}()
	must(t, Write("a", func(io.Writer) error { panic("failure") }))
}

func TestSamePathTwice(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := WriteAll(File{"a", text("1")}, File{"./a", text("2")}); err == nil || !strings.Contains(err.Error(), "same file") {
		t.Errorf("got %v, want an error about the same file", err)
	}
	wantFiles(t, nil)
}

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, Check("a"))
	for path, want := range map[string]string{"": "empty", ".": "is a directory", "no/a": "no directory no/", "no/": "no directory no/"} {
		if err := Check(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check(%q) = %v, want an error with %q", path, err, want)
		}
	}
	if err := Write("no/a", text("")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
	wantFiles(t, nil)
}

func TestAbort(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, Write("a", text("old")))
	var p pending
	err := p.writeAll([]File{{"a", text("new")}, {"b", func(w io.Writer) error {
		p.abort()
		wantFiles(t, map[string]string{"a": "old"})
		return text("b")(w)
	}}})
	if !errors.Is(err, ErrAborted) {
		t.Errorf("write under way: got %v, want ErrAborted", err)
	}
	if err := p.writeAll([]File{{"c", text("c")}}); !errors.Is(err, ErrAborted) {
		t.Errorf("later write: got %v, want ErrAborted", err)
	}
	wantFiles(t, map[string]string{"a": "old"})
}

// The files past maxUnnamed have names from the start, as all do outside Linux.
func TestManyFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	var p pending
	for range maxUnnamed - 1 {
		f, err := p.create(target{path: "held"})
		must(t, err)
		defer p.discard(f)
	}
	before, _ := os.ReadDir(".")
	failure := errors.New("failure")
	err := p.writeAll([]File{{"a", text("a")}, {"b", text("b")}, {"c", func(io.Writer) error { return failure }}})
	if after, _ := os.ReadDir("."); !errors.Is(err, failure) || len(after) != len(before) {
		t.Errorf("got %v, and %d more files", err, len(after)-len(before))
	}
	must(t, p.writeAll([]File{{"a", text("a")}, {"b", text("b")}}))
	p.abort()
	wantFiles(t, map[string]string{"a": "a", "b": "b"})
}
