package jsonscan

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"outrigger/sidecar/internal/memory"
)

// ByteOrderMark starts the text that some editors and shells write.
const ByteOrderMark = "\xEF\xBB\xBF"

// IsUTF16 reports whether text starts with the byte order mark of UTF-16.
func IsUTF16(text []byte) bool {
	return len(text) >= 2 && (string(text[:2]) == "\xFF\xFE" || string(text[:2]) == "\xFE\xFF")
}

// UTF8 returns text in the encoding that its byte order mark names as UTF-8, without the mark.
func UTF8(text []byte, account *memory.Account) ([]byte, error) {
	if !IsUTF16(text) {
		return bytes.TrimPrefix(text, []byte(ByteOrderMark)), nil
	}
	out, err := account.Alloc(len(text)/2*3 + utf8.UTFMax)
	if err != nil {
		return nil, err
	}
	n, _, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Transform(out[:cap(out)], text, true)
	return out[:n], err
}

// readEscape returns the UTF-16 code unit of the escape that starts text, or a size of 0.
func readEscape(text []byte) (unit rune, size int) {
	if len(text) < 2 || text[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	var code [2]byte
	if len(text) < 6 || text[1] != 'u' {
		return 0, 0
	}
	if _, err := hex.Decode(code[:], text[2:6]); err != nil {
		return 0, 0
	}
	return rune(code[0])<<8 | rune(code[1]), 6
}

// CutEscape splits the raw text of a string around its first escape, and returns that escape's
// character, or -1 if there is none. The character can be a lone surrogate.
func CutEscape(raw []byte) (before []byte, char rune, after []byte) {
	at := bytes.IndexByte(raw, '\\')
	if at < 0 {
		return raw, -1, nil
	}
	char, size := readEscape(raw[at:])
	before, after = raw[:at], raw[at+size:]
	if utf16.IsSurrogate(char) {
		low, size := readEscape(after)
		if pair := utf16.DecodeRune(char, low); pair != utf8.RuneError {
			return before, pair, after[size:]
		}
	}
	return before, char, after
}

// AppendUnescaped appends the text of a raw string, which is never longer than it. A lone surrogate
// becomes U+FFFD, and exact is then false.
func AppendUnescaped(dst, raw []byte) (text []byte, exact bool) {
	exact = true
	for len(raw) > 0 {
		before, char, after := CutEscape(raw)
		dst, raw = append(dst, before...), after
		if char >= 0 {
			dst = utf8.AppendRune(dst, char)
			exact = exact && !utf16.IsSurrogate(char)
		}
	}
	return dst, exact
}
