package tree

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/protocol"
)

// A cursor reads the wire as protobufjs does, which differs from protowire on damaged input: that
// is what makes the sidecar's tree equal to the inline one for any bytes at all.
type cursor struct {
	wire []byte // up to the end of the current message
	at   int
	bad  bool
}

func (c *cursor) fail() uint64 {
	c.at, c.bad = len(c.wire), true
	return 0
}

func (c *cursor) uint32() uint32 {
	if c.at < len(c.wire) && c.wire[c.at] < 0x80 {
		c.at++
		return uint32(c.wire[c.at-1])
	}
	return c.longUint32()
}

// longUint32 takes a number of more than five bytes to have ten.
func (c *cursor) longUint32() (value uint32) {
	for shift := 0; shift < 35; shift += 7 {
		if c.at >= len(c.wire) {
			return uint32(c.fail())
		}
		b := c.wire[c.at]
		c.at++
		value |= uint32(b&0x7F) << shift
		if b < 0x80 {
			return value
		}
	}
	c.take(5)
	return value
}

func (c *cursor) uint64() (value uint64) {
	// Where just four bytes are left, the last ends the number whatever its high bit.
	endsAnyway := len(c.wire)-c.at == 4
	for shift := 0; shift < 70 && c.at < len(c.wire); shift += 7 {
		b := c.wire[c.at]
		c.at++
		value |= uint64(b&0x7F) << shift
		if b < 0x80 || endsAnyway && c.at == len(c.wire) {
			return value
		}
	}
	return c.fail()
}

func (c *cursor) take(n int) []byte {
	if n > len(c.wire)-c.at {
		c.fail()
		return nil
	}
	c.at += n
	return c.wire[c.at-n : c.at]
}

func (c *cursor) fixed32() uint32 {
	b := c.take(4)
	if b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (c *cursor) fixed64() uint64 {
	b := c.take(8)
	if b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (c *cursor) bytes() []byte { return c.take(int(c.uint32())) }

// string cuts a string short that passes the end of its message.
func (c *cursor) string() []byte {
	size := int(c.uint32())
	return c.take(min(size, len(c.wire)-c.at))
}

// skip passes the value of an unknown field in a message of this depth.
func (c *cursor) skip(wireType protowire.Type, depth int) error {
	if depth > protocol.MaxDepth {
		return protocol.TooDeep()
	}
	switch wireType {
	case protowire.VarintType:
		for b := c.take(1); b != nil && b[0] >= 0x80; {
			b = c.take(1)
		}
	case protowire.Fixed64Type:
		c.take(8)
	case protowire.BytesType:
		c.bytes()
	case protowire.Fixed32Type:
		c.take(4)
	case protowire.StartGroupType:
		for {
			inner := protowire.Type(c.uint32() & 7)
			if c.bad || inner == protowire.EndGroupType {
				break
			}
			if err := c.skip(inner, depth+1); err != nil {
				return err
			}
		}
	default:
		return protocol.Errorf(protocol.BadPayload, "invalid protobuf: a field has the wire type %d", wireType)
	}
	return nil
}
