package kilnbeam

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/app/blsfile"
)

func init() { register(readLinesFn{}, verifyFn{}) }

// VerifyBLS verifies the signatures in a collection of [File]: a JSON object on
// each line, as kiln bls verify takes them. Lines that are not blank are a file's
// entries, and count from 0.
//
// It returns the invalid entries, as [Problems]; one int64, the number of entries
// that got a verdict; and the [Problems] of the files and lines that could not be read.
func VerifyBLS(s beam.Scope, files beam.PCollection, o Options) (invalid, checked, problems beam.PCollection) {
	s = s.Scope("kiln.VerifyBLS")
	blocks, unread := beam.ParDo2(s, &readLinesFn{o}, gather(s, o, beam.ParDo(s, packFile, files)))
	invalid, counts, unparsed := beam.ParDo3(s, &verifyFn{o}, gather(s, o, blocks))
	return invalid, total(s, counts), beam.Flatten(s, unread, unparsed)
}

// lines is consecutive entries of a file.
type lines struct {
	File    string
	Start   int64
	Numbers []int64  // of their lines
	Texts   [][]byte // empty for one that is too long
}

type readLinesFn struct{ Options Options }

func (f *readLinesFn) ProcessElement(ctx context.Context, t task, emit func(parcel), fail func(Problems)) error {
	block, size, opened := lines{File: only[File](t).Path}, 0, false
	flush := func() {
		if len(block.Texts) > 0 {
			emit(pack(block, "", place(block.File, block.Start)))
		}
		block, size = lines{File: block.File, Start: block.Start + int64(len(block.Texts))}, 0
	}
	err := storage.Read(ctx, block.File, func(r io.Reader, _ int64) error {
		opened = true
		return eachLine(r, func(number int64, line []byte) {
			text := bytes.Trim(line, " \t\r")
			if line != nil && len(text) == 0 {
				return
			}
			block.Numbers, block.Texts = append(block.Numbers, number), append(block.Texts, bytes.Clone(text))
			if size += len(text); size >= blockBytes || len(block.Texts) >= orDefault(f.Options.BlockRows, 1<<13) {
				flush()
			}
		})
	})
	switch flush(); {
	case err != nil && opened: // for the runner to try again
		return fmt.Errorf("kiln: reading %s: %w", block.File, err)
	case err != nil:
		fail(unreadable(block.File, err))
	case block.Start == 0:
		fail(unreadable(block.File, errors.New("the file has no entries")))
	}
	return nil
}

func parseLine(text []byte) (blsfile.Entry, error) {
	if len(text) == 0 {
		return blsfile.Entry{}, errLongLine
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	entry, err := blsfile.Decode(decoder)
	if errors.Is(err, blsfile.ErrCutShort) {
		err = errors.New("the line ends inside an object; want a whole one on each line")
	} else if err == nil && decoder.InputOffset() < int64(len(text)) {
		err = errors.New("the line goes on after its object; want one on each line, and a line feed between")
	}
	return entry, err
}

type verifyFn struct{ Options Options }

func (f *verifyFn) ProcessElement(ctx context.Context, t task, reject func(Problems), count func(int64), fail func(Problems)) error {
	s, err := f.Options.session(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	block := only[lines](t)
	unparsed, invalid := Problems{File: block.File}, Problems{File: block.File}
	note := func(p *Problems, i int, cause error) {
		p.List = append(p.List, Problem{block.Start + int64(i), block.Numbers[i], cause.Error()})
	}
	var entries []blsfile.Entry
	var places []int
	for i, text := range block.Texts {
		if entry, err := parseLine(text); err != nil {
			note(&unparsed, i, err)
		} else {
			entries, places = append(entries, entry), append(places, i)
		}
	}
	if unparsed.emitTo(fail); entries == nil {
		return nil
	}
	wrong, causes, err := blsfile.Verify(crypto.New(s), entries)
	if err != nil {
		return err
	}
	for i, entry := range wrong {
		note(&invalid, places[entry], causes[i])
	}
	invalid.emitTo(reject)
	count(int64(len(entries)))
	return nil
}
