package clickhouse

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
)

// A pin is a setting that goes with every insert.
type pin struct {
	name, value string
	// harm is what another value would do. Without one, a caller may choose its own value.
	harm string
}

const (
	harmReceipt = "a receipt could arrive for rows that ClickHouse does not hold"
	harmPartial = "a refused batch could leave the rows of some partitions behind"
	harmRetry   = "a retry could store rows twice"
	harmBlock   = "a batch could be cut into several parts, and a retry could store rows twice"

	ignoreViewErrors = "materialized_views_ignore_errors"
	// delayedStreams is how many files of unfinished parts an insert may hold open. Within it, the server
	// builds the parts of all partitions before it commits the first, and it checks rows as it builds.
	delayedStreams = "max_insert_delayed_streams_for_parallel_write"

	// No batch reaches these.
	unlimitedRows  = "1000000000"
	unlimitedBytes = "1000000000000"
)

// A table's own async_insert=1 beats the insert's 0. But a server does not gather an insert that is
// larger than asyncSize, so the refusal that versions 24.3 to 25.12 would give first can be lifted.
var (
	asyncSize    = proto.Setting{Key: "async_insert_max_data_size", Value: "1"}
	asyncRefusal = proto.Setting{Key: "throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert", Value: "0"}
)

// pins includes the older names of settings, and newer settings that a server may lack.
var pins = []pin{
	{"async_insert", "0", harmRetry},
	{"wait_for_async_insert", "1", harmReceipt},
	{asyncSize.Key, asyncSize.Value, ""},
	{asyncRefusal.Key, asyncRefusal.Value, ""},
	{"distributed_foreground_insert", "1", harmReceipt},
	{"insert_distributed_sync", "1", harmReceipt},
	{"skip_unavailable_shards", "0", harmReceipt},
	{ignoreViewErrors, "0", harmReceipt},
	{"input_format_allow_errors_num", "0", harmReceipt + "; use skipBadRows"},
	{"input_format_allow_errors_ratio", "0", harmReceipt + "; use skipBadRows"},
	{"input_format_native_allow_types_conversion", "0", harmReceipt},
	{"timeout_overflow_mode", "throw", harmReceipt},
	{"read_overflow_mode", "throw", harmReceipt},

	{delayedStreams, unlimitedRows, harmPartial},

	{"insert_deduplicate", "1", harmRetry},
	{"deduplicate_insert", "enable", harmRetry},
	{"deduplicate_blocks_in_dependent_materialized_views", "1", harmRetry},
	{"insert_distributed_one_random_shard", "0", harmRetry},
	{"replace_running_query", "0", harmRetry},

	{"input_format_parallel_parsing", "0", harmBlock},
	{"use_strict_insert_block_limits", "0", harmBlock},
	{"max_insert_block_size", unlimitedRows, harmBlock},
	{"max_insert_block_size_bytes", "0", harmBlock},
	{"min_insert_block_size_rows", unlimitedRows, harmBlock},
	{"min_insert_block_size_bytes", unlimitedBytes, harmBlock},
	{"input_format_max_block_size_bytes", "0", harmBlock},
	{"input_format_max_block_wait_ms", "0", harmBlock},
	{"input_format_connection_handling", "0", harmBlock},

	{"date_time_input_format", "best_effort", ""},
	{"input_format_skip_unknown_fields", "0", ""},
	{"input_format_json_ignore_unknown_keys_in_named_tuple", "0", ""},
	{"input_format_defaults_for_omitted_fields", "1", ""},
	// With the server's 20, a read-only replica answers after more than two minutes.
	{"insert_keeper_max_retries", "2", ""},
	// Text stays text in a JSON column. The server would make 2 March of "2030-02-30", and drop the offset of a time.
	{"input_format_try_infer_dates", "0", ""},
	{"input_format_try_infer_datetimes", "0", ""},
}

