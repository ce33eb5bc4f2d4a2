// Package viewer writes a cloud of points, or a map of a table's rows, as one HTML
// page that needs no network. There it can be turned, panned, zoomed, recoloured and
// filtered, and a map's rows can be inspected and selected. A map can also be a PNG.
package viewer

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
)

// MaxPoints is the most points that a page holds, at about 24 bytes each. A
// larger cloud is sampled evenly, and the page says so.
const MaxPoints = 2_000_000

// Scene is what a page shows. Its text is shown as it is, never as markup.
type Scene struct {
	Title string
	// Notes are short lines under the title, such as figures.
	Notes []string
	// Caveats are longer ones, such as what the command warned of.
	Caveats []string
	// XYZ holds three coordinates for each point, with z upwards. Points that
	// are not finite are left out.
	XYZ []float64
	// Total is the size of the whole cloud, if XYZ is already a sample of it.
	Total int
	// Colorings are offered in this order, and the first is shown at the start.
	// With none, the points are coloured by [Height].
	Colorings []Coloring
}

//go:embed web/page.html web/page.css web/*.js
var web embed.FS

var page = template.Must(template.ParseFS(web, "web/page.html"))

// payload is the type Payload of web/page.js.
type payload struct {
	Positions []byte     `json:"positions"`
	Extent    [3]float64 `json:"extent"`
	Centre    [3]float64 `json:"centre"`
	Unit      float64    `json:"unit"`
	Layers    []layer    `json:"layers"`
	Flat      bool       `json:"flat"`
	Rows      *rows      `json:"rows,omitempty"`
}

// Write writes the page. If scene is not consistent, it writes nothing.
func Write(w io.Writer, scene Scene) error { return write(w, scene, MaxPoints, nil) }

// write lets more add what a map has to the page's data. For a cloud it is nil.
func write(w io.Writer, scene Scene, limit int, more func(*sample, *payload)) error {
	if len(scene.XYZ)%3 != 0 {
		return fmt.Errorf("viewer: got %d coordinates, want three for each point", len(scene.XYZ))
	}
	if len(scene.Colorings) == 0 {
		scene.Colorings = []Coloring{Height()}
	}
	s := newSample(scene.XYZ, limit)
	var data payload
	strays := 0.0005 // a scan has some, and a map's outliers matter
	if more != nil {
		strays = 0
	}
	s.place(&data, strays)
	for _, c := range scene.Colorings {
		if c.encode == nil {
			return errors.New("viewer: got the zero Coloring")
		}
		l, err := c.encode(s)
		if err != nil {
			return fmt.Errorf("viewer: colouring %q: %w", c.name, err)
		}
		l.Name = c.name
		data.Layers = append(data.Layers, l)
	}
	if more != nil {
		more(s, &data)
	}
	return page.Execute(w, map[string]any{
		"Title": scene.Title, "Notes": scene.Notes, "Caveats": slices.Concat(scene.Caveats, s.caveats(scene.Total, more == nil)), "Data": data,
		"Style": template.CSS(asset("page.css")), "Script": template.JS(asset("camera.js", "renderer.js", "controls.js", "tooltip.js", "rows.js", "selection.js", "inspector.js", "page.js")),
	})
}

func asset(names ...string) (all string) {
	for _, name := range names {
		text, _ := web.ReadFile("web/" + name) // embedded
		all += string(text)
	}
	return all
}
