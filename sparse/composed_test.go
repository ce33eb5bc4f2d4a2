package sparse_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

// block returns random features on a share of the sites of a cube about the origin, in two batches and in no order.
func block(s *tensor.Session, side int32, share float64, channels int, options ...sparse.Option) *sparse.Tensor {
	r := rand.New(rand.NewPCG(uint64(side), 1))
	var coords []int32
	for _, i := range r.Perm(int(2 * side * side * side)) {
		if at := int32(i); r.Float64() < share {
			coords = append(coords, at%2, at/2%side-side/2, at/2/side%side-side/2, at/2/side/side-side/2)
		}
	}
	return sparse.New(s, tensor.FromSlice(s, coords, len(coords)/4, 4), random(s, 1, len(coords)/4, channels), options...)
}

func TestComposedOpsOnALine(t *testing.T) {
	everywhere(t, func(t *testing.T, s *tensor.Session) {
		x, y := line(s, []int32{3, -1, 0}, []float32{4, 1, 2}), line(s, []int32{7, 0}, []float32{10, 20})
		a, b := sparse.Align(x, y, sparse.Outer)
		wantLine(t, a.Sub(b), []int32{3, -1, 0, 7}, 4, 1, -18, -10)
		a, b = sparse.Align(x, y, sparse.Inner)
		wantLine(t, a.Mul(b), []int32{0}, 40)
		wantSlopes(t, s, a.Mul(b), x, 0, 0, 20)
		wantLine(t, x.Crop(sparse.Triple{0, 0, 0}, sparse.Triple{3, 0, 0}), []int32{3, 0}, 4, 2)

		coarse := x.Pool3d(sparse.Sum, sparse.PoolOptions{Window: alongX(2, 2)}) // 1, 2 and 4 at -1, 0 and 1
		wantLine(t, coarse.PoolTranspose3d(sparse.Mean, sparse.PoolOptions{Window: alongX(2, 2)}), []int32{3, -1, 0}, 4, 1, 2)
		wantLine(t, coarse.PoolTranspose3d(sparse.Sum, sparse.PoolOptions{Window: alongX(3, 2)}), []int32{3, -1, 0}, 4, 3, 2)
		wantLine(t, coarse.Upsample(nil), []int32{3, -1, 0}, 4, 1.25, 1.75)
		wantSlopes(t, s, coarse.Upsample(nil), x, 1, 1, 1)
	})
}

func TestAlignLeftAndExtremes(t *testing.T) {
	s := optest.Session(t).Scope()
	a, b := sparse.Align(line(s, []int32{3, 0}, []float32{4, 2}), line(s, []int32{7, 0}, []float32{10, 20}), sparse.Left)
	wantLine(t, a.Maximum(b), []int32{3, 0}, 4, 20)
	wantLine(t, a.Minimum(b), []int32{3, 0}, 0, 2)
}

func TestDevoxelizeIsExactOnALinearField(t *testing.T) {
	s := optest.Session(t).Scope()
	const size = 0.5
	x, field := block(s, 4, 1, 1, sparse.WithStride(sparse.Triple{1, 2, 3})), func(batch, x, y, z float64) float32 { return float32(batch + 2*x - 3*y + 5*z) }
	var values, want []float32
	for c := range slices.Chunk(optest.Values[int32](t, x.Coords()), 4) {
		values = append(values, field(float64(c[0]), size*(float64(c[1])+0.5), 2*size*(float64(c[2])+0.5), 3*size*(float64(c[3])+0.5)))
	}
	r, xyz := rand.New(rand.NewPCG(1, 1)), []float64{math.NaN(), 0, 0, 1e300, 0, 0}
	for range 50 {
		xyz = append(xyz, r.Float64()-0.5, 2*r.Float64()-1, 4*r.Float64()-2)
		want = append(want, field(1, xyz[len(xyz)-3], xyz[len(xyz)-2], xyz[len(xyz)-1]))
	}
	got := x.WithFeatures(tensor.FromSlice(s, values, len(values), 1)).Devoxelize(xyz, size, 1)
	wantNear(t, "the field", optest.Values[float32](t, got), append([]float32{0, 0}, want...), 1e-6)
}

