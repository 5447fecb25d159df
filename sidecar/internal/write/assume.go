package write

import (
	"context"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
)

// An Assumed plan checks the payloads of a signal whose tables have never been described.
type Assumed struct {
	Plan *mapping.Plan
	// StandIn means that the tenant has tables of its own, for which the built-in ones stand in. Only
	// a payload's form can be judged by those, and not its values.
	StandIn bool
}

// Assumed returns the plan for a signal's tables as they would be created.
func (t *Target) Assumed() (*Assumed, error) { return t.assumed() }

func (t *Target) assume() (*Assumed, error) {
	var assumed Assumed
	signal := t.options.Signal
	// Without a server, a Resolver asks nothing, and fails only for a table of the user's own.
	tables, err := Resolver{Tenant: t.destination.tenant}.Tables(context.Background(), signal)
	if err != nil {
		assumed.StandIn = true
		tables, err = Resolver{Tenant: config.Tenant{Mappings: builtin.Mappings(builtin.Options{})}}.Tables(context.Background(), signal)
	}
	if err != nil {
		return nil, err
	}
	assumed.Plan, err = mapping.Compile(signal, tables)
	return &assumed, err
}
