package main

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
	"unsafe"
)

// libchdb holds all of ReplicatedMergeTree, but its start-up leaves out two things that clickhouse-server
// does: recording the address at which other replicas fetch parts, without which a table stays read-only,
// and listening there. No option supplies the first, so this file writes it into the library's memory.
// The offsets hold for one build alone.
const (
	replicaBuildID = "d3d8f5517577ad52775b52318a193784b2fb5317" // @chdb/lib-linux-x64-gnu 26.7.3-stable.1
	buildIDAt      = 0x2b8
	// globalContextAt is Context::global_context_instance, whose first field points to a ContextSharedPart.
	globalContextAt = 0x21c1b568

	// These are fields of that part.
	hostAt        = 0x150
	portAt        = 0x168
	schemeAt      = 0x170
	credentialsAt = 0x1b0

	// A short std::string is its text, with the length in its last byte.
	stringBytes = 24
)

// noCredentials is an InterserverCredentials without a user.
var noCredentials [64]uint64

func bytesAt(address uintptr, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

func pointerAt(address uintptr) uintptr {
	return atomic.LoadUintptr((*uintptr)(unsafe.Add(nil, address)))
}

// becomeReplica lets the server that is about to start replicate tables, and serves its parts on a port.
func becomeReplica(library uintptr, port, httpPort int) error {
	base := pointerAt(library) // the first field of a link_map
	if hex.EncodeToString(bytesAt(base+buildIDAt, len(replicaBuildID)/2)) != replicaBuildID {
		return errors.New("--replica-port needs libchdb 26.7.3-stable.1 for linux-x64")
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	go func() { fail(http.Serve(listener, partServer{httpPort})) }()
	go recordAddress(base, port)
	return nil
}

func recordAddress(base uintptr, port int) {
	for pointerAt(base+globalContextAt) == 0 {
		time.Sleep(time.Millisecond)
	}
	shared := pointerAt(pointerAt(base + globalContextAt))
	for offset, text := range map[uintptr]string{hostAt: "127.0.0.1", schemeAt: "http"} {
		field := bytesAt(shared+offset, stringBytes)
		field[stringBytes-1] = byte(copy(field, text))
	}
	binary.LittleEndian.PutUint64(bytesAt(shared+credentialsAt, 8), uint64(uintptr(unsafe.Pointer(&noCredentials))))
	binary.LittleEndian.PutUint16(bytesAt(shared+portAt, 2), uint16(port))
}
