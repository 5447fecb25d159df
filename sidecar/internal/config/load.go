package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	variablePrefix = "OUTRIGGER_"
	fileSetting    = "config"
	urlSetting     = "clickhouse"
)

// Default returns the configuration that no flag, variable or file has changed.
func Default() Config {
	config, err := assemble(&section{}, nil)
	if err != nil {
		panic(err) // the defaults are constants
	}
	return config
}

// Load reads the configuration. flags holds the text of the flags that were given, by name. A flag
// beats its variable, which beats the file; empty text is the same as none.
func Load(flags map[string]string) (Config, error) {
	overrides, path := readOverrides(flags)
	file, err := parseFile(path, ReadContent(path))
	if err != nil {
		return Config{}, err
	}
	return assemble(file, overrides)
}

// readOverrides returns the flags and variables that are set, and the path of the file.
func readOverrides(flags map[string]string) (overrides []assignment, path string) {
	for _, setting := range Settings {
		given := assignment{setting, strings.TrimSpace(flags[setting.Name]), "--" + setting.Name}
		if given.text == "" {
			given = assignment{setting, strings.TrimSpace(os.Getenv(setting.Variable())), setting.Variable()}
		}
		if given.text != "" {
			overrides = append(overrides, given)
		}
		if setting.Name == fileSetting {
			path = given.text
		}
	}
	return overrides, path
}

// An assignment is a setting's text, and where the user wrote it.
type assignment struct {
	setting Setting
	text    string
	origin  string
}

func apply(assignments []assignment, config *Config, tenant *Tenant) error {
	for _, a := range assignments {
		if err := a.setting.bind(config, tenant)(a.text); err != nil {
			return fmt.Errorf("%s: bad value %s: %w", a.origin, quote(a.text), err)
		}
	}
	return nil
}

func defaults() (all []assignment) {
	for _, setting := range Settings {
		if setting.Default != "" {
			all = append(all, assignment{setting, setting.Default, "the default of " + setting.Name})
		}
	}
	return all
}

// assembleProcess returns settings without any tenant.
func assembleProcess(fromFile, overrides []assignment) (Config, error) {
	config := Config{Tenants: map[string]Tenant{}}
	if err := apply(slices.Concat(defaults(), fromFile, overrides), &config, &Tenant{}); err != nil {
		return Config{}, err
	}
	config.StateDir = cmp.Or(config.StateDir, config.Socket+".state")
	return config, nil
}

func assemble(file *section, overrides []assignment) (Config, error) {
	config, err := assembleProcess(file.settings, overrides)
	if err != nil {
		return Config{}, err
	}
	top := slices.Concat(defaults(), file.settings, overrides)
	inherited := slices.DeleteFunc(slices.Clone(top), func(a assignment) bool { return a.setting.Scope < TenantScope })

	config.Tenants[""], err = assembleTenant(&config, top, file, &section{})
	if err != nil {
		return Config{}, err
	}
	for _, own := range file.tenants {
		tenant, err := assembleTenant(&config, slices.Concat(inherited, own.settings), file, own)
		if err == nil && tenant.ClickHouse.URL == "" {
			err = errors.New("it needs its own clickhouse; a tenant never inherits an address")
		}
		if err != nil {
			return Config{}, fmt.Errorf("tenant %q: %w", own.name, err)
		}
		config.Tenants[own.name] = tenant
	}

	if config.Profiling && config.Metrics == "" {
		return Config{}, errors.New("profiling is served on the metrics address, so set metrics too")
	}
	return config, nil
}

func assembleTenant(config *Config, settings []assignment, top, own *section) (Tenant, error) {
	tenant := Tenant{MemoryShare: 1, Tables: map[string]Batching{}}
	if len(top.tenants) > 0 {
		tenant.MemoryShare = 0.5
	}
	if err := apply(settings, config, &tenant); err != nil {
		return Tenant{}, err
	}
	if tenant.ClickHouse.KeyFile != "" && tenant.ClickHouse.CertFile == "" {
		return Tenant{}, errors.New("key-file needs a cert-file")
	}
	for _, overrides := range slices.Concat(top.tables, own.tables) {
		scratch := Tenant{Batching: tenant.Batching}
		if earlier, ok := tenant.Tables[overrides.name]; ok {
			scratch.Batching = earlier
		}
		if err := apply(overrides.settings, config, &scratch); err != nil {
			return Tenant{}, err
		}
		tenant.Tables[overrides.name] = scratch.Batching
	}
	tenant.InsertSettings = inheritInsertSettings(top, own)
	var err error
	tenant.Mappings, err = decodeMappings(config.File, cmp.Or(own.builtin, top.builtin), cmp.Or(own.mappings, top.mappings))
	return tenant, err
}

// StrayVariables maps each OUTRIGGER_ variable that nothing reads to the nearest one that is read.
// They are not errors, since Kubernetes makes up such names for any Service called outrigger.
func StrayVariables() map[string]string {
	known := map[string]bool{variablePrefix + "DISABLED": true}
	for _, setting := range Settings {
		known[setting.Variable()] = true
	}
	serviceLink := regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT(_\d+_.*)?$`)
	stray := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, variablePrefix) && value != "" && !known[name] && !serviceLink.MatchString(name) {
			stray[name] = nearest(name, slices.Sorted(maps.Keys(known)))
		}
	}
	return stray
}