func TestRelationsMatchASearchOfAllPairs(t *testing.T) {
	s := optest.Session(t).Scope()
	x, target := block(s, 9, 0.3, 1), block(s, 5, 0.3, 1, sparse.WithStride(sparse.Cube(3)))
	type pair struct {
		in, out  int32
		distance float64
	}
	search := func(k int, radius float64) (pairs []pair) {
		sites := optest.Values[int32](t, x.Coords())
		for out, q := range slices.Collect(slices.Chunk(optest.Values[int32](t, target.Coords()), 4)) {
			var near []pair
			for in := range int32(x.Len()) {
				c := sites[4*in:]
				dx, dy, dz := c[1]-3*q[1]-1, c[2]-3*q[2]-1, c[3]-3*q[3]-1
				if d := math.Sqrt(float64(dx*dx + dy*dy + dz*dz)); c[0] == q[0] && d <= radius {
					near = append(near, pair{in, int32(out), d})
				}
			}
			slices.SortStableFunc(near, func(a, b pair) int { return cmp.Compare(a.distance, b.distance) })
			pairs = append(pairs, near[:min(k, len(near))]...)
		}
		return pairs
	}
	check := func(k int, radius float64, r sparse.Relation, err error) {
		var got []pair
		for i := range r.In {
			got = append(got, pair{r.In[i], r.Out[i], r.Distance[i]})
		}
		if want := search(k, radius); err != nil || len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%d within %v: got %d pairs and %v, want the %d of all pairs", k, radius, len(got), err, len(want))
		}
	}
	for _, k := range []int{1, 7, 1000} {
		r, err := x.Nearest(target, k)
		check(k, math.Inf(1), r, err)
		r, err = x.Within(target, 3, k%1000)
		check(k, 3, r, err)
	}
}

func TestGroupsMatchAConvolutionOfEach(t *testing.T) {
	for _, c := range []struct{ groups, in, out int }{{19, 1, 1}, {5, 1, 3}, {6, 3, 2}, {2, 20, 1}} {
		s := optest.Session(t).Scope().Record()
		x, weight, bias := block(s, 4, 0.5, c.groups*c.in), random(s, 2, c.groups*c.out, 3, 1, 2, c.in), random(s, 3, c.groups*c.out)
		var parts []*sparse.Tensor
		for g := range c.groups {
			own := x.WithFeatures(s.Slice(x.Features(), 1, g*c.in, (g+1)*c.in))
			parts = append(parts, own.Conv3d(s.Slice(weight, 0, g*c.out, (g+1)*c.out), sparse.ConvOptions{Bias: s.Slice(bias, 0, g*c.out, (g+1)*c.out)}))
		}
		layer := sparse.NewGroupedConv3d(nn.NewInit(s, 1), c.groups*c.in, c.groups*c.out, c.groups, sparse.Window{Size: sparse.Triple{3, 1, 2}})
		layer.Weight.Value, layer.Bias.Value = weight, bias
		var results [2][]*tensor.Tensor
		for i, y := range []*tensor.Tensor{sparse.Sequential{layer, sparse.ReLU{}}.Forward(x).Features(), sparse.Cat(parts...).ReLU().Features()} {
			grads, err := s.Gradients(s.Sum(s.Mul(y, y)), x.Features(), weight, bias)
			if err != nil {
				t.Fatal(err)
			}
			results[i] = append(grads, y)
		}
		for i, got := range results[0] {
			wantNear(t, fmt.Sprint(c, i), optest.Values[float32](t, got), optest.Values[float32](t, results[1][i]), 1e-5)
		}
	}
}

func TestNaNStaysInItsGroup(t *testing.T) {
	s, nan := optest.Session(t).Scope().Record(), float32(math.NaN())
	x, weight := line(s, []int32{0}, []float32{0}), s.Ones([]int{3, 1, 1, 1, 1}, tensor.Float32)
	features := tensor.FromSlice(s, []float32{1, nan, 3}, 1, 3)
	y := x.WithFeatures(features).Conv3d(weight, sparse.ConvOptions{Groups: 3}).Features()
	grads, err := s.Gradients(s.Sum(s.Mul(y, y)), features, weight)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(optest.Values[float32](t, y), optest.Values[float32](t, grads[0]), optest.Values[float32](t, grads[1]))
	if want := "[1 NaN 3] [2 NaN 6] [2 NaN 18]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestQuantizedWeightsAreCloseAndLoad(t *testing.T) {
	s, path := optest.Session(t).Scope(), filepath.Join(t.TempDir(), "model")
	x := block(s, 5, 0.5, 5)
	layer := func(seed uint64) *sparse.Conv3d {
		return sparse.NewConv3d(nn.NewInit(s, seed), 5, 6, sparse.Window{Size: sparse.Cube(3)})
	}
	for format, c := range map[ml.Format]struct{ bits, tolerance float64 }{ml.PerChannelInt8: {8, 1.0 / 127}, ml.Q4_0: {4, 1.0 / 7}} {
		saved, loaded := layer(1).Quantize(s, format), layer(2).Quantize(s, format)
		if err := errors.Join(nn.Save(path, saved), nn.Load(s, path, loaded)); err != nil || float64(saved.Blocks.Value.Len()) > 1.4*6*27*5*c.bits/8 {
			t.Fatalf("%s: got %v, and the blocks %v", format, err, saved.Blocks.Value)
		}
		wantNear(t, string(format), featuresOf(t, loaded.Forward(x)), featuresOf(t, layer(1).Forward(x)), c.tolerance)
	}
}

