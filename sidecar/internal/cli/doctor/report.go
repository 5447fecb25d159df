package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mitchellh/go-wordwrap"
)

const (
	width  = 80
	margin = "        "
)

// A report prints findings as they are made.
type report struct {
	out                io.Writer
	begun              bool
	failures, warnings int
}

// A fix is advice, and the commands or statements that carry it out.
type fix struct {
	advice   string
	commands []string
}

func advise(advice string, commands ...string) fix { return fix{advice, commands} }

func (r *report) section(title string) {
	if r.begun {
		fmt.Fprintln(r.out)
	}
	r.begun = true
	fmt.Fprintln(r.out, printable(title))
}

func (r *report) pass(format string, args ...any) { r.paragraph("ok", fmt.Sprintf(format, args...)) }

func (r *report) warn(f fix, format string, args ...any) {
	r.warnings++
	r.finding("warn", fmt.Sprintf(format, args...), f)
}

func (r *report) fail(f fix, format string, args ...any) {
	r.failures++
	r.finding("FAIL", fmt.Sprintf(format, args...), f)
}

func (r *report) finding(label, text string, f fix) {
	r.paragraph(label, text)
	r.paragraph("", "Fix: "+f.advice)
	for _, command := range f.commands {
		for line := range strings.SplitSeq(command, "\n") {
			fmt.Fprintln(r.out, margin+"  "+printable(line))
		}
	}
}

func (r *report) paragraph(label, text string) {
	wrapped := wordwrap.WrapString(printable(text), uint(width-len(margin)))
	fmt.Fprintf(r.out, "  %-6s%s\n", label, strings.ReplaceAll(wrapped, "\n", "\n"+margin))
}

func (r *report) findings() int { return r.failures + r.warnings }

func (r *report) summary() {
	if r.findings() == 0 {
		r.section("All is well.")
		return
	}
	r.section(english.Plural(r.failures, "failure", "") + ", " + english.Plural(r.warnings, "warning", "") + ".")
}

// printable keeps a name that somebody else chose from steering the terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func rounded(milliseconds int64) time.Duration {
	return (time.Duration(milliseconds) * time.Millisecond).Round(time.Second)
}

func size[Bytes int | int64 | float64](bytes Bytes) string { return humanize.IBytes(uint64(bytes)) }
