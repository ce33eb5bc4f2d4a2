package text

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// ggufFileTypes has llama.cpp's number for each type that [WriteGGUF] takes.
var ggufFileTypes = map[string]uint32{"f32": 0, "f16": 1, "q4_0": 2, "q8_0": 7, "q5_0": 8, "q4_k": 14, "q4_k_m": 15, "q6_k": 18}

// GGUFOptions says how to store a model.
type GGUFOptions struct {
	// Type is that of the matrices: f32, f16, q8_0, q6_k, q5_0, q4_k_m, q4_k or q4_0.
	Type string
	// Stored, if not nil, is shown each tensor as it is made, with its float32 values before and after.
	Stored func(name string, t gguf.Tensor, before, after []float32)
	// Download is as in [Options].
	Download func(file string, done, total int64)
}

// WriteGGUF stores a model of [LoadGenerator]'s, with its tokenizer and chat template, in a file that
// llama.cpp runs too. The file appears whole or not at all, and is held in memory until then.
func WriteGGUF(ctx context.Context, s *tensor.Session, model, path string, o GGUFOptions) error {
	fileType, known := ggufFileTypes[o.Type]
	if !known {
		return fmt.Errorf("kiln: text: got the type %q, want one of %q: %w", o.Type, slices.Sorted(maps.Keys(ggufFileTypes)), tensor.ErrArgument)
	}
	s = s.WithContext(ctx).Scope()
	defer s.Close()
	out, err := load(ctx, model, Options{Download: o.Download}, func(f *files) *ggufWriter {
		if f.gguf != nil {
			f.fail("it is a GGUF file already, want a model's folder: %w", tensor.ErrArgument)
		}
		g := &ggufWriter{GGUFOptions: o, c: f.decoderConfig(), tensors: map[string]gguf.Tensor{}}
		g.describeTokenizer(f)
		g.describe(f)
		f.withWeights(s, Float32, decoderPrefixes, func(w *weights) {
			w.divert = func(name string, a tensor.Array) { w.err = g.add(s, name, a) }
			w.decoder(g.c)
		})
		return g
	})
	if err != nil {
		return err
	}
	out.metadata["general.file_type"], out.metadata["general.quantization_version"] = fileType, uint32(2)
	return gguf.WriteFile(path, out.tensors, out.metadata)
}

type ggufWriter struct {
	GGUFOptions
	c        decoderConfig
	metadata map[string]any
	tensors  map[string]gguf.Tensor
}

func (g *ggufWriter) describeTokenizer(f *files) {
	t, chat, ends := f.tokenizer(), f.chatTemplate(), f.endTokens()
	if f.err != nil {
		return
	}
	if g.metadata, f.err = t.GGUF(g.c.Vocabulary); f.err != nil {
		return
	}
	if chat.source != "" {
		g.metadata["tokenizer.chat_template"] = chat.source
	}
	tokens := g.metadata["tokenizer.ggml.tokens"].([]string)
	idOf := func(name string) int32 {
		token, _ := chat.tokens[name+"_token"].(string)
		return int32(slices.Index(tokens, token))
	}
	// The first is the one that the template means.
	ends = slices.DeleteFunc(ends, func(id int32) bool { return id == idOf("eos") })
	ids := slices.DeleteFunc(append([]int32{idOf("eos")}, ends...), func(id int32) bool { return id < 0 || int(id) >= len(tokens) })
	for i, role := range []string{"eos", "eot", "eom"}[:min(len(ids), 3)] {
		g.metadata["tokenizer.ggml."+role+"_token_id"] = uint32(ids[i])
	}
	if id := idOf("bos"); id >= 0 && g.metadata["tokenizer.ggml.bos_token_id"] == nil {
		g.metadata["tokenizer.ggml.bos_token_id"] = uint32(id)
	}
}

