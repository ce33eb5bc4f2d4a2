//go:build linux

package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/x/beamx"
	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func TestSegmentLeavesOutBadFiles(t *testing.T) {
	dir, modelPath := t.TempDir(), filepath.Join(t.TempDir(), "model.safetensors")
	model, paths := putModel(modelPath, 8, 8), putSurvey(dir, 7)
	whole := must(os.ReadFile(paths[3]))
	put(paths[3], whole[:len(whole)-100])
	put(filepath.Join(dir, "text.las"), []byte("1 2 3\n"))
	check(os.Mkdir(filepath.Join(dir, "folder.las"), 0o777))
	l := finished(t, exitBadInput, "segment", modelPath, filepath.Join(dir, "*.las"), filepath.Join(dir, "absent.laz"), "--tile-points=3000")
	l.wantErrors(t, "absent.laz:-1: no such file", "folder.las:-1: not a regular file", "part-003.las:-1: las: .*1500 points", `text.las:-1: las: .*want "LASF"`)
	paths, got := slices.Delete(paths, 3, 4), contents(l.dir)
	labels, _ := segmentAlone(model, paths...)
	relabelled(labels, paths, func(path string, want []byte) {
		if got[filepath.Base(path)] != string(want) {
			t.Errorf("%s differs from one machine's", filepath.Base(path))
		}
	})
	if len(got) != len(paths)+2 {
		t.Errorf("got the files %v", slices.Sorted(maps.Keys(got)))
	}
}

func TestBadRowsKeepTheirPlaces(t *testing.T) {
	const n, columns, k, bad = 300, 8, 4, 170
	dir, values := t.TempDir(), embeddings(3, n, columns)
	good := slices.Concat(values[:bad*columns], values[(bad+1)*columns:])
	values[bad*columns+2] = float32(math.NaN())
	pattern := putRows(dir, values, columns, []int{0, 100, bad, bad + 1, n})
	var wide []float64
	for _, v := range values[:100*columns] {
		wide = append(wide, float64(v))
	}
	check(npy.WriteFile(shardPath(dir, 0, ".npy"), tensor.ArrayOf(wide, 100, 2, columns/2)))
	check(npy.WriteFile(filepath.Join(dir, "narrow.npy"), tensor.ArrayOf(values[:6], 2, 3)))
	put(filepath.Join(dir, "cut.npy"), must(os.ReadFile(shardPath(dir, 1, ".npy")))[:500])
	put(filepath.Join(dir, "empty.npy"), nil)
	errs := []string{"cut.npy:-1: npy: truncated", "empty.npy:-1: npy: the file is empty", "narrow.npy:-1: got rows of 3 columns, want 8", "part-002.npy:0: column 2 is NaN"}
	nan := float32(math.NaN())

	l := finished(t, exitBadInput, "knn", pattern, "-k", fmt.Sprint(k))
	l.wantErrors(t, errs...)
	want := graphAlone(good, columns, k, knn.Euclidean)
	for i, row := range want.Indices {
		if row >= bad {
			want.Indices[i]++
		}
	}
	want.Indices, want.Distances = slices.Insert(want.Indices, bad*k, -1, -1, -1, -1), slices.Insert(want.Distances, bad*k, nan, nan, nan, nan)
	if !l.hasGraph(want) {
		t.Error("the graph is not that of the good rows")
	}

	l = finished(t, exitBadInput, "embed", pattern)
	l.wantErrors(t, errs...)
	if !sameBits(joined[float32](l.dir, "*.npy"), slices.Insert(embedAlone(values, good, columns, kilnbeam.FitOptions{}), bad*2, nan, nan)) {
		t.Error("the positions are not those of the good rows")
	}

	finished(t, exitBadInput, "embed", filepath.Join(dir, "cut.npy")).wantErrors(t, errs[0])
	if l := launch(t, t.TempDir(), "knn", shardPath(dir, 1, ".npy"), "-k=70").wait(t, exitFailed); !strings.Contains(l.stderr.String(), "got 70 usable rows, want more than k = 70") {
		t.Errorf("too few rows: got %s", &l.stderr)
	}
}

func TestMSMLeavesOutBadTerms(t *testing.T) {
	dir := t.TempDir()
	rows, points, scalars := terms(2, 50)
	rows[3*termSize] &^= 0x80
	copy(rows[41*termSize+48:], fr.Modulus().Bytes())
	scalars[3], scalars[41] = fr.Element{}, fr.Element{}
	check(npy.WriteFile(filepath.Join(dir, "floats.npy"), tensor.ArrayOf(make([]float32, termSize), 1, termSize)))
	l := finished(t, exitBadInput, "msm", putRows(dir, rows, termSize, []int{0, 20, 50}), "--block-rows=16")
	l.wantErrors(t, "floats.npy:-1: got rows of 80 float32, want 80 uint8", "part-000.npy:3: point: flags", "part-001.npy:21: scalar: not below")
	if want := hexOf(must(new(bls12381.G1Affine).MultiExp(points, scalars, ecc.MultiExpConfig{}))); l.Sum != want || *l.Terms != 48 {
		t.Errorf("got %s of %d terms, want %s", l.Sum, *l.Terms, want)
	}
}

