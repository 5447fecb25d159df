package send

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/write/ledger"
)

var (
	now = time.Unix(1e9, 0)

	here, shards = []schema.Site{{HasPlain: true}}, []schema.Site{{Cluster: "main", HasPlain: true}}
	copied       = []sqltext.TableName{{Table: "t"}}

	plain          = &schema.Schema{DedupWindow: 100, Sites: here}
	forgetful      = &schema.Schema{Sites: here}
	distributed    = &schema.Schema{DedupWindow: 100, Cluster: "main", Sites: shards}
	viewToShards   = &schema.Schema{DedupWindow: 100, Sites: slices.Concat(here, shards)}
	replicated     = &schema.Schema{DedupWindow: 100, DedupSeconds: 60, Sites: []schema.Site{{Replicated: copied}}}
	hasty          = &schema.Schema{DedupWindow: 100, DedupSeconds: 10, Sites: replicated.Sites}
	replicaShards  = &schema.Schema{DedupWindow: 100, DedupSeconds: 60, Cluster: "main", Sites: []schema.Site{{Cluster: "main", Replicated: copied}}}
	withPlainViews = &schema.Schema{DedupWindow: 100, DedupSeconds: 60, Sites: []schema.Site{{Replicated: copied, HasPlain: true}}}

	// Ten seconds ago, when the server had 500 parts and the log 500 entries, a reply was lost.
	lostAt    = now.Add(-10 * time.Second).UnixMilli()
	lostOnce  = ledger.Attempt{Since: lostAt, Sends: 1, Address: "a", CountedAt: lostAt - 5000, PartsWritten: 500, Logs: 7, LogEntries: 500}
	lostTwice = ledger.Attempt{Since: lostAt, Sends: 2, Address: "a", CountedAt: lostAt - 5000, PartsWritten: 500, Logs: 7, LogEntries: 500}
	uncounted = ledger.Attempt{Since: lostAt, Sends: 1, Address: "a"}
	newToken  = ledger.Attempt{Doubt: true}

	overHTTP     = clickhouse.Report{}
	stored       = clickhouse.Report{Known: true, Parts: 1, CompactParts: 1}
	deduplicated = clickhouse.Report{Known: true, Parts: 1, Duplicates: 1}
	partlyKnown  = clickhouse.Report{Known: true, Parts: 2, Duplicates: 2, CompactParts: 1}
	halfDropped  = clickhouse.Report{Known: true, Parts: 2, Duplicates: 1}

	quietServer = clickhouse.Counters{Complete: true, Uptime: time.Hour, PartsWritten: 599, Replicas: clickhouse.Replicas{Logs: 7, Entries: 599}}
	busyServer  = clickhouse.Counters{Complete: true, Uptime: time.Hour, PartsWritten: 600, Replicas: clickhouse.Replicas{Logs: 7, Entries: 600}}
	restarted   = clickhouse.Counters{Complete: true, Uptime: 10 * time.Second, Replicas: quietServer.Replicas}
	youngServer = clickhouse.Counters{Complete: true, Uptime: 12 * time.Second, PartsWritten: 599}
	partIsLost  = clickhouse.Counters{Complete: true, Uptime: time.Second, Replicas: clickhouse.Replicas{Logs: 7, Entries: 501, LostParts: 1}}
	oneIsAbsent = clickhouse.Counters{Complete: true, Uptime: time.Hour, Replicas: clickhouse.Replicas{Logs: 7, Entries: 501, Absent: true}}
	otherLogs   = clickhouse.Counters{Complete: true, Uptime: time.Hour, Replicas: clickhouse.Replicas{Logs: 9, Entries: 501}}
	youngLog    = clickhouse.Counters{Complete: true, Uptime: time.Hour, Replicas: clickhouse.Replicas{Logs: 9, Entries: 1}}
	noGrants    = clickhouse.Counters{Complete: true, Uptime: time.Hour, PartsWritten: -1}
	blindReboot = clickhouse.Counters{Complete: true, Uptime: time.Second, PartsWritten: -1}
	shardIsDown = clickhouse.Counters{Uptime: time.Hour, PartsWritten: -1}

	errBadSetting  = &clickhouse.Error{Class: clickhouse.Setup, Cause: clickhouse.Setup, Code: int(proto.ErrUnknownSetting)}
	errLacksTable  = &clickhouse.Error{Class: clickhouse.Setup, Cause: clickhouse.Setup, Code: int(proto.ErrUnknownTable)}
	errLostReply   = &clickhouse.Error{MaybeWritten: true}
	errRefused     = &clickhouse.Error{}
	errNoTable     = &clickhouse.Error{Class: clickhouse.Setup, Cause: clickhouse.Setup}
	errTooLarge    = &clickhouse.Error{Class: clickhouse.TooLarge, Cause: clickhouse.TooLarge}
	errBadSyntax   = &clickhouse.Error{Class: clickhouse.BadRow, Cause: clickhouse.BadRow}
	errBadSign     = &clickhouse.Error{Class: clickhouse.BadRow, Cause: clickhouse.BadRow, AfterParsing: true}
	errViewRefuses = &clickhouse.Error{Class: clickhouse.ViewFailed, Cause: clickhouse.BadRow, MaybeWritten: true}
	errViewDenied  = &clickhouse.Error{Class: clickhouse.ViewFailed, Cause: clickhouse.Setup, MaybeWritten: true}
	errDiskIsFull  = fmt.Errorf("%w: no space", ledger.ErrFull)
)

