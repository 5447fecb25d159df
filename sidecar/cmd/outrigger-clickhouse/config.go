package main

import (
	"os"
	"path/filepath"
)

// The logs live in memory because libchdb cannot reopen them from disk.
const baseConfig = `<clickhouse>
  <part_log><database>system</database><table>part_log</table><engine>ENGINE = Memory</engine></part_log>
  <query_log><database>system</database><table>query_log</table><engine>ENGINE = Memory</engine></query_log>
  <users_config>users.xml</users_config>
</clickhouse>`

const baseUsers = `<clickhouse>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
  </default></users>
</clickhouse>`

// writeConfig lays out the configuration under the data directory and returns
// the path of its main file. ClickHouse itself merges NAME.d/ into NAME.xml.
func writeConfig(o options) (string, error) {
	etc, err := filepath.Abs(filepath.Join(o.dir, "etc"))
	if err != nil {
		return "", err
	}
	for _, file := range []struct{ name, base, extraPath string }{
		{"config", baseConfig, o.configFile},
		{"users", baseUsers, o.usersFile},
	} {
		extra := []byte("<clickhouse/>")
		if file.extraPath != "" {
			extra, err = os.ReadFile(file.extraPath)
			if err != nil {
				return "", err
			}
		}
		stem := filepath.Join(etc, file.name)
		if err := os.MkdirAll(stem+".d", 0o700); err != nil {
			return "", err
		}
		if err := os.WriteFile(stem+".xml", []byte(file.base), 0o600); err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(stem+".d", "extra.xml"), extra, 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(etc, "config.xml"), nil
}
