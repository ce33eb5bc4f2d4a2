// Package apirecord holds a public surface to its record in the directory api.
//
// A record may only grow. scripts/record-api runs the tests that use this package
// with KILN_RECORD_API=1, and they then write what has been added.
package apirecord

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testenv"
)

// Breaks lists what a program that relies on one text would miss in another.
type Breaks func(recorded, current string) []string

// Check fails a test unless a record, such as "c.txt", is the current text.
func Check(t testing.TB, name, current string, breaks Breaks) {
	t.Helper()
	path := filepath.Join(testenv.Root(t), "api", name)
	if err := check(path, current, breaks, os.Getenv("KILN_RECORD_API") == "1"); err != nil {
		t.Errorf("api/%s: %v", name, err)
	}
}

func check(path, current string, breaks Breaks, write bool) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := strings.ReplaceAll(string(data), "\r\n", "\n")
	if recorded == current {
		return nil
	}
	if recorded != "" {
		if lost := breaks(recorded, current); len(lost) > 0 {
			return fmt.Errorf("these changes would break programs:\n\t%s", strings.Join(lost, "\n\t"))
		}
	}
	if !write {
		return errors.New("the change is compatible, and is not recorded yet: run scripts/record-api")
	}
	return os.WriteFile(path, []byte(current), 0o644)
}

// CheckFacts is [Check] for a record of which every line must stay true.
func CheckFacts(t testing.TB, name string, facts []string) {
	t.Helper()
	Check(t, name, strings.Join(slices.Compact(slices.Sorted(slices.Values(facts))), "\n")+"\n", func(recorded, current string) []string {
		return Lost(strings.Split(recorded, "\n"), strings.Split(current, "\n"))
	})
}

// Lost lists the recorded facts that no longer hold.
func Lost(recorded, current []string) (lost []string) {
	for _, fact := range recorded {
		if !slices.Contains(current, fact) {
			lost = append(lost, "gone or changed: "+fact)
		}
	}
	return lost
}
