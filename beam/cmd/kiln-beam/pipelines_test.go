//go:build linux

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/umap"
)

// eachSharding runs a test on one shard in one piece, and on seven that flags cut
// up further. Those go once as on Prism, and once through GroupByKey as on a cluster.
func eachSharding(t *testing.T, finer []string, test func(t *testing.T, shards int, flags []string)) {
	if onFlink { // where each job takes seconds to start
		t.Run("7", func(t *testing.T) { test(t, 7, finer) })
		return
	}
	t.Run("1", func(t *testing.T) { test(t, 1, nil) })
	t.Run("7", func(t *testing.T) { test(t, 7, finer) })
	t.Run("7_grouped", func(t *testing.T) { test(t, 7, append(slices.Clone(finer), "--lookup=false", "--concurrency=3")) })
}

func sameBits(a, b []float32) bool { return slices.Equal(mem.Cast[uint32](a), mem.Cast[uint32](b)) }

// putSurvey writes one strip of land, across x = 0, as a file or as seven: five
// side by side, an empty one, and one that overlaps others as a second flight would.
func putSurvey(dir string, shards int) (paths []string) {
	clouds := []*formats.Cloud{terrain(9, 9000, -150, -8, 300, 16)}
	if shards == 7 {
		clouds = []*formats.Cloud{terrain(5, 2000, -100, -4, 200, 8), terrain(6, 0, 0, 0, 0, 0)}
		for i := range 5 {
			clouds = append(clouds, terrain(uint64(i), 1500, float64(60*i-150), -8, 60, 16))
		}
	}
	for i, c := range clouds {
		paths = append(paths, putCloud(shardPath(dir, i, ".las"), c))
	}
	return paths
}

func TestSegment(t *testing.T) {
	modelPath := filepath.Join(t.TempDir(), "model.safetensors")
	model := putModel(modelPath, 8, 8)
	eachSharding(t, []string{"--tile-points=1500"}, func(t *testing.T, shards int, flags []string) {
		dir := t.TempDir()
		paths := putSurvey(dir, shards)
		l := finished(t, 0, append([]string{"segment", modelPath, filepath.Join(dir, "*.las")}, flags...)...)
		alone, r := segmentAlone(model, paths...)
		got := contents(l.dir)
		relabelled(alone, paths, func(path string, want []byte) {
			if got[filepath.Base(path)] != string(want) {
				t.Errorf("%s differs from one machine's", filepath.Base(path))
			}
		})
		if len(l.Outputs) != shards || r.Tiles != 1 {
			t.Errorf("got the outputs %v, and %d tiles on one machine", l.Outputs, r.Tiles)
		}
		if shards == 1 {
			return
		}
		// The comparison means something only if there were halos, and files affect their neighbours.
		last := must(las.ReadFile(filepath.Join(l.dir, filepath.Base(paths[6])))).Labels
		if apart, _ := segmentAlone(model, paths[6]); slices.Equal(last, apart) {
			t.Error("a file has the same classes without its neighbours")
		}
		if l.ShuffleBytes < int64(len(alone))*64*3/2 {
			t.Errorf("got %d bytes shuffled for %d points, too few for halos", l.ShuffleBytes, len(alone))
		}
	})
}

// embedAlone fits the sample's finite rows, and places some rows.
func embedAlone(values, placed []float32, columns int, fit kilnbeam.FitOptions, options ...umap.Option) []float32 {
	var sample []float32
	n := int64(len(values) / columns)
	for _, i := range fit.Sample(0, n, n) {
		if row := values[int(i)*columns:][:columns]; !slices.ContainsFunc(row, func(v float32) bool { return v != v }) {
			sample = append(sample, row...)
		}
	}
	model := must(umap.Fit(background, must(knn.Dense(sample, columns)), append(options, umap.WithSession(cpu()), umap.WithSeed(fit.Seed))...))
	return must(model.Transform(background, must(knn.Dense(placed, columns)), umap.WithSession(cpu())))
}

