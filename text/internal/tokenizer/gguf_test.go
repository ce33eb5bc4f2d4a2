package tokenizer

import (
	"slices"
	"testing"
)

// The second tokenizer has been written and read again.
func TestSentencePieceJoinsTheBestPairFirst(t *testing.T) {
	first, err := FromGGUF(map[string]any{
		ggufPrefix + "model": "llama", ggufPrefix + "bos_token_id": uint32(1), ggufPrefix + "unknown_token_id": uint32(0),
		ggufPrefix + "tokens":     []string{"<unk>", "<s>", "<0x0A>", "▁", "a", "b", "ab", "▁a", "aa"},
		ggufPrefix + "token_type": []int32{2, 3, 6, 1, 1, 1, 1, 1, 1},
		ggufPrefix + "scores":     []float32{0, 0, 0, -9, -9, -9, -1, -3, -2},
	})
	if err != nil {
		t.Fatal(err)
	}
	stored, err := first.GGUF(9)
	if err != nil {
		t.Fatal(err)
	}
	second, err := FromGGUF(stored)
	if err != nil {
		t.Fatal(err)
	}
	const text = "ab aaa a\n"
	for _, tokenizer := range []*Tokenizer{first, second} {
		got := tokenizer.Input(99, tokenizer.Encode(text)).IDs
		if want := []int32{1, 3, 6, 3, 8, 4, 7, 2}; !slices.Equal(got, want) || tokenizer.Decode(got) != text {
			t.Errorf("got %v and %q, want %v", got, tokenizer.Decode(got), want)
		}
	}
}
