package kilnbeam

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/kiln/kiln/beam/internal/storage"
)

func init() { register(joinFn{}) }

// part is a stretch of an output file.
type part struct {
	Records int64
	Total   int64 // the records of the whole file, or 0 if that is unknown
	Data    []byte
}

// joinFn writes the parts of a group, in the order of their IDs, to the file that
// is named by a prefix and the group. They wait on disk, so that it holds one at a time.
type joinFn struct {
	Options Options
	Prefix  string
	Columns []string // if the parts are those of a table
}

func (f *joinFn) ProcessElement(ctx context.Context, group string, next pieces, stored store) (Written, error) {
	defer f.Options.turn()()
	written := Written{Path: f.Prefix + group}
	err := storage.Scratch(func(spool *os.File) error {
		type stretch struct {
			id          string
			start, size int64
		}
		var stretches []stretch
		var end, total int64
		for fetched := range fetch(next, stored) {
			p := unpack[part](fetched)
			if _, err := spool.Write(p.Data); err != nil {
				return err
			}
			stretches = append(stretches, stretch{fetched.ID, end, int64(len(p.Data))})
			end, total, written.Records = end+int64(len(p.Data)), p.Total, written.Records+p.Records
		}
		if total > 0 && written.Records != total {
			return fmt.Errorf("got %d of its %d rows", written.Records, total)
		}
		slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.id, b.id) })
		parts := make([]*io.SectionReader, len(stretches))
		for i, s := range stretches {
			parts[i] = io.NewSectionReader(spool, s.start, s.size)
		}
		return storage.Write(ctx, written.Path, func(w io.Writer) error {
			if len(f.Columns) > 0 {
				return writeTable(w, f.Columns, parts)
			}
			for _, r := range parts {
				if _, err := io.CopyN(w, r, r.Size()); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return written, fmt.Errorf("kiln: writing %s: %w", written.Path, err)
	}
	return written, nil
}
