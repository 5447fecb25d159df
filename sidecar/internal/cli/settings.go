package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"outrigger/sidecar/internal/config"
)

// settingFlags holds the text of the settings that were given as flags, by name.
type settingFlags map[string]string

// addSettings gives a command a flag for each named setting, or for all if none is named.
func addSettings(command *cobra.Command, names ...string) settingFlags {
	given := settingFlags{}
	for _, setting := range config.Settings {
		if len(names) > 0 && !slices.Contains(names, setting.Name) {
			continue
		}
		flag := command.Flags().VarPF(settingFlag{setting, given}, setting.Name, "", setting.Usage)
		switch setting.Kind {
		case "":
			flag.NoOptDefVal = "true"
		case "PATH", "FILE":
		case "DIR":
			_ = command.MarkFlagDirname(setting.Name)
		case "LEVEL":
			complete(command, setting.Name, "debug", "info", "warn", "error")
		default:
			complete(command, setting.Name)
		}
	}
	return given
}

// complete tells the shell a flag's values, and that file names are not among them.
func complete(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// A settingFlag keeps its text for config.Load, which parses flags, variables and the file alike.
type settingFlag struct {
	config.Setting
	given settingFlags
}

func (f settingFlag) String() string   { return f.Default }
func (f settingFlag) Type() string     { return cmp.Or(f.Kind, "bool") }
func (f settingFlag) IsBoolFlag() bool { return f.Kind == "" }

func (f settingFlag) Set(text string) error {
	f.given[f.Name] = text
	return nil
}

// socket finds the socket as serve does, so that a bad edit of the file does not fail a probe.
func (given settingFlags) socket() (string, error) {
	if socket := strings.TrimSpace(cmp.Or(given["socket"], os.Getenv("OUTRIGGER_SOCKET"))); socket != "" {
		return socket, nil
	}
	_, cfg, err := config.Start(given)
	return cfg.Socket, err
}

// tenant loads the configuration and picks one tenant of it.
func (given settingFlags) tenant(name string) (config.Config, config.Tenant, error) {
	cfg, err := config.Load(given)
	tenant, known := cfg.Tenants[name]
	if err == nil && !known {
		err = fmt.Errorf("there is no tenant %q in the config file (--config)", name)
	}
	return cfg, tenant, err
}
