package las

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/testing/testenv"
)

func geoKeys(pairs ...uint16) formats.Record {
	data := []byte{1, 0, 1, 0, 0, 0, byte(len(pairs) / 2), 0}
	for pair := range slices.Chunk(pairs, 2) {
		data = le.AppendUint16(append(le.AppendUint16(data, pair[0]), 0, 0, 1, 0), pair[1])
	}
	return formats.Record{User: projectionUser, ID: geoKeysID, Description: "keys", Data: data}
}

func wkt(text string) formats.Record {
	return formats.Record{User: projectionUser, ID: wktID, Data: append([]byte(text), 0)}
}

func TestWriteKeepsTheHeader(t *testing.T) {
	for name, c := range map[string]struct {
		header          formats.Header
		version, format byte
	}{
		"WKT":           {formats.Header{Unit: 1, Encoding: wktEncoding | 1, Records: []formats.Record{wkt(`PROJCS["a",UNIT["m",1]]`)}}, 4, 7},
		"GeoTIFF":       {formats.Header{Unit: 0.3048, Encoding: 8, Records: []formats.Record{geoKeys(3076, 9002)}}, 4, 3},
		"a time offset": {formats.Header{Encoding: wktEncoding | timeOffsetEncoding | 1, TimeOffset: 1400}, 5, 7},
		"a long record": {formats.Header{Encoding: wktEncoding, Records: []formats.Record{{User: specUser, ID: 3, Data: bytes.Repeat([]byte("a"), 70000)}}}, 4, 7},
	} {
		h, want := c.header, twoPoints()
		h.Scale, h.Offset, h.SourceID, h.ProjectID[15], h.System, h.Day, h.Year = [3]float64{0.25, 0.5, 2}, [3]float64{7, 8, 9}, 11, 12, "scanner", 200, 2020
		want.Header, want.XYZ, want.Labels[1] = &h, []float64{7.25, 9, 11, -3, 8.5, 9}, 31
		file := written(t, want)
		got, err := read(file)
		if err != nil {
			t.Fatal(name, err)
		}
		want.Header.CRS = got.Header.CRS // it follows from the records
		if !reflect.DeepEqual(got.Header, want.Header) || !slices.Equal(got.XYZ, want.XYZ) || !slices.Equal(got.Labels, want.Labels) || file[atVersion+1] != c.version || file[atFormat] != c.format {
			t.Errorf("%s: got version 1.%d, format %d, and the header %.300v", name, file[atVersion+1], file[atFormat], got.Header)
		}

		want.XYZ[0], want.Labels[1] = 7.1, 64 // off the grid, and beyond format 3
		if got, err = read(written(t, want)); err != nil || math.Abs(got.XYZ[0]-7.1) > 1e-8 || got.Labels[1] != 64 || !reflect.DeepEqual(got.Header.Records, h.Records) {
			t.Errorf("%s, changed: got %v and %v, with %v", name, got.XYZ, got.Labels, err)
		}
	}
}

func TestUnits(t *testing.T) {
	const geographic = `GEOGCS["WGS 84",DATUM["d",SPHEROID["s",6378137,298.257223563]],UNIT["degree",0.0174532925199433]]`
	for name, c := range map[string]struct {
		record formats.Record
		want   units
	}{
		"none":                    {wkt(`''`), units{}},
		"degrees":                 {wkt(geographic), units{geographic: true}},
		"degrees and metres":      {wkt(`COMPD_CS["c",` + geographic + `,VERT_CS["v",UNIT["metre",1]]]`), units{0, 1, true}},
		"metres and feet":         {wkt(`COMPD_CS["c",PROJCS["a ""]"" (b)",` + geographic + `,UNIT["metre",1]],VERT_CS["v",UNIT["foot",0.3048]]]`), units{1, 0.3048, false}},
		"a parameter's unit":      {wkt(`PROJCRS["a",BASEGEOGCRS["b"],CONVERSION["c",PARAMETER["d",0,LENGTHUNIT["metre",1]]],CS[Cartesian,2],AXIS["e",east,ORDER[1],LENGTHUNIT["foot",0.3048]]]`), units{horizontal: 0.3048}},
		"a bound system":          {wkt(`BOUNDCRS[SOURCECRS[PROJCRS["a",LENGTHUNIT["metre",1]]],TARGETCRS[GEOGCRS["b"]]]`), units{horizontal: 1}},
		"no length":               {wkt(`PROJCS["a",UNIT["m",-1]]]]`), units{}},
		"only a code":             {geoKeys(1024, 1, 3072, 32614), units{horizontal: 1}},
		"only codes, in feet":     {geoKeys(3072, 2992, 4096, 8228), units{0.3048, 0.3048, false}},
		"a unit against the code": {geoKeys(3072, 32104, 3076, 9002, 4099, 9001), units{0.3048, 1, false}},
		"a code of its own":       {geoKeys(3072, 32767), units{}},
		"keys for degrees":        {geoKeys(1024, 2, 2048, 4326), units{geographic: true}},
	} {
		h := formats.Header{Records: []formats.Record{c.record}}
		readSystem(&h)
		if got := (units{h.Unit, h.VerticalUnit, h.Geographic}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// test1_4.las gives its vertical unit, the US survey foot, the length 1.
func TestTheUnitsOfRealSurveys(t *testing.T) {
	for name, want := range map[string][2]float64{
		"autzen_trim.las": {metresInFoot, 0}, "warsaw_small.las": {0, 0}, "test1_4.las": {metresInSurveyFoot, metresInSurveyFoot},
		"file_with_both_wkt_and_geotiff_vlrs.las": {metresInSurveyFoot, metresInSurveyFoot},
	} {
		c, err := ReadFile(testenv.Shared(t, "data/clouds/"+name))
		if err != nil {
			t.Fatal(err)
		}
		if h := c.Header; math.Abs(h.Unit-want[0]) > 1e-14 || math.Abs(h.VerticalUnit-want[1]) > 1e-14 || h.Geographic {
			t.Errorf("%s: got %v and %v, want %v", name, h.Unit, h.VerticalUnit, want)
		}
	}
}

type units struct {
	horizontal, vertical float64
	geographic           bool
}

func TestTheSystemsCodeIsItsOwnAndNotAParts(t *testing.T) {
	for wkt, want := range map[string][2]int{
		`PROJCS["a",GEOGCS["b",AUTHORITY["EPSG","4171"]],UNIT["m",1,AUTHORITY["EPSG","9001"]]]`:                             {},
		`COMPD_CS["a",PROJCS["b",AUTHORITY["EPSG","2154"]],VERT_CS["c",AUTHORITY["EPSG","5720"]],AUTHORITY["EPSG","5698"]]`: {2154, 5720},
		`PROJCRS["a",BASEGEOGCRS["b",ID["EPSG",4171]],ID["EPSG",2154]]`:                                                     {2154, 0},
		`PROJCS["a",AUTHORITY["ESRI","102110"]]`:                                                                            {},
		`GEOGCS["a",AUTHORITY["EPSG","4326"]]`:                                                                              {4326, 0},
	} {
		if got := wktSystem(wkt); got.Name != "a" || [2]int{got.EPSG, got.VerticalEPSG} != want {
			t.Errorf("%s: got %+v, want the codes %v", wkt, got.CRS, want)
		}
	}
}
