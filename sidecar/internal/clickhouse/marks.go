package clickhouse

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// The server adds these marks to an exception's text, to say where it arose.
const (
	viewMark  = "while pushing to view "
	shardMark = "Insertion status:"
)

var (
	atRow        = regexp.MustCompile(`\(at row (\d+)\)|is violated at row (\d+)`)
	whileParsing = regexp.MustCompile(`\(at row \d+\)|While executing \w+InputFormat|\(while reading the value of key `)
	// whileComputed marks a function that failed on a value, or an aggregate function of a projection or view.
	whileComputed = regexp.MustCompile(`while executing 'FUNCTION (\w+)|while converting source column|While executing AggregatingTransform`)
	fromShard     = regexp.MustCompile(`^(DB::\w+: )?Received from `)
	viewName      = regexp.MustCompile(viewMark + "((?:`[^`]*`|[\\w.])*[\\w`])")
	// trailer is where the server goes on from the cause to its input, its pipeline or its version.
	trailer = regexp.MustCompile(`\n|:? ?\(?[Ww]hile (reading the value|executing|pushing to view)|:? ?\(at row|\.? \([A-Z_]{5,}\)( \(version|\s*$)|\.? Stack trace`)
)

// An origin is where an exception arose.
type origin struct {
	// parsing means that the server was still reading the batch.
	parsing         bool
	inView, onShard bool
}

func (e *exception) origin() origin {
	// Quoted input comes ahead of what the server adds, so a row's text cannot pass for these marks.
	parsedAt := -1
	if all := whileParsing.FindAllStringIndex(e.text, -1); all != nil {
		parsedAt = all[len(all)-1][0]
	}
	inView := strings.LastIndex(e.text, viewMark) > parsedAt
	onShard := strings.LastIndex(e.text, shardMark) > parsedAt || fromShard.MatchString(e.text)
	return origin{parsing: parsedAt >= 0 && !inView && !onShard, inView: inView, onShard: onShard}
}

// lastMatch returns the first group with any text in the last match, or "".
func lastMatch(pattern *regexp.Regexp, text string) string {
	for _, match := range slices.Backward(pattern.FindAllStringSubmatch(text, -1)) {
		return cmp.Or(match[1:]...)
	}
	return ""
}
