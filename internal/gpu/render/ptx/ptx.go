// Package ptx prints a lowered program as NVIDIA's PTX, for sm_75 and later.
package ptx

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render/text"
)

// Render returns the text of a module with one kernel.
func Render(p *ir.Program) string {
	var out text.Writer
	if p.UsesWarpgroups {
		out.Linef(".version 8.0\n.target sm_90a")
	} else {
		out.Linef(".version %d.%d\n.target sm_%d", p.Target.ISA/10, p.Target.ISA%10, p.Target.SM)
	}
	out.Linef(".address_size 64\n")
	if p.DynamicShared() > 0 {
		align := 16
		for _, a := range p.Shared {
			align = max(align, a.Align)
		}
		out.Linef(".extern .shared .align %d .b8 mem[];", align)
	} else {
		for _, a := range p.Shared {
			out.Linef(".shared .align 16 .b8 mem%d[%d];", a.ID, a.Bytes())
		}
	}
	for _, f := range p.Funcs {
		function(&out, p, f)
	}
	entry(&out, p)
	return out.String()
}

// printer prints the body of one function.
type printer struct {
	text.Writer
	p      *ir.Program
	names  map[any]string // the registers of values, variables and buffers
	counts map[class]int
	locals []*ir.Array
	labels int
	exit   string // the label after the innermost loop
}

func newPrinter(p *ir.Program) *printer {
	return &printer{p: p, names: map[any]string{}, counts: map[class]int{}}
}

func entry(out *text.Writer, p *ir.Program) {
	w := newPrinter(p)
	var params []string
	for i, a := range p.Buffers {
		params = append(params, fmt.Sprint(".param .u64 buf", i))
		w.op("ld.param.u64", w.register(a, ir.U64), fmt.Sprintf("[buf%d]", i))
		w.op("cvta.to.global.u64", w.names[a], w.names[a])
	}
	for i := range p.Words {
		params = append(params, fmt.Sprint(".param .u32 word", i))
	}
	w.block(p.Body)
	out.Linef("\n.visible .entry %s(%s)", p.Entry(), text.List(params))
	out.Linef(".reqntid %d, 1, 1", p.GroupSize)
	if p.Occupancy > 0 {
		out.Linef(".minnctapersm %d", p.Occupancy)
	}
	w.finish(out)
}

// function prints f. Its parameters are its words, then the buffers that it uses.
func function(out *text.Writer, p *ir.Program, f *ir.Func) {
	w := newPrinter(p)
	var params []string
	for i, v := range f.Params {
		params = append(params, fmt.Sprint(".param .b32 in", i))
		w.op("ld.param.b32", w.value(v), fmt.Sprintf("[in%d]", i))
	}
	for _, a := range buffers(f) {
		params = append(params, fmt.Sprint(".param .b64 ptr", a.ID))
		w.op("ld.param.b64", w.register(a, ir.U64), fmt.Sprintf("[ptr%d]", a.ID))
	}
	w.block(f.Body)
	result := ""
	for i, v := range f.Results {
		result = fmt.Sprintf("(.param .align 4 .b8 out[%d]) ", 4*len(f.Results))
		w.op("st.param.b32", fmt.Sprintf("[out+%d]", 4*i), w.value(v))
	}
	out.Linef("\n.func %s%s(%s)", result, p.Symbol(f), text.List(params))
	w.finish(out)
}

func buffers(f *ir.Func) (global []*ir.Array) {
	for _, a := range f.Arrays() {
		if a.Space == ir.Global {
			global = append(global, a)
		}
	}
	return global
}

func (w *printer) call(in *ir.Inst, out, args []string) {
	w.Linef("\t{")
	var params []string
	pass := func(t, operand string) {
		name := fmt.Sprint("arg", len(params))
		params = append(params, name)
		w.op(".param ."+t, name)
		w.op("st.param."+t, "["+name+"]", operand)
	}
	for _, arg := range args {
		pass("b32", arg)
	}
	for _, a := range buffers(in.Func) {
		pass("b64", w.names[a])
	}
	operands := []string{w.p.Symbol(in.Func), "(" + text.List(params) + ")"}
	if len(out) > 0 {
		w.op(".param .align 4 .b8", fmt.Sprintf("result[%d]", 4*len(out)))
		operands = append([]string{"(result)"}, operands...)
	}
	w.op("call", operands...)
	for i, r := range out {
		w.op("ld.param.b32", r, fmt.Sprintf("[result+%d]", 4*i))
	}
	w.Linef("\t}")
}

// finish prints the body, now that its registers are known.
func (w *printer) finish(out *text.Writer) {
	out.Linef("{")
	for _, t := range []ir.Type{ir.Bool, ir.U16, ir.U32, ir.U64, ir.F32, ir.F64} {
		if c := classes[t]; w.counts[c] > 0 {
			out.Linef("\t.reg .%s %s<%d>;", c.kind, c.prefix, w.counts[c])
		}
	}
	for _, a := range w.locals {
		out.Linef("\t.local .align 16 .b8 loc%d[%d];", a.ID, a.Bytes())
	}
	out.Linef("%s\tret;\n}", w.String())
}

// class is a kind of register.
type class struct{ kind, prefix string }

