package gpu

import (
	"context"
	"runtime"
	"slices"

	"github.com/kiln/kiln/internal/gpu/driver"
)

// Launch is the arguments of [Device.Launch].
type Launch struct {
	Program *Program
	Groups  int
	Buffers []*Buffer
	Words   []uint32
}

// Graph is launches that are queued together again and again. One goroutine at a time may use it.
type Graph struct {
	device   *Device
	launches []Launch
	buffers  []*Buffer // of them all
	work     []share
	threads  int64

	runs    int
	handle  driver.Graph // nil until its second run, or if the driver has none
	cleanup runtime.Cleanup
}

// NewGraph takes over some launches that have passed [Device.CheckLaunch].
func (d *Device) NewGraph(launches []Launch) *Graph {
	g := &Graph{device: d, launches: slices.DeleteFunc(launches, func(l Launch) bool { return l.Groups == 0 })}
	for _, l := range g.launches {
		g.buffers = append(g.buffers, l.Buffers...)
		g.work = append(g.work, share{l.Program, stepsOf(l.Program.Source, l.Words, l.Groups) * float64(max(l.Groups, d.Width()))})
		g.threads += int64(l.Groups) * int64(l.Program.Source.GroupSize)
	}
	return g
}

// With returns a graph that has another buffer in the place of one.
func (g *Graph) With(old, buffer *Buffer) *Graph {
	launches := slices.Clone(g.launches)
	for i := range launches {
		launches[i].Buffers = slices.Clone(launches[i].Buffers)
		for j, b := range launches[i].Buffers {
			if b == old {
				launches[i].Buffers[j] = buffer
			}
		}
	}
	return g.device.NewGraph(launches)
}

// Run queues the launches: as one command if the driver can, and they are many and short.
func (g *Graph) Run(ctx context.Context) error {
	const fewest = 3
	g.runs++
	if grapher, ok := g.device.driver.(driver.Grapher); ok && g.runs > 1 && len(g.launches) >= fewest && tracing.Load() == nil {
		if ran, err := g.runAsOne(ctx, grapher); ran || err != nil {
			return err
		}
	}
	for _, l := range g.launches {
		if err := g.device.Launch(ctx, l.Program, l.Groups, l.Buffers, l.Words); err != nil {
			return err
		}
	}
	return nil
}

func (g *Graph) runAsOne(ctx context.Context, grapher driver.Grapher) (ran bool, err error) {
	d, seconds := g.device, 0.0
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range g.work {
		if !s.program.Ready() || s.program.err != nil {
			return false, nil
		}
		seconds += s.seconds()
	}
	if seconds > partSeconds { // a context must be able to stop it
		return false, nil
	}
	if err := d.admit(ctx); err != nil {
		return false, err
	}
	if _, err := d.handlesOf(g.buffers); err != nil {
		return false, err
	}
	if g.handle == nil {
		if err := g.build(grapher); err != nil {
			return false, d.note(err)
		}
	}
	d.counters.Launches += int64(len(g.launches))
	d.counters.Threads += g.threads
	return true, d.queued(grapher.LaunchGraph(g.handle), g.buffers, 0, g.work...)
}

func (g *Graph) build(grapher driver.Grapher) (err error) {
	d, launches := g.device, make([]driver.Launch, len(g.launches))
	for i, l := range g.launches {
		handles, _ := d.handlesOf(l.Buffers) // the caller has checked them
		launches[i] = driver.Launch{Program: l.Program.handle, Groups: l.Groups, Buffers: slices.Clone(handles), Words: l.Words}
		if l.Program.Source.Cost != nil {
			launches[i].Words = append(slices.Clip(l.Words), 0, uint32(l.Groups))
		}
	}
	g.handle, err = grapher.NewGraph(launches)
	if err == nil {
		g.cleanup = runtime.AddCleanup(g, d.freeGraph, g.handle)
	}
	return err
}

// Close frees what the driver holds for the graph. Runs that are queued still finish.
func (g *Graph) Close() {
	if g.handle != nil {
		g.cleanup.Stop()
		g.device.freeGraph(g.handle)
		g.handle = nil
	}
}

func (d *Device) freeGraph(handle driver.Graph) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil { // otherwise it goes with the device
		d.driver.(driver.Grapher).FreeGraph(handle)
	}
}
