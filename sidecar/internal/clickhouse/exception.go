package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// An exception is a server's refusal as it came. Its text may quote rows.
type exception struct {
	code int
	text string
}

func (e *exception) Error() string { return "ClickHouse error " + strconv.Itoa(e.code) }

const (
	codeUnknownTable    = int(proto.ErrUnknownTable)
	codeUnknownDatabase = int(proto.ErrUnknownDatabase)
	codeUnknownSetting  = int(proto.ErrUnknownSetting)
	codeSameQueryID     = int(proto.ErrQueryWithSameIDIsAlreadyRunning)
	codeMemoryLimit     = int(proto.ErrMemoryLimitExceeded)
	codeTooManyParts    = int(proto.ErrTooManyParts)
	codeViolated        = 469
	codeAccessDenied    = 497
)

func codeSet(codes ...int) map[int]bool {
	set := make(map[int]bool, len(codes))
	for _, code := range codes {
		set[code] = true
	}
	return set
}

var (
	// loginCodes: unknown user, wrong password, password required, address not allowed, authentication failed.
	loginCodes = codeSet(192, 193, 194, 195, 516)

	// setupCodes name something that is missing, mismatched or forbidden: columns (8, 10, 15, 16, 20, 44,
	// 47, 352), types and functions (42, 43, 46, 50, 53, 70, 386, 455), tables and databases (36, 48, 55,
	// 56, 57, 60, 81, 170, 701), syntax (62, 73, 80), settings (115, 164, 452, 472) and rights (291, 344,
	// 392, 497). Each stops an insert before its rows reach the table.
	setupCodes = codeSet(8, 10, 15, 16, 20, 44, 47, 352, 42, 43, 46, 50, 53, 70, 386, 455, 36, 48, 55, 56, 57, 60, 81,
		170, 701, 62, 73, 80, 115, 164, 452, 472, 291, 344, 392, 497)

	// overloadCodes turn an insert away before it writes: a quota, too many queries, too many parts, a
	// server that is overloaded.
	overloadCodes = codeSet(201, 202, codeTooManyParts, 745)

	// transientCodes have nothing to do with a row, even if the server was reading one: a damaged frame
	// (40), timeouts (159, 209), the network (210), memory (173, 241), cancellation (236, 394, 735),
	// threads (439) and a request that ended early (1000).
	transientCodes = codeSet(40, 159, 209, 210, 173, codeMemoryLimit, 236, 394, 735, 439, 1000)

	// settingValueCodes are parse errors that a setting's value can cause as well as a row.
	settingValueCodes = codeSet(6, 27, 32, 72, 467)

	// limitCodes: too many rows (158), too many bytes (307), either (396).
	limitCodes = codeSet(158, 307, 396)

	// rowFaults stand in for the server's own words, which quote the value.
	rowFaults = map[int]string{
		6:   "a text that is no value of the type",
		25:  "a bad escape sequence",
		26:  "a malformed string",
		27:  "malformed JSON, or a value of the wrong type",
		32:  "a row that ends early",
		33:  "a row that ends early",
		38:  "a value that is no date",
		41:  "a value that is no date and time",
		69:  "a value out of range",
		72:  "a value that is no number of the type",
		117: "malformed or unexpected data",
		128: "an array that is too large",
		130: "a value that is no array",
		131: "a string that is too long",
		153: "a division by zero",
		190: "arrays of one Nested column that differ in length",
		349: "a null where none is allowed",
		376: "a value that is no UUID",
		395: "a value that throwIf refuses",
		407: "a decimal overflow",
		467: "a value that is no boolean",
		675: "a value that is no IPv4 address",
		676: "a value that is no IPv6 address",
		691: "a value that the enum lacks",
	}
)

const (
	viewMark  = "while pushing to view "
	shardMark = "Insertion status:"
	// maxMessageBytes keeps a list of expected tokens or of shards out of the logs.
	maxMessageBytes = 600
)

var (
	atRow         = regexp.MustCompile(`\(at row (\d+)\)|is violated at row (\d+)`)
	whileParsing  = regexp.MustCompile(`\(at row \d+\)|While executing \w+InputFormat|\(while reading the value of key `)
	whileComputed = regexp.MustCompile(`while executing 'FUNCTION (\w+)|while converting source column`)
	ofKey         = regexp.MustCompile(`\(while reading the value of key (.{1,200}?)\)(?::|\.|$)`)
	strayKey      = regexp.MustCompile(`^(Unknown|Duplicate) field found while parsing \w+ format: (.{1,200}?): \(at row`)
	strayElement  = regexp.MustCompile(`^Tuple doesn't have element with name '(.{1,200}?)',`)
	pastInteger   = regexp.MustCompile(`^Cannot parse input: expected '[,\]]' before: '(\.|[eE][+-]?)\d`)
	constraint    = regexp.MustCompile(`Constraint (.{1,200}?) for table`)
	fromShard     = regexp.MustCompile(`^(DB::\w+: )?Received from `)
	viewName      = regexp.MustCompile(viewMark + "((?:`[^`]*`|[\\w.])*[\\w`])")
	// trailer is where the server goes on from the cause to its input, its pipeline or its version.
	trailer = regexp.MustCompile(`\n|:? ?\(?[Ww]hile (reading the value|executing|pushing to view)|:? ?\(at row|\.? \([A-Z_]{5,}\)( \(version|\s*$)|\.? Stack trace`)
)

