package formats

// Header is what a LAS file says of its points as a whole. The parts of one file
// share it, so do not change it in place.
type Header struct {
	// Unit is the length in metres of a unit of x and y, or 0 if the file does not say.
	// VerticalUnit is that of z, or 0 if the file gives z none of its own.
	Unit, VerticalUnit float64
	// Geographic reports that x and y are declared to be longitude and latitude.
	Geographic bool
	// CRS is the coordinate system that Records declare. Writing goes by Records alone.
	CRS CRS

	// Scale and Offset are the grid that the coordinates lie on.
	Scale, Offset [3]float64
	// Encoding is LAS's global encoding, whose bits say what GPS times count from,
	// and whether return numbers are synthetic. TimeOffset goes with it from LAS 1.5 on.
	Encoding, TimeOffset uint16

	SourceID  uint16
	ProjectID [16]byte
	System    string // the scanner, or the operation that made the file
	Day, Year uint16 // of the file's creation

	// Records holds the coordinate system and the other variable-length records,
	// but for those that describe how the points were laid out in the file.
	Records []Record
}

// Record is a variable-length record of a LAS file.
type Record struct {
	User        string
	ID          uint16
	Description string
	Data        []byte
}

// CRS is a coordinate reference system. Its zero value stands for none.
type CRS struct {
	Name string
	// EPSG and VerticalEPSG are the codes of the systems of x and y, and of z, or 0 if the file gives none.
	EPSG, VerticalEPSG int
	// One of these is the whole description: well-known text, or GeoTIFF's keys.
	WKT  string
	Keys []GeoKey
}

// GeoKey is a GeoTIFF key, whose value is Numbers if it has any, else Text if it has any, and else Code.
type GeoKey struct {
	ID, Code uint16
	Numbers  []float64
	Text     string
}
