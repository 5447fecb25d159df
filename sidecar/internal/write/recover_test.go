package write

import (
	"testing"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/write/ledger"
)

func TestAFrozenBatchGetsOnlyATokenOfItsOwnServer(t *testing.T) {
	const old = "https://old:443/otel"
	f := func(frozen ledger.Destination, now clickhouse.Options, wantToken string) {
		t.Helper()
		frozen.URL = old
		settings, _ := settingsFor(frozen, map[string]config.Tenant{"": {ClickHouse: now}})
		if want := (clickhouse.Options{URL: old, TokenFile: wantToken}); settings.ClickHouse != want {
			t.Errorf("got %+v, want %+v", settings.ClickHouse, want)
		}
	}
	f(ledger.Destination{TokenFile: "gone"}, clickhouse.Options{URL: old, TokenFile: "new"}, "new")
	f(ledger.Destination{TokenFile: "old"}, clickhouse.Options{URL: "https://new", TokenFile: "new"}, "old")
	f(ledger.Destination{TokenFile: "same"}, clickhouse.Options{URL: "https://new", TokenFile: "same"}, "")
	f(ledger.Destination{TokenFile: "same"}, clickhouse.Options{URL: "https://new", PasswordFile: "same"}, "")
	f(ledger.Destination{PasswordFile: "same"}, clickhouse.Options{URL: "https://new", TokenFile: "same"}, "")
	f(ledger.Destination{}, clickhouse.Options{URL: "https://new?access_token=x"}, "")
}

func TestAFrozenBatchGetsOnlyAPasswordOfItsOwnServer(t *testing.T) {
	const old = "clickhouse://writer@old:9000/otel"
	type login = clickhouse.Options
	for name, c := range map[string]struct {
		frozenFile string
		now        map[string]login
		want       login
	}{
		"moved into a file":     {"", map[string]login{"": {URL: old, PasswordFile: "new"}}, login{URL: old, PasswordFile: "new"}},
		"moved into the URL":    {"gone", map[string]login{"": {URL: "tcp://writer:pw@old/otel"}}, login{URL: "clickhouse://writer:pw@old:9000/otel"}},
		"under another tenant":  {"", map[string]login{"eu": {URL: "tcp://writer:pw@old/eu"}}, login{URL: "clickhouse://writer:pw@old:9000/otel"}},
		"a new server's URL":    {"", map[string]login{"": {URL: "tcp://writer:pw@new/otel"}}, login{URL: old}},
		"another user's URL":    {"", map[string]login{"": {URL: "tcp://admin:pw@old/otel"}}, login{URL: old}},
		"its own file is left":  {"old", map[string]login{"": {URL: "tcp://writer@new/otel", PasswordFile: "new"}}, login{URL: old, PasswordFile: "old"}},
		"its file is rewritten": {"same", map[string]login{"eu": {URL: "tcp://writer@new/otel", PasswordFile: "same"}}, login{URL: old}},
	} {
		t.Run(name, func(t *testing.T) {
			tenants := map[string]config.Tenant{}
			for name, options := range c.now {
				tenants[name] = config.Tenant{ClickHouse: options}
			}
			settings, _ := settingsFor(ledger.Destination{URL: old, PasswordFile: c.frozenFile}, tenants)
			got := settings.ClickHouse
			if got.URL != c.want.URL || got.PasswordFile != c.want.PasswordFile {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}
