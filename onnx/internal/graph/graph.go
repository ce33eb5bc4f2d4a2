// Package graph turns a model's file into nodes that are ready to run: in order, with constants folded and patterns fused.
package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/onnx/internal/file"
	"github.com/kiln/kiln/onnx/internal/operators"
	"github.com/kiln/kiln/tensor"
)

// Program is a model's graph with its weights. It is safe for concurrent use.
type Program struct {
	root      *graph
	slots     int
	constants []*edge
	host      *tensor.Session
	owner     *tensor.Session // a scope of the model's session

	// Replayable is false if a trace would repeat random numbers, or might never end.
	Replayable bool
}

type graph struct {
	inputs, outputs []*edge
	nodes           []*node
}

// edge is a value of a graph. A nil one is an input that is left out.
type edge struct {
	producer *node
	constant operators.Value
	isNarrow bool // whether the file has it in 4 bits
	uses     int
	slot     int
}

type node struct {
	*operators.Node
	name, kind string
	operator   operators.Operator
	in, out    []*edge
	subgraphs  map[string]*graph
	parts      []*node // the nodes that a fused one stands for, which run if it declines
	dying      []*edge // that nothing reads after it
}

func (e *edge) isConstant() bool { return e != nil && e.constant.Present() }

func (n *node) about(err error) error {
	return fault.About(fmt.Sprintf("node %q (%s)", n.name, n.kind), err)
}

func newNode(name, kind string, op operators.Operator, in []*edge, outputs int) *node {
	n := &node{Node: &operators.Node{}, name: name, kind: kind, operator: op, in: in}
	for range outputs {
		n.out = append(n.out, &edge{producer: n})
	}
	return n
}

// eachRead visits each edge that running n may read, inside it too.
func (n *node) eachRead(visit func(*edge)) {
	for _, e := range n.in {
		if e != nil {
			visit(e)
		}
	}
	for _, part := range n.parts {
		part.eachRead(visit)
	}
	for _, g := range n.subgraphs {
		g.eachRead(visit)
	}
}

func (g *graph) eachRead(visit func(*edge)) {
	for _, n := range g.nodes {
		n.eachRead(visit)
	}
	for _, e := range g.outputs {
		visit(e)
	}
}

// all returns g and the graphs inside it, outer ones first.
func (g *graph) all() []*graph {
	graphs := []*graph{g}
	for i := 0; i < len(graphs); i++ {
		for _, n := range graphs[i].nodes {
			for _, inner := range n.subgraphs {
				graphs = append(graphs, inner)
			}
		}
	}
	return graphs
}

// hostMemory is the limit of a model's own session. What would pass it runs on the caller's.
const hostMemory = 64 << 20

// Load reads a model's weights into a session. path is as in a [file.Reader], and precision as in onnx.Options.
func Load(s *tensor.Session, m *file.Model, path string, precision tensor.DType) (*Program, error) {
	host, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU), tensor.WithThreads(1), tensor.WithMemoryLimit(hostMemory))
	if err != nil {
		return nil, err
	}
	s = s.Unrecorded().Unscoped()
	p := &Program{host: host, owner: s.WithContext(context.Background()).Scope(), Replayable: true}
	sessions := p.sessions(s)
	p.root, err = build(p, sessions, m, path)
	if err == nil {
		err = p.optimize(sessions, precision)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.plan()
	return p, nil
}

func (p *Program) optimize(sessions operators.Sessions, precision tensor.DType) error {
	last := slices.Concat(lowering(precision), activated(integerLinear, fuseIntegerLinear), fusions)
	for _, rules := range [][]rule{batchNormFolding, padFolding, last} {
		if err := p.fold(sessions); err != nil {
			return err
		}
		for _, g := range p.root.all() {
			fuse(g, rules, sessions.Host)
		}
	}
	return p.fold(sessions)
}

