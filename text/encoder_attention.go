package text

import (
	"math/bits"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// group is the rows of some texts that attend in one call, at one length.
type group struct {
	start, end, length int
	mask               *tensor.Tensor // or nil
	// padded picks rows up to that length for each text, and unpadded picks the texts' own out of those. Both may be nil.
	padded, unpadded *tensor.Tensor
}

// groups takes the lengths of a batch's texts, in order. A group costs a GPU ten launches in each layer, so there a text's length is rounded up.
func (e *encoder) groups(s *tensor.Session, lengths []int) (groups []group) {
	step := 1
	if s.Backend() != tensor.CPU && e.distances == nil {
		step = 16
	}
	for rows := 0; len(lengths) > 0; {
		g, n := group{start: rows, length: ints.CeilDiv(lengths[0], step) * step}, 0
		for ; n < len(lengths) && lengths[n] > g.length-step; n++ {
			rows += lengths[n]
		}
		g.end, g.mask = rows, e.biasByDistance(s, g.length)
		if step > 1 {
			g.pad(s, lengths[:n])
		}
		groups, lengths = append(groups, g), lengths[n:]
	}
	return groups
}

// pad repeats the last row of each text, and hides those keys.
func (g *group) pad(s *tensor.Session, lengths []int) {
	var padded, unpadded []int32
	var visible []bool
	for _, length := range lengths {
		for i := range g.length {
			if i < length {
				unpadded = append(unpadded, int32(len(padded)))
			}
			padded, visible = append(padded, int32(g.start+len(unpadded)-1)), append(visible, i < length)
		}
	}
	g.padded, g.unpadded, g.mask = tensor.FromSlice(s, padded), tensor.FromSlice(s, unpadded), tensor.FromSlice(s, visible, len(lengths), 1, 1, g.length)
}

func (e *encoder) attend(s *tensor.Session, groups []group, q, k, v *tensor.Tensor) *tensor.Tensor {
	parts := make([]*tensor.Tensor, len(groups))
	for i, g := range groups {
		heads := func(x *tensor.Tensor) *tensor.Tensor {
			if g.padded != nil {
				x = s.Gather(x, g.padded, 0)
			} else if len(groups) > 1 {
				x = s.Slice(x, 0, g.start, g.end)
			}
			return splitHeads(s, x, g.length, e.width/e.heads)
		}
		parts[i] = joinHeads(s, ml.New(s).Attention(heads(q), heads(k), heads(v), ml.AttentionOptions{Mask: g.mask}))
		if g.unpadded != nil {
			parts[i] = s.Gather(parts[i], g.unpadded, 0)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return s.Concat(0, parts...)
}

// distanceBuckets is 16 for each side: the distances below 8, and then half octaves.
const distanceBuckets = 32

// biasByDistance returns what MPNet adds to each head's scores, or nil.
func (e *encoder) biasByDistance(s *tensor.Session, length int) *tensor.Tensor {
	if e.distances == nil {
		return nil
	}
	bias := make([]float32, e.heads*length*length)
	for at := range length * length {
		ahead := at%length - at/length
		bucket := max(ahead, -ahead)
		if bucket >= 8 {
			bucket = min(1+bits.Len(uint(bucket*bucket)), 15)
		}
		if ahead > 0 {
			bucket += distanceBuckets / 2
		}
		for head := range e.heads {
			bias[head*length*length+at] = e.distances[bucket*e.heads+head]
		}
	}
	return tensor.FromSlice(s, bias, e.heads, length, length)
}
