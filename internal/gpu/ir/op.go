package ir

// Op is what an instruction does.
type Op uint8

// Pure operations: one result, which depends only on the operands.
//
// Package kernel documents what they compute. Lowering guards the cases that
// targets disagree on, so that a renderer never meets a zero divisor, a shift
// count out of range or a float too large for its integer type.
const (
	OpAdd Op = iota + 1
	OpSub
	OpMul
	OpMulHi
	OpDiv
	OpRem
	OpMin
	OpMax
	OpAnd
	OpOr
	OpXor
	OpShl // the count is a U32
	OpShr
	OpEq
	OpNe
	OpLt
	OpLe
	OpNot
	OpNeg // floats only, as is OpAbs
	OpAbs
	OpOnesCount // the result is a U32, as is OpLeadingZeros's
	OpLeadingZeros
	OpFMA
	OpSqrt
	OpFloor
	OpRound
	OpExp2
	OpExp
	OpLog
	OpFastExp2 // these three are F32 only
	OpFastLog2
	OpFastDiv
	OpSelect // condition, if true, if false
	OpConvert
	OpBitcast
	OpFromF16 // the low half of a U32 to an F32
	OpToF16
	OpToTF32  // PTX: an F32, rounded, as a U32
	OpPackF16 // two F32s, rounded, as the low and high halves of a U32
	OpPackBF16
	OpDot4    // two U32s of signed bytes, and an I32 to add their products to
	OpPermute // low word, high word, selectors
	OpPair    // low and high words; lives only while 64-bit integers are split
	OpAddress // PTX: the address of an element of Array

	OpParam // word N of the launch
	OpThreadID
	OpSubgroupID
	OpGroupID
	OpGroupCount

	endPure
)

// Operations that read state, or have several results, but change nothing.
const (
	OpGet  Op = endPure + iota // Var
	OpLoad                     // index; consecutive Elems from Array

	OpAddLimbs    // x, y of n limbs each; n limbs and the carry
	OpSubLimbs    // x, y of n limbs each; n limbs and the borrow
	OpMulAddLimbs // acc, x of n limbs each, y; n+1 limbs

	OpShuffle    // word, lanes; the word of each of those lanes
	OpShuffleXor // word; the word of lane^N
	OpBallot     // condition

	OpLoadFragments // PTX ldmatrix: the index of this lane's row of Array
	OpMMA           // PTX mma on Elem: A's registers, B's, and four sums
	OpMatZero       // MSL
	OpMatLoad       // MSL: index in Array, whose rows are N apart
	OpMatMulAdd     // MSL: a, b, c

	endReads
)

// Operations with effects.
const (
	OpDeclare      Op = endReads + iota // Var and its first value
	OpSet                               // Var and its next value
	OpDeclareLocal                      // Array, all zeros
	OpStore                             // index, then consecutive Elems for Array
	OpMatStore                          // MSL: index in Array, whose rows are N apart; matrix

	// An atomic takes an index in Array and a value, and gives the old element.
	OpAtomicAdd
	OpAtomicMin
	OpAtomicMax
	OpAtomicAnd
	OpAtomicOr
	OpAtomicExchange
	OpAtomicCAS     // index, expected, new
	OpAtomicWeakCAS // may fail spuriously; a second result says whether it stored

	OpCopy       // index in Array, index in From, condition; N elements
	OpCopyCommit // ends a batch of copies
	OpCopyWait   // until at most N batches are pending

	OpBarrier         // N is 1 if it must order accesses to buffers too
	OpSubgroupBarrier // N is 1 if it is a part of a tile operation
	OpUniform         // a word, and the index it came from; once lowered, WGSL's uniform load of Array
	OpConverged       // asserts that whole subgroups get here

	// PTX wgmma on Elem: the sums, then for each step A's descriptor or its four
	// registers, and B's descriptor. Transposed is A's flag, and N has the others.
	// The sums come straight from variables, and go straight back, as do the wait's.
	OpWarpgroupMMA
	OpWarpgroupWait // the sums, until at most N products are unfinished

	OpCall // Func, on words
	OpIf   // condition; Body and Else
	OpLoop // Body, until it breaks; N is 1 if it must not be unrolled
	OpBreak
	OpReturn
)

// IsPure reports whether the result depends only on the operands.
func (op Op) IsPure() bool { return op < endPure }

// HasEffect reports whether op matters even if its results are unused.
func (op Op) HasEffect() bool { return op >= endReads }

// IsAtomic reports whether op is an atomic read-modify-write.
func (op Op) IsAtomic() bool { return op >= OpAtomicAdd && op <= OpAtomicWeakCAS }

// Writes reports whether op changes its instruction's Array.
func (op Op) Writes() bool { return op >= OpStore && op <= OpCopy }

// isLaunchInput reports whether op reads what only the entry point is given.
func (op Op) isLaunchInput() bool { return op >= OpParam && op < endPure }

func (op Op) commutes() bool {
	switch op {
	case OpAdd, OpMul, OpMulHi, OpMin, OpMax, OpAnd, OpOr, OpXor, OpEq, OpNe:
		return true
	}
	return false
}
