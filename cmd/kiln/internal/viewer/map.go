package viewer

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats/table"
)

// Map is the rows of a table at their positions. Its text is shown as it is, never as markup.
type Map struct {
	Title          string
	Notes, Caveats []string
	// Axes names the coordinates of a position. A page shows the first three, and a picture the first two.
	Axes []string
	// Positions is in row-major order. A row that is not finite is left out.
	Positions []float32
	// Columns describe the rows. Each that has few values, or numbers, is a colouring.
	Columns []table.TextColumn
	// Labelled makes the first column the first colouring, whatever it holds.
	Labelled bool
	// Clusters names a column that is always a colouring of classes, in which -1 is noise.
	Clusters string
	// Decimal is the decimal mark of the columns' numbers, or 0 to infer it.
	Decimal rune
	// Neighbors, unless it is nil, has the same number of rows for each, nearest first, or -1.
	Neighbors []int32
}

// rows is the type RowsPayload of web/rows.js.
type rows struct {
	Numbers   []byte       `json:"numbers"`
	Axes      []string     `json:"axes"`
	Values    []byte       `json:"values"`
	Columns   []codedText  `json:"columns"`
	Neighbors []byte       `json:"neighbors"`
	Names     [][]nameSpot `json:"names"`
}

type codedText struct {
	Name  string   `json:"name"`
	Texts []string `json:"texts"`
	Width int      `json:"width"`
	Codes []byte   `json:"codes"`
}

type nameSpot struct {
	Name     string `json:"name"`
	Position int    `json:"position"` // in the sample
}

// mostClasses is the most different numbers that are classes and not a scale, and
// the most classes of a column that was not asked for.
const mostClasses = 40

// WriteMap writes a map's page. If the map is not consistent, it writes nothing.
func WriteMap(w io.Writer, m Map) error {
	scene, err := m.scene(3)
	if err != nil {
		return err
	}
	return write(w, scene, MaxPoints, func(s *sample, data *payload) {
		data.Flat, data.Rows = len(m.Axes) < 3, &rows{Numbers: []byte{}, Axes: m.Axes, Values: []byte{}, Columns: []codedText{}}
		for _, i := range s.points {
			data.Rows.Numbers = binary.LittleEndian.AppendUint32(data.Rows.Numbers, uint32(i+1))
			for _, v := range m.Positions[i*len(m.Axes):][:len(m.Axes)] {
				data.Rows.Values = binary.LittleEndian.AppendUint32(data.Rows.Values, math.Float32bits(v))
			}
		}
		data.Rows.Neighbors = encodeNeighbors(s, m.Neighbors)
		for _, column := range m.Columns {
			data.Rows.Columns = append(data.Rows.Columns, encodeText(s, column))
		}
		for _, l := range data.Layers {
			data.Rows.Names = append(data.Rows.Names, nameSpots(s, l))
		}
	})
}

// scene returns the map's points on so many of its axes, and its colourings.
func (m Map) scene(axes int) (Scene, error) {
	width := len(m.Axes)
	if width == 0 || len(m.Positions)%width != 0 {
		return Scene{}, fmt.Errorf("viewer: got %d coordinates on %d axes", len(m.Positions), width)
	}
	n := len(m.Positions) / width
	scene := Scene{Title: m.Title, Notes: m.Notes, Caveats: m.Caveats, XYZ: make([]float64, 3*n)}
	for i := range n {
		for axis, v := range m.Positions[i*width:][:min(width, axes)] {
			scene.XYZ[3*i+axis] = float64(v)
		}
		if width == 1 { // a line is spread into a band, or its points would hide one another
			_, fraction := math.Modf(float64(i) * math.Phi)
			scene.XYZ[3*i+1] = 2 * fraction
		}
	}
	for i, column := range m.Columns {
		if len(column.Cells) != n {
			return Scene{}, fmt.Errorf("viewer: column %q has %d cells for %d rows", column.Name, len(column.Cells), n)
		}
		if c, ok := m.coloringOf(column, i == 0 && m.Labelled); ok {
			scene.Colorings = append(scene.Colorings, c)
		}
	}
	if scene.Colorings == nil {
		scene.Colorings = []Coloring{Classes("Nothing", make([]int32, n), func(int32) Class { return Class{"All rows", classColor(0)} })}
	}
	return scene, nil
}

// dictionary returns the different texts of some cells, numbers first and by value, and each cell's place among them.
func dictionary(cells []string) (texts []string, codes []int32) {
	type key struct {
		text  string
		value float64
	}
	places := map[string]int32{}
	var keys []key
	for _, cell := range cells {
		if _, seen := places[cell]; !seen {
			places[cell], keys = 0, append(keys, key{cell, numberOr(cell, math.Inf(1))})
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.text, b.text)) })
	texts, codes = make([]string, len(keys)), make([]int32, len(cells))
	for i, k := range keys {
		texts[i], places[k.text] = k.text, int32(i)
	}
	for i, cell := range cells {
		codes[i] = places[cell]
	}
	return texts, codes
}

