package tensor

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kiln/kiln/internal/gpu"
	"github.com/kiln/kiln/internal/ints"
	dense "github.com/kiln/kiln/tensor/internal/gpu"
)

// gpuReplay is a program's launches on buffers of its own, for one call at a time. Each run
// of pure steps is a graph. What comes from a live step or from the caller is copied into
// such a buffer, and what goes to one is copied out.
type gpuReplay struct {
	*program
	segments []*segment
	homes    []*gpu.Buffer // of each value that a graph uses

	own       []*gpu.Buffer
	free      []*gpu.Buffer // of those, while it is recorded
	uploads   []*gpu.Buffer
	constants []any
	bytes     int64
	launches  []gpu.Launch // of the segment that is being recorded
}

// segment is some pure steps, and then perhaps a live one.
type segment struct {
	imports, exports []operand // are copied in before the graph, and out after it
	borrowed         []*value  // are read where they are, which must be where they were
	graph            *gpu.Graph
	live             *node
	dying            []*value
}

var errNeedsHost = errors.New("the op cannot be recorded")

func (p *program) replayOnGPU(s *Session, inputs []*Tensor) (outputs []*Tensor, err error) {
	const mostKept = 256 << 20 // beyond which the launches are so long that the host's time does not matter
	var g *gpuReplay
	p.mu.Lock()
	if last := len(p.spare) - 1; last >= 0 {
		g, p.spare = p.spare[last], p.spare[:last]
	}
	p.mu.Unlock()
	tensors := make([]*Tensor, len(p.values))
	copy(tensors, inputs)
	defer closeAll(tensors[len(inputs):])

	moved := false
	err = guard(func() error {
		if g == nil {
			g = &gpuReplay{program: p, homes: make([]*gpu.Buffer, len(p.values))}
			g.record(s)
		}
		for _, seg := range g.segments {
			moved = g.run(s, seg, tensors) || moved
		}
		return nil
	})
	if err != nil || moved || g.bytes > mostKept {
		g.close()
	} else {
		p.mu.Lock()
		p.spare = append(p.spare, g)
		p.mu.Unlock()
	}
	if err != nil {
		return nil, err
	}
	return p.deliver(s, tensors), nil
}

// run reports whether a tensor from outside was not in the buffer that was recorded.
func (g *gpuReplay) run(s *Session, seg *segment, tensors []*Tensor) (moved bool) {
	ctx := s.context()
	var copies []bufferCopy
	for _, x := range seg.imports {
		st := cmp.Or(x.tensor, tensors[x.id]).store
		if memory := st.bufferOn(g.device); memory != nil {
			copies = append(copies, bufferCopy{g.homes[x.id], memory, st.size})
			continue
		}
		data, err := st.onHost(ctx)
		must(err)
		must(g.homes[x.id].Write(ctx, data))
	}
	g.copy(s, copies)
	graph := seg.graph
	for _, v := range seg.borrowed {
		memory, err := v.tensor.store.on(ctx, g.device)
		must(err)
		if memory != g.homes[v.id] {
			graph, moved = graph.With(g.homes[v.id], memory), true
		}
	}
	must(graph.Run(ctx))
	copies = copies[:0]
	for _, y := range seg.exports {
		tensors[y.id] = s.engine.newTensor(y.Spec, y.size)
		memory, err := tensors[y.id].store.allocOn(ctx, g.device)
		must(err)
		copies = append(copies, bufferCopy{memory, g.homes[y.id], y.size})
		tensors[y.id].store.passed = slices.Clone(y.guaranteed)
	}
	g.copy(s, copies)
	if seg.live != nil {
		out, err := seg.live.runLive(s, func(x operand) *Tensor { return cmp.Or(x.tensor, tensors[x.id]).viewAs(x) })
		must(err)
		for i, y := range out {
			if y != nil {
				tensors[seg.live.out[i].id] = y
			}
		}
	}
	for _, v := range seg.dying {
		tensors[v.id].Close()
	}
	return moved
}

type bufferCopy struct {
	dst, src *gpu.Buffer
	size     int
}

// copy makes several copies with each launch.
func (g *gpuReplay) copy(s *Session, copies []bufferCopy) {
	r := runs.Get().(*run)
	defer r.recycle()
	r.session = s
	c := r.newGPUCall(g.device)
	for some := range slices.Chunk(copies, len(dense.CopyWords)) {
		var args []any
		longest := 0
		for _, one := range some {
			words := ints.CeilDiv(one.size, 4)
			args, longest = append(args, Buffer{memory: one.dst}, Buffer{memory: one.src}, words), max(longest, words)
		}
		c.LaunchThreads(dense.CopyWords[len(some)-1], ints.CeilDiv(longest, dense.MapWidth), args...)
	}
	c.flush()
}

