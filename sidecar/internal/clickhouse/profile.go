package clickhouse

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A profile is what a server says of itself and of the user's settings.
type profile struct {
	version string
	// settings has those of the names asked about that the server knows.
	settings map[string]userSetting
}

type userSetting struct {
	value, least, most string
	// fixed means that the user may not change it. least and most are empty where there is no bound.
	fixed bool
}

// allows reports whether the server knows a setting, and lets the user give it this value.
func (p profile) allows(s proto.Setting) bool {
	current, known := p.settings[s.Key]
	return known && !current.fixed && !isLess(s.Value, current.least) && !isLess(current.most, s.Value)
}

// isLess is false unless both are numbers.
func isLess(a, b string) bool {
	first, firstErr := strconv.ParseFloat(a, 64)
	second, secondErr := strconv.ParseFloat(b, 64)
	return firstErr == nil && secondErr == nil && first < second
}

// usualNames are asked about together, so that one query serves nearly all requests.
var usualNames = slices.Concat(
	sqltext.Each(pins, func(p pin) string { return p.name }), settingNames(plainAnswers))

func settingNames(settings []proto.Setting) []string {
	return sqltext.Each(settings, func(s proto.Setting) string { return s.Key })
}

// profileAt asks at most once a minute. Its query is a part of the attempt that needs it.
func (c *Client) profileAt(ctx context.Context, address string, wanted []proto.Setting) (profile, error) {
	names := slices.Clone(usualNames)
	for _, s := range wanted {
		if !s.Important && !slices.Contains(names, s.Key) {
			names = append(names, s.Key)
		}
	}
	// The answer is one row, so that no limit on rows can cut it.
	sql := `SELECT version(),
	arrayStringConcat(groupArray(arrayStringConcat([name, toString(readonly), ifNull(min, ''), ifNull(max, ''), value], '\t')), '\0')
FROM system.settings WHERE name IN (` + strings.Join(sqltext.Each(names, sqltext.QuoteText), ",") + ")"
	ask := func() ([][]string, error) { return c.askAroundProfile(ctx, address, sql) }
	rows, err := c.recall(ctx, address, question{key: address + sql, ask: ask})
	if err != nil {
		return profile{}, err
	}
	result := profile{version: rows[0][0], settings: map[string]userSetting{}}
	for entry := range strings.SplitSeq(rows[0][1], "\x00") {
		if fields := strings.SplitN(entry, "\t", 5); len(fields) == 5 {
			result.settings[fields[0]] = userSetting{fixed: fields[1] != "0", least: fields[2], most: fields[3], value: fields[4]}
		}
	}
	return result, nil
}

// SessionZone returns the session_timezone of the user's profile, which is mostly empty.
func (c *Client) SessionZone(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	user, err := c.profileAt(ctx, c.cursor.first(), nil)
	return user.settings["session_timezone"].value, err
}

// detours are the settings with which to ask, one list after another. Until a profile is known, any
// setting may be missing or forbidden, and any profile may get in the way of a query without them.
var detours = [][]proto.Setting{
	nil,
	cacheOff,
	cacheSkipped,
	noLimits,
	slices.Concat(cacheOff, noLimits),
}

func (c *Client) askAroundProfile(ctx context.Context, address, sql string) ([][]string, error) {
	var first *Error
	for _, settings := range detours {
		r := &request{sql: sql, settings: settings, noDatabase: true}
		answer, err := c.transport.send(ctx, address, r)
		if err == nil && len(answer.rows) == 1 && len(answer.rows[0]) == 2 {
			return answer.rows, nil
		}
		failure := SetupError("a query of one row gave %d", len(answer.rows))
		if err != nil {
			failure = classify(ctx, err, address, r, false)
		}
		if err != nil && !profileCodes[proto.Error(failure.Code)] {
			return nil, failure
		}
		if first == nil {
			first = failure
		}
	}
	refusal := SetupError("the ClickHouse user's profile keeps it from reading system.settings, and may not be overridden: %s", first.Message)
	refusal.Code = first.Code
	return nil, refusal
}

// supported returns a request with the settings that it will have at an address. Those that are not
// Important are left out if the server lacks them, and if the user may not change them, unless they are pinned.
func (c *Client) supported(ctx context.Context, address string, r *request) (*request, error) {
	user, err := c.profileAt(ctx, address, r.settings)
	if err != nil {
		return nil, err
	}
	adapted := *r
	if r.batch != nil || r.asInsert {
		adapted.settings = user.forInsert(r.settings)
	} else {
		adapted.settings = user.forQuery(r.settings)
	}
	if r.batch == nil {
		adapted.settings = withDefaults(adapted.settings, user.forQuery(plainAnswers))
		adapted.packed = user.mayLimitRows() && selects.MatchString(r.sql)
	}
	return &adapted, nil
}

func (p profile) forInsert(settings []proto.Setting) []proto.Setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s proto.Setting) bool {
		_, known := p.settings[s.Key]
		switch {
		case s.Important:
			return false
		case s.Key == asyncRefusal.Key:
			return !p.allows(asyncRefusal) || !p.allows(asyncSize)
		case isPinned(s.Key):
			return !known // if the profile forbids it, the server refuses the insert and says so
		}
		return !p.allows(s)
	})
}

func (p profile) forQuery(settings []proto.Setting) []proto.Setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s proto.Setting) bool { return !s.Important && !p.allows(s) })
}

// mayLimitRows reports whether the user may be held to answers of a few rows. The value of limit does
// not tell, as a SELECT sees it as 0.
func (p profile) mayLimitRows() bool {
	cannotLift := func(name string) bool {
		_, known := p.settings[name]
		return known && !p.allows(proto.Setting{Key: name, Value: "0"})
	}
	return cannotLift("limit") || cannotLift("max_result_rows") && p.settings["max_result_rows"].value != "0"
}
