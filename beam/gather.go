package kilnbeam

import (
	"cmp"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
)

func init() { register(gatherFn{}, gatherWithFn{}, attach, listPieces, lookUpFn{}, sumCounts) }

// task is the pieces of a group, in the order of their IDs.
type task struct {
	Pieces []piece
	Shared shared // from [gatherWith]
}

func taskOf(next pieces, stored store) task {
	return task{Pieces: slices.SortedFunc(fetch(next, stored), func(a, b piece) int { return cmp.Compare(a.ID, b.ID) })}
}

// only returns the first value of a task, which as a rule has no other.
func only[T any](t task) T { return unpack[T](t.Pieces[0]) }

// gather returns a task for each group. Runners fuse it with the DoFn that takes
// them, which then runs within the task's turn.
func gather(s beam.Scope, o Options, parcels ...beam.PCollection) beam.PCollection {
	if !o.Lookup {
		groups, _ := groupParcels(s, o, parcels...)
		return beam.ParDo(s, &gatherFn{o}, groups)
	}
	groups, stored := shuffle(s, o, parcels...)
	return beam.ParDo(s, &lookUpFn{o, state.MakeValueState[bool]("unused")}, beam.ParDo(s, listPieces, groups), stored)
}

// gatherWith also gives each task the one []byte of a collection, such as a model. Were that a side input of
// the DoFn that takes the tasks, Flink would put it in another stage, and send each task there and back.
func gatherWith(s beam.Scope, o Options, value beam.PCollection, parcels ...beam.PCollection) beam.PCollection {
	if o.Lookup {
		return beam.ParDo(s, attach, gather(s, o, parcels...), modelInputs(s, value)...)
	}
	groups, _ := groupParcels(s, o, parcels...)
	return beam.ParDo(s, &gatherWithFn{o}, groups, modelInputs(s, value)...)
}

var sharedValues modelCache[shared]

func attach(t task, digest, value func(*[]byte) bool) (task, error) {
	found, err := sharedValues.fetch(digest, value, Options{}, func(v shared) (*shared, error) { return &v, nil })
	if err == nil {
		t.Shared = *found
	}
	return t, err
}

type gatherWithFn struct{ Options Options }

func (f *gatherWithFn) ProcessElement(_ string, next pieces, digest, value func(*[]byte) bool, emit func(task)) error {
	defer f.Options.turn()()
	t, err := attach(taskOf(next, nil), digest, value)
	if err == nil {
		emit(t)
	}
	return err
}

type gatherFn struct{ Options Options }

func (f *gatherFn) ProcessElement(_ string, next pieces, emit func(task)) {
	defer f.Options.turn()()
	emit(taskOf(next, nil))
}

func listPieces(group string, next pieces) (string, task) { return group, taskOf(next, nil) }

// lookUpFn declares state that it never uses. Prism's scheduler spins on a core for
// as long as a stage with a side input runs, unless the stage is stateful.
type lookUpFn struct {
	Options Options
	Unused  state.Value[bool]
}

func (f *lookUpFn) ProcessElement(_ state.Provider, _ string, listed task, stored store, emit func(task)) {
	defer f.Options.turn()()
	t := task{Pieces: slices.Clone(listed.Pieces)}
	for i := range t.Pieces {
		t.Pieces[i].lookUp(stored)
	}
	emit(t)
}

// total returns the sum of a collection of int64, even of an empty one.
func total(s beam.Scope, counts beam.PCollection) beam.PCollection {
	return beam.ParDo(s, sumCounts, beam.Impulse(s), beam.SideInput{Input: counts})
}

func sumCounts(_ []byte, next func(*int64) bool) (sum int64) {
	for n := int64(0); next(&n); {
		sum += n
	}
	return sum
}
