package config

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"outrigger/protocol"
)

const (
	tenantsKey        = "tenants"
	tablesKey         = "tables"
	builtinKey        = "builtin"
	mappingsKey       = "mappings"
	insertSettingsKey = "settings"
)

// A section is the top of the file, one tenant or one table.
type section struct {
	name     string
	settings []assignment
	tenants  []*section
	tables   []*section
	// builtin and mappings are nil when the section has none of its own.
	builtin, mappings *yaml.Node
	// insertSettings are ClickHouse's.
	insertSettings map[string]string
	// blank is set for a file with nothing but space and comments.
	blank bool
}

func (s *section) setsAnything() bool {
	return len(s.settings)+len(s.tenants)+len(s.tables)+len(s.insertSettings) > 0 || s.builtin != nil || s.mappings != nil
}

// Content is what reading the file gave at one moment. It can be compared with ==.
type Content struct {
	text string
	// failure is why the file could not be read, or empty.
	failure string
}

// ReadContent reads the YAML file. An empty path is an empty file.
func ReadContent(path string) Content {
	if path == "" {
		return Content{}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return Content{failure: errors.Unwrap(err).Error()} // parseFile names the file
	}
	return Content{text: string(text)}
}

func parseFile(path string, content Content) (*section, error) {
	if content.failure != "" {
		return nil, fmt.Errorf("%s: %s", path, content.failure)
	}
	node, err := parseDocument(content.text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	top, err := readSection(path, node, ProcessScope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	top.blank = node == nil
	return top, nil
}

// keysFrom lists the keys of a section that takes settings of the given scope and narrower ones.
func keysFrom(scope Scope) []string {
	var keys []string
	for _, setting := range Settings {
		if setting.Scope >= scope && setting.Name != fileSetting {
			keys = append(keys, setting.Name)
		}
	}
	keys = append(keys, insertSettingsKey)
	if scope < TableScope {
		keys = append(keys, tablesKey, builtinKey, mappingsKey)
	}
	if scope == ProcessScope {
		keys = append(keys, tenantsKey)
	}
	return keys
}

func readSection(path string, node *yaml.Node, scope Scope) (*section, error) {
	pairs, err := entries(node)
	if err != nil {
		return nil, err
	}
	result := &section{}
	valid := keysFrom(scope)
	lines := map[string]int{}
	for _, pair := range pairs {
		key, err := choose(pair.key, "key", valid)
		if err != nil {
			if misplaced, unknown := choose(pair.key, "key", keysFrom(ProcessScope)); unknown == nil {
				err = errorAt(pair.key, "%s cannot be set here; move it to the top level", misplaced)
			}
			return nil, err
		}
		if first, repeated := lines[key]; repeated {
			return nil, errorAt(pair.key, "%s is already set on line %d", key, first)
		}
		lines[key] = pair.key.Line
		if err := result.read(path, key, pair); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (s *section) read(path, key string, pair entry) (err error) {
	switch {
	case isNull(pair.value):
	case key == tenantsKey:
		s.tenants, err = readNamed(path, pair.value, DestinationScope)
	case key == tablesKey:
		s.tables, err = readNamed(path, pair.value, TableScope)
	case key == builtinKey:
		s.builtin = pair.value
	case key == mappingsKey:
		s.mappings = pair.value
	case key == insertSettingsKey:
		s.insertSettings, err = decodeInsertSettings(pair.value)
	default:
		text, err := scalar(pair.value)
		if err != nil {
			return fmt.Errorf("%w for %s", err, key)
		}
		if text != "" {
			setting := Settings[slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == key })]
			s.settings = append(s.settings, assignment{setting, text, fmt.Sprintf("%s: line %d: %s", path, pair.key.Line, key)})
		}
	}
	return err
}

// readNamed reads a map of tenants or tables. Their names are taken exactly as they are written.
func readNamed(path string, node *yaml.Node, scope Scope) ([]*section, error) {
	pairs, err := entries(node)
	if err != nil {
		return nil, err
	}
	sections := make([]*section, len(pairs))
	for i, pair := range pairs {
		name := pair.key.Value
		switch {
		case name == "":
			return nil, errorAt(pair.key, "a name cannot be empty")
		case name == protocol.DefaultTenant && scope != TableScope:
			return nil, errorAt(pair.key, "the default tenant is set at the top level; give this one another name")
		}
		sections[i], err = readSection(path, pair.value, scope)
		if err != nil {
			return nil, err
		}
		sections[i].name = name
	}
	return sections, nil
}
