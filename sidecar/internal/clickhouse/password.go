package clickhouse

// URLIfPublic returns a URL in a form that may be stored. It reports false if the URL has a password,
// or is malformed and so might.
func URLIfPublic(text string) (string, bool) {
	e, err := parseURL(text)
	if err != nil || e.password != "" {
		return "", false
	}
	return e.spell(false), true
}
