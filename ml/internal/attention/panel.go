package attention

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
)

// keyBlock is the keys whose scores exist at once. It is a multiple of every
// tile's height, and keeps a panel of them in L1 beside the queries.
const keyBlock = 96

// Inputs is what both passes of attention read.
type Inputs struct {
	Problem
	Tier    cpu.Tier
	Q, K, V Floats
	Visible []bool    // the mask, if it is of bools
	Bias    []float32 // the mask, if it is added
}

// Floats is elements of float32, or of a 16-bit type.
type Floats struct {
	F32      []float32
	Half     []uint16 // if F32 is nil
	BFloat16 bool     // Half is bfloat16
}

// read returns n elements from at on, widened into space if they need it.
func (f Floats) read(tier cpu.Tier, space []float32, at, n int) []float32 {
	if f.F32 != nil {
		return f.F32[at:][:n]
	}
	cpu.Widen(tier, space, f.Half[at:][:n], f.BFloat16)
	return space[:n]
}

// write sets n elements from at on to what fill leaves in its argument, which may be space.
func (f Floats) write(tier cpu.Tier, space []float32, at, n int, fill func([]float32)) {
	if f.F32 != nil {
		fill(f.F32[at:][:n])
		return
	}
	fill(space[:n])
	cpu.Narrow(tier, f.Half[at:][:n], space[:n], f.BFloat16)
}

// queryPanel is a run of queries that meet one matrix of keys. In its matrices
// each query has a column. So keys and values are multiplied where they lie, the
// softmax runs down the columns, and no query's bits depend on another's.
type queryPanel struct {
	*Inputs
	gemm    *gemm.Kernels[float32]
	kernels *kernels

	first, count           int // which rows of q
	width                  int // count, rounded up to whole vectors
	keysAt                 int // where the matrix starts in k and v
	minVisible, maxVisible int // of the keys that a query may see

	left int // the first column that the current block of keys concerns

	queries []float32 // Dim × width, scaled
	scores  []float32 // keyBlock × width
	space   []float32 // for a block of keys, values or the mask, or the panel's rows of q or y
	factor  []float32 // width
	zeros   []float32 // Dim
	few     []float32 // maxLanes × Dim
}

func (in *Inputs) panelQueries() int { return gemm.For[float32](in.Tier).PanelWidth() }

// panels returns the number of panels for each matrix.
func (in *Inputs) panels() int { return ints.CeilDiv(in.Rows(), in.panelQueries()) }

// panelScratch returns the elements that panel takes.
func (in *Inputs) panelScratch() int {
	return (in.Dim+keyBlock+1)*in.panelQueries() + in.spaceLen() + 2*cpu.MaxLanes*in.Dim
}

func (in *Inputs) spaceLen() int { return keyBlock * max(in.Dim, in.panelQueries()) }

func (in *Inputs) panel(matrix, index int, scratch *[]float32) queryPanel {
	k := gemm.For[float32](in.Tier)
	top := index * k.PanelWidth()
	p := queryPanel{
		Inputs: in, gemm: k, kernels: tiers.For(in.Tier),
		first: matrix*in.Rows() + top, count: min(k.PanelWidth(), in.Rows()-top), keysAt: matrix * in.Capacity * in.Dim,
	}
	p.width = k.RoundUp(p.count)
	p.minVisible, p.maxVisible = in.VisibleKeys(p.first), in.VisibleKeys(p.first+p.count-1)
	if p.first%in.Queries+p.count > in.Queries { // it spans heads
		p.minVisible, p.maxVisible = in.VisibleKeys(0), in.Keys
	}
	p.queries, p.scores, p.factor = cpu.Take(scratch, in.Dim*p.width), cpu.Take(scratch, keyBlock*p.width), cpu.Take(scratch, p.width)
	p.space, p.zeros = cpu.Take(scratch, in.spaceLen()), cpu.Take(scratch, cpu.MaxLanes*in.Dim)[:in.Dim]
	p.few = cpu.Take(scratch, cpu.MaxLanes*in.Dim)
	clear(p.zeros)
	return p
}

func (p *queryPanel) view(x []float32) cpu.Matrix[float32] { return cpu.View(x, p.width) }

