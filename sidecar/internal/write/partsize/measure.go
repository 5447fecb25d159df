package partsize

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
)

var measureSettings = []proto.Setting{
	// The other parser gives up on a row that has invalid UTF-8 or a number beyond 64 bits.
	{Key: "allow_simdjson", Value: "0"},
	// A JSON column's size depends on all paths in its block.
	{Key: "max_block_size", Value: "1000000000"},
	{Key: "max_threads", Value: "1"},
	{Key: "max_query_size", Value: "16777216"},
	{Key: "max_ast_elements", Value: "1000000"},
	{Key: "date_time_input_format", Value: "best_effort"},
}

// Measure returns the size that ClickHouse would compare with WideBytes if the sample were inserted
// as one part. It writes nothing, and needs no grant but those that the table's expressions need.
//
// With ViewTargets, it is the size that fills this table's limit as far as the fullest part fills its own.
//
// Two shares of that size do not grow with the rows. A LowCardinality dictionary grows more slowly. A
// JSON column takes 9 bytes per row for each path in the whole block, and so grows faster.
//
// A row that is not JSON counts as a row of defaults plus its own length. A row on which one of the
// table's expressions fails gives a BadRow error.
func Measure(ctx context.Context, client *clickhouse.Client, table *schema.Schema, sample *rows.Frozen) (int, error) {
	prepare := jsonSource
	if sample.Target.Format == rows.Native {
		prepare = nativeSource
	}
	source, err := prepare(table, sample)
	if err != nil {
		return 0, err
	}
	own, err := measurePart(ctx, client, table, source)
	if err != nil || len(table.ViewTargets) == 0 {
		return own.bytes, err
	}
	return measureTargets(ctx, client, table, source, own), nil
}

// A part is what a sample makes in one table.
type part struct{ bytes, rows int }

func measurePart(ctx context.Context, client *clickhouse.Client, table *schema.Schema, s *sampleSource) (p part, err error) {
	answer, err := client.QueryValue(ctx, clickhouse.Query{SQL: sizeQuery(table, s), Settings: measureSettings, Sample: &s.data})
	if err == nil {
		_, err = fmt.Sscan(answer, &p.bytes, &p.rows)
	}
	return p, err
}

// A sampleSource is a sample, and the SQL that reads it.
type sampleSource struct {
	data clickhouse.Sample
	// query selects what the values need, and the bytes of each row that could not be read as __unread.
	query string
	// values has the expression for each column that the sample supplies.
	values map[string]string
}

func nativeSource(table *schema.Schema, sample *rows.Frozen) (*sampleSource, error) {
	s := &sampleSource{data: clickhouse.Sample{Body: sample.Body}, values: map[string]string{}}
	var structure, selected []string
	for i, name := range sample.Target.Columns {
		live := table.Column(name)
		if live == nil {
			return nil, clickhouse.SetupError("table %s has no column %q", table.Name, name)
		}
		s.values[name] = fmt.Sprint("__value", i)
		structure = append(structure, sqltext.QuoteName(name)+" "+live.Type)
		selected = append(selected, sqltext.QuoteName(name)+" AS "+s.values[name])
	}
	s.data.Structure = strings.Join(structure, ", ")
	s.query = "SELECT " + strings.Join(selected, ", ") + ", 0 AS __unread FROM " + clickhouse.SampleTable
	return s, nil
}

