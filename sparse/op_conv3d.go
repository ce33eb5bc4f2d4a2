package sparse

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/tensor"
)

// These two ops are whole convolutions on plain tensors, for callers that run
// ops by name. Their references go from sites to sums with no kernel map.
var (
	_ = tensor.MustRegister(wholeConv{}.op("sparse.conv3d",
		"a convolution on the same sites at stride 1, and otherwise on floor(site / stride)", "coords", "feats", "weight", "bias"))
	_ = tensor.MustRegister(wholeConv{transposed: true}.op("sparse.conv_transpose3d",
		"a transposed convolution onto the sites of target", "coords", "feats", "weight", "target", "bias"))
)

type wholeConv struct{ transposed bool }

const (
	wholeCoords = iota
	wholeFeats
	wholeWeight
	wholeTarget // if transposed; the bias is last
)

func (v wholeConv) op(name, doc string, inputs ...string) *tensor.Op {
	return &tensor.Op{
		Name: name, Doc: doc, Inputs: inputs, Optional: 1, Outputs: []string{"coords", "feats"}, Attrs: windowAttrs,
		Shape:     v.shape,
		Reference: func(c *tensor.Call) error { return v.sums(c, func(x float64) float64 { return x }) },
		Bound: func(c *tensor.Call, unit float64) error {
			err := v.sums(c, math.Abs)
			y := tensor.Elements[float64](c.Out[1])
			activation.None.Bound(y, y, weightsOf(c.In[wholeWeight].Shape).roundings(), unit)
			return err
		},
		Compose: v.compose,
		Cases:   v.cases,
	}
}

func (v wholeConv) geometry(attrs tensor.Attrs, weight []int) (geometry, error) {
	return geometryOf(attrs, Triple(weight[1:4]), v.transposed)
}

func (v wholeConv) shape(p *tensor.Plan) error {
	rows, coordsErr := wantCoords(p, wholeCoords)
	w, err := wantWeight(p, wholeFeats, wholeWeight, false)
	dtype, open := p.In[wholeFeats].DType, tensor.Dynamic
	if err := cmp.Or(coordsErr, err, p.Want(wholeFeats, dtype, rows, w.in), p.Want(wholeWeight, dtype, w.out, open, open, open, w.in)); err != nil {
		return err
	}
	var targetErr error
	if v.transposed {
		_, targetErr = wantCoords(p, wholeTarget)
	}
	_, err = v.geometry(p.Attrs, p.In[wholeWeight].Shape)
	p.Output(tensor.Int32, open, 4)
	p.Output(dtype, open, w.out)
	return cmp.Or(err, targetErr, p.Want(len(p.In)-1, dtype, w.out))
}

// sums is the definition, with f applied to each input of each sum.
func (v wholeConv) sums(c *tensor.Call, f func(float64) float64) error {
	g, err := v.geometry(c.Attrs, c.In[wholeWeight].Shape)
	ins := sitesOf(c.In[wholeCoords])
	outs := ins
	if v.transposed {
		outs = sitesOf(c.In[wholeTarget])
	} else if g.stride != Cube(1) {
		outs = downsampled(ins, g.stride)
	}
	for _, sites := range [][]site{ins, outs} {
		sorted, order := sortedCopy(sites)
		err = cmp.Or(err, checkSites(sorted, order))
	}

	w, rows := weightsOf(c.In[wholeWeight].Shape), rowsBySite(ins)
	x, values := tensor.Elements[float64](c.In[wholeFeats]), tensor.Elements[float64](c.In[wholeWeight])
	copy(sitesOf(c.Alloc(0, len(outs), 4)), outs)
	y := tensor.Elements[float64](c.Alloc(1, len(outs), w.out))
	for o, out := range outs {
		for tap := range w.taps {
			in, ok := g.reads(out, tap)
			if row, present := rows[in]; ok && present {
				w.addProduct(y[o*w.out:][:w.out], values, tap, x[int(row)*w.in:][:w.in], f)
			}
		}
		addMapped(y[o*w.out:], tensor.Elements[float64](c.In[len(c.In)-1]), f)
	}
	return err
}

func (v wholeConv) compose(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
	g, err := v.geometry(attrs, in[wholeWeight].Shape())
	options := ConvOptions{Window: g.window(), Bias: in[len(in)-1]}
	var y *Tensor
	if v.transposed {
		target := in[wholeTarget]
		options.Target = New(s, target, s.Zeros([]int{target.Dim(0), 0}, tensor.Float32))
		y = New(s, in[wholeCoords], in[wholeFeats], WithStride(g.stride)).ConvTranspose3d(in[wholeWeight], options)
	} else {
		y = New(s, in[wholeCoords], in[wholeFeats]).Conv3d(in[wholeWeight], options)
	}
	return []*tensor.Tensor{y.Coords(), y.Features()}, cmp.Or(err, y.Err())
}
