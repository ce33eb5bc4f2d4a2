// Package formats holds what the file readers in its subdirectories share.
package formats

// Cloud is the points of a file, whatever its format, in the file's order.
type Cloud struct {
	// XYZ holds three coordinates for each point. Those that are not finite,
	// such as the gaps in a depth image, are kept.
	XYZ []float64
	// Color holds red, green and blue for each point, or is nil if the file
	// has no colours.
	Color []uint8
	// Fields holds everything else that the file records for each point.
	Fields []Field
}

// Len returns the number of points.
func (c *Cloud) Len() int { return len(c.XYZ) / 3 }

// Field is one property of the points, such as an intensity or a label.
type Field struct {
	// Name is the file's name for the property, in lower case.
	Name string
	// Count is the number of values for each point.
	Count int
	// Values holds Count values for each point. Integers beyond 2^53 are rounded.
	Values []float64
}
