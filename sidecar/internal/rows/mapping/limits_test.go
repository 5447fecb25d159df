package mapping_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func TestRowLimit(t *testing.T) {
	plan, wire := builtinPlan(t, "traces"), items(span(), span(), span())
	_, err := tryMap(t, plan, wire, mapping.Input{MaxRows: 3})
	check(t, err)
	_, err = tryMap(t, plan, wire, mapping.Input{MaxRows: 2})
	wantError(t, err, protocol.TooLarge, "2 rows", "max-rows")
}

// logsOverDays has a log record for each day.
func logsOverDays(days uint64) (records []byte) {
	for day := range days {
		records = append(records, msg(2, fixed(1, (day+1)*86400e9))...)
	}
	return records
}

func TestPartitionLimit(t *testing.T) {
	plan, in := builtinPlan(t, "logs"), mapping.Input{MaxPartitions: 300}
	t.Run("a partition that comes again counts once", func(t *testing.T) {
		out, err := tryMap(t, plan, msg(1, msg(2, logsOverDays(300), logsOverDays(300))), in)
		check(t, err)
		equal(t, rowCount(out), 600)
	})
	t.Run("an earlier payload does not count", func(t *testing.T) {
		_, err := tryMap(t, plan, msg(1, msg(2, logsOverDays(2))), mapping.Input{MaxPartitions: 2})
		check(t, err)
	})
	t.Run("one too many is refused before the next row", func(t *testing.T) {
		in.MaxRows = 301
		_, err := tryMap(t, plan, msg(1, msg(2, logsOverDays(10_000))), in)
		wantError(t, err, protocol.TooLarge, "more than 300 partitions", "otel_logs", "timestamps")
	})
	t.Run("0 is no bound", func(t *testing.T) {
		equal(t, rowCount(mustMap(t, plan, msg(1, msg(2, logsOverDays(2000))))), 2000)
	})
}

func TestOutputLimitCountsWhatIsRepeated(t *testing.T) {
	large, empties := strings.Repeat("x", 1<<20), bytes.Repeat(msg(2), 1_000_000)
	stack := msg(2, str(5, ""), str(5, large), msg(3, varint(1, 1)), msg(2, msg(3)), msg(7, msg(1, make([]byte, 10000))))
	days := logsOverDays(5000)
	for name, payload := range map[string]struct {
		signal string
		wire   []byte
	}{
		"a resource's value": {"traces", msg(1, msg(1, attrs(1, "k", large)), msg(2, empties))},
		"a resource's key":   {"logs", msg(1, msg(1, attrs(1, large, 1)), msg(2, empties))},
		"repeated keys":      {"logs", msg(1, msg(1, bytes.Repeat(attrs(1, large[:1<<16], 1), 64)), msg(2, days))},
		"a function's name":  {"profiles", join(items(empties), stack)},
	} {
		t.Run(name, func(t *testing.T) {
			account := memory.Unlimited()
			defer account.Close()
			_, err := builtinPlan(t, payload.signal).Map(payload.wire, account, mapping.Input{ReceivedAt: exampleInput.ReceivedAt, MaxOutputBytes: 1 << 30})
			wantError(t, err, protocol.TooLarge, "1073741824", "max-output-bytes")
			equal(t, account.Wanted() < 32<<20, true)
		})
	}
	out := mustMap(t, builtinPlan(t, "traces"), msg(1, msg(1, attrs(1, "k", large)), msg(2, empties[:2000])))
	_, err := mapping.Rows(out.Segments, memory.Unlimited(), 1000)
	wantError(t, err, protocol.TooLarge, "max-output-bytes")
}

func TestSegmentsHoldAboutThePayloadsSize(t *testing.T) {
	for _, signal := range otlpgen.Signals[:3] {
		part := otlpgen.Protobuf(otlpgen.Realistic(signal, 2000, otlpgen.Typical, 1))
		wire, account := bytes.Repeat(part, 16<<20/len(part)), memory.Unlimited()
		out, err := builtinPlan(t, signal).Map(wire, account, exampleInput)
		check(t, err)
		if held := account.Trim(); held > len(wire)*11/10 || account.Wanted() > held+8<<20 || len(out.Segments) < held>>20 {
			t.Errorf("%s: %d bytes became %d in %d segments, with a peak of %d", signal, len(wire), held, len(out.Segments), account.Wanted())
		}
		account.Close()
	}
}

