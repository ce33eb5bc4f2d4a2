// Package msl prints a lowered program in the Metal Shading Language, version
// 2.3 or later. It keeps to a subset that is also C++, given a header.
//
// The text assumes SIMD-groups of 32 consecutive threads, as Apple's GPUs have,
// and must be compiled with fast math off.
package msl

import (
	"fmt"
	"strings"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render/text"
)

type printer struct {
	text.Writer
	p *ir.Program
}

// Render returns the text of a library with one kernel.
func Render(p *ir.Program) string {
	w := &printer{p: p}
	w.Linef("#include <metal_stdlib>")
	w.Linef("#pragma STDC FP_CONTRACT OFF")
	w.Linef("using namespace metal;")
	for _, f := range p.Funcs {
		w.function(f)
	}
	w.Linef("\nkernel void %s(", p.Entry())
	for i, a := range p.Buffers {
		w.Linef("\t\t%s %s [[buffer(%d)]],", pointer(a, types[a.Elem]), array(a), i)
	}
	w.Linef("\t\tconstant uint* words [[buffer(%d)]],", len(p.Buffers))
	w.Linef("\t\tuint thread_id [[thread_position_in_threadgroup]],")
	w.Linef("\t\tuint group_id [[threadgroup_position_in_grid]]) {")
	for _, a := range p.Shared {
		t := pointer(a, types[a.Elem])
		w.Linef("\tthreadgroup uint4 %s_aligned[%d];", array(a), a.Bytes()/16)
		w.Linef("\t%s %s = (%[1]s)%[2]s_aligned;", t, array(a))
	}
	w.block(p.Body)
	w.Linef("}")
	return w.String()
}

func (w *printer) function(f *ir.Func) {
	params := text.Map(f.Params, func(v *ir.Value) string { return "uint " + value(v) })
	for _, a := range f.Arrays() {
		params = append(params, pointer(a, types[a.Elem])+" "+array(a))
	}
	result := "void"
	if len(f.Results) > 0 {
		result = w.p.Symbol(f) + "_result"
		w.Linef("\nstruct %s { uint w[%d]; };", result, len(f.Results))
	}
	w.Linef("\nstatic %s %s(%s) {", result, w.p.Symbol(f), text.List(params))
	w.block(f.Body)
	if len(f.Results) > 0 {
		w.Linef("\treturn %s{{%s}};", result, text.List(text.Map(f.Results, value)))
	}
	w.Linef("}")
}

// types names each type. Narrow elements are plain bits.
var types = map[ir.Type]string{
	ir.Bool: "bool", ir.I32: "int", ir.U32: "uint", ir.I64: "long", ir.U64: "ulong", ir.F32: "float",
	ir.I8: "uchar", ir.U8: "uchar", ir.I16: "ushort", ir.U16: "ushort", ir.F16: "ushort", ir.BF16: "ushort",
	ir.MatF16: "simdgroup_half8x8", ir.MatF32: "simdgroup_float8x8",
}

func array(a *ir.Array) string {
	return fmt.Sprint([...]string{ir.Global: "buf", ir.Shared: "mem", ir.Local: "loc"}[a.Space], a.ID)
}

// pointer returns the type of a pointer to an elem in a.
func pointer(a *ir.Array, elem string) string {
	switch {
	case a.Space == ir.Shared:
		return "threadgroup " + elem + "*"
	case a.Written:
		return "device " + elem + "*"
	}
	return "const device " + elem + "*"
}

// address returns a pointer to an elem at an index of a.
func address(a *ir.Array, elem, index string) string {
	return fmt.Sprintf("(%s)(%s + %s)", pointer(a, elem), array(a), index)
}

func value(v *ir.Value) string {
	switch {
	case !v.IsConst:
		return fmt.Sprint("v", v.ID)
	case v.Type == ir.Bool:
		return fmt.Sprint(v.Bits == 1)
	case v.Type == ir.U32:
		return text.Unsigned(v.Bits) + "u"
	case v.Type == ir.I32 && v.Bits < 1<<31:
		return fmt.Sprint(v.Bits)
	case v.Type == ir.I32:
		return fmt.Sprintf("int(%#xu)", v.Bits)
	case v.Type.IsInt64():
		return fmt.Sprintf("%s(%sul)", types[v.Type], text.Unsigned(v.Bits))
	}
	if literal, ok := text.Float32(v.Bits); ok {
		return literal
	}
	return fmt.Sprintf("as_type<float>(%#xu)", v.Bits)
}

