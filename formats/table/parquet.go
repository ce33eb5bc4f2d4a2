package table

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/parquetfile"
)

// parquetReader gathers the columns of a Parquet file.
type parquetReader struct {
	rows    int
	numbers []numberColumn

	mu     sync.Mutex
	budget input.Budget
}

// valueBytes is what a value takes in a slice that grows.
const valueBytes = 24

func (p *parquetReader) spend(bytes int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.budget.Spend(bytes)
}

type leaf struct {
	parquetfile.Leaf
	// The footer's count of its values, and the bytes that they have in the file.
	claimed, stored int64
}

func readParquet(r io.Reader, o Options) (t *Table, err error) {
	defer recoverAs("the Parquet file", &err)
	data, err := whole(r)
	if err != nil {
		return nil, err
	}
	file, err := parquetfile.Open(data, data.Size())
	if err == nil {
		err = checkPages(file)
	}
	if err != nil {
		return nil, fmt.Errorf("the Parquet file is damaged or cut short: %w", err)
	}
	if file.NumRows() < 0 || file.NumRows() > math.MaxInt32 {
		return nil, fmt.Errorf("the Parquet file claims %d rows, want fewer than 2³¹", file.NumRows())
	}
	p := &parquetReader{rows: int(file.NumRows())}
	var leaves []leaf
	for _, l := range parquetfile.Leaves(file.Root()) {
		leaves = append(leaves, leaf{Leaf: l})
	}
	t = &Table{Rows: p.rows, Names: []string{}}
	roles, err := p.assignRoles(leaves, pandasIndex(file), o.beforeTransposing())
	if err != nil {
		return nil, err
	}
	for _, group := range file.Metadata().RowGroups {
		for i, chunk := range group.Columns {
			leaves[i].claimed += min(max(chunk.MetaData.NumValues, 0), math.MaxInt32)
			leaves[i].stored += chunk.MetaData.TotalCompressedSize
		}
	}
	// Each column is read into a table of its own.
	parts, numbers, errs := make([]Table, len(leaves)), make([]numberColumn, len(leaves)), make([]error, len(leaves))
	inParallel(len(leaves), 1, func(i, _ int) { numbers[i], errs[i] = p.read(&parts[i], leaves[i], roles[i]) })
	for i, part := range parts {
		if errs[i] != nil {
			return nil, fmt.Errorf("column %s: %w", quote(leaves[i].Name), errs[i])
		}
		t.Text, t.Notes = append(t.Text, part.Text...), append(t.Notes, part.Notes...)
		if numbers[i].width > 0 {
			p.numbers = append(p.numbers, numbers[i])
		}
	}
	if err := p.join(t); err != nil {
		return nil, err
	}
	return arranged(t, nil, o.afterReading())
}

func checkPages(file *parquet.File) error {
	for _, group := range file.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			if err := parquetfile.CheckPages(file, &chunk.MetaData); err != nil {
				return fmt.Errorf("column %s: %w", list(chunk.MetaData.PathInSchema), err)
			}
		}
	}
	return nil
}

func (l leaf) textOf(v parquet.Value) string {
	switch {
	case v.IsNull():
		return ""
	case l.Text == nil:
		return formatNumber(l.Number(v))
	}
	return l.Text(v)
}

// pandasIndex returns the columns that pandas made of a frame's index, among other things.
func pandasIndex(file *parquet.File) []any {
	var about struct {
		Columns []any `json:"index_columns"`
	}
	text, _ := file.Lookup("pandas")
	_ = json.Unmarshal([]byte(text), &about) // other writers leave none
	return about.Columns
}

func (p *parquetReader) assignRoles(leaves []leaf, index []any, o Options) ([]role, error) {
	names, roles := make([]string, len(leaves)), make([]role, len(leaves))
	for i, l := range leaves {
		names[i], roles[i] = l.Name, text
		if l.Number == nil || slices.Contains(index, any(l.Name)) {
			continue
		}
		identifier, err := p.isIdentifier(l)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", quote(l.Name), err)
		}
		if !identifier || slices.Contains(o.Numbers, l.Name) {
			roles[i] = numeric
		}
	}
	distinguish(names)
	for i := range leaves {
		leaves[i].Name = names[i]
	}
	return roles, chooseRoles(roles, newFinder(names, len(names)), o)
}

