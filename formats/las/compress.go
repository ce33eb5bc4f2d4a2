package las

import (
	"errors"
	"fmt"
	"io"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/laz"
	"github.com/kiln/kiln/internal/spool"
)

// Compress writes to w, as LAZ, the LAS file that write writes, such as by [Write] or [Relabel].
// Every byte of it is kept. An error from write is returned as it is.
//
// The header depends on the size of the compressed points, so beyond 16 MiB they wait in
// the temporary directory. A record may have up to 1,024 extra bytes; more get [errors.ErrUnsupported].
func Compress(w io.Writer, write func(io.Writer) error) error {
	return withStream(write, func(s *stream) error {
		description, err := laz.Describe(int(s.format), s.recordSize)
		if err != nil {
			return err
		}
		var packed spool.Buffer
		defer packed.Close()
		chunkBytes, err := laz.Compress(&packed, s.points, laz.Params{Description: description, Format: int(s.format), RecordSize: s.recordSize, Count: s.count})
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("truncated: the file ends before its %d points do: %w", s.count, io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
		head := s.newHead(formats.Record{User: laz.User, ID: laz.RecordID, Description: "kiln", Data: description}, 8+packed.Len())
		head[atFormat] |= 0x80
		if _, err := w.Write(le.AppendUint64(head, uint64(int64(len(head))+8+chunkBytes))); err != nil {
			return callers(err)
		}
		_, err = io.Copy(w, io.MultiReader(io.NewSectionReader(&packed, 0, packed.Len()), s.points))
		return callers(err)
	})
}
