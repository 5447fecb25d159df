package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"outrigger/sidecar/internal/otlp/schema"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join("..", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v); run go generate ./sidecar/internal/otlp/schema", name, err)
		}
	}
}

// A newer OTLP version could break what the readers take for granted.
func TestTypesFitTheReaders(t *testing.T) {
	names := map[string]bool{}
	for _, m := range schema.Messages() {
		if names[m.Name] || len(m.Fields) == 0 || len(m.Fields) >= schema.MaxFields {
			t.Errorf("%s: its name is taken, or %d fields are out of range", m.Name, len(m.Fields))
		}
		names[m.Name] = true
	}
}