// jsonSource sends the lines as one string and takes them apart in SQL. The native protocol cannot
// carry a table as JSON, the function format() needs a grant, and both would fail on one bad row.
func jsonSource(table *schema.Schema, sample *rows.Frozen) (*sampleSource, error) {
	body, err := rows.EncodeInMemory(func(w *rows.Writer) error {
		text := make([]byte, sample.Body.RawBytes)
		_, err := io.ReadFull(compress.NewReader(sample.Body.Open()), text)
		var head, length proto.Buffer
		proto.Block{Columns: 1, Rows: 1}.EncodeAware(&head, 0)
		head.PutString("text")
		head.PutString("String")
		length.PutLen(len(text))
		w.Append(head.Buf)
		w.Mark()
		w.Append(length.Buf)
		w.Append(text)
		return err
	})
	s := &sampleSource{data: clickhouse.Sample{Structure: "text String", Body: body}, values: map[string]string{}}

	names := sample.Target.Columns
	if len(names) == 0 {
		for _, live := range table.Columns {
			if live.DefaultKind == "" || live.DefaultKind == "DEFAULT" {
				names = append(names, live.Name)
			}
		}
	}
	fields, field := "JSONExtractArrayRaw(line) AS __values", func(name string) string {
		return fmt.Sprintf("__values[%d]", slices.Index(names, name)+1)
	}
	if sample.Target.Format == rows.JSONEachRow {
		fields, field = objectFields(names)
	}
	s.query = "SELECT " + fields + ", if(empty(__values), length(line) - 2, 0) AS __unread" +
		" FROM (SELECT arrayJoin(splitByChar('\\n', text)) AS line FROM " + clickhouse.SampleTable + ") WHERE match(line, '\\\\S')"
	for _, name := range names {
		if live := table.Column(name); live != nil {
			s.values[name] = jsonValue(live, field(name))
		}
	}
	return s, err
}

// objectFields returns the SQL that splits an object, and that which then gives one key's JSON text.
func objectFields(names []string) (fields string, field func(name string) string) {
	// Newer servers take a key in another case for the column, where that is unambiguous.
	fold := "lower"
	if folded := sqltext.Each(names, strings.ToLower); len(slices.Compact(slices.Sorted(slices.Values(folded)))) < len(names) {
		fold = "toString"
	}
	lookup := func(key string) string {
		return "__values[indexOf(__keys, " + fold + "(" + sqltext.QuoteText(key) + "))]"
	}
	fields = "arrayMap(f -> f.2, JSONExtractKeysAndValuesRaw(line) AS fields) AS __values, arrayMap(f -> " + fold + "(f.1), fields) AS __keys"
	return fields, func(name string) string {
		if nested, member, found := strings.Cut(name, "."); found {
			return "concat(" + lookup(name) + ", JSONExtractRaw(" + lookup(nested) + ", " + sqltext.QuoteText(member) + "))"
		}
		return lookup(name)
	}
}

// jsonValue reads a column's value from its JSON text, which is empty if the row omits it.
func jsonValue(live *schema.Column, text string) string {
	t := column.Parse(live.Type)
	value := "JSONExtract(" + text + ", " + sqltext.QuoteText(plainType(t, true)) + ")"
	if strings.HasPrefix(t.Name, "AggregateFunction(") || strings.HasPrefix(t.Name, "QBit(") {
		value = sqltext.ZeroOf(live.Type) // JSONExtract cannot read these
	}
	if live.DefaultExpression == "" {
		return value
	}
	omitted := text + " IN ('', 'null')"
	if strings.HasPrefix(plainType(t, false), "Nullable(") {
		omitted = "empty(" + text + ")"
	}
	return "if(" + omitted + ", " + cast(live.DefaultExpression, t) + ", " + cast(value, t) + ")"
}

func cast(value string, t *column.Type) string {
	return "CAST(" + value + ", " + sqltext.QuoteText(plainType(t, false)) + ")"
}

