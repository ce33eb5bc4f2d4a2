package npy

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/kiln/kiln/tensor"
)

// typeCodes holds NumPy's kind and size for each type that it shares with kiln.
var typeCodes = map[tensor.DType]string{
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8",
	tensor.Int8: "i1", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint32: "u4", tensor.Uint64: "u8",
	tensor.Bool: "b1",
}

const supported = "float16, float32, float64, int8, int32, int64, uint8, uint32, uint64 or bool"

// byteOrders returns NumPy's marks for this machine's byte order and the other.
func byteOrders() (native, foreign string) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return "<", ">"
	}
	return ">", "<"
}

// parseDescr returns the type that a string such as "<f4" stands for, and
// whether its bytes are in the opposite order to this machine's.
func parseDescr(descr string) (dtype tensor.DType, swapped bool, err error) {
	code := descr
	if code != "" && strings.ContainsAny(code[:1], "<>|=") {
		code = code[1:]
	}
	for dtype, known := range typeCodes {
		if code == known {
			_, foreign := byteOrders()
			return dtype, strings.HasPrefix(descr, foreign), nil
		}
	}
	return 0, false, fmt.Errorf("got %s (%.40q), want %s; convert it with astype: %w",
		typeName(code), descr, supported, tensor.ErrDType)
}

// typeName returns what a NumPy user calls the type with this code.
func typeName(code string) string {
	numbers := map[string]string{"i": "int", "u": "uint", "f": "float", "c": "complex"}
	others := map[string]string{"O": "object", "S": "bytes", "U": "str", "V": "void", "M": "datetime64", "m": "timedelta64"}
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

func formatDescr(dtype tensor.DType) (string, error) {
	code, ok := typeCodes[dtype]
	if !ok {
		return "", fmt.Errorf("NumPy has no %v; cast the array to float32 first: %w", dtype, tensor.ErrDType)
	}
	if dtype.Size() == 1 {
		return "|" + code, nil
	}
	native, _ := byteOrders()
	return native + code, nil
}
