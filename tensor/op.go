package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"

	"github.com/kiln/kiln/kernel"
)

// Op is one operation: its definition, its kernels, and the cases that tie them
// together. Name, Shape, Reference and Cases are required, unless Elementwise supplies them.
//
// The session applies the shape rule, picks a device that supports the call, runs
// the checks, moves the inputs and allocates the outputs. It then calls a kernel,
// unless every output is empty and no input is updated. A panic in any of these
// functions comes back as an error that wraps [ErrPanic].
type Op struct {
	// Name is lower-case words joined by underscores, after a package prefix
	// and a dot for ops outside this package: "sparse.conv3d".
	Name string
	Doc  string // what it computes, in a line
	// Internal marks a step that users do not call. It runs and is verified like
	// any op, but lists leave it out, and any release may change or remove it.
	Internal bool

	Inputs   []string // their names
	Optional int      // how many of the last inputs may be left out or nil
	Variadic bool     // whether the last input may repeat
	Updates  []int    // the inputs that the op changes in place
	Outputs  []string
	Attrs    []Attr

	// Elementwise, if set, defines the op by a function of each element. Register
	// derives from it each of Outputs, Shape, Reference, Bound, CPU, GPU, Gradient
	// and Cases that is nil.
	Elementwise *Elementwise

	// Shape checks the inputs' types and shapes and the attributes, once for all
	// back ends. It declares each output, and each [Check] of values.
	Shape func(*Plan) error

	// Reference defines the op, in plain and slow Go. Every floating-point
	// input and output is float64 here, whatever its type, and outputs start
	// as zeros. It also serves as the CPU kernel of an op that has none.
	Reference func(*Call) error
	// Bound states how far a kernel may stray from the reference. It is called
	// like Reference, but with the reference's results in c.Out (then the
	// updated inputs), and replaces each float by its greatest error. unit is
	// the relative error of one rounding: 2^-52 if any float is float64 and
	// otherwise 2^-24. The last rounding to the output's type is allowed for
	// besides. With no Bound, results must be correctly rounded.
	Bound func(c *Call, unit float64) error

	// CPU is the tuned host kernel. Outputs start with any contents.
	CPU func(*Call) error
	// InPlace says that CPU is also right if an output is the very memory of an
	// input, which spares [Session.RunInto] a copy.
	InPlace bool
	// FusesChecks says that CPU tests the values as it reads them, and fails if
	// a check would. The session then runs the checks only to word that error, or
	// first if the call would overwrite an input.
	FusesChecks bool

	// GPU queues the op's launches, for every GPU back end. For what Supports cannot
	// foresee, it may decline with [ErrUnsupported] as long as it has updated no input.
	GPU func(*GPUCall) error
	// Supports returns why GPU cannot take a call on a device, or nil. It is asked
	// before any input moves, and only about calls whose tensors the device can hold:
	// each in one buffer, with fewer than 2^31 elements, and float64 only on CUDA.
	Supports func(*Plan, DeviceInfo) error
	// Streams says that GPU takes its inputs through [GPUCall.Rows], so that those
	// from [Wrap] are uploaded in parts, while it works on the parts before.
	Streams bool
	// Kernels lists what GPU may launch, for kiln kernels and for the checks
	// that need no device.
	Kernels []*kernel.Kernel
	// HasVariants says that GPU calls [GPUCall.Choose], so that kiln tune times the op.
	HasVariants bool
	// Work, if set, says that every back end gives the same bits, and returns a
	// number that a call's time is in proportion to. A session whose back end is
	// automatic then runs each call where it will finish sooner.
	Work func(*Plan) float64
	// Compose gives the op in terms of other ops, in place of CPU unless that is set too, and of GPU
	// unless that is set and supports the call. s is a scope that ends with the call, and absent inputs are nil.
	Compose func(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error)

	// Gradient returns the gradient with respect to each input that needs one,
	// with that input's type and shape, in terms of other ops. An op with Compose
	// and no Gradient is differentiated through the ops that it is made of, which then also stand in for CPU.
	Gradient func(*Backward) []*Tensor
	// Constants lists the float inputs that have no gradient.
	Constants []int

	// Cases lists the calls that tests, kiln verify and kiln bench make.
	Cases func() []Case

	// Register sets these.
	index    int // in the order of registration
	defaults Attrs
	fusable  *elementwiseOp // if both kernels follow its formula
}