func TestLayersOnFeatures(t *testing.T) {
	s := optest.Session(t).Scope()
	init := nn.NewInit(s, 1)
	x := sparse.New(s, tensor.FromSlice(s, []int32{0, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0}, 3, 4), tensor.FromSlice(s, []float32{-1, 7, 0, 100, 3, -1}, 3, 2))
	dropout, r := sparse.NewDropout(init, 0.5), float32(math.Sqrt(11))
	nn.Eval(dropout)
	for name, c := range map[string]struct {
		layer sparse.Layer
		want  []float32
	}{
		"leaky":    {sparse.LeakyReLU{Slope: 0.25}, []float32{-0.25, 7, 0, 100, 3, -0.25}},
		"softplus": {sparse.Softplus{}, []float32{0.313262, 7.000911, math.Ln2, 100, 3.048587, 0.313262}},
		"relu6":    {sparse.Activation(tensor.ReLU6), []float32{0, 6, 0, 6, 3, 0}},
		"dropout":  {dropout, []float32{-1, 7, 0, 100, 3, -1}},
		"layer":    {sparse.NewLayerNorm(init, 2), []float32{-1, 1, -1, 1, 1, -1}},
		"rms":      {sparse.NewRMSNorm(init, 2), []float32{-0.2, 1.4, 0, math.Sqrt2, 1.341641, -0.447214}},
		"instance": {sparse.NewGroupNorm(init, 2, 2), []float32{-1, 1, 0, 0, 1, -1}},
		"group":    {sparse.NewGroupNorm(init, 1, 2), []float32{-3 / r, 5 / r, -1, 1, 1 / r, -3 / r}},
	} {
		wantNear(t, name, featuresOf(t, c.layer.Forward(x)), c.want, 1e-5)
	}
}

func TestComposedOpsRefuseAndTakeNoSites(t *testing.T) {
	s := optest.Session(t).Scope()
	x, none, init := block(s, 3, 1, 6), block(s, 3, 0, 6, sparse.WithBatches(1)), nn.NewInit(s, 1)
	_, noK := x.Nearest(nil, 0)
	_, noRadius := x.Within(nil, math.NaN(), 0)
	_, unaligned := sparse.Align(x, nil, sparse.Inner)
	for i, err := range []error{
		noK, noRadius, unaligned.Err(), x.Upsample(nil).Err(), x.Devoxelize([]float64{1}, 1, 0).Err(), x.Devoxelize(nil, 1, 2).Err(), x.Mul(none).Err(),
		x.Conv3d(random(s, 1, 4, 1, 1, 1, 1), sparse.ConvOptions{Groups: 4}).Err(), x.Conv3d(random(s, 1, 4, 1, 1, 1, 2), sparse.ConvOptions{Groups: 3}).Err(),
		sparse.NewGroupNorm(init, 4, 6).Forward(x).Err(), sparse.NewConv3d(init, 6, 2, alongX(3, 1)).Quantize(s, "q3").Forward(x).Err(),
	} {
		if err == nil || errors.Is(err, tensor.ErrPanic) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	inner, _ := sparse.Align(x, none, sparse.Inner)
	_, err := none.Nearest(x, 3)
	if err := errors.Join(err, inner.Err(), none.Upsample(x).Err(), x.Upsample(none).Err(), none.Crop(sparse.Cube(0), sparse.Cube(1)).Err(),
		sparse.NewGroupNorm(init, 2, 6).Forward(none).Err(), sparse.NewGroupedConv3d(init, 6, 6, 6, alongX(3, 1)).Forward(none).Err()); err != nil {
		t.Error(err)
	}
}

func TestDepthwiseRefusesWhatOtherGroupsDo(t *testing.T) {
	s := optest.Session(t).Scope()
	x := block(s, 4, 0.5, 6)
	for _, groups := range []int{3, 6} {
		for _, c := range []struct {
			options sparse.ConvOptions
			want    error
		}{
			{sparse.ConvOptions{Bias: s.Zeros([]int{6}, tensor.Float64)}, tensor.ErrDType},
			{sparse.ConvOptions{Residual: x.WithFeatures(s.Cast(x.Features(), tensor.Float64))}, tensor.ErrDType},
			{sparse.ConvOptions{Activation: tensor.GELU}, tensor.ErrArgument},
		} {
			c.options.Groups = groups
			if err := x.Conv3d(random(s, 1, 6, 1, 1, 1, 6/groups), c.options).Err(); !errors.Is(err, c.want) {
				t.Errorf("%d groups: got %v, want %v", groups, err, c.want)
			}
		}
	}
}
