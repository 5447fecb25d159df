package clickhouse

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
)

const (
	// revision is the protocol of ClickHouse 22.10, which every later server speaks too.
	revision   = int(proto.FeatureServerQueryTimeInProgress)
	clientName = "outrigger"
)

// A nativeConn speaks the TCP protocol. It exists because ch-go's client would compress a block
// again for each attempt, and hold it whole.
type nativeConn struct {
	socket net.Conn
	in     *proto.Reader
	// out keeps its first error, so only the last write of a packet is checked.
	out        *bufio.Writer
	inDatabase bool
	// token is what the connection has logged in with, if not a password.
	token string
}

func newNativeConn(socket net.Conn) *nativeConn {
	return &nativeConn{socket: socket, in: proto.NewReader(socket), out: bufio.NewWriterSize(socket, 64<<10)}
}

// within interrupts an exchange when ctx ends, or after the timeout unless that is 0.
func (c *nativeConn) within(ctx context.Context, timeout time.Duration, exchange func() error) error {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	if err := c.socket.SetDeadline(deadline); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.socket.SetDeadline(time.Now())
		close(interrupted)
	})
	err := exchange()
	if !stop() {
		<-interrupted
	}
	return err
}

// close does not wait, as the last words of TLS can block on a stalled server.
func (c *nativeConn) close() { go c.socket.Close() }

func (c *nativeConn) put(encode func(*proto.Buffer)) {
	var packet proto.Buffer
	encode(&packet)
	_, _ = c.out.Write(packet.Buf)
}

// handshake names no database, so that a missing one is an ordinary error and can be created.
func (c *nativeConn) handshake(as login) error {
	c.token = as.token
	if as.token != "" {
		as.user = tokenUser
		as.password = as.token
	}
	c.put(func(b *proto.Buffer) {
		proto.ClientHello{
			Name: clientName, Major: 1, ProtocolVersion: revision, User: as.user, Password: as.password,
		}.Encode(b)
		b.PutString("") // the quota key, which ends the handshake
	})
	if err := c.out.Flush(); err != nil {
		return err
	}
	if err := c.expect(proto.ServerCodeHello); err != nil {
		return err
	}
	var hello proto.ServerHello
	if err := hello.DecodeAware(c.in, revision); err != nil {
		return err
	}
	if hello.Revision < revision {
		return SetupError("ClickHouse %d.%d is too old: use %s or later", hello.Major, hello.Minor, OldestVersion)
	}
	return nil
}

func (c *nativeConn) ping() error {
	c.put(proto.ClientCodePing.Encode)
	if err := c.out.Flush(); err != nil {
		return err
	}
	return c.expect(proto.ServerCodePong)
}

func (c *nativeConn) expect(want proto.ServerCode) error {
	code, err := c.in.ReadByte()
	switch {
	case err != nil:
		return err
	case proto.ServerCode(code) == want:
		return nil
	case proto.ServerCode(code) == proto.ServerCodeException:
		return c.readException()
	case code == 'H':
		return SetupError("the server speaks HTTP on this port: write http:// in the URL, or use the native port (9000)")
	}
	return SetupError("the server does not speak ClickHouse's native protocol on this port; if it wants TLS, add ?secure=true")
}

// use selects the database if the request needs it.
func (c *nativeConn) use(database string, r *request) error {
	if c.inDatabase || database == "" || r.noDatabase {
		return nil
	}
	c.inDatabase = true
	return c.run(&request{sql: "USE " + sqltext.QuoteName(database)}, &reply{})
}

func (c *nativeConn) run(r *request, answer *reply) error {
	err := c.write(r, answer)
	if err == nil {
		return c.readUntil(proto.ServerCodeEndOfStream, answer)
	}
	// A server that hangs up in mid-request has usually said why.
	if broken, ok := errors.AsType[*net.OpError](err); ok && broken.Op == "write" && !broken.Timeout() {
		if reason, ok := errors.AsType[*exception](c.readUntil(proto.ServerCodeEndOfStream, answer)); ok {
			return reason
		}
	}
	return err
}

func (c *nativeConn) write(r *request, answer *reply) error {
	inline := r.batch != nil && r.batch.Target.Format != rows.Native
	if inline {
		if err := c.putQuery(r, r.statement()+"\n", inflated(r.batch.Body)); err != nil {
			return err
		}
		answer.delivered = true
	} else if err := c.putQuery(r, r.statement(), &exactReader{}); err != nil {
		return err
	}
	if r.sample != nil {
		if err := c.putBlock(SampleTable, r.sample.Body); err != nil {
			return err
		}
	}
	if err := c.endData(); err != nil || r.batch == nil || inline {
		return err
	}

	// The server has accepted the statement when it sends the table's columns as an empty block.
	if err := c.readUntil(proto.ServerCodeData, answer); err != nil {
		return err
	}
	if err := answer.header.check(r.batch.Target); err != nil && r.batch.IsFirstSend {
		return err
	}
	if err := c.putBlock("", r.batch.Body); err != nil {
		return err
	}
	answer.delivered = true
	return c.endData()
}

