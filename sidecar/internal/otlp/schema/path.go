package schema

import (
	"fmt"
	"strings"
)

// maxPathBytes keeps the start of a path, which says where to look, and drops its deep end.
const maxPathBytes = 200

// A pathError says where in a request its cause lies.
type pathError struct {
	path  string
	cause error
}

func (e *pathError) Unwrap() error { return e.cause }

func (e *pathError) Error() string {
	path := strings.TrimPrefix(e.path, ".")
	if len(path) > maxPathBytes {
		path = path[:maxPathBytes] + "…"
	}
	return path + ": " + e.cause.Error()
}

// InField puts a field's name at the front of an error's path.
func InField(name string, err error) error { return prepend("."+name, err) }

// AtIndex puts a place in a list at the front of an error's path.
func AtIndex(index int, err error) error { return prepend(fmt.Sprintf("[%d]", index), err) }

func prepend(step string, err error) error {
	if inner, ok := err.(*pathError); ok { //nolint:errorlint // only the outermost error's path continues this one
		return &pathError{step + inner.path, inner.cause}
	}
	return &pathError{step, err}
}
