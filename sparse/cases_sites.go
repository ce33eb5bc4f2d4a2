package sparse

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/opcase"
	"github.com/kiln/kiln/tensor"
)

func lookupCases() []tensor.Case {
	among := func(coords, queries cloud) tensor.Case {
		return tensor.Case{Name: queries.name + " among " + coords.name, Inputs: func(r *rand.Rand) []tensor.Array {
			return []tensor.Array{coordsOf(coords.generate(r)), coordsOf(queries.generate(r))}
		}}
	}
	twice := cloud{"sites that repeat", func(r *rand.Rand) []site { return append(blob(150).generate(r), blob(150).generate(r)...) }}
	return []tensor.Case{
		among(twice, twice), among(blob(0), blob(5)), among(blob(5), blob(0)), among(blob(1), blob(1)), among(negativeBatch, negativeBatch),
		among(atLimits, atLimits), among(wideBox, wideBox), among(blob(1025), blob(siteGrain+1)), opcase.Timed(among(surface, surface)),
	}
}

func trueRowsCases() []tensor.Case {
	mask := func(n int, share float64) tensor.Case {
		return tensor.Case{Name: fmt.Sprint(share, " of ", n), Inputs: func(r *rand.Rand) []tensor.Array {
			kept := make([]bool, n)
			for row := range kept {
				kept[row] = r.Float64() < share
			}
			return []tensor.Array{tensor.ArrayOf(kept)}
		}}
	}
	return []tensor.Case{mask(7, 0.5), mask(0, 1), mask(300, 0), mask(1025, 1), mask(siteGrain+3, 0.3), opcase.Timed(mask(1<<22, 0.3))}
}

func spreadSitesCases() []tensor.Case {
	along := func(c cloud, window tensor.Attrs, transposed bool, axis, extent int) tensor.Case {
		attrs := maps.Clone(window)
		attrs["transposed"], attrs["axis"], attrs["extent"] = transposed, axis, extent
		return c.alone(attrs)
	}
	three, strided, uneven := windows[0], windows[3], windows[8]
	var cases []tensor.Case
	for _, transposed := range []bool{false, true} {
		for axis := range 3 {
			cases = append(cases, along(blob(100), uneven, transposed, axis, -1), along(blob(100), uneven, transposed, axis, axis))
		}
		cases = append(cases, along(blob(0), three, transposed, 0, -1), along(atLimits, three, transposed, 1, math.MaxInt32),
			opcase.Refused(tensor.ErrArgument, along(atLimits, three, transposed, 2, -1)))
	}
	return append(cases, along(atLimits, strided, false, 0, -1), along(atLimits, windows[1], true, 0, -1), along(blob(siteGrain/3+9), strided, false, 1, -1),
		opcase.Refused(tensor.ErrArgument, along(atLimits, strided, true, 0, -1)), opcase.Refused(tensor.ErrArgument, along(blob(5), three, false, 3, -1)),
		opcase.Timed(along(surface, strided, false, 2, -1)))
}

func mortonOrderCases() []tensor.Case {
	return []tensor.Case{
		blob(300).alone(nil), blob(0).alone(nil), blob(1).alone(nil), blob(1025).alone(nil),
		repeated.alone(nil), negativeBatch.alone(nil), atLimits.alone(nil), wideBox.alone(nil), opcase.Timed(surface.alone(nil)),
	}
}

func poolGroupsCases() []tensor.Case {
	// Edge values tie, and have NaN, infinities and both zeros.
	pool := func(mode string, dtype tensor.DType, rows, channels, members, groups int, edges bool) tensor.Case {
		attrs := tensor.Attrs{"mode": mode, "groups": groups}
		name := caseName(fmt.Sprintf("%d of %v [%d %d] edges:%v", members, dtype, rows, channels, edges), attrs)
		return tensor.Case{Name: name, Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
			x, picked, owners := tensor.RandomArray(r, dtype, rows, channels), make([]int32, members), make([]int32, members)
			for p := range picked {
				picked[p], owners[p] = r.Int32N(int32(rows)), r.Int32N(int32(groups))
			}
			if slices.Sort(owners); edges {
				values := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), -1, -1, -2, 3}
				for i := range x.Len() {
					tensor.Elements[float32](x)[i] = float32(values[r.IntN(len(values))])
				}
			}
			return []tensor.Array{x, tensor.ArrayOf(picked), tensor.ArrayOf(owners)}
		}}
	}
	var cases []tensor.Case
	for _, mode := range poolModes {
		single, double := pool(mode, tensor.Float32, 9, 3, 14, 8, false), pool(mode, tensor.Float64, 9, 17, 14, 8, false)
		single.Smooth, double.Smooth = mode != "argmax", mode != "argmax"
		cases = append(cases, single, double, pool(mode, tensor.Float32, 30, 35, 50, 20, true), pool(mode, tensor.Float32, 0, 2, 0, 3, false),
			pool(mode, tensor.Float32, 200, 33, 1100, 120, false), opcase.Timed(pool(mode, tensor.Float32, 100000, 64, 100000, 25000, false)))
	}
	plain := cases[0]
	plain.Smooth = false
	return append(cases, pool("sum", tensor.Float32, 4, 2, 0, 0, false), pool("max", tensor.Float32, 4, 0, 3, 2, false),
		spoiled(plain, "a member beyond the rows", poolMembers, func(members []int32) { members[3] = 9 }),
		spoiled(plain, "owners that descend", poolOwners, func(owners []int32) { owners[0], owners[1] = 1, 0 }),
		spoiled(plain, "an owner beyond the groups", poolOwners, func(owners []int32) { owners[13] = 8 }),
		opcase.Refused(tensor.ErrArgument, pool("mean", tensor.Float32, 4, 2, 3, 2, false)), opcase.Refused(tensor.ErrDType, pool("sum", tensor.Int32, 4, 2, 3, 2, false)))
}
