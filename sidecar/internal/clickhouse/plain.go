package clickhouse

import (
	"encoding/json"
	"slices"

	"github.com/ClickHouse/ch-go/proto"
)

var (
	cacheOff = []proto.Setting{{Key: "use_query_cache", Value: "0"}}
	// cacheSkipped serves a user who may not switch the cache off. All our queries are of these two kinds.
	cacheSkipped = []proto.Setting{
		{Key: "query_cache_system_table_handling", Value: "ignore"},
		{Key: "query_cache_nondeterministic_function_handling", Value: "ignore"},
	}
	noLimits = []proto.Setting{
		{Key: "offset", Value: "0"},
		{Key: "max_rows_to_read", Value: "0"},
		{Key: "max_bytes_to_read", Value: "0"},
		{Key: "max_result_bytes", Value: "0"},
		{Key: "max_columns_to_read", Value: "0"},
		{Key: "additional_result_filter", Value: ""},
	}
)

// plainAnswers go with every statement but an insert, so that no user's profile changes what it does.
var plainAnswers = slices.Concat(cacheOff, cacheSkipped, noLimits, []proto.Setting{
	// All rows, or an error.
	{Key: "limit", Value: "0"},
	{Key: "max_result_rows", Value: "0"},
	{Key: "result_overflow_mode", Value: "throw"},
	{Key: "read_overflow_mode", Value: "throw"},
	{Key: "timeout_overflow_mode", Value: "throw"},
	{Key: "extremes", Value: "0"},
	// Values and types.
	{Key: "aggregate_functions_null_for_empty", Value: "0"},
	{Key: "empty_result_for_aggregation_by_empty_set", Value: "0"},
	{Key: "prefer_column_name_to_alias", Value: "0"},
	{Key: "session_timezone", Value: ""},
	// How a table is described.
	{Key: "print_pretty_type_names", Value: "0"},
	{Key: "describe_compact_output", Value: "0"},
	{Key: "describe_include_subcolumns", Value: "0"},
	{Key: "describe_include_virtual_columns", Value: "0"},
	{Key: "show_table_uuid_in_table_create_query_if_not_nil", Value: "0"},
	{Key: "show_create_query_identifier_quoting_rule", Value: "when_necessary"},
	{Key: "show_create_query_identifier_quoting_style", Value: "Backticks"},
	// How a table is created.
	{Key: "data_type_default_nullable", Value: "0"},
	{Key: "flatten_nested", Value: "1"},
	{Key: "allow_experimental_json_type", Value: "1"}, // the default since 25.3
})

// pack rewrites a SELECT to give all its rows as one, for a user who is held to a few.
// Columns of one name count as one, so those in the first SELECT of a union must differ.
func pack(sql string) string {
	return "SELECT toJSONString(groupArray([* APPLY toString])) FROM (" + sql + "\n)"
}

// unpack returns the rows of a packed SELECT.
func unpack(packed [][]string) ([][]string, error) {
	text, err := oneValue(packed, nil)
	if err != nil {
		return nil, err
	}
	var rows [][]string
	err = json.Unmarshal([]byte(text), &rows)
	return rows, err
}
