package main

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"

	"github.com/kiln/kiln/internal/gpu"
)

// profile adds to a job's line where one call's time goes on the GPU. If the GPU is
// idle for much of a call, it also writes Go's profile of the host into the report's folder.
func (t *trial) profile(k *kilnSide, l line) (err error) {
	const longestTimeline, profiledSeconds = 1000, 0.5
	commands := gpu.Trace(func() { _, err = k.take(1) })
	var kernels []line
	var timeline [][]any
	busy := 0.0
	for _, c := range commands {
		name := cmp.Or(c.Kernel, "copy")
		at := slices.IndexFunc(kernels, func(l line) bool { return l["kernel"] == name })
		if at < 0 {
			at, kernels = len(kernels), append(kernels, line{"kernel": name})
		}
		kernels[at]["commands"], kernels[at]["seconds"] = kernels[at].number("commands")+1, kernels[at].number("seconds")+c.Elapsed.Seconds()
		timeline = append(timeline, []any{name, c.Queued.Sub(commands[0].Queued).Microseconds(), c.Elapsed.Microseconds()})
		busy += c.Elapsed.Seconds()
	}
	slices.SortStableFunc(kernels, func(a, b line) int { return cmp.Compare(b.number("seconds"), a.number("seconds")) })
	l["kernels"], l["timeline"] = kernels, timeline[:min(len(timeline), longestTimeline)]

	// A kernel that is timed alone seems about this much longer.
	busy -= 4e-6 * float64(len(commands))
	if err != nil || t.out == "" || t.size == forRehearsal || busy > 0.85*l.number("kiln_s") {
		return err
	}
	file, err := os.Create(filepath.Join(t.out, string(t.backend)+"-"+t.name+".pprof"))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		_, err = k.take(int(math.Ceil(profiledSeconds / l.number("kiln_s"))))
		pprof.StopCPUProfile()
	}
	return cmp.Or(err, file.Close())
}
