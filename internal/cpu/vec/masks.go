package vec

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
)

func address[T any](s []T) *byte { return &mem.Cast[byte](s)[0] }

// Compare sets y[i] to 1 if a[i] and b[i], of one type, are in a relation, and otherwise to 0.
func Compare(name cpu.Tier, r formula.Relation, y []byte, a, b array.Array) {
	if !typedTiers.For(name).compare[numeric(a.DType)][r].run(y, 1, &a, &b, len(y)) {
		comparisons[numeric(a.DType)](name, r, y, a, b)
	}
}

var comparisons = [types]func(name cpu.Tier, r formula.Relation, y []byte, a, b array.Array){
	array.Int8: compareAll[int8], array.Uint8: compareAll[uint8], array.Int16: compareAll[int16], array.Uint16: compareAll[uint16],
	array.Int32: compareAll[int32], array.Uint32: compareAll[uint32],
	array.Int64: compareAll[int64], array.Uint64: compareAll[uint64], array.Float32: compareAll[float32], array.Float64: compareAll[float64],
}

func compareAll[T Integer | cpu.Float](name cpu.Tier, r formula.Relation, y []byte, a, b array.Array) {
	inRuns(0, len(y), a, b, func(at int, a, b []T) { compareRun(name, r, y[at:][:len(a)], a, b) })
}

func compareRun[T Integer | cpu.Float](name cpu.Tier, r formula.Relation, y []byte, a, b []T) {
	a, b = a[:len(y)], b[:len(y)]
	if _, single := any(T(0)).(float32); single {
		t := tiers.For(name)
		if n := t.f32.whole(len(y)); n > 0 && t.compare[r].run != nil {
			t.compare[r].run(&y[0], address(a), address(b), nil, t.compare[r].constants, n)
			y, a, b = y[n:], a[n:], b[n:]
		}
	}
	switch r {
	case formula.Equal:
		for i := range y {
			y[i] = bit(a[i] == b[i])
		}
	case formula.NotEqual:
		for i := range y {
			y[i] = bit(a[i] != b[i])
		}
	case formula.Less:
		for i := range y {
			y[i] = bit(a[i] < b[i])
		}
	case formula.LessEqual:
		for i := range y {
			y[i] = bit(a[i] <= b[i])
		}
	}
}

// Select sets y[i] to a[i] where cond[i] is 1, and to b[i] where it is 0. It takes every type, and cond is as long as y.
func Select(name cpu.Tier, y array.Array, cond []byte, a, b array.Array) {
	size, done := y.DType.Size(), 0
	if k := typedTiers.For(name).choose[size]; k != nil && len(cond) >= group {
		var spaces [2]groupSpace
		left, leftStep := inGroups(&spaces[0], &a, len(cond))
		right, rightStep := inGroups(&spaces[1], &b, len(cond))
		k(&y.Data[: len(cond)*size : len(y.Data)][0], &cond[0], left, right, len(cond)/group, leftStep, rightStep)
		done = len(cond) &^ (group - 1)
	}
	if done < len(cond) {
		selections[size](name, done, y, cond, a, b)
	}
}

var selections = [...]func(name cpu.Tier, start int, y array.Array, cond []byte, a, b array.Array){
	1: selectFrom[uint8], 2: selectFrom[uint16], 4: selectFrom[uint32], 8: selectFrom[uint64],
}

type word interface {
	uint8 | uint16 | uint32 | uint64
}

func selectFrom[T word](name cpu.Tier, start int, y array.Array, cond []byte, a, b array.Array) {
	inRuns(start, len(cond), a, b, func(at int, a, b []T) { selectRun(name, mem.Cast[T](y.Data)[at:][:len(a)], cond[at:], a, b) })
}

func selectRun[T word](name cpu.Tier, y []T, cond []byte, a, b []T) {
	cond, a, b = cond[:len(y)], a[:len(y)], b[:len(y)]
	if _, word := any(T(0)).(uint32); word {
		t := tiers.For(name)
		if n := t.f32.whole(len(y)); n > 0 && t.choose.run != nil {
			t.choose.run(address(y), &cond[0], address(a), address(b), t.choose.constants, n)
			y, cond, a, b = y[n:], cond[n:], a[n:], b[n:]
		}
	}
	for i := range y {
		y[i] = b[i] ^ (a[i]^b[i])&-T(cond[i])
	}
}
