package viewer_test

import (
	"bytes"
	"fmt"
	"image/png"
	"io"
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/kiln/kiln/cmd/kiln/internal/viewer"
	"github.com/kiln/kiln/formats/table"
)

// corners is a square, and a row with no position.
func corners() viewer.Map {
	return viewer.Map{
		Title: markup, Axes: []string{"u", "v"}, Labelled: true,
		Positions: []float32{0, 0, float32(math.NaN()), 0, 0.1, 0, 0.1, 0.1, 0, 0.1},
		Columns:   []table.TextColumn{{Name: "kind", Cells: []string{markup, "", "=1+1", "=1+1", "=1+1"}}, {Name: "id", Cells: strings.Fields("-1 b c d e")}},
	}
}

func TestMapInBrowser(t *testing.T) {
	want := map[string]any{
		"corner": "row|1|kind|" + markup + "|id|-1", "gap": "", "legend": markup + "1=1+13", "selection": "3 selected",
		"csv":    "row,kind,id,u,v\n" + `1,"</script><b>""a"" & <!--",-1,0,0` + "\n3,'=1+1,c,0.1,0\n4,'=1+1,d,0.1,0.1\n",
		"hidden": "", "filtered": "2 selected", "panned": "row|4|kind|=1+1|id|d", "cleared": "true",
	}
	if got := browse(t, func(w io.Writer) error { return viewer.WriteMap(w, corners()) }, "testdata/drive_map.js"); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// grid is the map of testdata/drive_work.js. Its last row has no position.
func grid() viewer.Map {
	m := viewer.Map{
		Axes: []string{"u", "v"}, Labelled: true, Clusters: "cluster", Caveats: []string{markup},
		Columns: []table.TextColumn{{Name: "side"}, {Name: "cluster"}, {Name: "size"}},
	}
	for i := range 102 {
		x, y := i%100%10, i%100/10
		side, size := []string{"west", "Crème"}[x/8], fmt.Sprint(i%100, ",5")
		if i == 50 {
			size = "NaN"
		}
		for c, cell := range []string{side, fmt.Sprint(min(y, 1) - 1), size} {
			m.Columns[c].Cells = append(m.Columns[c].Cells, cell)
		}
		m.Positions, m.Neighbors = append(m.Positions, float32(x), float32(y)), append(m.Neighbors, int32(i+1)%100, 101)
	}
	m.Positions[202] = float32(math.NaN())
	return m
}

func TestAnAnalystsWork(t *testing.T) {
	want := map[string]any{
		"notes": markup, "selections": "2,2,4,2,4,4,4", "tapped": "under it 1 equal row side west cluster -1 size 0,5",
		"byNumber": "1 of 1 row: row 37 side west cluster 0 size 36,5", "neighbors": "38: west",
		"keys": "row 47 side west cluster 0 size 46,5: 1 selected", "around": "2 selected",
		"byText": "1 of 20 rows: row 9 side Crème cluster -1 size 8,5", "csv": "\uFEFFrow,side,cluster,size,u,v|9,Crème,-1,\"8,5\",8,0",
		"filtered": "Noise 9 of 11 0 72 of 90|side: without Crème", "scale": "0.5 99.5 No value 1",
	}
	got := browse(t, func(w io.Writer) error { return viewer.WriteMap(w, grid()) }, "testdata/drive_work.js")
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s: got %q, want %q", name, got[name], value)
		}
	}
}

func TestPictureHasThePointsInTheirColours(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes a large image")
	}
	m, file := corners(), &bytes.Buffer{}
	m.Columns[0].Cells = strings.Fields("a a b b b")
	if err := viewer.WritePNG(file, m); err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	// The plot is 1,200 pixels square with a margin of 72. Names stand on the corners at the bottom.
	if r, _, b, _ := picture.At(72, 72).RGBA(); r < 2*b || picture.At(600, 600) != picture.At(0, 0) {
		t.Errorf("got %v at the top left point, and %v in the middle", picture.At(72, 72), picture.At(600, 600))
	}
}

func TestManyNumbersAreAScale(t *testing.T) {
	m, page := viewer.Map{Axes: []string{"u"}, Labelled: true, Columns: []table.TextColumn{{Name: "age"}}}, &strings.Builder{}
	for _, format := range []string{"%d.5", "%d,5", "%d,500"} {
		m.Positions, m.Columns[0].Cells = nil, nil
		for i := range 404 {
			m.Positions, m.Columns[0].Cells = append(m.Positions, float32(i)), append(m.Columns[0].Cells, fmt.Sprintf(format, i))
		}
		copy(m.Columns[0].Cells[9:], []string{"NA", "NaN", "", "inf"})
		page.Reset()
		if err := viewer.WriteMap(page, m); err != nil || !strings.Contains(page.String(), `"range":[2.5,401.5],"trimmed":[true,true],"missing":4`) {
			t.Errorf("%s: got no trimmed scale from 2.5 to 401.5, or the error %v", format, err)
		}
	}
	if m.Positions = m.Positions[1:]; viewer.WriteMap(page, m) == nil {
		t.Error("got no error for more cells than rows")
	}
}
