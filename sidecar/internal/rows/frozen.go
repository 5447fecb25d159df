package rows

import "io"

// A Format is ClickHouse's name for the format of a body.
type Format string

// The formats in which rows are sent.
const (
	Native             Format = "Native"
	JSONEachRow        Format = "JSONEachRow"
	JSONCompactEachRow Format = "JSONCompactEachRow"
)

// A Target is all of an INSERT but its rows and token.
type Target struct {
	// Table is a name, or database.name, unquoted.
	Table  string `msgpack:"table"`
	Format Format `msgpack:"format"`
	// Columns are the columns of the body, in order. JSONEachRow may have none, and then fills any.
	Columns []string `msgpack:"columns,omitempty"`
	// Types are those of a Native body's columns. They are not kept across a restart.
	Types []string `msgpack:"-"`
	// Settings are the caller's own, over those of the config file.
	Settings map[string]string `msgpack:"settings,omitempty"`
}

// A Frozen batch is one insert. Its body never changes, because ClickHouse recognises a retry by the token
// alone: rows added after a first attempt would be dropped as duplicates.
type Frozen struct {
	Target Target `msgpack:"target"`
	Token  string `msgpack:"token"`
	Rows   int    `msgpack:"rows"`
	Body   Body   `msgpack:"body"`
	// IgnoreViewErrors is for the last attempt at a batch that a materialized view refuses, which
	// makes sure that the table itself holds the rows.
	IgnoreViewErrors bool `msgpack:"-"`
	// IsFirstSend means that no send is open, so that the rows could still be made anew.
	IsFirstSend bool `msgpack:"-"`
	// CommitEachPart lets the server commit each partition's part before it builds the next, which saves it
	// memory. A refused row can then leave others behind, so it is for a table whose schema allows it.
	CommitEachPart bool `msgpack:"-"`
}

// A Body is a run of ClickHouse's compressed frames. Inflated, they are the body as HTTP takes it:
// one Native block, or JSON lines.
type Body struct {
	Data io.ReaderAt `msgpack:"-"`
	// Bytes is the length of Data, and RawBytes its length once inflated.
	Bytes    int64 `msgpack:"bytes"`
	RawBytes int64 `msgpack:"rawBytes"`
	// Marks are the offsets in Data, each between two frames, where the values of a Native column
	// begin. The TCP protocol wants a further byte at each.
	Marks []int64 `msgpack:"marks,omitempty"`
}

// Open returns a fresh reader of the frames.
func (b Body) Open() *io.SectionReader { return io.NewSectionReader(b.Data, 0, b.Bytes) }
