package viewer

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"io"
	"math"
	"slices"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// The picture's measures, in pixels.
const (
	plotSide, panelWidth, margin = 1200, 440, 36
	lineHeight                   = 30
)

var (
	ground, panel = [3]uint8{17, 21, 27}, [3]uint8{27, 33, 42}
	ink, faintInk = [3]uint8{228, 232, 238}, [3]uint8{151, 163, 180}
)

// picture is a map being drawn: the points on the left, and a panel of text on the right.
type picture struct {
	*image.RGBA
	face font.Face
	line int // the next baseline in the panel
}

// WritePNG draws a map's first two axes in its first colouring, with a legend.
func WritePNG(w io.Writer, m Map) error {
	scene, err := m.scene(2)
	if err != nil {
		return err
	}
	s := newSample(scene.XYZ, math.MaxInt)
	l, err := scene.Colorings[0].encode(s)
	if err != nil {
		return err
	}
	typeface, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return err
	}
	p := &picture{RGBA: image.NewRGBA(image.Rect(0, 0, plotSide+panelWidth, plotSide)), line: margin + lineHeight/2}
	if p.face, err = opentype.NewFace(typeface, &opentype.FaceOptions{Size: 20, DPI: 72}); err != nil {
		return err
	}
	p.fill(p.Rect, ground)
	p.fill(image.Rect(plotSide, 0, plotSide+panelWidth, plotSide), panel)
	p.plot(s, l)
	p.say(0, m.Title, ink)
	for _, note := range m.Notes {
		p.say(0, note, faintInk)
	}
	if p.line += lineHeight; len(l.Classes) != 1 {
		p.say(0, scene.Colorings[0].name, faintInk)
		p.legend(l)
	}
	return png.Encode(w, p.RGBA)
}

func uniform(c [3]uint8) image.Image { return image.NewUniform(color.RGBA{c[0], c[1], c[2], 255}) }

func (p *picture) fill(r image.Rectangle, c [3]uint8) {
	draw.Draw(p, r, uniform(c), image.Point{}, draw.Src)
}

func (p *picture) write(x, y int, text string, c [3]uint8) {
	(&font.Drawer{Dst: p, Src: uniform(c), Face: p.face, Dot: fixed.P(x, y)}).DrawString(text)
}

func (p *picture) width(text string) int { return font.MeasureString(p.face, text).Ceil() }

// say writes a line of the panel, cut to fit.
func (p *picture) say(indent int, text string, c [3]uint8) {
	for most := 80; most > 1 && (most == 80 || p.width(text) > panelWidth-2*margin-indent); most-- {
		text = shorten(text, most)
	}
	p.write(plotSide+margin+indent, p.line, text, c)
	p.line += lineHeight
}

func (p *picture) legend(l layer) {
	const left, swatch = plotSide + margin, 18
	for i := range len(l.Ramp) - 1 {
		p.fill(image.Rect(left+i, p.line-swatch, left+i+1, p.line), l.Ramp[i])
	}
	if l.Ramp != nil {
		p.line += lineHeight
		p.say(0, fmt.Sprintf("%.4g to %.4g", l.Range[0], l.Range[1]), ink)
	}
	if l.Trimmed != [2]bool{} {
		p.say(0, "ends trimmed by 0.5%", faintInk)
	}
	if l.Missing > 0 {
		l.Classes = []entry{{Name: "No value", Color: grey}}
	}
	for i, class := range l.Classes {
		if p.line > plotSide-margin-lineHeight && i < len(l.Classes)-1 {
			p.say(0, fmt.Sprintf("and %d more", len(l.Classes)-i), faintInk)
			return
		}
		p.fill(image.Rect(left, p.line-swatch+2, left+swatch, p.line+2), class.Color)
		p.say(lineHeight, class.Name, ink)
	}
}

// plot draws the points in random order, as discs with soft edges, and then the classes' names.
func (p *picture) plot(s *sample, l layer) {
	left, right := s.span(func(i int) float64 { return s.xyz[3*i] }, 0)
	bottom, top := s.span(func(i int) float64 { return s.xyz[3*i+1] }, 0)
	scale := (plotSide - 4*margin) / max(right-left, top-bottom, 1e-30)
	place := func(j int) (x, y float64) {
		at := s.xyz[3*s.points[j]:]
		return plotSide/2 + scale*(at[0]-(left+right)/2), plotSide/2 - scale*(at[1]-(bottom+top)/2)
	}
	colors := l.Ramp
	for _, class := range l.Classes {
		colors = append(colors, class.Color)
	}
	radius := max(0.3, min(20/math.Pow(float64(len(s.points)), 0.27), 7))
	for j, code := range l.Data {
		x, y := place(j)
		for row := int(y - radius - 0.5); row <= int(y+radius+0.5); row++ {
			for column := int(x - radius - 0.5); column <= int(x+radius+0.5); column++ {
				cover := 0.85 * max(0, min(radius+0.5-math.Hypot(float64(column)+0.5-x, float64(row)+0.5-y), 1))
				pixel := p.Pix[p.PixOffset(column, row):]
				for c, v := range colors[code] {
					pixel[c] = uint8(float64(pixel[c])*(1-cover) + float64(v)*cover + 0.5)
				}
			}
		}
	}

	var taken []image.Rectangle
	for _, spot := range nameSpots(s, l) {
		x, y := place(spot.Position)
		width := p.width(spot.Name)
		box := image.Rect(0, -18, width, 4).Add(image.Pt(max(4, min(int(x)-width/2, plotSide-width-4)), int(y)+7))
		if slices.ContainsFunc(taken, box.Overlaps) {
			continue
		}
		taken = append(taken, box)
		for offset := range 25 { // a halo
			p.write(box.Min.X+offset%5-2, box.Max.Y-4+offset/5-2, spot.Name, ground)
		}
		p.write(box.Min.X, box.Max.Y-4, spot.Name, ink)
	}
}