// prune drops the nodes and constants that no output depends on, and counts each edge's uses.
func (p *Program) prune() {
	for _, g := range p.root.all() {
		for _, n := range g.nodes {
			for _, e := range n.out {
				e.uses = 0
			}
			n.eachRead(func(e *edge) { e.uses = 0 })
		}
	}
	for _, e := range p.constants {
		e.uses = 0
	}
	p.root.prune()
	p.constants = slices.DeleteFunc(p.constants, func(e *edge) bool {
		if e.uses == 0 {
			e.constant.Close()
		}
		return e.uses == 0
	})
}

func (g *graph) prune() {
	for _, e := range g.outputs {
		e.uses++
	}
	for i, n := range slices.Backward(g.nodes) {
		n.Wants = n.Wants[:0]
		for _, e := range n.out {
			n.Wants = append(n.Wants, e.uses > 0)
		}
		if !slices.Contains(n.Wants, true) {
			g.nodes[i] = nil
			continue
		}
		for _, inner := range n.subgraphs {
			inner.prune()
		}
		apart := node{in: n.in, parts: n.parts}
		apart.eachRead(func(e *edge) { e.uses++ })
	}
	g.dropNils()
}

func (g *graph) dropNils() {
	g.nodes = slices.DeleteFunc(g.nodes, func(n *node) bool { return n == nil })
}

// fold replaces the nodes that read only constants by their results, and frees each constant after its last use.
func (p *Program) fold(sessions operators.Sessions) error {
	p.prune()
	for _, g := range p.root.all() {
		for _, n := range g.nodes {
			varies := func(e *edge) bool { return e != nil && !e.isConstant() }
			if slices.ContainsFunc(n.in, varies) || n.subgraphs != nil || operators.IsRandom(n.kind) {
				continue
			}
			results, err := (&frame{Sessions: sessions}).call(n)
			if err != nil && g == p.root && !errors.Is(err, operators.ErrDeclined) {
				return n.about(err)
			}
			if err == nil { // an inner graph may never run
				p.replace(n, results)
			}
		}
	}
	p.prune()
	return nil
}

func (p *Program) replace(n *node, results []operators.Value) {
	for i, v := range results {
		if v.Present() {
			p.setConstant(n.out[i], v)
			n.out[i] = &edge{producer: n}
		}
	}
	n.eachRead(func(e *edge) {
		e.uses--
		if e.uses == 0 && !slices.ContainsFunc(n.out, func(e *edge) bool { return e.uses > 0 }) {
			e.constant.Close()
		}
	})
}

func (p *Program) setConstant(e *edge, v operators.Value) {
	v.Constant = true
	e.constant, e.producer, p.constants = v, nil, append(p.constants, e)
}

// plan gives each edge that varies a slot, and finds the node after which it is closed.
func (p *Program) plan() {
	for _, g := range p.root.all() {
		last := map[*edge]*node{} // of the graph's own edges
		define := func(edges []*edge, n *node) {
			for _, e := range edges {
				e.slot, last[e] = p.slots, n
				p.slots++
			}
		}
		define(g.inputs, nil)
		for _, n := range g.nodes {
			n.Owner = p.owner
			p.Replayable = p.Replayable && n.kind != "Loop" && !operators.IsRandom(n.kind)
			for _, part := range n.parts[:max(0, len(n.parts)-1)] {
				define(part.out, n)
			}
			define(n.out, n)
			n.eachRead(func(e *edge) {
				if _, own := last[e]; own {
					last[e] = n
				}
			})
		}
		for _, e := range g.outputs {
			delete(last, e)
		}
		for e, n := range last {
			if n != nil {
				n.dying = append(n.dying, e)
			}
		}
	}
}

// Close frees the weights.
func (p *Program) Close() {
	for _, e := range p.constants {
		e.constant.Close()
	}
	_ = p.owner.Close() // a scope's cannot fail
	_ = p.host.Close()  // nor can that of a session with no GPU
}
