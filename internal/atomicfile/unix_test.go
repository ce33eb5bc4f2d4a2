//go:build linux || darwin

package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestModes(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o027))
	for _, want := range []fs.FileMode{0o640, 0o600, 0o666} {
		if want != 0o640 {
			must(t, os.Chmod("a", want))
		}
		must(t, Write("a", text("a")))
		info, err := os.Stat("a")
		must(t, err)
		if info.Mode() != want {
			t.Errorf("got mode %v, want %v", info.Mode(), want)
		}
	}
}

func TestFollowsLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("middle", "link"))
	must(t, os.Symlink("file", "middle"))
	for _, s := range []string{"dangling", "existing"} {
		must(t, Write("link", text(s)))
		wantFiles(t, map[string]string{"link": s, "middle": s, "file": s})
	}
	if WriteAll(File{"link", text("1")}, File{"file", text("2")}) == nil {
		t.Error("a file and a link to it were accepted as two outputs")
	}
	must(t, os.Symlink("loop", "loop"))
	if err := Check("loop"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("got %v, want ELOOP", err)
	}
}

func TestPipeIsWrittenDirectly(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	must(t, Write(fmt.Sprint("/dev/fd/", w.Fd()), text("piped")))
	must(t, w.Close())
	if got, err := io.ReadAll(r); err != nil || string(got) != "piped" {
		t.Errorf("got %q, %v; want piped", got, err)
	}
}

func TestRedirectedDescriptorIsNotReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	f, err := os.Create("log")
	must(t, err)
	defer f.Close()
	must(t, text("before ")(f))
	must(t, Write(fmt.Sprint("/dev/fd/", f.Fd()), text("after")))
	wantFiles(t, map[string]string{"log": "before after"})
}

// A limit on the size of files fails a write part-way, as a full disk does.
func TestNoRoom(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, Write("a", text("old")))
	var old syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: old.Max}))
	err := Write("a", text(strings.Repeat("x", 2<<20)))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old))
	if !errors.Is(err, syscall.EFBIG) || strings.Contains(err.Error(), temporaryPrefix) {
		t.Errorf("got %v, want EFBIG without the temporary name", err)
	}
	wantFiles(t, map[string]string{"a": "old"})
}
