package geotiff_test

import (
	"bytes"
	"fmt"

	"github.com/kiln/kiln/formats/geotiff"
)

func ExampleWrite() {
	var file bytes.Buffer
	err := geotiff.Write(&file, geotiff.Raster{
		Width: 100, Height: 80, West: 292_000, North: 6_833_000, Pixel: 1,
		Tile: func(_, _ int) ([]float32, error) { return make([]float32, geotiff.TileSide*geotiff.TileSide), nil },
	})
	fmt.Printf("%q %v\n", file.Next(4), err)
	// Output: "II*\x00" <nil>
}