func (w *printer) block(blk *ir.Block) {
	w.Indent(func() {
		for _, in := range blk.Insts {
			w.inst(in, text.Map(in.Args, value))
		}
	})
}

func (w *printer) define(v *ir.Value, format string, args ...any) {
	w.Linef("%s %s = %s;", types[v.Type], value(v), fmt.Sprintf(format, args...))
}

func (w *printer) inst(in *ir.Inst, args []string) {
	switch in.Op {
	case ir.OpDeclare:
		w.Linef("%s x%d = %s;", types[in.Var.Type], in.Var.ID, args[0])
	case ir.OpSet:
		w.Linef("x%d = %s;", in.Var.ID, args[0])
	case ir.OpGet:
		w.define(in.Out[0], "x%d", in.Var.ID)
	case ir.OpDeclareLocal:
		w.Linef("%s %s[%d] = {};", types[in.Array.Elem], array(in.Array), in.Array.Len)
	case ir.OpBarrier:
		w.Linef("threadgroup_barrier(mem_flags::mem_threadgroup%s);", [...]string{"", " | mem_flags::mem_device"}[in.N])
	case ir.OpSubgroupBarrier:
		w.Linef("simdgroup_barrier(mem_flags::mem_threadgroup);")
	case ir.OpMatMulAdd:
		w.Linef("%s %s;", types[ir.MatF32], value(in.Out[0]))
		w.Linef("simdgroup_multiply_accumulate(%s, %s);", value(in.Out[0]), text.List(args))
	case ir.OpCall:
		w.call(in, args)
	case ir.OpIf:
		w.Linef("if (%s) {", args[0])
		w.block(in.Body)
		if len(in.Else.Insts) > 0 {
			w.Linef("} else {")
			w.block(in.Else)
		}
		w.Linef("}")
	case ir.OpLoop:
		w.Linef("for (;;) {")
		w.block(in.Body)
		w.Linef("}")
	case ir.OpBreak:
		w.Linef("break;")
	case ir.OpReturn:
		w.Linef("return;")
	default:
		if in.Array != nil {
			w.access(in, args[0], args[1:])
		} else {
			w.define(in.Out[0], "%s", expression(in, args))
		}
	}
}

func (w *printer) call(in *ir.Inst, args []string) {
	name := w.p.Symbol(in.Func)
	call := fmt.Sprintf("%s(%s)", name, text.List(append(args, text.Map(in.Func.Arrays(), array)...)))
	if len(in.Out) == 0 {
		w.Linef("%s;", call)
		return
	}
	w.Linef("%s_result t%d = %s;", name, in.Out[0].ID, call)
	for i, v := range in.Out {
		w.define(v, "t%d.w[%d]", in.Out[0].ID, i)
	}
}

var atomics = map[ir.Op]string{
	ir.OpAtomicAdd: "fetch_add", ir.OpAtomicMin: "fetch_min", ir.OpAtomicMax: "fetch_max",
	ir.OpAtomicAnd: "fetch_and", ir.OpAtomicOr: "fetch_or", ir.OpAtomicExchange: "exchange",
}

