package lines

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/compress"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
)

var everyKind = tableOf("n UInt8", "s String", "at DateTime('Europe/Berlin')", "ms DateTime64(3)", "a Array(Nullable(Int32))", "m Map(LowCardinality(String), Float32)",
	"t Tuple(x UInt8, y Decimal(5, 2))", "j JSON(d Date)", "e.a Array(UInt8)", "e.b Array(String)", "d Dynamic", "c UInt8 DEFAULT n + 1", "ip IPv6")

func TestAFaultNamesItsColumnAndQuotesNoValue(t *testing.T) {
	layout := must(NewLayout(everyKind, nil))
	for line, want := range map[string]string{
		`{"n":300}`:                            `column "n" cannot take a value as UInt8: the value is out of the type's range`,
		`{"a":[1,3e9]}`:                        `column "a" cannot take a value as Int32: the value is out`,
		`{"m":{"secret":1e39}}`:                `column "m" cannot take a value as Float32: the value is out`,
		`{"a":"secret"}`:                       `it is text, and not an array`,
		`{"at":"2026-03-29 02:30:00"}`:         `skip that time`,
		`{"at":"03/01/2026 09:00"}`:            `whether the day or the month comes first`,
		`{"at":"2200-01-01"}`:                  `outside 1970-01-01 to 2106-02-07`,
		`{"ms":1772355601.5}`:                  `put seconds in quotes`,
		`{"t":{"z":1}}`:                        `the key "z", which the type lacks`,
		`{"t":{"x":1,"x":2}}`:                  `the key "x" twice`,
		`{"t":[1]}`:                            `it has 1 elements, and not 2`,
		`{"e":[{"a":256}]}`:                    `column "e" cannot take a value as UInt8`,
		`{"e":[],"e.a":[]}`:                    `the key "e.a" occurs twice`,
		`{"j":{"d":"2026-02-30"}}`:             `column "j" cannot take a value as Date: the calendar has no such day`,
		`{"j":{"v":NaN}}`:                      `no finite JSON number`,
		"{\"j\":{\"v\":\"\xff\"}}":             `it is not UTF-8`,
		`{"n":1,"N":2}`:                        `the key "n" occurs twice`,
		`{"typo":"secret"}`:                    `there is no column "typo"`,
		`{"s":"secret`:                         `the line ends before its row does`,
		`{"n":1}{"n":2}`:                       `the line goes on after the end of its row`,
		`{"n":1 "s":"secret"}`:                 `malformed JSON at byte 8`,
		`{"d":[1}`:                             `expected ',' or ']'`,
		`["secret"]`:                           `the line is not a JSON object`,
		`{"d":` + strings.Repeat("[", 100_000): `nested more than 1000 deep`,
	} {
		got := read(t, layout, `{"n":1}`+"\n\n"+line+"\n"+`{"n":2}`)
		if message := got.faults[1].Message; len(got.faults) != 1 || !strings.Contains(message, want) || strings.Contains(message, "secret") {
			t.Errorf("%.60s: %v", line, got.faults)
		} else if good := got.ranges[0]; good.Rows() != 2 || good.Item(1) != 2 {
			t.Errorf("%.60s: its neighbours are lost", line)
		}
	}
}

