package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/kiln/kiln/tensor"
)

type demoCommand struct{}

// demoResult is one domain's workload.
type demoResult struct {
	Name     string  `json:"name"`
	Workload string  `json:"workload"`
	Seconds  float64 `json:"seconds"`
	Checked  bool    `json:"checked"`
	Check    string  `json:"check"`
}

// A demo runs in a scope of its own.
var demos = []func(s *tensor.Session) (demoResult, error){denseDemo, attentionDemo, trainingDemo, sparseDemo, umapDemo, cryptoDemo, fheDemo}

func (demoCommand) Run(e *environment) error {
	s, err := e.session()
	if err != nil {
		return err
	}
	e.say("back end: %s", describe(s))
	var results []demoResult
	var failed error
	for _, demo := range demos {
		scope := s.Scope()
		r, err := demo(scope)
		if err := errors.Join(err, scope.Close()); err != nil {
			return err
		}
		verdict := "ok"
		if !r.Checked {
			verdict, failed = "FAILED", fmt.Errorf("%w: the %s demo", errCheckFailed, r.Name)
		}
		results = append(results, r)
		e.say("\n%-7s %s\n%-7s %s; check %s: %s", r.Name, r.Workload, "", duration(r.Seconds), verdict, r.Check)
	}
	if err := e.report(map[string]any{"backend": s.Backend(), "demos": results}, func(io.Writer) {}); err != nil {
		return err
	}
	return failed
}
