package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// Type is a TensorProto.DataType.
type Type int

var dtypes = map[Type]array.DType{
	1: array.Float32, 2: array.Uint8, 3: array.Int8, 4: array.Uint16, 5: array.Int16, 6: array.Int32, 7: array.Int64,
	9: array.Bool, 10: array.Float16, 11: array.Float64, 12: array.Uint32, 13: array.Uint64, 16: array.BFloat16,
}

var otherTypes = map[Type]string{
	8: "string", 14: "complex64", 15: "complex128", 17: "float8e4m3fn", 18: "float8e4m3fnuz", 19: "float8e5m2",
	20: "float8e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2",
}

// nibbles is the types that are stored two to a byte, and what they are widened to.
var nibbles = map[Type]array.DType{21: array.Uint8, 22: array.Int8}

// DType returns kiln's type, or 0 if it has none.
func (t Type) DType() array.DType { return dtypes[t] }

func (t Type) String() string {
	if t.DType() != 0 {
		return t.DType().String()
	}
	if name, ok := otherTypes[t]; ok {
		return name
	}
	return fmt.Sprintf("type %d", int(t))
}

// Tensor is a TensorProto.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int

	message    field
	raw        field
	isExternal bool
	external   map[string]string
}

// ParseTensor reads a file that holds one tensor, as those of ONNX's tests do.
func ParseTensor(r io.ReaderAt, size int64) (*Tensor, error) {
	whole := wholeFile(r, size)
	t := whole.tensor()
	return t, whole.err
}

func (f field) tensor() *Tensor {
	t := &Tensor{message: f, Shape: []int{}}
	for number, f := range f.fields() {
		switch number {
		case 1:
			t.Shape = f.appendInts(t.Shape)
		case 2:
			t.Type = Type(f.int())
		case 8:
			t.Name = f.text()
		case 9:
			f.want(protowire.BytesType)
			t.raw = f
		case 13:
			if t.external == nil {
				t.external = map[string]string{}
			}
			f.addEntry(t.external)
		case 14:
			t.isExternal = f.int() == 1
		}
	}
	return t
}

// IsNarrow reports whether the elements have 4 bits, and so are read as 8-bit ones.
func (t *Tensor) IsNarrow() bool { return nibbles[t.Type] != 0 }

// Reader reads tensors' elements.
type Reader struct {
	// Path is the model's, beside which its external data lies, or "" if it is not from a file.
	Path string
	// Space, if set, gives the memory for so many bytes of a tensor, once the file is known to hold them.
	Space func(t *Tensor, size int) ([]byte, error)
}

// Read returns a tensor's elements. Unless they are narrow, they lie in the memory that Space gave.
func (r *Reader) Read(t *Tensor) (array.Array, error) {
	spec := array.Spec{DType: t.Type.DType() + nibbles[t.Type], Shape: t.Shape}
	if spec.DType == 0 {
		return array.Array{}, fmt.Errorf("got elements of %v, which kiln lacks: %w", t.Type, errors.ErrUnsupported)
	}
	size, err := spec.Bytes()
	if err != nil {
		return array.Array{}, Invalid("got the shape %v, want at most %d axes of possible lengths", t.Shape, array.MaxRank)
	}
	if t.IsNarrow() {
		size = ints.CeilDiv(size, 2)
	}
	var data []byte
	switch {
	case t.isExternal:
		data, err = r.readExternal(t, size)
	case t.raw.size > 0:
		data, err = r.readSpan(t, t.raw.r, t.raw.offset, t.raw.size, size)
	default:
		data, err = r.readNumbers(t, spec.DType.Size(), size)
	}
	if err != nil {
		return array.Array{}, err
	}
	switch {
	case t.IsNarrow():
		data = widen(data, spec)
	case spec.DType == array.Bool:
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return array.Array{Spec: spec, Data: data}, nil
}

func (r *Reader) space(t *Tensor, size int) ([]byte, error) {
	if r.Space == nil {
		return mem.Bytes(size), nil
	}
	return r.Space(t, size)
}

func (t *Tensor) wrongSize(got int64, want int) error {
	return Invalid("got %d bytes of elements, want %d for %v%v", got, want, t.Type, t.Shape)
}

func (r *Reader) readSpan(t *Tensor, from io.ReaderAt, offset, length int64, size int) ([]byte, error) {
	if length != int64(size) {
		return nil, t.wrongSize(length, size)
	}
	data, err := r.space(t, size)
	if err != nil {
		return nil, err
	}
	return data, readAt(from, data, offset)
}

// numberFields is float_data, int32_data, int64_data, double_data and uint64_data.
var numberFields = map[protowire.Number]protowire.Type{
	4: protowire.Fixed32Type, 5: protowire.VarintType, 7: protowire.VarintType, 10: protowire.Fixed64Type, 11: protowire.VarintType,
}

// readNumbers reads elements that are stored as repeated numbers, of which it keeps the low bytes.
func (r *Reader) readNumbers(t *Tensor, width, size int) ([]byte, error) {
	if int64(size/width) > t.message.size { // a number takes a byte at least
		return nil, Invalid("got %d bytes in all, which cannot hold %v%v", t.message.size, t.Type, t.Shape)
	}
	data, err := r.space(t, size)
	if err != nil {
		return nil, err
	}
	filled := 0
	for number, f := range t.message.fields() {
		kind, ok := numberFields[number]
		if !ok {
			continue
		}
		for v := range f.repeated(kind) {
			var bytes [8]byte
			binary.LittleEndian.PutUint64(bytes[:], v.bits)
			copy(data[min(filled, size):], bytes[:width])
			filled += width
		}
	}
	if filled != size {
		t.message.fail(t.wrongSize(int64(filled), size))
	}
	return data, t.message.err
}

func widen(packed []byte, spec array.Spec) []byte {
	data := slices.Grow([]byte{}, 2*len(packed))
	for _, b := range packed {
		if spec.DType == array.Int8 {
			data = append(data, byte(int8(b<<4)>>4), byte(int8(b)>>4))
		} else {
			data = append(data, b&15, b>>4)
		}
	}
	return data[:spec.Len()]
}
