package fromjson

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// fieldBytes is room for a tag, and a length or a number.
const fieldBytes = 16

func (c *converter) reserve(n int) error {
	if cap(c.out)-len(c.out) >= n+fieldBytes {
		return nil
	}
	return c.grow(n)
}

func (c *converter) grow(n int) (err error) {
	c.out, err = c.account.Grow(c.out, n+fieldBytes)
	return err
}

// put writes a field whose content is known.
func (c *converter) put(f *field, content []byte) error {
	if err := c.reserve(len(content)); err != nil {
		return err
	}
	c.out = append(binary.AppendUvarint(binary.AppendUvarint(c.out, f.tag), uint64(len(content))), content...)
	return nil
}

// open starts a field of unknown length, with one byte for that, and returns where its content starts.
func (c *converter) open(f *field) (start int, err error) {
	if err := c.reserve(0); err != nil {
		return 0, err
	}
	c.out = append(binary.AppendUvarint(c.out, f.tag), 0)
	return len(c.out), nil
}

// close fills in the length of the field whose content began at start.
func (c *converter) close(start int) error {
	if size := len(c.out) - start; size < 0x80 {
		c.out[start-1] = byte(size)
		return nil
	}
	return c.closeLong(start)
}

func (c *converter) closeLong(start int) error {
	if err := c.reserve(0); err != nil {
		return err
	}
	size := len(c.out) - start
	extra := protowire.SizeVarint(uint64(size)) - 1
	c.out = c.out[:len(c.out)+extra]
	copy(c.out[start+extra:], c.out[start:start+size])
	binary.PutUvarint(c.out[start-1:], uint64(size))
	return nil
}
