package las

import (
	"cmp"
	_ "embed" // for the table of units
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/scalar"
)

// The records of the coordinate system.
const (
	projectionUser                   = "LASF_Projection"
	wktID, geoKeysID, geoDoublesID   = 2112, 34735, 34736
	geoTextID                        = 34737
	wktEncoding                      = 1 << 4 // the bit that says that the WKT, and not the GeoTIFF keys, is the one that counts
	metresInFoot, metresInSurveyFoot = 0.3048, 1200.0 / 3937
)

// system is what one description of a coordinate system says; 0 where it does not.
type system struct {
	formats.CRS
	horizontal, vertical float64
	geographic           bool
}

// readSystem fills in the coordinate system and its units from the description that the header prefers, or failing that the other.
func readSystem(h *formats.Header) {
	first := geoTIFFSystem(readGeoKeys(h))
	second := wktSystem(text(recordData(h, projectionUser, wktID)))
	if h.Encoding&wktEncoding != 0 {
		first, second = second, first
	}
	if first.horizontal == 0 && !first.geographic {
		first.horizontal, first.geographic = second.horizontal, second.geographic
		if second.horizontal != 0 || second.geographic || first.WKT == "" && first.Keys == nil {
			first.CRS = second.CRS
		}
	}
	h.Unit, h.VerticalUnit, h.Geographic, h.CRS = first.horizontal, cmp.Or(first.vertical, second.vertical), first.geographic, first.CRS
}

// length returns metres, or 0 if no unit is that long.
func length(metres float64) float64 {
	if metres >= 1e-9 && metres <= 1e9 {
		return metres
	}
	return 0
}

