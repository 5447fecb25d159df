package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/frozen"
)

// A lateRefusal is a table that takes the value good in its column v, and refuses bad once it is parsed.
type lateRefusal struct {
	columns, engine, order string
	good, bad              string
	code                   proto.Error
	message                string
}

const (
	sums     = "v SimpleAggregateFunction(sumMap, Tuple(Array(String), Array(UInt64)))"
	vectors  = "v Array(Float32), INDEX i v TYPE vector_similarity('hnsw', 'L2Distance', 2)"
	throwing = "throwIf(length(v) > 1)"
	expiry   = " TTL toDate('2100-01-01') + day + " + throwing
	thrown   = proto.ErrFunctionThrowIfValueIsNonZero
)

var lateRefusals = []lateRefusal{
	{"v Int8", "CollapsingMergeTree(v)", "k", "1", "0", proto.ErrIncorrectData, "a sign that is neither"},
	{"v UInt8, n UInt8", "ReplacingMergeTree(n, v)", "k", "0", "7", proto.ErrIncorrectData, "a deletion mark"},
	{vectors, "MergeTree", "k", "[1,2]", "[1,2,3]", proto.ErrIncorrectData, "a vector that has the wrong length"},
	{sums, "SummingMergeTree", "k", `[["a"],[1]]`, `[["secret","b"],[1]]`, proto.ErrBadArguments, "differ in number"},
	{sums, "AggregatingMergeTree", "k", `[["a"],[1]]`, `[["secret","b"],[1]]`, proto.ErrBadArguments, "differ in number"},
	{"v Array(String), PROJECTION p (SELECT k, sumMap(v, [1]) GROUP BY k)", "MergeTree", "k", `["a"]`, `["secret","b"]`, proto.ErrBadArguments, "differ in number"},
	{"v UInt8", "MergeTree", "intDiv(1, v)", "1", "0", proto.ErrIllegalDivision, "intDiv failed on a division by zero"},
	{"v String", "MergeTree", "toUInt8(v)", `"1"`, `"secret"`, proto.ErrCannotParseText, "toUInt8"},
	{"v String", "MergeTree", throwing, `"a"`, `"secret"`, thrown, "throwIf"},
	{"v String, INDEX i " + throwing + " TYPE minmax", "MergeTree", "k", `"a"`, `"secret"`, thrown, "throwIf"},
	{"v String, PROJECTION p (SELECT k, sum(" + throwing + ") GROUP BY k)", "MergeTree", "k", `"a"`, `"secret"`, thrown, "throwIf"},
	{"v String", "MergeTree", "k" + expiry, `"a"`, `"secret"`, thrown, "throwIf"},
	{"v String, x UInt8" + expiry, "MergeTree", "k", `"a"`, `"secret"`, thrown, "throwIf"},
}

func TestARefusalAfterParsingLeavesNoPartition(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		client := open(t, w.url)
		for i, c := range lateRefusals {
			for _, window := range []int{0, 100} {
				table := fmt.Sprint("t", i, "_", window)
				w.Exec(fmt.Sprintf("CREATE TABLE %s (day UInt8, k UInt8, %s) ENGINE %s PARTITION BY day ORDER BY %s"+
					" SETTINGS non_replicated_deduplication_window = %d", table, c.columns, c.engine, c.order, window))
				good := frozen.Lines(3, func(day int) string { return fmt.Sprintf(`{"day":%d,"v":%s}`, day, c.good) })
				refused := frozen.JSON(table, strings.Join(good, "\n"), `{"day":2,"v":`+c.bad+`}`)
				refused.Target.Settings = map[string]string{delayedStreams: "0"}
				want := Error{Class: BadRow, Code: int(c.code), AfterParsing: true, Message: c.message}
				_, err := insert(t, client, refused)
				wantError(t, err, want)
				equal(t, table+": rows after the refusal", w.Count(table), 0)

				// The refusal has not used up the token either.
				mended := frozen.JSON(table, good...)
				mended.Token = refused.Token
				mustInsert(t, client, mended)
				equal(t, table+": rows", w.Count(table), 3)
			}
		}
	})
}

func TestANativeBlockIsRefusedWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec("CREATE TABLE signed (day UInt8, sign Int8) ENGINE CollapsingMergeTree(sign) PARTITION BY day ORDER BY day")
		_, err := insert(t, open(t, w.url), frozen.Native("signed",
			proto.InputColumn{Name: "day", Data: proto.ColUInt8{1, 2, 3}}, proto.InputColumn{Name: "sign", Data: proto.ColInt8{1, 1, 0}}))
		wantError(t, err, Error{Class: BadRow, Code: int(proto.ErrIncorrectData), AfterParsing: true, Message: "a sign"})
		equal(t, "rows", w.Count("signed"), 0)
	})
}

func TestCommittingEachPartOwnsUpToWhatItLeaves(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(`CREATE TABLE signed (day UInt8, sign Int8, n Nested(a UInt8, b UInt8), CONSTRAINT c CHECK day < 9)
			ENGINE CollapsingMergeTree(sign) PARTITION BY day ORDER BY day`)
		client := open(t, w.url)
		refused := func(row string, want Error, rowsLeft int) {
			t.Helper()
			batch := frozen.JSON("signed", `{"day":1,"sign":1}`, `{"day":2,"sign":1}`, row)
			batch.CommitEachPart = true
			_, err := insert(t, client, batch)
			want.Class = BadRow
			wantError(t, err, want)
			equal(t, "rows after "+row, w.Count("signed"), rowsLeft)
		}
		refused(`secret`, Error{Code: int(proto.ErrCannotParseInputAssertionFailed), Row: 3}, 0)
		refused(`{"day":9,"sign":1}`, Error{Code: int(proto.ErrViolatedConstraint), Row: 3, AfterParsing: true}, 0)
		refused(`{"day":3,"sign":1,"n.a":[1],"n.b":[1,2]}`, Error{Code: int(proto.ErrSizesOfArraysDontMatch), AfterParsing: true}, 0)
		refused(`{"day":3,"sign":0}`, Error{Code: int(proto.ErrIncorrectData), AfterParsing: true, MaybeWritten: true}, 1)
	})
}

func TestARetryIsDroppedHoweverItsPartsAreCommitted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec("CREATE TABLE days (day UInt8) ENGINE MergeTree PARTITION BY day ORDER BY day SETTINGS non_replicated_deduplication_window = 100",
			"CREATE TABLE copies AS days", "CREATE MATERIALIZED VIEW copy TO copies AS SELECT day FROM days")
		client := open(t, w.url)
		batch := frozen.JSON("days", `{"day":1}`, `{"day":2}`, `{"day":3}`)
		mustInsert(t, client, batch)
		batch.CommitEachPart = true
		mustInsert(t, client, batch)
		equal(t, "rows", w.Count("days"), 3)
		equal(t, "rows of the view", w.Count("copies"), 3)
	})
}

func TestABadArgumentOfTheSetupIsNoBadRow(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable,
			"CREATE DICTIONARY names (n UInt64, s String) PRIMARY KEY n SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)",
			"CREATE TABLE named (n UInt64, s String MATERIALIZED dictGet('"+w.Name+".names', 's', n)) ENGINE MergeTree ORDER BY n",
			"DROP DICTIONARY names SETTINGS check_table_dependencies = 0")
		client := open(t, w.url)
		_, err := insert(t, client, frozen.JSON("named", `{"n":1}`))
		wantError(t, err, Error{Class: Setup, Code: int(proto.ErrBadArguments), Message: "names"})
		batch := frozen.JSON("numbers", `{"s":"secret"}`)
		batch.Target.Settings = map[string]string{"date_time_input_format": "guess"}
		_, err = insert(t, client, batch)
		wantError(t, err, Error{Class: Setup, Code: int(proto.ErrBadArguments), Message: "guess"})
	})
}
