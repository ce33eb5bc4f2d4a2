package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// modelFile has the fields of every kind of model.
type modelFile struct {
	Type         string
	Vocab        json.RawMessage
	Merges       []merge
	Unknown      string `json:"unk_token"`
	UnknownID    *int32 `json:"unk_id"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	LongestWord  int    `json:"max_input_chars_per_word"`
	FuseUnknown  bool   `json:"fuse_unk"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
	Dropout      float64

	// A GGUF file gives these in place of Vocab. Its merges may share a rank.
	ids    map[string]int32
	scores []float64
	ranks  []int32
}

func (f *modelFile) has(token string) bool {
	_, ok := f.ids[token]
	return ok
}

// vocabulary is what every model has.
type vocabulary struct {
	modelFile
	unknown []int32 // one token, or none
	longest int     // bytes in a token
}

func (f modelFile) build() (model, map[int32]string, error) {
	switch { // old files have no type
	case f.Type != "":
	case f.Merges != nil:
		f.Type = "BPE"
	case bytes.HasPrefix(f.Vocab, []byte("[")):
		f.Type = "Unigram"
	case f.LongestWord > 0:
		f.Type = "WordPiece"
	}
	v := vocabulary{modelFile: f}
	v.Vocab, v.Merges = nil, nil
	var err error
	switch {
	case f.ids != nil:
	case f.Type == "Unigram":
		v.scores, err = v.readScored(f.Vocab)
	case f.Type == "BPE" || f.Type == "WordPiece":
		err = json.Unmarshal(f.Vocab, &v.ids)
	default:
		err = unknown("model", f.Type)
	}
	if err != nil {
		return nil, nil, err
	}
	if id, ok := v.ids[f.Unknown]; ok && v.unknown == nil {
		v.unknown = []int32{id}
	}
	tokens := make(map[int32]string, len(v.ids))
	for token, id := range v.ids {
		if id < 0 {
			return nil, nil, fmt.Errorf("the token %q has the id %d", token, id)
		}
		tokens[id], v.longest = token, max(v.longest, len(token))
	}
	switch {
	case f.Type == "BPE":
		m, err := newBPE(v, f.Merges)
		return m, tokens, err
	case v.unknown == nil:
		return nil, nil, errors.New("the vocabulary has no token for what is unknown")
	case f.Type == "Unigram":
		return unigram{v, slices.Min(v.scores) - 10}, tokens, nil
	}
	return wordPiece{v}, tokens, nil
}

func (v *vocabulary) readScored(list json.RawMessage) ([]float64, error) {
	var entries [][2]any
	if err := json.Unmarshal(list, &entries); err != nil {
		return nil, err
	}
	scores := make([]float64, len(entries))
	v.ids = make(map[string]int32, len(entries))
	for id, entry := range entries {
		token, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber {
			return nil, fmt.Errorf("got %v in the vocabulary, want a token and its score", entry)
		}
		v.ids[token], scores[id] = int32(id), score
	}
	if id := v.UnknownID; id != nil && *id >= 0 && int(*id) < len(entries) {
		v.unknown = []int32{*id}
	}
	return scores, nil
}

// appendBytes appends a token for each byte, if the model falls back on those and has them all.
func (v *vocabulary) appendBytes(ids []int32, text string) ([]int32, bool) {
	longer := ids
	for i := range len(text) {
		id, ok := v.ids[fmt.Sprintf("<0x%02X>", text[i])]
		if !ok || !v.ByteFallback {
			return ids, false
		}
		longer = append(longer, id)
	}
	return longer, true
}

// wordPiece takes the longest token each time, or else gives up on the word.
type wordPiece struct{ vocabulary }

func (m wordPiece) appendTokens(ids []int32, word string) []int32 {
	if utf8.RuneCountInString(word) > m.LongestWord {
		return append(ids, m.unknown...)
	}
	before := len(ids)
	for prefix := ""; word != ""; prefix = m.Prefix {
		rest, end := prefix+word, min(len(word), m.longest)
		id, found := m.ids[rest[:len(prefix)+end]]
		for !found && end > 1 {
			end--
			id, found = m.ids[rest[:len(prefix)+end]]
		}
		if !found || end == 0 {
			return append(ids[:before], m.unknown...)
		}
		ids, word = append(ids, id), word[end:]
	}
	return ids
}

// unigram takes the tokens whose scores have the greatest sum, by Viterbi's algorithm.
type unigram struct {
	vocabulary
	unknownScore float64
}

func (m unigram) appendTokens(ids []int32, word string) []int32 {
	type path struct {
		score float64
		start int // of its last token
		id    int32
	}
	best := slices.Repeat([]path{{score: math.Inf(-1)}}, len(word)+1)
	best[0].score = 0
	for start, r := range word {
		offer := func(end int, id int32, score float64) {
			if score += best[start].score; score > best[end].score {
				best[end] = path{score, start, id}
			}
		}
		for end := start + utf8.RuneLen(r); end <= min(len(word), start+max(m.longest, utf8.UTFMax)); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, ok := m.ids[word[start:end]]; ok {
				offer(end, id, m.scores[id])
			} else if end == start+utf8.RuneLen(r) {
				offer(end, m.unknown[0], m.unknownScore)
			}
		}
	}
	before := len(ids)
	for end := len(word); end > 0; {
		id, start := best[end].id, best[end].start
		for id == m.unknown[0] && start > 0 && best[start].id == id {
			start = best[start].start
		}
		tokens := []int32{id}
		if id == m.unknown[0] {
			if bytes, ok := m.appendBytes(nil, word[start:end]); ok {
				tokens = bytes
				slices.Reverse(tokens)
			}
		}
		ids, end = append(ids, tokens...), start
	}
	slices.Reverse(ids[before:])
	return ids
}
