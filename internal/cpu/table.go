package cpu

import "slices"

// Table holds a package's kernels for each tier. It is filled while the package is initialised.
type Table[K any] struct {
	variants []variant[K] // those that this machine can run, fastest first
}

type variant[K any] struct {
	tier    int // an index into host
	needs   Feature
	kernels *K
}

// NewTable returns a table that has only the portable kernels, which may be nil.
func NewTable[K any](portable *K) *Table[K] {
	return &Table[K]{[]variant[K]{{Portable.index(), 0, portable}}}
}

// Add offers kernels that need a tier and some of its features, or none.
// It ignores those that this machine cannot run.
func (t *Table[K]) Add(tier Tier, needs Feature, kernels *K) {
	if !tier.Has(needs) {
		return
	}
	v := variant[K]{tier.index(), needs, kernels}
	at := slices.IndexFunc(t.variants, func(other variant[K]) bool {
		return other.tier > v.tier || other.tier == v.tier && other.needs <= v.needs
	})
	t.variants = slices.Insert(t.variants, at, v)
}

// For returns the fastest kernels that a tier allows: its own, or else a lower tier's.
func (t *Table[K]) For(tier Tier) *K {
	i, fastest := 0, tier.index()
	for t.variants[i].tier < fastest {
		i++
	}
	return t.variants[i].kernels
}

// All returns every set of kernels that this machine can run, ending with the portable ones.
func (t *Table[K]) All() []*K {
	all := make([]*K, len(t.variants))
	for i, v := range t.variants {
		all[i] = v.kernels
	}
	return all
}

// OfType returns whichever of the kernels for float32 and for float64 is a *K.
func OfType[K any](f32, f64 any) *K {
	if k, ok := f32.(*K); ok {
		return k
	}
	return f64.(*K)
}
