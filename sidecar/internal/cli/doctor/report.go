package doctor

import (
	"fmt"
	"io"
	"slices"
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
	// repeats counts the findings that were not printed, as they had been said.
	repeats int
	// said has the section's findings and notes. Several tables or addresses can give the same one.
	said []string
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
	r.said = nil
	fmt.Fprintln(r.out, printable(title))
}

func (r *report) pass(format string, args ...any) { r.paragraph("ok", fmt.Sprintf(format, args...)) }

// note says what is worth knowing, and needs no fix.
func (r *report) note(text string) {
	if r.isNew(text) {
		r.paragraph("note", text)
	}
}

func (r *report) warn(f fix, format string, args ...any) {
	r.finding("warn", &r.warnings, fmt.Sprintf(format, args...), f)
}

func (r *report) fail(f fix, format string, args ...any) {
	r.finding("FAIL", &r.failures, fmt.Sprintf(format, args...), f)
}

func (r *report) finding(label string, count *int, text string, f fix) {
	if !r.isNew(text) {
		r.repeats++
		return
	}
	*count++
	r.paragraph(label, text)
	r.paragraph("", "Fix: "+f.advice)
	for _, command := range f.commands {
		for line := range strings.SplitSeq(command, "\n") {
			fmt.Fprintln(r.out, margin+"  "+printable(line))
		}
	}
}

// isNew holds once for each text in a section.
func (r *report) isNew(text string) bool {
	if slices.Contains(r.said, text) {
		return false
	}
	r.said = append(r.said, text)
	return true
}

func (r *report) paragraph(label, text string) {
	wrapped := wordwrap.WrapString(printable(text), uint(width-len(margin)))
	fmt.Fprintf(r.out, "  %-6s%s\n", label, strings.ReplaceAll(wrapped, "\n", "\n"+margin))
}

func (r *report) findings() int { return r.failures + r.warnings + r.repeats }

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
