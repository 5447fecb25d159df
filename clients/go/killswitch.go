package outrigger

import (
	"log/slog"
	"slices"
	"strings"

	"outrigger/protocol"
)

var (
	// The Node client reads the same variable, so its calls are known words here too.
	switchableCalls = map[string]protocol.Type{
		"decode": protocol.TypeDecode, "rows": protocol.TypeRows, "insert": protocol.TypeInsert, "insertrows": protocol.TypeInsertRows,
	}
	noWords  = []string{"0", "false", "no", "off"}
	yesWords = []string{"1", "true", "yes", "on", "all"}
)

// A killSwitch is the parsed value of OUTRIGGER_DISABLED.
type killSwitch struct {
	all   bool
	calls []protocol.Type
}

// parseKillSwitch takes a word that is neither a call nor a "no" to mean all calls: whoever set it
// wanted something off.
func parseKillSwitch(value string) killSwitch {
	var calls []protocol.Type
	plain := strings.NewReplacer(",", " ", "_", "", "-", "").Replace(strings.ToLower(value))
	for word := range strings.FieldsSeq(plain) {
		if slices.Contains(noWords, word) {
			continue
		}
		if call, ok := switchableCalls[word]; ok {
			calls = append(calls, call)
			continue
		}
		if !slices.Contains(yesWords, word) {
			slog.Warn("OUTRIGGER_DISABLED has an unknown word, so every call is switched off; use 1, 0 or a list of decode, rows, insert, insertRows",
				"word", word)
		}
		return killSwitch{all: true}
	}
	return killSwitch{calls: calls}
}

func (k killSwitch) covers(call protocol.Type) bool { return k.all || slices.Contains(k.calls, call) }
