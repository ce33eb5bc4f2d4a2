package parquetfile

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// CheckPages holds the header of each page of a column chunk to the file's footer, since the library allocates what a header claims.
func CheckPages(file *parquet.File, m *format.ColumnMetaData) error {
	at := m.DataPageOffset
	if m.DictionaryPageOffset != 0 {
		at = m.DictionaryPageOffset
	}
	if at < 0 || min(m.TotalCompressedSize, m.TotalUncompressedSize) < 0 || m.TotalCompressedSize > file.Size()-at {
		return errors.New("it lies outside the file")
	}
	for end := at + m.TotalCompressedSize; at < end; {
		h, size, err := readHeader(io.NewSectionReader(file, at, end-at))
		if err != nil {
			return err
		}
		at += size
		packed, plain := int64(h.CompressedPageSize), int64(h.UncompressedPageSize)
		values := max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues)
		if min(packed, plain) < 0 || packed > end-at || plain > m.TotalUncompressedSize ||
			int64(values) > m.NumValues || int64(h.DictionaryPageHeader.V.NumValues) > 8*plain {
			return errors.New("a page claims more than the column has")
		}
		levels, compressed := int64(0), true
		if v2 := h.DataPageHeaderV2; v2.Valid {
			levels = min(max(0, int64(v2.V.DefinitionLevelsByteLength)+int64(v2.V.RepetitionLevelsByteLength)), packed)
			compressed = !v2.V.IsCompressed.Valid || v2.V.IsCompressed.V
		}
		if m.Codec == format.Snappy && compressed {
			start := make([]byte, min(binary.MaxVarintLen64, packed-levels))
			if _, err := io.ReadFull(io.NewSectionReader(file, at+levels, packed), start); err != nil {
				return err
			}
			if size, _ := binary.Uvarint(start); size > uint64(plain) {
				return errors.New("a page unpacks to more than it claims")
			}
		}
		at += packed
	}
	return nil
}

// readHeader decodes from memory, where no length in the header can claim more than is there. Its own size is not stored.
func readHeader(r *io.SectionReader) (h format.PageHeader, size int64, err error) {
	const most = 16 << 20 // as in Arrow
	for window := int64(1 << 10); window <= most; window *= 4 {
		data := make([]byte, min(window, r.Size()))
		if _, err := r.ReadAt(data, 0); err != nil {
			return h, 0, err
		}
		h = format.PageHeader{}
		from := new(thrift.CompactProtocol).NewReaderFromBytes(data)
		if err = thrift.NewDecoder(from).Decode(&h); err == nil || window >= r.Size() {
			return h, int64(from.BytesRead()), err
		}
	}
	return h, 0, err
}
