package ckks

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/tensor"
)

// Evaluator computes on the ciphertexts of one key set. It is safe for concurrent
// use. Its methods leave their operands as they are, and return new ciphertexts.
type Evaluator struct {
	s *tensor.Session
	*loaded
}

// loaded is what an evaluator shares with those derived from it.
type loaded struct {
	keys      *Keys
	encoder   *lattigo.Encoder
	primes    []uint64
	logModuli []float64 // log2 of the modulus, by level
	special   []uint64
	switching map[uint64]*tensor.Tensor // by the power of a [switchingKey]

	bootstrapper *bootstrapper   // or nil
	scope        *tensor.Session // owns all the tensors
	inPlace      bool            // keys that lie in one block are not copied
}

// NewEvaluator puts keys on the device of s. They belong to its scope. If they
// bootstrap, the CPU reads them where they are, and they do not count against its memory limit.
func NewEvaluator(s *tensor.Session, keys *Keys) (*Evaluator, error) {
	if keys == nil || keys.public == nil {
		return nil, named("NewEvaluator", fmt.Errorf("got no keys: %w", ErrMissingKey))
	}
	e := &Evaluator{s: s, loaded: &loaded{scope: s.Scope()}}
	e.inPlace = keys.bootstrap != nil && s.Backend() == tensor.CPU // asking may open a GPU, which small jobs do without
	err := e.load(keys)
	if err == nil && keys.bootstrap != nil {
		e.bootstrapper, err = newBootstrapper(e.scope, e.inPlace, keys.bootstrap)
	}
	if err != nil {
		e.Close()
		return nil, named("NewEvaluator", err)
	}
	return e, nil
}

func (l *loaded) load(keys *Keys) error {
	p := keys.params
	l.keys, l.encoder, l.primes, l.special, l.switching = keys, lattigo.NewEncoder(p), p.Q(), p.P(), map[uint64]*tensor.Tensor{}
	bits := 0.0
	for _, q := range l.primes {
		bits += math.Log2(float64(q))
		l.logModuli = append(l.logModuli, bits)
	}
	switching, err := switchingKeys(p, keys.evaluation)
	for i := 0; i < len(switching) && err == nil; i++ {
		t := switching[i].polys.tensor(l.scope, l.inPlace)
		l.switching[switching[i].power], err = t, t.Err()
	}
	return err
}

// In returns an evaluator that shares e's keys, and runs on another handle of
// the session: a scope for its results, or one with a context.
func (e *Evaluator) In(s *tensor.Session) *Evaluator { return &Evaluator{s, e.loaded} }

// Close frees the keys, also for the evaluators that share them. Ciphertexts stay valid.
func (e *Evaluator) Close() {
	if e == nil || e.loaded == nil {
		return
	}
	_ = e.scope.Close() // a scope only frees its tensors
}

func named(function string, err error) error { return fault.In("ckks."+function, err) }

// circuit is one call of a method, in a scope of its own. After its first error
// it does no more work.
type circuit struct {
	Evaluator
	err   error
	spare []uint64 // for [circuit.periodic]
}

// runMany checks the operands, and returns the elements that body makes as ciphertexts.
func (e *Evaluator) runMany(method string, body func(c *circuit) []element, operands ...*Ciphertext) ([]*Ciphertext, error) {
	if e == nil || e.loaded == nil {
		return nil, named(method, fmt.Errorf("got no evaluator: %w", tensor.ErrArgument))
	}
	for _, x := range operands {
		if err := e.keys.owns(x); err != nil {
			return nil, named(method, err)
		}
	}
	c := &circuit{Evaluator: Evaluator{e.s.Scope(), e.loaded}}
	defer c.s.Close()
	elements := body(c)
	results := make([]*Ciphertext, len(elements))
	for i, y := range elements {
		y.t = e.s.Keep(y.t)
		results[i], c.err = &Ciphertext{element: y, keys: e.keys}, cmp.Or(c.err, y.t.Err())
	}
	if c.err != nil {
		for _, y := range results {
			y.Close()
		}
		return nil, named(method, c.err)
	}
	return results, nil
}

func (e *Evaluator) run(method string, body func(c *circuit) element, operands ...*Ciphertext) (*Ciphertext, error) {
	results, err := e.runMany(method, func(c *circuit) []element { return []element{body(c)} }, operands...)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// step runs a part of a long circuit on some keys, and frees all that it makes but its result.
func (c *circuit) step(keys *loaded, body func(c *circuit) element) element {
	if c.err != nil {
		return c.refuse("%w", c.err)
	}
	part := &circuit{Evaluator: Evaluator{c.s.Scope(), keys}}
	defer part.s.Close()
	y := body(part)
	if y.t = c.s.Keep(y.t); cmp.Or(part.err, y.t.Err()) != nil {
		return c.refuse("%w", cmp.Or(part.err, y.t.Err()))
	}
	return y
}

// refuse records an error, and returns an element that carries it.
func (c *circuit) refuse(format string, args ...any) element {
	c.err = cmp.Or(c.err, fmt.Errorf(format, args...))
	return element{t: tensor.Failed(c.err), polys: 1, scale: rlwe.NewScale(1)}
}

// apply runs an op on so many levels of its inputs, which are known to be reduced.
func (c *circuit) apply(op *tensor.Op, level int, attrs tensor.Attrs, inputs ...*tensor.Tensor) *tensor.Tensor {
	if c.err != nil {
		return tensor.Failed(c.err)
	}
	attrs["moduli"], attrs["trusted"] = c.primes[:level+1], true
	t := c.s.Apply(op, attrs, inputs...)
	c.err = t.Err()
	return t
}

// holds reports whether a level has room for values of magnitude 1 at a scale.
func (c *circuit) holds(level int, scale rlwe.Scale) bool {
	return float64(scale.Value.MantExp(nil)) <= c.logModuli[level]-1
}

// shaped returns an element, unless its level has no room for its scale.
func (c *circuit) shaped(y element) element {
	if !c.holds(y.level, y.scale) {
		return c.refuse("level %d has %.0f bits, too few for the scale 2^%.0f: %w", y.level, c.logModuli[y.level], y.scale.Log2(), ErrLevel)
	}
	return y
}

func (c *circuit) prime(level int) rlwe.Scale { return rlwe.NewScale(c.primes[level]) }
