package lines

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
)

func split(t *testing.T, body string, columns ...string) (rows []string, bad []int) {
	t.Helper()
	account := memory.Unlimited()
	defer account.Close()
	lines, err := Split(NewLayout("t", columns), []byte(body), account, 1<<20, func(row int, _ string) error {
		bad = append(bad, row)
		return nil
	})
	if err != nil {
		return nil, nil
	}
	for row := range lines.Rows() {
		rows = append(rows, string(lines.row(row)))
	}
	return rows, bad
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	want := []string{`{"a":"}\"\\"}`, `{"a":[{}]}`}
	for name, body := range map[string]string{
		"plain":            want[0] + "\n" + want[1] + "\n",
		"no final newline": want[0] + "\n" + want[1],
		"windows":          "\ufeff" + want[0] + "\r\n" + want[1] + "\r\n\r\n",
		"joined files":     "\ufeff" + want[0] + "\n\ufeff" + want[1],
		"padded":           "\n \t\n  " + want[0] + ",\n\t" + want[1] + " \n",
	} {
		if rows, bad := split(t, body); !slices.Equal(rows, want) || bad != nil {
			t.Errorf("%s: rows %q, bad %v", name, rows, bad)
		}
	}
}

func TestALineThatCouldRunIntoItsNeighbourIsMalformed(t *testing.T) {
	for _, line := range []string{`{"a":`, `{"a":{"b":1}`, `{"a":"x}`, `{"a":"x\"}`, `{"a":1}{"a":2}`, `[1]`, `null`, `}`} {
		if _, bad := split(t, "{}\n\n"+line+"\n{}"); !slices.Equal(bad, []int{1}) {
			t.Errorf("%s: bad rows %v", line, bad)
		}
	}
	if _, bad := split(t, "[1]\n{}", "a"); !slices.Equal(bad, []int{1}) {
		t.Errorf("an object among arrays: bad rows %v", bad)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for body, want := range map[string]string{"{}\n{}\n{}": "--max-rows", "\xff\xfe{\x00}\x00": "UTF-16"} {
		_, err := Split(NewLayout("t", nil), []byte(body), memory.Unlimited(), 2, nil)
		if _, ok := errors.AsType[*protocol.Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", body, err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("{\"a\":\"\\\"}\"}\r\n\n{\"b\":[1,{}]},\n{")
	f.Fuzz(func(t *testing.T, body string) {
		rows, bad := split(t, body)
		for i, row := range rows {
			object := row[0] == '{' && json.Valid([]byte(row))
			// Whatever passes must not be the start of a longer value, nor a value with more behind it.
			var first json.RawMessage
			shorter := json.NewDecoder(strings.NewReader(row)).Decode(&first) == nil && len(first) < len(row)
			if malformed := slices.Contains(bad, i); (object && malformed) || (shorter && !malformed) || strings.Contains(row, "\n") {
				t.Fatalf("row %q: malformed is %v", row, malformed)
			}
		}
	})
}