func (p *parquetReader) isIdentifier(l leaf) (bool, error) {
	if l.MaxRepetitionLevel() > 0 || !isIdentifier(l.Name, nil, 1) {
		return false, nil
	}
	cells, err := p.readText(l, sampleRows)
	sample := make([]record, len(cells))
	for i, cell := range cells {
		sample[i].cells = []string{"", cell}
	}
	return isIdentifier(l.Name, sample, 1), err
}

// eachPage visits a column's pages for as long as that returns true, and checks that they make the file's rows.
func (p *parquetReader) eachPage(l leaf, visit func(parquet.Page) (bool, error)) error {
	pages := l.Pages()
	defer pages.Close()
	for rows := int64(0); ; {
		page, err := pages.ReadPage()
		switch {
		case errors.Is(err, io.EOF) && rows == int64(p.rows):
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("it has %d rows, and the file %d", rows, p.rows)
		case err != nil:
			return err
		}
		rows += page.NumRows()
		more, err := visit(page)
		parquet.Release(page)
		if !more || err != nil {
			return err
		}
	}
}

// readText returns up to so many of a column's cells.
func (p *parquetReader) readText(l leaf, most int) (cells []string, err error) {
	var dictionary parquet.Dictionary
	var words []string // its values' text, or "" for those that no cell has had yet
	err = p.eachPage(l, func(page parquet.Page) (more bool, err error) {
		var spendErr error
		bytes := 0
		add := func(cell string) bool {
			if cells, bytes = append(cells, cell), bytes+2*valueBytes+len(cell); bytes > 1<<20 {
				spendErr, bytes = p.spend(int64(bytes)), 0
			}
			more = len(cells) < most && spendErr == nil
			return more
		}
		if page.Dictionary() == nil || page.NumNulls() > 0 {
			more, err = parquetfile.EachValue(page, func(v parquet.Value) bool { return add(l.textOf(v)) })
			return more, cmp.Or(err, spendErr, p.spend(int64(bytes)))
		}
		if dictionary != page.Dictionary() {
			dictionary = page.Dictionary()
			if err := p.spend(valueBytes * int64(dictionary.Len())); err != nil {
				return false, err
			}
			words = make([]string, dictionary.Len())
		}
		data := page.Data()
		more = true
		for _, index := range data.Int32() {
			if words[index] == "" {
				words[index] = l.textOf(dictionary.Index(index))
			}
			if !add(words[index]) {
				break
			}
		}
		return more, cmp.Or(spendErr, p.spend(int64(bytes)))
	})
	return cells, err
}

// read adds a column of text to t, or returns one of numbers.
func (p *parquetReader) read(t *Table, l leaf, r role) (c numberColumn, err error) {
	switch {
	case r == dropped:
		return c, nil
	case l.MaxRepetitionLevel() > 1, l.MaxRepetitionLevel() == 1 && r == text:
		t.note("left out the column %s, whose cells are not lists of numbers", quote(l.Name))
		return c, nil
	case r == text:
		cells, err := p.readText(l, math.MaxInt)
		t.Text = []TextColumn{{l.Name, cells}}
		return c, err
	case l.Narrow:
		c.singles, c.width, err = readNumbers[float32](p, l)
	default:
		c.doubles, c.width, err = readNumbers[float64](p, l)
	}
	if c.leaf = l; c.width == 0 {
		t.note("left out the column %s, which has no values", quote(l.Name))
	}
	return c, err
}

// join puts the numeric columns side by side.
func (p *parquetReader) join(t *Table) error {
	for _, c := range p.numbers {
		for i := range c.width {
			name := c.Name
			if c.MaxRepetitionLevel() > 0 {
				name = fmt.Sprintf("%s[%d]", name, i)
			}
			t.Names = append(t.Names, name)
		}
	}
	distinguish(t.Names)
	t.Columns = len(t.Names)
	if err := p.budget.Spend(8 * int64(t.Rows) * int64(t.Columns)); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(p.numbers, func(c numberColumn) bool { return !c.Narrow }):
		t.wide = sideBySide[float64](p.numbers, t.Rows, t.Columns)
	case len(p.numbers) == 1:
		t.Values = p.numbers[0].singles
	default:
		t.Values = sideBySide[float32](p.numbers, t.Rows, t.Columns)
	}
	return nil
}
