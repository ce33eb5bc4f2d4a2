package main

// element is a floating-point type.
type element struct {
	goType, suffix string
	size           int
}

var (
	f32 = element{"float32", "F32", 4}
	f64 = element{"float64", "F64", 8}
)

// Registers are numbered from 0. Every machine has 14 general registers and at
// least 16 vector ones.
type (
	gpr int
	vec int
)

// machine is the part of an instruction set that the kernels need. The
// destination comes first. Strides and displacements are in bytes.
type machine interface {
	lanes() int
	elementSize() int

	// begin opens a function whose parameters are slices and ints.
	begin(name, params string)
	end()

	arg(dst gpr, name string) // an int, or the address of a slice
	setArg(name string, src gpr)
	move(dst, src gpr)
	setImm(dst gpr, n int)
	addImm(dst gpr, n int)
	add(dst, src gpr)
	mul(dst, src gpr)
	loadIndex(dst, base gpr, disp int) // a uint32
	prefetch(base gpr, disp int)

	label(name string)
	jumpBelow(r gpr, n int, label string) // signed
	jumpAtLeast(r gpr, n int, label string)
	jumpUnlessBit(r gpr, bit int, label string)

	load(dst vec, base gpr, disp int)
	store(base gpr, disp int, src vec)
	broadcast(dst vec, base gpr, disp int)
	// broadcastStep broadcasts the step'th element at base. Steps come in
	// order, and after stepsDone base points past the last of them.
	broadcastStep(dst vec, base gpr, step int)
	stepsDone(base gpr, steps int)

	zero(dst vec)
	copy(dst, src vec)
	fadd(dst, a, b vec)
	fsub(dst, a, b vec)
	fmul(dst, a, b vec)
	fdiv(dst, a, b vec)
	fmax(dst, a, b vec) // NaN if b is
	fma(acc, a, b vec)  // acc += a*b, rounded once
	or(dst, a, b vec)
	andNot(dst, a, b vec) // a &^ b
	shiftLeft32(dst, src vec, n int)
	shiftRightSigned32(dst, src vec, n int)
}

func vectorBytes(m machine) int { return m.lanes() * m.elementSize() }

// countDown emits: for ; n >= step; n -= step { body() }.
func countDown(m machine, name string, n gpr, step int, body func()) {
	m.jumpBelow(n, step, name+"Done")
	m.label(name)
	body()
	m.addImm(n, -step)
	m.jumpAtLeast(n, step, name)
	m.label(name + "Done")
}

// ifBit emits body under the condition that a bit of flags is set.
func ifBit(m machine, flags gpr, bit int, name string, body func()) {
	m.jumpUnlessBit(flags, bit, name)
	body()
	m.label(name)
}

// The bits of the flags argument; package cpu has the same list.
const (
	bitAccumulate = iota
	bitBias
	bitReLU
)
