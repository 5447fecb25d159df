package clickhouse

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// An exception is a server's refusal as it came. Its text may quote rows.
type exception struct {
	code proto.Error
	text string
	// cut means that the end of the text is missing, where it would name a view or a shard.
	cut bool
}

func (e *exception) Error() string { return fmt.Sprintf("ClickHouse error %d", int(e.code)) }

// explain classifies the exception and words it without row data. It assumes that the server had the
// whole batch.
func (e *exception) explain(r *request) *Error {
	from := e.origin()
	result := e.classify(r, from)
	result.Code = int(e.code)
	result.Cause = result.Class
	result.AfterParsing = !from.parsing && (result.Class == BadRow || e.code == proto.ErrTooManyParts || tableStateCodes[e.code])
	result.MaybeWritten = result.MaybeWritten || e.cut
	if from.onShard {
		result.ShardFault = true
		result.MaybeWritten = true
		result.Row = 0 // a shard numbers its own share of the rows
		result.Message = "a shard failed: " + result.Message
	}
	if from.inView {
		result.Class = ViewFailed
		result.MaybeWritten = true
		result.Row = 0
		result.Message = "the view " + lastMatch(viewName, e.text) + " failed: " + result.Message
	}
	result.Message += fmt.Sprintf(" (ClickHouse code %d)", result.Code)
	return result
}

// classify takes the exception for the table's own.
func (e *exception) classify(r *request, from origin) *Error {
	hasRows := r.batch != nil || r.sample != nil
	hasSettings := r.batch != nil && len(r.batch.Target.Settings) > 0
	switch {
	case e.isQueryMemoryLimit(), limitCodes[e.code] && !from.parsing:
		return &Error{Class: TooLarge, MaybeWritten: !from.parsing, Message: e.cause()}
	case transientCodes[e.code], e.isCutStream(from, hasSettings):
		return &Error{Class: Transient, MaybeWritten: !from.parsing, Message: e.cause()}
	case e.code == proto.ErrReadonly && strings.Contains(e.text, "Replica "):
		// A replica that has lost Keeper, under the code of a user who may not write.
		return &Error{Class: Transient, MaybeWritten: true, Message: e.cause()}
	case e.code == proto.ErrTooManyParts && strings.Contains(e.text, "Too many partitions"):
		return &Error{Class: TooLarge, Message: e.cause()}
	case overloadCodes[e.code], e.code == proto.ErrTooFewLiveReplicas:
		return &Error{Class: Transient, Message: e.cause()}
	case hasRows && e.isAboutRow(from, hasSettings):
		row, _ := strconv.Atoi(lastMatch(atRow, e.text))
		partly := r.batch != nil && r.batch.CommitEachPart && !e.precedesParts(from)
		return &Error{Class: BadRow, Row: row, MaybeWritten: partly, Message: e.rowFault(from)}
	case r.batch != nil && settingValueCodes[e.code]:
		names := e.suspects(r.batch.Target.Settings)
		return &Error{Class: Setup, Message: "one of these settings has a value of the wrong type: " + strings.Join(names, ", ")}
	case setupCodes[e.code] || e.code == errPermanentlyReadOnly || loginCodes[e.code] || rowFaults[e.code] != "":
		return &Error{Class: Setup, Message: e.cause()}
	}
	return &Error{Class: Transient, MaybeWritten: true, Message: e.cause()}
}

// suspects returns the settings that the server names, or else those whose value it quotes, or else all.
func (e *exception) suspects(settings map[string]string) []string {
	var named, quoted []string
	all := slices.Sorted(maps.Keys(settings))
	for _, name := range all {
		if sqltext.Mentions(e.text, name) {
			named = append(named, name)
		}
		if strings.Contains(e.text, sqltext.QuoteText(settings[name])) {
			quoted = append(quoted, name)
		}
	}
	switch {
	case named != nil:
		return named
	case quoted != nil:
		return quoted
	}
	return all
}

func (e *exception) isQueryMemoryLimit() bool {
	return e.code == proto.ErrMemoryLimitExceeded &&
		(strings.Contains(e.text, "Query memory limit exceeded") || strings.Contains(e.text, "Memory limit (for query)"))
}

// isCutStream tells the end of a connection to a shard from that of a row or a setting's value, which
// have the same codes.
func (e *exception) isCutStream(from origin, hasSettings bool) bool {
	ended := e.code == proto.ErrAttemptToReadAfterEOF || e.code == proto.ErrCannotReadAllData
	ofSetting := hasSettings && strings.Contains(strings.ToLower(e.text), "setting")
	return ended && !from.parsing && !ofSetting && !whileComputed.MatchString(e.text)
}

func (e *exception) isAboutRow(from origin, hasSettings bool) bool {
	switch {
	case from.parsing, e.code == proto.ErrViolatedConstraint:
		return true
	case e.code == proto.ErrBadArguments && strings.Contains(e.text, unevenMap):
		return true
	case whileComputed.MatchString(e.text):
		return e.code != proto.ErrAccessDenied
	}
	return rowFaults[e.code] != "" && (!hasSettings || !settingValueCodes[e.code])
}

// precedesParts reports whether a row was surely refused before the server built the first part.
func (e *exception) precedesParts(from origin) bool {
	unevenNested := e.code == proto.ErrSizesOfArraysDontMatch && !whileComputed.MatchString(e.text)
	return from.parsing || e.code == proto.ErrViolatedConstraint || unevenNested
}
