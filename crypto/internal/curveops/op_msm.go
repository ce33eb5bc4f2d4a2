package curveops

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// MSM returns the sum of the first points, each times its scalar, of which there
// is at least one.
//
// A GPU sorts the points into Pippenger's buckets by signed digits, a piece at a time, and
// sums those. It then sums the buckets whose numbers have each bit set. The host
// combines these few hundred sums, as that is one chain of doublings.
var MSM = tensor.MustRegister(&tensor.Op{
	Name: "crypto.msm", Doc: "Σ scalar·point in G1 or G2 of BLS12-381 or BN254",
	Inputs: []string{"points", "scalars"}, Outputs: []string{"sum"}, Attrs: []tensor.Attr{groupAttr},
	Shape: func(p *tensor.Plan) error {
		g, err := find(p.Attrs, "group", groups)
		if err != nil {
			return err
		}
		p.Output(tensor.Uint64, g.pointWords())
		p.Require(0, g.base.reduced)
		p.Require(1, g.scalars.reduced)
		if err := cmp.Or(p.Want(0, tensor.Uint64, tensor.Dynamic, g.pointWords()), p.Want(1, tensor.Uint64, tensor.Dynamic, g.scalars.words)); err != nil {
			return err
		}
		if n, most := rows(p.In[1]), rows(p.In[0]); n == 0 || n > most {
			return fmt.Errorf("scalars: got %d, want at least 1 and no more than the %d points: %w", n, most, tensor.ErrShape)
		}
		return nil
	},
	Reference: func(c *tensor.Call) error {
		g, sum := groupOf(c.Attrs), words(c.Out[0])
		for i, k := range g.scalars.decode(words(c.In[1])) {
			copy(sum, g.plus(sum, g.times(row(c.In[0], i), k)))
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		g := groupOf(c.Attrs)
		sum, err := g.msm(hostOf(c), words(c.In[0])[:c.In[1].Shape[0]*g.pointWords()], words(c.In[1]))
		copy(words(c.Out[0]), sum)
		return err
	},
	GPU: msmOnGPU, Streams: true,
	Supports: indexesByWords,
	Kernels: prim.SorterKernels(append(
		kernelsOf(groups, func(g *group) []*kernel.Kernel {
			return []*kernel.Kernel{g.accumulateKernel, g.combineKernel, g.scalars.digitsKernel}
		}), scatterKernel, repeatKernel, planesKernel, prim.Fill)...),
	Cases: msmCases,
	Work:  func(p *tensor.Plan) float64 { return float64(rows(p.In[1]) * groupOf(p.Attrs).pointWords()) },
})

// msmLimits bounds an MSM's work and memory on a kind of device.
type msmLimits struct {
	bucketBytes int
	entries     int // sorted at once, in 16 bytes each
	chunkLength int // additions in a thread
}

var (
	cudaLimits = msmLimits{bucketBytes: math.MaxInt32, entries: 1 << 25, chunkLength: 128}
	// These suit WebGPU's buffers of 128 MiB, and a display's watchdog.
	otherLimits = msmLimits{bucketBytes: 64 << 20, entries: 1 << 22, chunkLength: 32}
)

// streamedBytes is the most of a piece that comes from the host. The queue takes
// that much while the GPU works on the piece before.
const streamedBytes = 24 << 20

// windows is how scalars are cut into signed digits. Each has a bucket for every magnitude from 1.
type windows struct{ width, count int }

func (w windows) buckets() int { return w.count << (w.width - 1) }

// chooseWindows returns those with the fewest additions for n points. A scalar is negated if
// that makes it smaller, so the modulus's bits have room for the last carry.
func (g *group) chooseWindows(n, bucketBytes int) (best windows) {
	least := math.Inf(1)
	for width := 2; ; width++ {
		w := windows{width, ints.CeilDiv(g.scalars.modulus().BitLen(), width)}
		if w.buckets() > bucketBytes/4/g.projectiveLimbs() {
			return best
		}
		const bucketCost = 2.5 // two full additions and some passes, in mixed additions
		cost := float64(w.count)*float64(n) + bucketCost*float64(w.buckets())
		if cost < least {
			best, least = w, cost
		}
	}
}

// pieceLength returns how many points to take at once.
func pieceLength(c *tensor.GPUCall, w windows, limits msmLimits) int {
	const shortest = 1 << 17 // that repays its launches
	n, most, rowBytes := rows(c.In[1].Spec), limits.entries/w.count, 0
	for i, x := range c.In {
		if c.IsStreamed(i) {
			rowBytes += 8 * x.Shape[1]
		}
	}
	if rowBytes > 0 { // the first piece's copy overlaps nothing
		most = min(most, streamedBytes/rowBytes, max(n/4, shortest))
	}
	return ints.CeilDiv(n, ints.CeilDiv(n, most))
}

func msmOnGPU(c *tensor.GPUCall) error {
	g, n, limits := groupOf(c.Attrs), rows(c.In[1].Spec), otherLimits
	if c.Backend() == tensor.CUDA {
		limits = cudaLimits
	}
	w := g.chooseWindows(n, limits.bucketBytes)
	piece := pieceLength(c, w, limits)
	sorter := newBucketSorter(c, g, w, piece)
	buckets := newBuckets(c, g, sorter, limits.chunkLength)
	for start := 0; start < n; start += piece {
		end := min(start+piece, n)
		c.Rows(0, start, end, func(points tensor.Buffer, firstPoint int) {
			c.Rows(1, start, end, func(scalars tensor.Buffer, firstScalar int) {
				sorter.sort(points, firstPoint, scalars, firstScalar, end-start)
			})
			buckets.accumulate(points, end-start)
		})
	}
	planes, shifts := buckets.reduce()
	c.SetOutput(0, tensor.ArrayOf(g.horner(mem.Cast[uint64](c.Download(planes).Data), shifts)))
	return nil
}
