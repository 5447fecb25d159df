package lines

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// A sample is a JSON value, and what toString gives for it once it is stored.
type sample struct {
	json, stored string
	refused      bool
}

type generator func(*rand.Rand) sample

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func quote(text string) string { return string(must(json.Marshal(text))) }

func bad(random *rand.Rand, choices ...string) sample {
	return sample{json: pick(random, choices...), refused: true}
}

func randomBig(random *rand.Rand, bits int) *big.Int {
	n := new(big.Int)
	for i := range random.IntN(bits + 1) {
		n.SetBit(n, i, random.UintN(2))
	}
	return n
}

func integers(bits int, signed bool) generator {
	least, end := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(bits))
	if signed {
		end.Rsh(end, 1)
		least.Neg(end)
	}
	return func(random *rand.Rand) sample {
		if random.IntN(12) == 0 {
			return bad(random, `1.5`, `"1e-1"`, `""`, `"12abc"`, `"0x10"`, `1e999999999999`, `"NaN"`, `[1]`, `{}`, `--1`, `"1_000"`)
		}
		n := randomBig(random, bits+2)
		if random.IntN(3) == 0 {
			n.Add(pick(random, least, end), big.NewInt(random.Int64N(3)-1))
		} else if random.IntN(3) == 0 {
			n.Neg(n)
		}
		digits := n.String()
		sign, size := strings.TrimRight(digits, "0123456789"), strings.TrimLeft(digits, "-")
		scientific := fmt.Sprintf("%s%s.%s0e+%d", sign, size[:1], size[1:], len(size)-1)
		spelling := pick(random, digits, digits, digits+".0", digits+"00E-2", scientific, sign+"00"+size)
		return sample{pick(random, spelling, quote(spelling)), digits, n.Cmp(least) < 0 || n.Cmp(end) >= 0}
	}
}

func decimals(precision, scale int) generator {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return func(random *rand.Rand) sample {
		if random.IntN(12) == 0 {
			return bad(random, `""`, `"1,5"`, `"NaN"`, `1e200`, `true`)
		}
		n := randomBig(random, precision*10/3+3)
		tooLong := len(n.String()) > precision
		if random.IntN(2) == 0 {
			n.Neg(n)
		}
		text := new(big.Rat).SetFrac(n, unit).FloatString(scale)
		stored := text
		if scale > 0 {
			stored = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
			text += pick(random, "", "", "999")
		}
		return sample{pick(random, text, quote(text), fmt.Sprintf("%se-%d", n, scale)), stored, tooLong}
	}
}

// zero takes the sign from a zero, which a dictionary does not keep.
var zero float64

// floats gives the bits, since toString has a spelling of its own.
func floats(bits int) generator {
	return func(random *rand.Rand) sample {
		if random.IntN(12) == 0 {
			return bad(random, `""`, `1e999`, `"0x1p3"`, `"1_0"`, `"one"`, `"1.5.2"`)
		}
		number := pick(random, random.NormFloat64()*math.Pow(10, float64(random.IntN(90)-45)), float64(random.IntN(1000)), float64(random.IntN(1e6))/1000, math.Inf(-1))
		text := strconv.FormatFloat(number, pick[byte](random, 'g', 'e', 'f'), -1, 64)
		text = strings.Replace(text, "Inf", pick(random, "inf", "Infinity"), 1)
		nearest, err := strconv.ParseFloat(text, bits)
		return sample{pick(random, text, quote(text)), fmt.Sprint(math.Float64bits(nearest + zero)), err != nil}
	}
}

var badTimes = []string{
	`"2026-02-30"`, `"2026-13-01 00:00:00"`, `"09:00"`, `"03/01/2026 09:00"`, `"2026"`, `"2026-01"`, `"Jan 2026"`, `"5"`, `""`, `"4-Jan-27"`,
	`"0000-00-00 00:00:00"`, `"2026-01-01 24:00:00"`, `"2026-01-01 10:61:00"`, `"2026-01-01 10:00:00 EST"`, `"yesterday"`, `true`, `1e30`,
}

