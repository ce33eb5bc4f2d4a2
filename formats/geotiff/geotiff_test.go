package geotiff

import (
	"bytes"
	"compress/zlib"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/image/tiff"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/testing/testenv"
)

func ramp(column, row int) (values []float32, _ error) {
	for i := 0; i < TileSide*TileSide && row <= column; i++ {
		values = append(values, float32(column*TileSide+i%TileSide)/4-float32(row*TileSide+i/TileSide))
	}
	if column == 0 && row == 0 {
		values[1] = float32(math.NaN())
	}
	return values, nil
}

func written(t *testing.T, h *formats.Header, classicLimit int64) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := write(&file, Raster{Width: 300, Height: 270, West: -30, North: 6e6, Pixel: 1.5, Header: h, Tile: ramp}, classicLimit); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestGDALFindsThePixelsInTheSurveysSystem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "terrain.tif")
	check := func(file []byte, survey ...string) {
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		testenv.Lidar(t, "testdata/gdal_oracle.py", append([]string{path}, survey...)...)
	}
	check(written(t, nil, 0))
	for _, name := range []string{"lidar/test_semis_2023_0292_6833_LA93_IGN69.laz", "clouds/autzen_trim.las", "clouds/file_with_both_wkt_and_geotiff_vlrs.las"} {
		survey := testenv.Shared(t, "data/"+name)
		c, err := las.ReadFile(survey)
		if err != nil {
			t.Fatal(err)
		}
		check(written(t, c.Header, math.MaxUint32), survey)
		if c.Header.CRS.WKT != "" {
			c.Header.CRS.EPSG = 0
			check(written(t, c.Header, 0), survey)
		}
	}
}

// Go's reader takes the directory apart, and stops at the type of the pixels.
func TestTheDirectoryIsTIFF(t *testing.T) {
	if _, err := tiff.DecodeConfig(bytes.NewReader(written(t, nil, math.MaxUint32))); err == nil || err.Error() != "tiff: unsupported feature: sample format" {
		t.Errorf("got %v", err)
	}
}

func TestARowIsStoredAsDifferencesOfItsBytesBySignificance(t *testing.T) {
	c := compressor{zip: zlib.NewWriter(nil)}
	r, err := zlib.NewReader(bytes.NewReader(c.compress(slices.Repeat([]float32{math.Float32frombits(0x40302818)}, TileSide))))
	if err != nil {
		t.Fatal(err)
	}
	want := make([]byte, 4*TileSide)
	want[0], want[TileSide], want[2*TileSide], want[3*TileSide] = 0x40, 0xf0, 0xf8, 0xf0
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x and %v", got, err)
	}
}

func TestKeysOfASurvey(t *testing.T) {
	c, err := las.ReadFile(testenv.Shared(t, "data/lidar/test_semis_2021_0382_6565_LA93_IGN69_cropped.laz"))
	if err != nil {
		t.Fatal(err)
	}
	want := []formats.GeoKey{{ID: 1024, Code: 1}, {ID: 1025, Code: 1}, {ID: 3072, Code: 2154}, {ID: 3076, Code: 9001}}
	if got := keysOf(c.Header); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSizesAreChecked(t *testing.T) {
	for _, r := range []Raster{{Pixel: 1}, {Width: 1, Height: 1}, {Width: math.MaxInt32, Height: math.MaxInt32, Pixel: 1}} {
		if Write(io.Discard, r) == nil {
			t.Errorf("%+v: got no error", r)
		}
	}
}
