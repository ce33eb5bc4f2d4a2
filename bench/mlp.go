package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

func mlpContest(s *tensor.Session, peers func(...string) [][]string) (contest, error) {
	const batch, in, hidden, out = 1024, 784, 256, 2
	init := nn.NewInit(s, 1)
	model := nn.Sequential{nn.NewLinear(init, in, hidden), nn.ReLU{}, nn.NewLinear(init, hidden, hidden), nn.ReLU{}, nn.NewLinear(init, hidden, out)}
	c, err := trainingContest(s, model, []int{batch, in}, out)
	c.name = fmt.Sprintf("AdamW step, MLP %d-%d-%[2]d-%d, batch %d", in, hidden, out, batch)
	c.peers = peers("mlp", fmt.Sprint(in), fmt.Sprint(hidden), fmt.Sprint(hidden), fmt.Sprint(out))
	c.work = multiplying("float32", batch*(2*in*hidden+3*hidden*hidden+3*hidden*out)) // the input needs no gradient
	return c, err
}

func cnnContest(s *tensor.Session, peers func(...string) [][]string) (contest, error) {
	const batch, side, first, second, out = 64, 32, 32, 64, 10
	const features = second * side * side / 16
	init, same, pool := nn.NewInit(s, 1), nn.ConvOptions{Window: tensor.Window{Padding: []int{1}}}, nn.MaxPool{Size: []int{2}}
	c, err := trainingContest(s, nn.Sequential{
		nn.NewConv2d(init, 3, first, [2]int{3, 3}, same), nn.ReLU{}, pool, nn.NewConv2d(init, first, second, [2]int{3, 3}, same), nn.ReLU{}, pool,
		nn.Flatten{}, nn.NewLinear(init, features, out),
	}, []int{batch, 3, side, side}, out)
	c.name = fmt.Sprintf("AdamW step, CNN 3-%d-%d on %dx%[3]d images, batch %d", first, second, side, batch)
	c.peers = peers("cnn", fmt.Sprint(side), fmt.Sprint(first), fmt.Sprint(second), fmt.Sprint(out))
	c.work = multiplying("float32", batch*(2*27*first*side*side+3*9*first*second*side*side/4+3*features*out))
	return c, err
}

// trainingContest is a whole training step: forward, the loss, backward and AdamW.
func trainingContest(s *tensor.Session, model nn.Sequential, shape []int, out int) (c contest, err error) {
	const checkedSteps = 3
	batch := shape[0]
	rng := rand.New(rand.NewPCG(1, uint64(batch)))
	c.inputs = map[string]tensor.Array{"x": tensor.ArrayOf(uniform(rng, ints.Product(shape)), shape...), "target": tensor.ArrayOf(uniform(rng, batch*out), batch, out)}
	for _, p := range nn.Parameters(model) {
		if c.inputs[p.Name], err = p.Value.Array(); err != nil {
			return c, err
		}
	}
	x, target := s.FromArray(c.inputs["x"]), s.FromArray(c.inputs["target"])
	// With the usual epsilon, Adam moves a weight by the sign of its gradient, however small. One ReLU or pool that a rounding
	// tips then parts float32 from float64 by 2·10⁻³ in three steps, and a gradient of the wrong size would not show.
	optimizer := nn.NewAdamW(s, model, nn.AdamWOptions{WeightDecay: 0.01, Eps: 1e-3})
	step := optimizer.Compile(s, func(s *tensor.Session, batch []*tensor.Tensor) *tensor.Tensor {
		return nn.MSE(s, model.Forward(s, batch[0]), batch[1])
	})
	c.call = func() error {
		_, err := step(s, x, target)
		return err
	}
	for range checkedSteps {
		if err := c.call(); err != nil {
			return c, err
		}
	}
	want, err := model.Forward(s, x).Float32s()
	c.check = matches(want, 1e-3)
	return c, err
}
