package ptx

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/ir"
)

func (w *printer) mma(elem ir.Type, out, args []string) {
	n := (len(args) - 4) / 3 // registers of the right factor; the left has twice as many
	factors := elem.String()
	if elem == ir.I8 {
		factors = "s8"
	}
	w.op(fmt.Sprintf("mma.sync.aligned.m16n8k%d.row.col.%s.%s.%[3]s.%[2]s", 16*n/elem.Size(), suffixes[elem.Loaded()], factors),
		vector(out), vector(args[:2*n]), vector(args[2*n:3*n]), vector(args[3*n:]))
}

// sumInPlace gives a product's results the registers of the variables that its sums came
// from, since no instruction may move them while it runs.
func (w *printer) sumInPlace(in *ir.Inst) {
	for i, result := range in.Out {
		w.names[result] = w.names[in.Args[i].Def.Var]
	}
}

// warpgroupMMA starts one batch of products, which add to their sums in place.
func (w *printer) warpgroupMMA(in *ir.Inst, out, args []string) {
	name := fmt.Sprintf("wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%[2]s", 2*len(out), in.Elem)
	const plus = "1"
	accumulate, transposeA, transposeB := "1", "0", fmt.Sprint(in.N&ir.WarpgroupTransposeB)
	if in.N&ir.WarpgroupOverwrite != 0 {
		accumulate = "0"
	}
	if in.Transposed {
		transposeA = "1"
	}
	w.op("wgmma.fence.sync.aligned")
	for at := len(out); at < len(args); accumulate = "1" {
		if in.Args[at].Type == ir.U64 {
			w.op(name, vector(out), args[at], args[at+1], accumulate, plus, plus, transposeA, transposeB)
			at += 2
		} else {
			w.op(name, vector(out), vector(args[at:at+4]), args[at+4], accumulate, plus, plus, transposeB)
			at += 5
		}
	}
	w.op("wgmma.commit_group.sync.aligned")
}
