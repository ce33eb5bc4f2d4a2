package las

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
)

// stream is an uncompressed LAS file that is being written, and has been read up to its first point.
type stream struct {
	*file
	head   []byte
	points io.Reader // and then all that follows them
}

// withStream gives use what write writes. An error from write is returned as it is.
func withStream(write func(io.Writer) error, use func(*stream) error) error {
	r, w := io.Pipe()
	written, stopped := make(chan error), errors.New("the file is no longer being read")
	go func() {
		err := write(w)
		_ = w.Close() // it never fails
		written <- err
	}()
	s, err := openStream(r)
	if err == nil {
		err = use(s)
	}
	r.CloseWithError(stopped)
	if cause := <-written; cause != nil && !errors.Is(cause, stopped) {
		return cause
	}
	if passed, ok := errors.AsType[callerError](err); ok {
		return passed.error
	}
	if err != nil {
		return fmt.Errorf("las: %w", err)
	}
	return nil
}

func openStream(r io.Reader) (*stream, error) {
	var head bytes.Buffer
	_, err := io.CopyN(&head, r, headerSize12)
	if err == nil && bytes.HasPrefix(head.Bytes(), []byte("LASF")) {
		_, err = io.CopyN(&head, r, int64(le.Uint32(head.Bytes()[atPointsStart:]))-headerSize12)
	}
	if err != nil {
		return nil, fmt.Errorf("truncated: the file ends before its points: %w", io.ErrUnexpectedEOF)
	}
	f := &file{r: bytes.NewReader(head.Bytes()), size: int64(head.Len())}
	for _, step := range []func() error{f.readHeader, f.parseLayout} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if f.compressed() {
		return nil, errors.New("got LAZ, want LAS")
	}
	f.count = int64(min(f.claimedCount(), math.MaxInt64>>16))
	f.vlrs, err = f.walk(int64(le.Uint16(f.header[atHeaderSize:])), f.start, le.Uint32(f.header[atVLRCount:]), vlrHeaderSize)
	return &stream{f, head.Bytes(), r}, err
}

func (f *file) claimedCount() uint64 {
	return cmp.Or(le.Uint64(f.header[atCount:]), uint64(le.Uint32(f.header[atLegacyCount:])))
}

// newHead returns all that comes before the points, with r in the place of any record of its kind,
// for a file whose points take pointBytes.
func (s *stream) newHead(r formats.Record, pointBytes int64) []byte {
	end := int64(le.Uint16(s.header[atHeaderSize:]))
	head, records := slices.Clone(s.head[:end]), uint32(1)
	for _, v := range s.vlrs {
		end = v.end
		if v.user != r.User || v.id != r.ID {
			head, records = append(head, s.head[v.start:v.end]...), records+1
		}
	}
	head = append(appendRecord(head, r), s.head[end:]...)
	le.PutUint32(head[atVLRCount:], records)
	le.PutUint32(head[atPointsStart:], uint32(len(head)))
	oldEnd := s.start + s.count*int64(s.recordSize)
	for _, at := range []int{atWaveStart, atEVLRStart} {
		if start := int64(le.Uint64(s.header[at:])); start >= oldEnd {
			le.PutUint64(head[at:], uint64(start-oldEnd+int64(len(head))+pointBytes))
		}
	}
	return head
}