// record runs the pure steps' GPU functions without queueing anything.
func (g *gpuReplay) record(s *Session) {
	recording := s.Unscoped().derive()
	recording.recorder = g
	seg, current := new(segment), map[*value]bool{} // the values whose homes hold them
	var made []operand                              // by pure steps, and not yet copied out
	end := func(live *node, needed []operand) {
		for _, y := range made {
			if slices.ContainsFunc(needed, func(x operand) bool { return x.value == y.value }) {
				seg.exports = append(seg.exports, y)
			}
		}
		made = slices.DeleteFunc(made, func(y operand) bool {
			return slices.ContainsFunc(seg.exports, func(x operand) bool { return x.value == y.value })
		})
		seg.graph, seg.live, g.launches = g.device.NewGraph(g.launches), live, nil
		g.segments, seg = append(g.segments, seg), new(segment)
	}
	for i, n := range g.steps {
		owner := seg
		if n.live == nil && g.recordPure(recording, seg, n, current) {
			made = append(made, n.out...)
		} else {
			live := *n
			if live.live == nil {
				live.makeLive()
			}
			end(&live, n.in)
			if n.hasEffect { // it may have updated whatever it could reach
				for v := range current {
					current[v] = slices.ContainsFunc(made, func(y operand) bool { return y.value == v })
				}
			}
		}
		for _, v := range g.dyingAt(i) {
			owner.dying = append(owner.dying, v)
			if g.homes[v.id] != nil {
				g.free = append(g.free, g.homes[v.id])
			}
		}
	}
	end(nil, g.outputs)
}

// recordPure reports whether a step could be recorded: not if it waits, or runs on the host.
func (g *gpuReplay) recordPure(s *Session, seg *segment, n *node, current map[*value]bool) bool {
	r := runs.Get().(*run)
	defer r.recycle()
	r.session, r.op, r.plan.op, r.plan.Attrs = s, n.op, n.op, n.attrs
	for _, x := range n.in {
		r.plan.In = append(r.plan.In, x.Spec)
	}
	for _, y := range n.out {
		r.plan.out = append(r.plan.out, y.Spec)
	}
	if n.op.Work != nil || r.supportedOn(g.device) != nil {
		return false
	}
	c, before := r.newGPUCall(g.device), len(g.launches)
	defer c.releaseConstants()
	for _, x := range n.in {
		if x.value == nil {
			c.In = append(c.In, Buffer{memory: c.Scratch(Uint8, 0).memory})
			continue
		}
		g.house(s, seg, x, current)
		c.In = append(c.In, Buffer{x.Spec, g.homes[x.id]})
	}
	for _, y := range n.out {
		g.homes[y.id] = g.take(s, y.size)
		c.Out = append(c.Out, Buffer{y.Spec, g.homes[y.id]})
	}
	err := guard(func() error { return n.op.GPU(c) })
	g.free, r.buffers = append(g.free, r.buffers...), emptied(r.buffers)
	if errors.Is(err, errNeedsHost) || errors.Is(err, ErrUnsupported) {
		g.launches = g.launches[:before]
		return false
	}
	must(prefixed(n.op.Name, err))
	g.constants, c.constants = append(g.constants, c.constants...), nil
	for _, y := range n.out {
		current[y.value] = true
	}
	return true
}

// house sees that an operand's home holds it when a segment's graph starts.
func (g *gpuReplay) house(s *Session, seg *segment, x operand, current map[*value]bool) {
	if x.tensor != nil && !x.tensor.store.wrapped {
		memory, err := x.tensor.store.on(s.context(), g.device)
		must(err)
		if !slices.Contains(seg.borrowed, x.value) {
			g.homes[x.id], seg.borrowed = memory, append(seg.borrowed, x.value)
		}
		return
	}
	if current[x.value] {
		return
	}
	if g.homes[x.id] == nil { // a free buffer may still be in use earlier in the graph
		g.homes[x.id] = g.allocate(s, x.size)
	}
	current[x.value], seg.imports = true, append(seg.imports, x)
}

// take returns the smallest free buffer that has room and is not far too large, or else a new one.
func (g *gpuReplay) take(s *Session, size int) *gpu.Buffer {
	best := -1
	for i, b := range g.free {
		if b.Size() >= size && b.Size() <= 2*size+4096 && (best < 0 || b.Size() < g.free[best].Size()) {
			best = i
		}
	}
	if best < 0 {
		return g.allocate(s, size)
	}
	b := g.free[best]
	g.free = slices.Delete(g.free, best, best+1)
	return b
}

func (g *gpuReplay) allocate(s *Session, size int) *gpu.Buffer {
	b, err := g.device.Alloc(s.context(), size)
	must(err)
	g.own, g.bytes = append(g.own, b), g.bytes+int64(size)
	return b
}

// upload is GPUCall.Upload while recording. The copy is made once, so no launch may write it.
func (g *gpuReplay) upload(s *Session, data []byte) *gpu.Buffer {
	b := g.allocate(s, len(data))
	must(b.Write(s.context(), data))
	g.uploads = append(g.uploads, b)
	return b
}

func (g *gpuReplay) add(l gpu.Launch) {
	for i, b := range l.Buffers {
		if l.Program.Source.Writes[i] && slices.Contains(g.uploads, b) {
			must(errNeedsHost)
		}
	}
	g.launches = append(g.launches, l)
}

func (g *gpuReplay) close() {
	for _, seg := range g.segments {
		seg.graph.Close()
	}
	for _, b := range g.own {
		b.Free()
	}
	for _, key := range g.constants {
		g.device.ReleaseConstant(key)
	}
}
