package config

import (
	"cmp"

	"go.yaml.in/yaml/v3"

	"outrigger/sidecar/internal/table"
)

// decodeMappings reads the value of the mappings key. A nil node gives the built-in tables.
func decodeMappings(file string, builtin, mappings *yaml.Node) ([]table.Mapping, error) {
	if node := cmp.Or(builtin, mappings); node != nil {
		return nil, errorAt(node, "this version has no mappings")
	}
	return table.Builtin(table.BuiltinOptions{}), nil
}