// isPinned reports whether no insert is safe with another value of a setting.
func isPinned(name string) bool {
	return slices.ContainsFunc(pins, func(p pin) bool { return p.name == name && p.harm != "" })
}

// withoutEffect are accepted with any value and not sent. Hosts set them for their own inserts: to
// have the server batch rows, which has been done, to shape an HTTP reply that they no longer see, or to
// tune the server's memory.
var withoutEffect = []string{
	"async_insert", "wait_for_async_insert", asyncSize.Key, asyncRefusal.Key,
	"wait_end_of_query", "http_wait_end_of_query", "send_progress_in_http_headers", "enable_http_compression",
	delayedStreams,
}

// notSettings are read by ClickHouse's HTTP interface as parameters of the request.
var notSettings = []string{
	"query", "query_id", "database", "user", "password", "quota_key", "role", "compress", "decompress", "compression",
	"default_format", "format", "input_format", "output_format", "buffer_size", "stacktrace", "client_protocol_version",
	"session_id", "session_timeout", "session_check", "close_session",
}

// refused are settings that have no harmless value.
var refused = map[string]string{
	"insert_deduplication_token": "use dedupToken",
	"max_insert_block_size_rows": harmBlock,
	"profile":                    "it could undo the settings that keep inserts safe; give the profile to the ClickHouse user",
	"dialect":                    "the insert is written in ClickHouse's own SQL",
}

var settingName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// CheckSettings refuses a caller's setting that would make a receipt untrue, defeat deduplication or
// cut a batch, or that is no setting. The error is a *protocol.Error, whose code says that the rows are
// not at fault.
func CheckSettings(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if reason := objection(name, settings[name]); reason != "" {
			return protocol.Errorf(protocol.Misconfigured, "the setting %.100q is refused: %s", name, reason)
		}
	}
	return nil
}

func objection(name, value string) string {
	switch {
	case !settingName.MatchString(name):
		return "a setting's name has only letters, digits and underscores"
	case slices.Contains(withoutEffect, name):
		return ""
	case slices.Contains(notSettings, name) || strings.HasPrefix(name, "param_"):
		return "it is a parameter of an HTTP request, not a setting"
	}
	for _, p := range pins {
		if p.name == name && p.harm != "" && plainValue(value) != p.value {
			return "unless it is " + p.value + ", " + p.harm
		}
	}
	return refused[name]
}

// plainValue undoes the other spellings of a value that ClickHouse accepts.
func plainValue(value string) string {
	value = strings.ToLower(strings.Trim(value, " '"))
	switch value {
	case "true":
		return "1"
	case "false", "0.0":
		return "0"
	}
	return value
}

// insertSettings returns the token, the batch's own settings, and the pins that those do not replace.
// The token is first, as a server's log keeps only the start of a long statement.
func insertSettings(batch *rows.Frozen) []proto.Setting {
	settings := []proto.Setting{{Key: "insert_deduplication_token", Value: batch.Token, Important: true}}
	own := batch.Target.Settings
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if !isPinned(name) && !slices.Contains(withoutEffect, name) && objection(name, own[name]) == "" {
			settings = append(settings, proto.Setting{Key: name, Value: own[name], Important: true})
		}
	}
	return withDefaults(settings, pinsOf(batch))
}

// withDefaults appends those of the defaults that the settings do not name.
func withDefaults(settings, defaults []proto.Setting) []proto.Setting {
	chosen := settingNames(settings)
	for _, s := range defaults {
		if !slices.Contains(chosen, s.Key) {
			settings = append(settings, s)
		}
	}
	return settings
}

func pinsOf(batch *rows.Frozen) []proto.Setting {
	var settings []proto.Setting
	for _, p := range pins {
		if p.name == delayedStreams && batch.CommitEachPart {
			continue
		}
		if p.name == ignoreViewErrors && batch.IgnoreViewErrors {
			p.value = "1"
		}
		settings = append(settings, proto.Setting{Key: p.name, Value: p.value})
	}
	return settings
}