// explain classifies the exception and words it without row data. MaybeWritten assumes that the server
// had the whole batch.
func (e *exception) explain(r *request) *Error {
	result := &Error{Code: e.code, MaybeWritten: true}
	// Quoted input comes ahead of what the server adds, so a row's text cannot pass for these marks.
	parsedAt := -1
	if all := whileParsing.FindAllStringIndex(e.text, -1); all != nil {
		parsedAt = all[len(all)-1][0]
	}
	inView := strings.LastIndex(e.text, viewMark) > parsedAt
	result.ShardFault = strings.LastIndex(e.text, shardMark) > parsedAt || fromShard.MatchString(e.text)
	parsing := parsedAt >= 0 && !inView && !result.ShardFault
	hasRows := r.batch != nil || r.sample != nil

	result.Message = e.cause()
	switch {
	case e.code == codeMemoryLimit && isQueryMemoryLimit(e.text), limitCodes[e.code] && !parsing:
		result.Class, result.MaybeWritten = TooLarge, !parsing
	case transientCodes[e.code], e.isCutStream(parsing, r):
		result.Class, result.MaybeWritten = Transient, !parsing
	case e.code == codeTooManyParts && strings.Contains(e.text, "Too many partitions"):
		result.Class, result.MaybeWritten = TooLarge, false
	case overloadCodes[e.code]:
		result.Class, result.MaybeWritten = Transient, false
	case hasRows && e.isAboutRow(parsing, r.batch != nil && len(r.batch.Target.Settings) > 0):
		result.Class, result.MaybeWritten, result.Message = BadRow, false, e.rowFault()
		if !inView {
			result.Row, _ = strconv.Atoi(lastMatch(atRow, e.text))
		}
	case r.batch != nil && settingValueCodes[e.code]:
		result.Class, result.MaybeWritten = Setup, false
		result.Message = "one of these settings has a value of the wrong type: " +
			strings.Join(slices.Sorted(maps.Keys(r.batch.Target.Settings)), ", ")
	case setupCodes[e.code] || loginCodes[e.code] || rowFaults[e.code] != "":
		result.Class, result.MaybeWritten = Setup, false
	}
	result.AfterParsing = !parsing && (result.Class == BadRow || e.code == codeTooManyParts)

	result.Cause = result.Class
	if result.ShardFault {
		result.blameShard()
	}
	if inView {
		result.Class, result.MaybeWritten = ViewFailed, true
		result.Message = "the view " + lastMatch(viewName, e.text) + " failed: " + result.Message
	}
	result.Message += fmt.Sprintf(" (ClickHouse code %d)", e.code)
	return result
}

// isCutStream tells the end of a connection to a shard from that of a row or a setting's value, which
// have the same codes.
func (e *exception) isCutStream(parsing bool, r *request) bool {
	ended := e.code == int(proto.ErrAttemptToReadAfterEOF) || e.code == int(proto.ErrCannotReadAllData)
	ofSetting := r.batch != nil && len(r.batch.Target.Settings) > 0 && strings.Contains(strings.ToLower(e.text), "setting")
	return ended && !parsing && !ofSetting && !whileComputed.MatchString(e.text)
}

func isQueryMemoryLimit(text string) bool {
	return strings.Contains(text, "Query memory limit exceeded") || strings.Contains(text, "Memory limit (for query)")
}

func (e *exception) isAboutRow(parsing, hasSettings bool) bool {
	if parsing || e.code == codeViolated {
		return true
	}
	if whileComputed.MatchString(e.text) {
		return e.code != codeAccessDenied
	}
	return rowFaults[e.code] != "" && (!hasSettings || !settingValueCodes[e.code])
}

// cause returns the first sentences of the text, for an exception that is not about a row.
func (e *exception) cause() string {
	text := e.text
	if e.code == int(proto.ErrSyntaxError) {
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
func (e *exception) rowFault() string {
	text := strings.TrimPrefix(e.text, "DB::Exception: ")
	if stray := strayKey.FindStringSubmatch(text); stray != nil && stray[1] == "Unknown" {
		return fmt.Sprintf("there is no column %q that takes values", stray[2])
	} else if stray != nil {
		return fmt.Sprintf("the key %q occurs twice", stray[2])
	}
	if e.code == codeViolated {
		return "the constraint " + lastMatch(constraint, text) + " is violated"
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

// lastMatch returns the first group with any text in the last match, or "".
func lastMatch(pattern *regexp.Regexp, text string) string {
	for _, match := range slices.Backward(pattern.FindAllStringSubmatch(text, -1)) {
		return cmp.Or(match[1:]...)
	}
	return ""
}
