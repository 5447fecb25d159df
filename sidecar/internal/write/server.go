package write

import (
	"context"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/write/partsize"
	"outrigger/sidecar/internal/write/send"
)

// A Server is all that is asked of a destination's ClickHouse.
type Server interface {
	send.Server
	// Destination is the URL without its password.
	Destination() string
	Version(ctx context.Context) (string, error)
	CreateDatabase(ctx context.Context) error
	Exec(ctx context.Context, sql string) error
	// Close does not block.
	Close()
}

// Connect returns a real Server, which opens its connections on first use.
func Connect(options clickhouse.Options, pool *clickhouse.Pool) (Server, error) {
	client, err := clickhouse.New(options, pool)
	if err != nil {
		return nil, err
	}
	return &server{Client: client, catalog: catalog.New(client)}, nil
}

// A server is a client, with the two kinds of question that other packages put into SQL.
type server struct {
	*clickhouse.Client
	catalog *catalog.Catalog
}

func (s *server) Describe(ctx context.Context, table string) (*schema.Schema, error) {
	return s.catalog.Describe(ctx, table)
}

func (s *server) Measure(ctx context.Context, table *schema.Schema, sample *rows.Frozen) (int, error) {
	return partsize.Measure(ctx, s.Client, table, sample)
}
