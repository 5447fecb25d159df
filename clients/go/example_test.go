package outrigger_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/clients/go/clickhouse"
)

// printer stands in for a connection of clickhouse-go.
type printer struct{}

func (printer) Exec(_ context.Context, query string, _ ...any) error {
	_, rows, _ := strings.Cut(query, " FORMAT ")
	_, err := fmt.Print(rows)
	return err
}

func ExampleFallback() {
	ctx, conn := context.Background(), printer{}

	options := outrigger.Options{Fallback: clickhouse.Fallback(conn, nil)}

	options.Socket = "no-sidecar.sock"
	client := outrigger.New(options)
	pending, err := client.InsertRows(ctx, "orders", outrigger.Values([]map[string]int{{"id": 1}}), outrigger.RowsOptions{})
	if err == nil {
		receipt, err := pending.Wait(ctx)
		fmt.Println(receipt.Rows, err, client.Close(ctx))
	}
	// Output:
	// JSONEachRow
	// {"id":1}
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
