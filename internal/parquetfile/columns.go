// Package parquetfile has what the readers of Parquet share: its columns, their types, and the checks that the library lacks.
package parquetfile

import (
	"errors"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// Open reads a file's footer. The library may panic on a damaged file, here or later.
func Open(r io.ReaderAt, size int64) (*parquet.File, error) {
	return parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

// Leaf is a column of single values, or of lists of them.
type Leaf struct {
	*parquet.Column
	Converter
	Name string
}

// Leaves returns those below a group of columns.
func Leaves(group *parquet.Column) (leaves []Leaf) {
	for _, c := range group.Columns() {
		if !c.Leaf() {
			leaves = append(leaves, Leaves(c)...)
			continue
		}
		path := c.Path()
		if c.MaxRepetitionLevel() > 0 && len(path) >= 3 && path[len(path)-2] == "list" {
			path = path[:len(path)-2]
		}
		leaves = append(leaves, Leaf{c, converterOf(c.Type()), strings.Join(path, ".")})
	}
	return leaves
}

// EachValue visits a page's values for as long as that returns true, and reports whether it always did.
func EachValue(page parquet.Page, visit func(parquet.Value) bool) (bool, error) {
	batch := make([]parquet.Value, min(page.NumValues()+1, 1024))
	for values := page.Values(); ; {
		n, err := values.ReadValues(batch)
		for _, v := range batch[:n] {
			if !visit(v) {
				return false, nil
			}
		}
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
}