func TestASpentBudgetIsPassedUp(t *testing.T) {
	plan, budget := builtinPlan(t, "traces"), memory.NewBudget(1<<20)
	for _, wire := range [][]byte{items(span(bytes.Repeat(msg(9), 200_000))), otlpgen.Protobuf(otlpgen.Realistic("traces", 8000, otlpgen.Typical, 1))} {
		account := budget.Open()
		if _, err := plan.Map(wire, account, exampleInput); !errors.Is(err, memory.ErrNoRoom) {
			t.Errorf("got %v, want ErrNoRoom", err)
		}
		account.Close()
	}
	equal(t, rowCount(mustMap(t, plan, items(span()))), 1)
}

func TestALargeRowGoesOutAlone(t *testing.T) {
	out := mustMap(t, builtinPlan(t, "logs"), items(logRecord("a"), logRecord(strings.Repeat("b", 2<<20)), logRecord("c"), logRecord("d")))
	var counts []byte
	for _, b := range cut(out.Segments, 1<<20) {
		counts = append(counts, '0'+byte(b.rows))
	}
	equal(t, string(counts), "112")
}

func TestAPlanServesManyPayloadsAtOnce(t *testing.T) {
	var group sync.WaitGroup
	for _, signal := range otlpgen.Signals {
		shared := builtinPlan(t, signal)
		for first := range uint64(3) {
			group.Go(func() {
				for seed := first * 10; seed < first*10+10; seed++ {
					wire := otlpgen.Protobuf(otlpgen.Arbitrary(signal, seed))
					equal(t, outcome(t, shared, wire), outcome(t, builtinPlan(t, signal), wire))
				}
			})
		}
	}
	group.Wait()
}

// outcome takes a payload through every stage, and returns its blocks or its error.
func outcome(t *testing.T, plan *mapping.Plan, wire []byte) string {
	account := memory.Unlimited()
	defer account.Close()
	in := exampleInput
	in.MaxRows, in.MaxOutputBytes = 10000, 8<<20
	out, err := plan.Map(wire, account, in)
	if err != nil {
		if code := protocol.AsError(err, "").Code; code != protocol.BadPayload && code != protocol.TooLarge && code != protocol.Rejected {
			t.Errorf("error without a proper code: %v", err)
		}
		return err.Error()
	}
	var blocks bytes.Buffer
	for _, b := range cut(out.Segments, 20000) {
		if _, err := rows.Encode(&blocks, b.encode); err != nil || b.rows > 1 && b.sizer.Bytes() > 20000 {
			t.Errorf("a batch of %d rows and %d bytes: %v", b.rows, b.sizer.Bytes(), err)
		}
	}
	if _, err := mapping.Rows(out.Segments, account, 0); err != nil {
		t.Error(err)
	}
	return blocks.String()
}

func FuzzMap(f *testing.F) {
	var plans []*mapping.Plan
	for i, signal := range otlpgen.Signals {
		var tables []mapping.Table
		for _, json := range []bool{false, true} {
			for _, m := range builtins(signal, builtin.Options{JSON: json}) {
				tables = append(tables, mapping.Table{Mapping: m, Schema: m.Schema()})
			}
		}
		plan, err := mapping.Compile(protocol.Signal(signal), tables)
		check(f, err)
		plans = append(plans, plan)
		for seed := range uint64(6) {
			f.Add(uint8(i), otlpgen.Protobuf(otlpgen.Arbitrary(signal, seed)))
			f.Add(uint8(i), otlpgen.Protobuf(otlpgen.Wild(signal, seed)))
		}
		f.Add(uint8(i), otlpgen.Protobuf(otlpgen.Realistic(signal, 2, otlpgen.SmallResources, 1)))
	}
	f.Fuzz(func(t *testing.T, signal uint8, wire []byte) {
		plan := plans[int(signal)%len(plans)]
		if first := outcome(t, plan, wire); outcome(t, plan, wire) != first {
			t.Error("the same payload gave another outcome the second time")
		}
	})
}
