package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kiln/kiln/tensor"
)

// timing is how long some calls took, by the host's clock and by the GPU's.
type timing struct {
	Seconds    float64 `json:"seconds"`
	GPUSeconds float64 `json:"gpu_seconds"`
}

// side is kiln or a peer, on so many threads.
type side struct {
	// take makes so many calls, each on the next copy of the inputs, and waits for their work.
	take  func(calls int) (timing, error)
	calls int      // in a turn
	turns []timing // for each call
	err   error    // after which it takes no more turns
}

const (
	// turnSeconds makes starting and waiting a small part of a turn.
	turnSeconds = 0.04
	// The rounds stop early once they have taken enoughTime.
	fewestRounds, mostRounds, enoughTime = 2, 7, 4 * time.Second
)

// warm puts every copy of the inputs on the device, and finds how many calls fill a turn.
func (s *side) warm(copies int) {
	t, err := s.take(copies)
	if err == nil && t.Seconds < float64(copies)*turnSeconds*10 {
		t, err = s.take(copies)
	}
	s.calls, s.err = int(math.Ceil(turnSeconds*float64(copies)/max(t.Seconds, 1e-6))), err
}

// alternate gives the sides turns, each round starting with the next side.
func alternate(sides []*side, rounds int, deadline time.Time) {
	start := time.Now()
	for round := range rounds {
		began := time.Now()
		for place := range sides {
			s := sides[(round+place)%len(sides)]
			if s.err != nil {
				continue
			}
			var t timing
			if t, s.err = s.take(s.calls); s.err == nil {
				s.turns = append(s.turns, timing{t.Seconds / float64(s.calls), t.GPUSeconds / float64(s.calls)})
			}
		}
		if time.Until(deadline) < 2*time.Since(began) || round+1 >= fewestRounds && time.Since(start) > enoughTime {
			return
		}
	}
}

// median returns the middle turn, and how much longer the slowest took than the fastest.
func (s *side) median() (t timing, spread float64) {
	turns := slices.SortedFunc(slices.Values(s.turns), func(a, b timing) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return turns[(len(turns)-1)/2], turns[len(turns)-1].Seconds/turns[0].Seconds - 1
}

// measure times kiln and the peers, and returns a line for each number of threads.
func (t *trial) measure(task *task, got tensor.Array, base verdict, ours []*kilnSide, peers []*peer) ([]verdict, error) {
	copies := len(ours[0].inputs)
	if err := t.preparePeers(peers, task, got, copies); err != nil {
		return nil, err
	}
	for _, r := range task.rivals {
		peers = append(peers, r.peer())
	}
	var sides []*side // for each number of threads, kiln's and then the peers'
	for _, k := range ours {
		sides = append(sides, &side{take: k.take})
		for _, p := range peers {
			sides = append(sides, &side{err: p.err, take: func(calls int) (timing, error) { return p.take(calls, k.s.Threads(), t.deadline) }})
		}
	}
	for _, s := range sides {
		if s.err == nil && t.size != forRehearsal {
			s.warm(copies)
		}
		s.calls = max(s.calls, 1)
	}
	alternate(sides, pick(t.size, 1, mostRounds, mostRounds), t.deadline)

	var verdicts []verdict
	for i, group := range slices.Collect(slices.Chunk(sides, 1+len(peers))) {
		if group[0].err != nil {
			return nil, group[0].err
		}
		v := compared(task, group, peers)
		maps.Copy(v.fields, base.fields)
		v.err = cmp.Or(base.err, v.err)
		v.fields["copies"], v.fields["checked"] = copies, v.err == nil && (base.fields["checked"] == true || v.fields["peer"] != nil)
		if t.backend == tensor.CPU {
			v.fields["threads"] = float64(ours[i].s.Threads())
		} else {
			v.err = cmp.Or(v.err, t.profile(ours[i], v.fields))
		}
		verdicts = append(verdicts, v)
	}
	if t.backend == tensor.CPU {
		slices.Reverse(verdicts)
		for _, v := range verdicts {
			v.fields["efficiency"] = verdicts[0].fields.number("kiln_s") / v.fields.number("kiln_s") / v.fields.number("threads")
		}
	}
	return verdicts, nil
}

// compared sets kiln's side, which is the first, against the fastest peer that agrees with it.
func compared(task *task, sides []*side, peers []*peer) verdict {
	ours, spread := sides[0].median()
	l := line{"kiln_s": ours.Seconds, "kiln_gpu_s": ours.GPUSeconds, "spread": spread, "turns": len(sides[0].turns)}
	for key, count := range map[string]float64{"operations": task.operations, "bytes": task.bytes, "items": task.items} {
		if count > 0 {
			l[key] = count
		}
	}
	v, all := verdict{fields: l}, []line{}
	for i, p := range peers {
		s, entry := sides[1+i], line{"peer": p.name}
		all = append(all, entry)
		if s.err != nil {
			entry["error"] = s.err.Error()
			continue
		}
		theirs, spread := s.median()
		entry["peer_s"], entry["peer_gpu_s"], entry["spread"], entry["difference"] = theirs.Seconds, theirs.GPUSeconds, spread, p.difference
		switch {
		case p.disagreement != nil:
			entry["error"] = p.disagreement.Error()
			v.err = fmt.Errorf("against %s: %w", p.name, p.disagreement)
		case l["peer"] == nil || theirs.Seconds < l.number("peer_s"):
			l["peer"], l["peer_s"], l["ratio"] = p.name, theirs.Seconds, theirs.Seconds/ours.Seconds
		}
	}
	l["peers"] = all
	return v
}