var classes = map[ir.Type]class{
	ir.Bool: {"pred", "%p"}, ir.U16: {"b16", "%h"},
	ir.I32: {"b32", "%r"}, ir.U32: {"b32", "%r"}, ir.I64: {"b64", "%rd"}, ir.U64: {"b64", "%rd"},
	ir.F32: {"f32", "%f"}, ir.F64: {"f64", "%fd"},
}

func (w *printer) temporary(t ir.Type) string {
	c := classes[t]
	w.counts[c]++
	return fmt.Sprint(c.prefix, w.counts[c]-1)
}

func (w *printer) register(owner any, t ir.Type) string {
	if w.names[owner] == "" {
		w.names[owner] = w.temporary(t)
	}
	return w.names[owner]
}

func (w *printer) value(v *ir.Value) string {
	switch {
	case !v.IsConst:
		return w.register(v, v.Type)
	case v.Type == ir.F32:
		return fmt.Sprintf("0f%08X", v.Bits)
	case v.Type == ir.F64:
		return fmt.Sprintf("0d%016X", v.Bits)
	case v.Type == ir.I32:
		return fmt.Sprint(v.Int())
	}
	return text.Unsigned(v.Bits)
}

func (w *printer) op(name string, operands ...string) {
	if len(operands) > 0 {
		name += " " + text.List(operands)
	}
	w.Linef("\t%s;", name)
}

func (w *printer) label() string {
	w.labels++
	return fmt.Sprint("$L", w.labels)
}

func (w *printer) block(blk *ir.Block) {
	for _, in := range blk.Insts {
		if in.Op == ir.OpWarpgroupMMA || in.Op == ir.OpWarpgroupWait {
			w.sumInPlace(in)
		}
		out, args := text.Map(in.Out, w.value), text.Map(in.Args, w.value)
		switch {
		case in.Op == ir.OpDeclareLocal:
			w.locals = append(w.locals, in.Array)
		case in.Array != nil:
			w.access(in, out, args)
		case in.Op.IsPure():
			w.pure(in, out[0], args)
		default:
			w.statement(in, out, args)
		}
	}
}

func (w *printer) statement(in *ir.Inst, out, args []string) {
	const allLanes = "0xffffffff"
	switch in.Op {
	case ir.OpDeclare, ir.OpSet:
		if register := w.register(in.Var, in.Var.Type); register != args[0] {
			w.op("mov."+classes[in.Var.Type].kind, register, args[0])
		}
	case ir.OpGet:
		w.op("mov."+classes[in.Var.Type].kind, out[0], w.names[in.Var])
	case ir.OpAddLimbs, ir.OpSubLimbs:
		w.addLimbs(in.Op, out, args)
	case ir.OpMulAddLimbs:
		w.mulAddLimbs(out, args)
	case ir.OpShuffle:
		w.op("shfl.sync.idx.b32", out[0], args[0], args[1], "31", allLanes)
	case ir.OpShuffleXor:
		w.op("shfl.sync.bfly.b32", out[0], args[0], fmt.Sprint(in.N), "31", allLanes)
	case ir.OpBallot:
		w.op("vote.sync.ballot.b32", out[0], args[0], allLanes)
	case ir.OpMMA:
		w.mma(in.Elem, out, args)
	case ir.OpWarpgroupMMA:
		w.warpgroupMMA(in, out, args)
	case ir.OpWarpgroupWait:
		w.op("wgmma.wait_group.sync.aligned", fmt.Sprint(in.N))
	case ir.OpSubgroupBarrier:
		w.op("bar.warp.sync", allLanes)
	case ir.OpCopyCommit:
		w.op("cp.async.commit_group")
	case ir.OpCopyWait:
		w.op("cp.async.wait_group", fmt.Sprint(in.N))
	case ir.OpBarrier:
		if w.p.UsesWarpgroups {
			w.op("fence.proxy.async.shared::cta") // wgmma sees ordinary writes only after this
		}
		w.op("bar.sync", "0")
	case ir.OpCall:
		w.call(in, out, args)
	case ir.OpIf:
		w.branch(in, args[0])
	case ir.OpLoop:
		outer, top := w.exit, w.label()
		w.exit = w.label()
		w.Linef("%s:", top)
		if in.N == 1 {
			w.op(`.pragma "nounroll"`)
		}
		w.block(in.Body)
		w.op("bra", top)
		w.Linef("%s:", w.exit)
		w.exit = outer
	case ir.OpBreak:
		w.op("bra", w.exit)
	case ir.OpReturn:
		w.op("ret")
	default:
		panic(fmt.Sprintf("ptx: operation %d was not lowered", in.Op))
	}
}

func (w *printer) branch(in *ir.Inst, cond string) {
	hasElse := len(in.Else.Insts) > 0
	if !hasElse && in.Body.Insts[0].Op == ir.OpBreak {
		w.op("@"+cond+" bra", w.exit)
		return
	}
	skip := w.label()
	w.op("@!"+cond+" bra", skip)
	w.block(in.Body)
	if hasElse {
		end := w.label()
		w.op("bra", end)
		w.Linef("%s:", skip)
		w.block(in.Else)
		skip = end
	}
	w.Linef("%s:", skip)
}
