package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestCreateAllReplacesNothing(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	ours := func(w io.Writer) error {
		_, err := io.WriteString(w, "ours")
		return err
	}
	overtaken := func(io.Writer) error { return os.WriteFile(second, []byte("theirs"), 0o600) }
	for _, write := range []func(io.Writer) error{overtaken, ours} {
		err := CreateAll(NewFile{Path: first, Write: ours}, NewFile{Path: second, Write: write})
		entries, _ := os.ReadDir(dir)
		if data, _ := os.ReadFile(second); !errors.Is(err, fs.ErrExist) || len(entries) != 1 || string(data) != "theirs" {
			t.Fatalf("got the error %v, the files %v and the contents %q", err, entries, data)
		}
	}
	if err := CreateAll(NewFile{Path: first, Private: true, Write: ours}); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(first)
	if entries, _ := os.ReadDir(dir); err != nil || len(entries) != 2 || info.Size() != 4 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, the error %v and the files %v", info, err, entries)
	}
}
