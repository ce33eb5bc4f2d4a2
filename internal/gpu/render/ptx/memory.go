package ptx

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/gpu/render/text"
)

var spaces = [...]string{ir.Global: "global", ir.Shared: "shared", ir.Local: "local"}

var atomics = map[ir.Op]string{
	ir.OpAtomicAdd: "add", ir.OpAtomicMin: "min", ir.OpAtomicMax: "max",
	ir.OpAtomicAnd: "and", ir.OpAtomicOr: "or", ir.OpAtomicExchange: "exch", ir.OpAtomicCAS: "cas",
}

func vector(operands []string) string { return "{" + text.List(operands) + "}" }

// transfer returns the type suffix and the operand of a load or store.
func transfer(elem ir.Type, operands []string) (suffix, operand string) {
	if len(operands) == 1 {
		return "." + suffixes[elem], operands[0]
	}
	return fmt.Sprintf(".v%d.%s", len(operands), suffixes[elem]), vector(operands)
}

func place(address string, offset int) string {
	if offset == 0 {
		return "[" + address + "]"
	}
	return fmt.Sprintf("[%s+%d]", address, offset)
}

func (w *printer) access(in *ir.Inst, out, args []string) {
	a := in.Array
	space, at := spaces[a.Space], place(args[0], in.Offsets[0])
	switch in.Op {
	case ir.OpAddress:
		w.address(a, out[0], args[0])
	case ir.OpLoad:
		if a.Space == ir.Global && !a.Written {
			space += ".nc"
			if a.Streamed && w.p.Target.ISA >= 74 {
				space += ".L1::no_allocate"
			}
		}
		suffix, operand := transfer(in.Elem, out)
		w.op("ld."+space+suffix, operand, at)
	case ir.OpStore:
		suffix, operand := transfer(in.Elem, args[1:])
		w.op("st."+space+suffix, at, operand)
	case ir.OpLoadFragments:
		trans := ""
		if in.Transposed {
			trans = ".trans"
		}
		w.op(fmt.Sprintf("ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16", len(out), trans), vector(out), at)
	case ir.OpCopy:
		size, cache := in.N*in.Elem.Size(), "ca"
		if size == 16 {
			cache = "cg" // bypasses L1, and takes no other size
		}
		read := fmt.Sprint(size * int(in.Args[2].Bits)) // the rest is filled with zeros
		if !in.Args[2].IsConst {
			read = w.temporary(ir.U32)
			w.op("selp.u32", read, fmt.Sprint(size), "0", args[2])
		}
		w.op("cp.async."+cache+".shared.global", at, place(args[1], in.Offsets[1]), fmt.Sprint(size), read)
	default:
		t := "b32"
		if in.Op == ir.OpAtomicAdd || in.Op == ir.OpAtomicMin || in.Op == ir.OpAtomicMax {
			t = suffixes[in.Elem]
		}
		w.op("atom."+space+"."+atomics[in.Op]+"."+t, append([]string{out[0], at}, args[1:]...)...)
	}
}

// address computes where an element is. The index is signed.
func (w *printer) address(a *ir.Array, out, index string) {
	size := fmt.Sprint(a.Elem.Size())
	switch a.Space {
	case ir.Global:
		w.op("mad.wide.s32", out, index, size, w.names[a])
	case ir.Shared:
		w.sharedBase(a, out)
		w.op("mad.lo.s32", out, index, size, out)
	case ir.Local:
		w.op("mov.u64", out, fmt.Sprint("loc", a.ID))
		w.op("mad.wide.s32", out, index, size, out)
	}
}

// sharedBase computes where a workgroup array starts. In dynamic memory they lie end to end.
func (w *printer) sharedBase(a *ir.Array, out string) {
	if w.p.DynamicShared() == 0 {
		w.op("mov.u32", out, fmt.Sprint("mem", a.ID))
		return
	}
	offsets, _ := w.p.SharedLayout()
	w.op("mov.u32", out, "mem")
	w.op("add.u32", out, out, fmt.Sprint(offsets[a]))
}
