// Package tokenizer reads a tokenizer.json or a GGUF file's metadata, and gives the tokens that the tokenizers library does.
//
// Text is cut at its added tokens, and each rest is normalised, cut into words, and then into
// the model's tokens. A step that is not known is an error when the file is read.
package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	raw, normalized addedTokens // that are found before normalising, and after
	normalize       func(string) string
	split           splitter
	model           model
	single, pair    template
	decode          decoder
	tokens          map[int32]string
	special         map[int32]bool
	outline         string    // of the normalizer and the pre-tokenizer
	caches          sync.Pool // of map[string][]int32, the tokens of recent words
}

// model cuts a word into tokens.
type model interface {
	appendTokens(ids []int32, word string) []int32
}

// step is a JSON object whose type says what its other fields are.
type step struct {
	Type string
	json json.RawMessage
}

func (s *step) UnmarshalJSON(data []byte) error {
	var head struct{ Type string }
	err := json.Unmarshal(data, &head)
	s.Type, s.json = head.Type, append(s.json[:0], data...)
	return err
}

// fields reads a step's other fields into a struct that holds their defaults.
func (s step) fields(into any) error {
	if s.json == nil {
		return nil
	}
	return json.Unmarshal(s.json, into)
}

func unknown(what, name string) error {
	return fmt.Errorf("the %s %q is not supported: %w", what, name, errors.ErrUnsupported)
}

// file is a tokenizer.json.
type file struct {
	Added         []addedToken `json:"added_tokens"`
	Normalizer    step
	PreTokenizer  step `json:"pre_tokenizer"`
	PostProcessor step `json:"post_processor"`
	Decoder       step
	Model         modelFile
}

// Parse reads the contents of a tokenizer.json.
func Parse(data []byte) (*Tokenizer, error) {
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, err
	}
	return f.build()
}

func (f *file) build() (*Tokenizer, error) {
	t := &Tokenizer{special: map[int32]bool{}, single: template{{text: 1}}, pair: template{{text: 1}, {text: 2, segment: 1}}}
	t.caches.New = func() any { return map[string][]int32{} }
	t.outline = f.Normalizer.outline() + f.PreTokenizer.outline()
	var errs [5]error
	t.normalize, errs[0] = newNormalizer(f.Normalizer)
	t.split, errs[1] = newSplitter(f.PreTokenizer)
	t.decode, errs[2] = newDecoder(f.Decoder)
	t.model, t.tokens, errs[3] = f.Model.build()
	errs[4] = t.setTemplates(f.PostProcessor)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for _, a := range f.Added {
		if a.ID < 0 {
			return nil, fmt.Errorf("the added token %q has the id %d", a.Content, a.ID)
		}
		t.tokens[a.ID], t.special[a.ID] = a.Content, a.Special
		if a.Normalized {
			a.Content = t.normalize(a.Content)
			t.normalized.add(a)
		} else {
			t.raw.add(a)
		}
	}
	return t, nil
}

// Encode returns a text's tokens, with none added. Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Encode(text string) []int32 {
	const longestCached, mostCached = 64, 1 << 15
	cache := t.caches.Get().(map[string][]int32)
	defer t.caches.Put(cache)
	ids, first := make([]int32, 0, len(text)/3+2), true
	var words []string
	added := func(id int32) { ids, first = append(ids, id), false }
	t.raw.cut(strings.ToValidUTF8(text, "\ufffd"), added, func(rest string) {
		t.normalized.cut(t.normalize(rest), added, func(rest string) {
			words, first = t.split(words[:0], rest, first), false
			for _, word := range words {
				if known, ok := cache[word]; ok {
					ids = append(ids, known...)
					continue
				}
				start := len(ids)
				if ids = t.model.appendTokens(ids, word); len(word) > longestCached {
					continue
				}
				if len(cache) == mostCached {
					clear(cache)
				}
				cache[strings.Clone(word)] = append([]int32(nil), ids[start:]...)
			}
		})
	})
	return ids
}

// Decode returns the text of some tokens, without the special ones and any that it does not have.
func (t *Tokenizer) Decode(ids []int32) string {
	var tokens []string
	for _, id := range ids {
		if token, ok := t.tokens[id]; ok && !t.special[id] {
			tokens = append(tokens, token)
		}
	}
	return strings.Join(t.decode(tokens), "")
}

// Token returns the text by which the file knows a token, or "".
func (t *Tokenizer) Token(id int32) string { return t.tokens[id] }
