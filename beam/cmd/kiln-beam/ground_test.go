//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/app/ground"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/internal/testing/testenv"
)

// groundAlone writes what kiln cloud ground would into a directory, and counts the ground.
func groundAlone(out string, paths ...string) (found int64) {
	var sources []survey.Source
	for _, path := range paths {
		sources = append(sources, func(visit func(*formats.Cloud) error) error { return las.Scan(path, visit) })
	}
	r := must(ground.Find(background, sources, ground.Options{Threads: runtime.GOMAXPROCS(0)}))
	defer r.Close()
	for i, path := range paths {
		if r.Files[i].Err != nil {
			continue
		}
		labels, _, err := r.Points(i)
		check(err)
		for _, label := range labels {
			if label == survey.Ground {
				found++
			}
		}
		check(atomicfile.Write(outputOf(out, path, ".laz"), func(w io.Writer) error {
			return las.Compress(w, func(w io.Writer) error {
				return las.Relabel(w, path, func(n int) (next []int32, _ error) {
					next, labels = labels[:n], labels[n:]
					return next, nil
				})
			})
		}))
	}
	return found
}

// wantFiles checks that the job wrote those in a directory, and no others.
func (l *launched) wantFiles(t testing.TB, dir string) {
	t.Helper()
	got, want := contents(l.dir), contents(dir)
	for name, data := range want {
		if got[name] != data {
			t.Errorf("%s differs from one machine's", name)
		}
	}
	if len(l.Outputs) != len(want) || len(got) != len(want)+2 {
		t.Errorf("got the outputs %v, want %d", l.Outputs, len(want))
	}
}

func inSystem(c *formats.Cloud, name string) *formats.Cloud {
	wkt := `PROJCS["` + name + `",GEOGCS["g",UNIT["degree",0.0174532925199433]],UNIT["metre",1]]`
	c.Header = &formats.Header{Scale: [3]float64{0.001, 0.001, 0.001}, Records: []formats.Record{{User: "LASF_Projection", ID: 2112, Data: []byte(wkt)}}}
	return c
}

// The survey lies where four blocks meet, and a file in another system would drag the ground down.
func TestGround(t *testing.T) {
	dir, want := t.TempDir(), t.TempDir()
	paths := putSurvey(dir, 7)
	sunken := terrain(1, 3000, -20, -8, 40, 16)
	for i := 2; i < len(sunken.XYZ); i += 3 {
		sunken.XYZ[i] -= 3
	}
	for i, c := range []*formats.Cloud{inSystem(terrain(7, 900, 130, 5, 30, 20), "here"), inSystem(terrain(8, 50, 990, 0, 20, 5), "here"), inSystem(sunken, "elsewhere")} {
		paths = append(paths, putCloud(shardPath(dir, 7+i, ".las"), c))
	}
	put(filepath.Join(dir, "cut.las"), must(os.ReadFile(paths[0]))[:5000])
	putCloud(filepath.Join(dir, "scattered.las"), terrain(2, 5000, 0, 0, 30_000, 30_000))
	wide := terrain(3, 20, 5000, 0, 5, 5)
	for i := range 130 {
		wide.Fields = append(wide.Fields, formats.Field{Name: fmt.Sprint("extra", i), Count: 1, Values: slices.Repeat([]float64{math.Pi}, 20)})
	}
	putCloud(filepath.Join(dir, "wide.las"), wide)
	l := finished(t, exitBadInput, "ground", filepath.Join(dir, "*.las"))
	l.wantErrors(t, "cut.las:-1: las: ", "part-009.las:-1: its coordinate system, elsewhere",
		"scattered.las:-1: its points are spread over more than 250 square kilometres", "wide.las:-1: .*LAZ: got 1040 extra bytes")
	if found := groundAlone(want, paths...); *l.Ground != found || found < 5000 {
		t.Errorf("got %d points of ground, want %d", *l.Ground, found)
	}
	l.wantFiles(t, want)

	apart := t.TempDir()
	groundAlone(apart, paths[0])
	if name := "part-000.laz"; contents(apart)[name] == contents(want)[name] {
		t.Error("a file has the same classes without its neighbours")
	}
}

func TestGroundOfARealSurvey(t *testing.T) {
	needFull(t)
	path, want := testenv.Shared(t, "data/lidar/test_semis_2023_0292_6833_LA93_IGN69.laz"), t.TempDir()
	groundAlone(want, path)
	finished(t, 0, "ground", path).wantFiles(t, want)
}

func TestSegmentWritesLAZ(t *testing.T) {
	needFull(t)
	skipOnFlink(t)
	dir, modelPath := t.TempDir(), filepath.Join(t.TempDir(), "model")
	path := putCloud(filepath.Join(dir, "a.las"), terrain(1, 500, 0, 0, 20, 20))
	labels, _ := segmentAlone(putModel(modelPath, 4), path)
	l := finished(t, 0, "segment", modelPath, path, "--format=laz")
	var plain bytes.Buffer
	check(las.Relabel(&plain, filepath.Join(l.dir, "a.laz"), nil))
	relabelled(labels, []string{path}, func(_ string, want []byte) {
		if !bytes.Equal(plain.Bytes(), want) || !strings.Contains(contents(l.dir)["a.laz"], "laszip encoded") {
			t.Error("a.laz is not one machine's file, compressed")
		}
	})
}
