package viewer

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/table"
)

// numbersOf reads some texts as the table's reader would a column, with NaN for a missing or infinite value. It
// returns nil if one is no number. decimal is the mark, or 0 to infer it. Where either could be meant, it is a comma.
func numbersOf(texts []string, decimal rune) []float64 {
	var column strings.Builder
	column.WriteString("x\tvalue\n")
	for _, text := range texts {
		if v, err := strconv.ParseFloat(text, 64); err == nil && math.IsInf(v, 0) {
			text = ""
		}
		column.WriteString("0\t\"" + strings.ReplaceAll(text, `"`, `""`) + "\"\n")
	}
	t, err := table.Read(strings.NewReader(column.String()), table.Options{Header: table.HasHeader, Decimal: decimal, Numbers: []string{"value"}})
	if errors.Is(err, table.ErrAmbiguous) && decimal == 0 {
		return numbersOf(texts, ',')
	}
	if err != nil || t.Rows != len(texts) {
		return nil
	}
	return t.Float64s()
}
