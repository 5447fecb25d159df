// Package sink talks to ClickHouse, over its native protocol or HTTP.
package sink

import (
	"context"
	"errors"
	"time"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/frozen"
	"outrigger/sidecar/internal/table"
)

// A Class says what to do about an Error.
type Class int

// The classes.
const (
	Transient Class = iota
	TooLarge
	BadRow
	Setup
	ViewFailed
)

func (c Class) String() string { return "" }

// An Error is a failure of the server or of the way to it.
type Error struct {
	Class, Cause Class
	Code, Row    int
	MaybeWritten bool
	ShardFault   bool
	Message      string
}

func (e *Error) Error() string { return e.Message }

// Report is the server's account of an insert.
type Report struct {
	Known                                bool
	Bytes, Rows, CompactParts, WideParts int
	Deduplicated                         bool
}

// Witness is a server's account of its run.
type Witness struct {
	Uptime       time.Duration
	PartsWritten int64
	Complete     bool
}

// A Client reaches one destination.
type Client struct{}

var errPending = errors.ErrUnsupported

func New(config.ClickHouse) (*Client, error)                              { return &Client{}, nil }
func CheckURL(string) error                                               { return nil }
func CheckSettings(map[string]string) error                               { return nil }
func IsMissingTable(error) bool                                           { return false }
func IsMissingDatabase(error) bool                                        { return false }
func (c *Client) Close()                                                  {}
func (c *Client) Addresses() []string                                     { return nil }
func (c *Client) Destination() string                                     { return "" }
func (c *Client) Database() string                                        { return "" }
func (c *Client) Exec(context.Context, string) error                      { return errPending }
func (c *Client) CreateDatabase(context.Context) error                    { return errPending }
func (c *Client) Version(context.Context) (string, error)                 { return "", errPending }
func (c *Client) Describe(context.Context, string) (*table.Schema, error) { return nil, errPending }
func (c *Client) Insert(context.Context, string, *frozen.Batch) (Report, error) {
	return Report{}, errPending
}
func (c *Client) Witness(ctx context.Context, address, cluster string) (Witness, error) {
	return Witness{}, errPending
}
func (c *Client) Measure(context.Context, *table.Schema, *frozen.Batch) (int, error) {
	return 0, errPending
}
