package report

import "strings"

// Tables are the results of sections as Markdown, by title.
type Tables map[string]string

const heading = "\n### "

// Markdown puts each table under its title, in the order of the titles.
func (t Tables) Markdown(titles []string) string {
	var text strings.Builder
	for _, title := range titles {
		if table, found := t[title]; found {
			text.WriteString(heading + title + "\n\n" + table)
		}
	}
	return text.String()
}

// KeepOthers adds those tables of an earlier Markdown that t lacks.
func (t Tables) KeepOthers(markdown string) {
	for _, section := range strings.Split(markdown, heading)[1:] {
		title, table, _ := strings.Cut(section, "\n\n")
		if t[title] == "" {
			t[title] = table
		}
	}
}

// Goals counts the verdicts in the tables.
func (t Tables) Goals() (met, missed int) {
	for _, table := range t {
		met += strings.Count(table, metMark+" ")
		missed += strings.Count(table, missedMark+" ")
	}
	return met, missed
}