func TestEmbed(t *testing.T) {
	const n, columns = 1200, 30
	values := embeddings(1, n, columns)
	for name, c := range map[string]struct {
		flags   []string
		options []umap.Option
	}{
		"classic":    {[]string{"--metric=cosine", "--min-dist=0", "--neighbors=10"}, []umap.Option{umap.WithMetric(knn.Cosine), umap.WithMinDist(0), umap.WithNeighbors(10)}},
		"parametric": {[]string{"--parametric", "--standardize", "--components=3", "--epochs=2"}, []umap.Option{umap.Parametric(), umap.Standardize(), umap.WithComponents(3), umap.WithEpochs(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			want := embedAlone(values, values, columns, kilnbeam.FitOptions{SampleRows: 400, Seed: 5}, c.options...)
			eachSharding(t, []string{"--block-rows=100"}, func(t *testing.T, shards int, flags []string) {
				pattern := putRows(t.TempDir(), values, columns, cuts(n, shards))
				l := finished(t, 0, slices.Concat([]string{"embed", pattern, "--sample=400", "--seed=5"}, c.flags, flags)...)
				if !sameBits(joined[float32](l.dir, "*.npy"), want) || len(l.Outputs) != shards+1 {
					t.Errorf("the positions in %v differ from one machine's", l.Outputs)
				}
				if shards == 1 {
					again := finished(t, 0, "embed", pattern, "--model", filepath.Join(l.dir, "model.safetensors"))
					if !sameBits(joined[float32](again.dir, "*.npy"), want) {
						t.Error("the saved model places the rows elsewhere")
					}
				}
			})
		})
	}
}

func graphAlone(values []float32, columns, k int, metric knn.Metric) *knn.Neighbors {
	return must(knn.Graph(background, must(knn.Dense(values, columns)), k, knn.Exact(), knn.WithMetric(metric), knn.WithSession(cpu())))
}

func (l *launched) hasGraph(want *knn.Neighbors) bool {
	return slices.EqualFunc(joined[int64](l.dir, "*.indices.npy"), want.Indices, func(a int64, b int32) bool { return a == int64(b) }) &&
		sameBits(joined[float32](l.dir, "*.distances.npy"), want.Distances)
}

func TestKNN(t *testing.T) {
	const n, columns, k = 1500, 40, 10
	values := embeddings(2, n, columns)
	for i := 60; i < n; i += 60 { // more copies than k, in every shard, so that numbers settle ties
		copy(values[i*columns:], values[:columns])
	}
	for _, metric := range []knn.Metric{knn.Euclidean, knn.Cosine} {
		t.Run(metric.String(), func(t *testing.T) {
			want := graphAlone(values, columns, k, metric)
			eachSharding(t, []string{"--block-rows=300"}, func(t *testing.T, shards int, flags []string) {
				pattern := putRows(t.TempDir(), values, columns, cuts(n, shards))
				l := finished(t, 0, append([]string{"knn", pattern, "-k", fmt.Sprint(k), "--metric", metric.String()}, flags...)...)
				if !l.hasGraph(want) || len(l.Outputs) != 2*shards {
					t.Errorf("the graph in %v differs from one machine's", l.Outputs)
				}
			})
		})
	}
}

// The rows are in two groups, so that no one offset brings them all within float32's reach.
func TestTimestamps(t *testing.T) {
	const n, k = 300, 3
	times, wide := make([]int64, n), make([]float64, n)
	for i := range times {
		times[i] = int64(1_600_000_001 + i%2*100_000_000 + i*i%1009)
		wide[i] = float64(times[i])
	}
	rows, pattern := must(knn.Dense64(wide, 1)), putRows(t.TempDir(), times, 1, cuts(n, 7))
	want := must(knn.Graph(background, rows, k, knn.WithSession(cpu())))
	if l := finished(t, 0, "knn", pattern, "-k", fmt.Sprint(k)); !l.hasGraph(want) {
		t.Error("the graph differs from one machine's")
	}
	positions := must(umap.FitTransform(background, rows, umap.WithEpochs(5), umap.WithSession(cpu())))
	if l := finished(t, 0, "embed", pattern, "--epochs=5"); !sameBits(joined[float32](l.dir, "*.npy"), positions) {
		t.Error("the positions differ from one machine's")
	}
}

func hexOf(p *bls12381.G1Affine) string { return fmt.Sprintf("0x%x", p.Bytes()) }

func TestMSM(t *testing.T) {
	const n = 700
	rows, points, scalars := terms(1, n)
	want := must(crypto.New(cpu()).BLS12381G1().MSM(points, scalars))
	if peer := must(new(bls12381.G1Affine).MultiExp(points, scalars, ecc.MultiExpConfig{})); !peer.Equal(&want) {
		t.Fatal("one machine's sum is not gnark-crypto's")
	}
	eachSharding(t, []string{"--block-rows=90"}, func(t *testing.T, shards int, flags []string) {
		l := finished(t, 0, append([]string{"msm", putRows(t.TempDir(), rows, termSize, cuts(n, shards))}, flags...)...)
		if l.Sum != hexOf(&want) || *l.Terms != n {
			t.Errorf("got %s of %d terms, want %s", l.Sum, *l.Terms, hexOf(&want))
		}
	})
}

func putSignatures(path string, entries []signed) string {
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintln(&text, e)
	}
	put(path, []byte(text.String()))
	return path
}

func TestBLS(t *testing.T) {
	entries := signatures(70)
	if l := finished(t, 0, "bls", putSignatures(filepath.Join(t.TempDir(), "valid.jsonl"), entries)); *l.Entries != 70 || *l.Invalid != 0 {
		t.Errorf("valid signatures: got %s", &l.stdout)
	}
	entries[9].signature, entries[10].signature = entries[10].signature, entries[9].signature // across two blocks
	entries[0].message, entries[33].key, entries[69].signature = nil, entries[33].key[1:], make([]byte, 96)
	var keys, messages, all [][]byte
	for _, e := range entries {
		keys, messages, all = append(keys, e.key), append(messages, e.message), append(all, e.signature)
	}
	want, _ := errors.AsType[*crypto.BatchError](crypto.New(cpu()).BLSVerifyBatch(all, messages, keys))
	if !slices.Equal(want.Invalid, []int{0, 9, 10, 33, 69}) {
		t.Fatalf("one machine: got %v", want)
	}
	path := putSignatures(filepath.Join(t.TempDir(), "signatures.jsonl"), entries)
	eachSharding(t, []string{"--block-rows=10"}, func(t *testing.T, _ int, flags []string) {
		l := finished(t, exitInvalid, append([]string{"bls", path}, flags...)...)
		got := l.listed("invalid.jsonl")
		if len(got) != len(want.Invalid) || *l.Entries != 70 || int(*l.Invalid) != len(got) {
			t.Fatalf("got %v and %s", got, &l.stdout)
		}
		for i, p := range got {
			if p.File != path || *p.Record != want.Invalid[i] || *p.Line != want.Invalid[i]+1 || p.Cause != want.Causes[i].Error() {
				t.Errorf("got entry %d, line %d: %s; want entry %d: %v", *p.Record, *p.Line, p.Cause, want.Invalid[i], want.Causes[i])
			}
		}
	})
}
