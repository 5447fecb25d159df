package mapping_test

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure reports CPU per item for Map alone, and for all the way to compressed 10 MiB blocks.
func measure(b *testing.B, plan *mapping.Plan, payloads ...[]byte) {
	for _, stage := range []string{"map", "all"} {
		b.Run(stage, func(b *testing.B) {
			b.ReportAllocs()
			var held []rows.Segment
			account, items, pending, start := memory.Unlimited(), 0, 0, cpuTime()
			flush := func() {
				if stage == "all" {
					for _, batch := range cut(held, 10<<20) {
						if _, err := rows.Encode(io.Discard, batch.encode); err != nil {
							b.Fatal(err)
						}
					}
				}
				account.Close()
				held, pending = held[:0], 0
			}
			for i := 0; b.Loop(); i++ {
				out, err := plan.Map(payloads[i%len(payloads)], account, exampleInput)
				if err != nil {
					b.Fatal(err)
				}
				held, items, pending = append(held, out.Segments...), items+rowCount(out), pending+rowCount(out)
				if pending > 20000 || stage == "map" {
					flush()
				}
			}
			flush()
			b.ReportMetric(float64(cpuTime()-start)/float64(items), "cpu-ns/item")
		})
	}
}

func generated(signal string, items int, variant otlpgen.Variant) (payloads [][]byte) {
	for seed := range uint64(max(4, 200/items)) {
		payloads = append(payloads, otlpgen.Protobuf(otlpgen.Realistic(signal, items, variant, seed)))
	}
	return payloads
}

func BenchmarkBuiltin(b *testing.B) {
	for _, signal := range otlpgen.Signals[:3] {
		for _, items := range []int{1, 50, 2000} {
			b.Run(fmt.Sprint(signal, "-", items), func(b *testing.B) {
				measure(b, builtinPlan(b, signal), generated(signal, items, otlpgen.Typical)...)
			})
		}
		for _, variant := range []otlpgen.Variant{otlpgen.UniqueIDs, otlpgen.StackTraces, otlpgen.NonASCII} {
			b.Run(fmt.Sprint(signal, "-", variant), func(b *testing.B) {
				measure(b, builtinPlan(b, signal), generated(signal, 2000, variant)...)
			})
		}
	}
}

// corpusSets groups the large protobuf files of the corpus by folder and signal.
func corpusSets() map[string][][]byte {
	sets := map[string][][]byte{}
	for _, file := range otlpgen.Corpus() {
		if strings.HasSuffix(file.Name, ".pb") && len(file.Body) > 100<<10 {
			name := strings.Split(file.Name, "/")[0] + "-" + file.Signal
			sets[name] = append(sets[name], file.Body)
		}
	}
	return sets
}

func BenchmarkCorpus(b *testing.B) {
	sets := corpusSets()
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		b.Run(name, func(b *testing.B) { measure(b, builtinPlan(b, name[strings.LastIndex(name, "-")+1:]), sets[name]...) })
	}
}

func BenchmarkMultiTenant(b *testing.B) {
	plan := examplePlan(b, chtest.Shared(b))
	b.Run("generated", func(b *testing.B) { measure(b, plan, generated("traces", 2000, otlpgen.Typical)...) })
	for name, payloads := range corpusSets() {
		if strings.HasSuffix(name, "traces") {
			b.Run(name, func(b *testing.B) { measure(b, plan, payloads...) })
		}
	}
}
