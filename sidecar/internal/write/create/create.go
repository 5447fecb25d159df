// Package create makes the built-in tables on a destination's servers, and finishes those that are half made.
package create

import (
	"context"
	"errors"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
)

// A Creator runs only statements that are safe to repeat, so any number of sidecars may work side by side.
type Creator struct {
	client *clickhouse.Client
}

// New returns a Creator that works through the client.
func New(client *clickhouse.Client) *Creator { return &Creator{client: client} }

// Create makes a built-in table that no address has, and those that go with it.
func (c *Creator) Create(ctx context.Context, m mapping.Mapping) error {
	j, err := c.plan(ctx, m)
	if err != nil {
		return err
	}
	if j.wouldScatter() {
		return clickhouse.SetupError("the URL has %d addresses, and plain tables would each get only some of the rows; "+
			"set builtin.engine to ReplicatedMergeTree and builtin.cluster to the cluster's name, or create the tables yourself", len(j.places))
	}
	return j.run(ctx)
}

// ErrWouldScatter is Foresee's word for the refusal to create a plain table at each of several addresses.
var ErrWouldScatter = errors.New("each address would get only some of the rows")

// Foresee returns what would stop Create before its first statement, and changes nothing.
func (c *Creator) Foresee(ctx context.Context, m mapping.Mapping) error {
	j, err := c.plan(ctx, m)
	if err == nil && j.wouldScatter() {
		return ErrWouldScatter
	}
	return err
}

// Finish makes what is missing beside a built-in table that exists: its view, the view's target, or
// any of them at another address. A table with other columns or another engine is an operator's, and is left alone.
func (c *Creator) Finish(ctx context.Context, m mapping.Mapping, live *schema.Schema) error {
	sameColumn := func(a, b schema.Column) bool { return a.Name == b.Name && a.Type == b.Type }
	hasOneObject := len(c.client.Addresses()) == 1 && len(m.DDL("")) == 1
	if hasOneObject || !slices.EqualFunc(live.Columns, m.Schema().Columns, sameColumn) {
		return nil
	}
	j, err := c.plan(ctx, m)
	if err != nil {
		return err
	}
	lacksTable := func(p *place) bool { return !p.has(j.objects[0]) }
	if j.wouldScatter() {
		j.places = slices.DeleteFunc(j.places, lacksTable)
	}
	if slices.ContainsFunc(j.places, j.hasOtherEngine) {
		return nil
	}
	return j.run(ctx)
}

// A job is the work on one built-in table.
type job struct {
	places []*place
	// objects begin with the table itself.
	objects []builtin.Object
	engine  builtin.Engine
	cluster string
	// shared means that the database takes each statement to its other servers. It refuses ON CLUSTER.
	shared bool
}

func (c *Creator) plan(ctx context.Context, m mapping.Mapping) (*job, error) {
	creation, name := builtin.CreationOf(m), sqltext.ParseTableName(m.Table)
	places, err := c.survey(ctx, creation.Objects(name, builtin.Server{}))
	if err != nil {
		return nil, err
	}
	j := &job{places: places, engine: creation.Engine, cluster: creation.Cluster}
	if at := slices.IndexFunc(places, (*place).sharesDefinitions); at >= 0 {
		j.shared = true
		j.cluster = ""
		places[0], places[at] = places[at], places[0]
	}
	if j.cluster != "" {
		// The cluster's other servers do not know this connection's database.
		name = name.In(places[0].database)
	}
	j.objects = creation.Objects(name, places[0].server)
	return j, nil
}

// wouldScatter reports whether each address would get a table of its own, which nobody has asked for.
func (j *job) wouldScatter() bool {
	return len(j.places) > 1 && !j.engine.IsChosen() && !j.places[0].server.ReplicatesAll
}

func (j *job) hasOtherEngine(p *place) bool {
	existing, found := p.tables[j.objects[0].Name.Table]
	return found && existing.engine != j.engine.Name() && !p.server.ReplicatesAll
}

func (j *job) run(ctx context.Context) error {
	for _, object := range j.objects {
		lacking := j.placesToCreate(object)
		if len(lacking) == 0 {
			continue
		}
		object, err := j.asReplica(ctx, object)
		if err != nil {
			return err
		}
		for _, p := range lacking {
			if err := j.createAt(ctx, p, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// placesToCreate returns the addresses at which an object's statement must run.
func (j *job) placesToCreate(object builtin.Object) []*place {
	lacking := slices.DeleteFunc(slices.Clone(j.places), func(p *place) bool { return p.has(object) })
	switch {
	case j.shared && len(lacking) < len(j.places):
		return nil // the others catch up by themselves
	case j.shared || j.cluster != "":
		return lacking[:min(1, len(lacking))]
	}
	return lacking
}

// asReplica returns a replicated table as another server has it, if one does. A table's path in Keeper has
// its UUID by default, so our own statement would begin a second table, which never gets the rows of the first.
func (j *job) asReplica(ctx context.Context, object builtin.Object) (builtin.Object, error) {
	if object.IsView || !j.engine.IsReplicated() {
		return object, nil
	}
	for _, p := range j.places {
		if p.has(object) {
			return replicaOf(object, p.tables[object.Name.Table]), nil
		}
	}
	if j.cluster == "" {
		return object, nil
	}
	existing, found, err := j.places[0].findOnCluster(ctx, j.cluster, object.Name.Table)
	if found {
		return replicaOf(object, existing), nil
	}
	return object, err
}

// noUUID is what a table in an Ordinary database has.
const noUUID = "00000000-0000-0000-0000-000000000000"

func replicaOf(object builtin.Object, existing table) builtin.Object {
	_, fromColumns, _ := sqltext.Cut(existing.statement, "(")
	object.Definition = "(" + fromColumns
	if existing.uuid != noUUID {
		object.UUID = existing.uuid
	}
	return object
}

func (j *job) createAt(ctx context.Context, p *place, object builtin.Object) error {
	if err := j.createDatabase(ctx, p); err != nil {
		return err
	}
	return p.client.Exec(ctx, clickhouse.Statement{SQL: object.Create(j.cluster), Spreads: j.shared || j.cluster != ""})
}

// createDatabase makes the URL's database, and no other.
func (j *job) createDatabase(ctx context.Context, p *place) error {
	name := p.client.Database()
	exists := p.databaseEngine != ""
	// On a cluster, another server may lack a database that this one has.
	if p.triedDatabase || name == "" || name == "default" || (exists && name == p.database && j.cluster == "") {
		return nil
	}
	p.triedDatabase = true
	err := p.client.Exec(ctx, clickhouse.Statement{SQL: builtin.CreateDatabase(name, j.cluster), NoDatabase: true, Spreads: j.cluster != ""})
	if exists && clickhouse.IsDenied(err) {
		return nil
	}
	return err
}