func (w *printer) access(in *ir.Inst, index string, operands []string) {
	const relaxed = "memory_order_relaxed"
	a, elem := in.Array, types[in.Elem]
	switch {
	case in.Op == ir.OpLoad && len(in.Out) == 1:
		w.define(in.Out[0], "%s[%s]", array(a), index)
	case in.Op == ir.OpLoad:
		vector := fmt.Sprint(elem, len(in.Out))
		w.Linef("%s t%d = *%s;", vector, in.Out[0].ID, address(a, vector, index))
		for i, v := range in.Out {
			w.define(v, "t%d.%c", in.Out[0].ID, "xyzw"[i])
		}
	case in.Op == ir.OpStore && len(operands) == 1:
		w.Linef("%s[%s] = %s(%s);", array(a), index, elem, operands[0])
	case in.Op == ir.OpStore:
		vector := fmt.Sprint(elem, len(operands))
		w.Linef("*%s = %s(%s);", address(a, vector, index), vector, text.List(operands))
	case in.Op == ir.OpMatLoad:
		m := in.Out[0]
		elem = map[ir.Type]string{ir.MatF16: "half", ir.MatF32: "float"}[m.Type]
		w.Linef("%s %s;", types[m.Type], value(m))
		w.Linef("simdgroup_load(%s, %s, %d, ulong2(0, 0), %t);", value(m), address(a, elem, index), in.N, in.Transposed)
	case in.Op == ir.OpMatStore:
		w.Linef("simdgroup_store(%s, %s + %s, %d);", operands[0], array(a), index, in.N)
	case in.Op == ir.OpAtomicWeakCAS:
		w.define(in.Out[0], "%s", operands[0])
		w.define(in.Out[1], "atomic_compare_exchange_weak_explicit(%s, &%s, %s, %s, %[4]s)",
			address(a, "atomic_"+elem, index), value(in.Out[0]), operands[1], relaxed)
	default:
		w.define(in.Out[0], "atomic_%s_explicit(%s, %s, %s)", atomics[in.Op], address(a, "atomic_"+elem, index), operands[0], relaxed)
	}
}

var operators = map[ir.Op]string{
	ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/", ir.OpRem: "%",
	ir.OpAnd: "&", ir.OpOr: "|", ir.OpXor: "^", ir.OpShl: "<<", ir.OpShr: ">>",
	ir.OpEq: "==", ir.OpNe: "!=", ir.OpLt: "<", ir.OpLe: "<=",
}

// forms has a format for the operands of each other operation.
var forms = map[ir.Op]string{
	ir.OpMin: "min(%s)", ir.OpMax: "max(%s)", ir.OpMulHi: "mulhi(%s)", ir.OpNot: "~%s",
	ir.OpOnesCount: "popcount(uint(%s))", ir.OpLeadingZeros: "clz(uint(%s))",
	ir.OpNeg: "-%s", ir.OpAbs: "fabs(%s)", ir.OpFMA: "fma(%s)", ir.OpFloor: "floor(%s)", ir.OpRound: "rint(%s)",
	ir.OpSqrt: "precise::sqrt(%s)", ir.OpExp2: "precise::exp2(%s)",
	ir.OpFastExp2: "fast::exp2(%s)", ir.OpFastLog2: "fast::log2(%s)", ir.OpFastDiv: "fast::divide(%s)",
	ir.OpFromF16: "float(as_type<half>(ushort(%s)))", ir.OpToF16: "uint(as_type<ushort>(half(%s)))",
	ir.OpBallot:   "uint(static_cast<simd_vote::vote_t>(simd_ballot(%s)))",
	ir.OpThreadID: "thread_id%s", ir.OpGroupID: "group_id%s",
	ir.OpMatZero: "make_filled_simdgroup_matrix<float, 8, 8>(0.0f)%s",
}

func expression(in *ir.Inst, args []string) string {
	t, form := in.Out[0].Type, forms[in.Op]
	switch in.Op {
	case ir.OpParam:
		return fmt.Sprintf("words[%d]", in.N)
	case ir.OpSelect:
		return fmt.Sprintf("%s ? %s : %s", args[0], args[1], args[2])
	case ir.OpShuffle:
		return fmt.Sprintf("simd_shuffle(%s, ushort(%s))", args[0], args[1])
	case ir.OpShuffleXor:
		return fmt.Sprintf("simd_shuffle_xor(%s, ushort(%d))", args[0], in.N)
	case ir.OpConvert:
		form = types[t] + "(%s)"
	case ir.OpBitcast:
		form = "as_type<" + types[t] + ">(%s)"
	case ir.OpNot:
		if t == ir.Bool {
			form = "!%s"
		}
	case ir.OpMin, ir.OpMax:
		if t.IsFloat() {
			form = "f" + form
		}
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpShl:
		if t.IsSigned() { // whose overflow is undefined
			return fmt.Sprintf("%s(%s(%s) %s %[2]s(%[5]s))", types[t], types[t.Unsigned()], args[0], operators[in.Op], args[1])
		}
	}
	if operator, ok := operators[in.Op]; ok {
		return strings.Join(args, " "+operator+" ")
	}
	if form == "" {
		panic(fmt.Sprintf("msl: operation %d was not lowered", in.Op))
	}
	return fmt.Sprintf(form, text.List(args))
}
