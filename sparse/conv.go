package sparse

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// ConvOptions is a convolution's geometry, and what it fuses.
type ConvOptions struct {
	// Window may leave Size zero, unless the weights are flat.
	Window
	// Target, if not nil, gives the output's sites and row order. It must have
	// the output's tensor stride.
	Target *Tensor
	// Map, if not nil, is used in place of the cached one. It is an error unless it
	// was built for the same geometry, and for equal input and output sites.
	Map *KernelMap

	Bias       *tensor.Tensor // [out], or nil
	Residual   *Tensor        // added before the activation, or nil; it has the output's sites
	Activation tensor.Activation

	// Groups, if over 1, cuts the channels into so many groups that do not mix. The weights are then
	// [out, kx, ky, kz, in/Groups].
	Groups int
}

// Conv3d returns y[o] = bias + Σ weight[n]·x[i], over the taps n of output site
// o whose input site i is present. A window with none gives the bias.
//
// weight is [out, kx, ky, kz, in], or flat, [taps, in, out], and like the
// features of any float type; 16-bit ones are summed in float32. The output's
// sites are Target's, or those of the window's [SiteRule]: by default x's own at
// stride 1, and otherwise the distinct floor(site / stride). Its tensor stride is
// x's times the window's.
//
// On one device and instruction set, a row's bits depend only on its own window.
func (x *Tensor) Conv3d(weight *tensor.Tensor, o ConvOptions) *Tensor {
	return x.convolve("Conv3d", weight, &o, false)
}

// ConvTranspose3d adds weight[n]·x[c] to the output site
// Stride·c + Dilation·j − Padding, for each site c and tap n, where there is one.
// Sites that nothing reaches get the bias. Weights are as for [Tensor.Conv3d].
//
// The output's sites and row order are Target's. The default is the sites that
// x was strided from, or at stride 1 its own. Its tensor stride is x's divided
// by the window's, with no remainder.
func (x *Tensor) ConvTranspose3d(weight *tensor.Tensor, o ConvOptions) *Tensor {
	return x.convolve("ConvTranspose3d", weight, &o, true)
}

func (x *Tensor) convolve(function string, weight *tensor.Tensor, o *ConvOptions, transposed bool) *Tensor {
	if err := cmp.Or(x.Err(), weight.Err(), o.err()); err != nil {
		return &Tensor{err: err}
	}
	g, err := o.geometryFor(x, weight, transposed)
	if err != nil {
		return &Tensor{err: named(function, err)}
	}
	out, err := x.outputLevel(function, g, o.Window, o.Target)
	if err == nil && o.Residual != nil {
		err = out.mustEqual(x.session, function, o.Residual.level)
	}
	if err != nil {
		return &Tensor{err: err}
	}
	m := x.mapOnto(function, out, g, o.Map)
	return x.result(x.session, out, applyConv(x.session, m, x.level.sites, out.sites, x.features, weight, o)).withBatchesOf(o.Target)
}

func activationAttrs(a tensor.Activation) tensor.Attrs {
	if a == "" {
		return nil
	}
	return tensor.Attrs{"activation": string(a)}
}

// err returns the first error that a tensor among the options carries.
func (o *ConvOptions) err() error {
	for _, x := range []*Tensor{o.Target, o.Residual} {
		if x != nil && x.Err() != nil {
			return x.Err()
		}
	}
	if o.Bias != nil {
		return o.Bias.Err()
	}
	return nil
}

func (o *ConvOptions) geometryFor(x *Tensor, weight *tensor.Tensor, transposed bool) (geometry, error) {
	if err := o.checkGroups(x, weight); err != nil {
		return geometry{}, err
	}
	w, fits, in := o.Window, false, x.Channels()/max(1, o.Groups)
	switch weight.Rank() {
	case 5:
		size := Triple{weight.Dim(1), weight.Dim(2), weight.Dim(3)}
		w.Size = cmp.Or(w.Size, size)
		fits = w.Size == size && weight.Dim(4) == in
	case 3:
		fits = weight.Dim(0) == w.Size[0]*w.Size[1]*w.Size[2] && weight.Dim(1) == in
	}
	if !fits {
		return geometry{}, fmt.Errorf("weight: got shape %v and the window size %v, want [out kx ky kz %d], or [kx·ky·kz %[3]d out] with a size: %w",
			weight.Shape(), o.Size, in, tensor.ErrShape)
	}
	return w.geometry(transposed)
}

func (x *Tensor) outputLevel(function string, g geometry, w Window, target *Tensor) (*level, error) {
	if g.transposed {
		return x.unstrided(function, g, w, target)
	}
	return x.windowed(function, g, w, target)
}

// unstrided returns the output level of a transposed convolution.
func (x *Tensor) unstrided(function string, g geometry, w Window, target *Tensor) (*level, error) {
	if err := w.checkReverses(x, g, target); err != nil {
		return nil, named(function, err)
	}
	stride, err := x.level.finerStride(function, g.stride)
	if err != nil {
		return nil, err
	}
	out := x.level.finer
	switch {
	case target != nil:
		out = target.level
	case g.stride == Cube(1):
		out = x.level
	case out == nil:
		return nil, named(function, fmt.Errorf("the tensor was not strided from other sites, so it needs a Target: %w", tensor.ErrArgument))
	}
	return out, out.mustHaveStride(function, stride)
}

func (l *level) mustHaveStride(function string, stride Triple) error {
	if l.stride == stride {
		return nil
	}
	return named(function, fmt.Errorf("target: got the tensor stride %v, want the output's, %v: %w", l.stride, stride, tensor.ErrArgument))
}

// mustEqual reports an error unless a residual's level has the same sites, row
// order and tensor stride.
func (l *level) mustEqual(s *tensor.Session, function string, other *level) error {
	if same, err := sameSites(s, l.sites.coords, other.sites.coords); err != nil || same && l.stride == other.stride {
		return err
	}
	return named(function, fmt.Errorf("residual: want the output's sites, row order and tensor stride: %w", tensor.ErrArgument))
}
