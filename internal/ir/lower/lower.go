// Package lower checks a program and rewrites it into the operations that its
// target has, so that a renderer only prints.
package lower

import "github.com/kiln/kiln/internal/ir"

// Program returns p ready to print. It consumes p, and fails as ir.Builder does.
// No pass revisits what it emits, so each may use only what later ones lower.
func Program(p *ir.Program) *ir.Program {
	p = prune(rewrite(p, nil))
	checkIndices(p)
	checkUniformity(p)
	markBufferBarriers(p)

	p = rewrite(p, locals(p))
	p = rewrite(p, primitives())
	p = rewrite(p, narrowElements)
	p = rewrite(p, arithmetic)
	switch p.Target.Language {
	case ir.PTX:
		p = rewrite(p, addresses)
	case ir.WGSL:
		p = rewrite(p, splitInt64())
		p = rewrite(p, missingInWGSL)
		p = wordArrays(prune(p))
	}
	p = prune(p)

	shared := 0
	for _, a := range p.Shared {
		shared += a.Bytes()
	}
	if shared > p.Target.SharedBytes {
		ir.Unsupported("workgroup memory: got %d bytes, want at most %d", shared, p.Target.SharedBytes)
	}
	return p
}
