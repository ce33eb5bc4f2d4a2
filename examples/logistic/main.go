// Command logistic scores a logistic regression on encrypted handwritten digits,
// under CKKS at 128-bit parameters, and compares the result with the plain one.
//
//	go run ./examples/logistic ../shared/data/tables/digits.csv
//
// The server has the model and the public keys, and never sees a picture or a
// score. KILN_BACKEND chooses the back end.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/kiln/kiln/examples/internal/handwriting"
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/tensor"
)

const tolerance = 1e-4

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: logistic digits.csv")
		os.Exit(2)
	}
	s, err := tensor.NewSession(tensor.WithStrict(true))
	var r result
	if err == nil {
		r, err = run(s, os.Args[1], os.Stdout)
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

// server scores ciphertexts that hold a picture in each run of 64 slots. The
// first ten slots of each run become its scores.
type server struct {
	*ckks.Evaluator
	weights *ckks.Matrix
	biases  *ckks.Plaintext
	sigmoid []float64
}

// newServer divides the model by reach, so that logits need no level to bring them between -1 and 1.
func newServer(s *tensor.Session, keys *ckks.Keys, m *model) (*server, error) {
	e, err := ckks.NewEvaluator(s, keys)
	if err != nil {
		return nil, err
	}
	rows, biases := make([][]float64, classes), make([]float64, pixels)
	for class := range rows {
		for _, w := range m.weights[class] {
			rows[class] = append(rows[class], w/reach)
		}
		biases[class] = m.biases[class] / reach
	}
	matrix, matrixErr := e.NewMatrix(rows)
	plain, err := e.Encode(slices.Repeat(biases, keys.Parameters().MaxSlots()/pixels))
	return &server{e, matrix, plain, ckks.Interpolate(sigmoid, -reach, reach, 63)}, cmp.Or(matrixErr, err)
}

// score takes one level for the logits, and six for the sigmoid.
func (s *server) score(x *ckks.Ciphertext) (*ckks.Ciphertext, error) {
	products, err := s.MatVec(s.weights, x)
	if err != nil {
		return nil, err
	}
	logits, err := s.AddPlain(products, s.biases)
	if err != nil {
		return nil, err
	}
	return s.Chebyshev(logits, s.sigmoid, -1, 1)
}

type result struct{ worst, accuracy float64 }

// run trains on four fifths of the rows, and scores the rest.
func run(s *tensor.Session, path string, out io.Writer) (r result, _ error) {
	digits, err := handwriting.Read(path)
	if err != nil {
		return r, err
	}
	m, held := train(digits[:len(digits)*4/5]), digits[len(digits)*4/5:]
	params, err := ckks.Depth7.Parameters()
	if err != nil {
		return r, err
	}
	secret, keys, err := ckks.GenerateKeys(context.Background(), params, ckks.MatrixRotations(classes, pixels)...)
	if err != nil {
		return r, err
	}
	s = s.Scope()
	defer s.Close()
	remote, err := newServer(s, keys, m)
	if err != nil {
		return r, err
	}

	var spent time.Duration
	for batch := range slices.Chunk(held, params.MaxSlots()/pixels) {
		var values []float64
		for _, d := range batch {
			values = append(values, d.Pixels...)
		}
		x, encryptErr := remote.Encrypt(values) // by the public key
		start := time.Now()
		y, err := remote.score(x)
		if err := cmp.Or(encryptErr, err, s.Sync()); err != nil {
			return r, err
		}
		spent += time.Since(start)
		scores, err := secret.Decrypt(y)
		if err != nil {
			return r, err
		}
		for i, d := range batch {
			for class, score := range scores[i*pixels:][:classes] {
				r.worst = max(r.worst, math.Abs(score-sigmoid(m.logit(class, d.Pixels))))
			}
			if handwriting.Best(scores[i*pixels:][:classes]) == d.Label {
				r.accuracy += 1 / float64(len(held))
			}
		}
	}
	fmt.Fprintf(out, "scored %d encrypted digits in %v on %s, at %d-bit security\n", len(held), spent.Round(time.Millisecond), s.Backend(), ckks.Depth7.SecurityBits())
	fmt.Fprintf(out, "%.1f%% are right, and the scores are within %.1e of the plain ones\n", 100*r.accuracy, r.worst)
	return r, nil
}
