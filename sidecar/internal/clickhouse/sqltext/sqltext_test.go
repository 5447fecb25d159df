package sqltext

import (
	"slices"
	"testing"
)

func TestQuotedTextStaysOneValue(t *testing.T) {
	for _, text := range []string{"", "a.b", "it's", "`", `\`, `\'`, `a\`, "x), (y", `"`, "\n", "é"} {
		name, args := Call("f(" + QuoteText(text) + ", " + QuoteName(text) + ")")
		if name != "f" || len(args) != 2 {
			t.Fatalf("%q: got %s with %q", text, name, args)
		}
		if got, ok := Literal(args[0]); !ok || got != text || Name(args[1]) != text {
			t.Errorf("%q came back as %q and %q", text, got, Name(args[1]))
		}
		table := TableName{"d" + text, "t" + text}
		if got := ParseTableName(table.String()); got != table {
			t.Errorf("%q came back as %q", table, got)
		}
	}
}

func TestOnlyAWholeQuotationIsUnquoted(t *testing.T) {
	for _, sql := range []string{"", "'", "'a", `'a\'`, "'a' || 'b'", "a'", "'a`"} {
		if got := Unquote(sql); got != sql {
			t.Errorf("%q became %q", sql, got)
		}
	}
}

func TestCall(t *testing.T) {
	for sql, want := range map[string][]string{
		"toDate(t, 'UTC')": {"toDate", "t", "'UTC'"},
		"(a, g([1, 2]))":   {"", "a", "g([1, 2])"},
		"now()":            {"now"},
		"f(a) + g(b)":      {"f(a) + g(b)"},
		"f(a)[1]":          {"f(a)[1]"},
		"m['(']":           {"m['(']"},
		"f(a":              {"f(a"},
	} {
		if name, args := Call(sql); name != want[0] || !slices.Equal(args, want[1:]) {
			t.Errorf("%s: got %q with %q", sql, name, args)
		}
	}
}
