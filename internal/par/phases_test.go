package par

import (
	"testing"
	"time"
)

func TestEachPartRunsOnceAfterThePhaseBefore(t *testing.T) {
	reserveMany()
	const phases, parts = 300, 4
	for _, threads := range []int{1, 2, parts} {
		var runs [phases][parts]int
		p := NewPhases(parts)
		_ = For(nil, threads, parts, 1, func(_, own, _ int) {
			p.Run(own, phases, func(phase, part int) {
				if phase > 0 && runs[phase-1] != [parts]int{1, 1, 1, 1} {
					t.Errorf("%d threads: phase %d began after the runs %v", threads, phase, runs[phase-1])
				}
				if phase%100 == part {
					time.Sleep(3 * spinTime)
				}
				runs[phase][part]++
			})
		})
		if runs[phases-1] != [parts]int{1, 1, 1, 1} {
			t.Errorf("%d threads: the last phase had the runs %v", threads, runs[phases-1])
		}
	}
}

func TestAPanicEndsThePhases(t *testing.T) {
	reserveMany()
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("got the panic %v", got)
		}
	}()
	p := NewPhases(2)
	_ = For(nil, 2, 2, 1, func(_, own, _ int) {
		p.Run(own, 10, func(phase, part int) {
			if time.Sleep(time.Millisecond); phase == 5 && part == 1 {
				panic("boom")
			}
			if phase > 5 {
				t.Errorf("phase %d ran", phase)
			}
		})
	})
}
