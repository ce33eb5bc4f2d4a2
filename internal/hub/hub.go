// Package hub finds a model's files: in a folder, or on the Hugging Face hub and in the cache that its Python client keeps.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/kiln/kiln/internal/atomicfile"
)

// Progress is told how many of a file's bytes have arrived.
type Progress func(file string, done, total int64)

// Model is a model's files.
type Model struct {
	folder           string // or "" for a model on the hub
	name, revision   string
	cache, directory string // the hub's cache, and the model's place in it
	commit           string // or "" until it is known
	progress         Progress
}

var (
	namePattern = regexp.MustCompile(`^(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w.-]*))?$`)
	hashPattern = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
)

// Open takes a folder, or else a name such as owner/model or owner/model@revision. It opens no connection.
func Open(name string, progress Progress) (*Model, error) {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		return &Model{folder: name}, nil
	}
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return nil, fmt.Errorf("it is no folder, and no name such as owner/model: %w", fs.ErrNotExist)
	}
	m := &Model{name: parts[1], revision: cmp.Or(parts[2], "main"), progress: progress}
	m.cache = cmp.Or(os.Getenv("HF_HUB_CACHE"), filepath.Join(home(), "hub"))
	m.directory = "models--" + strings.ReplaceAll(m.name, "/", "--")
	known, _ := os.ReadFile(m.cached("refs", m.revision)) // if there is none, the hub is asked
	for _, commit := range []string{strings.TrimSpace(string(known)), m.revision} {
		if hashPattern.MatchString(commit) {
			m.commit = commit
		}
	}
	return m, nil
}

func home() string {
	user, _ := os.UserHomeDir() // with none, the cache is in the working directory
	return cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(user, ".cache")), "huggingface"))
}

func (m *Model) cached(parts ...string) string {
	return filepath.Join(m.cache, m.directory, filepath.Join(parts...))
}

// Damaged adds what to do to an error in a file's contents.
func (m *Model) Damaged(file string, err error) error {
	if m.folder != "" {
		return fmt.Errorf("%s: %w", file, err)
	}
	return fmt.Errorf("%s: %w; if the cache is damaged, delete %s", file, err, m.cached())
}

// File returns the path of one of the model's files, which it downloads if need be. All are
// of one commit. If the model has no such file, the error wraps [fs.ErrNotExist].
func (m *Model) File(ctx context.Context, name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("the file %q is outside the model's folder", name)
	}
	if m.folder != "" {
		path := filepath.Join(m.folder, name)
		_, err := os.Stat(path)
		return path, err
	}
	absent := fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	if path := m.cached("snapshots", m.commit, name); m.commit != "" && exists(path) {
		return path, nil
	}
	if m.commit != "" && exists(m.cached(".no_exist", m.commit, name)) {
		return "", absent
	}
	if offline() {
		return "", fmt.Errorf("%s is not in the cache %s, and HF_HUB_OFFLINE is set; unset it, or give a folder", name, m.cache)
	}
	remote, err := m.describe(ctx, name)
	if errors.Is(err, fs.ErrNotExist) && m.commit != "" {
		_ = write(m.cached(".no_exist", m.commit, name), "") // it only spares a request
		return "", absent
	}
	if err != nil {
		return "", err
	}
	if m.commit == "" {
		m.commit = remote.commit
		if err := write(m.cached("refs", m.revision), m.commit); err != nil {
			return "", err
		}
	}
	path := m.cached("snapshots", m.commit, name)
	return path, m.download(ctx, name, remote, path)
}

func offline() bool {
	value := strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))
	set, _ := strconv.ParseBool(value)
	return set || value == "on" || value == "yes"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func write(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}
