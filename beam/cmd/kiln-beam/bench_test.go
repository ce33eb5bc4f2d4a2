//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/blsfile"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

var scaleFlag = flag.Float64("scale", 1, "multiplies the records in each shard of a benchmark")

// workload is a job on generated shards.
type workload struct {
	name    string
	records int // in each shard, for about a minute on two cores
	// generate writes the shards, and returns the command line less their paths.
	generate func(paths []string, records int) []string
	// direct does the job with the library alone, and returns its sum if it has one.
	direct func(paths, args []string, out string) string
}

const benchShards, benchColumns = 20, 128

var workloads = []workload{
	{"approximate", 1 << 17, generateRows("knn", "-k=15", "--approximate"), knnDirectly},
	{"ground", 1_000_000, generateGround(10), func(paths, _ []string, out string) string { groundAlone(out, paths...); return "" }},
	{"embed", 1 << 16, generateRows("embed"), embedDirectly},
	{"segment", 75_000, generateSurvey(nil), segmentDirectly},
	{"text", 4000, generateTexts(384), textDirectly},
	{"msm", 1 << 17, generateTerms, msmDirectly},
	{"bls", 1 << 13, generateSignatures, blsDirectly},
	{"exact", 1 << 14, generateRows("knn", "-k=15"), knnDirectly},
}

// cost is in seconds. The CPU time is that of every process of scripts/with-flink, servers and all.
type cost struct{ wall, cpu float64 }

func costOf(run func()) cost {
	cpuTime := func() (seconds float64) {
		for _, path := range must(filepath.Glob("/proc/[0-9]*/stat")) {
			if stat, err := os.ReadFile(path); err == nil {
				for _, ticks := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:16] { // its own, and its dead children's
					seconds += float64(numberIn(ticks)) / 100
				}
			}
		}
		return seconds
	}
	start, before := time.Now(), cpuTime()
	run()
	return cost{time.Since(start).Seconds(), cpuTime() - before}
}

// onCluster also returns the most memory that a worker had resident, in MiB.
func onCluster(b *testing.B, args, paths []string) (l *launched, c cost, peak float64) {
	b.Helper()
	c = costOf(func() {
		l = launch(b, filepath.Join(b.TempDir(), "out"), slices.Concat(args, paths)...)
		ctx, stop := context.WithCancel(b.Context())
		var watching sync.WaitGroup
		defer watching.Wait()
		defer stop()
		watching.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				for pid := range flinkWorkers() {
					peak = max(peak, residentPeak(pid))
				}
			}
		})
		l.wait(b, 0)
	})
	return l, c, peak
}

func (w workload) inputs(b *testing.B, shards, records int) (args, paths []string) {
	dir := b.TempDir()
	for i := range shards {
		paths = append(paths, shardPath(dir, i, ".in"))
	}
	return w.generate(paths, records), paths
}

// BenchmarkFlink runs each job directly and on the cluster, from files to files, and compares the results. Start-up
// is the same job on 100 records, and is taken off. The growth is against a tenth of the shards. It prints the rows of the manual's table.
func BenchmarkFlink(b *testing.B) {
	needFlink(b)
	warm := false
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			each := int(float64(w.records) * *scaleFlag)
			args, paths := w.inputs(b, benchShards, each)
			fewArgs, few := w.inputs(b, 2, 50)
			if !warm {
				onCluster(b, fewArgs, few)
				warm = true
			}
			for b.Loop() {
				out, sum := b.TempDir(), ""
				direct := costOf(func() { sum = w.direct(paths, args, out) })
				debug.FreeOSMemory()
				_, tenth, _ := onCluster(b, args, paths[:benchShards/10])
				l, whole, peak := onCluster(b, args, paths)
				_, start, _ := onCluster(b, fewArgs, few)
				records, want := float64(benchShards*each), contents(out)
				if l.Recall != nil {
					b.ReportMetric(*l.Recall, "recall")
					clear(want) // the direct graph is another approximation
				}
				for name, data := range want {
					if string(must(os.ReadFile(filepath.Join(l.dir, name)))) != data {
						b.Errorf("%s differs", name)
					}
				}
				if l.Sum != sum || l.Entries != nil && *l.Entries != int64(records) {
					b.Errorf("got %s, want the sum %q of %v records", &l.stdout, sum, records)
				}
				net := cost{whole.wall - start.wall, whole.cpu - start.cpu}
				_, _ = message.NewPrinter(language.English).Printf("\n| `%s` | %.0f | %.1f s | %.1f s | %.1f | %.1f | %.1f | %.1f | %.0f MiB |\n", w.name, records, direct.wall, net.wall,
					net.wall/direct.wall, net.wall/(tenth.wall-start.wall), net.cpu/3600*1e9/records, float64(l.ShuffleBytes)/records, peak)
				for unit, value := range map[string]float64{
					"wall-start-s": start.wall, "cpu-start-s": start.cpu, "cpu-direct-s": direct.cpu, "cpu-flink-s": net.cpu,
					"cpu-ratio": net.cpu / direct.cpu, "cpu-growth": net.cpu / (tenth.cpu - start.cpu),
				} {
					b.ReportMetric(value, unit)
				}
			}
		})
	}
}

