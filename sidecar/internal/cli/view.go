package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"outrigger/protocol"
)

const (
	// rateWindow spans two of the default batch waits; a shorter one would show rates that jump to 0.
	rateWindow = 10 * time.Second
	// figures lays out what follows a table's name.
	figures      = " %6s %4s %7s %4s %7s %4s %5s %5s"
	figuresWidth = 50
	minNameWidth = 12
)

// A history is the samples of the last rateWindow, oldest first.
type history []*protocol.Stats

// add records a sample, and returns the view that ends with it.
func (h *history) add(now *protocol.Stats) view {
	if len(*h) > 0 {
		if last := (*h)[len(*h)-1]; last.PID != now.PID || last.UptimeMs > now.UptimeMs {
			*h = nil // the sidecar has restarted
		}
	}
	for len(*h) > 1 && now.UptimeMs-(*h)[1].UptimeMs >= rateWindow.Milliseconds() {
		*h = (*h)[1:]
	}
	v := view{before: &protocol.Stats{}, now: now}
	if len(*h) > 0 {
		v.before = (*h)[0]
	}
	*h = append(*h, now)
	return v
}

// A view is what top shows of the time between two samples.
type view struct{ before, now *protocol.Stats }

func (v view) perSecond(before, now int64) float64 {
	return float64(max(now-before, 0)) * 1000 / float64(max(v.now.UptimeMs-v.before.UptimeMs, 1))
}

// lines lays the view out for a screen. A width or height of 0 is unlimited.
func (v view) lines(width, height int) []string {
	now := v.now
	threads := plural(now.Threads, "thread")
	if now.Threads == 0 {
		threads = "SWITCHED OFF"
	}
	work := map[string]int64{}
	for call, calls := range now.Calls {
		if call != string(protocol.TypeStats) && call != string(protocol.TypePing) {
			work[call] = calls
		}
	}
	total := func(name string, n int64) string { return name + " " + brief(float64(n)) }
	lines := slices.Concat(
		[]string{
			fmt.Sprintf("outrigger %s   up %s   %s   %s", printable(now.Release), age(now.UptimeMs), threads, plural(now.Connections, "connection")),
			fmt.Sprintf("CPU      %.0f%%", v.perSecond(v.before.CPUMicros, now.CPUMicros)/1e4),
			fmt.Sprintf("Memory   %s held of a budget of %s; %s resident", size(now.MemoryBytes), size(now.MemoryBudgetBytes), size(now.ResidentBytes)),
		},
		queueLines(now.Queue),
		listing("Calls/s", work, width, func(call string, n int64) string { return call + " " + brief(v.perSecond(v.before.Calls[call], n)) }),
		listing("Errors", now.Errors, width, total),
		listing("Skipped", now.Skipped, width, total),
		[]string{""},
	)
	room := math.MaxInt
	if height > 0 {
		room = max(height-len(lines)-2, 1)
	}
	return append(lines, v.tableLines(width, room)...)
}

func queueLines(queue protocol.QueueStats) []string {
	lines := []string{queueLine(queue)}
	if queue.Refused > 0 {
		lines = append(lines, "Refused  "+plural(int(queue.Refused), "queued call")+"; see 'outrigger queue'")
	}
	return lines
}

// listing shows counts after a title, the largest first, on as many lines as the width needs.
func listing(title string, counts map[string]int64, width int, format func(string, int64) string) []string {
	const indent = "         "
	line := title + indent[len(title):]
	if len(counts) == 0 {
		return []string{line + "none"}
	}
	var lines []string
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	for i, name := range names {
		item := format(printable(name), counts[name])
		switch {
		case i == 0:
			line += item
		case width > 0 && len(line)+len(item)+3 > width:
			lines, line = append(lines, line), indent+item
		default:
			line += "   " + item
		}
	}
	return append(lines, line)
}

// tableLines shows at most room lines below the heading, the busiest table first.
func (v view) tableLines(width, room int) []string {
	if len(v.now.Tables) == 0 {
		return []string{"No table has been written to yet."}
	}
	rowsBefore := map[[2]string]int64{}
	for _, t := range v.before.Tables {
		rowsBefore[[2]string{t.Tenant, t.Table}] = t.Rows
	}
	rate := func(t protocol.TableStats) float64 {
		return v.perSecond(rowsBefore[[2]string{t.Tenant, t.Table}], t.Rows)
	}
	tables := slices.SortedStableFunc(slices.Values(v.now.Tables), func(a, b protocol.TableStats) int { return cmp.Compare(rate(b), rate(a)) })
	var more []string
	if len(tables) > room {
		tables, more = tables[:room-1], []string{fmt.Sprintf("and %d more", len(tables)-room+1)}
	}

	nameWidth := minNameWidth
	for _, t := range tables {
		nameWidth = max(nameWidth, utf8.RuneCountInString(tableName(t)))
	}
	if width > 0 {
		nameWidth = max(min(nameWidth, width-figuresWidth), minNameWidth)
	}
	lines := []string{fmt.Sprintf("%-*s"+figures, nameWidth, "TABLE", "ROWS/S", "ROWS", "INSERTS", "FILL", "COMPACT", "WIDE", "RETRY", "FAILS")}
	count := func(n int64) string { return brief(float64(n)) }
	for _, t := range tables {
		compact, wide := count(t.CompactParts), count(t.WideParts)
		if t.CompactParts+t.WideParts == 0 {
			compact, wide = "-", "-"
		}
		lines = append(lines, fmt.Sprintf("%-*s"+figures, nameWidth, shorten(tableName(t), nameWidth), brief(rate(t)), count(t.Rows),
			count(t.Batches), fmt.Sprintf("%.0f%%", min(100*t.Fill, 999)), compact, wide, count(t.Retries), count(t.Errors)))
	}
	return append(lines, more...)
}

func tableName(t protocol.TableStats) string {
	if t.Tenant == protocol.DefaultTenant {
		return printable(t.Table)
	}
	return printable(t.Tenant + "/" + t.Table)
}

// brief writes a number in at most four characters.
func brief(number float64) string {
	unit := ""
	for _, larger := range []string{"k", "M", "G", "T", "P"} {
		if number < 999.5 {
			break
		}
		number, unit = number/1000, larger
	}
	if number < 9.95 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", number), ".0") + unit
	}
	return fmt.Sprintf("%.0f%s", number, unit)
}
