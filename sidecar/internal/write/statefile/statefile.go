// Package statefile is the framing that all files of the state directory share.
package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"
)

// Every file starts with a mark and the version of the format in which its kind of file last changed.
// Its records are a length, a checksum and a MessagePack value.
const (
	fileMark     = "OUTRIGGER"
	StartBytes   = len(fileMark) + 1
	RecordPrefix = 8
)

// Castagnoli is the table of every checksum.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// What can be wrong with a file.
var (
	ErrTorn           = errors.New("the file is cut short or damaged")
	ErrUnknownVersion = errors.New("the file is of an unknown version")
	// ErrDamaged is the ErrTorn that no kill can leave: all the bytes are there, and are wrong.
	ErrDamaged = fmt.Errorf("%w: a record is not as it was written", ErrTorn)
)

// Start returns the first bytes of a file.
func Start(version byte) []byte { return append([]byte(fileMark), version) }

// CheckStart says what is wrong with the first bytes of a file.
func CheckStart(data []byte, version byte) error {
	if len(data) < StartBytes {
		return ErrTorn
	}
	if !bytes.HasPrefix(data, Start(version)) {
		return ErrUnknownVersion
	}
	return nil
}

// AppendRecord appends a value as one record.
func AppendRecord(dst []byte, value any) ([]byte, error) {
	start := len(dst)
	out := bytes.NewBuffer(append(dst, make([]byte, RecordPrefix)...))
	encoder := msgpack.NewEncoder(out)
	encoder.UseCompactInts(true)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	record := out.Bytes()
	encoded := record[start+RecordPrefix:]
	binary.LittleEndian.PutUint32(record[start:], uint32(len(encoded)))
	binary.LittleEndian.PutUint32(record[start+4:], crc32.Checksum(encoded, Castagnoli))
	return record, nil
}

// NextRecord decodes the first record of data into value, and returns the bytes after it.
func NextRecord(data []byte, value any) ([]byte, error) {
	if len(data) < RecordPrefix {
		return data, ErrTorn
	}
	length, rest := int(binary.LittleEndian.Uint32(data)), data[RecordPrefix:]
	if length > len(rest) {
		return data, ErrTorn
	}
	if crc32.Checksum(rest[:length], Castagnoli) != binary.LittleEndian.Uint32(data[4:]) || msgpack.Unmarshal(rest[:length], value) != nil {
		return data, ErrDamaged
	}
	return rest[length:], nil
}

// ReadRecord decodes the record at an offset of a file of this size, and returns the offset after it.
func ReadRecord(file io.ReaderAt, offset, size int64, value any) (int64, error) {
	prefix := make([]byte, RecordPrefix)
	if offset+RecordPrefix > size {
		return 0, ErrTorn
	}
	if _, err := file.ReadAt(prefix, offset); err != nil {
		return 0, err
	}
	end := offset + RecordPrefix + int64(binary.LittleEndian.Uint32(prefix))
	if end > size {
		return 0, ErrTorn
	}
	record := make([]byte, end-offset)
	if _, err := file.ReadAt(record, offset); err != nil {
		return 0, err
	}
	_, err := NextRecord(record, value)
	return end, err
}

// IsFull reports whether an error says that the disk, or the user's part of it, has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}