// describe refuses what the format cannot say.
func (g *ggufWriter) describe(f *files) {
	c := &g.c
	if f.err != nil {
		return
	}
	full, sliding := c.ropes()
	architecture := cmp.Or(ggufArchitectures[c.Type], "llama")
	set := func(key string, value any) { g.metadata[architecture+"."+key] = value }
	for i := range c.Layers {
		switch {
		case c.Type == "gemma3_text" && c.slides(i) != ((i+1)%6 != 0):
			f.unsupported("option for GGUF", "layer_types")
		case c.Type != "gemma3_text" && c.slides(i) && c.Window > 0: // within which the window hides nothing
			c.Positions = min(c.Positions, c.Window)
		}
	}
	if c.Type == "gemma3_text" {
		if cmp.Or(c.QueryScalar, 256) != c.ggufQueryScalar() || sliding.kind() != "default" {
			f.unsupported("option for GGUF", "query_pre_attn_scalar or local RoPE scaling")
		}
		set("attention.sliding_window", uint32(c.Window))
		set("rope.freq_base_swa", float32(sliding.Base))
	}
	if (c.Type == "qwen2" || c.Type == "gpt2") && c.Heads*c.HeadDim != c.Width {
		f.unsupported("option for GGUF", "head_dim")
	}
	if want := map[bool]tensor.Activation{false: tensor.SiLU, true: tensor.GELUTanh}[c.isGemma() || c.Type == "gpt2"]; activations[c.Activation] != want {
		f.unsupported("activation for GGUF", c.Activation)
	}
	g.metadata["general.architecture"] = architecture
	for key, size := range c.ggufSizes() {
		set(key, uint32(*size))
	}
	set("attention.value_length", uint32(c.HeadDim))
	set(c.ggufEpsKey(), float32(c.Eps))
	if c.Type != "gpt2" {
		set("rope.dimension_count", uint32(c.HeadDim))
		set("rope.freq_base", float32(full.Base))
	}
	switch kind := full.kind(); {
	case kind == "linear":
		set("rope.scaling.type", kind)
		set("rope.scaling.factor", float32(full.Factor))
	case kind == "llama3" && architecture == "llama":
		var divisors []float32
		for i, frequency := range f.rope(full, c.HeadDim).frequencies {
			divisors = append(divisors, float32(math.Pow(full.Base, -2*float64(i)/float64(c.HeadDim))/frequency))
		}
		g.tensors[ropeDivisors], _ = gguf.FromArray(tensor.ArrayOf(divisors))
	case kind != "default":
		f.unsupported("RoPE scaling for GGUF", kind)
	}
}

// add stores a tensor under llama.cpp's name, and in its layout.
func (g *ggufWriter) add(s *tensor.Session, name string, a tensor.Array) error {
	s = s.Scope()
	defer s.Close()
	name = ggufName(g.c.Type, name)
	x, turned := s.WrapArray(a), strings.Contains(name, ".attn_q.") || strings.Contains(name, ".attn_k.")
	switch {
	case g.c.isGemma() && strings.HasSuffix(name, "norm.weight"):
		x = s.AddScalar(x, 1)
	case g.c.Type == "gpt2" && x.Rank() == 2 && strings.HasPrefix(name, "blk."):
		x = s.Transpose(x, 1, 0)
	case turned && g.metadata["general.architecture"] == "llama": // whose RoPE pairs neighbours
		x = s.Reshape(s.Transpose(s.Reshape(x, x.Dim(0)/g.c.HeadDim, 2, g.c.HeadDim/2, x.Len()/x.Dim(0)), 0, 2, 1, 3), a.Shape...)
	}
	t, after, err := encode(s, x, g.typeOf(name, x.Shape()))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	g.tensors[name] = t
	if g.Stored == nil {
		return nil
	}
	before, err := x.Float32s()
	if err != nil {
		return err
	}
	stored, err := after().Float32s()
	if err == nil {
		g.Stored(name, t, before, stored)
	}
	return err
}

func encode(s *tensor.Session, x *tensor.Tensor, kind string) (t gguf.Tensor, values func() *tensor.Tensor, err error) {
	dtype, isFloat := map[string]tensor.DType{"f32": tensor.Float32, "f16": tensor.Float16}[kind]
	if !isFloat {
		q := ml.New(s).Quantize(x, ml.Format(kind))
		t, err = q.GGUF()
		return t, func() *tensor.Tensor { return ml.New(s).Dequantize(q) }, err
	}
	x = as(s, x, dtype)
	a, err := x.Array()
	if err == nil {
		t, err = gguf.FromArray(a)
	}
	return t, func() *tensor.Tensor { return as(s, x, tensor.Float32) }, err
}

// typeOf gives more bits to the matrices that llama.cpp does, and to those whose rows are no whole number of blocks.
func (g *ggufWriter) typeOf(name string, shape []int) string {
	if len(shape) < 2 || name == "position_embd.weight" {
		return "f32"
	}
	var layer int
	_, _ = fmt.Sscanf(name, "blk.%d.", &layer) // a name with no layer does not need one
	kind, eighth := strings.TrimSuffix(g.Type, "_m"), g.c.Layers/8
	isHead := name == "output.weight" || g.c.Tied && name == "token_embd.weight"
	sensitive := (layer < eighth || layer >= 7*g.c.Layers/8 || (layer-eighth)%3 == 2) && (strings.Contains(name, "attn_v") || strings.Contains(name, "ffn_down"))
	if isHead && kind[0] == 'q' && kind != "q8_0" || sensitive && g.Type == "q4_k_m" {
		kind = "q6_k"
	}
	for kind[0] == 'q' && shape[1]%ml.Format(kind).BlockLen() != 0 {
		kind = cmp.Or(map[string]string{"q4_k": "q5_0", "q6_k": "q8_0"}[kind], "f16")
	}
	return kind
}
