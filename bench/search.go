package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

const clusterCase = "HDBSCAN of 100,000×5"

// searchSuite sets HDBSCAN against fast_hdbscan, and the index against hnswlib, USearch and faiss.
func searchSuite(ctx context.Context, b *bench) error {
	python, err := installSearchPeers(ctx)
	if err != nil {
		return err
	}
	if b.wants(clusterCase) {
		if err := b.compareClusters(ctx, python); err != nil {
			return err
		}
	}
	return b.compareIndexes(ctx, python)
}

// installSearchPeers compiles hnswlib here, for this CPU. USearch and faiss choose their kernels as they start.
func installSearchPeers(ctx context.Context) (python string, err error) {
	dir, err := install(ctx, "index", "python=3.12", "numpy", "scipy", "scikit-learn", "numba", "faiss-cpu", "pip")
	if err != nil {
		return "", err
	}
	python = filepath.Join(dir, "bin", "python")
	_, err = output(exec.CommandContext(ctx, python, "-m", "pip", "install", "--quiet", "--no-binary", "hnswlib", "hnswlib==0.8.0", "usearch==2.26.6", "fast-hdbscan==0.3.4"))
	return python, err
}

// clumps returns rows of 5 columns around 20 centres, with spreads from 0.3 to 1.2. One in twenty is noise.
func clumps(n int) []float32 {
	r := rand.New(rand.NewPCG(1, 5))
	centres, values := uniform(r, 20*5), uniform(r, 5*n)
	for at := range values {
		values[at] *= 12
		if centre := at / 5 % 21; centre < 20 {
			values[at] = 10*centres[5*centre+at%5] + float32(r.NormFloat64()*(0.3+0.045*float64(centre)))
		}
	}
	return values
}

// adjustedRand is 1 for equal partitions, and about 0 for unrelated ones.
func adjustedRand(a, b []int32) float64 {
	if len(a) != len(b) {
		return 0
	}
	var both, first, second float64 // pairs of rows that are together
	cells, rows, columns := map[[2]int32]float64{}, map[int32]float64{}, map[int32]float64{}
	for i := range a {
		both, first, second = both+cells[[2]int32{a[i], b[i]}], first+rows[a[i]], second+columns[b[i]]
		cells[[2]int32{a[i], b[i]}]++
		rows[a[i]]++
		columns[b[i]]++
	}
	chance := first * second / (float64(len(a)) * float64(len(a)-1) / 2)
	return (both - chance) / ((first+second)/2 - chance)
}

func (b *bench) compareClusters(ctx context.Context, python string) error {
	script, err := filepath.Abs("peers/clusters.py")
	if err != nil {
		return err
	}
	var labels []int32
	cluster := func(values []float32) error {
		rows, err := knn.Dense(values, 5)
		if err != nil {
			return err
		}
		model, err := hdbscan.Fit(ctx, rows, hdbscan.Options{MinClusterSize: 50, MinSamples: 10}, knn.WithSession(b.session))
		if err == nil {
			labels = model.Labels()
		}
		return err
	}
	values, few := clumps(100_000), clumps(20_000)
	if err := errors.Join(b.writeInputs(map[string]tensor.Array{"few": tensor.ArrayOf(few)}), cluster(few)); err != nil {
		return err
	}
	reference := exec.CommandContext(ctx, python, script, "reference", filepath.Join(b.scratch, "few"))
	reference.Stderr = os.Stderr
	theirs, err := reference.Output()
	if err != nil {
		return err
	}
	agreement := adjustedRand(labels, mem.Cast[int32](theirs))
	if err := b.report.addFigure("HDBSCAN of 20,000×5, adjusted Rand index with scikit-learn's", 100*agreement, "%"); err != nil {
		return err
	}
	long := *b
	long.schedule = schedule{rounds: 3, rest: 100 * time.Millisecond, long: true}
	_, err = long.compare(ctx, contest{
		name: clusterCase, inputs: map[string]tensor.Array{"rows": tensor.ArrayOf(values)}, peers: [][]string{{python, script, "fast", "rows"}},
		call: func() error { return cluster(values) },
		check: func(result []byte) error {
			return errors.Join(atLeast("agreement with scikit-learn", agreement, 0.99), atLeast("agreement with the peer", adjustedRand(labels, mem.Cast[int32](result)), 0.99))
		},
	})
	return err
}

// compareIndexes times every side from Python, on Fashion-MNIST's training rows and 2,000 of its test rows.
func (b *bench) compareIndexes(ctx context.Context, python string) error {
	const queries, k = 2000, 10
	var contests []contest
	for _, recall := range []float64{0.95, 0.99} {
		for _, c := range [][2]string{{"build", "build"}, {"batch", "2,000 queries"}, {"single", "2,000 queries, one at a time,"}} {
			name := fmt.Sprintf("index of Fashion-MNIST: %s at recall %v", c[1], recall)
			if b.wants(name) && !b.serial {
				contests = append(contests, contest{name: name, kiln: []string{c[0], fmt.Sprint(recall)}, check: func(result []byte) error {
					return atLeast("recall", append(mem.Cast[float64](result), 0)[0], recall)
				}})
			}
		}
	}
	if contests == nil {
		return nil
	}
	f, err := loadFashion(ctx, b)
	if err != nil {
		return err
	}
	own, site, err := b.installBinding(ctx)
	if err != nil {
		return err
	}
	rows, rowsErr := knn.Dense(f.values[:trainingRows*pixels], pixels)
	asked, askedErr := knn.Dense(f.values[trainingRows*pixels:][:queries*pixels], pixels)
	if err := errors.Join(rowsErr, askedErr); err != nil {
		return err
	}
	truth, err := knn.Search(ctx, rows, asked, k, knn.WithSession(b.session))
	if err != nil {
		return err
	}
	script := filepath.Join(filepath.Dir(f.script), "index.py")
	for _, c := range contests {
		arguments := []string{c.kiln[0], c.kiln[1], f.data, "truth"}
		f.schedule.rounds = map[string]int{"build": 1, "batch": 5, "single": 5}[c.kiln[0]]
		c.inputs = map[string]tensor.Array{"truth": tensor.ArrayOf(truth.Indices)}
		c.kiln = append([]string{"env", "PYTHONPATH=" + site, own, script, "kiln"}, arguments...)
		for _, library := range []string{"hnswlib", "usearch", "faiss"} {
			c.peers = append(c.peers, append([]string{python, script, library}, arguments...))
		}
		if _, err := f.compare(ctx, c); err != nil {
			return err
		}
	}
	return nil
}
