package lines

import "outrigger/sidecar/internal/otlp/jsonscan"

// readPlain is the quick way for most values: text without escapes, and digits alone that fit their type.
// For any other it reads nothing, and returns false.
func (r *reader) readPlain(f *field) bool {
	data, start := r.scanner.Data, r.scanner.Pos
	if start >= len(data) || f.nulls != nil {
		return false
	}
	if data[start] == '"' {
		if f.kind != textKind {
			return false
		}
		end := jsonscan.PlainEnd(data, start+1)
		if end == len(data) || data[end] != '"' || end == start+1 {
			return false
		}
		r.putInNode(f.node, data[start+1:end])
		r.scanner.Pos = end + 1
		return true
	}

	// 19 digits cannot overflow.
	var number uint64
	end, limit := start, min(len(data)-1, start+19)
	for ; end < limit && data[end]-'0' <= 9; end++ {
		number = 10*number + uint64(data[end]-'0')
	}
	if after := data[end]; end == start || number >= f.plainBelow || (after != ',' && after != '}' && after != ']') {
		return false
	}
	r.streams[f.node.Stream].PutNumber(number, f.typ.Width)
	r.scanner.Pos = end
	return true
}