var (
	dayLayouts = []string{time.DateOnly, "2006/01/02", "2006-1-2", "20060102", "2 Jan 2006", "January 2, 2006", "02.01.2006", "2006.01.02"}
	// Those with a fraction keep all of it.
	localLayouts = []string{"2006-01-02 15:04:05.999999999", "2006-01-02T15:04:05.000000000", "2006/01/02 3:04:05.999999999 PM", "20060102T150405.999999999", "Mon Jan _2 15:04:05.999999999 2006"}
	zonedLayouts = []string{time.RFC3339Nano, "2006-01-02 15:04:05.999999999 -0700", "Mon, 02 Jan 2006 15:04:05.999999999 -0700", "02/Jan/2006:15:04:05.999999999 -0700", "Mon Jan 02 2006 15:04:05.999999999 GMT-0700 (Some Time)"}
)

func near(random *rand.Rand, first, last time.Time) int64 {
	return pick(random, first.Unix(), last.Unix(), first.Unix()+random.Int64N(last.Unix()-first.Unix()), 1.7e9+random.Int64N(1e8)) + random.Int64N(4e5) - 2e5
}

func day(text string) time.Time { return must(time.Parse(time.DateOnly, text)) }

func dates(first, last string) generator {
	return func(random *rand.Rand) sample {
		if random.IntN(8) == 0 {
			return bad(random, append(badTimes, `"2026-03-01T23:30:00-05:00"`, `1.5`)...)
		}
		moment := time.Unix(near(random, day(first), day(last)), 0).UTC()
		stored := moment.Format(time.DateOnly)
		spelling := pick(random, quote(moment.Format(pick(random, dayLayouts...))), quote(moment.Format("2006-01-02T15:04:05.000Z")), fmt.Sprint(day(stored).Unix()/86400))
		return sample{spelling, stored, stored < first || stored > last}
	}
}

// times gives the ticks.
func times(digits int, zoneName string, first, last time.Time) generator {
	zone := must(time.LoadLocation(zoneName))
	return func(random *rand.Rand) sample {
		if random.IntN(8) == 0 {
			return bad(random, badTimes...)
		}
		moment := time.Unix(near(random, first, last), pick(random, 0, random.Int64N(1e9)))
		tick := int64(math.Pow10(9 - digits))
		ticks := new(big.Int).Mul(big.NewInt(moment.Unix()), big.NewInt(1e9/tick))
		ticks.Add(ticks, big.NewInt(int64(moment.Nanosecond())/tick))
		spellings := []string{ticks.String()}
		if year := moment.UTC().Year(); year > 1000 && year < 9999 {
			offset := time.FixedZone("", pick(random, 0, 3600, -19800))
			spellings = append(spellings, quote(moment.In(offset).Format(pick(random, zonedLayouts...))))
			// An hour that the clocks repeat is read as the earlier one.
			if local := moment.In(zone); year > 1970 && local.Add(-time.Hour).Hour() != local.Hour() {
				spellings = append(spellings, quote(local.Format(pick(random, localLayouts...))))
			}
		}
		if seconds := moment.Unix(); seconds >= 1e9 && seconds < 9e9 {
			spellings = append(spellings, fmt.Sprintf(`"%d.%09d"`, seconds, moment.Nanosecond()), fmt.Sprintf(`"%d"`, moment.UnixNano()))
		}
		return sample{pick(random, spellings...), ticks.String(), moment.Unix() < first.Unix() || moment.Unix() > last.Unix()}
	}
}

func oneOf(good map[string]string, refused ...string) generator {
	var samples []sample
	for _, text := range refused {
		samples = append(samples, sample{json: text, refused: true})
	}
	for _, text := range sortedKeys(good) {
		samples = append(samples, sample{json: text, stored: good[text]})
	}
	return func(random *rand.Rand) sample { return pick(random, samples...) }
}

