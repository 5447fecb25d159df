package config

import (
	"go.yaml.in/yaml/v3"

	"outrigger/sidecar/internal/table"
)

// decodeMappings reads the value of the mappings key. A nil node gives the built-in tables.
func decodeMappings(node *yaml.Node) ([]table.Mapping, error) {
	if node != nil {
		return nil, errorAt(node, "this version has no mappings")
	}
	return nil, nil
}
