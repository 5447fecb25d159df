package sqltext

import "strings"

// Outline returns sql with all that is quoted or within brackets turned into underscores. What a
// search finds in the outline is at the top level of sql, at the same offset.
func Outline(sql string) string {
	result := []byte(strings.Repeat("_", len(sql)))
	for i, depth := 0, 0; i < len(sql); i++ {
		switch sql[i] {
		case '`', '\'', '"':
			i = closingQuote(sql, i)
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

// Cut is strings.Cut at the top level of sql.
func Cut(sql, separator string) (before, after string, found bool) {
	if at := strings.Index(Outline(sql), separator); at >= 0 {
		return sql[:at], sql[at+len(separator):], true
	}
	return sql, "", false
}

// List splits sql at the commas of its top level.
func List(sql string) []string {
	var items []string
	offset := 0
	for part := range strings.SplitSeq(Outline(sql), ",") {
		if item := strings.TrimSpace(sql[offset : offset+len(part)]); item != "" {
			items = append(items, item)
		}
		offset += len(part) + 1
	}
	return items
}

// FirstList returns the list within the first parentheses of sql.
func FirstList(sql string) []string {
	shape := Outline(sql)
	open, end := strings.Index(shape, "("), strings.Index(shape, ")")
	if open < 0 || end < open {
		return nil
	}
	return List(sql[open+1 : end])
}

// Call splits name(a, b). A tuple has no name, and any other SQL comes back whole as the name.
func Call(sql string) (name string, args []string) {
	name, inside, _ := bracketed(strings.TrimSpace(sql), '(')
	return name, List(inside)
}

// Subscript splits column['key'].
func Subscript(sql string) (column, key string, ok bool) {
	head, inside, ok := bracketed(sql, '[')
	if name, args := Call(sql); name == "arrayElement" && len(args) == 2 {
		head, inside = args[0], args[1]
		ok = true
	}
	key, quoted := Literal(inside)
	return Name(head), key, ok && quoted
}

// bracketed splits SQL of the form head(inside) or head[inside].
func bracketed(sql string, opener byte) (head, inside string, ok bool) {
	shape := Outline(sql)
	open, end := strings.IndexAny(shape, "(["), strings.IndexAny(shape, ")]")
	if open < 0 || sql[open] != opener || end != len(sql)-1 {
		return sql, "", false
	}
	return sql[:open], sql[open+1 : end], true
}
