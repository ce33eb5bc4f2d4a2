// Command bootstrap classifies encrypted handwritten digits with a network that takes
// 28 levels, under CKKS parameters that have 10. It bootstraps between the layers.
//
//	go run ./examples/bootstrap ../shared/data/tables/digits.csv
//
// The parameters have 128 bits of security, and need about 7 GB of memory. The server has the
// network and the public keys, and never sees a picture or a score. KILN_BACKEND chooses the back end.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/kiln/kiln/examples/internal/handwriting"
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/tensor"
)

const (
	tolerance  = 0.05 // of scores that span about 20
	tanhLevels = 8
)

var packing = ckks.Packing{Width: handwriting.Pixels}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: bootstrap digits.csv")
		os.Exit(2)
	}
	params, err := ckks.Bootstrap10.BootstrapParameters()
	var r result
	if err == nil {
		r, err = run(tensor.DefaultSession(), os.Args[1], params, ckks.GenerateKeys, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if !(r.worst <= tolerance) {
		fmt.Fprintln(os.Stderr, "the scores differ by more than", tolerance)
		os.Exit(1)
	}
}

type server struct {
	*ckks.Evaluator
	layers     []*ckks.Dense
	tanhs      [][]float64 // a polynomial for each layer but the last
	bootstraps int
}

// newServer divides a hidden layer by its reach, so that its tanh takes values between -1 and 1.
func newServer(s *tensor.Session, keys *ckks.Keys, layers []layer) (*server, error) {
	e, err := ckks.NewEvaluator(s, keys)
	if err != nil {
		return nil, err
	}
	remote := &server{Evaluator: e}
	for i, l := range layers {
		if reach := l.reach(); i < len(layers)-1 {
			l, remote.tanhs = l.over(reach), append(remote.tanhs, ckks.Interpolate(math.Tanh, -reach, reach, 1<<tanhLevels-1))
		}
		dense, err := e.NewDense(packing, l.weights, l.biases)
		if err != nil {
			return nil, err
		}
		remote.layers = append(remote.layers, dense)
	}
	return remote, nil
}

func (s *server) score(x *ckks.Ciphertext) (_ *ckks.Ciphertext, err error) {
	for i, tanh := range s.tanhs {
		if x.Level() < 1+tanhLevels {
			s.bootstraps++
			if x, err = s.Bootstrap(x); err != nil {
				return nil, err
			}
		}
		if x, err = s.Dense(s.layers[i], x); err != nil {
			return nil, err
		}
		if x, err = s.Chebyshev(x, tanh, -1, 1); err != nil {
			return nil, err
		}
		if x, err = s.AssumeBound(x, 1); err != nil { // as any tanh is
			return nil, err
		}
	}
	return s.Dense(s.layers[len(s.tanhs)], x)
}

type (
	keyGenerator func(context.Context, ckks.Parameters, ...int) (*ckks.SecretKey, *ckks.Keys, error)
	result       struct {
		worst, accuracy float64
		bootstraps      int
	}
)

// run trains on four fifths of the rows, and scores as many of the rest as one ciphertext holds.
func run(s *tensor.Session, path string, params ckks.BootstrapParameters, generate keyGenerator, out io.Writer) (r result, _ error) {
	digits, err := handwriting.Read(path)
	if err != nil {
		return r, err
	}
	s = s.Scope()
	defer s.Close()
	held := digits[len(digits)*4/5:]
	held = held[:min(len(held), packing.Capacity(params.ResidualParameters))]
	layers, trainErr := train(s, digits[:len(digits)*4/5])
	secret, keys, err := generate(context.Background(), params.ResidualParameters, packing.Rotations()...)
	if err := cmp.Or(trainErr, err); err != nil {
		return r, err
	}
	if keys, err = ckks.GenerateBootstrapKeys(context.Background(), secret, keys, params); err != nil {
		return r, err
	}
	remote, err := newServer(s, keys, layers)
	if err != nil {
		return r, err
	}

	var pictures [][]float64
	for _, d := range held {
		pictures = append(pictures, d.Pixels)
	}
	x, err := remote.EncryptRows(packing, pictures) // by the public key
	if err != nil {
		return r, err
	}
	start := time.Now()
	y, err := remote.score(x)
	if err := cmp.Or(err, s.Sync()); err != nil {
		return r, err
	}
	spent := time.Since(start)
	scores, err := secret.DecryptRows(packing, y, len(held), handwriting.Classes)
	if err != nil {
		return r, err
	}
	for i, d := range held {
		for class, want := range plainScores(layers, d.Pixels) {
			r.worst = max(r.worst, math.Abs(scores[i][class]-want))
		}
		if handwriting.Best(scores[i]) == d.Label {
			r.accuracy += 1 / float64(len(held))
		}
	}
	r.bootstraps = remote.bootstraps
	fmt.Fprintf(out, "scored %d encrypted digits in %v on %s, with %d bootstraps\n", len(held), spent.Round(time.Millisecond), s.Backend(), r.bootstraps)
	fmt.Fprintf(out, "%.1f%% are right, and the scores are within %.1e of the plain ones\n", 100*r.accuracy, r.worst)
	return r, nil
}
