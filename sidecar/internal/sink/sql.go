package sink

import (
	"regexp"
	"strings"
)

func quote(text, mark string) string {
	return mark + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), mark, `\`+mark) + mark
}

// QuoteName returns a user's, column's or database's name as SQL.
func QuoteName(name string) string { return quote(name, "`") }

func quoteText(text string) string { return quote(text, "'") }

// unquote returns the content of one quoted name or string, and any other text as it is.
func unquote(text string) string {
	if len(text) < 2 || !strings.ContainsAny(text[:1], "`'\"") || skipQuoted(text, 0) != len(text) || text[0] != text[len(text)-1] {
		return text
	}
	var content strings.Builder
	for i := 1; i < len(text)-1; i++ {
		char := text[i]
		if char == '\\' {
			i++
			char = text[i]
			if at := strings.IndexByte("0bfnrt", char); at >= 0 {
				char = "\x00\b\f\n\r\t"[at]
			}
		}
		content.WriteByte(char)
	}
	return content.String()
}

// skipQuoted returns the offset after the quotation that begins at start.
func skipQuoted(sql string, start int) int {
	for i := start + 1; i < len(sql); i++ {
		switch sql[i] {
		case '\\':
			i++
		case sql[start]:
			return i + 1
		}
	}
	return len(sql)
}

// outline returns sql with all that is quoted or within brackets turned into underscores. What a
// search finds in the outline is at the top level of sql, at the same offset.
func outline(sql string) string {
	result := []byte(strings.Repeat("_", len(sql)))
	for i, depth := 0, 0; i < len(sql); i++ {
		switch sql[i] {
		case '`', '\'', '"':
			i = skipQuoted(sql, i) - 1
			continue
		case ')', ']':
			depth--
		}
		if depth == 0 {
			result[i] = sql[i]
		}
		if sql[i] == '(' || sql[i] == '[' {
			depth++
		}
	}
	return string(result)
}

// cut is strings.Cut at the top level of sql.
func cut(sql, separator string) (before, after string, found bool) {
	if at := strings.Index(outline(sql), separator); at >= 0 {
		return sql[:at], sql[at+len(separator):], true
	}
	return sql, "", false
}

// splitList splits sql at the commas of its top level.
func splitList(sql string) []string {
	var items []string
	offset := 0
	for part := range strings.SplitSeq(outline(sql), ",") {
		if item := strings.TrimSpace(sql[offset : offset+len(part)]); item != "" {
			items = append(items, item)
		}
		offset += len(part) + 1
	}
	return items
}

// splitCall returns what precedes the first parentheses of sql, the list within them, and what follows.
func splitCall(sql string) (head string, arguments []string, tail string) {
	shape := outline(sql)
	open, end := strings.Index(shape, "("), strings.Index(shape, ")")
	if open < 0 || end < open {
		return sql, nil, ""
	}
	return sql[:open], splitList(sql[open+1 : end]), sql[end+1:]
}

var token = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|[\\w.]+\\(?")

// mentions returns the names that an expression may use as columns, and the functions that it calls.
func mentions(sql string) (names, functions []string) {
	for _, word := range token.FindAllString(sql, -1) {
		if function, isCall := strings.CutSuffix(word, "("); isCall {
			functions = append(functions, function)
		} else if word[0] != '\'' {
			// A dotted name is a member of a Nested, or a path within a column.
			name := unquote(word)
			for at, char := range name {
				if char == '.' {
					names = append(names, name[:at])
				}
			}
			names = append(names, name)
		}
	}
	return names, functions
}

// A tableName has an empty database when it lies in the connection's.
type tableName struct{ database, table string }

// parseTableName reads `name` or `database.name`. A part that holds a dot needs quotes.
func parseTableName(text string) tableName {
	if database, table, found := cut(text, "."); found && database != "" {
		return tableName{unquote(database), unquote(table)}
	}
	return tableName{table: unquote(text)}
}

// in returns the name with a database filled in, unless it has one.
func (n tableName) in(database string) tableName {
	if n.database == "" {
		n.database = database
	}
	return n
}

// String returns the name as SQL.
func (n tableName) String() string {
	if n.database == "" {
		return QuoteName(n.table)
	}
	return QuoteName(n.database) + "." + QuoteName(n.table)
}
