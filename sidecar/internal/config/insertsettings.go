package config

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"outrigger/sidecar/internal/clickhouse"
)

// InsertSettings are the ClickHouse settings that go with a tenant's inserts.
type InsertSettings struct {
	tenant  map[string]string
	byTable map[string]map[string]string
}

// For returns the settings of an insert: a call's own over the table's, and those over the tenant's.
func (s InsertSettings) For(table string, own map[string]string) map[string]string {
	return overlay(s.tenant, s.byTable[table], own)
}

// overlay returns a new map in which later layers win, or nil if all are empty.
func overlay(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}

func inheritInsertSettings(top, own *section) InsertSettings {
	settings := InsertSettings{tenant: overlay(top.insertSettings, own.insertSettings)}
	for _, table := range slices.Concat(top.tables, own.tables) {
		if len(table.insertSettings) == 0 {
			continue
		}
		if settings.byTable == nil {
			settings.byTable = map[string]map[string]string{}
		}
		settings.byTable[table.name] = overlay(settings.byTable[table.name], table.insertSettings)
	}
	return settings
}

// decodeInsertSettings takes names exactly as they are written, since only the server knows them all.
func decodeInsertSettings(node *yaml.Node) (map[string]string, error) {
	pairs, err := entries(node)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, pair := range pairs {
		if isNull(pair.value) {
			continue
		}
		name := pair.key.Value
		settings[name], err = parseNode(name, pair.value, verbatim)
		if err != nil {
			return nil, err
		}
		if err := clickhouse.CheckSettings(map[string]string{name: settings[name]}); err != nil {
			return nil, errorAt(pair.key, "%s", err.Error())
		}
	}
	return settings, nil
}
