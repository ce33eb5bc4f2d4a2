package gpucost_test

import (
	"testing"

	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// TestTraffic counts the calls that reach the CUDA driver in a job's second run.
// docs/kernels.md has the same table.
func TestTraffic(t *testing.T) {
	optest.SkipGPU(t)
	const run, dry = gputest.Calls, gputest.DryRun
	for _, c := range []struct {
		name                                string
		job                                 job
		mode                                gputest.Mode
		launches, uploads, downloads, waits int
	}{
		{"matmul", matmul(tensor.Float32, 64, 64, 64, false), run, 1, 0, 0, 0},
		{"attention", attention(tensor.Float32, 64, 64), run, 1, 0, 0, 0},
		{"decoding", attention(tensor.Float32, 1, 512), run, 2, 0, 0, 0},
		{"training_step", trainingStep(false), run, 30, 0, 1, 1},
		{"compiled_training_step", trainingStep(true), run, 10, 0, 1, 1},
		{"convolution", convolution(tensor.Float32, 4), run, 1, 0, 0, 0},
		{"unet_same_sites", inference(false), run, 22, 0, 0, 0},
		{"unet_new_sites", inference(true), run, 47, 4, 3, 3},
		{"neighbors", neighborGraph, run, 3, 2, 3, 3},
		{"umap_20_epochs", fit(20), run, 271, 22, 24, 24},
		{"umap_100_epochs", fit(100), run, 350, 22, 24, 24},
		{"msm", msm(128, 1), run, 14, 1, 1, 1},
		{"quotient", quotient(1 << 10), run, 8, 0, 0, 0},
		{"bls_batch", signatureBatch, run, 31, 8, 3, 3},
		{"ntt", ntt(1<<13, false), run, 2, 0, 0, 0},
		{"ckks_multiply", ckksProduct, run, 11, 0, 0, 0},
		{"tfhe_gates", gates, dry, 15, 3, 1, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			gpu := gputest.NewCUDA(t, 90)
			s := optest.On(t, gpu.Driver)
			var work func() error
			do := func() {
				if err := work(); err != nil {
					t.Fatal(err)
				}
			}
			gpu.Profile(c.mode, func() {
				work = c.job(t, s)
				do()
			})
			want := gputest.Traffic{Launches: c.launches, Uploads: c.uploads, Downloads: c.downloads, Waits: c.waits}
			got := gpu.Profile(c.mode, do).Traffic
			got.Waits = max(got.Waits, want.Waits) // a job's goroutines may share one
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
