package sparse_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

func firstOfEach(sites [][4]int32) (distinct [][4]int32) {
	for _, site := range sites {
		if !slices.Contains(distinct, site) {
			distinct = append(distinct, site)
		}
	}
	return distinct
}

func TestSetsOfSites(t *testing.T) {
	property(t, func(t trial) {
		a, b := rapid.SliceOfN(anySite, 0, 40).Draw(t.T, "a"), rapid.SliceOfN(anySite, 0, 40).Draw(t.T, "b")
		same(t, "union", t.sites(sparse.Union(t.s, t.coords(a), t.coords(b))), firstOfEach(slices.Concat(a, b)))
		same(t, "intersection", t.sites(sparse.Intersection(t.s, t.coords(a), t.coords(b))),
			slices.DeleteFunc(firstOfEach(a), func(site [4]int32) bool { return !slices.Contains(b, site) }))
		rows, found := make([]int32, len(b)), make([]bool, len(b))
		for i, site := range b {
			rows[i], found[i] = int32(slices.Index(a, site)), slices.Contains(a, site)
		}
		same(t, "lookup", read[int32](t, sparse.Lookup(t.s, t.coords(a), t.coords(b))), rows)
		same(t, "inverse map", read[int32](t, sparse.InverseMap(t.s, t.coords(a), t.coords(b))), rows)
		same(t, "contains", read[bool](t, sparse.Contains(t.s, t.coords(a), t.coords(b))), found)

		// In Morton order, the cells of stride 2 come whole, and here in ascending order.
		cells := t.sites(t.s.Gather(t.coords(a), sparse.MortonOrder(t.s, t.coords(a)), 0))
		for i, site := range cells {
			cells[i] = [4]int32{site[0], site[1] >> 1, site[2] >> 1, site[3] >> 1}
		}
		same(t, "cells", slices.Compact(cells), t.sites(sparse.Downsample(t.s, t.coords(a), sparse.Cube(2))))
	})
}

func TestRepeatedSitesAreReduced(t *testing.T) {
	property(t, func(t trial) {
		sites, how := rapid.SliceOfN(anySite, 0, 60).Draw(t.T, "sites"), sparse.Reduction(rapid.IntRange(0, int(sparse.First)).Draw(t.T, "reduction"))
		features, distinct := t.features(len(sites)), firstOfEach(sites)
		x, rows := sparse.NewReduced(t.s, t.coords(sites), features, how)
		groups, want := make([][]int, len(distinct)), make([]int32, len(sites))
		for i, site := range sites {
			want[i] = int32(slices.Index(distinct, site))
			groups[want[i]] = append(groups[want[i]], i)
		}
		same(t, "sites", t.sites(x.Coords()), distinct)
		same(t, "rows", read[int32](t, rows), want)
		t.wantPooled(x, features, how, groups)
	})
}

func (t trial) rowsByBatch(x *sparse.Tensor) [][]int {
	groups := make([][]int, x.Batches())
	for row, site := range t.sites(x.Coords()) {
		groups[site[0]] = append(groups[site[0]], row)
	}
	return groups
}

func TestGlobalPools(t *testing.T) {
	property(t, func(t trial) {
		x, how := t.tensor(sparse.Cube(2)), pools.Draw(t.T, "pool")
		y := x.GlobalPool(how)
		same(t, "sites", t.sites(y.Coords()), [][4]int32{{0}, {1}, {2}})
		t.wantPooled(y, x.Features(), how, t.rowsByBatch(x))
	})
}

func TestTopKRowsAndPrune(t *testing.T) {
	property(t, func(t trial) {
		x, counts, rho := t.tensor(sparse.Cube(1)), rapid.SliceOfN(rapid.IntRange(0, 9), batches, batches).Draw(t.T, "counts"), rapid.Float64Range(0.1, 2).Draw(t.T, "rho")
		scores := rapid.SliceOfN(rapid.SampledFrom([]float64{-1, 0, math.Copysign(0, -1), 2, math.NaN(), math.Inf(-1)}), x.Len(), x.Len()).Draw(t.T, "scores")
		var want []int32
		for batch, rows := range t.rowsByBatch(x) {
			slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
			for _, row := range rows[:min(len(rows), int(math.Floor(float64(counts[batch])*rho)))] {
				want = append(want, int32(row))
			}
		}
		slices.Sort(want)
		same(t, "rows", read[int32](t, x.WithFeatures(tensor.FromSlice(t.s, scores, x.Len(), 1)).TopKRows(counts, rho)), want)

		mask := make([]bool, x.Len())
		for _, row := range want {
			mask[row] = true
		}
		keep := tensor.FromSlice(t.s, mask, len(mask))
		if len(want) > 0 && rapid.Bool().Draw(t.T, "by rows") {
			want = rapid.Permutation(want).Draw(t.T, "order")
			keep = tensor.FromSlice(t.s, want, len(want))
		}
		y, all, sites, groups := x.Prune(keep), t.sites(x.Coords()), [][4]int32{}, [][]int{}
		for _, row := range want {
			sites, groups = append(sites, all[row]), append(groups, []int{int(row)})
		}
		same(t, "sites", t.sites(y.Coords()), sites)
		same(t, "batches", []int{y.Batches()}, []int{batches})
		t.wantPooled(y, x.Features(), sparse.First, groups)
	})
}

func TestFeatureOpsEqualDenseOnes(t *testing.T) {
	property(t, func(t trial) {
		s, x, y := t.s, t.tensor(sparse.Cube(1)), t.tensor(sparse.Cube(1))
		origin, shape := triple(t.T, "origin", -3, -2), triple(t.T, "shape", 5, 6)
		dense := func(x *sparse.Tensor) *tensor.Tensor { return x.ToDense(origin, shape) }
		equal := func(what string, got *sparse.Tensor, want *tensor.Tensor) {
			same(t, what, read[float64](t, dense(got)), read[float64](t, want))
		}
		g := newGrid(sparse.Triple{-origin[0], -origin[1], -origin[2]}, shape, width)
		for row, site := range t.sites(x.Coords()) {
			copy(g.site(site[:]), read[float64](t, x.Features())[row*width:])
		}
		same(t, "to dense", read[float64](t, dense(x)), g.cells)
		var occupied [][4]int32
		eachCell(origin, shape, func(site [4]int32) {
			if !slices.Equal(g.site(site[:]), []float64{0, 0}) {
				occupied = append(occupied, site)
			}
		})
		back := sparse.FromDense(s, dense(x), origin)
		same(t, "from dense", t.sites(back.Coords()), occupied)
		equal("from dense", back, dense(x))

		twin, weight := sparse.New(s, t.coords(t.sites(x.Coords())), t.features(x.Len()), sparse.WithBatches(batches)), t.features(3)
		equal("add", x.Add(twin), s.Add(dense(x), dense(twin)))
		equal("cat", sparse.Cat(x, twin, x), s.Concat(-1, dense(x), dense(twin), dense(x)))
		equal("ReLU", x.ReLU(), s.ReLU(dense(x)))
		equal("linear", x.Linear(weight, nil), s.MatMul(dense(x), s.Transpose(weight, 1, 0)))

		sum := x.AddUnion(y)
		equal("add over the union", sum, s.Add(dense(x), dense(y)))
		union := firstOfEach(slices.Concat(t.sites(x.Coords()), t.sites(y.Coords())))
		same(t, "union", t.sites(sum.Coords()), union)
		dSum, dy := t.gradient(sum, y.Features())
		for row, site := range t.sites(y.Coords()) {
			same(t, "gradient", dy[row*width:][:width], dSum[slices.Index(union, site)*width:][:width])
		}
	})
}
