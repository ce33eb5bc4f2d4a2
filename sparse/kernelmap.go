package sparse

import (
	"cmp"
	"slices"
	"sync"

	"github.com/kiln/kiln/tensor"
)

// KernelMap says which input row each tap of each output row reads. It belongs
// to the sites that it joins, and is closed with the last tensor that has them.
type KernelMap struct {
	err error
	// table[n][p] is what tap n of the output row order[p] reads, or -1.
	table, order *tensor.Tensor
	from, to     *tensor.Tensor // the input and output sites
	key          mapKey

	mu      sync.Mutex
	grouped []*tensor.Tensor // the same two, in the order that suits a GPU
	byRow   groups           // what pools read
}

// Pair is one term of a convolution: output row Out reads input row In through Tap.
type Pair struct{ In, Out, Tap int32 }

type mapKey struct {
	in, out  uint64
	geometry geometry
}

// mapBetween caches a map with the younger of its site sets, so that a set that
// lives long does not collect the maps of those that come and go.
func mapBetween(s *tensor.Session, in, out *siteSet, g geometry) *KernelMap {
	owner, key := in, mapKey{in.id, out.id, g}
	if out.id > in.id {
		owner = out
	}
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if m := owner.maps[key]; m != nil {
		return m
	}
	s = s.Unscoped()
	table := s.Apply(kernelMapOp, g.attrs(), in.sorted, in.order, out.sorted)
	if err := table.Err(); err != nil {
		return &KernelMap{err: err}
	}
	if owner.maps == nil {
		owner.maps = map[mapKey]*KernelMap{}
	}
	owner.maps[key] = &KernelMap{table: table, order: s.Keep(out.order), from: s.Keep(in.coords), to: s.Keep(out.coords), key: key}
	return owner.maps[key]
}

// Err returns the error that kept the map from being made, or [tensor.ErrClosed].
func (m *KernelMap) Err() error {
	switch {
	case m == nil:
		return (*tensor.Tensor)(nil).Err()
	case m.err != nil:
		return m.err
	}
	return m.table.Err()
}

// Len returns the number of pairs.
func (m *KernelMap) Len() (int, error) {
	n := 0
	err := m.each(func(Pair) { n++ })
	return n, err
}

// Pairs lists every term whose input is present, by tap and then by output row.
func (m *KernelMap) Pairs() ([]Pair, error) {
	var pairs []Pair
	err := m.each(func(p Pair) { pairs = append(pairs, p) })
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Or(cmp.Compare(a.Tap, b.Tap), cmp.Compare(a.Out, b.Out)) })
	return pairs, err
}

func (m *KernelMap) each(visit func(Pair)) error {
	if err := m.Err(); err != nil {
		return err
	}
	table, tableErr := m.table.Int32s()
	order, orderErr := m.order.Int32s()
	if err := cmp.Or(tableErr, orderErr); err != nil {
		return err
	}
	for tap := range m.table.Dim(0) {
		for p, row := range table[tap*len(order):][:len(order)] {
			if row >= 0 {
				visit(Pair{In: row, Out: order[p], Tap: int32(tap)})
			}
		}
	}
	return nil
}

// on returns the table and the order that suit a session's back end.
func (m *KernelMap) on(s *tensor.Session) (table, order *tensor.Tensor, err error) {
	const fewestGrouped = 1 << 17 // entries, below which sorting takes longer than it saves
	if m.err != nil || s.Backend() == tensor.CPU || m.table.Dim(0) == 1 || m.table.Len() < fewestGrouped {
		return m.table, m.order, m.err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.grouped == nil {
		if m.grouped, err = s.Unscoped().Run(groupRowsOp, tensor.Attrs{"size": m.key.geometry.size.list()}, m.table, m.order); err != nil {
			return nil, nil, err
		}
	}
	return m.grouped[0], m.grouped[1], nil
}

func (m *KernelMap) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range append(m.grouped, m.table, m.order, m.from, m.to, m.byRow.members, m.byRow.owners) {
		t.Close()
	}
}
