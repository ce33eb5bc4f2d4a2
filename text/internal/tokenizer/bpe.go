package tokenizer

import (
	"container/heap"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// merge is two tokens, which older files write with a space between.
type merge [2]string

func (m *merge) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	var both string
	err := json.Unmarshal(data, &both)
	m[0], m[1], _ = strings.Cut(both, " ")
	return err
}

// bpe starts from characters, and each time joins the pair of the lowest rank, the first if there are several.
type bpe struct {
	vocabulary
	joins map[[2]int32]join
}

type join struct{ rank, id int32 }

func newBPE(v vocabulary, merges []merge) (model, error) {
	if v.Dropout != 0 {
		return nil, unknown("BPE option", "dropout")
	}
	m := bpe{v, make(map[[2]int32]join, len(merges))}
	for rank, pair := range merges {
		left, hasLeft := v.ids[pair[0]]
		right, hasRight := v.ids[pair[1]]
		id, hasBoth := v.ids[pair[0]+strings.TrimPrefix(pair[1], v.Prefix)]
		if !hasLeft || !hasRight || !hasBoth {
			return nil, fmt.Errorf("the merge %q is of tokens that the vocabulary lacks", pair)
		}
		if v.ranks != nil {
			rank = int(v.ranks[rank])
		}
		m.joins[[2]int32{left, right}] = join{int32(rank), id}
	}
	return m, nil
}

func (m bpe) appendCharacters(ids []int32, word string) []int32 {
	afterUnknown := false
	for at, r := range word {
		end := at + utf8.RuneLen(r)
		token := word[at:end]
		if at > 0 {
			token = m.Prefix + token
		}
		if end == len(word) {
			token += m.Suffix
		}
		id, known := m.ids[token]
		if known {
			ids = append(ids, id)
		} else if ids, known = m.appendBytes(ids, token); !known && (!afterUnknown || !m.FuseUnknown) {
			ids = append(ids, m.unknown...)
		}
		afterUnknown = !known
	}
	return ids
}

func (m bpe) appendTokens(ids []int32, word string) []int32 {
	if id, ok := m.ids[word]; ok && m.IgnoreMerges {
		return append(ids, id)
	}
	const gone = -1
	symbols := m.appendCharacters(nil, word)
	previous, next := make([]int, len(symbols)+1), make([]int, len(symbols))
	var queue candidates
	joinAt := func(at int) (join, bool) {
		if at < 0 || next[at] == len(symbols) {
			return join{}, false
		}
		j, ok := m.joins[[2]int32{symbols[at], symbols[next[at]]}]
		return j, ok
	}
	offer := func(at int) {
		if j, ok := joinAt(at); ok {
			heap.Push(&queue, candidate{j, at})
		}
	}
	for at := range symbols {
		previous[at], next[at] = at-1, at+1
		offer(at)
	}
	for len(queue) > 0 {
		c := heap.Pop(&queue).(candidate)
		if j, ok := joinAt(c.at); !ok || j != c.join {
			continue
		}
		right := next[c.at]
		symbols[c.at], symbols[right] = c.id, gone
		next[c.at], previous[next[right]] = next[right], c.at
		offer(previous[c.at])
		offer(c.at)
	}
	for at := 0; at < len(symbols); at = next[at] {
		ids = append(ids, symbols[at])
	}
	return ids
}

type candidate struct {
	join
	at int
}

type candidates []candidate

func (q candidates) Len() int      { return len(q) }
func (q candidates) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *candidates) Push(c any)   { *q = append(*q, c.(candidate)) }

func (q candidates) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].at < q[j].at
}

func (q *candidates) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