// load fills a Dim × width matrix with the panel's rows of src, and zeros beyond them.
func (p *queryPanel) load(dst []float32, src Floats) {
	if p.count < p.width {
		clear(dst)
	}
	rows := src.read(p.Tier, p.space, p.first*p.Dim, p.count*p.Dim)
	cpu.Transpose(p.Tier, p.view(dst), cpu.View(rows, p.Dim), p.count, p.Dim)
}

// store is the reverse of load.
func (p *queryPanel) store(dst Floats, src []float32) {
	dst.write(p.Tier, p.space, p.first*p.Dim, p.count*p.Dim, func(rows []float32) {
		cpu.Transpose(p.Tier, cpu.View(rows, p.Dim), p.view(src), p.Dim, p.count)
	})
}

// scaleColumns multiplies each column of a Dim × width matrix by its factor.
func (p *queryPanel) scaleColumns(x []float32) {
	p.view(x).MustHold(p.Dim, p.width)
	for j := 0; j < p.width; j += p.gemm.Lanes {
		p.kernels.scale(x[j:], p.factor[j:], p.Dim, 4*p.width)
	}
}

// applyScale multiplies a Dim × width matrix by the scale of the scores.
func (p *queryPanel) applyScale(x []float32) {
	for j := range p.factor {
		p.factor[j] = float32(p.Scale)
	}
	p.scaleColumns(x)
}

// advance returns the length of the block of keys that starts at key, and sets left.
// A block ends where the first half of the queries see no further, so that the
// rest of a causal diagonal takes half the work.
func (p *queryPanel) advance(key, end int) int {
	n, half := min(keyBlock, end-key), p.gemm.RoundDown(p.width/2)
	p.left = 0
	if half == 0 || p.first%p.Queries+p.count > p.Queries {
		return n
	}
	if reach := p.VisibleKeys(p.first + half - 1); key < reach {
		return min(n, reach-key)
	}
	p.left = half
	return n
}

// block returns n rows of k or v, from a key on. They last until space is next used.
func (p *queryPanel) block(of Floats, key, n int) []float32 {
	return of.read(p.Tier, p.space, p.keysAt+key*p.Dim, n*p.Dim)
}

// project sets dst = rows·x, for n rows of Dim and an x of Dim × width, from left on.
func (p *queryPanel) project(dst, rows, x []float32, n int) {
	p.gemm.MultiplyPanel(p.view(dst[p.left:]), cpu.View(rows, p.Dim), p.view(x[p.left:]), n, p.width-p.left, p.Dim, false)
}

// score sets the scores of n keys, and -Inf where a query does not see one.
func (p *queryPanel) score(key, n int) {
	p.project(p.scores, p.block(p.K, key, n), p.queries, n)
	if p.Visible != nil || p.Bias != nil {
		p.applyMask(key, n)
	}
	// Within a head, the queries that come before a key are a run of columns.
	start := -(p.first % p.Queries)
	for j := max(key, p.minVisible); j < key+n; j++ {
		row, early := p.scores[(j-key)*p.width:][:p.count], j-(p.Keys-p.Queries)
		for head := start; head < p.count; head += p.Queries {
			copy(row[max(head, 0):min(max(head+early, 0), p.count)], hiddenScores)
		}
	}
}

var (
	hiddenScore  = float32(math.Inf(-1))
	hiddenScores = slices.Repeat([]float32{hiddenScore}, keyBlock)
	noRescale    = slices.Repeat([]float32{1}, keyBlock)
)

func (p *queryPanel) applyMask(key, n int) {
	step, width, hidden := p.MaskStrides[3], p.width, hiddenScore
	if step == 1 && p.first%p.Queries+p.count <= p.Queries && p.applyMaskOfHead(key, n) {
		return
	}
	for col := p.left; col < p.count; col++ {
		at, scores := p.MaskRow(p.first+col)+key*step, p.scores[col:]
		if visible := p.Visible; visible != nil {
			for j := range n {
				if !visible[at+j*step] {
					scores[j*width] = hidden
				}
			}
			continue
		}
		for j := range n {
			if bias := p.Bias[at+j*step]; bias == hidden {
				scores[j*width] = hidden
			} else {
				scores[j*width] += bias
			}
		}
	}
}