func TestBLSGoesOnAfterBadLines(t *testing.T) {
	dir, e := t.TempDir(), signatures(3)
	e[2].message = e[1].message
	put(filepath.Join(dir, "empty.jsonl"), []byte("\n"))
	put(filepath.Join(dir, "mixed.jsonl"), []byte(strings.Join([]string{
		"\ufeff" + e[0].String(), "", e[1].String()[:50], `{"pubkey":"00"}`, e[1].String() + e[2].String(), strings.Repeat("x", 17<<20), e[2].String(), e[1].String(),
	}, "\r\n")))
	l := finished(t, exitBadInput, "bls", filepath.Join(dir, "*"), "--block-rows=2")
	l.wantErrors(t, "empty.jsonl:-1: the file has no entries", "mixed.jsonl:1: the line ends inside", `mixed.jsonl:2: the field "message" is missing`,
		"mixed.jsonl:3: the line goes on", "mixed.jsonl:4: the line has more than")
	if got := l.listed("invalid.jsonl"); len(got) != 1 || *got[0].Record != 5 || *got[0].Line != 7 || *l.Entries != 3 {
		t.Errorf("got %s", contents(l.dir))
	}
}

func TestBadUsageStartsNoJob(t *testing.T) {
	dir := t.TempDir()
	rows := putRows(dir, make([]float32, 4), 2, []int{0, 2})
	for want, args := range map[string][]string{
		"want a command first":  {"fit", rows},
		"want segment MODEL":    {"segment", rows},
		"not defined: -nothing": {"bls", rows, "--nothing"},
		"no file matches":       {"bls", rows + "x"},
		"the same name":         {"bls", filepath.Join(dir, "a.las"), filepath.Join(dir, "a.laz")},
		"the model":             {"segment", shardPath(dir, 0, ".npy"), rows},
		"k: got 0":              {"knn", rows},
		"cannot be cut":         {"knn", rows, "-k=1", "--metric=precomputed"},
		"min dist: got -1":      {"embed", rows, "--min-dist=-1"},
		"belongs to a fit":      {"embed", rows, "--model=m", "--seed=1"},
		"got the group":         {"msm", rows, "--group=p256"},
		"none below 0":          {"msm", rows, "--block-rows=-1"},
		"belong to --approx":    {"knn", rows, "-k=1", "--recall=0.9"},
		"a recall below 1":      {"knn", rows, "-k=1", "--approximate", "--recall=1"},
		"is not a folder":       {"embed-text", "owner/model", rows},
		"one of las, laz":       {"ground", rows, "--format=ply"},
		"holds the input":       {"embed", rows},
	} {
		out := filepath.Join(dir, "out")
		if want == "holds the input" {
			out = dir
		}
		l := launch(t, out, args...).wait(t, exitBadInput)
		if text := l.stderr.String(); !strings.Contains(text, want) || strings.Count(text, "\n") != 1 || l.worker() != 0 || len(contents(dir)) != 1 {
			t.Errorf("%q: got %q, want one line with %q", args, text, want)
		}
	}
}

