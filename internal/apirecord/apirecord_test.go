package apirecord

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARecordOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	words := func(recorded, current string) []string {
		return Lost(strings.Fields(recorded), strings.Fields(current))
	}
	for _, step := range []struct {
		current     string
		write       bool
		err, stored string
	}{
		{"a b", false, "not recorded", ""}, {"a b", true, "<nil>", "a b"}, {"a b", false, "<nil>", "a b"},
		{"a c", false, "changed: b", "a b"}, {"a c", true, "changed: b", "a b"},
		{"a b c", false, "not recorded", "a b"}, {"a b c", true, "<nil>", "a b c"},
	} {
		err := check(path, step.current, words, step.write)
		if stored, _ := os.ReadFile(path); !strings.Contains(fmt.Sprint(err), step.err) || string(stored) != step.stored {
			t.Errorf("%+v: got %v and the record %q", step, err, stored)
		}
	}
}
