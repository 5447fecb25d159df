package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// nearest returns the valid word that the user most likely meant.
func nearest(word string, valid []string) string {
	word = fold(word)
	distance := func(candidate string) int {
		candidate = fold(candidate)
		edits := levenshtein.ComputeDistance(word, candidate)
		if len(word) > 2 && (strings.Contains(word, candidate) || strings.Contains(candidate, word)) {
			return min(edits, 2) // "clickhouse-url" is near "clickhouse", however long the addition
		}
		return edits
	}
	return slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
}

// fold makes max-wait, max_wait and maxWait equal.
func fold(word string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(word, func(r rune) bool {
		return r == '-' || r == '_' || r == ' '
	}), ""))
}

// quote shows a user's text in a message, unless it may be a URL with a password.
func quote(text string) string {
	if strings.Contains(text, "@") || strings.Contains(text, "://") || strings.Contains(strings.ToLower(text), "password=") {
		return "(a URL, not shown)"
	}
	return fmt.Sprintf("%.60q", text)
}
