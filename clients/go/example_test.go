package outrigger_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
)

func ExampleFallback() {
	ctx := context.Background()
	oldInsert := func(_ context.Context, table string, lines []byte) (int, error) {
		_, err := fmt.Printf("%s: %s", table, lines)
		return bytes.Count(lines, []byte("\n")), err
	}

	options := outrigger.Options{Fallback: outrigger.Fallback{
		InsertRows: func(ctx context.Context, table string, rows outrigger.Rows, _ outrigger.RowsOptions) (outrigger.Receipt, error) {
			var lines bytes.Buffer
			if _, err := rows.WriteTo(&lines); err != nil {
				return outrigger.Receipt{}, err
			}
			stored, err := oldInsert(ctx, table, lines.Bytes())
			return outrigger.Receipt{Rows: stored}, err
		},
	}}

	options.Socket = "no-sidecar.sock"
	client := outrigger.New(options)
	pending, err := client.InsertRows(ctx, "orders", outrigger.Values([]map[string]int{{"id": 1}}), outrigger.RowsOptions{})
	if err == nil {
		receipt, err := pending.Wait(ctx)
		fmt.Println(receipt.Rows, err, client.Close(ctx))
	}
	// Output:
	// orders: {"id":1}
	// 1 <nil> <nil>
}

func TestManualQuotesCodeThatRuns(t *testing.T) {
	read := func(path string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	code := words(read("example_test.go") + read("example/main.go"))
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/go.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, block := range blocks {
		if !strings.Contains(code, words(block[1])) {
			t.Errorf("this is in no example:\n%s", block[1])
		}
	}
}