// readGeoKeys returns the keys that have a value.
func readGeoKeys(h *formats.Header) (keys []formats.GeoKey) {
	const entrySize, mostKeys = 8, 256
	directory, doubles, texts := recordData(h, projectionUser, geoKeysID), recordData(h, projectionUser, geoDoublesID), recordData(h, projectionUser, geoTextID)
	for entry := range slices.Chunk(directory[min(len(directory), entrySize):], entrySize) {
		if len(entry) < entrySize || len(keys) == mostKeys {
			break
		}
		key, count, value := formats.GeoKey{ID: le.Uint16(entry)}, int(le.Uint16(entry[4:])), int(le.Uint16(entry[6:]))
		switch place := le.Uint16(entry[2:]); {
		case place == 0 && key.ID != 0:
			key.Code = uint16(value)
		case place == geoDoublesID && 8*(value+count) <= len(doubles):
			for i := range count {
				key.Numbers = append(key.Numbers, scalar.Float64.Get(doubles[8*(value+i):]))
			}
		case place == geoTextID && value < len(texts):
			key.Text = strings.TrimRight(text(texts[value:min(value+count, len(texts))]), "|")
		}
		if key.Code != 0 || key.Numbers != nil || key.Text != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// geoTIFFSystem prefers a key for a unit to the unit of an EPSG system: surveys in feet often name their system in metres.
func geoTIFFSystem(list []formats.GeoKey) system {
	const (
		modelKey, geographicModel          = 1024, 2
		citationKey, systemCitationKey     = 1026, 3073
		geographicKey, userDefined         = 2048, 32767
		systemKey, unitKey, unitSizeKey    = 3072, 3076, 3077
		verticalSystemKey, verticalUnitKey = 4096, 4099
	)
	keys, names, unitSize := map[uint16]int{}, map[uint16]string{}, 0.0
	for _, key := range list {
		keys[key.ID], names[key.ID] = int(key.Code)%userDefined, key.Text
		if key.ID == unitSizeKey && key.Numbers != nil {
			unitSize = length(key.Numbers[0])
		}
	}
	u := system{vertical: cmp.Or(epsgUnit("unit", keys[verticalUnitKey]), epsgUnit("system", keys[verticalSystemKey]))}
	name, _, _ := strings.Cut(cmp.Or(names[citationKey], names[systemCitationKey]), "|")
	u.CRS = formats.CRS{Name: name, EPSG: keys[systemKey], VerticalEPSG: keys[verticalSystemKey], Keys: list}
	if keys[modelKey] == geographicModel {
		u.geographic, u.EPSG = true, keys[geographicKey]
	} else {
		u.horizontal = cmp.Or(epsgUnit("unit", keys[unitKey]), unitSize, epsgUnit("system", keys[systemKey]))
	}
	return u
}

// epsgUnits has lines of a kind of code, a length in metres, and the codes that have it.
// testdata/epsg_units.py writes it.
//
//go:embed epsg_units.txt
var epsgUnits string

// epsgUnit returns the metres in a unit, or in that of a projected or vertical system; 0 for an unknown code.
func epsgUnit(kind string, code int) float64 {
	for line := range strings.Lines(epsgUnits) {
		words := strings.Fields(line)
		if code == 0 || words[0] != kind {
			continue
		}
		for _, run := range words[2:] {
			first, last, _ := strings.Cut(run, "-")
			low, _ := strconv.Atoi(first)
			high, _ := strconv.Atoi(cmp.Or(last, first))
			if low <= code && code <= high {
				metres, _ := strconv.ParseFloat(words[1], 64)
				return metres
			}
		}
	}
	return 0
}

// wktToken is a keyword with its bracket and perhaps a name and a number, a closing bracket, or other quoted text.
var wktToken = regexp.MustCompile(`(\w+)\s*[\[(]\s*(?:"((?:[^"]|"")*)"\s*(?:,\s*([-+.\deE]+|"\d+"))?)?|[\])]|"[^"]*"`)

// wktSystem reads well-known text of version 1 or 2. A system's unit is its own child, or its axes'.
func wktSystem(wkt string) (u system) {
	var open []string // the keywords whose brackets are not closed yet
	for _, token := range wktToken.FindAllStringSubmatch(wkt, -1) {
		keyword := strings.ToUpper(token[1])
		if keyword == "" {
			if token[0][0] != '"' && len(open) > 0 {
				open = open[:len(open)-1]
			}
			continue
		}
		u.WKT, u.Name = wkt, cmp.Or(u.Name, token[2])
		switch keyword {
		case "AUTHORITY", "ID":
			u.noteCode(open, token[2], token[3])
		case "TARGETCRS": // the rest is a transformation to another system
			return u
		case "GEOGCS", "GEOGCRS", "GEOGRAPHICCRS":
			u.geographic = u.geographic || len(open) == 0 || !strings.HasPrefix(open[len(open)-1], "PROJ")
		case "UNIT", "LENGTHUNIT":
			switch parent(open) {
			case "PROJCS", "PROJCRS", "PROJECTEDCRS", "LOCAL_CS", "ENGCRS", "ENGINEERINGCRS":
				u.horizontal = cmp.Or(u.horizontal, wktLength(token[2], token[3]))
			case "VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS":
				u.vertical = cmp.Or(u.vertical, wktLength(token[2], token[3]))
			}
		}
		open = append(open, keyword)
	}
	return u
}

// noteCode takes an authority's code, if it is EPSG's for a system.
func (u *system) noteCode(open []string, authority, number string) {
	code, _ := strconv.Atoi(strings.Trim(number, `"`)) // 0 if there is none
	if len(open) == 0 || !strings.EqualFold(authority, "EPSG") {
		return
	}
	switch kind := open[len(open)-1]; {
	case kind == "PROJCS", kind == "PROJCRS", kind == "PROJECTEDCRS", u.geographic && strings.HasPrefix(kind, "GEOG"):
		u.EPSG = code
	case kind == "VERT_CS", kind == "VERTCS", kind == "VERTCRS", kind == "VERTICALCRS":
		u.VerticalEPSG = code
	}
}

// parent returns the innermost keyword that is not an axis.
func parent(open []string) string {
	for _, keyword := range slices.Backward(open[max(0, len(open)-2):]) {
		if keyword != "AXIS" {
			return keyword
		}
	}
	return ""
}

// wktLength goes by the name where a writer has given a foot the length 1.
func wktLength(name, number string) float64 {
	metres, _ := strconv.ParseFloat(number, 64) // 0 if there is none
	name = strings.ToLower(name)
	switch isFoot := strings.Contains(name, "foot") || strings.Contains(name, "feet"); {
	case metres != 1 || !isFoot:
		return length(metres)
	case strings.Contains(name, "us"):
		return metresInSurveyFoot
	}
	return metresInFoot
}
