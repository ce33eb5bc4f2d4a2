package kilnbeam

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// What is shuffled in bulk, or in many small pieces, is laid out here and not by gob,
// which copies the data three times, and describes and compiles the types for each piece.

// joinFields keeps the first field at the start, where it is aligned for any number.
func joinFields(first []byte, others ...[]byte) []byte {
	var tail []byte
	for _, field := range others {
		tail = append(binary.AppendUvarint(tail, uint64(len(field))), field...)
	}
	return bytes.Join([][]byte{first, binary.LittleEndian.AppendUint64(tail, uint64(len(first)))}, nil)
}

var errBrokenPiece = errors.New("kiln: the runner delivered a broken piece")

// splitFields returns views of the fields. Like [decode], it fails the bundle by a panic.
func splitFields(data []byte) [][]byte {
	end := len(data) - 8
	if end < 0 || binary.LittleEndian.Uint64(data[end:]) > uint64(end) {
		panic(errBrokenPiece)
	}
	at := int(binary.LittleEndian.Uint64(data[end:]))
	fields := [][]byte{data[:at:at]}
	for at < end {
		size, n := binary.Uvarint(data[at:end])
		if at += n; n <= 0 || size > uint64(end-at) {
			panic(errBrokenPiece)
		}
		fields, at = append(fields, data[at:][:size:size]), at+int(size)
	}
	return fields
}

func toVarints[T int32 | int64](numbers ...T) []byte {
	data := make([]byte, 0, 4*len(numbers))
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

func fromVarints[T int32 | int64](data []byte) []T {
	numbers := make([]T, 0, len(data)/3)
	for len(data) > 0 {
		number, n := binary.Uvarint(data)
		if n <= 0 {
			panic(errBrokenPiece)
		}
		numbers, data = append(numbers, T(number)), data[n:]
	}
	return numbers
}
