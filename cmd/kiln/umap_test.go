package main

import (
	"encoding/csv"
	"fmt"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

// smallTable has an id, a label and two features, of which row 2 lacks one.
func smallTable(t *testing.T) string {
	text := "id,kind,x,y\n"
	for i := range 24 {
		y := fmt.Sprint(i * i % 7)
		if i == 2 {
			y = "NA"
		}
		text += fmt.Sprintf("%d,%s,%d,%s\n", 100+i, []string{"=1+1", "-2", `"a,b"`}[i%3], i+100*(i%3), y)
	}
	return saveText(t, "small.csv", text)
}

func loadCSV(t *testing.T, path string) [][]string {
	t.Helper()
	text, _ := os.ReadFile(path)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestKNN(t *testing.T) {
	dir := t.TempDir()
	indices, distances := filepath.Join(dir, "i.npy"), filepath.Join(dir, "d.npy")
	data := saveText(t, "line.tsv", "name\tx\ty\na\t0\t0\nb\t\t1\nc\t3\t4\nd\t3\t5\n")
	wantKeys(t, kilnJSON[object](t, "knn", data, "-k", "1", "--missing", "drop", "-o", indices, "--distances", distances), "seconds", "rows", "columns")
	wantArray[int32](t, indices, 2, -1, 3, 2)
	if got := tensor.Elements[float32](loadArray(t, distances)); got[0] != 5 || !math.IsNaN(float64(got[1])) {
		t.Errorf("got the distances %v", got)
	}
	kilnJSON[object](t, "knn", data, "-k", "1", "--missing", "mean", "--metric", "manhattan", "-o", indices, "--distances", distances)
	wantArray[float32](t, distances, 3, 3, 1, 1)
	kilnJSON[object](t, "knn", saveText(t, "units.csv", "x,y\n0,0\n2,2000\n0,2000\n2,0\n"), "-k", "2", "--standardize", "-o", indices, "--distances", distances)
	wantArray[float32](t, distances, 2, 2, 2, 2, 2, 2, 2, 2)

	wantRefusal(t, `line 3, column "x"`, "knn", data, "-k", "1", "-o", indices)
	wantRefusal(t, "too few rows", "knn", data, "-k", "3", "--missing", "drop", "-o", indices)
	wantRefusal(t, "hamburg", "knn", data, "-k", "1", "--metric", "hamburg", "-o", indices)
	wantRefusal(t, "no column of numbers", "knn", data, "-k", "1", "--drop", "x", "--drop", "y", "-o", indices)
	wantRefusal(t, "--decimal", "knn", saveText(t, "a.csv", "x;y\n1,234;1\n"), "-k", "1", "-o", indices)
}

func TestUMAPFitAndTransform(t *testing.T) {
	data, dir := smallTable(t), t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	for model, flags := range map[string][]string{"m.safetensors": {"--standardize", "--supervised"}, "m.gguf": {"--parametric", "--hidden", "4,4"}} {
		report := kilnJSON[object](t, append([]string{"umap", "fit", data, "--label", "kind", "--missing", "drop", "--epochs", "3", "--neighbors", "4",
			"-o", path("fit.csv"), "-o", path("fit.npy"), "--model", path(model)}, flags...)...)
		rows := loadCSV(t, path("fit.csv"))
		if got := fmt.Sprint(report["rows"], report["columns"], rows[0], rows[1][2:], rows[2][2:], rows[3], loadArray(t, path("fit.npy")).Spec); got !=
			"24 2 [umap1 umap2 kind id] ['=1+1 100] [-2 101] [NA NA a,b 102] float32[24 2]" {
			t.Errorf("got %s", got)
		}
		// Row 1 again, with its columns in another order and one more.
		again := saveText(t, "again.csv", "y;extra;x\n1;7;101\nNA;7;5\n")
		wantKeys(t, kilnJSON[object](t, "umap", "transform", path(model), again, "--missing", "mean", "-o", path("new.csv")), "rows", "seconds")
		if got := loadCSV(t, path("new.csv")); !slices.Equal(got[1][:2], rows[2][:2]) || got[2][0] == "NA" {
			t.Errorf("got %v, want first %v", got, rows[2][:2])
		}
		wantRefusal(t, `"y"; the table has "x", "z"`, "umap", "transform", path(model), saveText(t, "other.csv", "x,z\n1,2\n"), "-o", path("new.csv"))
		wantRefusal(t, "model has 2", "umap", "transform", path(model), saveArray(t, tensor.ArrayOf([]float32{1, 2, 3}, 1, 3)), "-o", path("new.csv"))
		if got := kilnJSON[object](t, "umap", "transform", path(model), saveText(t, "none.csv", "x,y\n"), "-o", path("new.npy")); fmt.Sprint(got["rows"]) != "0" {
			t.Errorf("got %v for no rows", got)
		}
	}
	wantRefusal(t, "--missing", "umap", "fit", data, "-o", path("x.csv"))
	wantRefusal(t, ".html", "umap", "fit", data, "-o", path("x.pdf"))
	wantRefusal(t, "would replace", "umap", "fit", data, "-o", data)
	wantRefusal(t, `"kinds"`, "umap", "fit", data, "--label", "kinds", "-o", path("x.csv"))
	wantRefusal(t, "2 labels for 24", "umap", "fit", data, "--missing", "mean", "--labels", saveArray(t, tensor.ArrayOf([]int64{1, 2})), "-o", path("x.csv"))
	wantRefusal(t, "not a valid UMAP model", "umap", "transform", data, data, "-o", path("x.csv"))
}

func TestUMAPOfRealFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("fits real tables")
	}
	dir := t.TempDir()
	picture, positions := filepath.Join(dir, "map.png"), filepath.Join(dir, "map.csv")
	_, out, _ := kilnRun(t, "umap", "fit", testenv.Shared(t, "data/tables/penguins.csv"), "--label", "species", "--drop", "year", "--standardize", "--missing", "drop", "-o", picture)
	for _, want := range []string{"344 rows of 4 features: bill_length_mm", "not features: species, island, sex", "left out 2 rows"} {
		if !strings.Contains(out, want) {
			t.Errorf("got %q, want %q in it", out, want)
		}
	}
	file, _ := os.Open(picture)
	defer file.Close()
	if _, err := png.Decode(file); err != nil {
		t.Error(err)
	}
	report := kilnJSON[object](t, "umap", "fit", testenv.Shared(t, "data/tables/tenx_small"), "--metric", "cosine", "--epochs", "20", "-o", positions)
	if rows := loadCSV(t, positions); fmt.Sprint(report["rows"], report["columns"], len(rows), rows[1][2:]) != "1107 507 1108 [AAACCCAAGGAGAGTA-1]" {
		t.Errorf("got %v rows of %v columns, from %v", report["rows"], report["columns"], rows[1])
	}
}

