package lower

import "github.com/kiln/kiln/internal/gpu/ir"

// locals turns each local array whose indices are all constant into variables.
// PTX has no initialisers for the others, so it gets a loop that clears them.
func locals(p *ir.Program) rule {
	indexed := map[*ir.Array]bool{}
	for in := range p.All() {
		if (in.Op == ir.OpLoad || in.Op == ir.OpStore) && !in.Args[0].IsConst {
			indexed[in.Array] = true
		}
	}
	vars := map[*ir.Array][]*ir.Var{}
	return func(b *ir.Builder, in ir.Inst) ([]*ir.Value, bool) {
		switch a := in.Array; {
		case a == nil || a.Space != ir.Local:
			return nil, false
		case indexed[a] && in.Op == ir.OpDeclareLocal && b.Target.Language == ir.PTX:
			b.Emit(in)
			b.For(b.U32(0), b.U32(a.Len), b.U32(1), func(i *ir.Value) { b.Store(a, i, b.Const(a.Elem, 0)) })
		case indexed[a]:
			return nil, false
		case in.Op == ir.OpDeclareLocal:
			for range a.Len {
				vars[a] = append(vars[a], b.Declare(b.Const(a.Elem, 0)))
			}
		case in.Op == ir.OpLoad:
			return one(b.Get(vars[a][in.Args[0].Bits]))
		default:
			b.Set(vars[a][in.Args[0].Bits], in.Args[1])
		}
		return nil, true
	}
}

// rawAccess says how to move the bits of count elems: in accesses of n units,
// each of which covers step elems.
func rawAccess(target ir.Target, elem ir.Type, count int) (unit ir.Type, n, step int) {
	size := count * elem.Size()
	switch {
	case elem.Size() >= 4:
		return elem, count, count
	case size > 4, size == 4 && target.Language != ir.MSL: // C++ lets no lone uint alias a ushort
		return ir.U32, size / 4, count
	case elem.Size() == 2:
		return ir.U16, 1, 1
	}
	return ir.U8, 1, 1
}

// narrowElements leaves only U8, U16 and whole words in accesses to 8- and
// 16-bit elements, and converts in registers.
func narrowElements(b *ir.Builder, in ir.Inst) ([]*ir.Value, bool) {
	if in.Op != ir.OpLoad && in.Op != ir.OpStore || in.Elem.Size() >= 4 {
		return nil, false
	}
	count, width := elements(&in), in.Elem.Width()
	unit, n, step := rawAccess(b.Target, in.Elem, count)
	perUnit := step / n
	isFloatPair := perUnit == 2 && in.Elem.Loaded() == ir.F32
	var results []*ir.Value
	for at := 0; at < count; at += step {
		index := in.Args[0].Plus(at)
		if in.Op == ir.OpLoad {
			for _, word := range load(b, in.Array, index, unit, n) {
				if isFloatPair {
					lo, hi := ir.Unpack(in.Elem, word)
					results = append(results, lo, hi)
					continue
				}
				for i := range perUnit {
					field := word.Shr(i * width)
					if i < perUnit-1 {
						field = field.Mask(in.Elem.Mask())
					}
					results = append(results, widen(in.Elem, field))
				}
			}
			continue
		}
		words := make([]*ir.Value, n)
		for w := range words {
			if isFloatPair {
				words[w] = ir.Pack(in.Elem, in.Args[1+at+2*w], in.Args[2+at+2*w])
				continue
			}
			words[w] = b.U32(0)
			for i := range perUnit {
				words[w] = words[w].Or(narrow(in.Elem, in.Args[1+at+w*perUnit+i]).Shl(i * width))
			}
		}
		store(b, in.Array, index, unit, words...)
	}
	return results, true
}

// widen returns the value of an element's bits.
func widen(elem ir.Type, bits *ir.Value) *ir.Value {
	switch elem {
	case ir.I8, ir.I16:
		return bits.Shl(32 - elem.Width()).Bitcast(ir.I32).Shr(32 - elem.Width())
	case ir.F16:
		return bits.To(ir.F32, ir.OpFromF16)
	case ir.BF16:
		return bits.Shl(16).Bitcast(ir.F32)
	}
	return bits
}

// narrow returns an element's bits, with zeros above them.
func narrow(elem ir.Type, v *ir.Value) *ir.Value {
	switch u := v.Raw(); elem {
	case ir.F16:
		return v.To(ir.U32, ir.OpToF16)
	case ir.BF16: // rounding could carry a NaN into Inf or zero
		return v.IsNaN().Select(u.Or(u.K(1<<22)), u.Add(u.Shr(16).Mask(1)).Plus(0x7fff)).Shr(16)
	default:
		return u.Mask(elem.Mask())
	}
}

// addresses replaces each index with a PTX address and a constant offset, so
// that neighbouring accesses share one register.
func addresses(b *ir.Builder, in ir.Inst) ([]*ir.Value, bool) {
	if in.Array == nil || in.Op == ir.OpDeclareLocal || in.Op == ir.OpAddress {
		return nil, false
	}
	for i, a := range []*ir.Array{in.Array, in.From} {
		if a == nil {
			break
		}
		// The rest of the index may be negative, so OpAddress extends its sign.
		rest, k := in.Args[i].SplitConst()
		if k >= 1<<20 {
			rest, k = in.Args[i], 0
		}
		pointer := ir.U64
		if a.Space == ir.Shared {
			pointer = ir.U32
		}
		in.Args[i] = b.Pure(pointer, ir.Inst{Op: ir.OpAddress, Array: a, Args: []*ir.Value{rest}})
		in.Offsets[i] = int(k) * a.Elem.Size()
	}
	return emit(b, in), true
}
