package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// task is a job with its inputs made.
type task struct {
	description string
	// inputs are in the memory of the device before any call, and the calls go round several copies of them.
	inputs arrays
	// constants are other arrays that the peers read, such as weights.
	constants arrays
	// These count the work of a call, where they apply. A multiply-add is two operations.
	operations, bytes, items float64

	// start prepares kiln's side on a session.
	start func(s *tensor.Session) (program, error)
	// rivals are timed beside it, as the job's peers are.
	rivals []rival
	// tolerance bounds the difference from the CPU's result, and from a peer's.
	tolerance float64
	// difference, if set, takes the place of [relativeError].
	difference func(got, want tensor.Array) float64
}

// compare returns the difference of two results, with an error if it is too large.
func (t *task) compare(got, want tensor.Array) (off float64, err error) {
	switch {
	case !slices.Equal(got.Shape, want.Shape):
		return 0, fmt.Errorf("got shape %v, want %v", got.Shape, want.Shape)
	case t.difference != nil:
		off = t.difference(got, want)
	default:
		off, err = relativeError(got, want)
	}
	switch {
	case math.IsNaN(off) || math.IsInf(off, 0):
		return 0, errors.New("a result is not finite, or is all zeros")
	case off > t.tolerance:
		return off, fmt.Errorf("got a difference of %.3g, want at most %.3g", off, t.tolerance)
	}
	return off, err
}

type (
	arrays  = map[string]tensor.Array
	tensors = map[string]*tensor.Tensor
)

// program is kiln's side of a task. Both functions get a scope that ends with them.
type program struct {
	// result comes before any call. It is the zero Array if the program has checked it.
	result func(s *tensor.Session, in tensors) (tensor.Array, error)
	// call may return while its work is still queued.
	call func(s *tensor.Session, in tensors) error
}

// returning is the program whose calls and result are one function.
func returning(f func(s *tensor.Session, in tensors) *tensor.Tensor) program {
	return program{
		result: func(s *tensor.Session, in tensors) (tensor.Array, error) { return f(s, in).Array() },
		call:   func(s *tensor.Session, in tensors) error { return f(s, in).Err() },
	}
}

// stateless is [task.start] for such a function that needs nothing prepared.
func stateless(f func(s *tensor.Session, in tensors) *tensor.Tensor) func(*tensor.Session) (program, error) {
	return func(*tensor.Session) (program, error) { return returning(f), nil }
}

// selfChecking is the program whose check knows what its call must leave behind.
func selfChecking(call func(s *tensor.Session) error, check func() error) program {
	return program{
		result: func(s *tensor.Session, _ tensors) (tensor.Array, error) {
			if err := call(s); err != nil {
				return tensor.Array{}, err
			}
			return tensor.Array{}, check()
		},
		call: func(s *tensor.Session, _ tensors) error { return call(s) },
	}
}

// size is what a task's inputs are sized for.
type size int

const (
	forRehearsal size = iota
	forCPU            // about a second on one thread, or less
	forGPU
)

func pick[T any](z size, rehearsal, cpu, gpu T) T { return [...]T{rehearsal, cpu, gpu}[z] }

// maker makes a task's inputs on the CPU, the same on every run.
type maker struct {
	size
	host *tensor.Session
	seed uint64
	err  error // the first, which fails the job
}

// array closes x.
func (m *maker) array(x *tensor.Tensor) tensor.Array {
	defer x.Close()
	a, err := x.Array()
	m.err = cmp.Or(m.err, err)
	return a
}

func (m *maker) normal(dtype tensor.DType, shape ...int) tensor.Array {
	m.seed++
	return m.array(m.host.Normal(shape, dtype, m.seed))
}

// The first is far under what tf32 would give, and the second is two roundings of bfloat16.
const (
	float32Tolerance  = 0x1p-16
	bfloat16Tolerance = 0x1p-7
)

// relativeError is the norm of the difference over the norm of want, for numbers of any type.
func relativeError(got, want tensor.Array) (float64, error) {
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return 0, err
	}
	defer s.Close()
	x, y := s.Cast(s.WrapArray(got), tensor.Float32), s.Cast(s.WrapArray(want), tensor.Float32)
	difference := s.Sub(x, y)
	squares, err := s.Div(s.Sum(s.Mul(difference, difference)), s.Sum(s.Mul(y, y))).Float32s()
	if err != nil {
		return 0, err
	}
	return math.Sqrt(float64(squares[0])), nil
}
