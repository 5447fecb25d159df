// Command generate writes the readers' field numbers, and the Node client's OTLP descriptor and tree
// types, from the descriptors that the sidecar uses, so that they cannot differ.
package main

import (
	"encoding/json"
	"log"
	"os"
)

const nodeSource = "../../../../clients/node/src/"

func main() {
	files, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files by their path from the schema package, where go generate runs.
func generate() (map[string][]byte, error) {
	descriptor, err := json.MarshalIndent(map[string]any{"nested": definitions()}, "", " ")
	if err != nil {
		return nil, err
	}
	types, err := treeTypes()
	if err != nil {
		return nil, err
	}
	numbers, err := fieldNumbers()
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		nodeSource + "inline/otlp.json": append(descriptor, '\n'),
		nodeSource + "otlp.ts":          types,
		"fieldnum/current.go":           numbers,
	}, nil
}
