package torus

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/opcase"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// The shapes of package tfhe's parameters, and smaller ones with the same digits.
var (
	gateShape     = ntt.Shape{Width: 32, N: 512, Columns: 4, Levels: 2, BaseBits: 10}
	integerShape  = ntt.Shape{Width: 32, N: 4096, Columns: 2, Levels: 1, BaseBits: 22, Rounded: true}
	roundedShape  = ntt.Shape{Width: 32, N: 256, Columns: 2, Levels: 1, BaseBits: 22, Rounded: true}
	version1Shape = ntt.Shape{Width: 64, N: 2048, Columns: 2, Levels: 1, BaseBits: 23}
	narrowShape   = ntt.Shape{Width: 32, N: 256, Columns: 2, Levels: 2, BaseBits: 10}
	wideShape     = ntt.Shape{Width: 64, N: 256, Columns: 2, Levels: 1, BaseBits: 23}
)

// kernelsOfCases lists a kernel for each of those shapes. That of any other is made when it is needed.
func kernelsOfCases(of func(ntt.Shape) *kernel.Kernel) (all []*kernel.Kernel) {
	for _, s := range []ntt.Shape{gateShape, integerShape, version1Shape, narrowShape, roundedShape, wideShape} {
		all = append(all, of(s))
	}
	return all
}

// ofKey returns the shape by which a key is prepared.
func ofKey(s ntt.Shape) ntt.Shape {
	if s.Rounded {
		s.Width = 64
	}
	return s
}

func dtypeOf(width int) tensor.DType {
	return map[int]tensor.DType{32: tensor.Uint32, 64: tensor.Uint64}[width]
}

func randomCase(attrs tensor.Attrs, width int, shapes ...[]int) tensor.Case {
	return tensor.Case{Name: fmt.Sprint(dtypeOf(width), shapes, fmt.Sprint(attrs)[3:]), Attrs: attrs, Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
		for _, shape := range shapes {
			inputs = append(inputs, tensor.RandomArray(r, dtypeOf(width), shape...))
		}
		return inputs
	}}
}

func prepareCases() []tensor.Case {
	of := func(n int, s ntt.Shape) tensor.Case {
		return randomCase(AttrsOf(s), ofKey(s).Width, []int{n, s.Rows(), s.Columns, s.N})
	}
	return []tensor.Case{
		of(2, narrowShape), of(1, wideShape), of(0, wideShape), of(1, roundedShape),
		opcase.Refused(tensor.ErrShape, of(1, ntt.Shape{Width: 32, N: 256, Columns: 3, Levels: 1, BaseBits: 8})),
		opcase.Refused(tensor.ErrArgument, of(1, ntt.Shape{Width: 32, N: 256, Columns: 2, Levels: 2, BaseBits: 16})),
		opcase.Timed(opcase.Named("a key for gates", of(805, gateShape))),
	}
}

func rotateCase(s ntt.Shape, batch, tables, n int) tensor.Case {
	c := randomCase(AttrsOf(s), s.Width, []int{batch, n + 1}, []int{tables, s.N})
	c.Name = fmt.Sprint(c.Name, s.Rows(), "x", s.Columns)
	random := c.Inputs
	c.Inputs = func(r *rand.Rand) []tensor.Array {
		return withPreparedKey(s, append(random(r), tensor.RandomArray(r, dtypeOf(ofKey(s).Width), n, s.Rows(), s.Columns, s.N)))
	}
	return c
}

func withPreparedKey(s ntt.Shape, inputs []tensor.Array) []tensor.Array {
	var key []uint32
	if inputs[2].DType == tensor.Uint32 {
		key = prepared(s, tensor.Elements[uint32](inputs[2]))
	} else {
		key = prepared(ofKey(s), tensor.Elements[uint64](inputs[2]))
	}
	inputs[2] = tensor.ArrayOf(key, preparedShape(inputs[2].Shape[0], s)...)
	return inputs
}

// timedRotation repeats one GGSW ciphertext, since the reference would be slow to prepare more.
func timedRotation(name string, s ntt.Shape, batch, n int) tensor.Case {
	c := rotateCase(s, batch, 1, 1)
	short := c.Inputs
	c.Inputs = func(r *rand.Rand) []tensor.Array {
		inputs := short(r)
		key := slices.Repeat(tensor.Elements[uint32](inputs[2]), n)
		return []tensor.Array{tensor.RandomArray(r, dtypeOf(s.Width), batch, n+1), inputs[1], tensor.ArrayOf(key, preparedShape(n, s)...)}
	}
	return opcase.Timed(opcase.Named(name, c))
}

func rotateCases() []tensor.Case {
	return []tensor.Case{
		rotateCase(wideShape, 1, 1, 2), rotateCase(narrowShape, 3, 3, 1), rotateCase(narrowShape, 0, 1, 1), rotateCase(wideShape, 1, 1, 0),
		rotateCase(gateShape, 1, 1, 1), rotateCase(roundedShape, 3, 1, 2), opcase.Refused(tensor.ErrShape, rotateCase(wideShape, 3, 2, 0)),
		timedRotation("64 gates", gateShape, 64, 805), timedRotation("1 gate", gateShape, 1, 805),
		timedRotation("16 table lookups", integerShape, 16, 866), timedRotation("1 table lookup", integerShape, 1, 866),
		timedRotation("264 table lookups", integerShape, 264, 866), // two for each multiprocessor of an H100
	}
}

func switchCases() []tensor.Case {
	of := func(width, batch, m, levels, baseBits, n int) tensor.Case {
		return randomCase(tensor.Attrs{"base_bits": baseBits}, width, []int{batch, m + 1}, []int{m, levels, n + 1})
	}
	return []tensor.Case{
		of(32, 3, 70, 5, 3, 100), of(64, 17, 70, 5, 3, 50), of(64, 1, 1, 1, 24, 0), of(32, 2, 0, 31, 1, 5), of(32, 0, 4, 2, 2, 5),
		opcase.Refused(tensor.ErrArgument, of(32, 1, 4, 8, 4, 5)),
		opcase.Timed(opcase.Named("64 gates", of(32, 64, 1536, 5, 3, 805))), opcase.Timed(opcase.Named("1 table lookup", of(32, 1, 4096, 5, 3, 866))),
		opcase.Timed(opcase.Named("1024 table lookups", of(32, 1024, 4096, 5, 3, 866))),
	}
}

func combineCases() []tensor.Case {
	of := func(width, n int, sources, weights, offsets []int) tensor.Case {
		return randomCase(tensor.Attrs{"sources": sources, "weights": weights, "offsets": offsets}, width, []int{3, n + 1})
	}
	return []tensor.Case{
		of(32, 5, []int{2}, []int{-1}, []int{4}), of(64, 300, []int{0, 1, 2, 2, 1, 0}, []int{4, 1, -2, 0, 3, -3}, []int{0, -4, 31}),
		of(64, 2, []int{}, []int{}, []int{1}), of(32, 2, []int{}, []int{}, []int{}),
		opcase.Refused(tensor.ErrArgument, of(32, 2, []int{3}, []int{1}, []int{0})), opcase.Refused(tensor.ErrArgument, of(32, 2, []int{1}, []int{1}, []int{0, 0})),
		opcase.Timed(opcase.Named("1024 sums of two", of(32, 4096, make([]int, 2048), slices.Repeat([]int{4, 1}, 1024), make([]int, 1024)))),
	}
}
