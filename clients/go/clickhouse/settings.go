package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	outrigger "outrigger/clients/go"
)

// This file has the settings that the sidecar gives an insert of JSON rows. A test holds the two lists together.

const tokenSetting = "insert_deduplication_token"

// pinned are those where another value could make a receipt untrue, or leave rows of a refused insert behind.
var pinned = map[string]string{
	"async_insert":                                       "0",
	"wait_for_async_insert":                              "1",
	"distributed_foreground_insert":                      "1",
	"insert_distributed_sync":                            "1",
	"skip_unavailable_shards":                            "0",
	"materialized_views_ignore_errors":                   "0",
	"input_format_allow_errors_num":                      "0",
	"input_format_allow_errors_ratio":                    "0",
	"input_format_native_allow_types_conversion":         "0",
	"timeout_overflow_mode":                              "throw",
	"read_overflow_mode":                                 "throw",
	"max_insert_delayed_streams_for_parallel_write":      "1000000000",
	"insert_deduplicate":                                 "1",
	"deduplicate_insert":                                 "enable",
	"deduplicate_blocks_in_dependent_materialized_views": "1",
	"insert_distributed_one_random_shard":                "0",
	"replace_running_query":                              "0",
	"input_format_parallel_parsing":                      "0",
	"use_strict_insert_block_limits":                     "0",
	"max_insert_block_size":                              "1000000000",
	"max_insert_block_size_bytes":                        "0",
	"min_insert_block_size_rows":                         "1000000000",
	"min_insert_block_size_bytes":                        "1000000000000",
	"input_format_max_block_size_bytes":                  "0",
	"input_format_max_block_wait_ms":                     "0",
	"input_format_connection_handling":                   "0",
}

// defaults are those of which a call may have its own value.
var defaults = map[string]string{
	"async_insert_max_data_size": "1",
	"throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert": "0",
	"date_time_input_format":                               "best_effort",
	"input_format_skip_unknown_fields":                     "0",
	"input_format_json_ignore_unknown_keys_in_named_tuple": "0",
	"input_format_defaults_for_omitted_fields":             "1",
	"input_format_try_infer_dates":                         "0",
	"input_format_try_infer_datetimes":                     "0",
	"insert_keeper_max_retries":                            "2",
}

// withoutEffect are set by hosts for their own inserts. They are accepted and left out.
var withoutEffect = []string{
	"async_insert",
	"wait_for_async_insert",
	"async_insert_max_data_size",
	"throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert",
	"max_insert_delayed_streams_for_parallel_write",
	"wait_end_of_query",
	"http_wait_end_of_query",
	"send_progress_in_http_headers",
	"enable_http_compression",
}

var refused = []string{tokenSetting, "max_insert_block_size_rows", "profile", "dialect"}

var settingName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// insertSettings returns a call's settings together with ours, less those of ours that the server lacks.
func insertSettings(own map[string]string, lacked *sync.Map) map[string]string {
	settings := maps.Clone(pinned)
	maps.Copy(settings, defaults)
	for name := range lacked.Range {
		delete(settings, name.(string))
	}
	for name, value := range own {
		if pinned[name] == "" && !slices.Contains(withoutEffect, name) {
			settings[name] = value
		}
	}
	return settings
}

// isOnlyOurs reports whether a setting goes with a call only because we add it, so that it may be left out.
func isOnlyOurs(name string, own map[string]string) bool {
	_, isOwn := own[name]
	return pinned[name] != "" || defaults[name] != "" && (!isOwn || slices.Contains(withoutEffect, name))
}

func checkSettings(own map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if reason := objection(name, own[name]); reason != "" {
			return &outrigger.Error{Code: outrigger.Misconfigured, Message: fmt.Sprintf("the setting %.100q is refused: %s", name, reason)}
		}
	}
	return nil
}

func objection(name, value string) string {
	switch {
	case !settingName.MatchString(name):
		return "a setting's name has only letters, digits and underscores"
	case slices.Contains(refused, name):
		return "it would undo the settings that keep inserts safe"
	case pinned[name] == "" || pinned[name] == plainValue(value) || slices.Contains(withoutEffect, name):
		return ""
	}
	return "unless it is " + pinned[name] + ", a receipt could be untrue"
}

// plainValue undoes the other spellings of a value that ClickHouse accepts.
func plainValue(value string) string {
	plain := strings.ToLower(strings.Trim(value, " '"))
	return cmp.Or(map[string]string{"true": "1", "false": "0", "0.0": "0"}[plain], plain)
}
