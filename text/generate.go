package text

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text/internal/tokenizer"
)

// Generator continues a text, or answers in a chat.
type Generator struct {
	s         *tensor.Session
	decoder   *decoder
	tokenizer *tokenizer.Tokenizer
	chat      chatTemplate
	ends      []int32
}

// oneOrMore is a token or a list of them.
type oneOrMore []int32

func (t *oneOrMore) UnmarshalJSON(data []byte) error {
	if data[0] == 'n' {
		return nil
	}
	return json.Unmarshal([]byte("["+strings.Trim(string(data), "[]")+"]"), (*[]int32)(t))
}

func (f *files) endTokens() []int32 {
	var settings struct {
		Ends oneOrMore `json:"eos_token_id"`
	}
	f.json(configFile, &settings)
	f.json("generation_config.json", &settings)
	return settings.Ends
}

// LoadGenerator loads a GPT-2, Llama, Mistral, Qwen 2 or 3, or Gemma 1 or 3 model. That may also be
// a GGUF file, by its path or as owner/model/file.gguf on the hub, whose quantised matrices stay as they are.
func LoadGenerator(ctx context.Context, s *tensor.Session, model string, o Options) (*Generator, error) {
	return load(ctx, model, o, func(f *files) *Generator {
		c := f.decoderConfig()
		g := &Generator{s: s, tokenizer: f.tokenizer()}
		if f.gguf != nil {
			g.chat, g.ends = f.ggufChat()
		} else {
			g.chat, g.ends = f.chatTemplate(), f.endTokens()
		}
		f.withWeights(s, o.Precision, decoderPrefixes, func(w *weights) { g.decoder = w.decoder(c) })
		return g
	})
}

// GenerateOptions says how to pick tokens. The zero value takes the likeliest each time, 256 at most.
type GenerateOptions struct {
	MaxTokens int
	// Temperature divides the logits. At 0 the next four fields have no effect.
	Temperature float64
	TopK        int     // keeps so many of the likeliest tokens; 0 keeps all
	TopP        float64 // keeps the fewest whose probabilities reach this; 0 keeps all
	MinP        float64 // keeps those that are this share as likely as the likeliest
	Seed        uint64
	// RepetitionPenalty divides the logits of the tokens so far, or multiplies those that are negative. 0 stands for 1.
	RepetitionPenalty float64
	// Stream, if not nil, gets each piece of the text as it comes, in whole characters. Its error ends the call.
	Stream func(piece string) error
}

// Generation is what a model has added.
type Generation struct {
	Text   string
	Tokens []int32 // with any that ended the text
	// Ended is whether the model ended the text, and not MaxTokens or its context's length.
	Ended        bool
	PromptTokens int
	PromptTime   time.Duration
}

// Generate continues a text.
func (g *Generator) Generate(ctx context.Context, prompt string, o GenerateOptions) (Generation, error) {
	return g.extend(ctx, g.tokenizer.Input(math.MaxInt, g.tokenizer.Encode(prompt)).IDs, o)
}

// CanChat reports whether the model has a chat template.
func (g *Generator) CanChat() bool { return g.chat.source != "" }

// Chat returns the assistant's next message.
func (g *Generator) Chat(ctx context.Context, messages []Message, o GenerateOptions) (Generation, error) {
	prompt, err := g.chat.render(messages)
	if err != nil {
		return Generation{}, fmt.Errorf("kiln: text: the chat template: %w", err)
	}
	return g.extend(ctx, g.tokenizer.Encode(prompt), o)
}

func (g *Generator) extend(ctx context.Context, tokens []int32, o GenerateOptions) (Generation, error) {
	d, prompt := g.decoder, len(tokens)
	pick, err := newSampler(o)
	if err == nil && (prompt == 0 || prompt >= d.maxTokens) {
		err = fmt.Errorf("kiln: text: the prompt has %d tokens, want 1 to %d: %w", prompt, d.maxTokens-1, tensor.ErrArgument)
	}
	if err == nil {
		err = d.mapping.hold()
	}
	if err != nil {
		return Generation{}, err
	}
	defer d.mapping.release()
	s := g.s.WithContext(ctx).Scope()
	defer s.Close()
	most := prompt + min(cmp.Or(o.MaxTokens, 256), d.maxTokens-prompt)
	run := d.start(s, most)
	result, start := Generation{PromptTokens: prompt}, time.Now()
	// A token's text may depend on whether one is before it.
	before := len(g.tokenizer.Decode(tokens))
	for len(tokens) < most && !result.Ended {
		logits, err := run.add(s, tokens[run.length():])
		if err := cmp.Or(d.mapping.check(), err); err != nil {
			return result, err
		}
		next, err := pick(logits, tokens)
		if err != nil {
			return result, err
		}
		result.PromptTime = cmp.Or(result.PromptTime, time.Since(start))
		tokens, result.Ended = append(tokens, next), slices.Contains(g.ends, next)
		result.Tokens = tokens[prompt:]
		text := g.tokenizer.Decode(tokens)
		if len(tokens) < most && !result.Ended {
			text = strings.TrimRight(text, "\ufffd") // which may be the start of a character
		}
		piece := text[min(before+len(result.Text), len(text)):]
		if result.Text += piece; piece != "" && o.Stream != nil {
			if err := o.Stream(piece); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}
