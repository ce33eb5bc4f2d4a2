package tensor

import (
	"cmp"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/mem"
)

// cpuPlan is a program's memory on the host. What pure steps make lies in one arena, unless it
// outlives the call or a live step takes it, which may hand it on.
type cpuPlan struct {
	*program
	arena   int
	offsets []int       // of each value in the arena, or -1
	dying   [][]*value  // after each step, of those outside the arena
	inputs  [][]*Tensor // of each step, as its kernel may ask for them
	frames  sync.Pool
}

func planForCPU(p *program) *cpuPlan {
	plan := &cpuPlan{program: p, offsets: slices.Repeat([]int{-1}, len(p.values))}
	whole := map[*value]bool{}
	for _, n := range append(slices.Clip(p.steps), &node{in: p.outputs, live: Body(nil).run}) {
		for _, x := range slices.Concat(n.in, n.out) {
			whole[x.value] = whole[x.value] || n.live != nil
		}
	}
	// A kernel must take nothing for granted of these elements, as if they were a caller's.
	varying := &Tensor{store: &storage{wrapped: true}}
	var placed []*value // in order of offset
	for i, n := range p.steps {
		for _, y := range n.out {
			if !whole[y.value] {
				placed = plan.place(placed, y.value)
			}
		}
		dying := p.dyingAt(i)
		placed = slices.DeleteFunc(placed, func(v *value) bool { return slices.Contains(dying, v) })
		plan.dying = append(plan.dying, slices.DeleteFunc(dying, func(v *value) bool { return !whole[v] }))
		inputs := make([]*Tensor, len(n.in))
		for j, x := range n.in {
			if x.value != nil {
				inputs[j] = cmp.Or(x.tensor, varying)
			}
		}
		plan.inputs = append(plan.inputs, inputs)
	}
	plan.frames.New = func() any {
		return &cpuFrame{data: make([][]byte, len(p.values)), tensors: make([]*Tensor, len(p.values))}
	}
	return plan
}

// place puts a value in the first gap between the others that has room.
func (p *cpuPlan) place(placed []*value, v *value) []*value {
	const line = 64
	offset, at := 0, 0
	for ; at < len(placed) && offset+v.size > p.offsets[placed[at].id]; at++ {
		offset = (p.offsets[placed[at].id] + placed[at].size + line - 1) &^ (line - 1)
	}
	p.offsets[v.id], p.arena = offset, max(p.arena, offset+v.size)
	return slices.Insert(placed, at, v)
}

// cpuFrame is the memory of one replay.
type cpuFrame struct {
	data    [][]byte  // of each value, once a pure step has needed it
	tensors []*Tensor // of each value that is outside the arena
	arena   *mem.Block
}

func (p *cpuPlan) replay(s *Session, inputs []*Tensor) (outputs []*Tensor, err error) {
	f, r := p.frames.Get().(*cpuFrame), runs.Get().(*run)
	own := r.inputs
	defer func() {
		r.inputs = own
		r.recycle()
		p.empty(f)
	}()
	copy(f.tensors, inputs)
	r.session, r.call.run = s, r
	var failed error // of a live step, which has named itself
	err = guard(func() error {
		if p.arena > 0 {
			f.arena, failed = s.engine.heap.Alloc(p.arena)
			must(failed)
		}
		for i, n := range p.steps {
			if n.live != nil {
				r.op, failed = nil, f.runLive(s, n)
				must(failed)
			} else {
				r.op, r.inputs = n.op, p.inputs[i]
				p.runPure(f, r, n)
			}
			for _, v := range p.dying[i] {
				f.tensors[v.id].Close()
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return p.deliver(s, f.tensors), nil
	case r.op != nil:
		return nil, prefixed(r.op.Name, err)
	}
	return nil, err
}

func (p *cpuPlan) runPure(f *cpuFrame, r *run, n *node) {
	s, c := r.session, &r.call
	must(s.usable())
	c.Attrs, c.In, c.Out = n.attrs, emptied(c.In), emptied(c.Out)
	for _, x := range n.in {
		a := Array{Spec: x.Spec}
		if x.value != nil {
			a.Data = f.elements(s, x.value)
		}
		c.In = append(c.In, a)
	}
	for _, y := range n.out {
		switch offset := p.offsets[y.id]; {
		case offset < 0:
			f.tensors[y.id] = s.engine.newTensor(y.Spec, y.size)
			must(f.tensors[y.id].store.allocHost())
			f.tensors[y.id].store.passed = slices.Clone(y.guaranteed)
		case y.size == 0:
			f.data[y.id] = []byte{}
		default:
			f.data[y.id] = f.arena.Data[offset:][:y.size:y.size]
		}
		c.Out = append(c.Out, Array{Spec: y.Spec, Data: f.elements(s, y.value)})
	}
	must(n.op.CPU(c))
	r.freeScratch()
}

func (f *cpuFrame) elements(s *Session, v *value) []byte {
	if f.data[v.id] == nil {
		data, err := cmp.Or(v.tensor, f.tensors[v.id]).store.onHost(s.context())
		must(err)
		f.data[v.id] = data
	}
	return f.data[v.id]
}

func (f *cpuFrame) view(x operand) *Tensor { return cmp.Or(x.tensor, f.tensors[x.id]).viewAs(x) }

func (f *cpuFrame) runLive(s *Session, n *node) error {
	out, err := n.runLive(s, f.view)
	for i, y := range out {
		if y != nil {
			f.tensors[n.out[i].id] = y
		}
	}
	return err
}

// empty closes what a replay has made, and keeps the frame for another.
func (p *cpuPlan) empty(f *cpuFrame) {
	for id, t := range f.tensors {
		if t != nil && p.values[id].kind == computedValue {
			t.Close()
		}
	}
	f.arena.Free()
	f.arena = nil
	clear(f.data)
	clear(f.tensors)
	p.frames.Put(f)
}
