package kilnbeam

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
)

// Everything large goes from one stage to the next as a parcel, through shuffle or gather.

func init() { register(addressFn{}, storeNothing) }

// parcel is a value on its way to one or more groups.
type parcel struct {
	Groups []string
	ID     string // unique in each group; values with the same one are copies
	Data   []byte
}

func pack(value any, id string, groups ...string) parcel { return parcel{groups, id, encode(value)} }

// place is an ID that sorts by name and then by number.
func place(name string, n int64) string { return fmt.Sprintf("%s\x00%019d", name, n) }

// piece is a parcel in one group: its data, or else its key in the store.
type piece struct {
	ID, Key string
	Data    []byte
}

// lookUp fills in the data. It reads any copies too, so that the SDK closes the stream.
func (p *piece) lookUp(stored store) {
	for copies := stored(p.Key); copies(&p.Data); {
		continue
	}
}

// These are the parameters through which a DoFn reads a group.
type (
	pieces = func(*piece) bool
	store  = func(string) func(*[]byte) bool
)

// shuffle is for a DoFn that streams its groups. It returns them, keyed by their
// names, and the store that goes with them as a side input.
func shuffle(s beam.Scope, o Options, parcels ...beam.PCollection) (beam.PCollection, beam.SideInput) {
	groups, stored := groupParcels(s, o, parcels...)
	if !o.Lookup { // an output more, even an empty one, has Flink store all the others again
		stored = []beam.PCollection{beam.ParDo(s, storeNothing, beam.Impulse(s))}
	}
	return groups, beam.SideInput{Input: beam.Flatten(s, stored...)}
}

func storeNothing([]byte, func(string, []byte)) {}

func groupParcels(s beam.Scope, o Options, parcels ...beam.PCollection) (groups beam.PCollection, stored []beam.PCollection) {
	s = s.Scope("Shuffle")
	// Flattening comes last, since on Prism it ends a stage, and the next would get all the data at once.
	addressed, stored := make([]beam.PCollection, len(parcels)), make([]beam.PCollection, len(parcels))
	for i, c := range parcels {
		addressed[i], stored[i] = beam.ParDo2(s, &addressFn{o.Lookup}, c)
	}
	return beam.GroupByKey(s, beam.Flatten(s, addressed...)), stored
}

// ShuffleCounter names the counter, in the namespace "kiln", of the bytes that
// stages receive from one another.
const ShuffleCounter = "shuffle_bytes"

var shuffled = beam.NewCounter("kiln", ShuffleCounter)

type addressFn struct{ Lookup bool }

func (f *addressFn) ProcessElement(ctx context.Context, p parcel, send func(string, piece), keep func(string, []byte)) {
	shuffled.Inc(ctx, int64(len(p.Data))*int64(len(p.Groups)))
	sent := piece{ID: p.ID, Data: p.Data}
	if f.Lookup && len(p.Groups) > 0 {
		sent = piece{ID: p.ID, Key: fmt.Sprintf("%q%q", p.Groups[0], p.ID)}
		keep(sent.Key, p.Data)
	}
	for _, group := range p.Groups {
		send(group, sent)
	}
}

// fetch yields each piece of a group once, in no set order, and with its data unless stored is nil.
func fetch(next pieces, stored store) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		seen := map[string]bool{}
		for p := (piece{}); next(&p); p = (piece{}) {
			if seen[p.ID] {
				continue
			}
			if seen[p.ID] = true; p.Key != "" && stored != nil {
				p.lookUp(stored)
			}
			if !yield(p) {
				return
			}
		}
	}
}

func unpack[T any](p piece) T { return decode[T](p.Data) }

func unpackAll[T any](pieces []piece) []T {
	values := make([]T, len(pieces))
	for i, p := range pieces {
		values[i] = unpack[T](p)
	}
	return values
}

// collect reads an iterable side input.
func collect[T any](next func(*T) bool) (all []T) {
	for {
		var value T
		if !next(&value) {
			return all
		}
		all = append(all, value)
	}
}
