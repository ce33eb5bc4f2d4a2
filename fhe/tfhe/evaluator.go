package tfhe

import (
	"cmp"

	"github.com/kiln/kiln/fhe/internal/torus"
	"github.com/kiln/kiln/tensor"
)

// Evaluator computes on the ciphertexts of one key set. It is safe for concurrent
// use. A method sends its operands to the session's device, runs there to the
// end, with independent bootstraps as one batch, and fetches the result.
type Evaluator struct {
	identity
	s                    *tensor.Session
	bootstrap, switching *tensor.Tensor
}

// NewEvaluator transforms a key on the device of s, where it takes about 125 MiB
// for [Gates] and 176 MiB for [Integers]. That belongs to the scope of s.
func NewEvaluator(s *tensor.Session, key *EvaluationKey) (*Evaluator, error) {
	if key.keySet().set() == nil {
		return nil, named("NewEvaluator", errEmpty)
	}
	bootstrap, switching := key.whole()
	words := s.WrapArray(bootstrap)
	e := &Evaluator{identity: key.identity, s: s, bootstrap: s.Apply(torus.Prepare, torus.AttrsOf(key.set().Shape), words)}
	words.Close()
	e.switching = s.FromArray(switching)
	if err := cmp.Or(e.bootstrap.Err(), e.switching.Err()); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// In returns an evaluator that shares e's key, and runs on another handle of the
// session, such as one with a context.
func (e *Evaluator) In(s *tensor.Session) *Evaluator {
	derived := *orZero(e)
	derived.s = s
	return &derived
}

// Close frees the key, also for the evaluators that share it.
func (e *Evaluator) Close() {
	orZero(e).bootstrap.Close()
	orZero(e).switching.Close()
}

func (e *Evaluator) keySet() identity { return orZero(e).identity }

// scoped returns an evaluator in a scope of its own, which the caller closes.
func (e *Evaluator) scoped() *Evaluator { return e.In(e.s.Scope()) }

// rotate and switched close their operand.
func (e *Evaluator) rotate(x, tables *tensor.Tensor) *tensor.Tensor {
	defer x.Close()
	return e.s.Apply(torus.BlindRotate, torus.AttrsOf(e.set().Shape), x, tables, e.bootstrap)
}

func (e *Evaluator) switched(x *tensor.Tensor) *tensor.Tensor {
	defer x.Close()
	return e.s.Apply(torus.Switch, tensor.Attrs{"base_bits": e.set().switchBaseBits}, x, e.switching)
}

// sum is a constant, in multiples of q/64, plus multiples of ciphertexts.
type sum struct {
	constant int
	terms    []weighted
}

type weighted struct{ weight, row int }

func (e *Evaluator) sums(x *tensor.Tensor, sums []sum) *tensor.Tensor {
	most := 0
	for _, s := range sums {
		most = max(most, len(s.terms))
	}
	sources, weights, offsets := make([]int, len(sums)*most), make([]int, len(sums)*most), make([]int, len(sums))
	for i, s := range sums {
		offsets[i] = s.constant
		for t, term := range s.terms {
			sources[i*most+t], weights[i*most+t] = term.row, term.weight
		}
	}
	return e.s.Apply(torus.Combine, tensor.Attrs{"sources": sources, "weights": weights, "offsets": offsets}, x)
}
