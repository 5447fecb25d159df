// Package sqltext writes names and texts into ClickHouse's SQL, and takes apart the SQL that a server prints.
package sqltext

import "strings"

// QuoteName returns a user's, column's or database's name as SQL.
func QuoteName(name string) string { return quote(name, "`") }

// QuoteText returns a string literal.
func QuoteText(text string) string { return quote(text, "'") }

func quote(text, mark string) string {
	return mark + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), mark, `\`+mark) + mark
}

// Unquote returns the content of one quoted name or string, and any other SQL as it is.
func Unquote(sql string) string {
	content, _ := unquote(sql, "`'\"")
	return content
}

// Name returns an identifier without its quotes, and any other SQL as it is.
func Name(sql string) string {
	name, _ := unquote(sql, "`")
	return name
}

// Literal returns the content of SQL that is one string literal.
func Literal(sql string) (text string, ok bool) { return unquote(sql, "'") }

func unquote(sql, marks string) (string, bool) {
	if len(sql) < 2 || !strings.ContainsAny(sql[:1], marks) || closingQuote(sql, 0) != len(sql)-1 {
		return sql, false
	}
	var content strings.Builder
	for i := 1; i < len(sql)-1; i++ {
		char := sql[i]
		if char == '\\' {
			i++
			char = sql[i]
			if at := strings.IndexByte("0bfnrt", char); at >= 0 {
				char = "\x00\b\f\n\r\t"[at]
			}
		}
		content.WriteByte(char)
	}
	return content.String(), true
}

// closingQuote returns the offset of the mark that ends the quotation at start, or len(sql) if none does.
func closingQuote(sql string, start int) int {
	for i := start + 1; i < len(sql); i++ {
		switch sql[i] {
		case '\\':
			i++
		case sql[start]:
			return i
		}
	}
	return len(sql)
}

// ZeroOf returns the SQL for a type's default value.
func ZeroOf(columnType string) string {
	return "defaultValueOfTypeName(" + QuoteText(columnType) + ")"
}

// Each spells each item of a list.
func Each[Item any](items []Item, spell func(Item) string) []string {
	result := make([]string, len(items))
	for i, item := range items {
		result[i] = spell(item)
	}
	return result
}
