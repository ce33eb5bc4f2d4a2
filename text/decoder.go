package text

import (
	"slices"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// decoder is a model of GPT-2's or Llama's kind.
type decoder struct {
	mapping           *mapping
	words, head       linear
	positions         linear // GPT-2's
	layers            []decoderLayer
	last              norm
	keyHeads, headDim int
	maxTokens         int
	wordScale, scale  float64 // of the tokens' vectors, and of attention's scores
}

type decoderLayer struct {
	layer
	qNorm, kNorm, afterAttention, afterForward norm
	rope                                       *rope // or nil
	window                                     int   // of tokens that one sees, or 0 for all
}

// run is one text's way through a decoder.
type run struct {
	*decoder
	caches []*ml.KVCache
	ropes  []*rope          // each once
	step   *tensor.Function // forward, for one token
}

// start returns a run of up to so many tokens, which belongs to s.
func (d *decoder) start(s *tensor.Session, tokens int) *run {
	r := &run{decoder: d}
	for _, l := range d.layers {
		r.caches = append(r.caches, ml.New(s).NewKVCache(tensor.Float32, 1, d.keyHeads, tokens, d.headDim))
		if l.rope != nil && !slices.Contains(r.ropes, l.rope) {
			r.ropes = append(r.ropes, l.rope)
		}
	}
	r.step = s.Compile(r.forward)
	return r
}

// length returns the tokens so far.
func (r *run) length() int { return r.caches[0].Len() }

// add takes more tokens, and returns the logits after the last.
func (r *run) add(s *tensor.Session, tokens []int32) (logits []float32, err error) {
	for part := range slices.Chunk(tokens, 512) {
		if logits, err = r.addPart(s, part); err != nil {
			return nil, err
		}
	}
	return logits, nil
}

func (r *run) addPart(s *tensor.Session, tokens []int32) ([]float32, error) {
	s = s.Scope()
	defer s.Close()
	n, x := len(tokens), r.words.rows(s, tokens)
	if r.wordScale != 0 {
		x = s.Scale(x, r.wordScale)
	}
	if r.positions != (linear{}) {
		x = s.Add(x, s.Slice(r.positions.weight, 0, r.length(), r.length()+n))
	}
	inputs := []*tensor.Tensor{x}
	for _, rope := range r.ropes {
		inputs = append(inputs, rope.angles(s, r.length(), n))
	}
	forward := r.forward
	if n == 1 {
		forward = func(s *tensor.Session, in []*tensor.Tensor) ([]*tensor.Tensor, error) { return r.step.Call(s, in...) }
	}
	out, err := forward(s, inputs)
	if err != nil {
		return nil, err
	}
	return out[0].Float32s()
}

// forward takes the tokens' vectors and each rope's angles, fills the caches, and returns the logits after the last token.
func (r *run) forward(s *tensor.Session, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
	n := in[0].Dim(0)
	turns := map[*rope]func(*tensor.Session, *tensor.Tensor) *tensor.Tensor{nil: func(_ *tensor.Session, x *tensor.Tensor) *tensor.Tensor { return x }}
	for i, rope := range r.ropes {
		turns[rope] = rope.turner(s, in[1+i])
	}
	x := through(s, s.Keep(in[0]), len(r.layers), func(s *tensor.Session, i int, x *tensor.Tensor) *tensor.Tensor {
		l := &r.layers[i]
		h, turn := l.q.input(s, l.attentionNorm.apply(s, x)), turns[l.rope]
		heads := func(of linear) *tensor.Tensor { return splitHeads(s, of.apply(s, h, ""), n, r.headDim) }
		mixed, err := s.Callback(r.attender(i), turn(s, l.qNorm.apply(s, heads(l.q))), turn(s, l.kNorm.apply(s, heads(l.k))), heads(l.v))
		if err != nil {
			return tensor.Failed(err)
		}
		joined := joinHeads(s, mixed[0])
		if i == len(r.layers)-1 && n > 1 { // the other rows have done their work in the caches
			x, joined = s.Slice(x, 0, n-1, n), s.Slice(joined, 0, n-1, n)
		}
		x = s.Add(x, l.afterAttention.apply(s, l.out.apply(s, joined, "")))
		return s.Add(x, l.afterForward.apply(s, l.apply(s, l.forwardNorm.apply(s, x))))
	})
	logits := r.head.apply(s, r.last.apply(s, x), "")
	return []*tensor.Tensor{logits}, logits.Err()
}

// attender returns the part of a layer that depends on the length so far. It takes q, k and v.
func (r *run) attender(layer int) tensor.Body {
	return func(s *tensor.Session, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		cache, window, o := r.caches[layer], r.layers[layer].window, ml.AttentionOptions{Causal: true, Scale: r.scale}
		if n := in[0].Dim(2); window > 0 && cache.Len()+n > window {
			o.Mask = windowMask(s, cache.Len(), n, window)
		}
		if err := ml.New(s).Append(cache, in[1], in[2]); err != nil {
			return nil, err
		}
		mixed := ml.New(s).CachedAttention(in[0], cache, o)
		return []*tensor.Tensor{mixed}, mixed.Err()
	}
}

func windowMask(s *tensor.Session, before, n, window int) *tensor.Tensor {
	visible := make([]bool, n*(before+n))
	for i := range visible {
		query, key := before+i/(before+n), i%(before+n)
		visible[i] = query-key < window
	}
	return tensor.FromSlice(s, visible, n, before+n)
}