func numberOr(text string, otherwise float64) float64 {
	if text != "" && text[0] <= '9' {
		if v, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(v) <= math.MaxFloat64 {
			return v
		}
	}
	return otherwise
}

// coloringOf makes a scale of many different numbers, and classes of anything else that has few values or is wanted.
func (m Map) coloringOf(column table.TextColumn, wanted bool) (Coloring, bool) {
	texts, codes := dictionary(column.Cells)
	isClusters := column.Name == m.Clusters && m.Clusters != ""
	isFew := len(texts) <= min(mostClasses, len(codes)/2)
	numbers := numbersOf(texts, m.Decimal)
	switch {
	case isClusters:
	case numbers != nil && !isFew && (!wanted || len(texts) > mostClasses):
		return Coloring{column.Name, func(s *sample) (layer, error) {
			return rampLayer(s, func(i int) float64 { return numbers[codes[i]] }), nil
		}}, true
	case !wanted && (len(texts) < 2 || !isFew):
		return Coloring{}, false
	}
	noise := slices.Index(texts, "-1")
	return Classes(column.Name, codes, func(code int32) Class {
		switch text := texts[code]; {
		case isClusters && text == "-1":
			return Class{"Noise", [3]uint8{88, 94, 104}}
		case isClusters && text != "":
			return Class{text, classColor(code - int32(noise+1))}
		case text == "" || text == "NA" || numbers != nil && math.IsNaN(numbers[code]):
			return Class{cmp.Or(text, "(empty)"), grey}
		default:
			return Class{text, classColor(code)}
		}
	}), true
}

// classColors are far apart on a dark ground.
var classColors = [][3]uint8{
	{86, 160, 245}, {255, 150, 56}, {80, 200, 110}, {240, 84, 90}, {176, 130, 245}, {250, 222, 80},
	{248, 140, 208}, {64, 216, 214}, {176, 128, 92}, {222, 228, 236}, {176, 216, 72}, {104, 104, 232},
}

func classColor(code int32) [3]uint8 {
	if int(code) < len(classColors) {
		return classColors[code]
	}
	return Numbered(code).Color
}

// encodeNeighbors returns each point's neighbours as points.
func encodeNeighbors(s *sample, neighbors []int32) []byte {
	data := []byte{}
	if len(neighbors) == 0 {
		return data
	}
	points, k := slices.Repeat([]int32{-1}, 1+s.len()), len(neighbors)/s.len() // by row plus 1
	for j, i := range s.points {
		points[1+i] = int32(j)
	}
	for _, i := range s.points {
		for _, row := range neighbors[i*k:][:k] {
			data = binary.LittleEndian.AppendUint32(data, uint32(points[1+row]))
		}
	}
	return data
}

func encodeText(s *sample, column table.TextColumn) codedText {
	cells := make([]string, len(s.points))
	for j, i := range s.points {
		cells[j] = column.Cells[i]
	}
	texts, codes := dictionary(cells)
	coded := codedText{Name: column.Name, Texts: texts, Width: 1, Codes: []byte{}}
	for _, code := range codes {
		if len(texts) > 256 {
			coded.Width, coded.Codes = 4, binary.LittleEndian.AppendUint32(coded.Codes, uint32(code))
		} else {
			coded.Codes = append(coded.Codes, byte(code))
		}
	}
	return coded
}

// nameSpots returns, for each class from the largest down, a point in the thick of it.
func nameSpots(s *sample, l layer) (spots []nameSpot) {
	const candidates, longest = 200, 28
	if len(l.Classes) < 2 || len(l.Classes) > mostClasses {
		return nil
	}
	members := make([][]int, len(l.Classes))
	for j, class := range l.Data {
		if len(members[class]) < candidates {
			members[class] = append(members[class], j)
		}
	}
	for class, points := range members {
		spot, least := nameSpot{Name: shorten(l.Classes[class].Name, longest)}, math.Inf(1)
		for _, j := range points {
			sum, a := 0.0, s.xyz[3*s.points[j]:]
			for _, k := range points {
				b := s.xyz[3*s.points[k]:]
				sum += math.Sqrt(math.Abs(a[0]-b[0]) + math.Abs(a[1]-b[1]) + math.Abs(a[2]-b[2]))
			}
			if sum < least {
				spot.Position, least = j, sum
			}
		}
		spots = append(spots, spot)
	}
	slices.SortStableFunc(spots, func(a, b nameSpot) int {
		return l.Classes[l.Data[b.Position]].Count - l.Classes[l.Data[a.Position]].Count
	})
	return spots
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