// Prism never tries a bundle again. So this doubles every element, as a runner with
// at-least-once delivery might, and has two copies of each writer race to the same files.
func TestRunningTwiceDuplicatesNothing(t *testing.T) {
	skipOnFlink(t)
	needRunner(t)
	survey, table, modelPath := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "model.safetensors")
	putModel(modelPath, 8, 8)
	putSurvey(survey, 7)
	values := embeddings(4, 200, 8)
	values[9] = float32(math.Inf(1))
	putRows(table, values, 8, cuts(200, 7))
	rows, _, _ := terms(3, 40)
	termFiles, entries := putRows(t.TempDir(), rows, termSize, cuts(40, 7)), signatures(5)
	entries[3].message = nil
	signatureFile := putSignatures(filepath.Join(t.TempDir(), "s.jsonl"), entries)

	run := func(times int, lookup bool) map[string]string {
		dir, o := t.TempDir(), kilnbeam.Options{Backend: "cpu", Concurrency: 4, BlockRows: 40, TilePoints: 4000, Lookup: lookup}
		p, s := beam.NewPipelineWithRoot()
		again := func(c beam.PCollection) beam.PCollection {
			if times == 1 {
				return c
			}
			return beam.Flatten(s, c, beam.Reshuffle(s, c))
		}
		match := func(pattern string) beam.PCollection {
			return again(beam.CreateList(s, must(kilnbeam.Match(t.Context(), pattern))))
		}
		labels, _ := kilnbeam.Segment(s, kilnbeam.ReadModel(s, modelPath), match(survey+"/*"), o)
		blocks, _ := kilnbeam.ReadArrays(s, match(table+"/*"), 0, o)
		positions, problems := kilnbeam.TransformUMAP(s, kilnbeam.FitUMAP(s, again(blocks), kilnbeam.FitOptions{SampleRows: 80}, o), again(blocks), o)
		indices, _, _ := kilnbeam.Neighbors(s, again(blocks), kilnbeam.NeighborsOptions{K: 3}, o)
		blocks, _ = kilnbeam.ReadArrays(s, match(termFiles), 0, o)
		sum, _ := kilnbeam.MSM(s, again(blocks), kilnbeam.BLS12381G1, o)
		invalid, checked, _ := kilnbeam.VerifyBLS(s, match(signatureFile), o)
		for range times {
			kilnbeam.WriteLAS(s, again(labels), dir, o)
			kilnbeam.WriteArrays(s, again(positions), dir, ".npy", o)
			kilnbeam.WriteArrays(s, again(indices), dir, ".indices.npy", o)
			(&job{dir: dir + "/msm", options: o}).finish(s, results{problems: collections{again(problems)}, facts: beam.ParDo(s, sumFacts, sum)})
			listed := kilnbeam.WriteProblems(s, again(invalid), dir+"/invalid.jsonl", o)
			(&job{dir: dir + "/bls", options: o}).finish(s, results{problems: collections{invalid}, facts: beam.ParDo(s, verdictFacts, listed, beam.SideInput{Input: checked})})
		}
		if err := beamx.Run(t.Context(), p); err != nil {
			t.Fatal(err)
		}
		if hidden := must(filepath.Glob(dir + "/.*")); hidden != nil {
			t.Errorf("%v are left", hidden)
		}
		return contents(dir)
	}
	once := run(1, true)
	if len(once) != 3*7+5 || strings.Count(once["msm/"+errorsName], "\n") != 1 || strings.Count(once["invalid.jsonl"], "\n") != 1 {
		t.Fatalf("got the files %v", slices.Sorted(maps.Keys(once)))
	}
	for _, lookup := range []bool{true, false} {
		if twice := run(2, lookup); !maps.Equal(twice, once) {
			t.Errorf("with lookup %v, running twice gave other files", lookup)
		}
	}
}

// twelveFiles returns a job with that many outputs, and what one machine writes but for the report.
func twelveFiles(t *testing.T) (args []string, want map[string]string) {
	inputs, modelPath := t.TempDir(), filepath.Join(t.TempDir(), "model.safetensors")
	model := putModel(modelPath, 4)
	var paths []string
	for i := range 12 {
		paths = append(paths, putCloud(shardPath(inputs, i, ".las"), terrain(uint64(i), 2000, float64(10*i), 0, 10, 10)))
	}
	labels, _ := segmentAlone(model, paths...)
	want = map[string]string{errorsName: ""}
	relabelled(labels, paths, func(path string, data []byte) { want[filepath.Base(path)] = string(data) })
	return []string{"segment", modelPath, filepath.Join(inputs, "*.las")}, want
}

func TestKilledWorker(t *testing.T) {
	skipOnFlink(t)
	args, want := twelveFiles(t)
	dir := t.TempDir()
	for _, how := range []string{"killed", "unnoticed"} {
		check(os.RemoveAll(dir))
		put(filepath.Join(dir, reportName), []byte("of an earlier job"))
		t.Setenv(dieWriting, how)
		l := launch(t, dir, args...).wait(t, exitFailed)
		if how == "unnoticed" && !strings.Contains(l.stderr.String(), errWorkerDied.Error()) {
			t.Errorf("got %q, want %q", &l.stderr, errWorkerDied)
		}
		left := contents(dir)
		for name, data := range left {
			if data != want[name] || name == reportName {
				t.Errorf("%s: %s looks finished", how, name)
			}
		}
		if len(left) == 0 || len(left) >= 12 {
			t.Errorf("%s: got %d files, want some of the 12", how, len(left))
		}
	}

	t.Setenv(dieWriting, "")
	launch(t, dir, args...).wait(t, 0)
	got := contents(dir)
	delete(got, reportName)
	if !maps.Equal(got, want) {
		t.Error("running the job again gave other files")
	}
}

// dieWriting names a variable that has a worker kill itself half-way through its sixth file.
// Prism misses some deaths. To be one of those, an "unnoticed" worker lets go of its lifeline
// alone, and stays connected to Prism until the command has ended.
const dieWriting = "KILN_TEST_DIE_WRITING"

func dieInSixthFile(unnoticed bool) {
	atNthFile(6, sync.OnceFunc(func() {
		if command := os.Getppid(); unnoticed {
			check(lifeline.Close())
			for os.Getppid() == command {
				time.Sleep(10 * time.Millisecond)
			}
		}
		check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}))
}
