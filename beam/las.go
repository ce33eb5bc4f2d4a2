package kilnbeam

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"syscall"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats/las"
)

func init() { register(packLabels, writeLASFn{}) }

// WriteLAS copies each file of a collection of [Labels] into dir, under its name
// and ".las", or ".laz" with [Options.Compress], with only the classes changed.
//
// It returns a collection of [Written], and the [Problems] of the files whose
// point format cannot hold their classes, or cannot be compressed. It holds about 3 bytes for each point of a file.
func WriteLAS(s beam.Scope, labels beam.PCollection, dir string, o Options) (written, problems beam.PCollection) {
	s = s.Scope("kiln.WriteLAS")
	return beam.ParDo2(s, &writeLASFn{o, dir}, gather(s, o, beam.ParDo(s, packLabels, labels)))
}

// packLabels sends the gaps between indices, which take about a byte each.
func packLabels(l Labels) parcel {
	gaps, last, id := make([]int64, len(l.Indices)), int64(0), ""
	for i, index := range l.Indices {
		gaps[i], last = index-last, index
	}
	if l.Indices = gaps; len(gaps) > 0 {
		id = fmt.Sprint(gaps[0])
	}
	return pack(l, id, l.File.Path)
}

type writeLASFn struct {
	Options Options
	Dir     string
}

func (f *writeLASFn) ProcessElement(ctx context.Context, t task, emit func(Written), fail func(Problems)) error {
	var file File
	var classes []uint8
	var unfit error
	labelled := 0
	for _, p := range t.Pieces {
		l := unpack[Labels](p)
		if file, labelled = l.File, labelled+len(l.Indices); classes == nil {
			classes = make([]uint8, l.FilePoints)
		}
		index := int64(0)
		for i, gap := range l.Indices {
			index += gap
			if classes[index] = uint8(l.Classes[i]); l.Classes[i] < 0 || l.Classes[i] > math.MaxUint8 {
				unfit = errors.New("the model gives classes outside 0 to 255, which LAS cannot hold")
			}
		}
	}
	if labelled != len(classes) {
		return fmt.Errorf("kiln: %s: got labels for %d of its %d points", file.Path, labelled, len(classes))
	}
	written := Written{f.Options.cloudPath(f.Dir, file), int64(labelled)}
	var err error
	if unfit == nil {
		err = storage.Seekable(ctx, file.Path, func(local string) error {
			return f.Options.writeCloud(ctx, written.Path, local, classes)
		})
	}
	if isUnfit(err) {
		unfit = err
	}
	switch {
	case unfit != nil:
		fail(unreadable(file.Path, unfit))
	case err != nil:
		return fmt.Errorf("kiln: writing %s: %w", written.Path, err)
	default:
		emit(written)
	}
	return nil
}

// isUnfit reports whether writing failed for what the file holds, so that no retry could help.
func isUnfit(err error) bool {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	return errors.Is(err, las.ErrClass) || errors.Is(err, errors.ErrUnsupported) && !fromSystem
}

func (o Options) cloudPath(dir string, f File) string {
	if o.Compress {
		return storage.Join(dir, f.Name+".laz")
	}
	return storage.Join(dir, f.Name+".las")
}

// writeCloud copies a local file with other classes.
func (o Options) writeCloud(ctx context.Context, path, source string, classes []uint8) error {
	plain := func(w io.Writer) error { return relabel(w, source, classes) }
	if o.Compress {
		return storage.Write(ctx, path, func(w io.Writer) error { return las.Compress(w, plain) })
	}
	return storage.Write(ctx, path, plain)
}

func relabel(w io.Writer, source string, classes []uint8) error {
	err := las.Relabel(w, source, func(n int) ([]int32, error) {
		if n > len(classes) {
			return nil, errChanged
		}
		labels := make([]int32, n)
		for i := range labels {
			labels[i] = int32(classes[i])
		}
		classes = classes[n:]
		return labels, nil
	})
	if err == nil && len(classes) > 0 {
		return errChanged
	}
	return err
}
