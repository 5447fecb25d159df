package column

import (
	"strings"
	"unicode"
)

// scan calls visit with each byte of SQL that is outside quotes and brackets, the outermost
// brackets included.
func scan(sql string, visit func(i int)) {
	depth, quote := 0, byte(0)
	for i := 0; i < len(sql); i++ {
		switch c := sql[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '`':
			quote = c
		case c == '(' || c == '[':
			if depth++; depth == 1 {
				visit(i)
			}
		case c == ')' || c == ']':
			if depth--; depth == 0 {
				visit(i)
			}
		case depth == 0:
			visit(i)
		}
	}
}

func split(sql string, separator byte) (parts []string) {
	start := 0
	scan(sql, func(i int) {
		if sql[i] == separator {
			parts, start = append(parts, strings.TrimSpace(sql[start:i])), i+1
		}
	})
	if last := strings.TrimSpace(sql[start:]); last != "" {
		parts = append(parts, last)
	}
	return parts
}

// bracketed splits SQL of the form head(inside) or head[inside].
func bracketed(sql string, opener byte) (head, inside string, ok bool) {
	var marks []int
	scan(sql, func(i int) {
		if strings.IndexByte("()[]", sql[i]) >= 0 {
			marks = append(marks, i)
		}
	})
	if len(marks) != 2 || sql[marks[0]] != opener || marks[1] != len(sql)-1 {
		return sql, "", false
	}
	return sql[:marks[0]], sql[marks[0]+1 : marks[1]], true
}

// Call splits name(a, b). A tuple has no name, and any other SQL comes back whole as the name.
func Call(sql string) (name string, args []string) {
	name, inside, _ := bracketed(strings.TrimSpace(sql), '(')
	return name, split(inside, ',')
}

// Subscript splits column['key'].
func Subscript(sql string) (column, key string, ok bool) {
	head, inside, ok := bracketed(sql, '[')
	if name, args := Call(sql); name == "arrayElement" && len(args) == 2 {
		head, inside, ok = args[0], args[1], true
	}
	key, quoted := Unquote(inside, '\'')
	return Name(head), key, ok && quoted
}

// Name returns an identifier without its quotes.
func Name(sql string) string {
	name, _ := Unquote(sql, '`')
	return name
}

// Unquote returns the content of one quoted string. Other SQL comes back unchanged.
func Unquote(sql string, quote byte) (string, bool) {
	if len(sql) < 2 || sql[0] != quote {
		return sql, false
	}
	var text []byte
	for i := 1; i < len(sql); i++ {
		c := sql[i]
		if c == quote {
			if i == len(sql)-1 {
				return string(text), true
			}
			break
		}
		if c == '\\' && i+1 < len(sql) {
			i++
			if c = sql[i]; strings.IndexByte("0bfnrt", c) >= 0 {
				c = "\x00\b\f\n\r\t"[strings.IndexByte("0bfnrt", c)]
			}
		}
		text = append(text, c)
	}
	return sql, false
}

// Mentions reports whether a column's name occurs in SQL as a whole word.
func Mentions(sql, name string) bool {
	inWord := func(c byte) bool { return c == '_' || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) }
	for from := 0; from < len(sql); from++ {
		at := strings.Index(sql[from:], name)
		if at < 0 {
			break
		}
		from += at
		end := from + len(name)
		if (from == 0 || !inWord(sql[from-1]) && sql[from-1] != '.') && (end == len(sql) || !inWord(sql[end])) {
			return true
		}
	}
	return false
}
