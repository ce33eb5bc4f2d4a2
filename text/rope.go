package text

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/tensor"
)

// ropeConfig is a rotary embedding, and how it is stretched for long texts.
type ropeConfig struct {
	Type     string  `json:"rope_type"`
	OldType  string  `json:"type"`
	Base     float64 `json:"rope_theta"`
	Factor   float64
	Low      float64 `json:"low_freq_factor"`
	High     float64 `json:"high_freq_factor"`
	Original float64 `json:"original_max_position_embeddings"`

	divisors []float32 // of the frequencies, as a GGUF file has them
}

func (c ropeConfig) kind() string { return cmp.Or(c.Type, c.OldType, "default") }

type rope struct {
	frequencies []float64
	interleaved bool // pairs neighbours, and not the two halves
}

func (f *files) rope(c ropeConfig, dim int) *rope {
	r, kind := &rope{}, c.kind()
	if kind != "default" && kind != "linear" && kind != "llama3" {
		f.unsupported("RoPE scaling", kind)
	}
	if dim%2 != 0 || !(c.Base >= 1) || kind != "default" && !(c.Factor > 0) {
		f.fail("got RoPE with a base of %v and a factor of %v on heads of %d: %w", c.Base, c.Factor, dim, tensor.ErrArgument)
	}
	for i := 0; f.err == nil && i < dim/2; i++ {
		frequency, kept := math.Pow(c.Base, -2*float64(i)/float64(dim)), 0.0
		if kind == "llama3" { // which keeps what turns often in the original context
			kept = min(max((c.Original*frequency/(2*math.Pi)-c.Low)/(c.High-c.Low), 0), 1)
		}
		if kind != "default" {
			frequency *= kept + (1-kept)/c.Factor
		}
		if c.divisors != nil {
			frequency /= float64(c.divisors[i])
		}
		r.frequencies = append(r.frequencies, frequency)
	}
	return r
}

// angles returns what turn needs for n positions from first on: cosines and signed sines, as [2, n, dim].
func (r *rope) angles(s *tensor.Session, first, n int) *tensor.Tensor {
	half := len(r.frequencies)
	table := make([]float32, 4*half*n)
	cosines, sines := table, table[2*half*n:]
	for i := range half * n {
		sin, cos := math.Sincos(float64(first+i/half) * r.frequencies[i%half])
		a, b := i+i/half*half, i+i/half*half+half
		if r.interleaved {
			a, b = 2*i, 2*i+1
		}
		cosines[a], cosines[b], sines[a], sines[b] = float32(cos), float32(cos), float32(-sin), float32(sin)
	}
	return tensor.FromSlice(s, table, 2, n, 2*half)
}

// turner returns the function that turns heads [1, heads, n, dim] by some angles.
func (r *rope) turner(s *tensor.Session, angles *tensor.Tensor) func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	half := len(r.frequencies)
	partners := make([]int32, 2*half)
	for i := range partners {
		partners[i] = int32((i + half) % (2 * half))
		if r.interleaved {
			partners[i] = int32(i ^ 1)
		}
	}
	cos, sin, swap := s.Slice(angles, 0, 0, 1), s.Slice(angles, 0, 1, 2), tensor.FromSlice(s, partners)
	return func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
		swapped := s.Gather(x, swap, 3) // first, so that the rest is one chain
		return s.Add(s.Mul(x, cos), s.Mul(swapped, sin))
	}
}
