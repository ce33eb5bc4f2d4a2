package main

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

// reportSerial profiles a call, and reports the share of its work that only the
// calling thread can do: what lies outside the tasks of a job with several workers.
func (b *bench) reportSerial(name string, call func() error) error {
	var recorded bytes.Buffer
	if err := errors.Join(call(), pprof.StartCPUProfile(&recorded)); err != nil {
		return err
	}
	_, err := inProcess(call)(turn{calls: 1, batches: 1, length: 2 * time.Second})
	pprof.StopCPUProfile()
	p, parseErr := profile.Parse(&recorded)
	if err := errors.Join(err, parseErr); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var serial, parallel int64
	for _, sample := range p.Sample {
		switch {
		case within(sample, "cpu.(*job).work"):
			parallel += sample.Value[0]
		case within(sample, "inProcess") && !within(sample, "cpu.(*job).finish"): // which waits for the others
			serial += sample.Value[0]
		}
	}
	return b.report.addFigure(name+", serial share", 100*float64(serial)/float64(max(1, serial+parallel)), "%")
}

func within(sample *profile.Sample, function string) bool {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if strings.Contains(line.Function.Name, function) {
				return true
			}
		}
	}
	return false
}