func confirmed(table *schema.Schema, before ledger.Attempt, report clickhouse.Report, counters clickhouse.Counters) attempt {
	return attempt{table: table, before: before, report: report, counters: counters, confirms: true}
}

func withParts(a attempt) attempt {
	a.hasParts = true
	return a
}

func TestVerdictsAndSteps(t *testing.T) {
	for name, c := range map[string]struct {
		attempt
		unsent, viewsIgnored bool
		verdict              verdict
		step                 step
	}{
		"a first insert succeeds":    {attempt: attempt{report: stored}, verdict: written, step: land},
		"the connection is refused":  {attempt: attempt{err: errRefused}, verdict: notWritten, step: retry},
		"the reply is lost":          {attempt: attempt{err: errLostReply}, verdict: unknown, step: retry},
		"the table is missing":       {attempt: attempt{err: errNoTable}, verdict: notWritten, step: fail},
		"the batch is too large":     {attempt: attempt{err: errTooLarge}, verdict: notWritten, step: divide},
		"a row is refused late":      {attempt: attempt{err: errBadSign}, verdict: notWritten, step: divide},
		"a shard may have refused":   {attempt: attempt{table: distributed, err: errBadSign}, verdict: unknown, step: divide},
		"no shard has seen the rows": {attempt: attempt{table: distributed, err: errBadSyntax}, verdict: notWritten, step: divide},

		"no slot comes free":         {attempt: attempt{err: errNoSlot}, unsent: true, verdict: notWritten, step: retry},
		"a query before it is cut":   {attempt: attempt{err: errLostReply}, unsent: true, verdict: notWritten, step: retry},
		"the disk is full":           {attempt: attempt{err: errDiskIsFull}, unsent: true, verdict: notWritten, step: divide},
		"the disk is broken":         {attempt: attempt{err: errors.New("read-only")}, unsent: true, verdict: notWritten, step: fail},
		"the disk fills while open":  {attempt: attempt{before: lostOnce, err: errDiskIsFull}, unsent: true, verdict: unknown, step: retry},
		"a repeat would move shards": {attempt: attempt{before: lostOnce, err: errOtherShards}, unsent: true, verdict: unknown, step: changeToken},

		"a refusal clears no earlier attempt": {attempt: attempt{before: lostOnce, err: errRefused}, verdict: unknown, step: retry},
		"an open batch outwaits a setup":      {attempt: attempt{before: lostOnce, err: errNoTable}, verdict: unknown, step: retry},
		"but not its own frozen settings":     {attempt: attempt{before: lostOnce, err: errBadSetting, hasOldSettings: true}, verdict: unknown, step: fail},
		"nor does a new token clear one":      {attempt: attempt{before: newToken, err: errRefused}, verdict: unknown, step: retry},
		"a new token succeeds":                {attempt: attempt{before: newToken, report: stored}, verdict: maybeTwice, step: land},

		"a repeat is dropped":             {attempt: attempt{before: lostOnce, report: deduplicated, counters: busyServer}, verdict: written, step: land},
		"a repeat within the window":      {attempt: attempt{before: lostOnce, report: overHTTP, counters: quietServer}, verdict: written, step: land},
		"a repeat past the window":        {attempt: attempt{before: lostOnce, report: overHTTP, counters: busyServer}, verdict: maybeTwice, step: land},
		"one partition past the window":   {attempt: attempt{before: lostOnce, report: partlyKnown, counters: busyServer}, verdict: maybeTwice, step: land},
		"the dropped copy may be a third": {attempt: attempt{before: lostTwice, report: deduplicated, counters: busyServer}, verdict: maybeTwice, step: land},
		"parts may not be counted":        {attempt: attempt{before: uncounted, report: overHTTP, counters: quietServer}, verdict: maybeTwice, step: land},
		"the table forgets tokens":        {attempt: attempt{table: forgetful, before: lostOnce, report: stored}, verdict: maybeTwice, step: land},
		"a repeat at another address":     {attempt: attempt{address: "b", before: lostOnce, report: stored}, verdict: maybeTwice, step: land},
		"a crash may have lost the part":  {attempt: attempt{before: lostOnce, report: deduplicated, counters: restarted}, verdict: unknown, step: changeToken},
		"stored anew after a crash":       {attempt: attempt{before: lostOnce, report: stored, counters: restarted}, verdict: maybeTwice, step: land},
		"a shard cannot be asked":         {attempt: attempt{table: distributed, before: lostOnce, report: stored, counters: shardIsDown}, verdict: unknown, step: changeToken},
		"a restart has reset the count":   {attempt: attempt{before: lostOnce, report: overHTTP, counters: youngServer}, verdict: maybeTwice, step: land},
		"a view's shard may have a copy":  {attempt: attempt{table: viewToShards, before: lostOnce, report: deduplicated, counters: busyServer}, verdict: maybeTwice, step: land},
		"one address lacks the table":     {attempt: attempt{err: errLacksTable, othersLeft: true}, verdict: notWritten, step: moveOn},
		"the last one lacks it too":       {attempt: attempt{err: errLacksTable}, verdict: notWritten, step: fail},

		"a replica takes a first insert":   {attempt: attempt{table: replicated}, verdict: written, step: land},
		"a quorum may have failed":         {attempt: attempt{table: replicated, before: lostOnce, report: deduplicated}, verdict: unknown, step: confirm},
		"the log is within the window":     {attempt: confirmed(replicated, lostTwice, overHTTP, quietServer), verdict: written, step: land},
		"the log is past it":               {attempt: confirmed(replicated, lostOnce, overHTTP, busyServer), verdict: maybeTwice, step: land},
		"its seconds have passed":          {attempt: confirmed(hasty, lostOnce, overHTTP, quietServer), verdict: maybeTwice, step: land},
		"one of two parts is dropped":      {attempt: confirmed(replicated, lostOnce, halfDropped, busyServer), verdict: maybeTwice, step: land},
		"the report alone suffices":        {attempt: confirmed(replicated, lostOnce, deduplicated, noGrants), verdict: written, step: land},
		"nothing can be known":             {attempt: confirmed(replicated, lostOnce, overHTTP, noGrants), verdict: maybeTwice, step: land},
		"a plain view has its own window":  {attempt: confirmed(withPlainViews, lostOnce, deduplicated, noGrants), verdict: maybeTwice, step: land},
		"the logs are other shards'":       {attempt: confirmed(replicaShards, lostOnce, overHTTP, otherLogs), verdict: maybeTwice, step: land},
		"they may be, without a baseline":  {attempt: attempt{table: replicated, address: "b", before: uncounted, confirms: true, counters: youngLog, hasParts: true}, verdict: maybeTwice, step: land},
		"a replica restarts with its part": {attempt: withParts(confirmed(replicated, lostOnce, overHTTP, restarted)), verdict: written, step: land},
		"it restarts without":              {attempt: confirmed(replicated, lostOnce, deduplicated, restarted), verdict: unknown, step: changeToken},
		"it has given the part up":         {attempt: withParts(confirmed(replicated, lostOnce, deduplicated, partIsLost)), verdict: unknown, step: changeToken},
		"it restarts and may not be asked": {attempt: confirmed(replicated, lostOnce, deduplicated, blindReboot), verdict: unknown, step: changeToken},
		"a dead replica alone has it":      {attempt: confirmed(replicaShards, lostOnce, overHTTP, oneIsAbsent), verdict: unknown, step: changeToken},
		"another server passes it on":      {attempt: attempt{table: replicaShards, address: "b", before: lostOnce, counters: quietServer, confirms: true}, verdict: written, step: land},
		"a live one has it too":            {attempt: withParts(confirmed(replicaShards, lostOnce, overHTTP, oneIsAbsent)), verdict: written, step: land},

		"a view refuses the rows":       {attempt: attempt{err: errViewRefuses}, verdict: unknown, step: retryWithoutViews},
		"it refuses them even so":       {attempt: attempt{before: lostOnce, err: errViewRefuses}, viewsIgnored: true, verdict: unknown, step: fail},
		"a view lacks a grant":          {attempt: attempt{err: errViewDenied}, verdict: unknown, step: retry},
		"each retry would add one copy": {attempt: attempt{table: forgetful, err: errViewDenied}, verdict: unknown, step: fail},
	} {
		t.Run(name, func(t *testing.T) {
			a := c.attempt
			a.table = cmp.Or(a.table, plain)
			a.address = cmp.Or(a.address, "a")
			if a.sent = !c.unsent; a.sent {
				a.after = withAttempt(a.before, a.table, a.address, baseline{}, now)
			}
			if hasCounters := a.counters != (clickhouse.Counters{}); a.err == nil && a.needsCounters() != hasCounters {
				t.Fatalf("needs counters: %v", !hasCounters)
			} else if hasCounters {
				a.countedAt = now
			}
			v := judge(&a)
			if s := nextStep(v, &a, c.viewsIgnored); v != c.verdict || s != c.step {
				t.Errorf("verdict %d and step %d, want %d and %d", v, s, c.verdict, c.step)
			}
		})
	}
}

func TestAFailureToAskAfterARepeatCountsThatRepeat(t *testing.T) {
	a := &attempt{table: plain, before: lostOnce, sent: true, report: deduplicated, err: errRefused, countedAt: now}
	if judge(a) != unknown || !a.mayHaveWritten() {
		t.Fatal("the repeat would be forgotten")
	}
}

func TestASendToAnotherShardIsInDoubtWhereverTheNextGoes(t *testing.T) {
	if withAttempt(lostOnce, replicated, "b", baseline{quietServer, now}, now).Doubt {
		t.Error("a replica of the same table knows the token")
	}
	if !withAttempt(lostOnce, replicated, "b", baseline{otherLogs, now}, now).Doubt {
		t.Error("another shard does not know the token")
	}
}
