package tree

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/jsonscan"
)

// FromJSON returns the tape of what JSON.parse gives, in chunks that belong to the account.
func FromJSON(json []byte, account *memory.Account, maxOutputBytes int) ([][]byte, error) {
	text, err := jsonscan.UTF8(json, account)
	if err != nil {
		return nil, err
	}
	r := jsonReader{json: jsonscan.Scanner{Data: text}, account: account, tape: tape.NewWriter(account, maxOutputBytes)}
	r.recent = newRecent(text)
	defer r.recent.release()
	r.tape.Expect(len(text) / 32)
	if err := r.value(-1, false); err != nil {
		return nil, err
	}
	if !r.json.AtEnd() {
		return nil, r.json.Expected("the end, as a tree is one request")
	}
	account.Free(r.scratch)
	return r.tape.Finish()
}

type jsonReader struct {
	json    jsonscan.Scanner
	account *memory.Account
	tape    *tape.Writer
	recent  *recent
	scratch []byte // for unescaped text
}

func (r *jsonReader) value(outer int, inObject bool) error {
	switch first := r.json.Peek(); first {
	case '"':
		text, err := r.intern(r.json.String())
		r.tape.Text(text)
		return err
	case '{', '[':
		depth, err := r.json.Inner(outer, inObject)
		if err != nil {
			return err
		}
		if first == '[' {
			return r.array(depth)
		}
		if bytes.HasPrefix(r.json.Data[r.json.Pos:], []byte(`{"key"`)) {
			return r.attribute(depth)
		}
		return r.object(depth)
	}
	start := r.json.Pos
	bare := r.json.Bare()
	switch {
	case jsonscan.IsNumber(bare):
		number, _ := strconv.ParseFloat(string(bare), 64) // one that is too large is infinite, as in JavaScript
		r.tape.Number(number)
	case string(bare) == "true" || string(bare) == "false":
		r.tape.Bool(bare[0] == 't')
	case string(bare) == "null":
		r.tape.Null()
	default:
		r.json.Pos = start
		return r.json.Expected("a value")
	}
	return nil
}

// attribute is object for one that is likely to come again.
func (r *jsonReader) attribute(depth int) error {
	const enoughBytes = 256
	text, start := r.json.Data[r.json.Pos:], r.json.Pos
	// Its end is not known yet, but the first brace is close to it.
	most := text[:min(len(text), enoughBytes)]
	if brace := bytes.IndexByte(most, '}'); brace >= 0 {
		most = most[:brace]
	}
	slot := r.recent.slot(most)
	if size := r.recent.match(slot, text, 0, depth); size > 0 {
		r.tape.Repeat(slot.value)
		r.json.Pos += size
		return nil
	}
	err := r.object(depth)
	r.recent.remember(slot, r.json.Data[start:r.json.Pos], 0, depth, r.tape.Last())
	return err
}

func (r *jsonReader) object(depth int) error {
	r.json.Pos++
	r.tape.BeginObject()
	for more := !r.json.Take('}'); more; {
		key, err := r.intern(r.json.Key())
		if err != nil {
			return err
		}
		r.tape.KeyText(key)
		if err := r.value(depth, true); err != nil {
			return err
		}
		more, err = r.json.More('}')
		if err != nil {
			return err
		}
	}
	r.tape.End()
	return r.tape.Err()
}

func (r *jsonReader) array(depth int) (err error) {
	r.json.Pos++
	r.tape.BeginArray()
	for more := !r.json.Take(']'); more; {
		if err := r.value(depth, false); err != nil {
			return err
		}
		more, err = r.json.More(']')
		if err != nil {
			return err
		}
	}
	r.tape.End()
	return r.tape.Err()
}

// intern takes the results of the Scanner's String or Key.
func (r *jsonReader) intern(raw []byte, escaped bool, err error) (tape.Text, error) {
	if err != nil {
		return 0, err
	}
	if !escaped {
		return r.tape.Intern(raw), nil
	}
	r.scratch, err = r.account.Grow(r.scratch, len(raw))
	if err != nil {
		return 0, err
	}
	if text, exact := jsonscan.AppendUnescaped(r.scratch, raw); exact {
		return r.tape.Intern(text), nil
	}
	// UTF-8 cannot hold the lone surrogate that JSON.parse keeps.
	r.scratch, err = r.account.Grow(r.scratch, 2*len(raw))
	if err != nil {
		return 0, err
	}
	units := r.scratch
	for len(raw) > 0 {
		before, char, after := jsonscan.CutEscape(raw)
		units, raw = tape.AppendUTF16(units, before), after
		if utf16.IsSurrogate(char) {
			units = binary.LittleEndian.AppendUint16(units, uint16(char))
		} else if char >= 0 {
			units = tape.AppendUTF16(units, utf8.AppendRune(nil, char))
		}
	}
	return r.tape.InternUTF16(units), nil
}