func TestEachLimitIsARefusal(t *testing.T) {
	table := tableOf("n UInt16", "wide FixedString(200)")
	table.PartitionKey = "n"
	for words, change := range map[string]func(*Input){
		"--max-rows":         func(in *Input) { in.MaxRows = 2 },
		"--max-output-bytes": func(in *Input) { in.MaxOutputBytes = 500 },
		"2 partitions":       func(in *Input) { in.MaxPartitions = 2 },
	} {
		in := inputFor(nil, nil)
		change(&in)
		_, err := must(NewLayout(table, nil)).Read([]byte("{\"n\":1}\n{\"n\":2}\n{\"n\":3}"), memory.NewBudget(1<<20).Open(), in)
		if refusal := protocol.AsError(err, ""); err == nil || refusal.Code != protocol.TooLarge || !strings.Contains(refusal.Message, words) {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestATimeThatATTLWouldWrapIsRefused(t *testing.T) {
	table := tableOf("at DateTime64(3)", "other DateTime64(3)")
	table.TTL = "toDateTime(at) + toIntervalDay(30)"
	if got := read(t, must(NewLayout(table, nil)), `{"other":"2200-01-01"}`+"\n"+`{"at":"2200-01-01"}`); len(got.faults) != 1 || got.faults[1].Message == "" {
		t.Fatal(got.faults)
	}
}

func TestAWeekThatBeginsOnMondayIsNotPartedOnSunday(t *testing.T) {
	table := tableOf("at DateTime")
	table.PartitionKey = "toStartOfWeek(at, 1, 'UTC')"
	if got := read(t, must(NewLayout(table, nil)), `{"at":"2026-03-07"}`+"\n"+`{"at":"2026-03-08"}`); len(got.ranges) != 1 {
		t.Fatalf("%d segments", len(got.ranges))
	}
}

func TestTheMembersOfALongKeyDoNotEachCostItsLength(t *testing.T) {
	var members strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&members, `"k%d":1,`, i)
	}
	got := read(t, must(NewLayout(everyKind, nil)), `{"j":{"`+strings.Repeat("k", 1<<20)+`":{`+members.String()+`}}}`)
	if got.err != nil || len(got.ranges) != 1 {
		t.Fatal(got.err, got.faults)
	}
}

func textOf(l *Layout, ranges []rows.Range) string {
	body := must(rows.EncodeInMemory(func(w *rows.Writer) error {
		writeText(w, l.formOf(ranges).columns, ranges)
		return nil
	}))
	text := make([]byte, body.RawBytes)
	must(io.ReadFull(compress.NewReader(body.Open()), text))
	return string(text)
}

// What is read must be written as text that reads the same, and be sized and encoded without a panic.
func FuzzRead(f *testing.F) {
	f.Add(`{"n":1,"s":"a\u00e9\n","at":"Mon, 04 Jan 2027 10:00:00 +0100","ms":1772355601123,"a":[1,null,"2e1"],"m":{"k":1.5},"ip":"::1"}`)
	f.Add(`{"t":{"y":"-1.239"},"j":{"a":{"b":[1,{"c":null}]},"d":"2026-01-01","big":100000000000000000000},"e":[{"a":1},{"b":"x"}],"d":{"k":[1]},"c":5}` + "\n{}")
	f.Add(`{"at":"1/25/2026 3:04 pm","e":{"a":[1]},"m":[["k",2]],"s":{"raw":[true]}}` + "\n" + `{"at":1772355601.5,"n":300}`)
	table := *everyKind
	table.PartitionKey = "(toYYYYMM(at), n)"
	layout := must(NewLayout(&table, nil))
	f.Fuzz(func(t *testing.T, text string) {
		got := read(t, layout, text)
		counted := map[int]Fault{}
		wellFormed, err := Count([]byte(text), inputFor(counted, nil))
		if got.err != nil || err != nil {
			return
		}
		stored := 0
		for _, r := range got.ranges {
			stored += layout.NewSizer().Add(r, 1<<40)
			must(rows.EncodeInMemory(func(w *rows.Writer) error { return layout.Encode(w, []rows.Range{r}) }))
			written := textOf(layout, []rows.Range{r})
			again := read(t, layout, written)
			if len(again.faults) > 0 || again.ranges[0].Partition() != r.Partition() {
				t.Fatalf("%s is read again with %v", written, again.faults)
			}
			if twice := textOf(layout, again.ranges); len(twice) > len(written) {
				t.Fatalf("%s becomes %s", written, twice)
			}
		}
		if stored+len(got.faults) != wellFormed+len(counted) || stored > wellFormed {
			t.Fatalf("%d rows and %d faults, of %d and %d that are malformed", stored, len(got.faults), wellFormed, len(counted))
		}
	})
}
