package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseDocument returns the top of a YAML file, or nil if the file holds nothing.
func parseDocument(content string) (*yaml.Node, error) {
	var top *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, syntaxError(err, content)
		case isNull(document.Content[0]):
		case top != nil:
			return nil, errorAt(&document, "a second document begins here; keep all settings in one")
		default:
			top = document.Content[0]
		}
	}
}

// bracketsInList finds a source such as span.attributes["key"], unquoted, within YAML's [ ] or { }.
var bracketsInList = regexp.MustCompile(`^[^#]*: +[\[{][^'#]*\w\[`)

// syntaxError adds the likely cause where that is hard to see, as in text copied from a web page.
func syntaxError(err error, content string) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	for i, line := range strings.Split(content, "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%s; line %d is indented with a tab, and YAML needs spaces", message, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%s; line %d has a no-break space, and YAML needs plain ones", message, i+1)
		case bracketsInList.MatchString(line):
			return fmt.Errorf(`%s; on line %d, a source with ["key"] needs single quotes around it, or a line of its own`, message, i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%s; line %d is a Markdown fence", message, i+1)
		}
	}
	return errors.New(message)
}

// errorAt returns an error that names the node's line.
func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

func resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

// scalar returns the text of a single value, which is empty for a null.
func scalar(node *yaml.Node) (string, error) {
	node = resolve(node)
	switch {
	case isNull(node):
		return "", nil
	case node.Kind != yaml.ScalarNode:
		return "", errorAt(node, "expected a single value")
	}
	return strings.TrimSpace(node.Value), nil
}

// An entry is one key of a YAML map, with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a map, following aliases and merge keys. A null is an empty map.
func entries(node *yaml.Node) ([]entry, error) { return mergedEntries(node, nil) }

func mergedEntries(node *yaml.Node, within []*yaml.Node) ([]entry, error) {
	node = resolve(node)
	switch {
	case isNull(node):
		return nil, nil
	case node.Kind != yaml.MappingNode:
		return nil, errorAt(node, `expected lines of the form "key: value"`)
	case slices.Contains(within, node):
		return nil, errorAt(node, "this map is merged into itself")
	}
	var found []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch first, repeated := lines[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			return nil, errorAt(key, "%s is already set on line %d", quote(key.Value), first)
		default:
			lines[key.Value] = key.Line
			found = append(found, entry{key, value})
		}
	}
	for _, source := range merged {
		inherited, err := mergedEntries(source, append(within, node))
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, overridden := lines[e.key.Value]; !overridden {
				lines[e.key.Value] = e.key.Line
				found = append(found, e)
			}
		}
	}
	return found, nil
}

// choose returns the valid word that the node spells, in any case and with any separators.
func choose(node *yaml.Node, what string, valid []string) (string, error) {
	closest := nearest(node.Value, valid)
	if fold(closest) != fold(node.Value) {
		return "", errorAt(node, "unknown %s %s; the nearest is %q", what, quote(node.Value), closest)
	}
	return closest, nil
}
