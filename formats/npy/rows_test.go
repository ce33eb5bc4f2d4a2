package npy

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/tensor"
)

func TestRowReader(t *testing.T) {
	var saved bytes.Buffer
	if err := Write(&saved, tensor.ArrayOf([]int32{1, 2, 3, 4, 5, 6}, 3, 2)); err != nil {
		t.Fatal(err)
	}
	open := func(file string) (*RowReader, error) { return NewRowReader(strings.NewReader(file), int64(len(file))) }
	file := saved.String()
	for file, shift := range map[string]int{file: 0, strings.Replace(file, "<i4", ">i4", 1): 24} {
		r, err := open(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range [][]int32{{1 << shift, 2 << shift, 3 << shift, 4 << shift}, {5 << shift, 6 << shift}, {}} {
			if a, err := r.Next(2); err != nil || !slices.Equal(tensor.Elements[int32](a), want) || a.Shape[0] != len(want)/2 {
				t.Errorf("got %v, %v, want %v", a, err, want)
			}
		}
	}
	for want, file := range map[string]string{
		"holds 23 of the 24 bytes": file[:len(file)-1], "trailing": file + "x", "empty": "", "Fortran": strings.Replace(file, "False", "True ", 1),
	} {
		if _, err := open(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRowReaderSkips(t *testing.T) {
	values := make([]int32, 5000)
	for i := range values {
		values[i] = int32(i)
	}
	var saved bytes.Buffer
	if err := Write(&saved, tensor.ArrayOf(values)); err != nil {
		t.Fatal(err)
	}
	for _, source := range []io.Reader{bytes.NewReader(saved.Bytes()), bytes.NewBuffer(saved.Bytes())} {
		r, err := NewRowReader(source, int64(saved.Len()))
		if err == nil {
			err = errors.Join(r.Skip(3), r.Skip(4995))
		}
		if err != nil {
			t.Fatal(err)
		}
		if a, err := r.Next(9); err != nil || !slices.Equal(tensor.Elements[int32](a), values[4998:]) {
			t.Errorf("%T: got %v, %v", source, a, err)
		}
	}
}

func TestRowReaderWidens(t *testing.T) {
	var saved bytes.Buffer
	if err := Write(&saved, tensor.ArrayOf([]uint8{1, 0, 2, 0, 0xfe, 0xff})); err != nil {
		t.Fatal(err)
	}
	for descr, want := range map[string]int64{"<i2": -2, "<u2": 65534, ">i2": -257} {
		file := strings.NewReplacer("|u1", descr, "(6,)", "(3,)").Replace(saved.String())
		r, err := NewRowReader(strings.NewReader(file), int64(len(file)))
		if err == nil {
			err = r.Skip(2)
		}
		if err != nil {
			t.Fatal(err)
		}
		if a, err := r.Next(9); err != nil || a.Len() != 1 || array.IntegerAt(a, 0) != want {
			t.Errorf("%s: got %v, %v", descr, a, err)
		}
	}
}
