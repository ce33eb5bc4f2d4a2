package optest_test

import (
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/rendertest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

func TestEveryOpMatchesItsReferenceOnGPUs(t *testing.T) {
	optest.EachGPU(t, func(t *testing.T, s *tensor.Session) { verifyEveryOp(t, s, os.Getenv("KILN_FULL") != "1") })
}

// Attention's kernel for Hopper is no variant of the others, since it rounds differently.
func TestAttentionMatchesItsReferenceWithoutWarpgroups(t *testing.T) {
	optest.SkipGPU(t)
	gpu := gputest.NewCUDA(t, 90)
	gpu.Configure(gputest.Machine{Version: gputest.BeforeWarpgroups})
	op, _ := tensor.Lookup("ml.attention_forward")
	for _, v := range optest.On(t, gpu.Driver).Verify(op) {
		if v.Err != nil || v.Unsupported {
			t.Errorf("got %+v", v)
		}
	}
}

// shareOf returns an op with its first few cases and a back end's third of the rest, so that each runs on some stand-in.
func shareOf(op *tensor.Op, backend tensor.Backend) *tensor.Op {
	const common = 3
	backends := []tensor.Backend{tensor.CUDA, tensor.WebGPU, tensor.Metal}
	share, cases := *op, slices.DeleteFunc(op.Cases(), func(c tensor.Case) bool { return c.Bench })
	share.Cases = func() (own []tensor.Case) {
		for i, c := range cases {
			// A hash, since lists of cases repeat with short periods.
			if turn := crc32.ChecksumIEEE([]byte(op.Name+c.Name)) % 3; i < common || backends[turn] == backend {
				own = append(own, c)
			}
		}
		return own
	}
	return &share
}

func TestEveryOpMatchesItsReferenceOnHardware(t *testing.T) {
	optest.SkipGPU(t)
	for _, backend := range []tensor.Backend{tensor.CUDA, tensor.Metal} {
		t.Run(string(backend), func(t *testing.T) {
			s, err := tensor.NewSession(tensor.RequireBackend(backend), tensor.WithStrict(true))
			if err != nil {
				testenv.NoGPU(t, string(backend), err)
			}
			defer s.Close()
			verifyEveryOp(t, s, false)
		})
	}
}

func verifyEveryOp(t *testing.T, s *tensor.Session, shared bool) {
	eachOp(t, func(t *testing.T, op *tensor.Op) {
		if shared {
			op = shareOf(op, s.Backend())
		}
		for _, v := range s.Verify(op) {
			if v.Err != nil || v.Unsupported && s.Backend() == tensor.CUDA {
				t.Errorf("got %+v", v)
			}
		}
	})
	if stats := s.Stats(); stats.DeviceBytes != 0 || stats.HostBytes != 0 || stats.HostFallbacks != 0 {
		t.Errorf("got %+v, want no memory in use and no fallbacks", stats)
	}
}

// TestThreadsGrowWithTheInput compares each op's smallest and largest cases,
// by the elements that they read and write.
func TestThreadsGrowWithTheInput(t *testing.T) {
	optest.SkipGPU(t)
	s, cpu := optest.On(t, gputest.NewCUDA(t, 90).Driver), optest.Session(t)
	eachOp(t, func(t *testing.T, op *tensor.Op) {
		sizes := map[string]int{}
		cases := slices.DeleteFunc(working(op), func(c tensor.Case) bool {
			written := len(resultBytes(t, cpu, op, c))
			sizes[c.Name] = written
			for _, a := range c.Generate() {
				sizes[c.Name] += len(a.Data)
			}
			return written == 0
		})
		slices.SortStableFunc(cases, func(a, b tensor.Case) int { return sizes[a.Name] - sizes[b.Name] })
		threads := func(c tensor.Case) int64 {
			before := s.Stats().GPUThreads
			resultBytes(t, s, op, c)
			return s.Stats().GPUThreads - before
		}
		small, large := cases[0], cases[len(cases)-1]
		threads(small) // a first call may also make tables, which stay
		if few, many := threads(small), threads(large); many < 2*few || many == 0 {
			t.Errorf("case %q launches %d threads, and %q only %d", small.Name, few, large.Name, many)
		}
	})
}

func allKernels(t *testing.T) []*kernel.Kernel {
	var all []*kernel.Kernel
	byName := map[string]*kernel.Kernel{}
	for _, op := range tensor.Ops() {
		for _, k := range op.Kernels {
			if other := byName[k.Name()]; other == nil {
				all, byName[k.Name()] = append(all, k), k
			} else if other != k {
				t.Errorf("two kernels are named %s", k.Name())
			}
		}
	}
	return all
}

func TestEveryKernelPassesTheVendorsCompilers(t *testing.T) {
	optest.SkipGPU(t)
	// TFHE's Integers need more than WebGPU guarantees, as docs/fhe.md says.
	isLarge := func(k *kernel.Kernel) bool { return strings.Contains(k.Name(), "_2x4096_") }
	rendertest.Check(t, slices.DeleteFunc(allKernels(t), isLarge)...)
	rendertest.CheckWith(t, 512, 32<<10, slices.DeleteFunc(allKernels(t), func(k *kernel.Kernel) bool { return !isLarge(k) })...)
}

func TestNoKernelSpillsRegisters(t *testing.T) {
	optest.SkipGPU(t)
	for _, k := range allKernels(t) {
		if _, err := render.Source(k, rendertest.Target(t, "sm_90")); errors.Is(err, ir.ErrDeclined) {
			continue
		}
		if b := rendertest.Compile(t, k, "sm_90"); b.SpillBytes != 0 {
			t.Errorf("%s spills %d bytes, with %d registers", k.Name(), b.SpillBytes, b.Registers)
		} else if b.Registers > 64 {
			t.Logf("%s has %d registers", k.Name(), b.Registers)
		}
	}
}
