// A queue worker that acknowledges each message only when ClickHouse holds its row.
//
//	CREATE TABLE orders (id UInt64, item String, at DateTime64(3)) ENGINE = MergeTree ORDER BY id
//	go run ./clients/go/example
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	outrigger "outrigger/clients/go"
)

type order struct {
	ID   uint64    `json:"id"`
	Item string    `json:"item"`
	At   time.Time `json:"at"`
}

// A message stands for whatever your queue delivers.
type message struct {
	id    string
	order order
}

func (m message) ack()            { fmt.Println("ack", m.id) }
func (m message) retry(err error) { fmt.Println("retry", m.id, err) }
func (m message) bury(err error)  { fmt.Println("bury", m.id, err) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client := outrigger.New(outrigger.Options{
		OnState: func(state outrigger.State, cause error) { log.Println("outrigger:", state, cause) },
	})

	var waiting sync.WaitGroup
	for m := range deliveries(ctx) {
		// The message's id is the key, so a redelivery writes nothing twice. The call returns on
		// acceptance, which slows this loop down to what the sidecar has room for.
		pending, err := client.InsertRows(ctx, "orders", outrigger.Values([]order{m.order}), outrigger.RowsOptions{Key: m.id})
		if err != nil {
			settle(m, err)
			continue
		}
		waiting.Go(func() {
			_, err := pending.Wait(context.Background())
			settle(m, err)
		})
	}
	if err := client.Close(context.Background()); err != nil {
		log.Println(err)
	}
	waiting.Wait()
}

func settle(m message, err error) {
	failure, known := errors.AsType[*outrigger.Error](err)
	switch {
	case err == nil:
		m.ack()
	case known && !failure.Retryable():
		m.bury(err)
	default:
		m.retry(err)
	}
}

// deliveries stands for a queue that holds 100 messages.
func deliveries(ctx context.Context) func(yield func(message) bool) {
	return func(yield func(message) bool) {
		opening := time.Date(2026, time.March, 1, 9, 0, 0, 0, time.UTC)
		for id := uint64(1); id <= 100 && ctx.Err() == nil; id++ {
			if !yield(message{fmt.Sprint("order-", id), order{id, "paddle", opening.Add(time.Duration(id) * time.Second)}}) {
				return
			}
		}
	}
}
