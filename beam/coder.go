package kilnbeam

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
)

// register makes DoFns known to workers.
func register(fns ...any) {
	for _, fn := range fns {
		if t := reflect.TypeOf(fn); t.Kind() == reflect.Func {
			beam.RegisterFunction(fn)
		} else {
			beam.RegisterType(t)
		}
	}
}

// Every type of element has a coder that runners cannot see into. With Beam's default, a schema, Flink's
// runner misreads blocks, and may drop some with no error. Schemas also reflect on each number of a slice.
func init() {
	for _, element := range []any{
		File{}, Written{}, Problems{}, Block{}, Labels{}, Sum{}, Recall{},
		parcel{}, task{}, header{}, blockSum{}, probeList{},
	} {
		beam.RegisterCoder(reflect.TypeOf(element), encodeElement, decodeElement)
	}
	beam.RegisterCoder(reflect.TypeFor[piece](), encodePiece, decodePiece)
}

func encodePiece(p piece) []byte { return joinFields(p.Data, []byte(p.ID), []byte(p.Key)) }

func decodePiece(data []byte) piece {
	fields := splitFields(data)
	return piece{string(fields[1]), string(fields[2]), fields[0]}
}

func encodeElement(element beam.T) []byte { return encode(element) }

func decodeElement(t reflect.Type, data []byte) (beam.T, error) {
	element := reflect.New(t)
	err := gob.NewDecoder(bytes.NewReader(data)).DecodeValue(element)
	return element.Elem().Interface(), err
}

func encode(value any) []byte {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		panic(err)
	}
	return data.Bytes()
}

// decode undoes [encode]. Like Beam's own iterators, it fails the bundle by a panic if the runner's data is broken.
func decode[T any](data []byte) T {
	value, err := decodeElement(reflect.TypeFor[T](), data)
	if err != nil {
		panic(fmt.Errorf("kiln: reading a shuffled %T: %w", value, err))
	}
	typed, _ := value.(T)
	return typed
}
