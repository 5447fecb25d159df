package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/derive"
	"outrigger/sidecar/internal/rows/expr"
	"outrigger/sidecar/internal/rows/value"
)

// A writer adds one value to a column of the worker's draft.
type writer func(*worker)

// A tablePlan is a mapping compiled against a schema.
type tablePlan struct {
	layout  *block.Layout
	writers [reader.Item + 1][]writer
	lists   []listPlan
	// loads are the shared levels that are read for every row.
	loads     []reader.Level
	partition []partitionPart
	expiry    *expiry
	// enumIDs is the length of a draft's enumIDs.
	enumIDs int
}

// A listPlan is the Array columns that have a value for each element of a list.
type listPlan struct {
	list    *reader.List
	offsets int
	writers []writer
}

// A compiler makes one tablePlan.
type compiler struct {
	table   *tablePlan
	plan    *Plan
	mapping Mapping
	schema  *schema.Schema
	derived derive.Table
	// filled are the columns that have a source, by name.
	filled map[string]*binding
	// selections are shared by the columns that choose the same attributes, which are then sorted once.
	selections map[string]*reader.Selection
}

// A binding is a column and its source.
type binding struct {
	compiler *compiler
	name     string
	typ      *column.Type
	source   *expr.Source
	// origin is the source as the user wrote it.
	origin string
	root   *block.Node
	// object is set when the column is made from a set of attributes.
	object *object
}

func compileTable(p *Plan, t Table) (*tablePlan, error) {
	if t.Schema == nil {
		return nil, errors.New("its columns are known only to ClickHouse, and no server is configured")
	}
	c := &compiler{
		table: &tablePlan{layout: block.NewLayout(t.Mapping.Table)},
		plan:  p, mapping: t.Mapping, schema: t.Schema, filled: map[string]*binding{}, selections: map[string]*reader.Selection{},
	}
	c.derived = derive.Table{Schema: t.Schema, Layout: c.table.layout, Sent: c.nodeOf, CountLookup: c.countLookup}
	// Compilation fails as mapping does, by scratch.Abort.
	err := scratch.Try(func() {
		for _, pair := range t.Mapping.Columns {
			if live := c.findFor(pair); live != nil {
				c.addColumn(live, pair.Source)
			}
		}
		c.derived.CountComputed()
		c.compilePartition()
		c.table.expiry = c.compileExpiry(t.Schema.TTL)
	})
	return c.table, err
}

func (c *compiler) nodeOf(name string) *block.Node {
	if b := c.filled[name]; b != nil {
		return b.root
	}
	return nil
}

func misfit(format string, args ...any) { scratch.Abort(fmt.Errorf(format, args...)) }

// findFor returns the column of a pair, or nil if the table is from before it was added.
func (c *compiler) findFor(pair Pair) *schema.Column {
	live := cmp.Or(c.schema.Column(pair.Column), c.schema.Column(pair.Formerly))
	computed := live != nil && (live.DefaultKind == "MATERIALIZED" || live.DefaultKind == "ALIAS")
	switch {
	case computed && pair.Addition != "":
		return nil
	case computed:
		misfit("column %s is %s, so it cannot be written", live.Name, live.DefaultKind)
	case c.mapping.Misses(pair, c.schema):
		misfit("column %s is missing", pair.Column)
	}
	return live
}

func (c *compiler) addColumn(live *schema.Column, origin string) {
	source, err := expr.ParseSource(c.mapping.Signal, origin)
	if err != nil {
		misfit("column %s: %w", live.Name, err)
	}
	b := &binding{compiler: c, name: live.Name, typ: column.Parse(live.Type), source: source, origin: origin}
	c.filled[b.name] = b
	level := source.Level()
	if level >= reader.Item {
		c.load(source)
	}
	if source.List == nil {
		b.root = c.table.layout.Add(b.name, b.typ, int(level), 0, true).Root
		c.table.writers[level] = append(c.table.writers[level], b.writer(b.root))
		return
	}
	if b.typ.Class != column.Array {
		b.unfit("a value for each of the " + source.List.Name)
	}
	i := slices.IndexFunc(c.table.lists, func(l listPlan) bool { return l.list == source.List })
	if i < 0 {
		i, c.table.lists = len(c.table.lists), append(c.table.lists, listPlan{list: source.List, offsets: c.table.layout.NewOffsets()})
	}
	b.root = c.table.layout.Add(b.name, b.typ, block.RowLevel, c.table.lists[i].offsets, true).Root
	c.table.lists[i].writers = append(c.table.lists[i].writers, b.writer(b.root.Elements[0]))
}

// load notes that a source is read for every row.
func (c *compiler) load(source *expr.Source) {
	for _, level := range []reader.Level{reader.Resource, reader.Scope} {
		if source.Levels>>level&1 != 0 && !slices.Contains(c.table.loads, level) {
			c.table.loads = append(c.table.loads, level)
		}
	}
}

func (c *compiler) selection(parts ...reader.Part) *reader.Selection {
	key := fmt.Sprintf("%#v", parts)
	if c.selections[key] == nil {
		c.selections[key] = reader.NewSelection(parts, c.mapping.Drop)
	}
	return c.selections[key]
}

// zone returns the named time zone, or else the server's.
func (c *compiler) zone(name string) *time.Location {
	zone, err := value.Zone(c.schema, name)
	if err != nil {
		misfit("%w", err)
	}
	return zone
}

// unfit refuses a column that can never hold its source.
func (b *binding) unfit(what any) {
	misfit("column %s has the type %s, which cannot hold %s: that is %v", b.name, b.typ.Text, b.origin, what)
}

// reject refuses a payload for one of its values, which stays out of the message.
func (b *binding) reject(format string, args ...any) {
	scratch.Abort(protocol.Errorf(protocol.Rejected, "%s does not fit column %s (%s) of table %s: %s",
		b.origin, b.name, b.typ.Text, b.compiler.mapping.Table, fmt.Sprintf(format, args...)))
}

// check rejects a value that has broken one of the rules for values.
func (b *binding) check(err error) {
	if err != nil {
		b.reject("%v", err)
	}
}

func (b *binding) rejectKind(v reader.Value) { b.reject("it is %s", v.Kind) }

// need refuses a column unless it can take values of a kind.
func (b *binding) need(kind reader.Kind, taken ...reader.Kind) {
	if kind == reader.Any && b.source.Op == expr.FirstOp && b.source.Kind == reader.Any && b.typ.Plain().Elements == nil {
		for _, arg := range b.source.Args {
			if arg.Kind != reader.Any {
				b.need(arg.Kind, taken...)
			}
		}
	}
	if kind != reader.Any && !slices.Contains(taken, kind) {
		b.unfit(kind)
	}
}
