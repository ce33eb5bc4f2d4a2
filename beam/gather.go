package kilnbeam

import (
	"cmp"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
)

func init() { register(task{}, gatherFn{}, listPieces, lookUpFn{}) }

// task is the pieces of a group, in the order of their IDs.
type task struct{ Pieces []piece }

func taskOf(next pieces, stored store) task {
	return task{slices.SortedFunc(fetch(next, stored), func(a, b piece) int { return cmp.Compare(a.ID, b.ID) })}
}

// only returns the value of a task that has one.
func only[T any](t task) T { return unpack[T](t.Pieces[0]) }

// gather returns a task for each group. Runners fuse it with the DoFn that takes
// them, which then runs within the task's turn.
func gather(s beam.Scope, o Options, parcels ...beam.PCollection) beam.PCollection {
	groups, stored := shuffle(s, o, parcels...)
	if !o.Lookup {
		return beam.ParDo(s, &gatherFn{o}, groups)
	}
	return beam.ParDo(s, &lookUpFn{o, state.MakeValueState[bool]("unused")}, beam.ParDo(s, listPieces, groups), stored)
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
	t := task{slices.Clone(listed.Pieces)}
	for i := range t.Pieces {
		t.Pieces[i].lookUp(stored)
	}
	emit(t)
}
