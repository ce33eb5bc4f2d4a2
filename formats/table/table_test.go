package table_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

func ExampleRead() {
	t, err := table.Read(strings.NewReader("Survey of 2024\n\nid;kind;length;mass\n1;a;1,5;NA\n2;b;2,25;1.200\n"), table.Options{})
	fmt.Println(t.Names, t.Values, t.Text, err)
	// Output: [length mass] [1.5 NaN 2.25 1200] [{id [1 2]} {kind [a b]}] <nil>
}

// show prints a table's names, its values as if dense, and its text.
func show(t *table.Table) string {
	names, values := make([]string, t.Columns), t.Values
	for i := range names {
		names[i] = t.Name(i)
	}
	if t.Offsets != nil {
		values = make([]float32, t.Rows*t.Columns)
		for row := range t.Rows {
			for i := t.Offsets[row]; i < t.Offsets[row+1]; i++ {
				values[row*t.Columns+int(t.Indices[i])] = t.Values[i]
			}
		}
	}
	return fmt.Sprint(names, values, t.Text)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func array[T tensor.Element](values []T, shape ...int) string {
	var file bytes.Buffer
	_ = npy.Write(&file, tensor.ArrayOf(values, shape...))
	return file.String()
}

const (
	coordinates = "%%MatrixMarket matrix coordinate real general\n"
	usual       = "[x y] [1.5 -2 3 4000] [{kind [a b]}]"
	unnamed     = "[1 2] [1 2 3 4] []"
)

var forms = []struct {
	name, file string
	options    table.Options
	want       string
}{
	{name: "plain", file: "kind,x,y\na,1.5,-2\nb,3,4e3\n", want: usual},
	{name: "BOM, CRLF, no last line end", file: "\ufeffkind,x,y\r\na,1.5,-2\r\nb,3,4000", want: usual},
	{name: "CR", file: "kind,x,y\ra,1.5,-2\rb,3,4000\r", want: usual},
	{name: "UTF-16", file: "\xff\xfex\x00,\x00y\x00\n\x001\x00,\x002\x00", want: "[x y] [1 2] []"},
	{name: "Windows-1252", file: "\xb5m,kind\n1,\xe9\n", want: "[µm] [1] [{kind [é]}]"},
	{name: "tabs", file: "kind\tx\ty\na\t1.5\t-2\nb\t3\t4000\n", want: usual},
	{name: "bars", file: "kind | x | y\na | 1.5 | -2\nb | 3 | 4000\n", want: usual},
	{name: "spaces", file: "# kind x y\na   1.5  -2\n b  3    4000\n", want: usual},
	{name: "decimal commas", file: "sep=;\nkind;x;y\na;1,5;−2\nb;3;4.000\n", want: usual},
	{name: "quoted decimal commas", file: "kind,x,y\na,\"1,5\",-2\nb,3,\"4\u00a0000\"\n", want: usual},
	{name: "grouped digits", file: "kind,x,y\na,1.5,-2\nb,3,\"4,000\"\n", want: usual},
	{name: "titles and blank rows", file: "Survey, 2024\nBy us,,\n,,\n\nkind,x,y\n\na,1.5,-2\n \nb,3,4000\n\n,,\n", want: usual},
	{name: "a row of empty cells", file: "a,b\n,\n1,2\n,\n3,4\n,\n", want: "[a b] [NaN NaN 1 2 NaN NaN 3 4] []"},
	{"empty cells at the end", "a\tb\n1\t2\n\t\n\n", table.Options{KeepEmptyEnd: true}, "[a b] [1 2 NaN NaN] []"},
	{name: "empty cells first, and no header", file: ",\n3,4\n", want: "[1 2] [NaN NaN 3 4] []"},
	{name: "gaps in one column", file: "a\n1\n\"\"\n\n3\n\n", want: "[a] [1 NaN NaN 3] []"},
	{name: "one column, double-spaced", file: "a\r\r\n1\r\r\n3\r\r\n", want: "[a] [1 3] []"},
	{"a header with one name", "label,,\n7,1,2\n8,3,4\n", table.Options{Text: []string{"label"}}, "[2 3] [1 2 3 4] [{label [7 8]}]"},
	{name: "a header with one name, over words", file: "label,,\na,1,2\nb,3,4\n", want: "[2 3] [1 2 3 4] [{label [a b]}]"},
	{name: "pandas over whole numbers", file: "0,1,2\n5,0,7\n1,1,1\n", want: "[0 1 2] [5 0 7 1 1 1] []"},
	{"no header, whatever it looks like", "0,1\n0,1\n", table.Options{Header: table.NoHeader}, "[1 2] [0 1 0 1] []"},
	{name: "word2vec", file: "4 2\n</s> 1 2 \n\" 3 4 \n1990 5 6 \n, 7 8 \n", want: `[2 3] [1 2 3 4 5 6 7 8] [{1 [</s> " 1990 ,]}]`},
	{name: "GloVe", file: strings.ReplaceAll("the@,@\"@a b@", "@", strings.Repeat(" 0.5", 25)+"\n"), want: `0.5] [{1 [the , " a b]}]`},
	{name: "two whole numbers are a row", file: "3 1\n2 4\n", want: "[1 2] [3 1 2 4] []"},
	{name: "market unsigned", file: "%%MatrixMarket matrix array unsigned-integer general\n2 2\n1\n3\n2\n4\n", want: unnamed},
	{"a large label", array([]int64{1700000001, 2}, 1, 2), table.Options{Text: []string{"1"}}, "[2] [2] [{1 [1700000001]}]"},
	{name: "accountants' negatives", file: "x;y\n(1.200,5);2-\n", want: "[x y] [-1200.5 -2] []"},
	{name: "identifiers with a point", file: "id,x\n7.0,1\n,2\n", want: "[x] [1 2] [{id [7.0 ]}]"},
	{name: "trailing separators", file: "kind,x,y,\na,1.5,-2,\nb,3,4000,\n", want: usual},
	{name: "gzip", file: gzipped("kind,x,y\na,1.5,-2\nb,3,4000\n"), want: usual},
	{name: "no header", file: "1,2\n3,4\n", want: unnamed},
	{name: "no header, a label", file: "a,1,2\nb,3,4\n", want: "[2 3] [1 2 3 4] [{1 [a b]}]"},
	{name: "a first row with gaps", file: "x,y,z\nNA,NA,NA\n,,3\n", want: "[z] [NaN 3] []"},
	{name: "pandas", file: ",0,1\n0,1,2\n1,3,4\n", want: "[0 1] [1 2 3 4] [{name [0 1]}]"},
	{name: "pandas with no index", file: "0,1\n1.5,2\n", want: "[0 1] [1.5 2] []"},
	{name: "R", file: "x\ty\nr1\t1\t2\nr2\t3\t4\n", want: "[x y] [1 2 3 4] [{name [r1 r2]}]"},
	{name: "years", file: "land,2001,2002,2003\na,1,5,2\n", want: "[2001 2002 2003] [1 5 2] [{land [a]}]"},
	{name: "identifiers", file: "userId,grid,x\n007,1,2\n8,3,4\n", want: "[grid x] [1 2 3 4] [{userId [007 8]}]"},
	{name: "repeated names", file: "x,x\n1,2\n", want: "[x x (2)] [1 2] []"},
	{name: "numbers inside names", file: "Delta 15 N,Delta 13 C\n", want: "[Delta 15 N Delta 13 C] [] []"},
	{name: "dates with dots", file: "x,day\n" + strings.ReplaceAll("1,01.@1,02.@1,03.@1,04.@1,05.@1,06.@1,07.@1,08.@1,09.@", "@", "11.2007\n"), want: "[{day [01.11.2007 "},
	{name: "only a header", file: "x,y\n", want: "[x y] [] []"},
	{name: "late values", file: "x,y,z\n" + strings.Repeat("1,,\n", 1001) + "1,2,a\n", want: "2] [{z ["},
	{"a label keeps its spelling", "x,Label\n1,01\n2,1.0\n", table.Options{Text: []string{"label"}}, "[x] [1 2] [{Label [01 1.0]}]"},
	{"a dropped column is not read", "x,y\n1,2\n3,4\n5,oops\n", table.Options{Drop: []string{"y"}}, "[x] [1 3 5] []"},
	{"chosen columns", "id,y,z\n1,2,3\n", table.Options{Numbers: []string{"y", "id"}}, "[y id] [2 1] [{z [3]}]"},
	{"a given mark", "x;y\n1,234;2\n", table.Options{Decimal: ','}, "[x y] [1.234 2] []"},
	{"a given header", "5,7\n1,2\n", table.Options{Header: table.HasHeader}, "[5 7] [1 2] []"},
	{"transposed", "gene,c1,c2\ng1,1,2\ng2,3,4\ng3,5,6\n", table.Options{Transpose: true, Text: []string{"g2"}}, "[g1 g3] [1 5 2 6] [{name [c1 c2]} {g2 [3 4]}]"},
	{"only a header, transposed", "a,b,c,d,e,f,g,h,i\n", table.Options{Transpose: true}, "[] [] [{name [a b c d e f g h i]}]"},
	{name: "npy", file: array([]float64{1, 2, 3, 4}, 2, 2), want: unnamed},
	{name: "gzipped npy of images", file: gzipped(array([]uint8{1, 2, 3, 4}, 2, 1, 2)), want: unnamed},
	{"npy by numbers", array([]float32{1, 2, 3, 4, 5, 6}, 2, 3), table.Options{Text: []string{"1"}, Drop: []string{"3"}}, "[2] [2 5] [{1 [1 4]}]"},
	{name: "market", file: coordinates + "% note\n2 2 5\n2 2 4\n1 2 2\n1 1 1\n2 1 1\n2 1 2\n", want: unnamed},
	{"market transposed", coordinates + "3 2 3\n1 2 3\n3 1 2\n2 2 9\n", table.Options{Transpose: true, Drop: []string{"2"}}, "[1 3] [0 2 3 0] []"},
	{name: "market array", file: "%%MatrixMarket matrix array integer general\n2 2\n1\n3\n2\n4\n", want: unnamed},
	{name: "market skew", file: "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2\n3\n", want: "[1 2 3] [0 -1 -2 1 0 -3 2 3 0] []"},
	{name: "market pattern", file: "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", want: "[1 2] [0 1 1 1] []"},
}

func TestForms(t *testing.T) {
	for _, c := range forms {
		got, err := table.Read(strings.NewReader(c.file), c.options)
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if !strings.Contains(show(got), c.want) {
			t.Errorf("%s: got %.200s, want %s", c.name, show(got), c.want)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	long := "x,y\n" + strings.Repeat("1,2\n", 1500)
	for file, want := range map[string]string{
		"":                           "empty",
		"\n,,\n":                     "empty",
		"x,y\n1,2\n3\n4,5\n":         "line 3, column 2: the row has 1 cells",
		"x,y,z\n1,2\n3,4,5\n6,7,8\n": "line 2, column 3",
		"1,2\n3,4,5\n6,7,8\n":        "line 1, column 3",
		"k,x,y\na,1\nb,2,3\nc,4,5\n": "line 2, column 3",
		"x,y\n1,2\n3,4,5\n6,7\n":     "line 3, column 3",
		"x,y\n1,2,3\n4,5,6\n":        "line 2, column 3",
		"x,y\n1,2\n3,oops\n":         `line 3, column 2 ("y"): got "oops", want a number`,
		"x,y\noops,2\n3,4\n5,6\n":    `line 2, column 1 ("x")`,
		"1,oops,3\n4,5,6\n":          "line 1, column 2",
		long + "1,0x10\n":            "line 1502, column 2",
		long + "1,1e1_0\n":           "line 1502, column 2",
		"0,1\n1,1\n0,1\n":            "a header or a row",
		"\x89HDF\r\n\x1a\n\x00":      "HDF5",
		"PAR1\x00":                   "Parquet file is damaged",
		"x,y\n1,-inf\n":              "finite",
		"x,y\n1,1e39\n":              "finite",
		"x;y\n1,234;2\n":             "could be a decimal mark",
		"x;y\n1.5;2.5\n3,5;4\n":      "the decimal mark elsewhere",
		"x,k\n1,a\n2,\"b\n3,c\n":     "line 3",
		"k,x\na,1\nb,2\nTotal,3\n":   "sums",
		"x,y\nmm,g\n1,2\n3,4\n":      `line 2, column 1 ("x"): got "mm"`,
		"x,y\n" + strings.ReplaceAll("1,2,3,4,5,6,7,8,9,", ",", " mm,0\n"): `got "1 mm", want a number`,
		"PK\x03\x04":                                         "zip",
		"\x00\x01":                                           "not text",
		gzipped(long)[:30]:                                   "cut short",
		array([]float64{1, 1e300}, 1, 2):                     "row 1, column 2",
		array([]float32{}, 1<<30, 0):                         "no values",
		coordinates + "2 2 2\n1 1 1\n":                       "1 of its 2 entries",
		coordinates + "2 2 0\n1 1 1\n":                       "goes on",
		coordinates + "2 2 1\n3 1 1\n":                       "line 3: got \"3\" for the row",
		coordinates + "2000000000 2 0\n":                     "claims",
		"%%MatrixMarket matrix coordinate complex general\n": "complex",
	} {
		if _, err := table.Read(strings.NewReader(file), table.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want an error with %q", file, err, want)
		}
	}
	_, err := table.Read(strings.NewReader("x,y\n1,2\n"), table.Options{Numbers: []string{"x", "v", "w"}})
	if !errors.Is(err, table.ErrColumn) || !strings.Contains(err.Error(), `"v", "w"; the table has "x", "y"`) {
		t.Errorf("got %v for absent columns", err)
	}
}

func TestABombIsRefused(t *testing.T) {
	bomb := strings.Repeat(gzipped(strings.Repeat("\n", 1<<20)), 1000)
	if _, err := table.Read(strings.NewReader(bomb), table.Options{}); err == nil || !strings.Contains(err.Error(), "600 times") {
		t.Errorf("got %v", err)
	}
}

func TestNumbersAreThoseOfStrconv(t *testing.T) {
	r, text, want := rand.New(rand.NewPCG(1, 1)), []byte("x\n"), []float64(nil)
	for range 3000 {
		cell := strconv.FormatFloat(r.NormFloat64()*math.Pow(10, float64(r.IntN(40)-20)), "feE"[r.IntN(3)], r.IntN(22)-1, 64)
		v, _ := strconv.ParseFloat(cell, 64)
		text, want = fmt.Appendln(text, cell), append(want, v)
	}
	if got, err := table.Read(bytes.NewReader(text), table.Options{}); err != nil || !slices.Equal(got.Float64s(), want) {
		t.Errorf("got other values, or the error %v", err)
	}
}

// The shapes and counts are those that the files' publishers give.
func TestRealTables(t *testing.T) {
	for _, c := range []struct {
		file                         string
		options                      table.Options
		rows, columns, text, missing int
		first                        string
	}{
		{"penguins.csv", table.Options{}, 344, 5, 3, 8, `line 5, column "bill_length_mm"`},
		{"penguins_raw.csv", table.Options{Drop: []string{"Sample Number"}}, 344, 6, 10, 35, `line 2, column "Delta 15 N (o/oo)"`},
		{"pbmc700_pca.csv", table.Options{}, 700, 50, 1, 0, ""},
		{"tenx_small/matrix.mtx.gz", table.Options{Transpose: true}, 1107, 507, 1, 0, ""},
		{"tenx_small", table.Options{}, 1107, 507, 1, 0, ""},
	} {
		got, err := table.ReadFile(testenv.Shared(t, "data/tables/"+c.file), c.options)
		if err != nil {
			t.Fatal(err)
		}
		missing, first := 0, ""
		for at := range got.Missing() {
			if missing++; missing == 1 {
				first = got.Place(at.Row, at.Column)
			}
		}
		if got.Rows != c.rows || got.Columns != c.columns || len(got.Text) != c.text || missing != c.missing || first != c.first {
			t.Errorf("%s: got %d×%d, %d text columns and %d missing from %s", c.file, got.Rows, got.Columns, len(got.Text), missing, first)
		}
		if got.Offsets != nil && (len(got.Values) != 23866 || got.Name(0) != "CH507-9B2.2" || got.Text[0].Cells[0] != "AAACCCAAGGAGAGTA-1") {
			t.Errorf("%s: got %d entries, the gene %s and the cell %s", c.file, len(got.Values), got.Name(0), got.Text[0].Cells[0])
		}
	}
}

func FuzzRead(f *testing.F) {
	for i, c := range forms {
		f.Add([]byte(c.file[:min(len(c.file), 300)]), uint8(i), "2")
	}
	f.Fuzz(func(t *testing.T, file []byte, choices uint8, names string) {
		o := table.Options{Transpose: choices&1 != 0, Header: table.Header(choices >> 1 % 3), Decimal: []rune{0, '.', ','}[choices>>3%3]}
		*[]*[]string{&o.Text, &o.Drop, &o.Numbers}[choices>>5%3] = strings.Fields(names)
		got, err := table.Read(bytes.NewReader(file), o)
		if err != nil {
			return
		}
		checkParts(t, got)
		if choices%8 == 0 && !bytes.HasPrefix(file, []byte("\x1f\x8b")) {
			if again, err := table.Read(strings.NewReader(gzipped(string(file))), o); err != nil || fmt.Sprint(again) != fmt.Sprint(got) {
				t.Errorf("got %v, but gzipped %v and %v", got, again, err)
			}
		}
	})
}

func FuzzMatrixMarket(f *testing.F) {
	for kind := range uint8(12) {
		f.Add(kind, []string{"3 3 2\n2 1 5\n3 3 -1\n", "3 3 2\n2 1\n3 3\n", "2 2\n1\n2\n3\n", "2 2\n1\n2\n3\n4\n"}[kind%4], kind%5 == 0)
	}
	f.Fuzz(func(t *testing.T, kind uint8, body string, transpose bool) {
		banner := fmt.Sprintln("%%"+"MatrixMarket matrix", []string{"coordinate real", "coordinate pattern", "array integer", "array real"}[kind%4],
			[]string{"general", "symmetric", "skew-symmetric"}[kind/4%3])
		if got, err := table.Read(strings.NewReader(banner+body), table.Options{Transpose: transpose}); err == nil {
			checkParts(t, got)
		}
	})
}

// checkParts checks that a table is as its type's comments say.
func checkParts(t *testing.T, got *table.Table) {
	t.Helper()
	if len(got.Float64s()) != len(got.Values) || got.Offsets == nil && len(got.Values) != got.Rows*got.Columns || got.Names != nil && len(got.Names) != got.Columns ||
		slices.ContainsFunc(got.Text, func(c table.TextColumn) bool { return len(c.Cells) != got.Rows }) ||
		got.Offsets != nil && (len(got.Offsets) != got.Rows+1 || got.Offsets[got.Rows] != len(got.Values) || len(got.Indices) != len(got.Values)) {
		t.Fatalf("got parts of different sizes: %+v", got)
	}
	for row := range len(got.Offsets) - 1 {
		last := int32(-1)
		for _, column := range got.Indices[got.Offsets[row]:got.Offsets[row+1]] {
			if column <= last || int(column) >= got.Columns {
				t.Fatalf("row %d has column %d after %d, of %d", row, column, last, got.Columns)
			}
			last = column
		}
	}
	for at := range got.Missing() {
		if at.Row >= got.Rows || at.Column >= got.Columns || got.Place(at.Row, at.Column) == "" {
			t.Fatalf("a value is missing at %+v, in a table of %d×%d", at, got.Rows, got.Columns)
		}
	}
}

func TestMissingValuesOfALongTable(t *testing.T) {
	values, want := make([]float32, 100_003), []int{0, 1<<15 - 1, 3 << 14, 100_002}
	values[70_000], values[70_001] = math.MaxFloat32, math.MaxFloat32
	for _, i := range want {
		values[i] = float32(math.NaN())
	}
	read, err := table.Read(strings.NewReader(array(values, len(values))), table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []int
	for cell := range read.Missing() {
		got = append(got, cell.Row)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the rows %v, want %v", got, want)
	}
}
