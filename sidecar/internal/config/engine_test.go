package config

import (
	"strings"
	"testing"
)

func TestAClusterAndAnEngineAsPeopleTypeThem(t *testing.T) {
	const withPath = "ENGINE = ReplicatedMergeTree('/t/{shard}/{table}', '{replica}')\n"
	for text, want := range map[string]string{
		"engine: ReplicatedMergeTree":                                                      "ENGINE = ReplicatedMergeTree\n",
		"engine: ReplicatedMergeTree()":                                                    "ENGINE = ReplicatedMergeTree\n",
		"engine: {name: ReplicatedMergeTree, params: }":                                    "ENGINE = ReplicatedMergeTree\n",
		"engine: ReplicatedMergeTree ( '/t/{shard}/{table}', '{replica}' )":                withPath,
		`engine: {name: ReplicatedMergeTree, params: "'/t/{shard}/{table}', '{replica}'"}`: withPath,
		"engine: ReplacingMergeTree(Timestamp)":                                            "ENGINE = ReplacingMergeTree(Timestamp)\n",
		`engine: ""`:                                                                       "ENGINE = MergeTree\n",
		"cluster: main":                                                                    "`otel_traces` ON CLUSTER `main` (",
		`cluster: "{cluster}"`:                                                             "ON CLUSTER `{cluster}` (",
		`cluster: "'{cluster}'"`:                                                           "ON CLUSTER `{cluster}` (",
		"cluster: a` AS b":                                                                 "ON CLUSTER `a\\` AS b` (",
	} {
		mappings, err := loadMappings(t, "builtin:\n  "+text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		statement := mappings[0].DDL("")[0]
		hasWindow := strings.Contains(statement, "non_replicated_deduplication_window")
		if !strings.Contains(statement, want) || hasWindow == strings.Contains(text, "Replicated") {
			t.Errorf("%s gave\n%s\nwant %q, and a window unless it is replicated", text, statement, want)
		}
	}
}

func TestAnEngineCannotAddToAStatement(t *testing.T) {
	for text, want := range map[string]string{
		"engine: replicated":                                 "such as ReplicatedMergeTree",
		"engine: Distributed(main, otel, local)":             "not of the MergeTree family",
		"engine: MergeTree ORDER BY a":                       "not of the MergeTree family",
		"engine: MergeTree() TTL now()":                      "its parameters must be",
		"engine: MergeTree() ORDER BY a":                     "nothing may follow",
		"engine: ReplicatedMergeTree(/t/{table}, {replica})": "in single quotes",
		`engine: ReplicatedMergeTree('a\', 'b')`:             "in single quotes",
		`engine: {params: "'/t', 'r'"}`:                      "not of the MergeTree family",
		"engine: {name: MergeTree, parameters: a}":           `the nearest is "params"`,
	} {
		_, err := loadMappings(t, "builtin:\n  "+text)
		if err == nil || !strings.Contains(err.Error(), "line 2") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
