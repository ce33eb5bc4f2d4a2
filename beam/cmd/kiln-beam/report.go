package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/beam/internal/storage"
)

func init() {
	beam.RegisterCoder(reflect.TypeFor[facts](), encodeFacts, decodeFacts)
	beam.RegisterType(reflect.TypeFor[reportFn]())
	for _, f := range []any{sumFacts, verdictFacts, groundFacts, cutFacts, recallFacts, sameFile} {
		beam.RegisterFunction(f)
	}
}

const (
	reportName, errorsName = "report.json", "errors.jsonl"
	reportVersion          = 1
)

type collections = []beam.PCollection

// results is the ends of a pipeline.
type results struct {
	written, problems collections
	facts             beam.PCollection // one, if the command has any
}

// facts is the part of a report that only some commands have.
type facts struct {
	Sum     string   `json:"sum,omitempty"`
	Terms   *int64   `json:"terms,omitempty"`
	Entries *int64   `json:"entries,omitempty"`
	Invalid *int64   `json:"invalid,omitempty"`
	Ground  *int64   `json:"ground,omitempty"`
	Cut     *int64   `json:"cut,omitempty"`
	Recall  *float64 `json:"recall,omitempty"`
}

func encodeFacts(f facts) ([]byte, error) { return json.Marshal(f) }

func decodeFacts(data []byte) (f facts, err error) {
	err = json.Unmarshal(data, &f)
	return f, err
}

func groundFacts(points int64) facts { return facts{Ground: &points} }
func cutFacts(texts int64) facts     { return facts{Cut: &texts} }

func recallFacts(r kilnbeam.Recall) facts {
	if r.Rows == 0 {
		return facts{}
	}
	return facts{Recall: &r.Share}
}

func sumFacts(sum kilnbeam.Sum) facts {
	return facts{Sum: "0x" + hex.EncodeToString(sum.Point), Terms: &sum.Terms}
}

func verdictFacts(invalid kilnbeam.Written, entries int64) facts {
	return facts{Entries: &entries, Invalid: &invalid.Records}
}

// report is written after all else, so a directory without one is from a job that did not finish.
type report struct {
	Version int                `json:"version"`
	Command string             `json:"command"`
	Outputs []kilnbeam.Written `json:"outputs"` // with paths below the directory
	Errors  int64              `json:"errors"`
	facts
}

// parseReport checks the version, since the workers may be another build than this program.
func parseReport(data []byte) (r report, err error) {
	if err = json.Unmarshal(data, &r); r.Version > reportVersion || err == nil && r.Version != reportVersion {
		err = fmt.Errorf("got version %d, and this kiln-beam reads version %d", r.Version, reportVersion)
	}
	return r, err
}

// finish adds the writing of the errors and the report.
func (j *job) finish(s beam.Scope, r results) {
	errs := kilnbeam.WriteProblems(s, beam.Flatten(s, r.problems...), storage.Join(j.dir, errorsName), j.options)
	if !r.facts.IsValid() {
		r.facts = beam.Create(s, facts{})
	}
	all := collections{errs}
	for _, c := range r.written {
		all = append(all, beam.ParDo(s, sameFile, c))
	}
	written := beam.Flatten(s, all...)
	beam.ParDo0(s, &reportFn{j.name, j.dir}, beam.Impulse(s), beam.SideInput{Input: r.facts}, beam.SideInput{Input: written})
}

// sameFile gives a Flatten an input of its own. Flink's runner refuses one whose input also feeds another stage.
func sameFile(w kilnbeam.Written) kilnbeam.Written { return w }

type reportFn struct{ Command, Dir string }

func (f *reportFn) ProcessElement(ctx context.Context, _ []byte, particular facts, next func(*kilnbeam.Written) bool) error {
	r := report{Version: reportVersion, Command: f.Command, Outputs: []kilnbeam.Written{}, facts: particular}
	for w := (kilnbeam.Written{}); next(&w); {
		if w.Path = strings.TrimPrefix(w.Path, storage.Join(f.Dir, "")); w.Path == errorsName {
			r.Errors = w.Records
		} else {
			r.Outputs = append(r.Outputs, w)
		}
	}
	slices.SortFunc(r.Outputs, func(a, b kilnbeam.Written) int { return cmp.Compare(a.Path, b.Path) })
	return storage.Write(ctx, storage.Join(f.Dir, reportName), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
}

func (r report) print(w io.Writer, dir string) {
	switch {
	case r.Ground != nil:
		fmt.Fprintf(w, "points that are ground: %d\n", *r.Ground)
	case r.Cut != nil && *r.Cut > 0:
		fmt.Fprintf(w, "texts cut to the model's length: %d\n", *r.Cut)
	case r.Recall != nil:
		fmt.Fprintf(w, "of a sample's true neighbours the search found %.1f%%\n", 100**r.Recall)
	}
	switch {
	case r.Terms != nil:
		fmt.Fprintf(w, "the sum of %d terms is %s\n", *r.Terms, r.Sum)
	case r.Entries != nil:
		fmt.Fprintf(w, "%d of %d signatures valid\n", *r.Entries-*r.Invalid, *r.Entries)
	default:
		fmt.Fprintf(w, "files written in %s: %d\n", dir, len(r.Outputs))
	}
}
