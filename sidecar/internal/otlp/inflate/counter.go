package inflate

import "io"

// A counter takes a body's output and keeps only its size.
type counter struct {
	bytes, maxBytes int
}

func (c *counter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	if c.bytes > c.maxBytes {
		return 0, errTooLarge
	}
	return len(p), nil
}

// readAll counts a stream. The library's readers write straight from their windows, with no copy.
func (c *counter) readAll(stream io.Reader) error {
	_, err := io.Copy(c, stream)
	return err
}
