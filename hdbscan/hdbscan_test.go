package hdbscan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Where edges tie, as they do from 3 samples on, a row between two clusters may join either.
func TestClustersAreThoseOfScikitLearn(t *testing.T) {
	var record struct {
		Rows  []float64
		Cases []struct {
			MinClusterSize int    `json:"min_cluster_size"`
			MinSamples     int    `json:"min_samples"`
			MaxClusterSize int    `json:"max_cluster_size"`
			Method         string `json:"cluster_selection_method"`
			Single         bool   `json:"allow_single_cluster"`
			Metric         knn.Metric
			Labels         []int32
			Probabilities  []float64
		}
	}
	must(0, json.Unmarshal(must(os.ReadFile("testdata/sklearn.json")), &record))
	for number, c := range record.Cases {
		o := hdbscan.Options{
			MinClusterSize: c.MinClusterSize, MinSamples: c.MinSamples, MaxClusterSize: c.MaxClusterSize, Leaves: c.Method == "leaf", AllowSingleCluster: c.Single,
		}
		m := must(hdbscan.Fit(t.Context(), must(knn.Dense64(record.Rows, 3)), o, knn.WithMetric(c.Metric)))
		theirs, wrong := map[int32]int32{hdbscan.Noise: -1}, 0
		for i, label := range m.Labels() {
			if _, known := theirs[label]; !known && m.Probabilities()[i] == 1 {
				theirs[label] = c.Labels[i]
			}
		}
		for i, label := range m.Labels() {
			if theirs[label] != c.Labels[i] || math.Abs(float64(m.Probabilities()[i])-c.Probabilities[i]) > 1e-3 {
				wrong++
			}
		}
		if m.Clusters() != int(slices.Max(c.Labels))+1 || wrong > 2 || wrong > 0 && c.MinSamples > 0 {
			t.Errorf("case %d: got %d clusters, and %d rows that differ", number, m.Clusters(), wrong)
		}
	}
}

// line has clusters at 0 to 5, 8 to 12 and 100 to 103, and a row at 50.
func line() *knn.Matrix {
	return must(knn.Dense([]float32{100, 101, 102, 103, 50, 0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12}, 1))
}

func TestEpsilonJoinsClusters(t *testing.T) {
	for epsilon, want := range map[float64][]int32{
		0: {2, 2, 2, 2, -1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1}, 4: {1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0},
	} {
		if got := must(hdbscan.Fit(t.Context(), line(), hdbscan.Options{MinClusterSize: 3, MinSamples: 2, Epsilon: epsilon})).Labels(); !slices.Equal(got, want) {
			t.Errorf("epsilon %v: got %v, want %v", epsilon, got, want)
		}
	}
}

// model-v1.safetensors was fitted as here, and every later version must open it.
func TestPredictAndStore(t *testing.T) {
	fitted, stored, again := must(hdbscan.Fit(t.Context(), line(), hdbscan.Options{MinClusterSize: 3, MinSamples: 2})), new(hdbscan.Model), new(hdbscan.Model)
	data := must(os.ReadFile("testdata/model-v1.safetensors"))
	must(0, stored.UnmarshalBinary(data))
	must(0, again.UnmarshalBinary(must(fitted.MarshalBinary())))
	for _, m := range []*hdbscan.Model{fitted, stored, again} {
		labels, probabilities, err := m.Predict(t.Context(), must(knn.Dense([]float32{2.5, 14, 16, 50, 107, 500}, 1)))
		if err != nil || !slices.Equal(labels, []int32{0, 1, -1, -1, 2, -1}) || !slices.Equal(probabilities, []float32{1, 0.5, 0, 0, 0.25, 0}) {
			t.Errorf("got %v, %v and %v", labels, probabilities, err)
		}
	}
	for _, bad := range [][]byte{data[:len(data)-1], bytes.Replace(data, []byte(`hdbscan":"1"`), []byte(`hdbscan":"7"`), 1), bytes.Replace(data, []byte("peaks"), []byte("peakz"), 1)} {
		if err := new(hdbscan.Model).UnmarshalBinary(bad); !errors.Is(err, hdbscan.ErrFormat) {
			t.Errorf("got %v for damaged bytes", err)
		}
	}
}

func TestEqualRowsAreOneClusterOrNone(t *testing.T) {
	rows := must(knn.Dense(slices.Repeat([]float32{1, 2}, 3000), 2))
	for single, want := range map[bool]int32{false: hdbscan.Noise, true: 0} {
		m := must(hdbscan.Fit(t.Context(), rows, hdbscan.Options{AllowSingleCluster: single, Leaves: true}))
		if slices.Min(m.Labels()) != want || slices.Max(m.Labels()) != want || m.Probabilities()[7] != float32(want+1) {
			t.Errorf("got %d clusters and the label %d, want %d", m.Clusters(), m.Labels()[0], want)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]hdbscan.Options{
		"min cluster size": {MinClusterSize: 1}, "min samples: got -1": {MinSamples: -1}, "epsilon": {Epsilon: math.NaN()}, "got 16 rows": {MinClusterSize: 17},
	} {
		_, err := hdbscan.Fit(t.Context(), line(), o)
		if !errors.Is(err, tensor.ErrArgument) && !errors.Is(err, knn.ErrTooFewRows) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
