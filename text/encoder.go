package text

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text/internal/tokenizer"
)

// encoder is a model of BERT's kind.
type encoder struct {
	s         *tensor.Session
	mapping   *mapping
	tokenizer *tokenizer.Tokenizer
	width     int
	heads     int
	maxTokens int
	padding   int32 // the token that positions count from, as in RoBERTa; or -1

	// On a CPU the tables stay in the mapping, where a text needs only a few of their rows. segments may be nil.
	words, positions, segments *tensor.Tensor
	distances                  []float32
	first                      norm
	layers                     []layer
}

// each encodes inputs in batches, and visits each with the rows of its texts, which follow each other.
// Texts are packed, and each attends only to itself, so its rows do not depend on its batch.
func (e *encoder) each(ctx context.Context, inputs []tokenizer.Input, visit func(s *tensor.Session, texts []int, x *tensor.Tensor) error) error {
	s, order, tokens := e.s.WithContext(ctx), make([]int, len(inputs)), 0
	if err := s.Err(); err != nil {
		return err
	}
	if err := e.mapping.hold(); err != nil {
		return err
	}
	defer e.mapping.release()
	for i, in := range inputs {
		order[i], tokens = i, tokens+len(in.IDs)
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(inputs[b].IDs) - len(inputs[a].IDs) })
	// On a CPU a batch stays in a core's cache, and each thread has its own.
	threads, most := 1, 16384
	if s.Backend() == tensor.CPU {
		threads, most = s.Threads(), 384
	}
	var batches [][]int
	for start, size, i := 0, 0, 0; i < len(order); i++ {
		if size += len(inputs[order[i]].IDs); size >= most || i == len(order)-1 {
			batches, start, size = append(batches, order[start:i+1]), i+1, 0
		}
	}
	errs := make([]error, len(batches))
	err := par.For(ctx, threads, len(batches), 1, func(_, i, _ int) {
		scope := s.Scope()
		defer scope.Close()
		errs[i] = visit(scope, batches[i], e.forward(scope, inputs, batches[i]))
	})
	return cmp.Or(e.mapping.check(), err, cmp.Or(errs...))
}

func (e *encoder) forward(s *tensor.Session, inputs []tokenizer.Input, texts []int) *tensor.Tensor {
	lengths := make([]int, len(texts))
	for j, i := range texts {
		lengths[j] = len(inputs[i].IDs)
	}
	groups := e.groups(s, lengths)
	x := e.first.apply(s, e.embeddings(s, inputs, texts))
	return through(s, x, len(e.layers), func(s *tensor.Session, i int, x *tensor.Tensor) *tensor.Tensor {
		l := &e.layers[i]
		h := l.q.input(s, x)
		mixed := e.attend(s, groups, l.q.apply(s, h, ""), l.k.apply(s, h, ""), l.v.apply(s, h, ""))
		x = l.attentionNorm.apply(s, s.Add(x, l.out.apply(s, mixed, "")))
		return l.forwardNorm.apply(s, s.Add(x, l.apply(s, x)))
	})
}

// embeddings returns a row for each token of some texts: the sum of its vectors in the tables.
func (e *encoder) embeddings(s *tensor.Session, inputs []tokenizer.Input, texts []int) *tensor.Tensor {
	var words, positions, segments []int32
	for _, text := range texts {
		in, next := inputs[text], e.padding+1
		if len(in.IDs) == 0 {
			return tensor.Failed(fmt.Errorf("a text has no tokens, and the tokenizer adds none: %w", tensor.ErrArgument))
		}
		for i, id := range in.IDs {
			position := e.padding
			if id != e.padding {
				position, next = next, next+1
			}
			if uint(id) >= uint(e.words.Dim(0)) || e.segments != nil && uint(in.Segments[i]) >= uint(e.segments.Dim(0)) {
				return tensor.Failed(fmt.Errorf("the model has no vector for the token %q in segment %d: %w", e.tokenizer.Token(id), in.Segments[i], tensor.ErrArgument))
			}
			positions = append(positions, position)
		}
		words, segments = append(words, in.IDs...), append(segments, in.Segments...)
	}
	x := linear{weight: e.words}.rows(s, words)
	if e.segments != nil {
		x = s.Add(x, linear{weight: e.segments}.rows(s, segments))
	}
	return s.Add(x, linear{weight: e.positions}.rows(s, positions))
}

// tokenize makes each of n inputs, on all threads, and counts those that were cut.
func (e *encoder) tokenize(ctx context.Context, n int, input func(i int) tokenizer.Input) (inputs []tokenizer.Input, cut int, err error) {
	inputs = make([]tokenizer.Input, n)
	err = par.For(ctx, e.s.Threads(), n, 16, func(_, start, end int) {
		for i := start; i < end; i++ {
			inputs[i] = input(i)
		}
	})
	for _, in := range inputs {
		if in.Cut {
			cut++
		}
	}
	return inputs, cut, err
}
