package gpucost_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/rendertest"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// TestAccesses holds the hot kernels to the sectors that they touch, and the
// passes that they make over the banks, as multiples of the least possible.
func TestAccesses(t *testing.T) {
	optest.SkipGPU(t)
	for _, c := range []struct {
		kernel          string
		job             job
		sectors, passes float64
	}{
		{"matmul_f32_nn_64x64", matmul(tensor.Float32, 64, 64, 256, false), 1, 1},
		{"matmul_f32_nt_64x64", matmul(tensor.Float32, 64, 64, 256, true), 1, 1},
		{"matmul_f32_nn_128x128", matmul(tensor.Float32, 1664, 1024, 8, false), 1, 1},
		{"matmul_f32_nn_16x32", matmul(tensor.Float32, 1, 64, 256, false), 1, 1},
		{"matmul_f32_nt_16x32", matmul(tensor.Float32, 1, 64, 256, true), 1, 1},
		{"matmul_f16_nn_16x32", matmul(tensor.Float16, 1, 64, 256, false), 1, 1.02},
		{"matmul_f16_nn_64x64", matmul(tensor.Float16, 128, 128, 256, false), 1, 1},
		{"matmul_f16_nt_128x256", matmul(tensor.Float16, 1664, 2048, 16, true), 1, 1},
		{"matmul_f16_nt_128x256_wgmma", matmul(tensor.Float16, 1664, 2048, 16, true), 1, 1},
		{"attention_f32", attention(tensor.Float32, 128, 128), 1, 1},
		{"flash_bf16_64", attention(tensor.BFloat16, 128, 256), 1.2, 1},
		{"flash_bf16_64_wgmma", attention(tensor.BFloat16, 128, 256), 1.2, 1},
		{"attention_decode_1_f32", attention(tensor.Float32, 1, 512), 1, 1.15},
		{"conv_float32_32", convolution(tensor.Float32, 32), 1.005, 1},
		{"conv_float16_32", convolution(tensor.Float16, 32), 1.02, 1.02},
		{"knn_nearest_euclidean", nearest(64, 500, 64), 1, 1.05},
		{"knn_screen_wide", nearest(128, 1024, 512), 1.3, 1},
		{"msm_accumulate_bls12381_g1", msm(256, 1), 2, 0},
		{"msm_digits_bls12381_fr", msm(256, 1), 1.2, 0},
		{"fft_forward_bn254_fr", quotient(1 << 11), 1.2, 1},
		{"fhe_ntt_outer", ntt(1<<16, false), 1, 0},
		{"fhe_ntt_inner", ntt(1<<16, false), 1, 1},
		{"fhe_inverse_ntt_inner", ntt(1<<16, true), 1, 1},
		{"fhe_key_switch", ckksProduct, 1, 1},
		{"fhe_blind_rotate_uint64_2x2048_1x23", rotation, 1, 1.05},
	} {
		t.Run(c.kernel, func(t *testing.T) {
			gpu, k := gputest.NewCUDA(t, 90), kernelNamed(t, c.kernel)
			if !strings.HasSuffix(c.kernel, "_wgmma") {
				gpu.Configure(gputest.Machine{Version: gputest.BeforeWarpgroups})
			}
			s, source := optest.On(t, gpu.Driver), rendertest.Source(t, k, "sm_90")
			work := c.job(t, s)
			p := gpu.Profile(gputest.Accesses, func() {
				if err := cmp.Or(work(), s.Sync()); err != nil {
					t.Fatal(err)
				}
			})
			global, shared := p.Totals(source.Entry)
			binary := rendertest.Compile(t, k, "sm_90")
			t.Logf("%d registers, %d bytes shared, %.1f sectors a request, %.2f of the fewest sectors, %.2f of the fewest passes",
				binary.Registers, binary.SharedBytes, float64(global.Cost)/float64(global.Requests), global.Excess(), shared.Excess())
			if global.Requests == 0 || global.Excess() > c.sectors || shared.Excess() > c.passes {
				t.Errorf("got %+v in global memory and %+v in shared, want at most %v and %v times the least", global, shared, c.sectors, c.passes)
				logWorst(t, source, p.Accesses)
			}
		})
	}
}

func kernelNamed(t *testing.T, name string) *kernel.Kernel {
	for _, op := range tensor.Ops() {
		if i := slices.IndexFunc(op.Kernels, func(k *kernel.Kernel) bool { return k.Name() == name }); i >= 0 {
			return op.Kernels[i]
		}
	}
	t.Fatalf("no kernel is named %s", name)
	return nil
}

// logWorst shows the instructions that waste the most.
func logWorst(t *testing.T, source *ir.Source, all []gputest.Access) {
	lines := strings.Split(source.Text, "\n")
	all = slices.DeleteFunc(all, func(a gputest.Access) bool { return a.Kernel != source.Entry || a.Cost == a.Least })
	slices.SortStableFunc(all, func(a, b gputest.Access) int { return cmp.Compare(b.Cost-b.Least, a.Cost-a.Least) })
	for _, a := range all[:min(len(all), 6)] {
		t.Logf("line %d: %+v: %s", a.Line, a.Tally, strings.TrimSpace(lines[a.Line-1]))
	}
}
