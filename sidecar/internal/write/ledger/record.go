package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/vmihailenco/msgpack/v5"
)

// Every file starts with a mark and the format's version. Its records are a length, a checksum and
// a MessagePack value.
const (
	fileMark      = "OUTRIGGER"
	formatVersion = 1
	startBytes    = len(fileMark) + 1
	recordPrefix  = 8
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errTorn           = errors.New("the file is cut short or damaged")
	errUnknownVersion = errors.New("the file is of an unknown version")
)

func fileStart() []byte { return append([]byte(fileMark), formatVersion) }

func checkStart(data []byte) error {
	if len(data) < startBytes {
		return errTorn
	}
	if !bytes.HasPrefix(data, fileStart()) {
		return errUnknownVersion
	}
	return nil
}

func appendRecord(dst []byte, value any) ([]byte, error) {
	start := len(dst)
	out := bytes.NewBuffer(append(dst, make([]byte, recordPrefix)...))
	encoder := msgpack.NewEncoder(out)
	encoder.UseCompactInts(true)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	record := out.Bytes()
	encoded := record[start+recordPrefix:]
	binary.LittleEndian.PutUint32(record[start:], uint32(len(encoded)))
	binary.LittleEndian.PutUint32(record[start+4:], crc32.Checksum(encoded, castagnoli))
	return record, nil
}

// nextRecord decodes the first record of data into value, and returns the bytes after it.
func nextRecord(data []byte, value any) ([]byte, error) {
	if len(data) < recordPrefix {
		return data, errTorn
	}
	length, rest := int(binary.LittleEndian.Uint32(data)), data[recordPrefix:]
	if length > len(rest) || crc32.Checksum(rest[:length], castagnoli) != binary.LittleEndian.Uint32(data[4:]) ||
		msgpack.Unmarshal(rest[:length], value) != nil {
		return data, errTorn
	}
	return rest[length:], nil
}
