package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// GGUF returns the metadata of a BPE, for a model with so many tokens. The caller adds the tokens that end a text.
func (t *Tokenizer) GGUF(size int) (map[string]any, error) {
	model, ok := t.model.(bpe)
	if !ok || model.Prefix != "" || model.Suffix != "" {
		return nil, unknown("tokenizer for a GGUF decoder", "other than BPE")
	}
	tokens, types := make([]string, size), slices.Repeat([]int32{unusedToken}, size)
	for id := range tokens {
		tokens[id] = fmt.Sprintf("[PAD%d]", id)
	}
	for id, token := range t.tokens {
		if int(id) >= size {
			continue // the model has no vector for it
		}
		tokens[id], types[id] = token, normalToken
		special, added := t.special[id]
		switch {
		case model.ByteFallback && len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x"):
			types[id] = byteToken
		case special:
			types[id] = controlToken
		case added && model.ByteFallback:
			tokens[id], types[id] = strings.ReplaceAll(token, "▁", " "), userToken
		case added:
			types[id] = userToken
		}
	}
	m := metadata{"tokens": tokens, "token_type": types, "add_bos_token": false, "add_eos_token": false}
	for i, p := range t.single {
		switch {
		case p.text != 0:
		case i == 0 && len(p.ids) == 1:
			m["add_bos_token"], m["bos_token_id"] = true, uint32(p.ids[0])
		default:
			return nil, unknown("template for a GGUF decoder", "with tokens after the text")
		}
	}
	for _, id := range model.unknown {
		m["unknown_token_id"] = uint32(id)
	}
	describe := t.describeByteLevel
	if model.ByteFallback {
		describe = t.describeSentencePiece
	}
	if err := describe(m, model); err != nil {
		return nil, err
	}
	values := map[string]any{}
	for key, value := range m {
		values[ggufPrefix+key] = value
	}
	return values, nil
}

func (t *Tokenizer) describeByteLevel(m metadata, model bpe) error {
	i := slices.IndexFunc(byteLevelKinds, func(k byteLevelKind) bool {
		return stepOf(k.normalizer).outline()+stepOf(k.splitter).outline() == t.outline && k.ignoresMerges == model.IgnoreMerges
	})
	if i < 0 {
		return unknown("pre-tokenizer for GGUF", t.outline)
	}
	pairs := slices.SortedFunc(maps.Keys(model.joins), func(a, b [2]int32) int { return cmp.Compare(model.joins[a].rank, model.joins[b].rank) })
	merges := make([]string, len(pairs))
	for rank, pair := range pairs {
		merges[rank] = t.tokens[pair[0]] + " " + t.tokens[pair[1]]
	}
	m["model"], m["pre"], m["merges"] = "gpt2", byteLevelKinds[i].names[0], merges
	return nil
}

// sentencePieceOutlines is the steps that only mark spaces, and whether they put one before the text.
var sentencePieceOutlines = map[string]bool{
	"Prepend ▁;Replace   ▁;": true, "Metaspace ▁ first;": true, "Metaspace ▁ always;": true,
	"Replace   ▁;": false, "Replace   ▁;Split   MergedWithPrevious;": false, "Metaspace ▁ never;": false,
}

func (t *Tokenizer) describeSentencePiece(m metadata, model bpe) error {
	addsSpace, known := sentencePieceOutlines[t.outline]
	if !known {
		return unknown("normalizer for GGUF", t.outline)
	}
	scores := slices.Repeat([]float32{-1e9}, len(m["tokens"].([]string)))
	for _, j := range model.joins {
		if int(j.id) < len(scores) {
			scores[j.id] = max(scores[j.id], -float32(j.rank))
		}
	}
	m["model"], m["pre"], m["scores"], m["add_space_prefix"] = "llama", "default", scores, addsSpace
	return nil
}

// outline lists the settings of a normalizer or pre-tokenizer that change its words, so that two can be compared.
func (s step) outline() (text string) {
	f := struct {
		Normalizers, Pretokenizers              []step
		Pattern                                 patternFile
		Prepend, Content, Replacement, Behavior string
		Scheme                                  string `json:"prepend_scheme"`
		Invert, Split                           bool
		Individual                              bool `json:"individual_digits"`
		AddsSpace                               bool `json:"add_prefix_space"`
		UsesRegex                               bool `json:"use_regex"`
	}{UsesRegex: s.Type == "ByteLevel"}
	if s.fields(&f) != nil || s.Type == "" || s.Type == "Sequence" {
		for _, inner := range slices.Concat(f.Normalizers, f.Pretokenizers) {
			text += inner.outline()
		}
		return text
	}
	words := []string{s.Type, f.Pattern.String, f.Pattern.Regex, f.Prepend, f.Content, f.Replacement, f.Behavior, f.Scheme}
	for i, set := range []bool{f.Invert, f.Split, f.Individual, f.AddsSpace, f.UsesRegex} {
		if set {
			words = append(words, []string{"invert", "split", "individual_digits", "add_prefix_space", "use_regex"}[i])
		}
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ") + ";"
}
