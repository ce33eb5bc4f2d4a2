package umap

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
)

// GGUF has no unsigned types, so such arrays are stored as signed ones and listed under this key.
const unsignedKey = headerKey + ".unsigned"

var signedTypes = map[tensor.DType]tensor.DType{tensor.Uint8: tensor.Int8, tensor.Uint16: tensor.Int16, tensor.Uint32: tensor.Int32, tensor.Uint64: tensor.Int64}

// Format is a kind of file that holds a model.
type Format int

// The formats.
const (
	Safetensors Format = iota
	GGUF
)

// FormatOf returns [GGUF] for a path that ends in .gguf, and otherwise [Safetensors].
func FormatOf(path string) Format {
	if strings.EqualFold(filepath.Ext(path), ".gguf") {
		return GGUF
	}
	return Safetensors
}

func writeArrays(w io.Writer, format Format, arrays map[string]tensor.Array, header string) (err error) {
	if format == Safetensors {
		return safetensors.Write(w, arrays, map[string]string{headerKey: header})
	}
	if format != GGUF {
		return fmt.Errorf("got the format %d, want Safetensors or GGUF: %w", format, tensor.ErrArgument)
	}
	tensors, unsigned := map[string]gguf.Tensor{}, []string{}
	for name, a := range arrays {
		if signed, ok := signedTypes[a.DType]; ok {
			a.DType, unsigned = signed, append(unsigned, name)
		}
		tensors[name], err = gguf.FromArray(a)
		if err != nil {
			return err
		}
	}
	slices.Sort(unsigned)
	return gguf.Write(w, tensors, map[string]any{"general.architecture": "umap", headerKey: header, unsignedKey: unsigned})
}

// container is an open file of either format.
type container interface {
	io.Closer
	Names() []string
	Array(name string) (tensor.Array, error)
}

func openContainer(path string) (c container, header string, unsigned []string, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, "", nil, err
	}
	defer f.Close()
	var magic [4]byte
	_, _ = io.ReadFull(f, magic[:])
	if string(magic[:]) == "GGUF" { // a short file is reported below
		file, err := gguf.Open(path)
		if err != nil {
			return nil, "", nil, fmt.Errorf("%w: %w", ErrFormat, err)
		}
		header, _ = file.Metadata[headerKey].(string)
		unsigned, _ = file.Metadata[unsignedKey].([]string)
		return file, header, unsigned, nil
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, "", nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return file, file.Metadata[headerKey], nil, nil
}

// readArrays is the reverse of writeArrays.
func readArrays(path string) (map[string]tensor.Array, string, error) {
	file, header, unsigned, err := openContainer(path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if header == "" {
		return nil, "", fmt.Errorf("%s: %w: its metadata has no %s", path, ErrFormat, headerKey)
	}
	arrays := map[string]tensor.Array{}
	for _, name := range file.Names() {
		a, err := file.Array(name)
		if err != nil {
			return nil, "", fmt.Errorf("%w: %w", ErrFormat, err)
		}
		for from, to := range signedTypes {
			if a.DType == to && slices.Contains(unsigned, name) {
				a.DType = from
			}
		}
		arrays[name] = a
	}
	return arrays, header, nil
}
