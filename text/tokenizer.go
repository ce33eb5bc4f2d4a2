package text

import (
	"context"
	"math"

	"github.com/kiln/kiln/text/internal/tokenizer"
)

// Tokenizer turns text into a model's tokens and back, as the tokenizers library does. It has WordPiece,
// byte-level and byte-fallback BPE, and Unigram.
type Tokenizer struct{ t *tokenizer.Tokenizer }

// LoadTokenizer reads only a model's tokenizer.json, or the tokenizer in a GGUF file.
func LoadTokenizer(ctx context.Context, model string, o Options) (*Tokenizer, error) {
	return load(ctx, model, o, func(f *files) *Tokenizer { return &Tokenizer{f.tokenizer()} })
}

// Encode returns all of a text's tokens, with the special ones that the model puts around them.
func (t *Tokenizer) Encode(text string) []int32 { return t.t.Input(math.MaxInt, t.t.Encode(text)).IDs }

// Decode returns the text of some tokens, without the special ones.
func (t *Tokenizer) Decode(tokens []int32) string { return t.t.Decode(tokens) }
