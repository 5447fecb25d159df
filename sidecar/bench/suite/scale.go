package suite

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/bench/rig"
)

const tenfoldGoal = 1 / 1.2

func scaleSection(s *Suite) {
	tenfold := func(t *trial, start func(load) *contestant, measures ...measure) {
		total := t.scaled(40 * usualItems)
		large, small := start(t.load(data{items: 10 * usualItems}, total, 0)), start(t.load(data{}, total, 0))
		small.name = "ourselves, 1 MB"
		t.race(large, small)
		for _, m := range measures {
			t.compare(m, large, small).Goal.Ratio = tenfoldGoal
		}
	}
	s.try("insert: traces, 10 MB", func(t *trial) {
		tenfold(t, func(l load) *contestant { return t.sidecar(feed{load: l}, rig.SidecarOptions{}) }, serviceCPU, memoryPerItem)
	})
	s.try("decode: traces, 10 MB", func(t *trial) {
		tenfold(t, func(l load) *contestant {
			j := t.payloadJob("decode", l)
			j.InFlight = 1
			return t.host(j, viaOutrigger, t.server.DB).contestant
		}, mainThreadCPU, totalCPU)
	})
	s.try("decode on 2 threads, to a reader that discards", func(t *trial) {
		l := t.load(data{}, t.scaled(150*usualItems), 0)
		two, one := t.discarder(l, 2), t.discarder(l, 1)
		t.race(two, one)
		for _, m := range []measure{elapsed, serviceCPU, senderCPU} {
			t.compare(m, two, one)
		}
	})
}

// discarder has a sidecar decode a load as fast as it can.
func (t *trial) discarder(l load, threads int) *contestant {
	sidecar := t.startSidecar(t.server.DB, rig.SidecarOptions{Threads: threads})
	rig.Check(t, decodeAndDiscard(sidecar.Socket, l.payloads[:l.distinct]))
	return &contestant{name: fmt.Sprint(threads, " thread"), round: func() figures {
		sidecarSpent, readerSpent, start := t.stopwatch(sidecar.Process().PID()), t.stopwatch(os.Getpid()), time.Now()
		rig.Check(t, decodeAndDiscard(sidecar.Socket, l.payloads))
		items := float64(l.items)
		return figures{elapsed: float64(time.Since(start)) / items, serviceCPU: sidecarSpent() / items, senderCPU: readerSpent() / items}
	}}
}

// decodeAndDiscard spreads payloads over a few connections. It speaks the
// protocol itself, as the Go client has no decode.
func decodeAndDiscard(socket string, payloads []rig.Payload) error {
	const connections = 4
	shares := slices.Collect(slices.Chunk(payloads, (len(payloads)+connections-1)/connections))
	results := make(chan error)
	for _, share := range shares {
		go func() { results <- decodeInTurn(socket, share) }()
	}
	var err error
	for range shares {
		err = errors.Join(err, <-results)
	}
	return err
}

func decodeInTurn(socket string, payloads []rig.Payload) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	reader := protocol.NewReader(conn, 64<<10)
	if err := exchange(conn, reader, protocol.Header{Type: protocol.TypeHello, Hello: &protocol.Hello{Version: protocol.Version}}, nil); err != nil {
		return err
	}
	for i, payload := range payloads {
		call := protocol.Header{
			Type: protocol.TypeDecode, ID: uint32(i + 1), Size: len(payload.Body),
			Signal: protocol.Signal(payload.Signal), ContentEncoding: payload.Encoding,
		}
		if err := exchange(conn, reader, call, payload.Body); err != nil {
			return err
		}
	}
	return nil
}

// exchange sends a call whose body fits one frame, and reads past its reply.
func exchange(conn net.Conn, reader *protocol.Reader, call protocol.Header, body []byte) error {
	head, err := protocol.AppendHeader(nil, &call, len(body))
	if err != nil {
		return err
	}
	if _, err := (&net.Buffers{head, body}).WriteTo(conn); err != nil {
		return err
	}
	for unread := 0; ; {
		frame, err := reader.Next()
		switch {
		case err != nil:
			return err
		case frame.Error != nil:
			return frame.Error
		case frame.Type == protocol.TypeReady:
			return exchange(conn, reader, protocol.Header{Type: protocol.TypeChunk, ID: call.ID}, body)
		}
		unread += frame.Size - frame.BodyBytes
		if unread == 0 {
			return nil
		}
	}
}
