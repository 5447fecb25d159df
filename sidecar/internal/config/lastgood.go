package config

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/write/statefile"
)

const (
	copyName    = "settings"
	copyVersion = 1
	// withheldURL takes the place of a URL that has a password. Without it the tenant would fall back
	// to no address at all, or try its server without a login.
	withheldURL = "withheld"
)

var errWithheld = errors.New("the last good URL has a password or another secret, which is not kept through a restart; password-file or token-file would be")

// A fileCopy is the last good file, as the state directory has it. It is written anew from what was
// parsed, so it has no comments, which may hold passwords too.
type fileCopy struct {
	Path string `msgpack:"path"`
	YAML string `msgpack:"yaml"`
}

// Keep puts a copy of the last good file in the state directory, for a restart that finds a fault.
// It leaves no older copy there, even if it fails.
func (l *Live) Keep(stateDir string) error {
	path := filepath.Join(stateDir, copyName)
	if l.path == "" || l.lastGood == nil {
		return removeIfThere(path)
	}
	if err := l.writeCopy(path); err != nil {
		return errors.Join(err, removeIfThere(path))
	}
	return nil
}

func (l *Live) writeCopy(path string) error {
	text, err := yaml.Marshal(l.lastGood.publicNode())
	if err != nil {
		return err
	}
	data, err := statefile.AppendRecord(statefile.Start(copyVersion), fileCopy{Path: l.path, YAML: string(text)})
	if err != nil {
		return err
	}
	if kept, _ := os.ReadFile(path); bytes.Equal(kept, data) {
		return nil
	}
	// A write that is cut short fails its checksum, and no copy is safer than a stale one.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// readCopy returns nil unless the state directory has a sound copy of the file at this path.
func readCopy(stateDir, path string) *section {
	data, err := os.ReadFile(filepath.Join(stateDir, copyName))
	if err != nil || statefile.CheckStart(data, copyVersion) != nil {
		return nil
	}
	var kept fileCopy
	if _, err := statefile.NextRecord(data[statefile.StartBytes:], &kept); err != nil || kept.Path != path {
		return nil
	}
	file, err := parseFile(path, Content{text: kept.YAML})
	if err != nil {
		return nil
	}
	return file
}

// publicNode writes a section as YAML without passwords.
func (s *section) publicNode() *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, a := range s.settings {
		text := a.text
		if a.setting.Name == urlSetting {
			text = publicURL(text)
		}
		addEntry(node, a.setting.Name, textNode(text))
	}
	addEntry(node, tenantsKey, namedNode(s.tenants))
	addEntry(node, tablesKey, namedNode(s.tables))
	addEntry(node, builtinKey, bareNode(s.builtin))
	addEntry(node, mappingsKey, bareNode(s.mappings))
	addEntry(node, insertSettingsKey, textMapNode(s.insertSettings))
	return node
}

func publicURL(text string) string {
	if public, ok := clickhouse.URLIfPublic(text); ok {
		return public
	}
	return withheldURL
}

func namedNode(sections []*section) *yaml.Node {
	if len(sections) == 0 {
		return nil
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range sections {
		addEntry(node, s.name, s.publicNode())
	}
	return node
}

func textMapNode(texts map[string]string) *yaml.Node {
	if len(texts) == 0 {
		return nil
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		addEntry(node, key, textNode(texts[key]))
	}
	return node
}

// bareNode copies a node that has been decoded, without comments, aliases or nulls.
func bareNode(node *yaml.Node) *yaml.Node {
	node = resolve(node)
	if isNull(node) {
		return nil
	}
	if node.Kind == yaml.ScalarNode {
		return textNode(node.Value)
	}
	bare := &yaml.Node{Kind: node.Kind}
	if node.Kind == yaml.SequenceNode {
		for _, element := range node.Content {
			if copied := bareNode(element); copied != nil {
				bare.Content = append(bare.Content, copied)
			}
		}
		return bare
	}
	pairs, _ := entries(node) // decoding has checked them
	for _, pair := range pairs {
		addEntry(bare, pair.key.Value, bareNode(pair.value))
	}
	return bare
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}

// addEntry adds nothing for a nil value.
func addEntry(to *yaml.Node, key string, value *yaml.Node) {
	if value != nil {
		to.Content = append(to.Content, textNode(key), value)
	}
}
