package npy

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/fault"
)

// typeCodes holds NumPy's kind and size for each type that it shares with kiln.
var typeCodes = map[array.DType]string{
	array.Float16: "f2", array.Float32: "f4", array.Float64: "f8",
	array.Int8: "i1", array.Int16: "i2", array.Int32: "i4", array.Int64: "i8",
	array.Uint8: "u1", array.Uint16: "u2", array.Uint32: "u4", array.Uint64: "u8",
	array.Bool: "b1",
}

const supported = "floats, integers or bool"

// byteOrders returns NumPy's marks for this machine's byte order and the other.
func byteOrders() (native, foreign string) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return "<", ">"
	}
	return ">", "<"
}

// element is how a file stores each element.
type element struct {
	swapped    bool // its bytes are in the opposite order to the machine's
	characters int  // in a string, which is read as so many uint8 or uint32; 0 for a number
}

// parseDescr returns the type that a string such as "<f4" is read as.
func parseDescr(descr string) (array.DType, element, error) {
	code := descr
	if code != "" && strings.ContainsAny(code[:1], "<>|=") {
		code = code[1:]
	}
	_, foreign := byteOrders()
	e := element{swapped: strings.HasPrefix(descr, foreign)}
	for dtype, known := range typeCodes {
		if code == known {
			return dtype, e, nil
		}
	}
	kind := code[:min(len(code), 1)]
	size, err := strconv.ParseUint(code[len(kind):], 10, 24)
	switch {
	case (kind == "S" || kind == "U") && err == nil && size > 0:
		e.characters = int(size)
		return map[string]array.DType{"S": array.Uint8, "U": array.Uint32}[kind], e, nil
	case kind == "O":
		return 0, e, fmt.Errorf("got an object array, which is a pickle; save its astype(str) or astype(float): %w", fault.ErrDType)
	}
	return 0, e, fmt.Errorf("got %s (%.40q), want %s; convert it with astype: %w",
		typeName(code), descr, supported, fault.ErrDType)
}

var errText = fmt.Errorf("got an array of str or bytes, want %s: %w", supported, fault.ErrDType)

// typeName returns what a NumPy user calls the type with this code.
func typeName(code string) string {
	numbers := map[string]string{"i": "int", "u": "uint", "f": "float", "c": "complex"}
	others := map[string]string{"S": "bytes", "U": "str", "V": "void", "M": "datetime64", "m": "timedelta64"}
	kind := code[:min(len(code), 1)]
	if name, ok := others[kind]; ok {
		return name
	}
	if name, ok := numbers[kind]; ok {
		if size, err := strconv.ParseUint(code[1:], 10, 8); err == nil {
			return fmt.Sprint(name, 8*size)
		}
	}
	return "an unknown type"
}

func formatDescr(dtype array.DType) (string, error) {
	code, ok := typeCodes[dtype]
	if !ok {
		return "", fmt.Errorf("NumPy has no %v; cast the array to float32 first: %w", dtype, fault.ErrDType)
	}
	if dtype.Size() == 1 {
		return "|" + code, nil
	}
	native, _ := byteOrders()
	return native + code, nil
}
