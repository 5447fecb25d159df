package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
)

// Live is the settings of a running sidecar, which outlast a fault in the file or in a URL. It is
// not safe for concurrent use.
type Live struct {
	path      string
	overrides []assignment
	content   Content
	// lastGood is the last file without a fault, or nil. It may be the copy of an earlier run.
	lastGood *section
	// fallback is the process's settings while there is no good file. It has no tenants.
	fallback Config
}

// Start reads the settings as Load does, but fails only for a bad flag or variable. What is wrong
// with the file or a URL is the Config's Fault.
func Start(flags map[string]string) (*Live, Config, error) {
	l := &Live{}
	l.overrides, l.path = readOverrides(flags)
	if l.path == "" {
		if _, err := assemble(&section{}, l.overrides); err != nil {
			return nil, Config{}, err
		}
	}
	content := ReadContent(l.path)
	var err error
	l.fallback, err = assembleProcess(salvage(content), l.overrides)
	if err != nil {
		return nil, Config{}, err
	}
	restored := readCopy(l.fallback.StateDir, l.path)
	l.lastGood = restored
	config := l.Update(content)
	if l.lastGood == restored {
		// The copy may name a directory that was to be used after a restart, but the state is beside it.
		config.StateDir = l.fallback.StateDir
	}
	return l, config, nil
}

// Update returns the settings for this content of the file or, if it has a fault, the last good ones.
func (l *Live) Update(content Content) Config {
	l.content = content
	file, fault := l.check(content)
	if fault == nil {
		l.lastGood = file
	}
	config := l.fallback
	if l.lastGood != nil {
		// A copy may not suit this run's flags, and then counts as none.
		if assembled, err := assemble(l.lastGood, l.overrides); err == nil {
			config = assembled
		}
	}
	config.Fault = fault
	for _, name := range slices.Sorted(maps.Keys(config.Tenants)) {
		if err := checkURL(name, config.Tenants[name]); err != nil {
			delete(config.Tenants, name)
			config.Fault = addFault(config.Fault, err)
		}
	}
	return config
}

// Content is that of the last Update.
func (l *Live) Content() Content { return l.content }

// check parses the file, and returns what keeps it from being used.
func (l *Live) check(content Content) (*section, error) {
	file, err := parseFile(l.path, content)
	if err != nil {
		return nil, err
	}
	if file.blank && l.lastGood != nil && l.lastGood.setsAnything() {
		return nil, fmt.Errorf("%s is empty; to remove all of its settings, write {} in it", l.path)
	}
	config, err := assemble(file, l.overrides)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(l.overrides, func(a assignment) bool { return a.setting.Name == urlSetting }) {
		delete(config.Tenants, "") // its URL is no fault of the file
	}
	for _, name := range slices.Sorted(maps.Keys(config.Tenants)) {
		if err := checkURL(name, config.Tenants[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", l.path, err)
		}
	}
	return file, nil
}

func checkURL(name string, tenant Tenant) error {
	var err error
	switch url := tenant.ClickHouse.URL; url {
	case "":
	case withheldURL:
		err = errWithheld
	default:
		err = clickhouse.CheckURL(url)
	}
	switch {
	case err == nil:
		return nil
	case name == "":
		return fmt.Errorf("clickhouse: %w", err)
	default:
		return fmt.Errorf("tenant %q: clickhouse: %w", name, err)
	}
}

// addFault joins faults on one line. Of many tenants with a withheld URL, it names the first.
func addFault(faults, fault error) error {
	switch {
	case faults == nil:
		return fault
	case errors.Is(faults, errWithheld):
		return faults
	default:
		return fmt.Errorf("%w; and %w", faults, fault)
	}
}