// BenchmarkMemory finds a worker's peak on a tenth of the shards and on all. Its tiles, cells, samples
// and blocks are small, so that a tenth is already several, and small models hide no growth.
func BenchmarkMemory(b *testing.B) {
	needFlink(b)
	for _, c := range []struct {
		workload
		flags []string
	}{
		{workload{"approximate", 3 << 15, generateRows("knn", "-k=15", "--approximate"), nil}, []string{"--cell-rows=8192", "--block-rows=8192"}},
		{workload{"embed", 1 << 15, generateRows("embed"), nil}, []string{"--sample=5000", "--block-rows=8192"}},
		{workload{"text", 200_000, generateTexts(16), nil}, nil},
		{workload{"msm", 1 << 16, generateTerms, nil}, []string{"--block-rows=8192"}},
		{workload{"bls", 1 << 15, generateSignatures, nil}, []string{"--block-rows=1024"}},
		{workload{"ground", 750_000, generateGround(0.25), nil}, nil},
		{workload{"segment", 105_000, generateSurvey([]int{4}), nil}, []string{"--tile-points=100000"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			each := int(float64(c.records) * *scaleFlag)
			args, paths := c.inputs(b, benchShards, each)
			for b.Loop() {
				_, _, tenth := onCluster(b, slices.Concat(args, c.flags), paths[:benchShards/10])
				_, _, whole := onCluster(b, slices.Concat(args, c.flags), paths)
				b.ReportMetric(float64(benchShards*each), "records")
				b.ReportMetric(tenth, "peak-tenth-MiB")
				b.ReportMetric(whole, "peak-MiB")
			}
		})
	}
}

// eachSquare lays squares of so many points to a square metre in rows of 5.
func eachSquare(paths []string, points int, density float64, save func(string, *formats.Cloud)) {
	side := math.Sqrt(float64(points) / density)
	for i, path := range paths {
		save(path, terrain(uint64(i), points, float64(i%5)*side, float64(i/5)*side, side, side))
	}
}

// generateSurvey takes nil widths for the default network.
func generateSurvey(widths []int) func([]string, int) []string {
	return func(paths []string, points int) []string {
		eachSquare(paths, points, 2, func(path string, c *formats.Cloud) { putCloud(path, c) })
		model := filepath.Join(filepath.Dir(paths[0]), "model.safetensors")
		putModel(model, widths...)
		return []string{"segment", model}
	}
}

func generateGround(density float64) func([]string, int) []string {
	return func(paths []string, points int) []string {
		eachSquare(paths, points, density, func(path string, c *formats.Cloud) {
			check(atomicfile.Write(path, func(w io.Writer) error { return las.Compress(w, func(w io.Writer) error { return las.Write(w, c) }) }))
		})
		return []string{"ground"}
	}
}

// generateTexts has a model of one layer. MiniLM's six, of the width 384, would hide more of the overhead.
func generateTexts(width int) func([]string, int) []string {
	return func(paths []string, n int) []string {
		for _, path := range paths {
			put(path, []byte(strings.Join(sentences(n), "\n")))
		}
		model := filepath.Join(filepath.Dir(paths[0]), "encoder")
		putEncoder(model, width)
		return []string{"embed-text", model}
	}
}

func textDirectly(paths, args []string, out string) string {
	model := must(text.LoadEmbedder(background, cpu(), args[1], text.Options{}))
	for _, path := range paths {
		texts := strings.Split(string(must(os.ReadFile(path))), "\n")
		vectors, _, err := model.Embed(background, texts, text.EmbedOptions{})
		check(err)
		writeAll([]string{path}, out, ".npy", vectors, len(texts))
	}
	return ""
}

func outputOf(out, path, ending string) string {
	return filepath.Join(out, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))+ending)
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

func knnDirectly(paths, args []string, out string) string {
	values, rows := readAll(paths)
	options := []knn.Option{knn.WithSession(cpu())}
	if !slices.Contains(args, "--approximate") {
		options = append(options, knn.Exact())
	}
	graph := must(knn.Graph(background, must(knn.Dense(values, benchColumns)), 15, options...))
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
