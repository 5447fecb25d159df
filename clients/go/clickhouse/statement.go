package clickhouse

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// quotedName is a name in quotes of any kind.
const quotedName = "`(?:[^`\\\\]|\\\\.)*`" + `|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	quoted    = regexp.MustCompile(`(?s)^(?:` + quotedName + `)$`)
	qualified = regexp.MustCompile(`(?s)^(` + quotedName + "|[^.`\"']+)" + `\.(.*)$`)
	escape    = regexp.MustCompile(`(?s)\\(.)`)
)

func quote(text, mark string) string {
	return mark + strings.NewReplacer(`\`, `\\`, mark, `\`+mark).Replace(text) + mark
}

func unquote(name string) string {
	if !quoted.MatchString(name) {
		return name
	}
	return escape.ReplaceAllString(name[1:len(name)-1], "$1")
}

// statement returns an INSERT for JSON lines. The table is name or database.name, and either may be in quotes.
func statement(table string, columns []string, settings map[string]string) string {
	target := quote(unquote(table), "`")
	if parts := qualified.FindStringSubmatch(table); parts != nil {
		target = quote(unquote(parts[1]), "`") + "." + quote(unquote(parts[2]), "`")
	}
	format := "JSONEachRow"
	if len(columns) > 0 {
		var names []string
		for _, column := range columns {
			names = append(names, quote(column, "`"))
		}
		target += " (" + strings.Join(names, ", ") + ")"
		format = "JSONCompactEachRow"
	}
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		assignments = append(assignments, name+"="+quote(settings[name], "'"))
	}
	return "INSERT INTO " + target + " SETTINGS " + strings.Join(assignments, ",") + " FORMAT " + format
}