// putQuery writes a Query packet whose text is sql followed by data.
func (c *nativeConn) putQuery(r *request, sql string, data *exactReader) error {
	c.put(func(b *proto.Buffer) {
		proto.Query{
			ID: r.id, Settings: r.earlySettings(), Compression: proto.CompressionEnabled,
			Info: proto.ClientInfo{
				ProtocolVersion: revision, Major: 1, ClientName: clientName, InitialAddress: "0.0.0.0:0",
				Interface: proto.InterfaceTCP, Query: proto.ClientQueryInitial,
			},
		}.EncodeAware(b, revision)
		// The packet ends in two empty strings: its text, and the end of its parameters.
		b.Buf = b.Buf[:len(b.Buf)-2]
		b.PutUVarInt(uint64(int64(len(sql)) + data.missing))
		b.PutRaw([]byte(sql))
	})
	if _, err := io.Copy(c.out, data); err != nil {
		return err
	}
	return c.out.WriteByte(0)
}

// fixedFrames are the compressed frames that the protocol wants around and within a Native block.
var fixedFrames = sync.OnceValue(func() (frames struct{ blockInfo, plainColumn, emptyBlock []byte }) {
	frame := func(encode func(*proto.Buffer)) []byte {
		var content proto.Buffer
		encode(&content)
		writer := compress.NewWriter(compress.LevelZero, compress.None)
		_ = writer.Compress(content.Buf) // copying cannot fail
		return bytes.Clone(writer.Data)
	}
	info := proto.BlockInfo{BucketNum: -1}
	frames.blockInfo = frame(info.Encode)
	frames.plainColumn = frame(func(b *proto.Buffer) { b.PutBool(false) })
	frames.emptyBlock = frame(func(b *proto.Buffer) { proto.Block{Info: info}.EncodeAware(b, revision) })
	return frames
})

func (c *nativeConn) beginData(table string, firstFrame []byte) {
	c.put(func(b *proto.Buffer) {
		proto.ClientCodeData.Encode(b)
		b.PutString(table)
		b.PutRaw(firstFrame)
	})
}

// putBlock writes a Data packet from the frames of a Native block as they are.
func (c *nativeConn) putBlock(table string, body rows.Body) error {
	c.beginData(table, fixedFrames().blockInfo)
	frames, offset := framesOf(body), int64(0)
	for _, mark := range body.Marks {
		if _, err := io.CopyN(c.out, frames, mark-offset); err != nil {
			return err
		}
		_, _ = c.out.Write(fixedFrames().plainColumn)
		offset = mark
	}
	_, err := io.Copy(c.out, frames)
	return err
}

func (c *nativeConn) endData() error {
	c.beginData("", fixedFrames().emptyBlock)
	return c.out.Flush()
}

// readUntil adds the server's packets to the answer, up to and including one of the given kind.
func (c *nativeConn) readUntil(last proto.ServerCode, answer *reply) error {
	for {
		code, err := c.in.ReadByte()
		if err != nil {
			return err
		}
		switch kind := proto.ServerCode(code); kind {
		case proto.ServerCodeException:
			return c.readException()
		case proto.ServerCodeEndOfStream:
			if last != kind {
				return errors.New("the server ended the insert before it took the rows")
			}
		case proto.ServerCodeData:
			var into proto.Result = (*textRows)(&answer.rows)
			if last == kind {
				answer.header = header{}
				into = answer.header
			}
			err = c.readBlock(kind, into)
		case proto.ServerCodeLog, proto.ServerCodeTotals, proto.ServerCodeExtremes:
			err = c.readBlock(kind, new(textRows))
		case proto.ServerProfileEvents:
			err = c.readEvents(&answer.report)
		case proto.ServerCodeProgress:
			err = new(proto.Progress).DecodeAware(c.in, revision)
		case proto.ServerCodeProfile:
			err = new(proto.Profile).DecodeAware(c.in, revision)
		case proto.ServerCodeTableColumns:
			err = new(proto.TableColumns).DecodeAware(c.in, revision)
		default:
			return fmt.Errorf("the server sent a packet of the unknown kind %d", code)
		}
		if err != nil || proto.ServerCode(code) == last {
			return err
		}
	}
}

func (c *nativeConn) readBlock(kind proto.ServerCode, into proto.Result) error {
	if _, err := c.in.StrRaw(); err != nil { // the table's name
		return err
	}
	if kind.Compressible() {
		c.in.EnableCompression()
		defer c.in.DisableCompression()
	}
	return new(proto.Block).DecodeBlock(c.in, revision, into)
}

func (c *nativeConn) readEvents(report *Report) error {
	var columns proto.ProfileEvents
	if err := c.readBlock(proto.ServerProfileEvents, columns.Result()); err != nil {
		return err
	}
	events, err := columns.All()
	for _, event := range events {
		// Thread 0 has the totals of the query. Older servers list each thread's share too.
		if event.Type == proto.ProfileIncrement && event.ThreadID == 0 {
			report.count(event.Name, int(event.Value))
		}
	}
	return err
}

func (c *nativeConn) readException() error {
	var packet proto.Exception
	if err := packet.DecodeAware(c.in, revision); err != nil {
		return err
	}
	return &exception{code: packet.Code, text: packet.Message}
}