// Case is one call of an op, on generated inputs.
type Case struct {
	Name  string
	Attrs Attrs
	// Inputs makes the inputs from a seeded source. The zero Array stands for
	// an optional input that is left out.
	Inputs func(r *rand.Rand) []Array
	// Err, if set, is the cause with which every back end must refuse the call.
	Err error
	// Smooth marks inputs at which the op is differentiable, so that its
	// gradient is checked there against finite differences.
	Smooth bool
	// Bench marks a case for timing, which is too large for the reference.
	Bench bool
}

var registry = struct {
	sync.RWMutex
	ops map[string]*Op
}{ops: map[string]*Op{}}

var opName = regexp.MustCompile(`^([a-z][a-z0-9_]*\.)*[a-z][a-z0-9_]*$`)

// Register adds an op to the registry. It must not be changed afterwards.
func Register(op *Op) error {
	if op == nil {
		return fmt.Errorf("kiln: Register: got no op: %w", ErrArgument)
	}
	var err error
	if op.Elementwise != nil {
		err = op.deriveElementwise()
	}
	registry.Lock()
	defer registry.Unlock()
	if err := cmp.Or(err, op.validate()); err != nil {
		return fmt.Errorf("kiln: Register %q: %w: %w", op.Name, err, ErrArgument)
	}
	op.index, op.defaults = len(registry.ops), Attrs{}
	for _, a := range op.Attrs {
		op.defaults[a.Name] = a.Default
	}
	registry.ops[op.Name] = op
	return nil
}

// MustRegister is [Register] for package variables. It returns op, and panics
// on an error.
func MustRegister(op *Op) *Op {
	if err := Register(op); err != nil {
		panic(err)
	}
	return op
}

func (op *Op) validate() error {
	switch {
	case !opName.MatchString(op.Name):
		return errors.New(`want a name such as "mypackage.my_op"`)
	case registry.ops[op.Name] != nil:
		return errors.New("the name is taken")
	case op.Shape == nil || op.Reference == nil || op.Cases == nil:
		return errors.New("an op needs Shape, Reference and Cases")
	case op.Compose != nil && len(op.Updates) > 0:
		return errors.New("an op with Compose has no Updates")
	case op.Gradient != nil && len(op.Updates) > 0:
		return errors.New("an op with Updates has no Gradient")
	case op.Optional < 0 || op.Optional > len(op.Inputs) || op.Variadic && len(op.Inputs) == 0:
		return errors.New("it has fewer Inputs than Optional or Variadic needs")
	case len(op.Outputs)+len(op.Updates) == 0:
		return errors.New("it has neither Outputs nor Updates")
	}
	for n, i := range op.Updates {
		if i < 0 || i >= len(op.Inputs)-op.Optional || slices.Contains(op.Updates[:n], i) {
			return fmt.Errorf("got %v for Updates, want distinct inputs that are not optional", op.Updates)
		}
	}
	for n, a := range op.Attrs {
		if !a.valid() || slices.ContainsFunc(op.Attrs[:n], func(b Attr) bool { return b.Name == a.Name }) {
			return fmt.Errorf("attribute %q needs its own name, and a bool, int, uint64, float64, string, []int or []uint64 default", a.Name)
		}
	}
	return nil
}

// Lookup returns the registered op of a name, or [ErrUnknownOp].
func Lookup(name string) (*Op, error) {
	if op := registered(name); op != nil {
		return op, nil
	}
	return nil, fmt.Errorf("kiln: %w %q", ErrUnknownOp, name)
}

func registered(name string) *Op {
	registry.RLock()
	defer registry.RUnlock()
	return registry.ops[name]
}

// Ops returns every registered op, internal ones too, by name. A package's ops
// are registered by importing it.
func Ops() []*Op {
	registry.RLock()
	defer registry.RUnlock()
	var ops []*Op
	for _, name := range slices.Sorted(maps.Keys(registry.ops)) {
		ops = append(ops, registry.ops[name])
	}
	return ops
}

func (op *Op) inputName(i int) string {
	if last := len(op.Inputs) - 1; op.Variadic && i >= last {
		return fmt.Sprintf("%s[%d]", op.Inputs[last], i-last)
	}
	return op.Inputs[i]
}
