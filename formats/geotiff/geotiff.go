// Package geotiff writes a raster of heights as a tiled, compressed GeoTIFF file.
package geotiff

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/spool"
)

var le = binary.LittleEndian

// TileSide is the width and height of a tile, in pixels.
const TileSide = 256

const (
	noData   = -9999
	maxTiles = 1 << 24
)

// Raster is a grid of square pixels, with north up.
type Raster struct {
	Width, Height int
	// West and North are the outer edges of the first pixel, and Pixel is its side.
	West, North, Pixel float64
	// Header gives the coordinate system and its units. It may be nil.
	Header *formats.Header
	// Tile returns the rows of the tile that is so many tiles from the west and from the north,
	// with NaN where there is no value, or nil for a tile that has none.
	Tile func(column, row int) ([]float32, error)
}

// Write writes r with float32 pixels, in which -9999 is no value. A tile with no values takes 8 bytes, and there
// may be 2^24 tiles. A file of about 4 GiB or more is BigTIFF. Beyond 16 MiB, tiles wait in the temporary directory.
func Write(w io.Writer, r Raster) error { return write(w, r, math.MaxUint32) }

func write(w io.Writer, r Raster, classicLimit int64) error {
	across, down := (r.Width-1)/TileSide+1, (r.Height-1)/TileSide+1
	if r.Width < 1 || r.Height < 1 || across > maxTiles/down || max(across, down) >= maxTiles/2 || !(r.Pixel > 0) {
		return fmt.Errorf("geotiff: got %d by %d pixels of side %v, want from one pixel to %d tiles, and a positive side", r.Width, r.Height, r.Pixel, maxTiles)
	}
	var packed spool.Buffer
	defer packed.Close()
	var c compressor
	c.zip, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	blank := slices.Clone(c.compress(slices.Repeat([]float32{noData}, TileSide*TileSide)))
	_, _ = packed.Write(blank) // it is still in memory
	offsets, sizes := make([]uint64, across*down), slices.Repeat([]uint32{uint32(len(blank))}, across*down)
	for i := range offsets {
		values, err := r.Tile(i%across, i/across)
		switch {
		case err != nil:
			return err
		case values == nil:
			continue
		case len(values) != TileSide*TileSide:
			return fmt.Errorf("geotiff: got a tile of %d values, want %d", len(values), TileSide*TileSide)
		}
		tile := c.compress(values)
		offsets[i], sizes[i] = uint64(packed.Len()), uint32(len(tile))
		if _, err := packed.Write(tile); err != nil {
			return err
		}
	}
	head := r.head(offsets, sizes, 0, false)
	big := int64(len(head))+packed.Len() > classicLimit
	if big {
		head = r.head(offsets, sizes, 0, big)
	}
	_, err := io.Copy(w, io.MultiReader(bytes.NewReader(r.head(offsets, sizes, uint64(len(head)), big)), io.NewSectionReader(&packed, 0, packed.Len())))
	return err
}

type compressor struct {
	zip *zlib.Writer
	out bytes.Buffer
}

// compress applies TIFF's predictor for floats, which stores a row's bytes by significance and as differences, and then Deflate.
func (c *compressor) compress(values []float32) []byte {
	c.out.Reset()
	c.zip.Reset(&c.out)
	var planes [4 * TileSide]byte
	for row := range slices.Chunk(values, TileSide) {
		for i, v := range row {
			if math.IsNaN(float64(v)) {
				v = noData
			}
			for plane := range 4 {
				planes[plane*TileSide+i] = byte(math.Float32bits(v) >> (24 - 8*plane))
			}
		}
		for i := len(planes) - 1; i > 0; i-- {
			planes[i] -= planes[i-1]
		}
		_, _ = c.zip.Write(planes[:]) // to memory
	}
	_ = c.zip.Close()
	return c.out.Bytes()
}
