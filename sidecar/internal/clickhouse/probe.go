package clickhouse

import (
	"context"
	"maps"

	"outrigger/sidecar/internal/rows"
)

// Settings returns those that the URL gives to every insert. A batch's own replace them.
func (c *Client) Settings() map[string]string { return maps.Clone(c.dialer.endpoint.settings) }

// VersionAt returns the version of the server at an address, which is remembered for up to a minute.
func (c *Client) VersionAt(ctx context.Context, address string) (string, error) {
	endTurn, err := c.pool.awaitTurn(ctx, address)
	if err != nil {
		return "", err
	}
	defer endTurn()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	user, err := c.profileAt(ctx, address, nil)
	return user.version, err
}

// ProbeSettings proves that the server at an address gets and accepts all that an insert with these
// settings would carry: its token, the pins, and the URL's settings. It writes nothing.
func (c *Client) ProbeSettings(ctx context.Context, address string, settings map[string]string) error {
	const token = "outrigger-probe"
	probe := &request{
		sql:        "SELECT toString(getSetting('insert_deduplication_token'))",
		settings:   insertSettings(c.withURLSettings(&rows.Frozen{Token: token, Target: rows.Target{Settings: settings}})),
		asInsert:   true,
		noDatabase: true,
	}
	got, err := oneValue(c.queryAt(ctx, address, probe))
	if err == nil && got != token {
		return SetupError("ClickHouse at %s does not get a statement's settings; a proxy must pass SQL on as it is", address)
	}
	return err
}

func (c *Client) withURLSettings(batch *rows.Frozen) *rows.Frozen {
	if len(c.dialer.endpoint.settings) == 0 {
		return batch
	}
	joined := *batch
	joined.Target.Settings = c.Settings()
	maps.Copy(joined.Target.Settings, batch.Target.Settings)
	return &joined
}
