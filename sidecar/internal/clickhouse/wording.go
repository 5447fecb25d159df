package clickhouse

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// maxMessageBytes keeps a list of expected tokens or of shards out of the logs.
const maxMessageBytes = 600

var (
	ofKey        = regexp.MustCompile(`\(while reading the value of key (.{1,200}?)\)(?::|\.|$)`)
	strayKey     = regexp.MustCompile(`^(Unknown|Duplicate) field found while parsing \w+ format: (.{1,200}?): \(at row`)
	strayElement = regexp.MustCompile(`^Tuple doesn't have element with name '(.{1,200}?)',`)
	pastInteger  = regexp.MustCompile(`^Cannot parse input: expected '[,\]]' before: '(\.|[eE][+-]?)\d`)
	constraint   = regexp.MustCompile(`Constraint (.{1,200}?) for table`)
)

// engineFaults are refusals by a table's engine or index. Their codes say too little.
var engineFaults = []struct{ phrase, fault string }{
	{"Incorrect data: Sign = ", "a sign that is neither 1 nor -1"},
	{"Incorrect data: is_deleted = ", "a deletion mark that is neither 0 nor 1"},
	{"vector similarity index", "a vector that has the wrong length for its index, or is not finite"},
	{unevenMap, "a map whose keys and values differ in number"},
}

// unevenMap is how sumMap, minMap and maxMap refuse a value. Its code is that of a bad setting too.
const unevenMap = "Sizes of keys and values arrays do not match"

// cause returns the first sentences of the text, for an exception that is not about a row.
func (e *exception) cause() string {
	text := e.text
	if e.code == proto.ErrSyntaxError {
		// The rest quotes the statement, which may go on into its rows.
		text, _, _ = strings.Cut(text, " (")
	}
	if at := strings.LastIndex(text, "DB::Exception: "); at >= 0 {
		text = text[at+len("DB::Exception: "):]
	}
	if at := trailer.FindStringIndex(text); at != nil {
		text = text[:at[0]]
	}
	return strings.ToValidUTF8(strings.TrimRight(text[:min(len(text), maxMessageBytes)], " .:"), "")
}

// rowFault says what is wrong with a row. Of the server's text it takes names alone.
func (e *exception) rowFault(from origin) string {
	text := strings.TrimPrefix(e.text, "DB::Exception: ")
	if stray := strayKey.FindStringSubmatch(text); stray != nil {
		if stray[1] == "Unknown" {
			return fmt.Sprintf("there is no column %q that takes values", stray[2])
		}
		return fmt.Sprintf("the key %q occurs twice", stray[2])
	}
	if e.code == proto.ErrViolatedConstraint {
		return "the constraint " + lastMatch(constraint, text) + " is violated"
	}
	for _, known := range engineFaults {
		if !from.parsing && strings.Contains(text, known.phrase) {
			return "found " + known.fault
		}
	}
	fault := cmp.Or(rowFaults[e.code], "a value that is refused")
	switch element := lastMatch(strayElement, text); {
	case element != "":
		fault = fmt.Sprintf("the key %q, which the tuple lacks", element)
	case pastInteger.MatchString(text):
		fault = "a number with a fraction or an exponent where an integer belongs"
	case strings.HasPrefix(text, "Cannot parse input: expected ',' before: ']"):
		fault = "fewer values than columns"
	case strings.HasPrefix(text, "Cannot parse input: expected ']' before: ',") && !ofKey.MatchString(text):
		fault = "more values than columns"
	case strings.HasPrefix(text, `Cannot parse input: expected '"' before: 'T`):
		fault += " (a Date column takes YYYY-MM-DD, without a time)"
	}
	if column := lastMatch(ofKey, text); column != "" {
		return fmt.Sprintf("column %q cannot take %s", column, fault)
	}
	if function := lastMatch(whileComputed, text); function != "" {
		return "the function " + function + " failed on " + fault
	}
	return "found " + fault
}
