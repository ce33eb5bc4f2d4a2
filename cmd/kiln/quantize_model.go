package main

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/text"
)

// isModel reports whether the input is a folder, or is missing and may be a name on the hub.
func (c *quantizeCommand) isModel() bool {
	info, err := os.Stat(c.Input)
	if err == nil {
		return info.IsDir()
	}
	return filepath.IsLocal(c.Input) && filepath.Dir(c.Input) != "." && !slices.Contains([]string{".safetensors", ".json"}, filepath.Ext(c.Input))
}

func (c *quantizeCommand) convertModel(e *environment) error {
	s, err := e.smallSession()
	if err != nil {
		return err
	}
	show, finish := e.downloads()
	var report quantizeReport
	err = text.WriteGGUF(e.ctx, s, c.Input, c.Output, text.GGUFOptions{
		Type: c.Type, Download: show,
		Stored: func(name string, t gguf.Tensor, before, after []float32) {
			line := quantizedTensor{Name: name, Shape: t.Shape, Type: t.Type.String(), Bytes: len(t.Data)}
			line.measure(before, after)
			report.Tensors = append(report.Tensors, line)
			report.InputBytes, report.OutputBytes = report.InputBytes+4*int64(len(before)), report.OutputBytes+int64(line.Bytes)
		},
	})
	finish()
	if err != nil {
		return err
	}
	return e.report(report, report.print)
}
