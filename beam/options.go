package kilnbeam

import (
	"context"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/log"

	"github.com/kiln/kiln/tensor"
)

// Options says how work is cut up and run. Threads, Concurrency, BlockRows,
// TilePoints and Lookup never change a result. Zero values are the defaults.
type Options struct {
	// Backend is the name of one that every worker must have. By default each
	// chooses as [tensor.NewSession] does.
	Backend string
	// Threads is those of a worker's session: by default, all its cores.
	Threads int
	// Concurrency is how many files, blocks or tiles a worker holds at a time,
	// however many bundles the runner gives it: by default, one for every four cores.
	Concurrency int
	// BlockRows is the rows in a block: by default as many as fill 16 MiB, up to
	// 131,072, or 8,192 signatures, or 4,096 texts.
	BlockRows int
	// TilePoints is about the most points in a tile with its halo: by default, a million.
	TilePoints int
	// Unit is the metres in a unit of a survey's x, y and z: by default, what each file declares.
	Unit float64
	// Reclassify has [Segment] class noise too, and points whose class the model lacks.
	Reclassify bool
	// Compress has point clouds written as LAZ.
	Compress bool
	// Column is that of a Parquet file's vectors or texts: by default, the only one that could be.
	Column string
	// IDColumn is that of its ids: by default "id", if it has one.
	IDColumn string
	// Lookup moves blocks between stages through a keyed side input, and only their
	// names through GroupByKey. Set it for Prism, which sends a worker the whole
	// input of a stage in one message. Leave it off for runners that copy side
	// inputs to every worker, as Flink and Spark do.
	Lookup bool
}

// Check reports a setting that no worker could follow.
func (o Options) Check() error {
	if min(o.Threads, o.Concurrency, o.BlockRows, o.TilePoints) < 0 {
		return fmt.Errorf("got %d threads, a concurrency of %d, blocks of %d rows and tiles of %d points, want none below 0: %w",
			o.Threads, o.Concurrency, o.BlockRows, o.TilePoints, tensor.ErrArgument)
	}
	if !(o.Unit >= 0) || math.IsInf(o.Unit, 1) {
		return fmt.Errorf("got a unit of %v metres, want a finite length, or 0: %w", o.Unit, tensor.ErrArgument)
	}
	return nil
}

// process is what the bundles of a worker share: resources, and nothing that they computed.
var process = struct {
	sync.Mutex
	sessions map[sessionKey]*tensor.Session
	slots    map[int]chan struct{}
}{sessions: map[sessionKey]*tensor.Session{}, slots: map[int]chan struct{}{}}

type sessionKey struct {
	backend string
	threads int
}

// session returns a scope, for the caller to close, of the worker's one session.
func (o Options) session(ctx context.Context) (*tensor.Session, error) {
	process.Lock()
	defer process.Unlock()
	key := sessionKey{o.Backend, o.Threads}
	if process.sessions[key] == nil {
		options := []tensor.Option{tensor.WithThreads(o.Threads)}
		if o.Backend != "" {
			options = append(options, tensor.RequireBackend(tensor.Backend(o.Backend)))
		}
		s, err := tensor.NewSession(options...)
		if err != nil {
			return nil, err
		}
		info := s.DeviceInfo()
		log.Infof(ctx, "kiln: opened a session on %s, %s (%s)", info.Backend, info.InstructionSet, info.Name)
		process.sessions[key] = s
	}
	return process.sessions[key].WithContext(ctx).Scope(), nil
}

// lastingSession is for weights, which outlive a bundle. So its scope is left to the collector.
func (o Options) lastingSession() (*tensor.Session, error) { return o.session(context.Background()) }

// turn waits until the worker has room for another task, and returns what ends it.
// Only a DoFn that leads its stage, after a shuffle, may call it. So its turn
// covers what is fused after it, and no bundle waits while it has a turn.
func (o Options) turn() (done func()) {
	n := orDefault(o.Concurrency, max(1, runtime.GOMAXPROCS(0)/4))
	process.Lock()
	if process.slots[n] == nil {
		process.slots[n] = make(chan struct{}, n)
	}
	slots := process.slots[n]
	process.Unlock()
	slots <- struct{}{}
	return func() { <-slots }
}

// awaitTurn waits until a turn stays free, and takes none. One that is taken again at once shows that tasks
// are queued: a message may hold several, so to read one at the end of each turn would fill the queue.
func awaitTurn() {
	process.Lock()
	all := slices.Collect(maps.Values(process.slots))
	process.Unlock()
	for _, slots := range all {
		for len(slots) == cap(slots) {
			slots <- struct{}{}
			<-slots
			time.Sleep(time.Millisecond)
		}
	}
}

func orDefault(n, otherwise int) int {
	if n < 1 {
		return otherwise
	}
	return n
}
