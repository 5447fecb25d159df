package sqltext

import (
	"regexp"
	"strings"
	"unicode"
)

var token = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|[\\w.]+\\(?")

// Words returns the names that an expression may use as columns, and the functions that it calls.
func Words(sql string) (names, functions []string) {
	for _, word := range token.FindAllString(sql, -1) {
		if function, isCall := strings.CutSuffix(word, "("); isCall {
			functions = append(functions, function)
		} else if word[0] != '\'' {
			// A dotted name is a member of a Nested, or a path within a column.
			name := Unquote(word)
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

// ReplaceWords passes each name, function and quotation of an expression through replace, as it is written.
func ReplaceWords(sql string, replace func(word string) string) string {
	return token.ReplaceAllStringFunc(sql, replace)
}

// Mentions reports whether name occurs in sql as a whole word. Unlike Words it takes any text as
// a name, and looks inside quotes too.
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
