package ckks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

// Packing is how a batch of vectors shares the slots of a ciphertext: each has a run of its own.
// The layers of a network, and whoever encrypts for it, use the same one.
type Packing struct {
	// Width is the length of the longest vector: the network's input, or the output of a layer.
	Width int
}

// block returns the slots of a run, or 0 if Width is out of range.
func (p Packing) block(slots int) int {
	if p.Width < 1 || p.Width > slots {
		return 0
	}
	return powerOfTwoFrom(p.Width)
}

func (p Packing) check(slots int) error {
	if p.block(slots) == 0 {
		return fmt.Errorf("got the width %d, want 1 to the %d slots: %w", p.Width, slots, tensor.ErrShape)
	}
	return nil
}

// Capacity returns how many vectors a ciphertext holds, which is 0 if they are too wide.
func (p Packing) Capacity(params Parameters) int {
	if checkParameters(params) != nil || p.check(params.MaxSlots()) != nil {
		return 0
	}
	return params.MaxSlots() / p.block(params.MaxSlots())
}

// Rotations lists the rotations that [Evaluator.Dense] needs: at most three, whatever the layers.
func (p Packing) Rotations() []int {
	block := p.block(rns.MaxSize)
	if block < 2 {
		return nil
	}
	stride := babySteps(block, block)
	return []int{-stride, 1, stride}
}

// EncryptRows is [Evaluator.Encrypt] for a batch of vectors of one length.
func (e *Evaluator) EncryptRows(p Packing, rows [][]float64) (*Ciphertext, error) {
	if e == nil || e.loaded == nil {
		return e.Encrypt(nil)
	}
	slots := e.keys.params.MaxSlots()
	if err := cmp.Or(p.check(slots), checkRows(rows, p.Capacity(e.keys.params), p.Width)); err != nil {
		return nil, named("EncryptRows", err)
	}
	values := make([]float64, len(rows)*p.block(slots))
	for i, row := range rows {
		copy(values[i*p.block(slots):], row)
	}
	return e.Encrypt(values)
}

// DecryptRows is [SecretKey.Decrypt] for the first count vectors of a batch, each of some length.
func (k *SecretKey) DecryptRows(p Packing, x *Ciphertext, count, length int) ([][]float64, error) {
	values, err := k.Decrypt(x)
	if err != nil {
		return nil, err
	}
	block := p.block(len(values))
	if block == 0 || count < 0 || count > len(values)/block || length < 0 || length > p.Width {
		return nil, named("DecryptRows", fmt.Errorf("got %d vectors of length %d, which %d slots do not hold at the width %d: %w", count, length, len(values), p.Width, tensor.ErrShape))
	}
	rows := make([][]float64, count)
	for i := range rows {
		rows[i] = slices.Clone(values[i*block:][:length])
	}
	return rows, nil
}

// Dense is a fully connected layer with plain weights, on a session's device.
type Dense struct {
	weights Matrix
	biases  element
}

// NewDense encodes a layer. weights has a row for each output, as in PyTorch, and
// biases has a number for each, or is nil. Neither side may exceed the packing's width.
func (e *Evaluator) NewDense(p Packing, weights [][]float64, biases []float64) (*Dense, error) {
	d := new(Dense)
	encoded, err := e.runMany("NewDense", func(c *circuit) []element {
		params := c.keys.params
		slots := params.MaxSlots()
		if err := cmp.Or(p.check(slots), checkRows(weights, p.Width, p.Width)); err != nil {
			return []element{c.refuse("%w", err)}
		}
		if biases != nil && len(biases) != len(weights) {
			return []element{c.refuse("got %d biases, want one for each of %d rows: %w", len(biases), len(weights), tensor.ErrShape)}
		}
		block := p.block(slots)
		values := make([]complex128, block)
		copy(values, complexes(biases))
		values = slices.Repeat(values, slots/block)
		plain := c.encoded(values, params.MaxLevel(), params.DefaultScale())
		plain.contents = contents{}
		for i, v := range values { // as scalars, so that a run that holds no vector stays padding
			plain.contents.extend(i+1, scalar(v))
		}
		return append(d.weights.encode(c, weights, block, babySteps(block, block)), plain)
	})
	if err != nil {
		return nil, err
	}
	d.weights.keep(encoded)
	d.biases = encoded[len(encoded)-1].element
	return d, nil
}

// Close gives the layer's memory back for reuse. It does nothing on nil.
func (d *Dense) Close() {
	if d != nil {
		d.weights.Close()
		d.biases.t.Close()
	}
}

// Dense returns weights·v + biases for each vector v of a batch, in the same packing.
// It takes one level, and needs the keys for [Packing.Rotations]. With keys for its many
// more rotations, [Evaluator.MatVec] is faster.
func (e *Evaluator) Dense(d *Dense, x *Ciphertext) (*Ciphertext, error) {
	return e.run("Dense", func(c *circuit) element {
		if d == nil {
			return c.refuse("got no layer: %w", tensor.ErrArgument)
		}
		m := &d.weights
		if !c.takes(m) {
			return c.refuse("%w", c.err)
		}
		rotated := []element{c.linear(x.element)}
		rotated[0].contents = contents{}
		products := m.products(c, func(baby int) element {
			for len(rotated) <= baby {
				rotated = append(rotated, c.rotate(rotated[len(rotated)-1], 1, nil))
			}
			return rotated[baby]
		})
		sum, stride := products[0], babySteps(m.block, m.block)
		terms := []term{{sum, 1}, {d.biases, 1}}
		terms = append(terms, c.horner(products, m.diagonals[0].giant, -stride)...)
		terms = append(terms, c.horner(products, m.diagonals[len(m.diagonals)-1].giant, stride)...)
		y := c.rescale(c.combine(sum.level, sum.scale, 0, terms...))
		y.contents = x.contents.transformed(m.rows, m.block).zip(d.biases.contents, slot.plus)
		return y
	}, x)
}

// horner sums the products from the farthest giant step up to the last before 0, each
// rotated by its step, with the key for one stride. It returns one term or none.
func (c *circuit) horner(products map[int]element, farthest, stride int) (sum []term) {
	for giant := farthest; giant != 0; giant -= stride {
		if product, ok := products[giant]; ok {
			sum = append(sum, term{product, 1})
		}
		y := sum[0].element
		if len(sum) > 1 {
			y = c.combine(y.level, y.scale, 0, sum...)
		}
		sum = []term{{c.rotate(y, stride, nil), 1}}
	}
	return sum
}
