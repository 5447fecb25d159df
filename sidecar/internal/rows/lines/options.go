package lines

import (
	"strconv"
	"strings"

	"outrigger/sidecar/internal/rows/value"
)

// options are what ClickHouse's settings say about reading JSON.
type options struct {
	skipUnknownKeys, skipUnknownElements bool
	// These say when a column takes its DEFAULT: if it is left out, null, or an empty string.
	fillDefaults, nullIsOmitted, emptyIsOmitted bool
	fillMaterialized, anyNumberOfValues         bool
	// These say which values a String takes as their JSON text.
	numbersAsText, boolsAsText, objectsAsText, arraysAsText bool

	order value.DateOrder
	// basicTimes refuses the times that the server's strict parser would.
	basicTimes bool
	// zone is that of times in columns without one, unless it is empty.
	zone string
}

func optionsOf(settings map[string]string) options {
	get := func(name string) string { return strings.Trim(settings[name], " '") }
	flag := func(name string, byDefault bool) bool {
		on, err := strconv.ParseBool(get(name))
		if err != nil {
			return byDefault // the server refuses any other value
		}
		return on
	}
	return options{
		skipUnknownKeys:     flag("input_format_skip_unknown_fields", false),
		skipUnknownElements: flag("input_format_json_ignore_unknown_keys_in_named_tuple", false),
		fillDefaults:        flag("input_format_defaults_for_omitted_fields", true),
		nullIsOmitted:       flag("input_format_null_as_default", true),
		emptyIsOmitted:      flag("input_format_json_empty_as_default", false),
		fillMaterialized:    flag("insert_allow_materialized_columns", false),
		anyNumberOfValues:   flag("input_format_json_compact_allow_variable_number_of_columns", false),
		numbersAsText:       flag("input_format_json_read_numbers_as_strings", true),
		boolsAsText:         flag("input_format_json_read_bools_as_strings", true),
		objectsAsText:       flag("input_format_json_read_objects_as_strings", true),
		arraysAsText:        flag("input_format_json_read_arrays_as_strings", true),
		order:               map[string]value.DateOrder{"best_effort": value.DayFirst, "best_effort_us": value.MonthFirst}[get("date_time_input_format")],
		basicTimes:          get("date_time_input_format") == "basic",
		zone:                get("session_timezone"),
	}
}

// textSettings undoes the settings that have been followed already, and would misread the JSON that this package writes.
func textSettings(settings map[string]string) map[string]string {
	needed := map[string]string{}
	for name, usual := range map[string]string{
		"input_format_json_named_tuples_as_objects": "1",
		"input_format_json_map_as_array_of_tuples":  "0",
		"input_format_json_empty_as_default":        "0",
	} {
		if settings[name] != "" {
			needed[name] = usual
		}
	}
	if optionsOf(settings).basicTimes {
		needed["date_time_input_format"] = "best_effort"
	}
	return needed
}
