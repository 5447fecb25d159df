package memory

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

func TestAnAccountCannotPassTheBudget(t *testing.T) {
	budget := NewBudget(1 << 20)
	account := budget.Open()
	buffer, err := account.Alloc(600 << 10)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := account.Alloc(600 << 10); !errors.Is(err, ErrNoRoom) || account.Wanted() < 1200<<10 {
		t.Fatalf("second buffer: %v, wanted %d", err, account.Wanted())
	}
	account.Free(buffer[1:2])
	if account.Trim() == 0 {
		t.Fatal("a slice of a buffer freed it")
	}
	account.Free(buffer)
	if account.Trim() != 0 || budget.Used() != 0 {
		t.Fatalf("%d bytes still used", budget.Used())
	}
}

func TestGrowKeepsTheContent(t *testing.T) {
	account := Unlimited()
	defer account.Close()
	var buffer []byte
	for i := range 100_000 {
		buffer, _ = account.Grow(buffer, 1)
		buffer = append(buffer, byte(i))
	}
	for i, b := range buffer {
		if b != byte(i) {
			t.Fatalf("byte %d is %d", i, b)
		}
	}
	if used := account.Trim(); used != cap(buffer) {
		t.Fatalf("%d bytes charged for a buffer of %d", used, cap(buffer))
	}
}

func TestAWaiterIsNotPassedAndIsServedOnRelief(t *testing.T) {
	budget := NewBudget(100)
	holder := budget.TryReserve(60)
	passed := false
	account, err := budget.Reserve(t.Context(), 100, func(int) bool {
		passed = passed || budget.TryReserve(1) != nil
		holder.Close()
		return true
	})
	if err != nil || passed || account.Charge(100) != nil {
		t.Fatalf("err %v, passed %v", err, passed)
	}
}

func TestAWaiterThatGivesUpHoldsNothing(t *testing.T) {
	budget := NewBudget(100)
	budget.TryReserve(60)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := budget.Reserve(ctx, 50, func(int) bool { cancel(); return true }); !errors.Is(err, context.Canceled) || budget.TryReserve(40) == nil {
		t.Fatalf("err %v, used %d", err, budget.Used())
	}
}

func TestPayloadsThatOutgrowTheirReservationsAllFinish(t *testing.T) {
	const capacity = 1000
	budget := NewBudget(capacity)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var payloads sync.WaitGroup
	for seed := range uint64(200) {
		payloads.Go(func() {
			size := 1 + rand.New(rand.NewPCG(seed, 0)).IntN(capacity)
			for need := 10; ; need = min(2*need, capacity) {
				account, err := budget.Reserve(ctx, need, func(int) bool { return true })
				if err != nil {
					t.Error(err)
					return
				}
				err = account.Charge(size)
				if budget.Used() > capacity {
					t.Errorf("%d bytes used", budget.Used())
				}
				if account.Close(); err == nil {
					return
				}
			}
		})
	}
	if payloads.Wait(); budget.Used() != 0 {
		t.Fatalf("%d bytes leaked", budget.Used())
	}
}