func texts(random *rand.Rand) sample {
	var text strings.Builder
	for range random.IntN(pick(random, 4, 200)) {
		text.WriteString(pick(random, "a", " ", `"`, `\`, "\n", "\x00", "é", "😀", "<", "{"))
	}
	return pick(random, sample{json: quote(text.String()), stored: text.String()}, oneOf(map[string]string{
		`1.50`: "1.50", `true`: "true", `{"a": [1, 2]}`: `{"a": [1, 2]}`, `"\ud83d\ude00"`: "😀", `"\ud800"`: "\ufffd", `"\/"`: "/", "\"\t\"": "\t",
	}, `NaN`, `"\x41"`, `'a'`, `word`)(random))
}

func addresses(six bool) generator {
	return func(random *rand.Rand) sample {
		four := netip.AddrFrom4([4]byte{byte(random.Uint()), 0, 7, byte(random.Uint())})
		long := netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 15: 1 + byte(random.UintN(200))})
		stored := four.String()
		if six {
			stored = "::ffff:" + stored
		}
		return pick(random, sample{json: quote(four.String()), stored: stored}, sample{json: quote("::ffff:" + four.String()), stored: stored},
			sample{json: quote(strings.Replace(four.String(), ".7.", ".007.", 1)), stored: stored},
			sample{quote(pick(random, long.String(), strings.ToUpper(long.StringExpanded()))), long.String(), !six},
			bad(random, `"1.2.3.256"`, `"1.2.3"`, `""`, `"fe80::1%eth0"`, `"1.2.3.4/8"`))
	}
}

const someUUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"

var (
	year0, year9999 = day("0000-01-01"), day("9999-12-31").Add(86399 * time.Second)
	generators      = map[string]generator{
		"UInt8": integers(8, false), "UInt16": integers(16, false), "UInt32": integers(32, false), "UInt64": integers(64, false),
		"UInt128": integers(128, false), "UInt256": integers(256, false),
		"Int8": integers(8, true), "Int16": integers(16, true), "Int32": integers(32, true), "Int64": integers(64, true),
		"Int128": integers(128, true), "Int256": integers(256, true),
		"Float32": floats(32), "Float64": floats(64),
		"Decimal(5, 2)": decimals(5, 2), "Decimal(18, 0)": decimals(18, 0), "Decimal(38, 10)": decimals(38, 10), "Decimal(76, 76)": decimals(76, 76),
		"Date": dates("1970-01-01", "2149-06-06"), "Date32": dates("1900-01-01", "2299-12-31"),
		"DateTime":                        times(0, "UTC", time.Unix(0, 0), time.Unix(math.MaxUint32, 0)),
		"DateTime('America/New_York')":    times(0, "America/New_York", time.Unix(0, 0), time.Unix(math.MaxUint32, 0)),
		"DateTime64(3, 'Asia/Kathmandu')": times(3, "Asia/Kathmandu", year0, year9999),
		"DateTime64(9)":                   times(9, "UTC", time.Unix(-9223372035, 0), time.Unix(9223372035, 0)),
		"String":                          texts, "IPv4": addresses(false), "IPv6": addresses(true),
		"FixedString(3)":                         oneOf(map[string]string{`"abc"`: "abc", `"é"`: "é", `""`: "", `12`: "12"}, `"abcd"`, `"éé"`),
		"Bool":                                   oneOf(map[string]string{`true`: "true", `false`: "false", `1`: "true", `0.0`: "false", `"true"`: "true"}, `2`, `-1`, `""`, `"maybe"`),
		"Enum8('a' = -1, '2' = 5, 'it\\'s' = 7)": oneOf(map[string]string{`"a"`: "a", `-1`: "a", `"2"`: "2", `"7"`: "it's", `"it's"`: "it's"}, `2`, `"A"`, `""`, `255`),
		"UUID": oneOf(map[string]string{quote(someUUID): someUUID, quote(strings.ToUpper(strings.ReplaceAll(someUUID, "-", ""))): someUUID},
			quote("z"+someUUID[1:]), quote(someUUID[1:]), quote("x"+someUUID+"x"), `""`, `5`),
	}
)