func TestFormsOfAFileOfLabels(t *testing.T) {
	data, out := saveText(t, "t.csv", "x\n1\n2\n3\n"), filepath.Join(t.TempDir(), "out.csv")
	for text, want := range map[string]string{
		"a\rb\rc": "a b c", "a\r\n \r\nb\r\nc\r\n\r\n": "a b c", "a\n\nc\n\n": "a  c", "\xff\xfea\x00\n\x00b\x00\n\x00\xe9\x00": "a b é",
	} {
		kilnJSON[object](t, "umap", "fit", data, "--epochs", "1", "--labels", saveText(t, "labels.txt", text), "-o", out)
		if rows := loadCSV(t, out); rows[1][2]+" "+rows[2][2]+" "+rows[3][2] != want {
			t.Errorf("%q: got %q, want the labels %q", text, rows, want)
		}
	}
}

func TestOffsetsAndEmptyRowsFromStandardInput(t *testing.T) {
	file, err := os.Open(saveText(t, "times.csv", "t,b\n1700000000,0\n1700000050,0\n,\n1700000051,0\n1700000001,0\n1700000020,0\n1700000021,0\n,\n"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer func(was *os.File) { os.Stdin = was }(os.Stdin)
	os.Stdin = file
	out := filepath.Join(t.TempDir(), "i.npy")
	report := kilnJSON[object](t, "knn", "-", "-k", "1", "--missing", "drop", "-o", out)
	wantArray[int32](t, out, 4, 3, -1, 1, 0, 6, 5, -1)
	if got := fmt.Sprint(report["exact"], report["recall"], report["dropped_rows"]); got != "true 1 2" {
		t.Errorf("got %v", report)
	}
	wantRefusal(t, "standard input: the file is empty", "knn", "-", "-k", "1", "-o", out)
	wantRefusal(t, "line 4", "knn", file.Name(), "-k", "1", "-o", out)
}

func TestAPageHoldsOnlyCategoriesAndWhatIsNamed(t *testing.T) {
	text := "row_id,patientName,contact,seen,remedy,ward,kind,x,y\n"
	for i := range 30 {
		seen := ""
		if i%10 == 0 {
			seen = fmt.Sprint("fell on day ", i)
		}
		text += fmt.Sprintf("%d,Name%d,p%d@example.com,%s,take one of these twice a day %d,Ward%d,Kind%d,%d.625,%d\n", 7700+i, i%5, i%5, seen, i%2, i%3, i, 4400+i, i*i%7)
	}
	dir := t.TempDir()
	data, page, model := saveText(t, "t.csv", text), filepath.Join(dir, "map.html"), filepath.Join(dir, "model")
	values := []string{"\"7701\"", "Name1", "p1@example", "fell on day", "twice a day", "Ward1", "Kind1", "4401.625"}
	for _, c := range []struct{ args, columns, values string }{
		{"fit DATA --model MODEL", "[ward]", "Ward1"},
		{"transform MODEL DATA", "[ward]", "Ward1"},
		{"fit DATA --drop x --show x", "[ward x]", "Ward1 4401.625"},
		{"fit DATA --label kind --show patientname --show x", "[kind x patientName ward]", "Name1 Ward1 Kind1 4401.625"},
	} {
		args := []string{"umap"}
		for word := range strings.FieldsSeq(c.args) {
			args = append(args, strings.NewReplacer("DATA", data, "MODEL", model).Replace(word))
		}
		report := kilnJSON[struct{ Holds []holding }](t, append(args, "-o", page)...)
		html, _ := os.ReadFile(page)
		found := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !strings.Contains(string(html), value) })
		if fmt.Sprint(report.Holds[0].Columns) != c.columns || strings.Join(found, " ") != c.values {
			t.Errorf("%s: the page is said to hold %v, and has %q", c.args, report.Holds[0].Columns, found)
		}
	}
	_, out, _ := kilnRun(t, "umap", "fit", data, "--epochs", "1", "-o", page, "--model", model)
	for _, want := range []string{"position, with ward; not row_id, patientName, contact, seen, remedy, kind, which --show adds", "model holds the values of 2 features in all 30 rows"} {
		if !strings.Contains(out, want) {
			t.Errorf("got %q, want %q in it", out, want)
		}
	}
	wantRefusal(t, "--show", "umap", "fit", data, "--show", "nothing", "-o", page)
}