// applyMaskOfHead is applyMask for contiguous rows of one head, if it has a quicker way.
func (p *queryPanel) applyMaskOfHead(key, n int) bool {
	at, stride := p.MaskRow(p.first)+key, p.MaskStrides[2]
	if p.Visible != nil && stride == 0 {
		for j, visible := range p.Visible[at:][:n] {
			if !visible {
				copy(p.scores[j*p.width:][:p.count], hiddenScores)
			}
		}
		return true
	}
	if p.Visible != nil || p.count < p.width {
		return false
	}
	scores, mask := p.scores[:n*p.width], p.space[:n*p.width]
	cpu.Transpose(p.Tier, p.view(mask), cpu.View(p.Bias[at:], stride), p.count, n)
	p.gemm.Vec.Map(formula.AddMask, scores, scores, mask)
	return true
}

// addValues sets sums = sums·rescale + rowsᵀ·weights from left on, for n rows of Dim and
// weights of n × width. If maskNonFinite, a weight of 0 cancels even NaN and Inf, and no
// other bit changes.
func (p *queryPanel) addValues(sums, rescale, rows, weights []float32, n int, maskNonFinite bool) {
	type element struct {
		at    int
		value float32
	}
	var nonFinite []element
	if maskNonFinite {
		rows = p.space[:copy(p.space, rows)]
		for i, x := range rows {
			if !isFinite(x) {
				nonFinite, rows[i] = append(nonFinite, element{i, x}), 0
			}
		}
	}
	if 2*p.count <= p.gemm.Lanes && p.Dim == p.gemm.RoundDown(p.Dim) {
		p.addValuesForFew(sums, rescale, rows, weights, n)
	} else {
		p.valueTiles(p.view(sums[p.left:]), cpu.View(rows, p.Dim), weights[p.left:], rescale[p.left:], p.Dim, p.width-p.left, n)
	}
	for _, e := range nonFinite {
		for col := p.left; col < p.count; col++ {
			if w := weights[e.at/p.Dim*p.width+col]; w != 0 {
				sums[e.at%p.Dim*p.width+col] += w * e.value
			}
		}
	}
}

func isFinite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// addValuesForFew is addValues for queries that would leave most lanes idle. It puts Dim
// across the lanes, and so also reads the rows in the order that they lie.
func (p *queryPanel) addValuesForFew(sums, rescale, rows, weights []float32, n int) {
	clear(p.few[:p.count*p.Dim])
	for j, width := 0, p.gemm.PanelWidth(); j < p.Dim; j += width {
		p.valueTiles(cpu.View(p.few[j:], p.Dim), p.view(weights), rows[j:], noRescale, p.count, min(width, p.Dim-j), n)
	}
	for col, d := range rescale[:p.count] {
		for i, x := range p.few[col*p.Dim:][:p.Dim] {
			sums[i*p.width+col] = sums[i*p.width+col]*d + x
		}
	}
}

// valueTiles sets c = c·rescale + aᵀ·b, for a c of rows × cols and a b with c's stride.
func (p *queryPanel) valueTiles(c, a cpu.Matrix[float32], b, rescale []float32, rows, cols, depth int) {
	c.MustHold(rows, cols)
	a.MustHold(depth, rows)
	cpu.View(b, c.Stride).MustHold(depth, cols)
	_ = rescale[cols-1]
	done := 0
	for _, t := range p.kernels.addValues[p.gemm.Vectors(cols)-1] {
		if strips := (rows - done) / t.height; strips > 0 {
			t.run(c.Data[done*c.Stride:], a.Data[done:], b, rescale, strips, depth, 4*c.Stride, 4*a.Stride)
			done += strips * t.height
		}
	}
}

// finite reports whether the queries' columns of a Dim × width matrix are: only
// then is their product with zeros 0.
func (p *queryPanel) finite(x []float32) bool {
	p.left = 0
	p.project(p.factor, p.zeros, x, 1)
	return !slices.ContainsFunc(p.factor[:p.count], func(v float32) bool { return v != 0 })
}
