package parquetfile

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/kiln/kiln/internal/half"
)

// Converter reads the values of a Parquet type. Booleans, dates and times are text, as they are in CSV.
type Converter struct {
	Number func(parquet.Value) float64 // nil unless they are numbers
	Text   func(parquet.Value) string  // nil for a number that float64 holds
	Narrow bool                        // whether float32 holds every number
	Plain  bool                        // whether the stored values are the numbers
}

func converterOf(t parquet.Type) Converter {
	var logical format.LogicalTypeValue
	if t.LogicalType() != nil {
		logical = t.LogicalType().Value
	}
	switch l := logical.(type) {
	case *format.DecimalType:
		return Converter{Number: func(v parquet.Value) float64 { return unscaled(v) / math.Pow10(int(l.Scale)) }}
	case *format.Float16Type:
		return Converter{Narrow: true, Number: func(v parquet.Value) float64 { return float64(half.FromF16(binary.LittleEndian.Uint16(v.ByteArray()))) }}
	case *format.DateType:
		return timeText(time.DateOnly, func(v parquet.Value) time.Time { return time.Unix(int64(v.Int32())*24*60*60, 0) })
	case *format.TimestampType:
		return timeText(dateAndTime, func(v parquet.Value) time.Time { return sinceEpoch(v.Int64(), l.Unit) })
	case *format.TimeType:
		return timeText(time.TimeOnly+".999999999", func(v parquet.Value) time.Time { return sinceEpoch(signed(v), l.Unit) })
	case *format.IntType:
		if !l.IsSigned {
			return Converter{Number: func(v parquet.Value) float64 { return float64(unsigned(v)) }, Text: func(v parquet.Value) string { return strconv.FormatUint(unsigned(v), 10) }}
		}
	}
	switch t.Kind() {
	case parquet.Int32, parquet.Int64:
		return Converter{Plain: true, Number: func(v parquet.Value) float64 { return float64(signed(v)) }, Text: func(v parquet.Value) string { return strconv.FormatInt(signed(v), 10) }}
	case parquet.Float:
		return Converter{Plain: true, Narrow: true, Number: func(v parquet.Value) float64 { return float64(v.Float()) }}
	case parquet.Double:
		return Converter{Plain: true, Number: parquet.Value.Double}
	case parquet.Boolean:
		return Converter{Text: parquet.Value.String}
	case parquet.Int96:
		return timeText(dateAndTime, sparkTime)
	}
	return Converter{Text: bytesText}
}

const dateAndTime = time.DateTime + ".999999999"

func timeText(layout string, of func(parquet.Value) time.Time) Converter {
	return Converter{Text: func(v parquet.Value) string { return of(v).UTC().Format(layout) }}
}

func sinceEpoch(ticks int64, unit format.TimeUnit) time.Time {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.UnixMilli(ticks)
	case *format.MicroSeconds:
		return time.UnixMicro(ticks)
	}
	return time.Unix(0, ticks)
}

// sparkTime reads the nanoseconds in a day, and then its Julian number.
func sparkTime(v parquet.Value) time.Time {
	const epochDay = 2440588
	words := v.Int96()
	return time.Unix((int64(words[2])-epochDay)*24*60*60, int64(words[1])<<32|int64(words[0]))
}

func bytesText(v parquet.Value) string {
	if utf8.Valid(v.ByteArray()) {
		return string(v.ByteArray())
	}
	const most = 32 // enough for a UUID or a digest
	return hex.EncodeToString(v.ByteArray()[:min(len(v.ByteArray()), most)])
}

func signed(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func unsigned(v parquet.Value) uint64 {
	if v.Kind() == parquet.Int32 {
		return uint64(v.Uint32())
	}
	return v.Uint64()
}

// unscaled returns a decimal's digits, which as bytes are big-endian and in two's complement.
func unscaled(v parquet.Value) float64 {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		return float64(signed(v))
	}
	bytes := v.ByteArray()
	n := new(big.Int).SetBytes(bytes)
	if len(bytes) > 0 && bytes[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	digits, _ := n.Float64()
	return digits
}
