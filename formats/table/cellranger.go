package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/kiln/kiln/formats/internal/input"
)

// nameFromCellRanger names the genes and cells of matrix.mtx from the lists
// beside it, which share any prefix of its name.
func (t *Table) nameFromCellRanger(path string) error {
	prefix, ok := strings.CutSuffix(strings.TrimSuffix(path, ".gz"), "matrix.mtx")
	if !ok {
		return nil
	}
	genes, geneErr := t.readNames(prefix, t.Rows, "features.tsv", "genes.tsv")
	if genes != nil {
		t.Text = []TextColumn{{rowNames, genes}}
	}
	cells, cellErr := t.readNames(prefix, t.Columns, "barcodes.tsv")
	t.Names = cells
	distinguish(cells)
	return errors.Join(geneErr, cellErr)
}

// readNames returns the second field, or else the first, of each line of the
// first of some files that exists. One of another length is passed over with a note.
func (t *Table) readNames(prefix string, want int, files ...string) ([]string, error) {
	for _, file := range files {
		for _, path := range []string{prefix + file + ".gz", prefix + file} {
			names, err := input.File(path, func(r io.Reader) (names []string, err error) {
				if r, _, err = open(r); err != nil {
					return nil, err
				}
				lines := bufio.NewScanner(r)
				for len(names) <= want && lines.Scan() {
					if fields := strings.Split(strings.TrimSpace(lines.Text()), "\t"); fields[0] != "" {
						names = append(names, strings.ToValidUTF8(fields[min(1, len(fields)-1)], "\ufffd"))
					}
				}
				return names, lines.Err()
			})
			switch {
			case errors.Is(err, fs.ErrNotExist):
				continue
			case err != nil:
				return nil, fmt.Errorf("the names beside it: %w", err)
			case len(names) != want:
				t.note("took no names from %s, which does not have %d lines", filepath.Base(path), want)
				return nil, nil
			}
			t.note("took names from %s", filepath.Base(path))
			return names, nil
		}
	}
	return nil, nil
}
