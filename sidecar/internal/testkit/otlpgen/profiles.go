package otlpgen

import (
	"time"

	profilespb "go.opentelemetry.io/proto/otlp/profiles/v1development"
)

func (s *shop) profiles(items int) *profilespb.ProfilesData {
	dictionary := &profilespb.ProfilesDictionary{
		StringTable:    []string{""},
		MappingTable:   []*profilespb.Mapping{{}},
		LocationTable:  []*profilespb.Location{{}},
		FunctionTable:  []*profilespb.Function{{}},
		LinkTable:      []*profilespb.Link{{}},
		AttributeTable: []*profilespb.KeyValueAndUnit{{}},
		StackTable:     []*profilespb.Stack{{}},
	}
	add := func(text string) int32 { return appendEntry(&dictionary.StringTable, text) }
	samples := &profilespb.ValueType{TypeStrindex: add("samples"), UnitStrindex: add("count")}
	cpu := &profilespb.ValueType{TypeStrindex: add("cpu"), UnitStrindex: add("nanoseconds")}
	binary := appendEntry(&dictionary.MappingTable, &profilespb.Mapping{MemoryLimit: 1 << 26, FilenameStrindex: add("/app/server")})
	threadName := add("thread.name")
	threads := repeat(8, func() int32 {
		return appendEntry(&dictionary.AttributeTable, &profilespb.KeyValueAndUnit{KeyStrindex: threadName, Value: stringValue(s.bend(s.operation()))})
	})
	locations := repeat(min(3*items, 5000), func() int32 {
		function := appendEntry(&dictionary.FunctionTable, &profilespb.Function{
			NameStrindex:     add(s.bend("shop/" + pick(s.random, services...) + "." + s.operation())),
			FilenameStrindex: add(pick(s.random, nouns...) + ".go"),
		})
		return appendEntry(&dictionary.LocationTable, &profilespb.Location{
			MappingIndex: binary, Address: s.Uint64N(1 << 26), Lines: []*profilespb.Line{{FunctionIndex: function, Line: s.Int64N(900)}},
		})
	})
	maxDepth := 30
	if s.variant == StackTraces {
		maxDepth = 200
	}
	sample := func() *profilespb.Sample {
		stack := &profilespb.Stack{LocationIndices: repeat(2+s.IntN(maxDepth), func() int32 { return pick(s.random, locations...) })}
		return &profilespb.Sample{
			StackIndex:       appendEntry(&dictionary.StackTable, stack),
			AttributeIndices: []int32{pick(s.random, threads...)},
			Values:           []int64{1}, TimestampsUnixNano: []uint64{s.tick(5 * time.Millisecond)},
		}
	}

	request := &profilespb.ProfilesData{Dictionary: dictionary}
	for _, length := range s.groups(items, 30) {
		profile := &profilespb.Profile{
			ProfileId: s.bytes(16), SampleType: samples, PeriodType: cpu, Period: int64(50 * time.Millisecond),
			TimeUnixNano: s.now, DurationNano: uint64(5 * time.Second),
		}
		profile.Samples = repeat(length, sample)
		request.ResourceProfiles = append(request.ResourceProfiles, &profilespb.ResourceProfiles{
			Resource:      s.resource(4),
			ScopeProfiles: []*profilespb.ScopeProfiles{{Scope: s.scope(), Profiles: []*profilespb.Profile{profile}}},
		})
	}
	return request
}

// appendEntry adds an entry to a table of the dictionary and returns its index.
func appendEntry[T any](table *[]T, entry T) int32 {
	*table = append(*table, entry)
	return int32(len(*table) - 1)
}
