package kilnbeam

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
)

func init() { register(packProblems) }

// Problems is what is wrong with a file, or with a block of its records.
type Problems struct {
	File string
	List []Problem // in the file's order
}

// Problem is a record that could not be used, or is invalid.
type Problem struct {
	Record int64 // its row or entry in the file, from 0, or -1 for the whole file
	Line   int64 // from 1, or 0 if the file is not text
	Cause  string
}

// unreadable returns the problem of a whole file.
func unreadable(path string, err error) Problems {
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == path {
		err = e.Err
	}
	return Problems{path, []Problem{{Record: -1, Cause: strings.TrimPrefix(err.Error(), path+": ")}}}
}

// emitTo emits the problems, if there are any.
func (p Problems) emitTo(emit func(Problems)) {
	if len(p.List) > 0 {
		emit(p)
	}
}

// WriteProblems writes a collection of [Problems] as JSON lines with the keys
// file, record, line and cause, in the order of files and records. It writes the
// file even if there are none, and returns one [Written].
func WriteProblems(s beam.Scope, problems beam.PCollection, path string, o Options) beam.PCollection {
	s = s.Scope("kiln.WriteProblems")
	all := beam.Flatten(s, problems, beam.Create(s, Problems{}))
	groups, stored := shuffle(s, o, beam.ParDo(s, packProblems, all))
	return beam.ParDo(s, &joinFn{Options: o, Prefix: path}, groups, stored)
}

func packProblems(p Problems) (parcel, error) {
	type line struct {
		File   string `json:"file"`
		Record *int64 `json:"record,omitempty"`
		Line   int64  `json:"line,omitempty"`
		Cause  string `json:"cause"`
	}
	var text bytes.Buffer
	encoder, id := newEncoder(&text), ""
	for i, problem := range p.List {
		l := line{p.File, &problem.Record, problem.Line, problem.Cause}
		if problem.Record < 0 {
			l.Record = nil
		}
		if err := encoder.Encode(l); err != nil {
			return parcel{}, err
		}
		if i == 0 {
			id = place(p.File, problem.Record+1) + problem.Cause
		}
	}
	return pack(part{Records: int64(len(p.List)), Data: text.Bytes()}, id, ""), nil
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
