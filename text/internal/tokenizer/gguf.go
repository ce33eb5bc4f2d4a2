package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A GGUF file names its kind of tokenizer, where a tokenizer.json lists the steps. This file maps one to the other.

const ggufPrefix = "tokenizer.ggml."

// The types of token.
const (
	normalToken = 1 + iota
	unknownToken
	controlToken
	userToken
	unusedToken
	byteToken
)

const (
	byteLevelJSON = `{"type": "ByteLevel", "add_prefix_space": false, "use_regex": %t}`
	wordsJSON     = `{"type": "Sequence", "pretokenizers": [{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": %q}}, ` + byteLevelJSON + `]}`
	wordsRegex    = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// byteLevelKind is a byte-level BPE's way to cut words. A file is written with the first of its names.
type byteLevelKind struct {
	names                []string
	normalizer, splitter string
	ignoresMerges        bool
}

var byteLevelKinds = []byteLevelKind{
	{names: []string{"gpt-2", "phi-2"}, splitter: fmt.Sprintf(byteLevelJSON, true)},
	{
		names:    []string{"smollm", "starcoder", "refact"},
		splitter: `{"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true}, ` + fmt.Sprintf(byteLevelJSON, true) + `]}`,
	},
	{names: []string{"llama-bpe", "llama3", "llama-v3"}, splitter: fmt.Sprintf(wordsJSON, fmt.Sprintf(wordsRegex, `\p{N}{1,3}`), false), ignoresMerges: true},
	{names: []string{"qwen2", "deepseek-r1-qwen"}, normalizer: `{"type": "NFC"}`, splitter: fmt.Sprintf(wordsJSON, fmt.Sprintf(wordsRegex, `\p{N}`), false)},
}

// stepOf takes JSON of this file's own, or none.
func stepOf(text string) (s step) {
	_ = json.Unmarshal([]byte(text), &s)
	return s
}

// metadata is a GGUF file's.
type metadata map[string]any

func get[T any](m metadata, key string, otherwise T) T {
	if value, ok := m[ggufPrefix+key].(T); ok {
		return value
	}
	return otherwise
}

// token returns the special token of a role, if the file has one.
func (m metadata) token(role string) []int32 {
	if id := get(m, role+"_token_id", uint32(math.MaxUint32)); int64(id) < int64(len(get[[]string](m, "tokens", nil))) {
		return []int32{int32(id)}
	}
	return nil
}

// FromGGUF reads the tokenizer in a GGUF file's metadata.
func FromGGUF(values map[string]any) (*Tokenizer, error) {
	m := metadata(values)
	tokens := get[[]string](m, "tokens", nil)
	types, scores := get(m, "token_type", slices.Repeat([]int32{normalToken}, len(tokens))), get(m, "scores", make([]float32, len(tokens)))
	if len(tokens) == 0 || len(types) != len(tokens) || len(scores) != len(tokens) {
		return nil, fmt.Errorf("got %d tokens, %d types and %d scores, want a tokenizer", len(tokens), len(types), len(scores))
	}
	f, kind := file{Model: modelFile{Type: "BPE", ids: make(map[string]int32, len(tokens))}}, get(m, "model", "")
	for id, token := range tokens {
		switch types[id] {
		case unknownToken, controlToken, userToken:
			f.Added = append(f.Added, addedToken{ID: int32(id), Content: token, Special: types[id] != userToken})
		case unusedToken:
			continue
		}
		f.Model.ids[token] = int32(id)
	}
	for _, id := range m.token("unknown") {
		f.Model.Unknown = tokens[id]
	}
	starts, ends, last := true, false, m.token("eos")
	switch kind {
	case "gpt2":
		pre := get(m, "pre", "default")
		i := slices.IndexFunc(byteLevelKinds, func(k byteLevelKind) bool { return slices.Contains(k.names, pre) })
		if i < 0 {
			return nil, unknown("pre-tokenizer", pre)
		}
		k := byteLevelKinds[i]
		f.Normalizer, f.PreTokenizer, f.Decoder = stepOf(k.normalizer), stepOf(k.splitter), stepOf(`{"type": "ByteLevel"}`)
		f.Model.IgnoreMerges, starts = k.ignoresMerges, k.ignoresMerges
		for _, both := range get[[]string](m, "merges", nil) {
			left, right, _ := strings.Cut(both, " ")
			f.Model.Merges = append(f.Model.Merges, merge{left, right})
		}
	case "llama":
		f.asSentencePiece(tokens, scores, get(m, "add_space_prefix", true))
	case "t5":
		f.asUnigram(m, scores)
		starts, ends = false, true
	case "bert":
		f.asWordPiece(tokens, types)
		ends, last = true, m.token("seperator") //nolint:misspell // as the format has it
	default:
		return nil, unknown("GGUF tokenizer", kind)
	}
	t, err := f.build()
	if err != nil {
		return nil, err
	}
	if get(m, "add_bos_token", starts) {
		t.single = slices.Insert(t.single, 0, part{ids: m.token("bos")})
	}
	if get(m, "add_eos_token", ends) || kind == "bert" {
		t.single = append(t.single, part{ids: last})
	}
	return t, nil
}

// asSentencePiece makes a BPE that joins any two tokens which make a third, the one with the best score first.
func (f *file) asSentencePiece(tokens []string, scores []float32, addsSpace bool) {
	var prepend, strip string
	if addsSpace {
		prepend, strip = `{"type": "Prepend", "prepend": "▁"}, `, `, {"type": "Strip", "content": " ", "start": 1}`
	}
	f.Normalizer = stepOf(`{"type": "Sequence", "normalizers": [` + prepend + `{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}`)
	f.Decoder = stepOf(`{"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, ` +
		`{"type": "ByteFallback"}, {"type": "Fuse"}` + strip + `]}`)
	f.Model.ByteFallback, f.Model.FuseUnknown = true, true
	ascending := slices.Sorted(slices.Values(scores))
	for id, token := range tokens {
		place, _ := slices.BinarySearch(ascending, scores[id])
		for at := range token {
			if f.Model.has(token) && at > 0 && f.Model.has(token[:at]) && f.Model.has(token[at:]) {
				f.Model.Merges, f.Model.ranks = append(f.Model.Merges, merge{token[:at], token[at:]}), append(f.Model.ranks, int32(-place))
			}
		}
	}
}

func (f *file) asUnigram(m metadata, scores []float32) {
	var steps []string
	if charsmap := get[[]byte](m, "precompiled_charsmap", nil); charsmap != nil {
		quoted, _ := json.Marshal(charsmap) // which cannot fail
		steps = append(steps, fmt.Sprintf(`{"type": "Precompiled", "precompiled_charsmap": %s}`, quoted))
	}
	if get(m, "remove_extra_whitespaces", false) {
		steps = append(steps, `{"type": "Replace", "pattern": {"Regex": "^ +| +\\z| (?= )"}, "content": ""}`)
	}
	f.Normalizer = stepOf(`{"type": "Sequence", "normalizers": [` + strings.Join(steps, ", ") + `]}`)
	f.PreTokenizer = stepOf(fmt.Sprintf(`{"type": "Metaspace", "add_prefix_space": %t}`, get(m, "add_space_prefix", false)))
	f.Decoder, f.Model.Type = f.PreTokenizer, "Unigram"
	for _, score := range scores {
		f.Model.scores = append(f.Model.scores, float64(score))
	}
}

// asWordPiece marks the tokens that continue a word, where the file marks those that start one. As in llama.cpp, case is dropped.
func (f *file) asWordPiece(tokens []string, types []int32) {
	f.Normalizer, f.PreTokenizer = stepOf(`{"type": "BertNormalizer"}`), stepOf(`{"type": "BertPreTokenizer"}`)
	f.Decoder = stepOf(`{"type": "WordPiece", "prefix": "##", "cleanup": true}`)
	f.Model.Type, f.Model.Prefix, f.Model.LongestWord = "WordPiece", "##", 100
	clear(f.Model.ids)
	for id, token := range tokens {
		word, starts := strings.CutPrefix(token, "▁")
		if !starts && types[id] == normalToken && !strings.HasPrefix(token, "[unused") {
			word = "##" + word
		}
		f.Model.ids[word] = int32(id)
	}
}
