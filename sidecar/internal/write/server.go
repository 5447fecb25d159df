package write

import (
	"context"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/write/create"
	"outrigger/sidecar/internal/write/partsize"
	"outrigger/sidecar/internal/write/send"
)

// A Server is all that is asked of a destination's ClickHouse.
type Server interface {
	send.Server
	// Destination is the URL without its password.
	Destination() string
	// Settings are those that the URL gives to every insert.
	Settings() map[string]string
	// Create makes a built-in table that is missing, and Finish whatever is missing beside one.
	Create(ctx context.Context, m mapping.Mapping) error
	Finish(ctx context.Context, m mapping.Mapping, live *schema.Schema) error
	// Close does not block.
	Close()
}

// Connect returns a real Server, which opens its connections on first use.
func Connect(options clickhouse.Options, pool *clickhouse.Pool) (Server, error) {
	client, err := clickhouse.New(options, pool)
	if err != nil {
		return nil, err
	}
	return &server{Client: client, Creator: create.New(client), catalog: catalog.New(client)}, nil
}

// A server is a client, with the questions and statements that other packages put into SQL.
type server struct {
	*clickhouse.Client
	*create.Creator
	catalog *catalog.Catalog
}

func (s *server) Describe(ctx context.Context, table string) (*schema.Schema, error) {
	return s.catalog.Describe(ctx, table)
}

func (s *server) Measure(ctx context.Context, table *schema.Schema, sample *rows.Frozen) (int, error) {
	return partsize.Measure(ctx, s.Client, table, sample)
}
