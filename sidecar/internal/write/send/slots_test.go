package send

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"outrigger/sidecar/internal/write/batch"
)

// waitFor returns how long an insert waits for its slot, or -1 for a minute or more. It keeps the slot.
func waitFor(t *testing.T, slots *Slots, address, table string) (*slot, time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	got, err := slots.acquire(ctx, address, table, 4)
	if errors.Is(err, errNoSlot) {
		return nil, -1
	}
	return got, time.Since(began)
}

func TestSlots(t *testing.T) {
	type insert struct {
		address, table string
		wait           time.Duration
	}
	hung := func(tables int) (inserts []insert) {
		for i := range tables {
			inserts = append(inserts, insert{"a", fmt.Sprint(i), 0})
			if i > 0 && i%4 == 0 {
				inserts[i].wait = batch.StallAfter
			}
		}
		return inserts
	}
	for name, inserts := range map[string][]insert{
		"a table leaves a slot to others":   {{"a", "x", 0}, {"a", "x", 0}, {"a", "x", 0}, {"a", "x", -1}, {"a", "y", 0}},
		"two hung tables hold up no third":  {{"a", "x", 0}, {"a", "x", 0}, {"a", "x", 0}, {"a", "y", 0}, {"a", "z", batch.StallAfter}},
		"a hung table gets no further slot": append(hung(4), insert{"a", "0", -1}),
		"each server has its own":           append(hung(4), insert{"b", "0", 0}),
		"hung inserts are bounded too":      append(hung(16), insert{"a", "one more", -1}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var slots Slots
				for i, next := range inserts {
					if _, wait := waitFor(t, &slots, next.address, next.table); wait != next.wait {
						t.Fatalf("insert %d waited %s, want %s", i, wait, next.wait)
					}
				}
			})
		})
	}
}

func TestAReleasedSlotGoesToTheNextAndLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slots Slots
		for i := range 4 {
			running, _ := waitFor(t, &slots, "a", fmt.Sprint(i))
			time.AfterFunc(time.Second, running.release)
		}
		next, wait := waitFor(t, &slots, "a", "next")
		next.release()
		synctest.Wait()
		if wait != time.Second || len(slots.queues) != 0 {
			t.Fatalf("waited %s, and %d queues are left", wait, len(slots.queues))
		}
	})
}
