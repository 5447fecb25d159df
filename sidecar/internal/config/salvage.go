package config

import (
	"slices"
	"strings"
)

// salvage returns the settings of the process that can be read in a file with a fault, so that
// hosts and probes still find the sidecar, and the sidecar its state.
func salvage(content Content) []assignment {
	var found []assignment
	for _, pair := range readableEntries(content.text) {
		key, err := choose(pair.key, "key", keysFrom(ProcessScope))
		i := slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == key && s.Scope == ProcessScope })
		if err != nil || i < 0 {
			continue
		}
		text, _ := scalar(pair.value) // empty for a list or a map
		if text != "" && Settings[i].bind(&Config{}, &Tenant{})(text) == nil {
			found = append(found, assignment{setting: Settings[i], text: text})
		}
	}
	return found
}

// readableEntries returns the top level of a file. If that is no YAML map, it takes each whole line
// that is one by itself and is not indented.
func readableEntries(text string) []entry {
	if all, err := topEntries(text); err == nil {
		return all
	}
	var found []entry
	for line := range strings.Lines(text) {
		if strings.HasSuffix(line, "\n") && strings.TrimLeft(line, " \t") == line {
			pairs, _ := topEntries(line)
			found = append(found, pairs...)
		}
	}
	return found
}

func topEntries(text string) ([]entry, error) {
	top, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	return entries(top)
}