// sizeQuery adds up the sizes of the columns that the insert would build, and counts the rows.
func sizeQuery(table *schema.Schema, s *sampleSource) string {
	counted := []string{"__unread"}
	var corrections []string
	count := func(value string, t *column.Type) {
		counted = append(counted, "byteSize("+value+")")
		corrections = append(corrections, sqltext.Each(dictionaries(t, value, 0), dictionaryCorrection)...)
		// A column of FixedString keeps its width beside its values.
		corrections = append(corrections, strings.Repeat(", 8", strings.Count(plainType(t, false), "FixedString(")))
	}
	for _, live := range table.Columns {
		if live.DefaultKind != "ALIAS" && live.DefaultKind != "EPHEMERAL" {
			count(sqltext.QuoteName(live.Name), column.Parse(live.Type))
		}
	}
	for _, expression := range table.Computed {
		count(expression.SQL, column.Parse(expression.Type))
	}
	// A column of fixed width need not be read unless an expression takes it.
	inputs, _ := sqltext.Words(strings.Join(append(
		sqltext.Each(table.Columns, func(c schema.Column) string { return c.DefaultExpression }),
		sqltext.Each(table.Computed, func(e schema.Expression) string { return e.SQL })...), ", "))
	isRead := func(live schema.Column) bool {
		return !isFixedWidth(column.Parse(live.Type)) || slices.Contains(inputs, live.Name)
	}
	return "SELECT concat(toString(arraySum([sum(arraySum(CAST([" + strings.Join(counted, ", ") + "], 'Array(Int64)')))" +
		strings.Join(corrections, "") + "])), ' ', toString(count())) FROM (" + s.rowsOf(table, isRead) + ")"
}

// rowsOf selects the sample as a table would hold it. A column that is not read has its type's zero.
func (s *sampleSource) rowsOf(table *schema.Schema, isRead func(schema.Column) bool) string {
	columns := []string{"__unread"}
	for _, live := range table.Columns {
		value := sqltext.ZeroOf(live.Type)
		if isRead(live) {
			value = cast(quoteMembers(s.valueOf(table, live), table.Columns), column.Parse(live.Type))
		}
		columns = append(columns, value+" AS "+sqltext.QuoteName(live.Name))
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM (" + s.query + ")"
}

func (s *sampleSource) valueOf(table *schema.Schema, live schema.Column) string {
	if value, ok := s.values[live.Name]; ok {
		return value
	}
	if live.DefaultExpression != "" {
		return live.DefaultExpression
	}
	// An omitted member of a Nested is as long as the others.
	if nested, _, found := strings.Cut(live.Name, "."); found && strings.HasPrefix(live.Type, "Array(") {
		for _, other := range table.Columns {
			if _, ok := s.values[other.Name]; ok && strings.HasPrefix(other.Name, nested+".") && strings.HasPrefix(other.Type, "Array(") {
				return "arrayResize(" + sqltext.ZeroOf(live.Type) + ", length(" + sqltext.QuoteName(other.Name) + "))"
			}
		}
	}
	return sqltext.ZeroOf(live.Type)
}

// dictionaryCorrection is a further term of the sum. It takes away the values that byteSize has
// counted in full, and adds an index for each, and each distinct value once. The dictionary always
// holds the type's default, and holds it twice if it can be null.
func dictionaryCorrection(d dictionary) string {
	values := "arrayFlatten([" + d.values + "])"
	base, nulls := d.of, 0
	if base.Class == column.Nullable {
		base, nulls = base.Elements[0], 1
	}
	distinct := "arrayDistinct(arrayPushBack(groupUniqArrayArray(" + values + "), " + sqltext.ZeroOf(base.Name) + "))"
	return fmt.Sprintf(", toInt64(sum(length(%[1]s)) * multiIf(length(%[2]s) + %[3]d < 256, 1, length(%[2]s) + %[3]d < 65536, 2, 4)"+
		" + byteSize(%[2]s) - 8 + %[3]d * byteSize(%[4]s) - sum(byteSize(%[1]s) - 8))", values, distinct, nulls, sqltext.ZeroOf(base.Name))
}

// quoteMembers quotes the dotted names of columns in an expression, as only then do they find an alias.
func quoteMembers(sql string, columns []schema.Column) string {
	return sqltext.ReplaceWords(sql, func(word string) string {
		if schema.FindColumn(columns, word) != nil && strings.Contains(word, ".") {
			return sqltext.QuoteName(word)
		}
		return word
	})
}
