package clickhouse

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	outrigger "outrigger/clients/go"
)

const (
	codeUnknownSetting     = 115
	codeViolatedConstraint = 469
)

// setupCodes are for no such column, table, database or setting; a setting that may not be changed; no
// right to insert; and a failed login.
var setupCodes = []int{16, 60, 81, codeUnknownSetting, 164, 452, 497, 516}

// Every driver has its own type of error, but each keeps the server's words.
var (
	serverCode = regexp.MustCompile(`(?i)\bcode: (\d+)`)
	refusedRow = regexp.MustCompile(`\(at row (\d+)\)`)
	word       = regexp.MustCompile(`\w+`)
)

// numberIn returns the number that a pattern finds in an error, or 0.
func numberIn(err error, pattern *regexp.Regexp) int {
	match := pattern.FindStringSubmatch(err.Error())
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1])
	return number
}

// unknownSetting returns the setting that the server does not know, or "". Its message may go on to suggest others.
func unknownSetting(err error, settings map[string]string) string {
	if numberIn(err, serverCode) != codeUnknownSetting {
		return ""
	}
	for _, name := range word.FindAllString(err.Error(), -1) {
		if _, found := settings[name]; found {
			return name
		}
	}
	return ""
}

// insertFailure says what a failed insert means for its rows, which have these indexes in the call's input.
func insertFailure(cause error, indexes []int, skipBadRows bool) *outrigger.Error {
	failure := &outrigger.Error{Code: outrigger.UnknownOutcome, Message: cause.Error(), ClickHouseCode: numberIn(cause, serverCode)}
	if row := numberIn(cause, refusedRow); row > 0 && row <= len(indexes) {
		failure.Row = indexes[row-1] + 1
	}
	network, _ := errors.AsType[*net.OpError](cause)

	// ClickHouse quotes the rows that it cannot read, and those stay out of messages.
	switch {
	case network != nil && network.Op == "dial":
		failure.Code = outrigger.Unavailable
	case failure.Row > 0 && strings.Contains(cause.Error(), "Unknown field"):
		failure.Code = outrigger.Misconfigured
		failure.Message = fmt.Sprintf("row %d has a key that is no column", failure.Row)
	case failure.Row > 0:
		failure.Code = outrigger.Rejected
		failure.Message = fmt.Sprintf("ClickHouse refused row %d with its code %d", failure.Row, failure.ClickHouseCode)
	case failure.ClickHouseCode == codeViolatedConstraint:
		failure.Code = outrigger.Rejected
		failure.Message = "a row violates a constraint of the table"
	case slices.Contains(setupCodes, failure.ClickHouseCode), errors.Is(cause, errBadAddress):
		failure.Code = outrigger.Misconfigured
	}
	if failure.Code == outrigger.Rejected && skipBadRows {
		failure.Code = outrigger.Unavailable
		failure.Message += ", and only the sidecar can skip such a row"
	}
	failure.Message = "in the fallback: " + failure.Message
	return failure.Because(cause)
}
