//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/blsfile"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

var shardsFlag = flag.Int("shards", 0, "the shards of a benchmark's input, in place of a minute's")

// workload is a job on generated shards.
type workload struct {
	name            string
	shards, records int // for up to a minute on two cores, and in each shard
	// generate writes the shards, and returns the command line less their paths.
	generate func(paths []string, records int) []string
	// direct does the job with the library alone, and returns its sum if it has one.
	direct func(paths, args []string, out string) string
}

const benchColumns = 128

var workloads = []workload{
	{"segment", 9, 500_000, generateSurvey(nil), segmentDirectly},
	{"embed", 75, 1 << 15, generateRows("embed"), embedDirectly},
	{"knn", 8, 1 << 15, generateRows("knn", "-k=15"), knnDirectly},
	{"msm", 40, 1 << 17, generateTerms, msmDirectly},
	{"bls", 40, 1 << 13, generateSignatures, blsDirectly},
}

// In these a tenth of the input is already several tiles or blocks. The network and
// the sample are small, so that they hide no growth.
var memoryWorkloads = []workload{
	{"segment", 20, 250_000, generateSurvey([]int{8, 8}, "--tile-points=200000"), nil},
	{"embed", 20, 1 << 16, generateRows("embed", "--sample=10000", "--epochs=60"), nil},
	{"knn", 20, 1 << 13, generateRows("knn", "-k=15", "--block-rows=4096"), nil},
	{"msm", 20, 1 << 17, generateTerms, nil},
	{"bls", 20, 1 << 14, generateSignatures, nil},
}

func (w workload) inputs(b *testing.B) (paths, args []string) {
	b.Helper()
	needRunner(b)
	dir, n := b.TempDir(), w.shards
	if *shardsFlag > 0 {
		n = *shardsFlag
	}
	for i := range n {
		paths = append(paths, shardPath(dir, i, ".in"))
	}
	return paths, w.generate(paths, w.records)
}

// throughBeam also returns the most memory that the worker had resident, in MiB.
func throughBeam(b *testing.B, args, paths []string) (*launched, float64) {
	b.Helper()
	l := launch(b, filepath.Join(b.TempDir(), "out"), append(args[:len(args):len(args)], paths...)...)
	stop, peak := make(chan struct{}), make(chan float64, 1)
	defer close(stop)
	go func() {
		most, highWater := 0, regexp.MustCompile(`VmHWM:\s*(\d+)`)
		for {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", l.worker()))
			if match := highWater.FindSubmatch(status); match != nil {
				most = must(strconv.Atoi(string(match[1])))
			}
			select {
			case <-stop:
				peak <- float64(most) / 1024
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	l.wait(b, 0)
	stop <- struct{}{}
	return l, <-peak
}

// BenchmarkOverhead runs each job directly and through Beam, from files to files, and compares the results.
func BenchmarkOverhead(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			paths, args := w.inputs(b)
			for b.Loop() {
				out, start := b.TempDir(), time.Now()
				sum := w.direct(paths, args, out)
				direct := time.Since(start).Seconds()
				debug.FreeOSMemory()
				start = time.Now()
				l, peak := throughBeam(b, args, paths)
				beam, records := time.Since(start).Seconds(), float64(len(paths)*w.records)
				got := contents(l.dir)
				for name, want := range contents(out) {
					if got[name] != want {
						b.Errorf("%s differs", name)
					}
				}
				if l.Sum != sum || l.Entries != nil && *l.Entries != int64(records) {
					b.Errorf("got %s, want the sum %q of %v records", &l.stdout, sum, records)
				}
				for unit, value := range map[string]float64{
					"records": records, "direct-s": direct, "beam-s": beam, "ratio": beam / direct, "worker-MiB": peak, "shuffled-B/record": float64(l.ShuffleBytes) / records,
				} {
					b.ReportMetric(value, unit)
				}
			}
		})
	}
}

// BenchmarkMemory reports the worker's peak on a tenth of the shards, and on all.
func BenchmarkMemory(b *testing.B) {
	for _, w := range memoryWorkloads {
		b.Run(w.name, func(b *testing.B) {
			paths, args := w.inputs(b)
			for b.Loop() {
				_, tenth := throughBeam(b, args, paths[:max(1, len(paths)/10)])
				_, whole := throughBeam(b, args, paths)
				b.ReportMetric(tenth, "tenth-MiB")
				b.ReportMetric(whole, "whole-MiB")
			}
		})
	}
}

