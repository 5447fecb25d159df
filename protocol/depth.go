package protocol

// MaxDepth bounds the nesting of a payload. The request has depth 0, and each message or JSON
// object is one deeper than the one that holds it.
const MaxDepth = 100

// TooDeep returns the error for a payload that is nested past MaxDepth.
func TooDeep() *Error {
	return Errorf(TooLarge, "the payload's nesting depth is past the limit of %d messages", MaxDepth)
}