// generateSurvey lays squares of 2 points a column in rows of 5. Nil widths are the default network's.
func generateSurvey(widths []int, flags ...string) func([]string, int) []string {
	return func(paths []string, points int) []string {
		side := math.Sqrt(float64(points) / 2)
		for i, path := range paths {
			putCloud(path, terrain(uint64(i), points, float64(i%5)*side, float64(i/5)*side, side, side))
		}
		model := filepath.Join(filepath.Dir(paths[0]), "model.safetensors")
		putModel(model, widths...)
		return append([]string{"segment", model}, flags...)
	}
}

func outputOf(out, path, ending string) string {
	return filepath.Join(out, filepath.Base(path[:len(path)-len(".in")])+ending)
}

func segmentDirectly(paths, args []string, out string) string {
	labels, _ := segmentAlone(must(segment.Load(cpu(), args[1])), paths...)
	relabelled(labels, paths, func(path string, data []byte) {
		check(atomicfile.Write(outputOf(out, path, ".las"), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}))
	})
	return ""
}

func generateRows(args ...string) func([]string, int) []string {
	return func(paths []string, rows int) []string {
		for i, path := range paths {
			check(npy.WriteFile(path, tensor.ArrayOf(embeddings(uint64(i), rows, benchColumns), rows, benchColumns)))
		}
		return args
	}
}

func readAll(paths []string) (values []float32, rowsEach int) {
	for _, path := range paths {
		a := must(npy.ReadFile(path))
		if values == nil {
			values = make([]float32, 0, len(paths)*a.Len())
		}
		values, rowsEach = append(values, tensor.Elements[float32](a)...), a.Shape[0]
	}
	return values, rowsEach
}

func writeAll[T tensor.Element](paths []string, out, ending string, values []T, rows int) {
	size := len(values) / len(paths)
	for i, path := range paths {
		check(npy.WriteFile(outputOf(out, path, ending), tensor.ArrayOf(values[i*size:][:size], rows, size/rows)))
	}
}

func embedDirectly(paths, _ []string, out string) string {
	values, rows := readAll(paths)
	writeAll(paths, out, ".npy", embedAlone(values, values, benchColumns, kilnbeam.FitOptions{}), rows)
	return ""
}

func knnDirectly(paths, _ []string, out string) string {
	values, rows := readAll(paths)
	graph := graphAlone(values, benchColumns, 15, knn.Euclidean)
	indices := make([]int64, len(graph.Indices))
	for i, row := range graph.Indices {
		indices[i] = int64(row)
	}
	writeAll(paths, out, ".indices.npy", indices, rows)
	writeAll(paths, out, ".distances.npy", graph.Distances, rows)
	return ""
}

// generateTerms repeats one shard, as generateSignatures does. Neither side gains by that.
func generateTerms(paths []string, n int) []string {
	rows, _, _ := terms(1, n)
	for _, path := range paths {
		check(npy.WriteFile(path, tensor.ArrayOf(rows, n, termSize)))
	}
	return []string{"msm"}
}

func msmDirectly(paths, _ []string, _ string) string {
	g := crypto.New(cpu()).BLS12381G1()
	var sum bls12381.G1Affine
	for _, path := range paths {
		a := must(npy.ReadFile(path))
		encoded, scalars := make([][]byte, a.Shape[0]), make([]fr.Element, a.Shape[0])
		for i := range encoded {
			encoded[i] = a.Data[i*termSize:][:48]
			check(scalars[i].SetBytesCanonical(a.Data[i*termSize+48:][:32]))
		}
		sum.Add(&sum, new(must(g.MSM(must(g.Decompress(encoded)), scalars))))
	}
	return hexOf(&sum)
}

func generateSignatures(paths []string, n int) []string {
	entries := signatures(n)
	for _, path := range paths {
		putSignatures(path, entries)
	}
	return []string{"bls"}
}

func blsDirectly(paths, _ []string, _ string) string {
	for _, path := range paths {
		var entries []blsfile.Entry
		for decoder := json.NewDecoder(bytes.NewReader(must(os.ReadFile(path)))); decoder.More(); {
			entries = append(entries, must(blsfile.Decode(decoder)))
		}
		if invalid, _, err := blsfile.Verify(crypto.New(cpu()), entries); err != nil || len(invalid) > 0 {
			panic(fmt.Sprint(invalid, err))
		}
	}
	return ""
}
